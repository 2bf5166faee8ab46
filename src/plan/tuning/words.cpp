#include "plan/tuning/words.hpp"

#include <ranges>

#include <estoc/spec/fields.hpp>
#include <estoc/spec/quantization.hpp>

#include "support/environment.hpp"

namespace estoc::detail {
namespace {

using std::to_string;

std::string format_extents(std::initializer_list<i64> sides) {
  std::string words;
  for (const i64 side : sides) words += (words.empty() ? "" : "x") + to_string(side);
  return words;
}

void add(Words& words, std::string_view name, const std::string& value) {
  words.push_back(std::string(name) + '=' + value);
}
void add(Words& words, std::string_view name, i64 value) { add(words, name, to_string(value)); }

Words gemm_words(const ProblemSignature& signature) {
  const GemmTraits& traits = signature.traits;
  Words words{"gemm"};
  add(words, "m", signature.extents.m);
  add(words, "n", signature.extents.n);
  add(words, "k", signature.extents.k);
  if (traits.ragged != Ragged::none)
    add(words, traits.ragged == Ragged::m ? "groups" : "k_groups", signature.extents.batches.total());
  else if (signature.extents.batches.total() != 1)
    add(words, "batch", signature.extents.batches.total());
  const auto letter = [](Layout layout) { return layout == Layout::row_major ? 'r' : 'c'; };
  add(words, "layout",
      std::string{letter(signature.a.layout), letter(transposed(signature.b.layout)), letter(signature.d.layout)});
  if (traits.a.gathered != Axis::none) add(words, "gather", traits.a.gathered == Axis::rows ? "rows" : "columns");
  if (traits.a.is_complex) add(words, "complex", 1);
  if (traits.symmetric) add(words, "symmetric", 1);
  if (signature.pointwise) add(words, "conv", name_of(*signature.pointwise));
  return words;
}

Words convolution_words(const ConvShape& shape) {
  const auto each_axis = [&](i64 ConvAxis::* member) {
    std::string values;
    for (const ConvAxis& axis : shape.axes()) values += (values.empty() ? "" : "x") + to_string(axis.*member);
    return values;
  };
  const std::string padding = each_axis(&ConvAxis::padding), padding_after = each_axis(&ConvAxis::padding_after);
  Words words{name_of(shape.pass)};
  add(words, "n", shape.images);
  if (shape.rank == 3) add(words, "depth", shape.d().size);
  add(words, "h", shape.h().size);
  add(words, "w", shape.w().size);
  add(words, "c", shape.groups * shape.channels);
  add(words, "k", shape.groups * shape.filters);
  if (shape.rank == 3) add(words, "t", shape.d().taps);
  add(words, "r", shape.h().taps);
  add(words, "s", shape.w().taps);
  add(words, "pad", padding);
  if (padding_after != padding) add(words, "pad_after", padding_after);
  add(words, "stride", each_axis(&ConvAxis::stride));
  add(words, "dilation", each_axis(&ConvAxis::dilation));
  add(words, "groups", shape.groups);
  return words;
}

void add_arrays(Words& words, const ProblemSignature& signature) {
  const GemmTraits& traits = signature.traits;
  add(words, "a", name_of(signature.gather ? signature.gather->from : traits.a.type));
  add(words, "b", traits.b.packing.exists ? packing_name(traits.b.packing) : name_of(traits.b.type));
  add(words, "d", name_of(traits.d.type));
  if (traits.math != Math::exact) add(words, "math", name_of(traits.math));
  const int a = std::min(signature.a.alignment * size_of(traits.a.type), 16),
            b = signature.b.alignment * size_of(traits.b.type), d = signature.d.alignment * size_of(traits.d.type);
  if (std::min({a, b, d}) < 16) add(words, "aligned", format_extents({a, b, d}));
}

void add_epilogue(Words& words, const ProblemSignature& signature) {
  constexpr int instructions_of_a_function = 8;
  const GemmTraits& traits = signature.traits;
  if (signature.epilogue_instructions != 0)
    add(words, "epilogue",
        traits.d.gated                                                 ? "swiglu"
        : signature.epilogue_instructions < instructions_of_a_function ? "light"
                                                                       : "heavy");
  if (signature.source_bytes != 0) add(words, "epilogue_bytes", signature.source_bytes);
  if (traits.d.interleaved) add(words, "pairs", 1);
  if (signature.sinks.stored_bytes != 0)
    add(words, traits.d.sinks.quantize ? "quantized_bytes" : "stored_bytes", signature.sinks.stored_bytes);
  if (signature.sinks.reduce())
    add(words, "reductions", std::ranges::count_if(signature.sinks.each, is_reduction, &SinkInfo::kind));
  if (traits.has_scales())
    add(words, "block_scales",
        text(traits.a.scales.exists() ? "a" : "", traits.b.scales.exists() ? "b" : "",
             traits.b.scales.width == 1 ? "1" : ""));
}

template <class Enum>
concept Named = std::is_enum_v<Enum>;

// Empty for a field that is left to the planner.
std::string format_value(Named auto choice) { return choice == decltype(choice)::automatic ? "" : name_of(choice); }
std::string format_value(int number) { return number == 0 ? "" : to_string(number); }
template <OneOf<TileShape, ClusterShape, WarpCount> Shape> std::string format_value(const Shape& shape) {
  std::string words;
  for_each_field(shape, [&](const char* /*name*/, int side) { words += (words.empty() ? "" : "x") + to_string(side); });
  return shape == Shape{} ? "" : words;
}

template <Named Enum> bool read_value(std::string_view word, Enum& choice) {
  for (choice = Enum(); *name_of(choice) != 0; choice = Enum(int(choice) + 1))
    if (word == name_of(choice)) return true;
  return false;
}

bool read_value(std::string_view word, int& number) { return parse_integer(word, number) && number >= 1; }

// The last sides may be left out.
bool read_value(std::string_view word, OneOf<TileShape, ClusterShape, WarpCount> auto& shape) {
  auto sides = std::views::split(word, 'x');
  auto next = sides.begin();
  bool valid = !word.empty();
  for_each_field(shape, [&](const char* /*name*/, int& side) {
    if (next == sides.end()) return;
    const auto digits = *next++;
    valid = valid && read_value({digits.begin(), digits.end()}, side);
  });
  return valid && next == sides.end();
}

}  // namespace

std::string gpu_model_key(std::string_view name, const Hardware& hardware) {
  return std::string(name) + ", " + hardware.architecture() + ", " + to_string(hardware.multiprocessors) +
         " multiprocessors";
}

Words words_of(const Request& request) {
  const ProblemSignature& signature = request.signature;
  Words words = signature.conv ? convolution_words(signature.conv->shape) : gemm_words(signature);
  add_arrays(words, signature);
  add_epilogue(words, signature);
  return words;
}

Words words_of(const Config& config) {
  Words words;
  for_each_field(config, [&](const char* name, const auto& field) {
    if (const std::string value = format_value(field); !value.empty()) add(words, name, value);
  });
  return words;
}

std::optional<Config> parse_config(std::span<const std::string> words) {
  Config config;
  for (const std::string_view word : words) {
    const std::size_t equals = word.find('=');
    bool understood = false;
    for_each_field(config, [&](std::string_view name, auto& field) {
      if (name == word.substr(0, equals)) understood = read_value(word.substr(equals + 1), field);
    });
    if (!understood) return std::nullopt;
  }
  return config;
}

}  // namespace estoc::detail

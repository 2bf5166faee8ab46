#include "plan/tuning_words.hpp"

#include <ranges>

#include <estoc/spec/fields.hpp>

#include "support/environment.hpp"

namespace estoc::detail {
namespace {

using std::to_string;

std::string sides_in_words(std::initializer_list<i64> sides) {
  std::string words;
  for (const i64 side : sides) words += (words.empty() ? "" : "x") + to_string(side);
  return words;
}

void add(Words& words, std::string_view name, const std::string& value) {
  words.push_back(std::string(name) + '=' + value);
}
void add(Words& words, std::string_view name, i64 value) { add(words, name, to_string(value)); }

Words product_words(const Request& request) {
  const Variant variant = request.wanted.variant;
  Words words{"gemm"};
  add(words, "m", request.m);
  add(words, "n", request.n);
  add(words, "k", request.k);
  if (variant.ragged != Ragged::none)
    add(words, variant.ragged == Ragged::m ? "groups" : "k_groups", request.batches);
  else if (request.batches != 1)
    add(words, "batch", request.batches);
  const auto letter = [](MatrixForm form) { return form.layout == Layout::row_major ? 'r' : 'c'; };
  add(words, "layout", std::string{letter(request.forms.a), letter(request.forms.b), letter(request.forms.d)});
  if (request.pointwise) add(words, "conv", name_of(*request.pointwise));
  return words;
}

Words convolution_words(const ConvShape& shape) {
  Words words{name_of(shape.pass)};
  add(words, "n", shape.images);
  add(words, "h", shape.h.size);
  add(words, "w", shape.w.size);
  add(words, "c", shape.groups * shape.channels);
  add(words, "k", shape.groups * shape.filters);
  add(words, "r", shape.h.taps);
  add(words, "s", shape.w.taps);
  add(words, "pad", sides_in_words({shape.h.padding, shape.w.padding}));
  add(words, "stride", sides_in_words({shape.h.stride, shape.w.stride}));
  add(words, "dilation", sides_in_words({shape.h.dilation, shape.w.dilation}));
  add(words, "groups", shape.groups);
  return words;
}

void add_arrays(Words& words, const Request& request) {
  const Inputs inputs = request.wanted.inputs;
  add(words, "a", name_of(inputs.a));
  add(words, "b", name_of(inputs.b));
  add(words, "d", name_of(request.wanted.output));
  if (inputs.math != Math::exact) add(words, "math", name_of(inputs.math));
  const int a = request.forms.a.alignment * inputs.bytes(), b = request.forms.b.alignment * inputs.bytes(),
            d = request.forms.d.alignment * size_of(request.wanted.output);
  if (std::min({a, b, d}) < 16) add(words, "aligned", sides_in_words({a, b, d}));
}

void add_epilogue(Words& words, const Request& request) {
  constexpr int instructions_of_a_function = 8;
  const Variant variant = request.wanted.variant;
  if (request.instructions != 0)
    add(words, "epilogue",
        variant.gated                                       ? "swiglu"
        : request.instructions < instructions_of_a_function ? "light"
                                                            : "heavy");
  if (request.source_bytes != 0) add(words, "epilogue_bytes", request.source_bytes);
  if (variant.has_scales())
    add(words, "block_scales",
        text(variant.scales_a.exists() ? "a" : "", variant.scales_b.exists() ? "b" : "",
             variant.scales_b.width == 1 ? "1" : ""));
}

template <class Enum>
concept Named = std::is_enum_v<Enum>;

// Empty for a field that is left to the planner.
std::string value_in_words(Named auto choice) { return choice == decltype(choice)::automatic ? "" : name_of(choice); }
std::string value_in_words(int number) { return number == 0 ? "" : to_string(number); }
template <OneOf<TileShape, ClusterShape, WarpCount> Shape> std::string value_in_words(const Shape& shape) {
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

std::string card_in_words(std::string_view name, const Hardware& hardware) {
  return std::string(name) + ", " + hardware.architecture() + ", " + to_string(hardware.multiprocessors) +
         " multiprocessors";
}

Words words_of(const Request& request) {
  Words words = request.conv ? convolution_words(request.conv->shape) : product_words(request);
  add_arrays(words, request);
  add_epilogue(words, request);
  return words;
}

Words words_of(const Config& config) {
  Words words;
  for_each_field(config, [&](const char* name, const auto& field) {
    if (const std::string value = value_in_words(field); !value.empty()) add(words, name, value);
  });
  return words;
}

std::optional<Config> config_in(std::span<const std::string> words) {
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

#include "plan/tuning_words.hpp"

#include <ranges>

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

// Calls visit(name, members...) for each field. `Whole` is Config, const or not.
template <class Whole, class Visit> void for_each_field(Whole& config, Visit visit) {
  visit("tile", config.tile.m, config.tile.n, config.tile.k);
  visit("cluster", config.cluster.m, config.cluster.n);
  visit("stages", config.stages);
  visit("schedule", config.schedule);
  visit("split_k", config.split_k);
  visit("reduction", config.reduction);
  visit("swizzle", config.swizzle);
  visit("cores", config.cores);
  visit("warps", config.warps.m, config.warps.n, config.warps.k);
  visit("instruction", config.instruction.m, config.instruction.n, config.instruction.k);
  visit("alignment", config.alignment);
  visit("addressing", config.addressing);
}

template <class Enum>
concept Named = std::is_enum_v<Enum>;

std::string value_in_words(Named auto choice) { return name_of(choice); }
std::string value_in_words(std::same_as<int> auto... sides) { return sides_in_words({sides...}); }

// Past its last name, `name_of` is no constant expression. So a new name is found with no change here.
template <Named Enum, int code = 0> bool read_value(std::string_view word, Enum& choice) {
  if constexpr (requires { typename std::bool_constant<*name_of(Enum(code)) != 0>; }) {
    choice = Enum(code);
    return word == name_of(choice) || read_value<Enum, code + 1>(word, choice);
  }
  return false;
}

bool read_value(std::string_view word, std::same_as<int> auto&... members) {
  const std::array<int*, sizeof...(members)> sides{&members...};
  std::size_t count = 0;
  for (const auto digits : std::views::split(word, 'x')) {
    int side = 0;
    if (count == sides.size() || !parse_integer({digits.begin(), digits.end()}, side) || side < 1) return false;
    *sides[count++] = side;
  }
  return count != 0;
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
  for_each_field(config, [&](const char* name, auto... members) {
    if (((int(members) != 0) || ...)) add(words, name, value_in_words(members...));
  });
  return words;
}

std::optional<Config> config_in(std::span<const std::string> words) {
  Config config;
  for (const std::string_view word : words) {
    const std::size_t equals = word.find('=');
    bool understood = false;
    for_each_field(config, [&](std::string_view name, auto&... members) {
      if (name == word.substr(0, equals)) understood = read_value(word.substr(equals + 1), members...);
    });
    if (!understood) return std::nullopt;
  }
  return config;
}

}  // namespace estoc::detail

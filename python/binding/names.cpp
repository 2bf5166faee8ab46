#include "names.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <estoc/host/conv2d.hpp>

#include "plan/tuning/words.hpp"

namespace estoc::python {
namespace {

// As an IntEnum, since Python hashes other enumerations slowly and a call looks its types up in dicts.
template <class Enum>
void bind_enum(nb::module_& module, const char* name, std::initializer_list<std::pair<const char*, Enum>> members) {
  nb::enum_<Enum> type(module, name, nb::is_arithmetic());
  for (const auto& [member, value] : members) type.value(member, value);
}

void bind_enums(nb::module_& module) {
  // clang-format off
  {
    using enum DType;
    bind_enum<DType>(module, "DType", {
      {"f16", f16}, {"bf16", bf16}, {"f32", f32}, {"f64", f64}, {"tf32", tf32}, {"e4m3", e4m3}, {"e5m2", e5m2},
      {"s8", s8}, {"u8", u8}, {"s32", s32}, {"s4", s4}, {"u4", u4}, {"b1", b1}, {"e8m0", e8m0}, {"s64", s64},
      {"c64", c64}, {"c128", c128}});
  }
  {
    using enum Math;
    bind_enum<Math>(module, "Math", {
      {"exact", exact}, {"tf32", tf32}, {"tf32x3", tf32x3}, {"fp8_fast", fp8_fast}});
  }
  {
    using enum Activation;
    bind_enum<Activation>(module, "Activation", {
      {"identity", identity}, {"relu", relu}, {"leaky_relu", leaky_relu}, {"gelu", gelu}, {"gelu_tanh", gelu_tanh},
      {"silu", silu}, {"sigmoid", sigmoid}, {"tanh", tanh}, {"hardswish", hardswish}, {"swiglu", swiglu},
      {"geglu", geglu}, {"geglu_tanh", geglu_tanh}});
  }
  {
    using enum ConvPass;
    bind_enum<ConvPass>(module, "ConvPass", {
      {"fprop", fprop}, {"dgrad", dgrad}, {"wgrad", wgrad}});
  }
  {
    using enum ConvLayout;
    bind_enum<ConvLayout>(module, "ConvLayout", {
      {"nchw", nchw}, {"nhwc", nhwc}});
  }
  {
    using enum detail::Operation;
    bind_enum<detail::Operation>(module, "Operation", {
      {"sum", sum}, {"number", number}, {"source", source}, {"negate", negate}, {"abs", abs}, {"floor", floor},
      {"ceil", ceil}, {"round", round}, {"sqrt", sqrt}, {"rsqrt", rsqrt}, {"exp", exp}, {"log", log}, {"sin", sin},
      {"cos", cos}, {"erf", erf}, {"tanh", tanh}, {"sigmoid", sigmoid}, {"relu", relu}, {"gelu", gelu},
      {"gelu_tanh", gelu_tanh}, {"silu", silu}, {"hardswish", hardswish}, {"add", add}, {"subtract", subtract},
      {"multiply", multiply}, {"divide", divide}, {"power", power}, {"minimum", minimum}, {"maximum", maximum},
      {"less", less}, {"less_equal", less_equal}, {"equal", equal}, {"not_equal", not_equal},
      {"leaky_relu", leaky_relu}, {"where", where}, {"exp2", exp2}, {"row", row}, {"column", column}});
  }
  {
    using enum detail::SinkKind;
    bind_enum<detail::SinkKind>(module, "SinkKind", {
      {"store", store}, {"quantize", quantize}, {"sum", sum}, {"max", max}, {"min", min}, {"logsumexp", logsumexp}});
  }
  // clang-format on
}

// It crosses as the tuning file spells it, as in "tile=128x256x64" and "schedule=pingpong".
void bind_config(nb::module_& module) {
  nb::class_<Config>(module, "Config")
      .def("__init__",
           [](Config* config, const detail::Words& words) {
             const std::optional<Config> parsed = detail::parse_config(words);
             if (!parsed) detail::raise<ArgumentError>("config has a field or a value that the library does not know");
             new (config) Config(*parsed);
           })
      .def_prop_ro("words", [](const Config& config) { return detail::words_of(config); });
}

}  // namespace

void bind_names(nb::module_& module) {
  bind_enums(module);
  bind_config(module);
}

}  // namespace estoc::python

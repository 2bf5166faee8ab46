// A product or a convolution as Python hands it over, and what can be done with one.
#pragma once

#include <string>

#include "api/call_kind.hpp"
#include "view.hpp"

namespace estoc::python {

// Python sets only the fields that the caller gave, so a plain call pays for no other.
struct Call {
  // Each is a View, which keeps its memory alive, or is unset. A scale may also be a float.
  nb::object a, b, c{}, out{}, bias{}, offsets{}, scale_a{}, scale_b{}, scale_d{}, rows{}, columns{}, out_rows{};
  std::optional<detail::Convolution> convolution{};
  std::optional<Quantization> quantization{};
  double alpha = 1;
  std::optional<double> beta{};
  double alpha_imag = 0, beta_imag = 0;
  Activation activation = Activation::identity;
  double slope = 0;
  detail::TracedEpilogue epilogue{};          // there is none if it has no steps
  std::vector<nb::object> epilogue_arrays{};  // and those of its results
  Dims gradient_shape{};                      // stands for `out` beside those results
  Math math = Math::exact;
  bool batch_invariant = false;
  Config config{};
  std::string device{};
  bool out_is_new = false;

  // The result must not outlive this.
  [[nodiscard]] GemmCall arguments() const;
  [[nodiscard]] detail::CallKind kind() const;
};

void bind_call(nb::module_& module);

}  // namespace estoc::python

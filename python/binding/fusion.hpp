// The arguments of a call beyond alpha * a @ b + beta * c. They are apart so that a plain call does not pay for them.
#pragma once

#include <estoc/host/gemm.hpp>

#include "view.hpp"

namespace estoc::python {

struct Fusion {
  std::optional<Tensor> bias, offsets;
  Activation activation = Activation::identity;
  double slope = 0;
  Scale scale_a, scale_b, scale_d;
  detail::TracedEpilogue traced;   // there is none if it has no steps
  std::vector<nb::object> owners;  // keep the memory alive

  // The call must not outlive this.
  void add_to(GemmCall& call) const;
};

void bind_fusion(nb::module_& module);

}  // namespace estoc::python

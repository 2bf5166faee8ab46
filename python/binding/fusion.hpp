// The arguments of a call beyond alpha * a @ b + beta * c. They are apart so that a plain call does not pay for them.
#pragma once

#include <estoc/host/gemm.hpp>

#include "view.hpp"

namespace estoc::python {

struct Fusion {
  std::optional<Tensor> bias, offsets;
  Activation activation = Activation::identity;
  double slope = 0;
  bool d_is_new = false;
  Scale scale_a, scale_b, scale_d;
  detail::TracedEpilogue traced;   // there is none if it has no steps
  std::vector<nb::object> owners;  // keep the memory alive

  // The call must not outlive this.
  template <class Call> void add_to(Call& call) const {
    call.bias = bias;
    if constexpr (std::is_same_v<Call, GemmCall>) call.offsets = offsets;
    call.activation = activation;
    call.slope = slope;
    call.scale_a = scale_a;
    call.scale_b = scale_b;
    call.scale_d = scale_d;
    call.traced = traced.steps.empty() ? nullptr : &traced;
  }
};

void bind_fusion(nb::module_& module);

}  // namespace estoc::python

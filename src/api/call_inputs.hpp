// The arrays that a call reads.
#pragma once

#include "api/call_kind.hpp"

namespace estoc::detail {

inline double beta_of(const GemmCall& call) { return call.beta.value_or(call.c ? 1 : 0); }
inline bool reads_c(const GemmCall& call) { return call.c && beta_of(call) != 0; }
inline bool is_gated(const GemmCall& call) { return call.activation == Activation::swiglu; }

// Calls visit(name, tensor) for all but a traced epilogue's. `Call` is GemmCall, const or not.
template <class Call, class Visit> void for_each_built_in_input(Call& call, const CallKind& kind, Visit visit) {
  visit(kind.a_name, call.a);
  visit(kind.b_name, call.b);
  if (reads_c(call)) visit("c", *call.c);
  if (call.bias) visit("bias", *call.bias);
  if (auto* scale = std::get_if<Tensor>(&call.scale_a)) visit("scale_a", *scale);
  if (auto* scale = std::get_if<Tensor>(&call.scale_b)) visit("scale_b", *scale);
  if (auto* scale = std::get_if<Tensor>(&call.scale_d)) visit("scale_d", *scale);
  if (call.offsets) visit("offsets", *call.offsets);
}

template <class Visit> void for_each_input(const GemmCall& call, const CallKind& kind, Visit visit) {
  for_each_built_in_input(call, kind, visit);
  if (call.traced != nullptr)
    for (const auto& [name, tensor] : call.traced->arrays) visit(name.c_str(), tensor);
}

}  // namespace estoc::detail

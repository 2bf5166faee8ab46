// Every operation goes its way as a GemmCall. Its kind says what the arrays stand for.
#pragma once

#include <estoc/host/conv2d.hpp>
#include <estoc/op/conv_problem.hpp>

namespace estoc::detail {

struct CallKind {
  const char* d_name;  // what the caller's language calls the result
  const char *a_name = "a", *b_name = "b";
  std::optional<Convolution> conv{};
};

inline ConvShape conv_shape_of(const GemmCall& call, const Convolution& conv, const CallKind& kind) {
  return conv_shape_of(conv, {kind.a_name, call.a.shape}, {kind.b_name, call.b.shape}, {kind.d_name, call.d.shape});
}

}  // namespace estoc::detail

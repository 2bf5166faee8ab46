// Every operation goes its way as a GemmCall. Its kind says what the arrays stand for.
#pragma once

#include <estoc/host/conv2d.hpp>

namespace estoc::detail {

struct Convolution {
  ConvPass pass;
  ConvGeometry geometry;
  ConvLayout layout;  // of all the call's arrays, which stay as the caller has them
};

struct CallKind {
  const char* d_name;  // what the caller's language calls the result
  const char *a_name = "a", *b_name = "b";
  std::optional<Convolution> conv{};
};

}  // namespace estoc::detail

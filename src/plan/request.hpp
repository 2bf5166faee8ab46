#pragma once

#include <estoc/op/gemm_plan.hpp>

#include "plan/hardware.hpp"

namespace estoc::detail {

// What the choice of a config depends on, and nothing else.
struct Request {
  Hardware hardware;
  i64 m, n, k, batches;
  KernelSpec wanted;  // with the caller's partial config
  GemmForms forms;
  int c_bytes;  // of an element, or 0 when c is not read

  bool operator==(const Request&) const = default;
};

}  // namespace estoc::detail

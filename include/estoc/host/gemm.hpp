// The product from plain C++. The library plans it, and compiles its kernel on first use.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <estoc/core/config.hpp>
#include <estoc/core/tensor.hpp>

namespace estoc {

// d = alpha * a * b + beta * c, with the shapes of numpy.matmul. Name the fields that you set.
struct GemmCall {
  Tensor a{}, b{};
  std::optional<Tensor> c{};
  Tensor d{};
  double alpha = 1;
  std::optional<double> beta{};  // 1 when there is a c
  Config config{};
  // For host arrays: "cpu", "cuda", "cuda:N", "emulator:sm80" or "emulator:sm90". Default ESTOC_DEVICE, else "cpu".
  std::string_view device{};
  // Supplies GPU memory that stays valid for the work queued by this call. Default: a stream-ordered pool.
  std::function<void*(std::size_t bytes)> allocate_workspace{};
  Math math = Math::exact;
};

// What a call would do.
struct Explanation {
  struct Candidate {
    Config config;
    double predicted_us;
  };

  std::string device;
  Config config;                     // complete; all zero on the CPU
  std::vector<std::string> kernels;  // in the order of launch
  i64 workspace_bytes = 0;
  std::vector<Candidate> candidates;  // fastest first
  std::string text;                   // all of this in words
};

// With GPU arrays this only queues work on `stream`, a CUstream or cudaStream_t. With host arrays it also waits.
void gemm(const GemmCall& call, void* stream = nullptr);

// Compiles and launches nothing.
Explanation explain(const GemmCall& call);

}  // namespace estoc

// GEMM from plain C++. The library plans it, and compiles its kernel on first use.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <estoc/core/config.hpp>
#include <estoc/launch/traced_epilogue.hpp>
#include <estoc/spec/quantization.hpp>

namespace estoc {

// Each computes what PyTorch's does. `swiglu` gives silu(left half) * right half of the columns, so d has N / 2 of
// them. `geglu` and `geglu_tanh` do the same with GELU.
enum class Activation {
  identity,
  relu,
  leaky_relu,
  gelu,
  gelu_tanh,
  silu,
  sigmoid,
  tanh,
  hardswish,
  swiglu,
  geglu,
  geglu_tanh
};

// A number, or an array of f32, f16, bf16 or e8m0: one element; (M, 1) for a or (1, N) for b; or for blocks,
// (M, ceil(K / 128)) for a, and (ceil(K / 128), ceil(N / 128)) or (ceil(K / 128), N) for b. Batch dimensions may come
// before those.
using Scale = std::variant<double, Tensor>;

// d = scale_d * activation(alpha * scale_a * scale_b * a * b + beta * c + bias), with the shapes of numpy.matmul. Name
// the fields that you set.
struct GemmCall {
  Tensor a{}, b{};
  std::optional<Tensor> c{};
  Tensor d{};
  double alpha = 1;
  std::optional<double> beta{};  // 1 when there is a c
  Config config{};
  // For host arrays: "cpu", "cuda", "cuda:N", "emulator:sm80", "emulator:sm90" or "emulator:gfx942".
  // Default ESTOC_DEVICE, else "cpu".
  std::string_view device{};
  // Supplies GPU memory that stays valid for the work queued by this call. Default: a stream-ordered pool.
  std::function<void*(std::size_t bytes)> allocate_workspace{};
  Math math = Math::exact;
  std::optional<Tensor> bias{};  // one value for each column of b
  Activation activation = Activation::identity;
  double slope = 0.01;  // of leaky_relu
  Scale scale_a = 1.0, scale_b = 1.0, scale_d = 1.0;
  // Makes it a grouped product: s32 or s64, the end of each group. a (M, K) with b (G, K, N) splits the rows of
  // d (M, N), and with b (K, N) it splits K, for d (G, M, N).
  std::optional<Tensor> offsets{};
  const detail::TracedEpilogue* traced = nullptr;  // for the Python package only
  // A row's bits do not depend on M or on the batch. This rules out the kernels that are fastest for few rows.
  bool batch_invariant = false;
  // Makes b the bytes of a quantized weight; see host/quantize.hpp.
  std::optional<Quantization> quantization{};
  // Indices of s32 or s64, for an a of two dimensions and no batch. `rows` multiplies a[rows], and `columns`
  // a[:, columns]; `scale_a` belongs to a's own rows. `out_rows` stores row i of the result at d[out_rows[i]]. A
  // negative index gives zeros, or stores nothing. So does one past the end, but in host arrays that is an error.
  std::optional<Tensor> rows{}, columns{}, out_rows{};
  double alpha_imag = 0, beta_imag = 0;  // the imaginary parts, for arrays of c64 or c128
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
  bool tuned = false;                 // `config` is one that `estoc tune` stored
};

// With GPU arrays this only queues work on `stream`, a CUstream or cudaStream_t. With host arrays it also waits.
void gemm(const GemmCall& call, void* stream = nullptr);

// Unrelated products, none of them grouped, on one device. All are checked before any is written, and no d may overlap
// another call's arrays. They use the first call's `config`, `device` and `allocate_workspace`; the others may repeat
// the first two or leave them out.
void gemm(std::span<const GemmCall> calls, void* stream = nullptr);

// Compiles and launches nothing.
Explanation explain(const GemmCall& call);

}  // namespace estoc

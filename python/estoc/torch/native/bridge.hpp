// How the kernels for aten's operators reach the library. The two sides come from different compilers, so only plain
// data crosses, and no exception.
#pragma once

#include <cstddef>
#include <cstdint>

namespace estoc::bridge {

enum class Type { f16, bf16, f32, f64, e4m3, e5m2, s8, s32, c64, c128 };
enum class Math { exact, tf32, tf32x3, fp8_fast };
enum class Activation { identity, relu, gelu, gelu_tanh };
enum class Operation { product, fprop, dgrad, wgrad };

struct Array {
  static constexpr int absent = -1, max_rank = 5;

  void* data = nullptr;
  Type type = Type::f32;
  int rank = absent;
  std::int64_t shape[max_rank], strides[max_rank];
  bool conjugated = false;
};

// The first `rank` of each array are in use. `padding_after` may be negative.
struct Window {
  int rank;
  std::int64_t stride[3], padding[3], padding_after[3], dilation[3], groups;
};

// The fields mean what they do in estoc::GemmCall and estoc::ConvCall.
struct Call {
  Operation operation = Operation::product;
  Array a{}, b{}, c{}, d{}, bias{}, scale_a{}, scale_b{}, offsets{};
  Window window{};
  double alpha = 1, beta = 0, alpha_imag = 0, beta_imag = 0;
  Activation activation = Activation::identity;
  Math math = Math::exact;
  bool batch_invariant = false;
  bool clears_rest = false;  // d is dense, and its rows past the last offset must become zeros
  bool may_defer = true;
  int location = -1;  // a GPU's ordinal, or -1 for the host
  void* stream = nullptr;
  void* (*allocate)(void* allocator, std::size_t bytes) = nullptr;  // gives null if it fails
  void* allocator = nullptr;
};

// Nothing has been written after `refused`, nor after `deferred`, which means that a kernel is still being compiled.
enum class Status { done, refused, deferred, failed };

struct Outcome {
  Status status = Status::done;
  const char* message = nullptr;  // it lasts until the thread's next call
};

// Several calls are the gradients of one convolution. They may share a workspace, so each must last until this returns.
// If one is not done, those before it may have been.
using Run = Outcome (*)(const Call* calls, std::size_t count);

}  // namespace estoc::bridge

// Staging: device copies of host arrays.
#pragma once

#include "jit/gpu.hpp"

namespace estoc::detail {

// The layout of an array's device copy. It keeps its strides and alignment, so the kernels see what the caller has,
// unless that would mostly copy gaps. `data` holds the first element's offset, which has the alignment of the real
// address.
Tensor staged_layout(const Tensor& host);

class StagedTensor {
 public:
  StagedTensor(Gpu& gpu, const Tensor& host, void* stream);

  [[nodiscard]] Tensor on_gpu() const;
  void upload() const;
  // For a result. The gaps between its elements get a pattern, which `download` expects to find unchanged.
  void guard_gaps() const;
  // The same, for a result of which some elements stay as they are.
  void upload_guarded() const;
  void download() const;

 private:
  [[nodiscard]] Tensor within(char* memory) const;
  [[nodiscard]] bool is_dense() const;

  Gpu& gpu_;
  Tensor host_;
  void* stream_;
  Tensor layout_;
  i64 bytes_;
  GpuMemory memory_;
};

}  // namespace estoc::detail

// PyTorch's tensors as the library's arrays.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include <algorithm>

#include "bridge.hpp"

namespace estoc::aten {

using at::Tensor;

inline bool is_float(at::ScalarType type) {
  return type == at::kBFloat16 || type == at::kHalf || type == at::kFloat || type == at::kDouble;
}
inline bool is_complex(at::ScalarType type) { return type == at::kComplexFloat || type == at::kComplexDouble; }
inline bool is_half(at::ScalarType type) { return type == at::kBFloat16 || type == at::kHalf; }
inline bool is_fp8(at::ScalarType type) { return type == at::kFloat8_e4m3fn || type == at::kFloat8_e5m2; }

inline c10::DispatchKeySet keys_of(at::Device device) {
  return c10::DispatchKeySet(device.is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU);
}

// Whether it is strided memory with no special dispatch key, other than a conjugate view's. Sharded training frees the
// storage under its views.
inline bool is_plain(const Tensor& tensor) {
  constexpr c10::DispatchKeySet above_kernels{c10::DispatchKey::AutogradFunctionality,
                                              c10::DispatchKey::ADInplaceOrView, c10::DispatchKey::AutocastCPU,
                                              c10::DispatchKey::AutocastCUDA, c10::DispatchKey::Conjugate};
  if (tensor.key_set() - above_kernels != keys_of(tensor.device()) || !tensor.has_storage()) return false;
  if (tensor.numel() == 0) return true;
  std::int64_t last = tensor.storage_offset();
  for (int i = 0; i < tensor.dim(); ++i) last += (tensor.size(i) - 1) * tensor.stride(i);
  return (last + 1) * tensor.itemsize() <= tensor.storage().nbytes();
}

inline bridge::Type type_of(at::ScalarType type) {
  using enum bridge::Type;
  switch (type) {
    case at::kHalf: return f16;
    case at::kBFloat16: return bf16;
    case at::kFloat: return f32;
    case at::kDouble: return f64;
    case at::kFloat8_e4m3fn: return e4m3;
    case at::kFloat8_e5m2: return e5m2;
    case at::kChar: return s8;
    case at::kInt: return s32;
    case at::kComplexFloat: return c64;
    case at::kComplexDouble: return c128;
    default: TORCH_INTERNAL_ASSERT(false, "estoc has no arrays of ", type);
  }
}

inline bridge::Array input_array(const Tensor& tensor) {
  TORCH_INTERNAL_ASSERT(tensor.dim() <= bridge::Array::max_rank);
  bridge::Array array{const_cast<void*>(tensor.const_data_ptr()),
                      type_of(tensor.scalar_type()),
                      int(tensor.dim()),
                      {},
                      {},
                      tensor.is_conj()};
  std::ranges::copy(tensor.sizes(), array.shape);
  std::ranges::copy(tensor.strides(), array.strides);
  return array;
}

// A copy-on-write tensor gets memory of its own first.
inline bridge::Array output_array(const Tensor& tensor) {
  tensor.mutable_data_ptr();
  return input_array(tensor);
}

// Without the dispatcher, as PyTorch's own kernels make their results.
inline Tensor new_tensor(at::IntArrayRef shape, at::ScalarType type, at::Device device,
                         at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  return at::detail::empty_generic(shape, c10::GetAllocator(device.type()), keys_of(device), type, format);
}

}  // namespace estoc::aten

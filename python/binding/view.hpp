// An array of any framework, as the library sees it.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <optional>

#include <estoc/core/tensor.hpp>

namespace estoc::python {

namespace nb = nanobind;

struct View {
  Tensor tensor;
  bool writable;
  nb::object owner;  // keeps the memory alive
};

inline void* as_pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

// DLPack's C exchange API of a framework, which describes an array without making a Python object.
class Exchange {
 public:
  // With None, or with a version that is not known here, it reads no array.
  explicit Exchange(nb::handle capsule);

  // Empty unless the array is aligned, strided memory on the host or a CUDA GPU, and has a type that estoc knows.
  [[nodiscard]] std::optional<Tensor> read(nb::handle array) const;

 private:
  DLPackDLTensorFromPyObjectNoSync describe_ = nullptr;
};

using detail::dense_strides;

Dims to_dims(nb::handle tuple, const char* name);
nb::tuple to_tuple(const Dims& dims);
// `to_tuple` with a check of the size, since broadcasting can make a result far larger than its inputs.
nb::tuple new_result_shape(const Dims& dims);

void bind_view(nb::module_& module);

}  // namespace estoc::python

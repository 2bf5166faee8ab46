// An array of any framework, as the library sees it.
#pragma once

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

inline std::optional<Tensor> tensor_of(const View* view) {
  return view != nullptr ? std::optional(view->tensor) : std::nullopt;
}

// DLPack's C exchange API of a framework, which describes an array without making a Python object.
class Exchange {
 public:
  // With None, or with a version that is not known here, it reads no array.
  explicit Exchange(nb::handle capsule);

  // Nothing, if the array is not aligned, strided memory on the host or a CUDA GPU with a type of ours.
  [[nodiscard]] std::optional<Tensor> read(nb::handle array) const;

 private:
  int (*describe_)(void* array, void* description) = nullptr;
};

Dims dense_strides(const Dims& shape);
Dims to_dims(nb::handle tuple, const char* name);
nb::tuple to_tuple(const Dims& dims);
// The same for a result that is yet to be allocated. Broadcasting can make it far larger than its inputs.
nb::tuple new_result_shape(const Dims& dims);

void bind_view(nb::module_& module);

}  // namespace estoc::python

// Reads and allocates PyTorch's tensors, without linking to PyTorch.
#pragma once

#include <nanobind/stl/map.h>

#include <optional>
#include <vector>

#include <estoc/core/overlap.hpp>

#include "convolution.hpp"
#include "view.hpp"

namespace estoc::python {

using Views = std::vector<nb::object>;

inline constexpr const char* unnamed_result = "the result";

class TorchTensors {
 public:
  explicit TorchTensors(nb::handle torch)
      : tensor_type_(torch.attr("tensor_type")),
        parameter_type_(torch.attr("parameter_type")),
        bool_type_(torch.attr("bool_type")),
        exchange_(nb::object(torch.attr("exchange"))),
        view_(torch.attr("view")),
        current_gpu_(torch.attr("current_gpu")),
        current_stream_(torch.attr("current_stream")),
        empty_on_host_(torch.attr("empty_on_host")),
        empty_on_gpu_(torch.attr("empty_on_gpu")),
        is_neg_(tensor_type_.attr("is_neg")),
        storage_offset_(tensor_type_.attr("storage_offset")),
        storage_(tensor_type_.attr("untyped_storage")),
        storage_bytes_(torch.attr("storage_bytes")),
        dtypes_(nb::cast<std::map<DType, nb::object>>(torch.attr("dtypes"))) {}

  // Whether each tensor among the arguments is plain: no subclass or negated view, and with all of its storage. The
  // first two arguments must be tensors.
  [[nodiscard]] bool are_plain(const nb::tuple& arguments) const {
    int position = 0;
    for (const nb::handle argument : arguments)
      if ((position++ < 2 || is_tensor(argument)) && !read_plain(argument)) return false;
    return true;
  }

  // Whether one of them requires a gradient, is a meta tensor or is a subclass, so that PyTorch must see the call.
  [[nodiscard]] bool needs_operator(const nb::tuple& arrays, bool grad_enabled) const {
    for (const nb::handle array : arrays) {
      if (array.is_none()) continue;
      if (is_plain_type(array) ? (grad_enabled && requires_grad(array)) || nb::getattr(array, is_meta_).is(Py_True)
                               : nb::hasattr(array.type(), "__torch_function__"))
        return true;
    }
    return false;
  }

  // Empty unless the tensor is plain, and has a type that any argument may have.
  [[nodiscard]] std::optional<View> plain_view(nb::handle tensor) const {
    const std::optional<Tensor> plain = read_plain(tensor);
    return plain && dtypes_.contains(plain->dtype) ? std::optional(View{*plain, true, nb::borrow(tensor)})
                                                   : std::nullopt;
  }

  // A view of a new dense tensor on the device of `like`, which owns it. Empty if the caller must allocate it.
  [[nodiscard]] std::optional<View> new_tensor(const View& like, nb::handle shape, DType dtype,
                                               bool channels_last) const {
    if (!can_allocate(like.tensor)) return {};
    const Dims extents = to_dims(shape, unnamed_result);
    if (detail::product(extents) == 0) return {};
    const Dims strides = channels_last ? channels_last_strides(extents) : dense_strides(extents);
    nb::object tensor = empty(like.tensor.location, extents, strides, dtype);
    const std::optional<Tensor> exchanged = exchange_.read(tensor);
    return exchanged ? std::optional(View{*exchanged, true, std::move(tensor)}) : std::nullopt;
  }

 protected:
  [[nodiscard]] bool requires_grad(nb::handle tensor) const {
    return is_plain_type(tensor) && nb::getattr(tensor, requires_grad_).is(Py_True);
  }

  [[nodiscard]] std::optional<Tensor> read_plain(nb::handle tensor) const {
    if (!is_plain_type(tensor)) return {};
    std::optional<Tensor> exchanged = read_memory(tensor);
    if (exchanged && is_neg_(tensor).is(Py_True)) exchanged.reset();
    return exchanged;
  }

  // For any other tensor, Python raises an error that names the fault, or makes a copy that `views` keeps alive.
  [[nodiscard]] Tensor read(const char* name, nb::handle tensor, Views& views) const {
    if (const std::optional<Tensor> exchanged = read_memory(tensor)) return *exchanged;
    return nb::cast<const View&>(views.emplace_back(view_(name, tensor, nb::none()))).tensor;
  }

  // The same, but booleans are read as u8.
  [[nodiscard]] Tensor read_with_masks(const char* name, nb::handle tensor, Views& views) const {
    if (const std::optional<Tensor> exchanged = read_memory(tensor)) return *exchanged;
    if (!tensor.attr("dtype").is(bool_type_)) return read(name, tensor, views);
    return read(name, views.emplace_back(tensor.attr("view")(dtypes_.at(DType::u8))).ptr(), views);
  }

  [[nodiscard]] void* stream_on(int location) const {
    return as_pointer(location == Tensor::host ? 0 : nb::cast<std::uintptr_t>(current_stream_(location)));
  }

  // `empty_on_gpu_` allocates on the current GPU.
  [[nodiscard]] bool can_allocate(const Tensor& beside) const {
    return beside.location == Tensor::host || nb::cast<int>(current_gpu_()) == beside.location;
  }

  [[nodiscard]] nb::object empty(int location, const Dims& shape, const Dims& strides, DType dtype) const {
    const nb::handle allocate = location == Tensor::host ? empty_on_host_ : empty_on_gpu_;
    return allocate(to_tuple(shape), to_tuple(strides), dtypes_.at(dtype));
  }

  // For what `empty` has returned, which needs none of the checks of `read`.
  [[nodiscard]] Tensor read_new(nb::handle tensor, Views& views) const {
    const std::optional<Tensor> exchanged = exchange_.read(tensor);
    return exchanged ? *exchanged : read(unnamed_result, tensor, views);
  }

 private:
  [[nodiscard]] bool is_tensor(nb::handle argument) const {
    const auto as_type = [](nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); };
    return PyType_IsSubtype(as_type(argument.type()), as_type(tensor_type_)) != 0;
  }

  [[nodiscard]] bool is_plain_type(nb::handle tensor) const {
    return tensor.type().is(tensor_type_) || tensor.type().is(parameter_type_);
  }

  // Sharded training frees the storage under its views, and autograd's zero tensors never have any.
  [[nodiscard]] std::optional<Tensor> read_memory(nb::handle tensor) const {
    std::optional<Tensor> exchanged = exchange_.read(tensor);
    if (!exchanged) return {};
    const i64 offset = nb::cast<i64>(storage_offset_(tensor)) * size_of(exchanged->dtype);
    const bool has_memory = reinterpret_cast<std::intptr_t>(exchanged->data) != offset &&
                            offset + detail::span_of(*exchanged).end <= nb::cast<i64>(storage_bytes_(storage_(tensor)));
    if (!has_memory) return {};
    exchanged->conjugated = is_complex(exchanged->dtype) && tensor.attr("is_conj")().is(Py_True);
    return exchanged;
  }

  nb::object tensor_type_, parameter_type_, bool_type_;
  Exchange exchange_;
  nb::object view_, current_gpu_, current_stream_, empty_on_host_, empty_on_gpu_, is_neg_, storage_offset_, storage_,
      storage_bytes_;
  std::map<DType, nb::object> dtypes_;
  nb::object requires_grad_ = nb::steal(PyUnicode_InternFromString("requires_grad")),
             is_meta_ = nb::steal(PyUnicode_InternFromString("is_meta"));
};

}  // namespace estoc::python

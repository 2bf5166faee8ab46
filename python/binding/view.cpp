#include "view.hpp"

#include <cstdint>
#include <utility>

#include "device/cuda/driver.hpp"

namespace estoc::python {
namespace {

using detail::raise;

// DLPack's structures, as far as they are read.
struct DlTensor {
  char* data;
  std::int32_t device_type, device_id, rank;
  std::uint8_t type_code, bits;
  std::uint16_t lanes;
  const std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};
struct DlVersioned {
  std::uint32_t major, minor;
  void *context, *deleter;
  std::uint64_t flags;
  DlTensor tensor;
};
struct DlExchangeApi {
  std::uint32_t major, minor;
  const DlExchangeApi* older;
  void *allocate, *to_managed, *from_managed;
  int (*describe)(void* array, void* dl_tensor);
};

std::optional<DType> dtype_from(const DlTensor& from) {
  constexpr int with_sign = 0, without_sign = 1, ieee = 2, brain = 4, finite_e4m3 = 10, ieee_e5m2 = 12,
                exponent_only = 14;
  if (from.lanes != 1) return {};
  if (from.type_code == with_sign && from.bits == 8) return DType::s8;
  if (from.type_code == without_sign && from.bits == 8) return DType::u8;
  if (from.type_code == with_sign && from.bits == 32) return DType::s32;
  if (from.type_code == with_sign && from.bits == 64) return DType::s64;
  if (from.type_code == exponent_only && from.bits == 8) return DType::e8m0;
  if (from.type_code == finite_e4m3 && from.bits == 8) return DType::e4m3;
  if (from.type_code == ieee_e5m2 && from.bits == 8) return DType::e5m2;
  if (from.type_code == brain && from.bits == 16) return DType::bf16;
  if (from.type_code == ieee && from.bits >= 16 && from.bits <= 64)
    return from.bits == 16 ? DType::f16 : from.bits == 32 ? DType::f32 : DType::f64;
  return {};
}

std::optional<int> location_from(const DlTensor& from) {
  constexpr int cpu = 1, cuda = 2, pinned = 3, managed = 13;
  if (from.device_type == cpu || from.device_type == pinned) return Tensor::host;
  if (from.device_type == cuda) return from.device_id;
  // DLPack gives managed memory the device 0, whichever GPU it was allocated on.
  if (from.device_type == managed) return std::max(detail::cuda::locate_pointer(from.data), 0);
  return {};
}

Tensor tensor_from(const DlTensor& from, DType dtype, int location) {
  Tensor tensor(from.data + from.byte_offset, dtype, {}, {}, location);
  for (int i = 0; i < from.rank; ++i) {
    tensor.shape.push_back(from.shape[i]);
    if (from.strides != nullptr) tensor.strides.push_back(from.strides[i]);
  }
  if (from.strides == nullptr) tensor.strides = dense_strides(tensor.shape);
  return tensor;
}

// The capsule is borrowed and not consumed, so its own destructor releases the array.
View from_dlpack(const char* name, const nb::capsule& capsule) {
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
  const auto* managed = versioned ? static_cast<const DlVersioned*>(capsule.data()) : nullptr;
  if (versioned ? managed->major != 1 : PyCapsule_IsValid(capsule.ptr(), "dltensor") == 0)
    raise<DTypeError>(
        name, " does not give a DLPack capsule of version 0 or 1; convert it to a NumPy, PyTorch or CuPy array");
  const DlTensor& from = versioned ? managed->tensor : *static_cast<const DlTensor*>(capsule.data());
  const std::optional<DType> dtype = dtype_from(from);
  if (!dtype)
    raise<DTypeError>(name, " has DLPack type code ", int(from.type_code), " with ", int(from.bits),
                      " bits, but must be f16, bf16, f32, f64, e4m3, e5m2, s8, u8 or s32; convert it");
  const std::optional<int> location = location_from(from);
  if (!location)
    raise<ArgumentError>(name, " is on DLPack device type ", from.device_type,
                         ", but must be on the host or a CUDA GPU; move it");
  constexpr u64 read_only_or_copied = 3;
  return {tensor_from(from, *dtype, *location), !versioned || (managed->flags & read_only_or_copied) == 0, capsule};
}

}  // namespace

Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  u64 stride = 1;  // a shape that overflows this is refused later
  for (int i = shape.size() - 1; i >= 0; --i) strides[i] = i64(std::exchange(stride, stride * shape[i]));
  return strides;
}

Exchange::Exchange(nb::handle capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return;
  const auto* api = static_cast<const DlExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (api != nullptr && api->major > 1) api = api->older;
  if (api != nullptr && api->major == 1) describe_ = api->describe;
}

std::optional<Tensor> Exchange::read(nb::handle array) const {
  DlTensor from{};
  if (describe_ == nullptr || describe_(array.ptr(), &from) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::optional<DType> dtype = dtype_from(from);
  const std::optional<int> location = location_from(from);
  if (!dtype || !location || from.data == nullptr) return {};
  if ((reinterpret_cast<std::uintptr_t>(from.data) + from.byte_offset) % size_of(*dtype) != 0) return {};
  return tensor_from(from, *dtype, *location);
}

Dims to_dims(nb::handle tuple, const char* name) {
  const Py_ssize_t rank = PyTuple_Size(tuple.ptr());
  if (rank < 0) throw nb::python_error();
  if (rank > Dims::max_rank)
    raise<ArgumentError>(name, " has ", rank, " dimensions, but the most is ", Dims::max_rank, "; reshape it");
  Dims dims;
  for (Py_ssize_t i = 0; i < rank; ++i) dims.push_back(nb::cast<i64>(nb::handle(PyTuple_GetItem(tuple.ptr(), i))));
  return dims;
}

nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  for (int i = 0; i < dims.size(); ++i) PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(dims[i]));
  return tuple;
}

nb::tuple new_result_shape(const Dims& dims) {
  double elements = 1;
  for (const i64 extent : dims) elements *= double(std::max<i64>(extent, 1));
  if (elements > 0x1p56) raise<ArgumentError>("the result ", dims, " is too large; the limit is 2^56 elements");
  return to_tuple(dims);
}

void bind_view(nb::module_& module) {
  nb::class_<View>(module, "View")
      .def_prop_ro("dtype", [](const View& view) { return int(view.tensor.dtype); })
      .def_prop_ro("shape", [](const View& view) { return to_tuple(view.tensor.shape); })
      .def_prop_ro("strides", [](const View& view) { return to_tuple(view.tensor.strides); })
      .def_prop_ro("location", [](const View& view) { return view.tensor.location; })
      .def_ro("writable", &View::writable);
  module.def("view", [](const char* name, std::uintptr_t address, int dtype, nb::handle shape, nb::handle strides,
                        int location, bool writable, nb::object owner) {
    const Dims extents = to_dims(shape, name);
    const Dims steps = PyTuple_Size(strides.ptr()) == 0 ? dense_strides(extents) : to_dims(strides, name);
    return View{Tensor(reinterpret_cast<void*>(address), DType(dtype), extents, steps, location), writable,
                std::move(owner)};
  });
  module.def("view_of_dlpack", from_dlpack);
}

}  // namespace estoc::python

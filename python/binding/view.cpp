#include "view.hpp"

#include <cstdint>
#include <utility>

#include "device/cuda/driver.hpp"

namespace estoc::python {
namespace {

using detail::raise;

std::optional<DType> dtype_from(DLDataType type) {
  struct Known {
    DLDataTypeCode code;
    DType dtype;
  };
  static constexpr Known known[] = {{kDLBfloat, DType::bf16},
                                    {kDLFloat, DType::f16},
                                    {kDLFloat, DType::f32},
                                    {kDLFloat, DType::f64},
                                    {kDLFloat8_e4m3fn, DType::e4m3},
                                    {kDLFloat8_e5m2, DType::e5m2},
                                    {kDLFloat8_e8m0fnu, DType::e8m0},
                                    {kDLInt, DType::s8},
                                    {kDLInt, DType::s32},
                                    {kDLInt, DType::s64},
                                    {kDLUInt, DType::u8},
                                    {kDLComplex, DType::c64},
                                    {kDLComplex, DType::c128}};
  for (const auto [code, dtype] : known)
    if (type.code == code && type.bits == bits_in(dtype) && type.lanes == 1) return dtype;
  return {};
}

std::optional<int> location_from(const DLTensor& from) {
  switch (from.device.device_type) {
    case kDLCPU:
    case kDLCUDAHost: return Tensor::host;
    case kDLCUDA: return from.device.device_id;
    // DLPack gives managed memory the device 0, whichever GPU it was allocated on.
    case kDLCUDAManaged: return std::max(detail::cuda::locate_pointer(from.data), 0);
    default: return {};
  }
}

Tensor tensor_from(const DLTensor& from, DType dtype, int location) {
  Tensor tensor(static_cast<char*>(from.data) + from.byte_offset, dtype, {}, {}, location);
  for (int i = 0; i < from.ndim; ++i) {
    tensor.shape.push_back(from.shape[i]);
    if (from.strides != nullptr) tensor.strides.push_back(from.strides[i]);
  }
  if (from.strides == nullptr) tensor.strides = dense_strides(tensor.shape);
  return tensor;
}

// The capsule is borrowed and not consumed, so its own destructor releases the array.
View from_dlpack(const char* name, const nb::capsule& capsule) {
  const bool versioned = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0;
  const auto* managed = versioned ? static_cast<const DLManagedTensorVersioned*>(capsule.data()) : nullptr;
  if (versioned ? managed->version.major != DLPACK_MAJOR_VERSION : PyCapsule_IsValid(capsule.ptr(), "dltensor") == 0)
    raise<DTypeError>(
        name, " does not give a DLPack capsule of version 0 or 1; convert it to a NumPy, PyTorch or CuPy array");
  const DLTensor& from =
      versioned ? managed->dl_tensor : static_cast<const DLManagedTensor*>(capsule.data())->dl_tensor;
  const std::optional<DType> dtype = dtype_from(from.dtype);
  if (!dtype)
    raise<DTypeError>(name, " has DLPack type code ", int(from.dtype.code), " with ", int(from.dtype.bits),
                      " bits, but must be f16, bf16, f32, f64, e4m3, e5m2, s8, u8, s32, c64 or c128; convert it");
  const std::optional<int> location = location_from(from);
  if (!location)
    raise<ArgumentError>(name, " is on DLPack device type ", int(from.device.device_type),
                         ", but must be on the host or a CUDA GPU; move it");
  constexpr u64 read_only_or_copied = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  return {tensor_from(from, *dtype, *location), !versioned || (managed->flags & read_only_or_copied) == 0, capsule};
}

// Asks for no format, which NumPy cannot give for the types of ml_dtypes.
std::uintptr_t address_of(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
}

}  // namespace

Exchange::Exchange(nb::handle capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return;
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(capsule.ptr(), name));
  while (header != nullptr && header->version.major > DLPACK_MAJOR_VERSION) header = header->prev_api;
  if (header != nullptr && header->version.major == DLPACK_MAJOR_VERSION)
    describe_ = reinterpret_cast<const DLPackExchangeAPI*>(header)->dltensor_from_py_object_no_sync;
}

std::optional<Tensor> Exchange::read(nb::handle array) const {
  DLTensor from{};
  if (describe_ == nullptr || describe_(array.ptr(), &from) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::optional<DType> dtype = dtype_from(from.dtype);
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
      .def_prop_ro("dtype", [](const View& view) { return view.tensor.dtype; })
      .def_prop_ro("shape", [](const View& view) { return to_tuple(view.tensor.shape); })
      .def_prop_ro("strides", [](const View& view) { return to_tuple(view.tensor.strides); })
      .def_prop_ro("location", [](const View& view) { return view.tensor.location; })
      .def_prop_rw(
          "conjugated", [](const View& view) { return view.tensor.conjugated; },
          [](View& view, bool value) { view.tensor.conjugated = value; })
      .def_ro("writable", &View::writable)
      .def_ro("owner", &View::owner);
  module.def("view", [](const char* name, std::uintptr_t address, DType dtype, nb::handle shape, nb::handle strides,
                        int location, bool writable, nb::object owner) {
    const Dims extents = to_dims(shape, name);
    const Dims steps = PyTuple_Size(strides.ptr()) == 0 ? dense_strides(extents) : to_dims(strides, name);
    return View{Tensor(as_pointer(address), dtype, extents, steps, location), writable, std::move(owner)};
  });
  module.def("view_of_dlpack", from_dlpack);
  module.def("address_of", address_of);
}

}  // namespace estoc::python

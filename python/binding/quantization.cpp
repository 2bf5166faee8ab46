#include "quantization.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <estoc/host/quantize.hpp>
#include <estoc/launch/packed_sections.hpp>

#include "api/validation.hpp"

namespace estoc::python {
namespace {

// Its Quantization, and its bytes as a NumPy array that owns them.
nb::tuple made_without_gil(const auto& make) {
  auto weight = [&] {
    const nb::gil_scoped_release unlocked;
    return std::make_unique<QuantizedWeight>(make());
  }();
  const Quantization quantization = weight->quantization;
  const std::vector<std::size_t> shape(weight->shape.begin(), weight->shape.end());
  u8* const bytes = weight->bytes.data();
  const nb::capsule owner(weight.release(), [](void* held) noexcept { delete static_cast<QuantizedWeight*>(held); });
  return nb::make_tuple(quantization, nb::ndarray<nb::numpy, u8>(bytes, shape.size(), shape.data(), owner));
}

std::optional<Tensor> tensor_of(const View* view) {
  return view != nullptr ? std::optional(view->tensor) : std::nullopt;
}

}  // namespace

void bind_quantization(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<WeightFormat> formats(module, "WeightFormat");
  for (auto format = WeightFormat::int4; *name_of(format) != 0; format = WeightFormat(int(format) + 1))
    formats.value(name_of(format), format);
  nb::class_<Quantization>(module, "Quantization")
      .def(nb::init<WeightFormat, i64, i64, i64, DType, bool, i64>())
      .def_ro("format", &Quantization::format)
      .def_ro("k", &Quantization::k)
      .def_ro("n", &Quantization::n)
      .def_ro("group_size", &Quantization::group_size)
      .def_ro("scale_type", &Quantization::scale_type)
      .def_ro("has_zero_points", &Quantization::has_zero_points)
      .def_ro("reordered_k", &Quantization::reordered_k)
      .def("bytes", [](const Quantization& weight) {
        detail::check_quantization(weight);
        return detail::sections_of(weight).bytes;
      });
  module.def("nf4_values", [] {
    std::vector<float> values(16);
    for (u32 code = 0; code < values.size(); ++code) values[code] = detail::nf4_value(code);
    return values;
  });
  module.def(
      "quantize",
      [](const View& b, WeightFormat format, std::optional<i64> group_size, bool zero_point) {
        return made_without_gil([&] { return quantize(b.tensor, format, {group_size, zero_point}); });
      },
      "b"_a, "format"_a, "group_size"_a.none(), "zero_point"_a);
  module.def("sparsify",
             [](const View& b, bool prune) { return made_without_gil([&] { return sparsify(b.tensor, prune); }); });
  module.def(
      "pack",
      [](WeightFormat format, const View& codes, const View& scales, i64 group_size, const View* zero_points,
         const View* column_scales, const View* row_groups) {
        WeightParts parts{format,
                          codes.tensor,
                          scales.tensor,
                          group_size,
                          tensor_of(zero_points),
                          tensor_of(column_scales),
                          tensor_of(row_groups)};
        // NumPy has no e8m0 before ml_dtypes 0.5.
        if (parts.scales.dtype == DType::u8) parts.scales.dtype = DType::e8m0;
        return made_without_gil([&] { return pack(parts); });
      },
      "format"_a, "codes"_a, "scales"_a, "group_size"_a, "zero_points"_a.none(), "column_scales"_a.none(),
      "row_groups"_a.none());
  module.def(
      "quantize_rows",
      [](const View& x, const View& q, const View& scales, i64 block, const std::string& device,
         std::uintptr_t stream) {
        quantize_rows(x.tensor, q.tensor, scales.tensor, block, device, as_pointer(stream));
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "dequantize",
      [](const View& bytes, const Quantization& weight, const View& by_columns, const std::string& device,
         std::uintptr_t stream) {
        dequantize(bytes.tensor, weight, detail::transposed(by_columns.tensor), device, as_pointer(stream));
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace estoc::python

// estoc::quantize: chooses each group's scale, and rounds its weights to the nearest code.
#include <cmath>

#include <estoc/launch/gemm_checks.hpp>

#include "api/validation.hpp"
#include "api/weight_packing.hpp"

namespace estoc {
namespace detail {
namespace {

i64 group_size_of(WeightFormat format, const QuantizeOptions& options, i64 k) {
  using enum WeightFormat;
  constexpr i64 whole_column = -1;
  const i64 usual = format == int4    ? 128
                    : format == nf4   ? 64
                    : format == mxfp4 ? 32
                    : format == nvfp4 ? 16
                                      : whole_column;
  const i64 size = options.group_size.value_or(usual);
  if ((format == mxfp4 || format == nvfp4) && size != usual)
    raise<ArgumentError>("group_size is ", size, ", but ", name_of(format), " has groups of ", usual, "; leave it out");
  if (size != whole_column && size < std::clamp(k, 1LL, 16LL))
    raise<ArgumentError>("group_size is ", size, ", but must be at least 16, or -1 for one scale in each column");
  return std::clamp(size == whole_column ? k : size, 1LL, std::max(k, 1LL));
}

// Such a scale is exact beside both f16 and bf16 activations, which spares the kernel an instruction for each pair.
float rounded_up_to_bf16(double scale) {
  return reinterpret_bits<float>((reinterpret_bits<u32>(float(scale)) + 0xffff) & 0xffff0000);
}

// Ties go to the even code.
u8 nearest_fp4(float value) {
  const float size = std::abs(value);
  return u8((size > 0.25F) + (size >= 0.75F) + (size > 1.25F) + (size >= 1.75F) + (size > 2.5F) + (size >= 3.5F) +
            (size > 5.0F) + (std::signbit(value) ? 8 : 0));
}

u8 nearest_nf4(float value) {
  static const auto midpoints = [] {
    std::array<float, 15> between{};
    for (u32 i = 0; i < between.size(); ++i) between[i] = (nf4_value(i) + nf4_value(i + 1)) / 2;
    return between;
  }();
  return u8(std::ranges::count_if(midpoints, [&](float midpoint) { return value > midpoint; }));
}

class GroupQuantizer {
 public:
  GroupQuantizer(const Packing& packing, bool is_whole_column) : packing_(packing), is_whole_column_(is_whole_column) {}

  // Each NVFP4 column has a second scale of its own, where the format's checkpoints have one for the whole matrix.
  [[nodiscard]] double column_scale(float largest) const {
    return packing_.format == WeightFormat::nvfp4 ? float(largest / (largest_fp4 * e4m3::largest)) : 1;
  }

  // `low` is at most 0, and `high` at least 0.
  [[nodiscard]] float scale(double low, double high, double column_scale) const {
    const double largest = std::max(-low, high), steps = 2 * packing_.middle_code() - 1;
    const auto stored = [&](double exact) { return is_whole_column_ ? float(exact) : rounded_up_to_bf16(exact); };
    switch (packing_.format) {
      case WeightFormat::int4:
      case WeightFormat::int8: return stored((packing_.has_zero_points ? high - low : 2 * largest) / steps);
      case WeightFormat::fp8: return stored(largest / e4m3::largest);
      case WeightFormat::nf4: return stored(largest);
      case WeightFormat::nvfp4:
        return column_scale == 0 ? 0 : convert<e4m3>(float(largest / largest_fp4 / column_scale));
      default: break;  // mxfp4
    }
    // Up to 7, clipping to 6 costs no more than rounding between 4 and 6 does.
    return float(std::exp2(std::max(std::ceil(std::log2(largest / 7)), -127.0)));
  }

  // `factor` is 1 over the whole scale.
  void round(std::span<const float> values, double factor, int zero_point, u8* codes) const {
    const auto each = [&](auto code_of) {
      std::ranges::transform(values, codes, [&](float value) { return code_of(float(value * factor)); });
    };
    const int last = 2 * packing_.middle_code() - 1;
    if (packing_.is_integer())
      each([&](float x) { return u8(std::clamp(nearest_int(x) + zero_point, 0, last)); });
    else if (packing_.is_fp4())
      each(nearest_fp4);
    else if (packing_.format == WeightFormat::nf4)
      each(nearest_nf4);
    else
      each([](float x) { return convert<e4m3>(x).bits; });
  }

 private:
  static constexpr double largest_fp4 = 6;

  Packing packing_;
  bool is_whole_column_;
};

bool quantize_column(std::span<const float> values, const Packing& packing, i64 group_size, WeightColumn& column) {
  float largest = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) return false;
    largest = std::max(largest, std::abs(value));
  }
  const GroupQuantizer quantizer(packing, column.scales.size() == 1);
  column.column_scale = quantizer.column_scale(largest);
  for (i64 group = 0, first = 0; first < std::ssize(values); ++group, first += group_size) {
    const auto members = values.subspan(first, std::min<i64>(group_size, std::ssize(values) - first));
    float low = 0, high = 0;
    for (const float value : members) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    const double scale = column.column_scale * (column.scales[group] = quantizer.scale(low, high, column.column_scale));
    if (!std::isfinite(scale)) return false;
    const double factor = scale != 0 ? 1 / scale : 0;
    const int zero_point = packing.has_zero_points ? std::min(nearest_int(-low * factor), 2 * packing.middle_code() - 1)
                                                   : packing.middle_code();
    column.zero_points[group] = u8(zero_point);
    quantizer.round(members, factor, zero_point, &column.codes[first]);
  }
  return true;
}

}  // namespace
}  // namespace detail

QuantizedWeight quantize(const Tensor& b, WeightFormat format, const QuantizeOptions& options) {
  using namespace detail;
  check_format(format);
  check_host_matrices("b", b);
  if (b.dtype != DType::f16 && b.dtype != DType::bf16 && b.dtype != DType::f32 && b.dtype != DType::f64)
    raise<DTypeError>("b is ", name_of(b.dtype), ", but must be f16, bf16, f32 or f64 to be quantized; convert it");
  const MatrixBatch matrices = as_matrices(b, true, true, 1);
  const Quantization weight{.format = format,
                            .k = matrices.rows,
                            .n = matrices.columns,
                            .scale_type = format == WeightFormat::nvfp4 ? DType::f16 : DType::bf16,
                            .has_zero_points = options.zero_point};
  const Packing packing = packing_of(weight);
  if (options.zero_point && !packing.is_integer())
    raise<ArgumentError>("zero_point is set, but ", name_of(format), " has none; leave it out, or use int4 or int8");
  const i64 group_size = group_size_of(format, options, weight.k);
  const RowOrder order = consecutive_groups(weight.k, group_size);
  const auto fill = [&](i64 matrix, i64 n, WeightColumn& column) {
    with_type(b.dtype, [&]<class T>(T) { read_column<T, float>(matrices, matrix, n, column.values); });
    return quantize_column(column.values, packing, group_size, column);
  };
  std::optional<QuantizedWeight> result = packed_weight(weight, b.shape.size() == 3 ? Dims{b.shape[0]} : Dims{},
                                                        ceil_div(weight.k, group_size), {&order, 1}, fill);
  if (!result)
    raise<ArgumentError>("b holds NaN, an infinity or a value near f32's largest, which no format has; replace it");
  return std::move(*result);
}

}  // namespace estoc

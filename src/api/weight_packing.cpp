#include "api/weight_packing.hpp"

#include <cmath>
#include <cstring>

#include <estoc/kernel/tiled_gemm.hpp>
#include <estoc/launch/gemm_checks.hpp>

#include "api/validation.hpp"
#include "device/cpu/thread_pool.hpp"
#include "device/cuda/driver.hpp"

namespace estoc::detail {
namespace {

bool keeps_rows(const RowOrder& order, i64 k) {
  for (i64 row = 0; row < k; ++row)
    if (order.rows[row] != row) return false;
  return true;
}

// The largest size of which each group's start is a multiple.
i64 stored_group_size(std::span<const RowOrder> orders) {
  i64 size = 0, longest = RowOrder::padded_to;
  for (const RowOrder& order : orders) {
    longest = std::max<i64>(longest, std::ssize(order.rows));
    for (i64 i = 1; i < std::ssize(order.groups); ++i)
      if (order.groups[i] != order.groups[i - 1]) size = std::gcd(size, i * RowOrder::padded_to);
  }
  return size != 0 ? size : round_up(longest, 128LL);
}

// Moves the largest scale to the top of its type's range; see Packing::scale_unit.
void normalize_scales(WeightColumn& column, const Packing& packing) {
  float largest = 0;
  for (const float scale : column.scales) largest = std::max(largest, std::abs(scale));
  if (largest == 0) return;
  const int shift = 1 - std::ilogb(packing.scale_unit()) - std::ilogb(largest);
  for (float& scale : column.scales) scale = std::ldexp(scale, shift);
  column.column_scale = std::ldexp(column.column_scale, -shift) / packing.scale_unit();
}

void store_scale(float scale, const Packing& packing, u8* to) {
  const u16 bits = packing.scale_type == DType::f16 ? f16(scale).bits : bf16(scale).bits;
  if (packing.is_fp4())
    *to = u8(bits >> 7);
  else if (packing.scale_type == DType::f32)
    std::memcpy(to, &scale, sizeof scale);
  else
    std::memcpy(to, &bits, sizeof bits);
}

// Into zeroed memory. The padding gets the code for zero.
void store_column(const PackedMatrix& matrix, i64 n, WeightColumn& column, const RowOrder& order) {
  const Packing& packing = matrix.packing;
  if (packing.has_scales)
    normalize_scales(column, packing);
  else
    column.column_scale *= column.scales[0];
  const auto rounded = float(column.column_scale);
  matrix.column_scale(n) = {rounded, float(column.column_scale - rounded)};

  constexpr u32 nf4_zero = 7;
  for (i64 k = 0; k < std::ssize(order.rows); k += RowOrder::padded_to) {
    const int group = order.groups[k / RowOrder::padded_to];
    const float scale = column.scales[group];
    const u32 zero = packing.has_zero_points               ? column.zero_points[group]
                     : packing.is_integer()                ? packing.middle_code()
                     : packing.format == WeightFormat::nf4 ? nf4_zero
                                                           : 0;
    if (packing.has_scales) store_scale(scale, packing, matrix.scale(n, k));
    if (packing.has_zero_points) *matrix.zero_point(n, k) = u8(zero);
    const auto code_at = [&](i64 at) -> u32 {
      const u32 code = order.rows[at] >= 0 ? column.codes[order.rows[at]] : zero;
      // A scale of one byte has no sign, and no zero that every kernel reads as one.
      return packing.is_fp4() ? (scale == 0 ? code & 8 : code) ^ (scale < 0 ? 8 : 0) : code;
    };
    for (i64 at = k; at < k + RowOrder::padded_to; at += 2)
      matrix.word(n, at) |= packing.encoded(code_at(at) | code_at(at + 1) << 16, packing.pair_index(u32(at)));
  }
}

// The scale types that the kernels read.
DType stored_scale_type(WeightFormat format, DType given) {
  using enum DType;
  const auto refuse = [&](const char* taken) {
    raise<DTypeError>("scales is ", name_of(given), ", but ", name_of(format), " takes ", taken, "; convert it");
  };
  if (format == WeightFormat::mxfp4 && given != e8m0) refuse("e8m0");
  if (format == WeightFormat::nvfp4 && given != e4m3) refuse("e4m3");
  if (format == WeightFormat::nvfp4) return f16;
  if (given != f16 && given != bf16 && given != f32 && given != e8m0) refuse("f16, bf16, f32 or e8m0");
  return given == e8m0 ? bf16 : given;
}

// A matrix of the parts, which every matrix of the weight may share.
MatrixBatch part(const char* name, const Tensor& array, DType type, const Dims& batch, i64 rows, i64 columns) {
  check_host_matrices(name, array);
  if (array.dtype != type) raise<DTypeError>(name, " is ", name_of(array.dtype), ", but must be ", name_of(type));
  const bool has_batch = array.shape.size() == 2 || (batch.size() == 1 && array.shape[0] == batch[0]);
  if (!has_batch || from_end(array.shape, 1, 0) != rows || from_end(array.shape, 0, 0) != columns)
    raise<ArgumentError>(name, " has shape ", array.shape, ", but must end in ", Dims{rows, columns},
                         ", after at most the first dimension of codes");
  return as_matrices(array, true, true, 1);
}

std::vector<RowOrder> orders_of(const Tensor& row_groups, const Dims& batch, i64 k, i64 groups) {
  const MatrixBatch array = part("row_groups", row_groups, DType::s32, batch, k, 1);
  std::vector<RowOrder> orders;
  std::vector<int> group_of_row(k);
  for (i64 matrix = 0; matrix < product(batch); ++matrix) {
    read_column<int, int>(array, matrix, 0, group_of_row);
    for (const int group : group_of_row)
      if (group < 0 || group >= groups)
        raise<ArgumentError>("row_groups holds ", group, ", but scales has ", groups, " groups");
    orders.emplace_back(group_of_row, groups);
  }
  return orders;
}

}  // namespace

RowOrder::RowOrder(std::span<const int> group_of_row, i64 count) {
  std::vector<std::vector<int>> members(count);
  for (int row = 0; row < std::ssize(group_of_row); ++row) members[group_of_row[row]].push_back(row);
  for (int group = 0; group < count; ++group) {
    rows.insert(rows.end(), members[group].begin(), members[group].end());
    rows.resize(round_up<i64>(std::ssize(rows), padded_to), -1);
    groups.resize(rows.size() / padded_to, group);
  }
}

RowOrder consecutive_groups(i64 k, i64 group_size) {
  std::vector<int> group_of_row(k);
  for (i64 row = 0; row < k; ++row) group_of_row[row] = int(row / group_size);
  return {group_of_row, ceil_div(k, group_size)};
}

void check_host_matrices(const char* name, const Tensor& array) {
  check_view(name, array);
  if (array.shape.size() != 2 && array.shape.size() != 3)
    raise<ArgumentError>(name, " has shape ", array.shape, ", but must be a matrix, or a stack of them; reshape it");
  if (std::max(from_end(array.shape, 0, 0), RowOrder::padded_to * from_end(array.shape, 1, 0)) > max_gpu_extent)
    raise<ArgumentError>(name, " has shape ", array.shape, ", but K must be under 2^27 and N under 2^31; split it");
  if ((array.location == Tensor::detect ? cuda::locate_pointer(array.data) : array.location) != Tensor::host)
    raise<ArgumentError>(name, " is on a GPU, but weights are packed on the host; copy it there");
}

std::optional<QuantizedWeight> packed_weight(Quantization weight, const Dims& batch, i64 groups,
                                             std::span<const RowOrder> orders, const ColumnSource& fill) {
  if (groups > 1 || packing_of(weight).is_fp4())
    weight.group_size = stored_group_size(orders);
  else
    weight.scale_type = DType::f32;
  if (!std::ranges::all_of(orders, [&](const RowOrder& order) { return keeps_rows(order, weight.k); }))
    for (const RowOrder& order : orders) weight.reordered_k = std::max<i64>(weight.reordered_k, std::ssize(order.rows));

  const PackedSections sections = sections_of(weight);
  QuantizedWeight result{weight, batch, std::vector<u8>(product(batch) * sections.bytes)};
  result.shape.push_back(sections.bytes);
  const auto matrix_at = [&](i64 index) { return packed_matrix(result.bytes.data() + index * sections.bytes, weight); };
  const auto order_at = [&](i64 index) -> const RowOrder& { return orders[orders.size() > 1 ? index : 0]; };
  for (i64 index = 0; index < product(batch) && weight.reordered_k != 0; ++index) {
    int* const stored = &matrix_at(index).order(0);
    std::fill(std::ranges::copy(order_at(index).rows, stored).out, stored + weight.reordered_k, -1);
  }

  const i64 tasks = weight.k == 0 ? 0 : product(batch) * sections.row_blocks;
  const int workers = int(std::clamp<i64>(tasks, 1, cpu::thread_count()));
  std::vector columns(workers, WeightColumn{std::vector<float>(weight.k), std::vector<u8>(weight.k),
                                            std::vector<float>(groups), std::vector<u8>(groups)});
  std::atomic<bool> is_finite = true;
  cpu::parallel_for(tasks, workers, [&](const cpu::Worker& worker, i64 task) {
    const i64 index = task / sections.row_blocks, first = task % sections.row_blocks * packed_rows;
    WeightColumn& column = columns[worker.index];
    for (i64 n = first; n < std::min(first + packed_rows, weight.n) && is_finite; ++n) {
      column.column_scale = 1;
      if (fill(index, n, column))
        store_column(matrix_at(index), n, column, order_at(index));
      else
        is_finite = false;
      if (!std::isfinite(float(column.column_scale))) is_finite = false;
    }
  });
  return is_finite ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace estoc::detail

namespace estoc {

QuantizedWeight pack(const WeightParts& parts) {
  using namespace detail;
  check_format(parts.format);
  check_host_matrices("codes", parts.codes);
  const Dims& shape = parts.codes.shape;
  const Dims batch = shape.size() == 3 ? Dims{shape[0]} : Dims{};
  const Quantization weight{.format = parts.format,
                            .k = from_end(shape, 1, 0),
                            .n = from_end(shape, 0, 0),
                            .scale_type = stored_scale_type(parts.format, parts.scales.dtype),
                            .has_zero_points = parts.zero_points.has_value()};
  const Packing packing = packing_of(weight);
  if (parts.zero_points && !packing.is_integer())
    raise<ArgumentError>("zero_points is given, but ", name_of(parts.format), " has none; leave it out");
  if (!parts.row_groups && parts.group_size < 1)
    raise<ArgumentError>("group_size is ", parts.group_size, ", but must be positive, unless row_groups is given");
  const i64 group_size = std::clamp(parts.group_size, 1LL, std::max(weight.k, 1LL));
  const i64 groups = parts.row_groups ? from_end(parts.scales.shape, 1, 0) : ceil_div(weight.k, group_size);

  const MatrixBatch codes = part("codes", parts.codes, DType::u8, batch, weight.k, weight.n);
  const MatrixBatch scales = part("scales", parts.scales, parts.scales.dtype, batch, groups, weight.n);
  std::optional<MatrixBatch> zero_points, column_scales;
  if (parts.zero_points) zero_points = part("zero_points", *parts.zero_points, DType::u8, batch, groups, weight.n);
  if (parts.column_scales) column_scales = part("column_scales", *parts.column_scales, DType::f64, batch, 1, weight.n);

  std::atomic<bool> codes_fit = true;
  const auto fill = [&](i64 matrix, i64 n, WeightColumn& column) {
    read_column<u8, u8>(codes, matrix, n, column.codes);
    with_source_type(scales.dtype, [&]<class T>(T) { read_column<T, float>(scales, matrix, n, column.scales); });
    if (zero_points) read_column<u8, u8>(*zero_points, matrix, n, column.zero_points);
    if (column_scales) read_column<double, double>(*column_scales, matrix, n, {&column.column_scale, 1});
    if (std::max(std::ranges::max(column.codes), std::ranges::max(column.zero_points)) >> packing.code_bits() != 0)
      codes_fit = false;
    return std::ranges::all_of(column.scales, [](float scale) { return std::isfinite(scale); });
  };
  const std::vector<RowOrder> orders = parts.row_groups ? orders_of(*parts.row_groups, batch, weight.k, groups)
                                                        : std::vector{consecutive_groups(weight.k, group_size)};
  std::optional<QuantizedWeight> result = packed_weight(weight, batch, groups, orders, fill);
  if (!codes_fit)
    raise<ArgumentError>("a code or a zero point is above 15, but ", name_of(parts.format), " has 4 bits");
  if (!result) raise<ArgumentError>("a scale is NaN or infinite, so the weights have no values; check their source");
  return std::move(*result);
}

}  // namespace estoc

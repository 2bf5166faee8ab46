// Builds a QuantizedWeight column by column, on all the CPU's threads.
#pragma once

#include <functional>
#include <span>

#include <estoc/host/quantize.hpp>
#include <estoc/launch/matrix_batch.hpp>

namespace estoc::detail {

// One column, in the caller's order.
struct WeightColumn {
  std::vector<float> values;  // room for the weights before they are quantized
  std::vector<u8> codes;
  std::vector<float> scales;  // each is exact in the weight's scale type
  std::vector<u8> zero_points;
  double column_scale = 1;
};

// Where the rows of one matrix are stored. Each group is contiguous, and padded to a multiple of 16 rows.
struct RowOrder {
  static constexpr int padded_to = 16;

  std::vector<int> rows;    // the caller's row at each place, or -1
  std::vector<int> groups;  // the group of each 16 places

  // `group_of_row` has one of `count` for each row.
  RowOrder(std::span<const int> group_of_row, i64 count);
};

// fill(matrix, n, column) sets the column, whose vectors have their sizes. It returns false if a value is not finite,
// and then there is no weight.
using ColumnSource = std::function<bool(i64 matrix, i64 n, WeightColumn& column)>;

// `weight` has its format, extents, scale type and `has_zero_points`. `orders` has one for all matrices, or one each.
std::optional<QuantizedWeight> packed_weight(Quantization weight, const Dims& batch, i64 groups,
                                             std::span<const RowOrder> orders, const ColumnSource& fill);

RowOrder consecutive_groups(i64 k, i64 group_size);

// For an array that the host must read, with two dimensions or three.
void check_host_matrices(const char* name, const Tensor& array);

// Of one of the matrices, which have one batch dimension.
template <class T, class To> void read_column(const MatrixBatch& array, i64 matrix, i64 n, std::span<To> to) {
  const T* const first =
      reinterpret_cast<const T*>(array.data) + matrix * array.batch_strides[0] + n * array.column_stride;
  for (i64 i = 0; i < std::ssize(to); ++i) to[i] = To(first[i * array.row_stride]);
}

}  // namespace estoc::detail

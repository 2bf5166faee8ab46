// Layouts: maps from a coordinate to an offset in elements.
#pragma once

#include <cstdint>
#include <estoc_compat/coord.hpp>

#include <estoc/core/view.hpp>

namespace cutlass {
namespace detail {

// As in CUTLASS's pitch-linear layouts, an element has a strided index (its row if row-major, else its column) and a
// contiguous one. A Pattern maps them to memory:
//
//   stride_for(length)                  the least stride for that contiguous extent
//   capacity(strided_extent, stride)    the elements that the matrix takes
//   offset(strided, contiguous, stride)
//   is_interleaved                      whether consecutive elements in memory differ in their strided index
//   vector_length                       how many elements stay consecutive in memory; 0 for the contiguous extent
template <estoc::Layout order_, class Pattern_> class MatrixLayout {
 public:
  using Index = int;
  using LongIndex = std::int64_t;
  using TensorCoord = MatrixCoord;
  using Stride = Coord<1, LongIndex>;
  using Pattern = Pattern_;
  static constexpr int kRank = 2, kStrideRank = 1;
  static constexpr estoc::Layout order = order_;

  ESTOC_HOST_DEVICE constexpr MatrixLayout(LongIndex leading_dimension = 0) : stride_(leading_dimension) {}
  ESTOC_HOST_DEVICE constexpr MatrixLayout(Stride stride) : stride_(stride) {}

  ESTOC_HOST_DEVICE static constexpr MatrixLayout packed(MatrixCoord extent) {
    return Pattern::stride_for(extent[1 - strided_axis]);
  }

  ESTOC_HOST_DEVICE constexpr LongIndex operator()(MatrixCoord at) const {
    return Pattern::offset(at[strided_axis], at[1 - strided_axis], stride_[0]);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr LongIndex capacity(MatrixCoord extent) const {
    return Pattern::capacity(extent[strided_axis], stride_[0]);
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Stride stride() const { return stride_; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr LongIndex stride(int dimension) const { return stride_[dimension]; }
  ESTOC_HOST_DEVICE constexpr Stride& stride() { return stride_; }
  ESTOC_HOST_DEVICE constexpr LongIndex& stride(int dimension) { return stride_[dimension]; }

 private:
  static constexpr int strided_axis = order == estoc::Layout::row_major ? 0 : 1;

  Stride stride_;
};

template <int group> struct Interleaved {
  static constexpr bool is_interleaved = group > 1;
  static constexpr int vector_length = is_interleaved ? group : 0;

  ESTOC_HOST_DEVICE static constexpr estoc::i64 stride_for(estoc::i64 length) { return length * group; }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 capacity(int strided_extent, estoc::i64 stride) {
    return estoc::ceil_div(strided_extent, group) * stride;
  }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 offset(unsigned strided, estoc::i64 contiguous, estoc::i64 stride) {
    return strided / group * stride + contiguous * group + strided % group;
  }
};

// The last dimension is contiguous, and the strides of the others are listed from the innermost.
template <class Coordinate> class ChannelsLastLayout {
 public:
  using Index = int;
  using LongIndex = std::int64_t;
  using TensorCoord = Coordinate;
  static constexpr int kRank = Coordinate::kRank, kStrideRank = kRank - 1;
  using Stride = Coord<kStrideRank>;

  ESTOC_HOST_DEVICE constexpr ChannelsLastLayout(Stride stride = {}) : stride_(stride) {}
  template <std::integral... Strides>
    requires(sizeof...(Strides) == kStrideRank)
  ESTOC_HOST_DEVICE constexpr ChannelsLastLayout(Strides... strides) : stride_(make_Coord(int(strides)...)) {}

  ESTOC_HOST_DEVICE static constexpr ChannelsLastLayout packed(Coordinate extent) {
    Stride stride;
    for (int i = 0; i < kStrideRank; ++i) stride[i] = (i == 0 ? 1 : stride[i - 1]) * extent[kStrideRank - i];
    return stride;
  }

  ESTOC_HOST_DEVICE constexpr LongIndex operator()(Coordinate at) const {
    LongIndex offset = at[kStrideRank];
    for (int i = 0; i < kStrideRank; ++i) offset += LongIndex(stride_[i]) * at[kStrideRank - 1 - i];
    return offset;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr LongIndex capacity(Coordinate extent) const {
    return LongIndex(extent[0]) * stride_[kStrideRank - 1];
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Stride stride() const { return stride_; }
  ESTOC_HOST_DEVICE constexpr Stride& stride() { return stride_; }

 private:
  Stride stride_;
};

}  // namespace detail

namespace layout {

template <int Interleave>
using RowMajorInterleaved = detail::MatrixLayout<estoc::Layout::row_major, detail::Interleaved<Interleave>>;
template <int Interleave>
using ColumnMajorInterleaved = detail::MatrixLayout<estoc::Layout::column_major, detail::Interleaved<Interleave>>;
using RowMajor = RowMajorInterleaved<1>;
using ColumnMajor = ColumnMajorInterleaved<1>;
using TensorNHWC = detail::ChannelsLastLayout<Tensor4DCoord>;
using TensorNDHWC = detail::ChannelsLastLayout<Tensor5DCoord>;

struct NoPermute {};

template <class Layout> struct LayoutTranspose {
  using type = detail::MatrixLayout<estoc::transposed(Layout::order), typename Layout::Pattern>;
};

}  // namespace layout

namespace detail {

template <class Layout>
inline constexpr bool is_plain =
    std::is_same_v<Layout, layout::RowMajor> || std::is_same_v<Layout, layout::ColumnMajor>;

}  // namespace detail
}  // namespace cutlass

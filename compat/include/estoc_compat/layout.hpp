// Layouts: maps from a row and a column to an offset in elements.
#pragma once

#include <cstdint>
#include <estoc_compat/coord.hpp>

#include <estoc/core/view.hpp>

namespace cutlass {
namespace detail {

// A matrix is a set of lines, its rows or its columns. A Pattern places them:
//
//   stride_for(length)              the least stride for lines of that length
//   capacity(lines, stride)         the elements that they take
//   offset(line, position, stride)
//   across, run                     whether neighbours in memory lie in different lines, and how many stay together;
//                                   0 for a whole line
template <estoc::Layout lines_, class Pattern_> class LineLayout {
 public:
  using Index = int;
  using LongIndex = std::int64_t;
  using TensorCoord = MatrixCoord;
  using Stride = Coord<1, LongIndex>;
  using Pattern = Pattern_;
  static constexpr int kRank = 2, kStrideRank = 1;
  static constexpr estoc::Layout lines = lines_;

  ESTOC_HOST_DEVICE constexpr LineLayout(LongIndex leading_dimension = 0) : stride_{{leading_dimension}} {}
  ESTOC_HOST_DEVICE constexpr LineLayout(Stride stride) : stride_(stride) {}

  ESTOC_HOST_DEVICE static constexpr LineLayout packed(MatrixCoord extent) {
    return Pattern::stride_for(extent[1 - line_axis]);
  }

  ESTOC_HOST_DEVICE constexpr LongIndex operator()(MatrixCoord at) const {
    return Pattern::offset(at[line_axis], at[1 - line_axis], stride_[0]);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr LongIndex capacity(MatrixCoord extent) const {
    return Pattern::capacity(extent[line_axis], stride_[0]);
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Stride stride() const { return stride_; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr LongIndex stride(int dimension) const { return stride_[dimension]; }

 private:
  static constexpr int line_axis = lines == estoc::Layout::row_major ? 0 : 1;

  Stride stride_;
};

template <int group> struct Interleaved {
  static constexpr bool across = group > 1;
  static constexpr int run = across ? group : 0;

  ESTOC_HOST_DEVICE static constexpr estoc::i64 stride_for(estoc::i64 length) { return length * group; }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 capacity(int lines, estoc::i64 stride) {
    return estoc::ceil_div(lines, group) * stride;
  }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 offset(unsigned line, estoc::i64 position, estoc::i64 stride) {
    return line / group * stride + position * group + line % group;
  }
};

}  // namespace detail

namespace layout {

template <int Interleave>
using RowMajorInterleaved = detail::LineLayout<estoc::Layout::row_major, detail::Interleaved<Interleave>>;
template <int Interleave>
using ColumnMajorInterleaved = detail::LineLayout<estoc::Layout::column_major, detail::Interleaved<Interleave>>;
using RowMajor = RowMajorInterleaved<1>;
using ColumnMajor = ColumnMajorInterleaved<1>;

}  // namespace layout

namespace detail {

template <class Layout>
inline constexpr bool is_plain =
    std::is_same_v<Layout, layout::RowMajor> || std::is_same_v<Layout, layout::ColumnMajor>;

}  // namespace detail
}  // namespace cutlass

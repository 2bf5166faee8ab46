// The accumulators of wgmma: 64 rows of a result in the registers of a warpgroup, 16 in each warp.
#pragma once

#include <estoc/tile/accumulators.hpp>

namespace estoc {
namespace detail {

ESTOC_DEVICE int first_row_of_warp() { return threadIdx.x / 32 % 4 * 16; }

}  // namespace detail

// `WarpgroupAccumulators acc{};` starts them at zero. The members mean what those of Accumulators do.
template <class T, int columns_> struct WarpgroupAccumulators {
  using Element = T;
  static constexpr int rows = 64, columns = columns_, own_rows = 2, own_columns = columns / 4;
  static_assert(columns % 8 == 0 && columns >= 8 && columns <= 256, "wgmma has 8 to 256 columns, in steps of 8");

  T values[columns / 2];  // in the order of arch::wgmma

  // This thread's value in row(i) and column(j).
  ESTOC_DEVICE T& at(int i, int j) { return values[j / 2 * 4 + i * 2 + j % 2]; }
  [[nodiscard]] ESTOC_DEVICE T at(int i, int j) const { return values[j / 2 * 4 + i * 2 + j % 2]; }
  ESTOC_DEVICE static int row(int i) { return detail::first_row_of_warp() + WarpPart::row(arch::lane_index(), i); }
  ESTOC_DEVICE static int column(int j) { return WarpPart::column(arch::lane_index(), j); }

  template <class Visit> ESTOC_DEVICE void for_each(Visit visit) { visit_all(*this, visit); }
  template <class Visit> ESTOC_DEVICE void for_each(Visit visit) const { visit_all(*this, visit); }

  // Calls visit(value, i) for each of this thread's values, where the value is in row(i).
  template <class Visit> ESTOC_DEVICE void for_each_by_row(Visit visit) {
    ESTOC_UNROLL
    for (int v = 0; v < columns / 2; ++v) visit(values[v], v / 2 % 2);
  }

  template <class Combine> [[nodiscard]] ESTOC_DEVICE T reduce_row(int i, Combine combine) const {
    return warp_part().reduce_row(i, combine);
  }
  template <class Value, class Combine> ESTOC_DEVICE static Value reduce_lanes(Value value, Combine combine) {
    return WarpPart::reduce_lanes(value, combine);
  }

  template <class D, Layout layout> ESTOC_DEVICE void store(const Matrix<D, layout>& to, Coordinate corner) const {
    static_assert(bits_of<D> >= 8 && bits_of<D> <= 64, "lanes store elements of 1 to 8 bytes");
    const bool pairs_are_aligned = layout == Layout::row_major && detail::low_bits_of(to.data) % (2 * sizeof(D)) == 0 &&
                                   (to.pitch | to.batch_stride | to.columns | corner.column) % 2 == 0;
    if (pairs_are_aligned)
      store_vectors<2>(to, corner);
    else
      store_vectors<1>(to, corner);
  }

  template <class Tile> ESTOC_DEVICE void store(const Tile& to, u32 first_row = 0, u32 first_k = 0) const {
    using Stored = typename Tile::Element;
    first_row += detail::first_row_of_warp();
    if constexpr (bits_of<Stored> == 16 && Tile::major == arch::Major::k && Tile::piece_bytes >= 16 &&
                  columns % 16 == 0) {
      if (first_k % 8 == 0) return store_matrices(to, first_row, first_k);
    }
    warp_part().store(to, first_row, first_k);
  }

  // at(i, j) and its right neighbour, converted. `j` is even.
  template <class D> [[nodiscard]] ESTOC_DEVICE detail::Vector<D, 2> pair(int i, int j) const {
    return detail::rounded<D, T, 2>({at(i, j), at(i, j + 1)});
  }

 private:
  // A warp holds its rows as mma.sync would, but in another order of registers.
  using WarpPart = Accumulators<T, 16, columns, LaneMap{{1, 0b11100}, {2, 0b11}}>;

  [[nodiscard]] ESTOC_DEVICE WarpPart warp_part() const {
    WarpPart part;
    ESTOC_UNROLL
    for (int v = 0; v < columns / 2; ++v) part.values[v % 2][v / 2] = at(v % 2, v / 2);
    return part;
  }

  template <class Self, class Visit> ESTOC_DEVICE static void visit_all(Self& self, Visit& visit) {
    const int first_row = row(0), first_column = column(0);
    ESTOC_UNROLL
    for (int v = 0; v < columns / 2; ++v)
      visit(self.values[v], first_row + v / 2 % 2 * 8, first_column + v / 4 * 8 + v % 2);
  }

  // With predicates, since a branch for each value would make this the largest part of a kernel.
  template <int count, class D, Layout layout>
  ESTOC_DEVICE void store_vectors(const Matrix<D, layout>& to, Coordinate corner) const {
    using Vector = detail::Vector<D, count>;
    const int first_column = corner.column + column(0);
    const int columns_left = int(detail::lesser<i64>(to.columns - first_column, columns));
    const i64 column_stride = layout == Layout::row_major ? 1 : to.pitch;
    ESTOC_UNROLL
    for (int i = 0; i < own_rows; ++i) {
      if (corner.row + row(i) >= to.rows || columns_left <= 0) continue;
      D* const first = &to[{corner.batch, corner.row + row(i), first_column}];
      ESTOC_UNROLL
      for (int j = 0; j < own_columns; j += count) {
        const auto vectors = detail::reinterpret_bits<detail::Vector<Vector, 2 / count>>(pair<D>(i, j - j % 2));
        const int offset = WarpPart::column(0, j);
        arch::store_if(offset < columns_left, reinterpret_cast<Vector*>(first + offset * column_stride),
                       vectors.values[j % 2]);
      }
    }
  }

  template <class Tile> ESTOC_DEVICE void store_matrices(const Tile& to, u32 first_row, u32 first_k) const {
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int j = 0; j < own_columns; j += 4) {
      u32 words[4];
      ESTOC_UNROLL
      for (int w = 0; w < 4; ++w)
        words[w] = detail::reinterpret_bits<u32>(pair<typename Tile::Element>(w % 2, j + w / 2 * 2));
      arch::stmatrix(detail::address_from(to, first_row + lane % 16, first_k + lane / 16 * 8, 0, 4 * j), words);
    }
  }
};

}  // namespace estoc

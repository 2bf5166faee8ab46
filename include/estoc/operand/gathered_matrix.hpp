#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// An operand that all `threads` of a block copy, `alignment` elements at a time, along its lines in global memory.
// Single elements can have any strides, and can go to a tile whose lines run the other way.
template <class Tile_, arch::Major source, int alignment, int threads> class GatheredMatrix {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE explicit GatheredMatrix(const MatrixArgument& matrix) : matrix_(matrix) {}

  // From `last_step` on, loads give zeros.
  ESTOC_DEVICE void seek(int problem, int first_row, int step, int last_step) {
    const int row = first_row + own_row_, k = step * Tile::depth + own_k_;
    from_ = matrix_.view.address<const T>({problem, row, k});
    rows_left_ = matrix_.rows - row;
    depth_left_ = lesser(matrix_.columns, last_step * Tile::depth) - k;
  }

  ESTOC_DEVICE void advance() {
    from_ += Tile::depth * k_stride();
    depth_left_ -= Tile::depth;
  }

  // Starts one of `parts` equal parts of a stage.
  ESTOC_DEVICE void load(Tile tile, int part, int parts) const {
    ESTOC_UNROLL
    for (int i = 0; i < copies; ++i) {
      if (i * parts / copies != part) continue;
      const int line = i / copies_along * lines_at_once, along = i % copies_along * threads_along * alignment;
      if (line + lines_at_once > lines && line + (k_major ? own_row_ : own_k_) >= lines) continue;
      copy(tile, k_major ? line : along, k_major ? along : line);
    }
  }

 private:
  using T = typename Tile::Element;
  static constexpr bool k_major = source == arch::Major::k;
  static_assert(alignment == 1 || Tile::major == source);
  static constexpr int bytes = alignment * sizeof(T);
  static constexpr int lines = k_major ? Tile::extent : Tile::depth;
  static constexpr int pieces = (k_major ? Tile::depth : Tile::extent) / alignment;
  // A tile's lines repeat their banks every eight, so no more lanes than that write across them.
  static constexpr int threads_along = power_of_two_in(pieces | threads, Tile::major == source ? threads : 8);
  static constexpr int lines_at_once = threads / threads_along, copies_along = pieces / threads_along;
  static constexpr int copies = ceil_div(lines, lines_at_once) * copies_along;

  [[nodiscard]] ESTOC_DEVICE i64 k_stride() const { return k_major && alignment > 1 ? 1 : matrix_.view.column_stride; }
  [[nodiscard]] ESTOC_DEVICE i64 row_stride() const { return !k_major && alignment > 1 ? 1 : matrix_.view.row_stride; }

  // What a stage holds in place of rows past the edge reaches only sums that are never stored.
  ESTOC_DEVICE void copy(Tile tile, int row, int k) const {
    const arch::SharedAddress to = tile.address(own_row_ + row, own_k_ + k);
    const T* const from = from_ + row * row_stride() + k * k_stride();
    const bool exists = row < rows_left_ && k < depth_left_;
    if constexpr (bytes < 4) {
      Vector<T, alignment> piece;
      ESTOC_UNROLL
      for (int i = 0; i < alignment; ++i) piece.values[i] = arch::load_if(exists && i < left(row, k), from + i);
      arch::store_shared(to, piece);
    } else if constexpr (alignment == 1) {
      arch::cp_async<bytes>(to, from, exists ? bytes : 0);
    } else {
      arch::cp_async<bytes>(to, from, exists ? lesser(left(row, k), alignment) * int(sizeof(T)) : 0);
    }
  }
  [[nodiscard]] ESTOC_DEVICE int left(int row, int k) const { return k_major ? depth_left_ - k : rows_left_ - row; }

  const MatrixArgument& matrix_;
  const u32 thread_ = threadIdx.x;
  const int own_row_ = k_major ? thread_ / threads_along : thread_ % threads_along * alignment;
  const int own_k_ = k_major ? thread_ % threads_along * alignment : thread_ / threads_along;
  const T* from_ = nullptr;
  int rows_left_ = 0, depth_left_ = 0;
};

}  // namespace estoc::detail

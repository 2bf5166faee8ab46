#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// An operand that all `threads` of a block copy, `alignment` elements at a time, along its lines in global memory.
// Lines start and end on multiples of that, since a partial copy takes several times the instructions of a whole one.
// Single elements can have any strides, and can go to a tile whose lines run the other way.
template <class Tile_, arch::Major source, int alignment, int threads> class GatheredMatrix {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE explicit GatheredMatrix(const MatrixArgument& matrix) : matrix_(matrix) {}

  // From `k_end` on, loads give zeros.
  ESTOC_DEVICE void seek(int problem, int first_row, int k, int k_end) {
    from_ = matrix_.view.address<const T>({problem, first_row + own_row_, k + own_k_});
    rows_left_ = matrix_.rows - first_row - own_row_;
    depth_left_ = k_end - k - own_k_;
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

  ESTOC_DEVICE void copy(Tile tile, int row, int k) const {
    const arch::SharedAddress to = address_from(tile, own_row_, own_k_, row, k);
    const T* const from = from_ + row * row_stride() + k * k_stride();
    const bool exists = row < rows_left_ && k < depth_left_;
    if constexpr (bytes < 4)
      arch::store_shared(to, arch::load_if(exists, reinterpret_cast<const Vector<T, alignment>*>(from)));
    else
      arch::cp_async<bytes>(to, from, exists ? bytes : 0);
  }

  const MatrixArgument& matrix_;
  const u32 thread_ = threadIdx.x;
  const int own_row_ = k_major ? thread_ / threads_along : thread_ % threads_along * alignment;
  const int own_k_ = k_major ? thread_ % threads_along * alignment : thread_ / threads_along;
  const T* from_ = nullptr;
  int rows_left_ = 0, depth_left_ = 0;
};

}  // namespace estoc::detail

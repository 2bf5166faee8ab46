// Operands that the threads of a block copy together, and the map by which they find a plain matrix.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// What one thread copies of each stage: the pieces at `rows` rows by `ks` places along K.
struct ThreadCopies {
  int rows, row_step, ks, k_step;
  int depth, alignment;
  bool k_major;
};

template <class T> struct Found {
  const T* from;
  bool exists;  // else zeros take its place
};

// A map has `most_along`, a limit on the threads that share a line, and a Cursor with:
//
//   seek(work, row, k)   to the thread's first piece; k counts from the stage's start
//   advance()            to the next stage. From the work's `k_end` on, nothing exists
//   find(i, j)           the piece at the thread's row i and place j along K
struct MatrixMap {
  static constexpr int most_along = 1024;

  template <class T, ThreadCopies share> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const MatrixArgument& matrix) : matrix_(matrix) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      from_ = matrix_.view.address<const T>({work.batch, row, work.k + k});
      rows_left_ = matrix_.rows - row;
      depth_left_ = work.k_end - work.k - k;
    }
    ESTOC_DEVICE void advance() {
      from_ += share.depth * k_stride();
      depth_left_ -= share.depth;
    }
    ESTOC_DEVICE Found<T> find(int i, int j) const {
      const int row = i * share.row_step, k = j * share.k_step;
      return {from_ + row * row_stride() + k * k_stride(), row < rows_left_ && k < depth_left_};
    }

   private:
    static constexpr bool wide = share.alignment > 1;
    [[nodiscard]] ESTOC_DEVICE i64 k_stride() const { return share.k_major && wide ? 1 : matrix_.view.column_stride; }
    [[nodiscard]] ESTOC_DEVICE i64 row_stride() const { return !share.k_major && wide ? 1 : matrix_.view.row_stride; }

    const MatrixArgument& matrix_;
    const T* from_ = nullptr;
    int rows_left_ = 0, depth_left_ = 0;
  };
};

// An operand that all `threads` of a block copy, `alignment` elements at a time, along its lines in global memory.
// Lines start and end on multiples of that, since a partial copy takes several times the instructions of a whole one.
// Single elements can have any strides, and can go to a tile whose lines run the other way.
template <class Tile_, arch::Major source, int alignment, int threads, class Map> class CpAsyncLoader {
 public:
  using Tile = Tile_;

  template <class Argument> ESTOC_DEVICE explicit CpAsyncLoader(const Argument& argument) : cursor_(argument) {}

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) { cursor_.seek(work, first_row + own_row_, own_k_); }
  ESTOC_DEVICE void advance() { cursor_.advance(); }

  // Starts one of `parts` equal parts of a stage.
  ESTOC_DEVICE void load(Tile tile, int part, int parts) const {
    ESTOC_UNROLL
    for (int i = 0; i < copies; ++i) {
      if (i * parts / copies != part) continue;
      const int down = i / copies_along, along = i % copies_along, line = down * lines_at_once;
      if (line + lines_at_once > lines && line + (k_major ? own_row_ : own_k_) >= lines) continue;
      copy(tile, k_major ? down : along, k_major ? along : down);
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
  static constexpr int threads_along = power_of_two_in(pieces | threads, Tile::major == source ? +Map::most_along : 8);
  static constexpr int lines_at_once = threads / threads_along, copies_along = pieces / threads_along;
  static constexpr int copies_down = ceil_div(lines, lines_at_once), copies = copies_down * copies_along;
  static constexpr int step_along = threads_along * alignment;
  static constexpr ThreadCopies share =
      k_major ? ThreadCopies{copies_down, lines_at_once, copies_along, step_along, Tile::depth, alignment, true}
              : ThreadCopies{copies_along, step_along, copies_down, lines_at_once, Tile::depth, alignment, false};

  ESTOC_DEVICE void copy(Tile tile, int i, int j) const {
    const arch::SharedAddress to = address_from(tile, own_row_, own_k_, i * share.row_step, j * share.k_step);
    const auto [from, exists] = cursor_.find(i, j);
    if constexpr (bytes < 4)
      arch::store_shared(to, arch::load_if(exists, reinterpret_cast<const Vector<T, alignment>*>(from)));
    else
      arch::cp_async<bytes>(to, from, exists ? bytes : 0);
  }

  const u32 thread_ = threadIdx.x;
  const int own_row_ = k_major ? thread_ / threads_along : thread_ % threads_along * alignment;
  const int own_k_ = k_major ? thread_ % threads_along * alignment : thread_ / threads_along;
  typename Map::template Cursor<T, share> cursor_;
};

}  // namespace estoc::detail

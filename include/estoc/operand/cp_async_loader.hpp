// The multistage kernel's operand loader, in which all threads copy with cp.async, and its address map for a plain
// matrix.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// What one thread copies of each stage: a vector at each of `rows` rows and `k_count` positions along K.
struct ThreadCopies {
  int rows, row_step, k_count, k_step;
  int tile_k, alignment;
  bool k_major;
};

template <class T> struct CopySource {
  const T* from;
  bool exists;  // if not, zeros are written
};

// An address map has `max_contiguous_threads`, a limit on the threads along the contiguous dimension, and a Cursor
// with:
//
//   seek(work, row, k)   moves to the thread's first vector; k counts from the stage's start
//   advance()            moves to the next stage. From the work's `k_end` on, no vector exists
//   source_of(i, j)      the vector at the thread's row i and position j along K
struct MatrixMap {
  static constexpr int max_contiguous_threads = 1024;

  template <class T, ThreadCopies copies> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const MatrixArgument& matrix) : matrix_(matrix) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      from_ = matrix_.view.address<const T>({work.batch, row, work.k + k});
      rows_left_ = matrix_.rows - row;
      k_left_ = work.k_end - work.k - k;
    }
    ESTOC_DEVICE void advance() {
      from_ += copies.tile_k * k_stride();
      k_left_ -= copies.tile_k;
    }
    ESTOC_DEVICE CopySource<T> source_of(int i, int j) const {
      const int row = i * copies.row_step, k = j * copies.k_step;
      return {from_ + row * row_stride() + k * k_stride(), row < rows_left_ && k < k_left_};
    }

   private:
    static constexpr bool vectorized = copies.alignment > 1;
    [[nodiscard]] ESTOC_DEVICE i64 k_stride() const {
      return copies.k_major && vectorized ? 1 : matrix_.view.column_stride;
    }
    [[nodiscard]] ESTOC_DEVICE i64 row_stride() const {
      return !copies.k_major && vectorized ? 1 : matrix_.view.row_stride;
    }

    const MatrixArgument& matrix_;
    const T* from_ = nullptr;
    int rows_left_ = 0, k_left_ = 0;
  };
};

// The `threads` from a block's `first_thread` on copy the operand, in vectors of `alignment` elements along its
// contiguous dimension in global memory. That dimension must start and end on a multiple of `alignment`, since a
// partial copy takes several times the instructions of a full one. With an alignment of 1 the strides are free, and the
// tile may have the other major.
template <class Tile_, arch::Major source, int alignment, int threads, class Map, int first_thread = 0>
class CpAsyncLoader {
 public:
  using Tile = Tile_;

  template <class Argument> ESTOC_DEVICE explicit CpAsyncLoader(const Argument& argument) : cursor_(argument) {}

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    cursor_.seek(work, first_row + thread_row_, thread_k_);
  }
  ESTOC_DEVICE void advance() { cursor_.advance(); }

  // Starts one of `parts` equal parts of a stage.
  ESTOC_DEVICE void load(Tile tile, int part, int parts) const {
    ESTOC_UNROLL
    for (int i = 0; i < copy_count; ++i) {
      if (i * parts / copy_count != part) continue;
      const int strided = i / contiguous_copies, contiguous = i % contiguous_copies, first = strided * strided_threads;
      if (first + strided_threads > strided_extent && first + (k_major ? thread_row_ : thread_k_) >= strided_extent)
        continue;
      copy(tile, k_major ? strided : contiguous, k_major ? contiguous : strided);
    }
  }

 private:
  using T = typename Tile::Element;
  static constexpr bool k_major = source == arch::Major::k;
  static_assert(alignment == 1 || Tile::major == source);
  static constexpr int bytes = alignment * sizeof(T);
  static constexpr int strided_extent = k_major ? Tile::extent : Tile::depth;
  static constexpr int contiguous_vectors = (k_major ? Tile::depth : Tile::extent) / alignment;
  // A copy that transposes writes across the swizzle, whose banks repeat every eight rows, so it takes at most eight
  // lanes that way.
  static constexpr int contiguous_threads =
      power_of_two_in(contiguous_vectors | threads, Tile::major == source ? +Map::max_contiguous_threads : 8);
  static constexpr int strided_threads = threads / contiguous_threads,
                       contiguous_copies = contiguous_vectors / contiguous_threads;
  static constexpr int strided_copies = ceil_div(strided_extent, strided_threads),
                       copy_count = strided_copies * contiguous_copies;
  static constexpr int contiguous_step = contiguous_threads * alignment;
  static constexpr ThreadCopies copies =
      k_major ? ThreadCopies{strided_copies,
                             strided_threads,
                             contiguous_copies,
                             contiguous_step,
                             Tile::depth,
                             alignment,
                             true}
              : ThreadCopies{contiguous_copies, contiguous_step, strided_copies, strided_threads,
                             Tile::depth,       alignment,       false};

  ESTOC_DEVICE void copy(Tile tile, int i, int j) const {
    const arch::SharedAddress to = address_from(tile, thread_row_, thread_k_, i * copies.row_step, j * copies.k_step);
    const auto [from, exists] = cursor_.source_of(i, j);
    if constexpr (bytes < 4)
      arch::store_shared(to, arch::load_if(exists, reinterpret_cast<const Vector<T, alignment>*>(from)));
    else
      arch::cp_async<bytes>(to, from, exists ? bytes : 0);
  }

  const u32 thread_ = threadIdx.x - first_thread;
  const int thread_row_ = k_major ? thread_ / contiguous_threads : thread_ % contiguous_threads * alignment;
  const int thread_k_ = k_major ? thread_ % contiguous_threads * alignment : thread_ / contiguous_threads;
  typename Map::template Cursor<T, copies> cursor_;
};

}  // namespace estoc::detail

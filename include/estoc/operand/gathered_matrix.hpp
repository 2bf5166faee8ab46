#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// An operand that all `threads` of a block load by cp.async, 16 aligned bytes at a time.
template <class Tile_, int threads> class GatheredMatrix {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE explicit GatheredMatrix(const MatrixArgument& matrix) : matrix_(matrix) {}

  ESTOC_DEVICE void seek(int problem, int first_row, int step) {
    const int row = first_row + own_row(), k = step * Tile::depth + own_k();
    from_ = matrix_.view.address<const T>({problem, row, k});
    rows_left_ = matrix_.rows - row;
    depth_left_ = matrix_.columns - k;
  }

  ESTOC_DEVICE void advance() {
    from_ += k_major ? Tile::depth : Tile::depth * pitch();
    depth_left_ -= Tile::depth;
  }

  ESTOC_DEVICE void load(Tile tile) const {
    const int across_left = k_major ? depth_left_ : rows_left_, lines_left = k_major ? rows_left_ : depth_left_;
    const u32 valid_bytes = greater(0, lesser(across_left, chunk)) * sizeof(T);
    const arch::SharedAddress to = tile.address(own_row(), own_k());
    ESTOC_UNROLL
    for (int line = 0; line < lines; line += lines_at_once) {
      const u32 bytes = line < lines_left ? valid_bytes : 0;
      // Eight lines on, the swizzle repeats. A copy of nothing still needs an address that exists.
      arch::cp_async<16>(to + 128 * line, bytes != 0 ? from_ + line * pitch() : matrix_.view.data, bytes);
    }
  }

 private:
  using T = typename Tile::Element;
  static constexpr bool k_major = Tile::major == arch::Major::k;
  static constexpr int chunk = 16 / sizeof(T);
  static constexpr int chunks_across = (k_major ? Tile::depth : Tile::extent) / chunk;
  static constexpr int lines = k_major ? Tile::extent : Tile::depth, lines_at_once = threads / chunks_across;
  static_assert(threads % chunks_across == 0 && lines_at_once % 8 == 0 && lines % lines_at_once == 0);

  ESTOC_DEVICE static int own_row() {
    return k_major ? threadIdx.x / chunks_across : threadIdx.x % chunks_across * chunk;
  }
  ESTOC_DEVICE static int own_k() {
    return k_major ? threadIdx.x % chunks_across * chunk : threadIdx.x / chunks_across;
  }
  [[nodiscard]] ESTOC_DEVICE i64 pitch() const {
    return k_major ? matrix_.view.row_stride : matrix_.view.column_stride;
  }

  const MatrixArgument& matrix_;
  const T* from_ = nullptr;
  int rows_left_ = 0, depth_left_ = 0;
};

}  // namespace estoc::detail

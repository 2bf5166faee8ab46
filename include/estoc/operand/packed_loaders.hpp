// A quantized weight's tile in shared memory, and its loaders for TMA and for cp.async. The tile keeps the order of
// global memory, in which the lanes of a warp read consecutive bytes, so it needs no swizzle.
#pragma once

#include <estoc/core/packing.hpp>
#include <estoc/operand/tma_matrix.hpp>

namespace estoc::detail {

// `extent` rows by `depth` of K: their codes, and then their scales.
template <Packing packing, int extent_, int depth_> struct PackedTile {
  using Element = TypeOf<packing.code_type()>;
  static constexpr arch::Major major = arch::Major::k;
  static constexpr int extent = extent_, depth = depth_, bytes = packing.tile_bytes(extent, depth), piece_bytes = 16;
  static constexpr int code_bytes = packing.code_tile_bytes(extent, depth),
                       scale_bytes = packing.scale_tile_bytes(extent, depth);

  arch::SharedAddress base;

  // `k` is a multiple of `packed_k`.
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress codes(u32 row, u32 k) const {
    return base + (k / packed_k * extent + row) * packing.row_bytes();
  }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress scale_block(u32 row, u32 k) const {
    return base + code_bytes +
           (k / packing.scale_block_k() * (extent / packed_rows) + row / packed_rows) * packing.scale_block_bytes();
  }
};

// In the kernel's argument, `view` has the codes and `scales` the scales, as bytes, with a row for each block along N
// and a column for each block along K. Calls visit(from, to, exists) for each `piece` bytes of a tile that this thread
// takes, where `to` counts from the tile's start.
template <Packing packing, class Tile, int piece>
ESTOC_DEVICE void for_each_piece(const OperandArgument& matrix, Coordinate corner, int k_end, u32 threads, auto visit) {
  const auto of_array = [&](const StridedView& view, u32 block_bytes, int block_k, u32 tile_bytes, u32 offset) {
    const u32 line_bytes = Tile::extent / packed_rows * block_bytes, line_pieces = ceil_div<u32>(line_bytes, piece);
    const u8* const first = view.address<const u8>({corner.batch, corner.row / packed_rows, corner.column / block_k});
    const int blocks_left = ceil_div(matrix.rows - corner.row, +packed_rows);
    const u32 pieces = tile_bytes / line_bytes * line_pieces;
    ESTOC_UNROLL
    for (u32 round = 0; round < pieces; round += threads) {
      const u32 index = round + threadIdx.x, line = index / line_pieces, byte = index % line_pieces * piece;
      if (round + threads <= pieces || index < pieces)
        visit(first + line * view.column_stride + byte, offset + line * line_bytes + byte,
              int(byte / block_bytes) < blocks_left && corner.column + int(line) * block_k < k_end);
    }
  };
  of_array(matrix.view, packing.code_block_bytes(), packed_k, Tile::code_bytes, 0);
  if constexpr (Tile::scale_bytes != 0)
    of_array(matrix.scales, packing.scale_block_bytes(), packing.scale_block_k(), Tile::scale_bytes, Tile::code_bytes);
}

// Weights are too small to be worth a multicast, so each block loads its own.
template <Packing packing, int extent, int depth, int prefetch_threads> class TmaPacked {
 public:
  using Tile = PackedTile<packing, extent, depth>;

  ESTOC_DEVICE TmaPacked(const OperandArgument& matrix, Multicast /*multicast*/) : matrix_(matrix) {}

  ESTOC_DEVICE static void prefetch_descriptor(const OperandArgument& matrix) {
    arch::prefetch_tensor_map(matrix.map);
    if constexpr (Tile::scale_bytes != 0) arch::prefetch_tensor_map(matrix.scale_map);
  }

  ESTOC_DEVICE static void prefetch_l2(const OperandArgument& matrix, const WorkTile& work, int first_row,
                                       PrefetchShare share) {
    constexpr int bytes_ahead = 16384;  // more would hold up the previous kernel's last loads
    const int steps = lesser(work.steps, ceil_div(bytes_ahead, +Tile::code_bytes));
    ESTOC_NO_UNROLL
    for (int step = share.index; step < steps; step += share.count)
      for_each_piece<packing, Tile, 128>(matrix, {work.batch, first_row, work.k + step * depth}, work.k_end,
                                         prefetch_threads, [](const u8* from, u32 /*to*/, bool exists) {
                                           if (exists) arch::prefetch_l2(from);
                                         });
  }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    batch_ = matrix_.map_batch(work.batch);
    row_block_ = first_row / packed_rows;
    k_ = work.k;
  }
  ESTOC_DEVICE void advance() { k_ += depth; }
  [[nodiscard]] ESTOC_DEVICE static u32 bytes() { return Tile::code_bytes + Tile::scale_bytes; }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    const auto load_blocks = [&](arch::SharedAddress to, const arch::TensorMap& map, u32 block_k) {
      const int at[] = {0, row_block_, int(k_ / block_k), batch_.inner, batch_.outer};
      arch::tma_load(to, map, at, barrier, matrix_.hint);
    };
    load_blocks(tile.base, matrix_.map, packed_k);
    if constexpr (Tile::scale_bytes != 0)
      load_blocks(tile.base + Tile::code_bytes, matrix_.scale_map, packing.scale_block_k());
  }

 private:
  const OperandArgument& matrix_;
  MatrixArgument::MapBatch batch_{};
  int row_block_ = 0;
  u32 k_ = 0;
};

template <Packing packing, int extent, int depth, int threads> class CpAsyncPacked {
 public:
  using Tile = PackedTile<packing, extent, depth>;

  ESTOC_DEVICE explicit CpAsyncPacked(const OperandArgument& matrix) : matrix_(matrix) {}

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    corner_ = {work.batch, first_row, work.k};
    k_end_ = work.k_end;
  }
  ESTOC_DEVICE void advance() { corner_.column += depth; }

  // A thread has only a few copies, so the first part takes them all.
  ESTOC_DEVICE void load(Tile tile, int part, int /*parts*/) const {
    if (part != 0) return;
    for_each_piece<packing, Tile, 16>(matrix_, corner_, k_end_, threads, [&](const u8* from, u32 to, bool exists) {
      arch::cp_async<16>(tile.base + to, from, exists ? 16 : 0);
    });
  }

 private:
  const OperandArgument& matrix_;
  Coordinate corner_{};
  int k_end_ = 0;
};

}  // namespace estoc::detail

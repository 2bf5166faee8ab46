// Hopper's epilogue writer.
#pragma once

#include <estoc/epilogue/subtile_buffer.hpp>
#include <estoc/epilogue/subtile_epilogue.hpp>

namespace estoc::detail {

// Applies the epilogue to a warp's wgmma accumulators and stores the rounded results subtile by subtile: at once, or
// deferred into the next tile's main loop. Each warp or warpgroup works alone, so there is no block-wide barrier.
template <SubtileShape shape> class WgmmaWriter {
 public:
  using Acc = TypeOf<shape.accumulator>;
  using Accumulators = Acc[shape.m_tiles * (shape.gated_rows ? 2 : 1)][shape.columns / (shape.gated_columns ? 1 : 2)];
  template <class Epilogue> using Prepared = SubtileEpilogue<Epilogue, shape>;
  static constexpr int subtiles = shape.m_tiles * shape.columns / shape.width();
  static constexpr int bytes_per_warp = shape.buffers * shape.bytes();

  ESTOC_DEVICE explicit WgmmaWriter(arch::SharedAddress buffers)
      : buffers_(buffers - SubtileBuffer<shape>::warp() * bytes_per_warp) {}

  ESTOC_DEVICE static void prefetch_descriptor(const MatrixArgument& output) {
    if constexpr (shape.uses_tma()) arch::prefetch_tensor_map(output.map);
  }

  ESTOC_DEVICE static Destination<shape.scatter> destination(const auto& arguments, const WorkTile& work,
                                                             Coordinate origin) {
    return destination_of<shape.scatter>(arguments, work, origin);
  }

  template <class Epilogue>
  ESTOC_DEVICE void write(Accumulators& acc, Prepared<Epilogue>& epilogue, const Destination<shape.scatter>& to) {
    if constexpr (shape.deferred)
      defer(acc, epilogue, to);
    else
      store_now(acc, epilogue, to);
  }

  // Deferred stores go out one subtile in each step of the next tile, and all that remain in its last step.
  ESTOC_DEVICE void after_step(const MatrixArgument& output, bool is_last) {
    if constexpr (shape.deferred) flush(output, !is_last ? 1 : subtiles);
  }

  // Before the block exits, since TMA may still be reading its shared memory.
  ESTOC_DEVICE void drain(const MatrixArgument& output) {
    if constexpr (shape.deferred) flush(output);
    if constexpr (shape.uses_tma()) arch::tma_store_wait_read<0>();
  }

 private:
  static constexpr int width = shape.width(), subtile_bytes = shape.warps * shape.bytes();
  using Pair = typename SubtileBuffer<shape>::Pair;
  using Pairs = Pair[width / 4];

  // Going one subtile at a time bounds the registers that the epilogue's loads can take.
  template <class Epilogue>
  ESTOC_DEVICE void store_now(Accumulators& acc, Prepared<Epilogue>& epilogue, const Destination<shape.scatter>& to) {
    if constexpr (!accepts_any_accumulator<Epilogue>) clear_past_edge(acc, to);
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile) {
      if (!to.holds(corner_of(subtile, to))) continue;
      Pairs pairs;
      evaluate_subtile(pairs, acc, subtile, epilogue);
      store(pairs, subtile, to);
    }
  }

  // Like `store_now`, but keeps the rounded subtiles in registers for `flush`. The previous tile must have been
  // flushed.
  template <class Epilogue>
  ESTOC_DEVICE void defer(Accumulators& acc, Prepared<Epilogue>& epilogue, const Destination<shape.scatter>& to) {
    if constexpr (!accepts_any_accumulator<Epilogue>) clear_past_edge(acc, to);
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile) evaluate_subtile(deferred_[subtile], acc, subtile, epilogue);
    deferred_origin_ = corner_of(0, to);
    flushed_ = 0;
  }

  // Stores up to `count` more subtiles. Unrolled, because registers need constant indices.
  ESTOC_DEVICE void flush(const MatrixArgument& output, int count = subtiles) {
    if (flushed_ >= subtiles) return;
    const Destination<RowScatter{}> to{output, deferred_origin_, deferred_origin_.batch, output.rows, output.columns};
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile)
      if (subtile >= flushed_ && subtile < flushed_ + count && to.holds(corner_of(subtile, to)))
        store(deferred_[subtile], subtile, to);
    flushed_ += count;
  }

  ESTOC_DEVICE static SubtilePosition position_of(int subtile) {
    constexpr int row_subtiles = shape.columns / width;
    if constexpr (shape.shares_vectors()) return {subtile / row_subtiles, subtile % row_subtiles * width};
    return {subtile % shape.m_tiles, subtile / shape.m_tiles * width};
  }
  ESTOC_DEVICE static Coordinate corner_of(int subtile, const Destination<shape.scatter>& to) {
    const SubtilePosition position = position_of(subtile);
    const int row = to.origin.row - 16 * SubtileBuffer<shape>::warp();
    return {to.batch, row + position.m_tile * shape.m_tile_pitch, to.origin.column + position.first_column};
  }

  // Accumulators past the edge come from stale shared memory, and a caller's functor might index by them. Skipping its
  // calls there instead would serialize its loads in every tile.
  ESTOC_DEVICE static void clear_past_edge(Accumulators& acc, const Destination<shape.scatter>& to) {
    const int last_row = to.origin.row + (shape.m_tiles - 1) * shape.m_tile_pitch + 15;
    if (!shape.scatter.exists() && to.holds({0, last_row, to.origin.column + shape.columns - 1})) return;
    const int columns = to.columns - thread_column(to.origin.column);
    ESTOC_UNROLL
    for (int r = 0; r < 2 * shape.m_tiles; ++r) {
      const int row = to.origin.row + thread_row<shape>(r / 2, r % 2);
      const int valid_columns = row < to.rows && to.result_row(row).row >= 0 ? columns : 0;
      ESTOC_UNROLL
      for (int i = 0; i < shape.columns / 4; ++i)
        if (i / 2 * 8 + i % 2 >= valid_columns) acc[r / 2][i / 2 * 4 + r % 2 * 2 + i % 2] = 0;
    }
  }

  template <class Epilogue>
  ESTOC_DEVICE static void evaluate_subtile(Pairs& pairs, const Accumulators& acc, int subtile,
                                            Prepared<Epilogue>& epilogue) {
    const SubtilePosition position = position_of(subtile);
    const Acc* const values = &acc[position.m_tile][position.first_column / 2];
    const Acc* const second = &acc[position.m_tile + (shape.gated_rows ? shape.m_tiles : 0)]
                                  [(position.first_column + (shape.gated_columns ? shape.columns : 0)) / 2];
    epilogue.enter(position);
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const auto results = epilogue.apply(position, i, values + 2 * i, second + 2 * i);
      pairs[i] = reinterpret_bits<Pair>(rounded<TypeOf<shape.type>>(results.values));
    }
  }

  ESTOC_DEVICE void store(const Pairs& pairs, int index, const Destination<shape.scatter>& to) {
    const SubtileBuffer<shape> subtile(buffers_ + buffer_ * subtile_bytes);
    buffer_ = (buffer_ + 1) % shape.buffers;
    if constexpr (shape.uses_tma()) arch::tma_store_wait_read<shape.buffers - 1>();
    // With two buffers, the barrier of the subtile before has shown that this one is free.
    if constexpr (shape.warps == 1 || shape.buffers == 1) subtile.sync();
    subtile.fill(pairs);
    const int column = position_of(index).first_column;
    subtile.store(to, corner_of(index, to), SubtileBuffer<shape>(buffers_ + buffer_ * subtile_bytes),
                  {shape.shares_vectors() && column > 0, shape.shares_vectors() && column + width < shape.columns});
  }

  arch::SharedAddress buffers_;
  u32 buffer_ = 0;
  Pairs deferred_[subtiles];
  Coordinate deferred_origin_{};
  int flushed_ = subtiles;
};

}  // namespace estoc::detail

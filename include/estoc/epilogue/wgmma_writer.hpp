#pragma once

#include <estoc/epilogue/subtile_buffer.hpp>
#include <estoc/epilogue/subtile_epilogue.hpp>

namespace estoc::detail {

// Applies the epilogue to a warp's sums and sends the rounded results out subtile by subtile, at once or later from
// registers. Each warp works alone, so there is no block-wide barrier.
template <SubtileShape shape> class WgmmaWriter {
 public:
  using Sum = TypeOf<shape.sum>;
  using Sums = Sum[shape.slabs][shape.gated ? shape.columns : shape.columns / 2];
  template <class Epilogue> using Prepared = SubtileEpilogue<Epilogue, shape>;
  static constexpr int subtiles = shape.slabs * shape.columns / shape.width();
  static constexpr int bytes_per_warp = shape.buffers * shape.bytes();

  ESTOC_DEVICE explicit WgmmaWriter(arch::SharedAddress buffers) : buffers_(buffers) {}

  ESTOC_DEVICE static void prefetch_descriptor(const MatrixArgument& output) {
    if constexpr (shape.uses_tma()) arch::prefetch_tensor_map(output.map);
  }

  ESTOC_DEVICE static Destination<shape.scattered> destination(const auto& arguments, const WorkTile& work,
                                                               Coordinate origin) {
    return destination_of<shape.scattered>(arguments, work, origin);
  }

  template <class Epilogue>
  ESTOC_DEVICE void write(Sums& sums, Prepared<Epilogue>& epilogue, const Destination<shape.scattered>& to) {
    if constexpr (shape.deferred)
      hold(sums, epilogue, to);
    else
      store_now(sums, epilogue, to);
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
  static constexpr int width = shape.width(), subtile_bytes = shape.bytes();
  using Pair = typename SubtileBuffer<shape>::Pair;
  using Pairs = Pair[width / 4];

  // Going one subtile at a time bounds the registers that the epilogue's loads can take.
  template <class Epilogue>
  ESTOC_DEVICE void store_now(Sums& sums, Prepared<Epilogue>& epilogue, const Destination<shape.scattered>& to) {
    if constexpr (!takes_any_sum<Epilogue>) clear_past_edge(sums, to);
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile) {
      if (!to.holds(corner_of(subtile, to))) continue;
      Pairs pairs;
      round(pairs, sums, subtile, epilogue);
      store(pairs, subtile, to);
    }
  }

  // Like `store_now`, but the subtiles leave by `flush`, to a whole matrix. The previous tile must have left.
  template <class Epilogue>
  ESTOC_DEVICE void hold(Sums& sums, Prepared<Epilogue>& epilogue, const Destination<shape.scattered>& to) {
    if constexpr (!takes_any_sum<Epilogue>) clear_past_edge(sums, to);
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile) round(held_[subtile], sums, subtile, epilogue);
    held_origin_ = corner_of(0, to);
    flushed_ = 0;
  }

  // Stores up to `count` more subtiles. Unrolled, because registers need constant indices.
  ESTOC_DEVICE void flush(const MatrixArgument& output, int count = subtiles) {
    if (flushed_ >= subtiles) return;
    const Destination<false> to{output, held_origin_, held_origin_.batch, output.rows, output.columns};
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile)
      if (subtile >= flushed_ && subtile < flushed_ + count && to.holds(corner_of(subtile, to)))
        store(held_[subtile], subtile, to);
    flushed_ += count;
  }

  ESTOC_DEVICE static SubtilePosition place_of(int subtile) {
    constexpr int across = shape.columns / width;
    if constexpr (shape.has_seams()) return {subtile / across, subtile % across * width};
    return {subtile % shape.slabs, subtile / shape.slabs * width};
  }
  ESTOC_DEVICE static Coordinate corner_of(int subtile, const Destination<shape.scattered>& to) {
    const SubtilePosition place = place_of(subtile);
    return {to.batch, to.origin.row + place.slab * shape.slab_pitch, to.origin.column + place.first_column};
  }

  // Those sums come from stale shared memory, and a caller's functor might index by them. To skip its calls there
  // would serialise its loads in every tile.
  ESTOC_DEVICE static void clear_past_edge(Sums& sums, const Destination<shape.scattered>& to) {
    const int last_row = to.origin.row + (shape.slabs - 1) * shape.slab_pitch + 15;
    if (!shape.scattered && to.holds({0, last_row, to.origin.column + shape.columns - 1})) return;
    const int columns = to.columns - own_column(to.origin.column);
    ESTOC_UNROLL
    for (int line = 0; line < 2 * shape.slabs; ++line) {
      const int row = to.origin.row + own_row<shape>(line / 2, line % 2);
      const int kept = row < to.rows && to.place_of(row) >= 0 ? columns : 0;
      ESTOC_UNROLL
      for (int i = 0; i < shape.columns / 4; ++i)
        if (i / 2 * 8 + i % 2 >= kept) sums[line / 2][i / 2 * 4 + line % 2 * 2 + i % 2] = 0;
    }
  }

  template <class Epilogue>
  ESTOC_DEVICE static void round(Pairs& pairs, const Sums& sums, int subtile, Prepared<Epilogue>& epilogue) {
    const SubtilePosition place = place_of(subtile);
    const Sum* const values = &sums[place.slab][place.first_column / 2];
    const Sum* const second = values + (shape.gated ? shape.columns / 2 : 0);
    epilogue.enter(place);
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const auto results = epilogue.apply(place, i, values + 2 * i, second + 2 * i);
      pairs[i] = reinterpret_bits<Pair>(rounded<TypeOf<shape.type>>(results.values));
    }
  }

  ESTOC_DEVICE void store(const Pairs& pairs, int index, const Destination<shape.scattered>& to) {
    const SubtileBuffer<shape> subtile(buffers_ + buffer_ * subtile_bytes);
    buffer_ = (buffer_ + 1) % shape.buffers;
    if constexpr (shape.uses_tma()) arch::tma_store_wait_read<shape.buffers - 1>();
    arch::sync_warp();
    subtile.fill(pairs);
    const int column = place_of(index).first_column;
    subtile.store(to, corner_of(index, to), SubtileBuffer<shape>(buffers_ + buffer_ * subtile_bytes),
                  {shape.has_seams() && column > 0, shape.has_seams() && column + width < shape.columns});
  }

  arch::SharedAddress buffers_;
  u32 buffer_ = 0;
  Pairs held_[subtiles];
  Coordinate held_origin_{};
  int flushed_ = subtiles;
};

}  // namespace estoc::detail

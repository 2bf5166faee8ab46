// Hopper's epilogue writer.
#pragma once

#include <estoc/epilogue/subtile_sinks.hpp>

namespace estoc::detail {

// Applies the epilogue to a warp's wgmma accumulators and stores the rounded results subtile by subtile: at once, or
// deferred into the next tile's main loop. Each warp or warpgroup works alone, so there is no block-wide barrier.
template <SubtileShape shape> class WgmmaWriter {
 public:
  using Acc = TypeOf<shape.accumulator>;
  using Accumulators = Acc[shape.m_tiles * (shape.gated_rows ? 2 : 1)]
                          [shape.columns / (shape.gated_columns || shape.interleaved ? 1 : 2)];
  template <class Epilogue> using Prepared = SubtileEpilogue<Epilogue, shape>;
  static constexpr int subtiles = shape.count(), first_deferred = subtiles - shape.deferred;
  static constexpr int bytes_per_warp = SubtileRing<shape>::bytes_per_warp;

  ESTOC_DEVICE explicit WgmmaWriter(arch::SharedAddress buffers) : ring_(buffers) {}

  ESTOC_DEVICE static void prefetch_descriptor(const MatrixArgument& output) {
    if constexpr (shape.uses_tma() && stores_d) arch::prefetch_tensor_map(output.map);
  }

  ESTOC_DEVICE static Destination<shape.scatter> destination(const auto& arguments, const WorkTile& work,
                                                             Coordinate origin) {
    return destination_of<shape.scatter, shape.interleaved>(arguments, work, origin);
  }

  // Going one subtile at a time bounds the registers that the epilogue's loads can take. Deferred subtiles stay in
  // registers for `flush`, and the previous ones must have been flushed.
  template <class Epilogue>
  ESTOC_DEVICE void write(Accumulators& acc, Prepared<Epilogue>& epilogue, const Destination<shape.scatter>& to) {
    if constexpr (shape.sinks.exist) {
      write_with_sinks<accepts_any_accumulator<Epilogue>>(acc, epilogue, to);
    } else {
      if constexpr (!accepts_any_accumulator<Epilogue>) clear_past_edge(acc, to);
      if constexpr (shape.symmetric)
        if (to.mirror != nullptr) write_mirror(acc, Transposed<Epilogue>{epilogue.functor()}, to.mirrored());
      for_each_subtile(to, [&](int subtile, Pairs& pairs) { evaluate_subtile(acc, epilogue, subtile, pairs); });
    }
  }

  // Deferred stores go out one subtile in each step of the next tile, and all that remain in its last step.
  ESTOC_DEVICE void after_step(const MatrixArgument& output, bool is_last) {
    if constexpr (defers_any) flush(output, !is_last ? 1 : subtiles);
  }

  ESTOC_DEVICE void drain(const MatrixArgument& output) {
    if constexpr (defers_any) flush(output);
    ring_.drain();
  }

 private:
  static constexpr int width = shape.width();
  static constexpr bool stores_d = !shape.sinks.replace_d, defers_any = shape.deferred != 0 || shape.buffers_tile;
  using Pair = typename SubtileBuffer<shape>::Pair;
  using Pairs = Pair[width / 4];

  // The accumulators of a pair of results. Unless the epilogue takes two columns, `second` is `first`.
  struct Operands {
    Acc first[2], second[2];
  };

  ESTOC_DEVICE static void evaluate_subtile(const Accumulators& acc, auto& epilogue, int subtile, Pairs& pairs) {
    const SubtilePosition position = position_of(subtile);
    epilogue.enter(position);
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const Operands operands = operands_of(acc, position, i);
      pairs[i] = pair_for_d(epilogue.apply(position, i, operands.first, operands.second).values);
    }
  }

  // The epilogue runs again, since only the product is known to be symmetric.
  template <class Epilogue>
  ESTOC_DEVICE void write_mirror(const Accumulators& acc, const Epilogue& functor,
                                 const Destination<shape.scatter>& to) {
    Prepared<Epilogue> epilogue(functor, to);
    ESTOC_UNROLL
    for (int index = 0; index < subtiles; ++index) {
      if (!to.holds(corner_of(index, to))) continue;
      Pairs pairs;
      evaluate_subtile(acc, epilogue, index, pairs);
      const auto subtile = ring_.template acquire<shape.mirror()>();
      subtile.fill(pairs);
      subtile.store(to, corner_of(index, to), subtile, {});
    }
  }

  // Calls evaluate(subtile, its pairs for d), and stores or defers those.
  template <class Evaluate>
  ESTOC_DEVICE void for_each_subtile(const Destination<shape.scatter>& to, Evaluate evaluate) {
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile) {
      const bool defers = subtile >= first_deferred;
      if (!defers && !to.holds(corner_of(subtile, to))) continue;
      Pairs pairs;
      evaluate(subtile, defers ? deferred_[subtile - first_deferred] : pairs);
      if constexpr (stores_d && first_deferred != 0)
        if (!defers) store(pairs, subtile, to);
    }
    if constexpr (shape.deferred != 0) defer(first_deferred, to);
  }

  // The same through a buffer for each subtile. Stores that went out together would hold up the next tile's loads.
  template <class Evaluate>
    requires(shape.buffers_tile)
  ESTOC_DEVICE void for_each_subtile(const Destination<shape.scatter>& to, Evaluate evaluate) {
    ring_.acquire_all();
    ESTOC_UNROLL
    for (int subtile = 0; subtile < subtiles; ++subtile) {
      Pairs pairs;
      evaluate(subtile, pairs);
      ring_[subtile].fill(pairs);
    }
    arch::fence_async_shared();
    SubtileBuffer<shape>::sync();
    defer(0, to);
    flush(to.matrix, 1);
  }

  ESTOC_DEVICE void defer(int first_subtile, const Destination<shape.scatter>& to) {
    deferred_origin_ = corner_of(0, to);
    deferred_end_ = {to.rows, to.columns};
    flushed_ = first_subtile;
  }

  template <bool accepts_any>
  ESTOC_DEVICE void write_with_sinks(Accumulators& acc, auto& epilogue, const Destination<shape.scatter>& to) {
    auto sinks = epilogue.sinks();
    for_each_subtile(to, [&](int subtile, Pairs& pairs) {
      const SubtilePosition position = position_of(subtile);
      const SubtileMask<shape> mask(position, to);
      epilogue.enter(position);
      ESTOC_UNROLL
      for (int i = 0; i < width / 4; ++i) {
        Operands operands = operands_of(acc, position, i);
        ESTOC_UNROLL
        for (int v = 0; v < 2; ++v)
          if (!accepts_any && !mask.holds(i % 2, i / 2 * 2 + v)) operands.first[v] = operands.second[v] = 0;
        const auto results = epilogue.apply(position, i, operands.first, operands.second);
        if constexpr (stores_d) pairs[i] = pair_for_d(results.values);
        sinks.take(i, results.values, mask);
      }
      sinks.end_subtile({position, corner_of(subtile, to), to, mask, ring_});
    });
    sinks.end_tile(to);
  }

  // Stores up to `count` more subtiles.
  ESTOC_DEVICE void flush(const MatrixArgument& output, int count = subtiles) {
    if (flushed_ >= subtiles) return;
    const Destination<RowScatter{}> to{output, deferred_origin_, deferred_origin_.batch,
                                       shape.ragged ? deferred_end_.rows : output.rows,
                                       shape.ragged ? deferred_end_.columns : output.columns};
    if constexpr (shape.buffers_tile) {
      ESTOC_NO_UNROLL
      for (; count > 0 && flushed_ < subtiles; --count, ++flushed_)
        if (const Coordinate corner = corner_of(flushed_, to); to.holds(corner))
          ring_[flushed_].store_by_tma(to, corner);
    } else {
      ESTOC_UNROLL  // since registers need constant indices
      for (int subtile = first_deferred; subtile < subtiles; ++subtile)
        if (subtile >= flushed_ && subtile < flushed_ + count && to.holds(corner_of(subtile, to)))
          store(deferred_[subtile - first_deferred], subtile, to);
      flushed_ += count;
    }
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

  // Lane q of a row holds the two accumulators of results q and 4 + q, and needs those of 2q and 2q + 1.
  ESTOC_DEVICE static Operands deinterleaved(const Acc* low, const Acc* high) {
    const u32 lane = arch::lane_index(), q = lane % 4, source = lane - q + q % 2 * 2 + q / 2;
    const bool is_odd = q % 2 != 0, is_upper = q >= 2;
    Operands operands;
    ESTOC_UNROLL
    for (int v = 0; v < 2; ++v) {
      const Acc x = arch::shuffle(is_odd ? high[v] : low[v], source);
      const Acc y = arch::shuffle(is_odd ? low[v] : high[v], source ^ 1);
      Acc(&to)[2] = v == 0 ? operands.first : operands.second;
      to[0] = is_upper ? y : x;
      to[1] = is_upper ? x : y;
    }
    return operands;
  }

  ESTOC_DEVICE static Operands operands_of(const Accumulators& acc, SubtilePosition position, int i) {
    if constexpr (shape.interleaved) {
      const Acc* const low = &acc[position.m_tile][position.first_column + i / 2 * 8 + i % 2 * 2];
      return deinterleaved(low, low + 4);
    } else {
      const Acc* const first = &acc[position.m_tile][position.first_column / 2 + 2 * i];
      const Acc* const second = &acc[position.m_tile + (shape.gated_rows ? shape.m_tiles : 0)]
                                    [(position.first_column + (shape.gated_columns ? shape.columns : 0)) / 2 + 2 * i];
      return {{first[0], first[1]}, {second[0], second[1]}};
    }
  }

  ESTOC_DEVICE static Pair pair_for_d(const auto* results) {
    return reinterpret_bits<Pair>(rounded_results<TypeOf<shape.type>, 2>(results, 0));
  }

  ESTOC_DEVICE void store(const Pairs& pairs, int index, const Destination<shape.scatter>& to) {
    const SubtileBuffer<shape> subtile = ring_.template acquire<shape>();
    subtile.fill(pairs);
    const int column = position_of(index).first_column;
    subtile.store(to, corner_of(index, to), ring_.template next<shape>(),
                  {shape.shares_vectors() && column > 0, shape.shares_vectors() && column + width < shape.columns});
  }

  SubtileRing<shape> ring_;
  Pairs deferred_[greater(shape.deferred, 1)];
  Coordinate deferred_origin_{};
  struct {
    int rows, columns;
  } deferred_end_{};  // of its group
  int flushed_ = subtiles;
};

}  // namespace estoc::detail

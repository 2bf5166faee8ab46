#pragma once

#include <estoc/epilogue/row_epilogue.hpp>
#include <estoc/epilogue/strip.hpp>

namespace estoc::detail {

// Applies the epilogue to a warp's sums and sends the rounded results out strip by strip, at once or later from
// registers. Each warp works alone, so there is no block-wide barrier.
template <StripShape shape> class StripWriter {
 public:
  using Sum = TypeOf<shape.sum>;
  using Sums = Sum[shape.slabs][shape.columns / 2];
  static constexpr int strips = shape.slabs * shape.columns / shape.width();
  static constexpr int bytes_per_warp = shape.buffers * shape.bytes();

  ESTOC_DEVICE StripWriter(const MatrixArgument& output, arch::SharedAddress buffers)
      : output_(output), buffers_(buffers) {}

  ESTOC_DEVICE static void prefetch(const MatrixArgument& output) {
    if constexpr (shape.by_tma) arch::prefetch_tensor_map(output.map);
  }

  // Before a tile's main loop. `origin` is the warp's first element.
  template <class Epilogue> ESTOC_DEVICE void prepare(const Epilogue& epilogue, Coordinate origin) const {
    ESTOC_NO_UNROLL
    for (int i = 0; i < 2 * shape.slabs; ++i)
      along_row(epilogue, origin, i / 2 * shape.slab_pitch + i % 2 * 8).prefetch(epilogue, shape.columns);
  }

  // Going one strip at a time bounds the registers that the epilogue's loads can take.
  template <class Epilogue>
  ESTOC_DEVICE void write(const Sums& sums, const Epilogue& epilogue, Coordinate origin, int output_batch) {
    ESTOC_UNROLL
    for (int strip = 0; strip < strips; ++strip) {
      const Coordinate corner = corner_of(strip, origin);
      if (!exists(corner)) continue;
      Pairs pairs;
      round(pairs, sums, strip, epilogue, corner);
      store(pairs, {output_batch, corner.row, corner.column});
    }
  }

  // Like `write`, but the strips leave by `flush`. The previous tile must have left.
  template <class Epilogue>
  ESTOC_DEVICE void hold(const Sums& sums, const Epilogue& epilogue, Coordinate origin, int output_batch) {
    ESTOC_UNROLL
    for (int strip = 0; strip < strips; ++strip) round(held_[strip], sums, strip, epilogue, corner_of(strip, origin));
    held_origin_ = {output_batch, origin.row, origin.column};
    flushed_ = 0;
  }

  // Stores up to `count` more strips. Unrolled, because registers need constant indices.
  ESTOC_DEVICE void flush(int count = strips) {
    if (flushed_ >= strips) return;
    ESTOC_UNROLL
    for (int strip = 0; strip < strips; ++strip) {
      const Coordinate corner = corner_of(strip, held_origin_);
      if (strip >= flushed_ && strip < flushed_ + count && exists(corner)) store(held_[strip], corner);
    }
    flushed_ += count;
  }

  // Before the block exits, since TMA may still be reading its shared memory.
  ESTOC_DEVICE static void finish() {
    if constexpr (shape.by_tma) arch::tma_store_wait_read<0>();
  }

 private:
  static constexpr int width = shape.width(), across = shape.columns / width, strip_bytes = shape.bytes();
  using Pair = typename Strip<shape>::Pair;
  using Pairs = Pair[width / 4];

  ESTOC_DEVICE static Coordinate corner_of(int strip, Coordinate origin) {
    return {origin.batch, origin.row + strip / across * shape.slab_pitch, origin.column + strip % across * width};
  }

  [[nodiscard]] ESTOC_DEVICE bool exists(Coordinate corner) const {
    return corner.row < output_.rows && corner.column < output_.columns;
  }

  template <class Epilogue>
  ESTOC_DEVICE RowEpilogue<Epilogue> along_row(const Epilogue& epilogue, Coordinate corner, int row) const {
    const int lane = arch::lane_index();
    return {epilogue, output_, {corner.batch, corner.row + row + lane / 4, corner.column + lane % 4 * 2}};
  }

  template <class Epilogue>
  ESTOC_DEVICE void round(Pairs& pairs, const Sums& sums, int strip, const Epilogue& epilogue,
                          Coordinate corner) const {
    const Sum* values = &sums[strip / across][strip % across * width / 2];
    RowEpilogue<Epilogue> rows[] = {along_row(epilogue, corner, 0), along_row(epilogue, corner, 8)};
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const auto results = rows[i % 2].apply(epilogue, values[2 * i], values[2 * i + 1], i / 2 * 8);
      pairs[i] = reinterpret_bits<Pair>(rounded<TypeOf<shape.type>>(results.values));
    }
  }

  ESTOC_DEVICE void store(const Pairs& pairs, Coordinate corner) {
    const Strip<shape> strip(buffers_ + buffer_ * strip_bytes);
    buffer_ = (buffer_ + 1) % shape.buffers;
    if constexpr (shape.by_tma) arch::tma_store_wait_read<shape.buffers - 1>();
    arch::sync_warp();
    strip.fill(pairs);
    strip.store(output_, corner);
  }

  const MatrixArgument& output_;
  arch::SharedAddress buffers_;
  u32 buffer_ = 0;
  Pairs held_[strips];
  Coordinate held_origin_{};
  int flushed_ = strips;
};

}  // namespace estoc::detail

#pragma once

#include <estoc/epilogue/functors.hpp>
#include <estoc/epilogue/strip.hpp>

namespace estoc::detail {

// Applies the epilogue to a warp's sums, holds the rounded results in registers, and sends them out strip by strip.
// Each warp works alone, so there is no block-wide barrier.
template <StripShape shape> class StripWriter {
 public:
  static constexpr int strips = shape.slabs * shape.columns / shape.width();
  static constexpr int bytes_per_warp = shape.buffers * shape.bytes();

  ESTOC_DEVICE StripWriter(const MatrixArgument& output, arch::SharedAddress buffers)
      : output_(output), buffers_(buffers) {}

  ESTOC_DEVICE static void prefetch(const MatrixArgument& output) {
    if constexpr (shape.path == StorePath::tma) arch::prefetch_tensor_map(output.map);
  }

  template <class Epilogue> ESTOC_DEVICE void prepare(const Epilogue& epilogue, Coordinate origin) const {
    if constexpr (Prefetches<Epilogue>) {
      const int lane = arch::lane_index();
      for (int slab = 0; slab < shape.slabs; ++slab)
        for (int column = lane / 16 * 32; column < shape.columns; column += 64)
          epilogue.prefetch(clamped(origin, slab * shape.slab_pitch + lane % 16, column));
    }
  }

  // The previous tile must have been flushed.
  template <class Epilogue>
  ESTOC_DEVICE void take(const float (&sums)[shape.slabs][shape.columns / 2], const Epilogue& epilogue,
                         Coordinate origin, int output_batch) {
    const int lane = arch::lane_index();
    // Columns go outermost, so that what the epilogue works out for one is soon dead.
    ESTOC_UNROLL
    for (int group = 0; group < shape.columns / 8; ++group) {
      ESTOC_UNROLL
      for (int half = 0; half < 2 * shape.slabs; ++half) {
        const int slab = half / 2, i = 2 * group + half % 2;
        const int row = slab * shape.slab_pitch + half % 2 * 8 + lane / 4, column = 8 * group + lane % 4 * 2;
        const Pair pair = apply(epilogue, {sums[slab][2 * i], sums[slab][2 * i + 1]}, origin, row, column);
        if constexpr (per_word == 2) {
          words_[slab][i] = arch::pack<TypeOf<shape.type>>(pair.first, pair.second);
        } else {
          words_[slab][2 * i] = reinterpret_bits<u32>(pair.first);
          words_[slab][2 * i + 1] = reinterpret_bits<u32>(pair.second);
        }
      }
    }
    origin_ = {output_batch, origin.row, origin.column};
    stored_ = 0;
  }

  // Stores up to `count` more strips. Unrolled, because registers need constant indices.
  ESTOC_DEVICE void flush(int count = strips) {
    if (stored_ >= strips) return;
    ESTOC_UNROLL
    for (int i = 0; i < strips; ++i)
      if (i >= stored_ && i < stored_ + count) store_strip(i * width / shape.columns, i * width % shape.columns);
    stored_ += count;
  }

  // Before the block exits, since TMA may still be reading its shared memory.
  ESTOC_DEVICE static void finish() {
    if constexpr (shape.path == StorePath::tma) arch::tma_store_wait_read<0>();
  }

 private:
  static constexpr int width = shape.width(), per_word = 4 / size_of(shape.type), strip_bytes = shape.bytes();

  [[nodiscard]] ESTOC_DEVICE Coordinate clamped(Coordinate origin, int row, int column) const {
    return {origin.batch, lesser(origin.row + row, output_.rows - 1), lesser(origin.column + column, output_.columns - 1)};
  }

  template <class Epilogue>
  ESTOC_DEVICE Pair apply(const Epilogue& epilogue, Pair sums, Coordinate origin, int row, int column) const {
    Coordinate at = clamped(origin, row, column);
    if constexpr (TakesPairs<Epilogue>) {
      at.column = lesser(origin.column + column, output_.columns - 2);
      return epilogue(sums, at);
    } else {
      return {epilogue(sums.first, at), epilogue(sums.second, clamped(origin, row, column + 1))};
    }
  }

  ESTOC_DEVICE void store_strip(int slab, int column) {
    const Coordinate corner{origin_.batch, origin_.row + slab * shape.slab_pitch, origin_.column + column};
    if (corner.row >= output_.rows || corner.column >= output_.columns) return;
    const Strip<shape> strip(buffers_ + buffer_ * strip_bytes);
    buffer_ = (buffer_ + 1) % shape.buffers;
    if constexpr (shape.path == StorePath::tma) arch::tma_store_wait_read<shape.buffers - 1>();
    arch::sync_warp();
    strip.fill(&words_[slab][column / 2 / per_word]);
    strip.store(output_, corner);
  }

  const MatrixArgument& output_;
  arch::SharedAddress buffers_;
  u32 words_[shape.slabs][shape.columns / 2 / per_word];
  Coordinate origin_{};
  int stored_ = strips;
  u32 buffer_ = 0;
};

}  // namespace estoc::detail

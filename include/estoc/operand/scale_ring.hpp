// Where Hopper's kernel keeps block scales in shared memory. Plain C++, for the host too.
#pragma once

#include <estoc/spec/operand_spec.hpp>

namespace estoc::detail {

// One operand's part of a slot.
struct TileScales {
  BlockScaling scaling;
  int count = 0, rows_each = 1, runs = 1;

  TileScales() = default;
  // The tile has `extent` rows of the operand, in equal runs that start on multiples of their length.
  ESTOC_HOST_DEVICE constexpr TileScales(BlockScaling scales, int extent, int run_count)
      : scaling(scales),
        rows_each(scales.exists() ? power_of_two_in(extent / run_count, scales.width) : extent),
        runs(run_count) {
    if (scales.exists()) count = extent / rows_each;
  }
};

// Each step has a slot of floats: the scales of the tile's A, and then those of its B. The scales of several steps are
// loaded together, since a row's often share a sector. So there are twice as many slots as stages.
struct ScaleRing {
  static constexpr int loading_threads = 96;

  TileScales a, b;
  int stages = 0, offset = 0;
  int first_thread = 0;  // of those that load it

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool exists() const { return a.count + b.count != 0; }
  // cp.async cannot widen.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool loads_async() const {
    return a.scaling.type == DType::f32 && b.scaling.type == DType::f32;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int threads() const { return exists() ? loading_threads : 0; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int steps_together() const { return stages > 2 ? 4 : 2; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int step_of(u32 thread) const { return int(thread % steps_together()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int first_scale_of(u32 thread) const {
    return int((thread - first_thread) % 128 / steps_together());
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int b_offset() const { return 4 * round_up(a.count, 4); }
  // With 32 bytes over a multiple of 128, a warp writes the slots of four steps without bank conflicts.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int slot_bytes() const {
    return exists() ? round_up(b_offset() + 4 * b.count + 96, 128) - 96 : 0;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int bytes_per_stage() const { return 2 * slot_bytes(); }
};

}  // namespace estoc::detail

// The shapes that the planner chooses among, for a row-major result. The lists are short so that a model's layers share
// few kernels: on Hopper, a plain product needs at most sixteen for all its values of M.
// The last of each list is the plainest, so its refusal is the one that a caller's config has earned.
#pragma once

#include <span>

#include <estoc/kernel/geometry.hpp>
#include <estoc/op/conv_shape.hpp>

namespace estoc::detail {

// The ways of splitting K that earn a shape another kernel.
enum Splits : unsigned { in_parallel = 1, in_cluster = 2, in_stream = 4 };

struct Shape {
  TileShape tile;  // K counts the taps of a stage, if it has several
  Schedule schedule;
  unsigned splits = 0;
  bool only_if_it_fits = false;  // its width must divide N, or nearly
};

inline std::span<const Shape> hopper_shapes(const KernelSpec& wanted) {
  using enum Schedule;
  constexpr std::size_t special = 2;  // the first ones, which only a fused or grouped product has use for
  static constexpr Shape shapes[] = {
      {{128, 192}, pingpong},
      {{16, 128}, cooperative},
      {{128, 256}, cooperative},
      {{128, 224}, cooperative, 0, true},
      {{128, 192}, cooperative, in_cluster | in_stream},
      {{128, 160}, pingpong},
      {{128, 128}, pingpong, in_parallel},
      {{96, 128}, pingpong},
      {{128, 64}, pingpong},
      {{64, 128}, cooperative},
      {{64, 112}, cooperative, 0, true},
      {{64, 96}, cooperative},
      {{64, 48}, cooperative},
      {{16, 64}, cooperative, in_cluster},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  // While one consumer adds up a stage, the other must keep the tensor cores busy, so there is no ping-pong.
  static constexpr Shape promoted[] = {
      {{256, 128}, cooperative},
      {{128, 192}, cooperative, in_stream},
      {{128, 128}, cooperative, in_parallel | in_cluster},
      {{128, 64}, cooperative},
      {{64, 128}, cooperative, in_parallel | in_cluster},
      {{16, 64}, cooperative, in_cluster},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  if (wanted.inputs.promoted() || wanted.variant.has_scales()) return promoted;
  return std::span(shapes).subspan(wanted.light_epilogue && wanted.variant == Variant{} ? special : 0);
}

// A layer of a network has few sizes of image, so here more kinds of tile are worth their kernels.
inline std::span<const Shape> hopper_conv_shapes(ConvPass pass) {
  using enum Schedule;
  static constexpr Shape pixels_along_m[] = {
      {{256, 64, reused_taps}, pingpong},
      {{128, 64, reused_taps}, pingpong},
      {{128, 128, reused_taps}, pingpong},
      {{128, 256}, cooperative, in_stream},
      {{192, 128}, pingpong},
      {{128, 160}, pingpong},
      {{128, 128}, pingpong, in_parallel},
      {{256, 64}, pingpong},
      {{256, 16}, pingpong},
      {{64, 128}, cooperative},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  static constexpr Shape pixels_along_k[] = {
      {{128, 256}, cooperative, in_parallel | in_stream},
      {{128, 192}, cooperative, in_parallel},
      {{128, 128}, cooperative, in_parallel | in_cluster},
      {{64, 256}, cooperative, in_parallel | in_cluster},
      {{64, 192}, cooperative, in_parallel},
      {{64, 128}, cooperative, in_parallel},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  if (pass == ConvPass::wgrad) return pixels_along_k;
  return pixels_along_m;
}

// For matrices that would leave most of another tile empty. Blocks of a warp or two fill a multiprocessor by the dozen.
struct SmallShape {
  TileShape tile;
  WarpCount warps;
};
inline constexpr SmallShape small_shapes[] = {
    {{16, 16}, {1, 1}}, {{32, 32}, {2, 1}}, {{64, 32}, {2, 1}}, {{64, 64}, {2, 2}}, {{128, 16}, {2, 1}}};

// A thread's patch of y, the best first. A larger one loads less twice, but leaves room for fewer threads.
inline std::span<const TileShape> depthwise_patches(const ConvShape& shape) {
  static constexpr TileShape patches[] = {{4, 2}, {2, 2}, {1, 1}};
  const bool overlaps_much = shape.pass == ConvPass::dgrad || (shape.pass == ConvPass::wgrad && shape.h.stride == 1);
  return std::span(patches).subspan(overlaps_much && shape.taps() <= 9 ? 0 : 1);
}

inline std::span<const Shape> multistage_shapes(const KernelSpec& wanted) {
  using enum Schedule;
  static constexpr Shape shapes[] = {
      {{128, 256}, multistage},
      {{128, 128}, multistage, in_parallel},
      {{64, 128}, multistage},
      {{16, 128}, multistage, in_parallel},
      {{32, 32}, multistage, in_parallel},
      {{64, 64}, multistage, in_parallel},
  };
  const bool needs_many_registers = wanted.inputs.a == DType::f64 || wanted.inputs.promoted() ||
                                    wanted.variant.has_scales() || wanted.variant.conv.on;
  return std::span(shapes).subspan(needs_many_registers ? 1 : 0);
}

}  // namespace estoc::detail

// A convolution as a matrix product with other operands. Device code only.
//
//   pass    M           N                  K                  A        B
//   fprop   y's pixels  filters            taps and channels  x        w
//   dgrad   x's pixels  channels           taps and filters   dy       w
//   wgrad   filters     taps and channels  y's pixels         dy       x
#pragma once

#include <estoc/kernel/direct_sums.hpp>
#include <estoc/op/conv_arguments.hpp>
#include <estoc/op/gemm_kernel.hpp>
#include <estoc/operand/tma_windows.hpp>
#include <estoc/operand/window_maps.hpp>
#include <estoc/scheduler/stride_phases.hpp>

namespace estoc::detail {

template <Geometry g> struct HopperConvParts : HopperGemmParts<g> {
  using Product = HopperGemmParts<g>;
  using ATile = typename Product::A::Tile;
  using BTile = typename Product::B::Tile;
  static constexpr bool wgrad = g.conv.pass == ConvPass::wgrad, reuses = g.conv.reuses_taps;
  static constexpr int taps = reuses ? reused_taps : 1;

  // With tap reuse dy too must walk the padding, where it finds zeros.
  using Gradient = Conditional<reuses, TmaWindowsAlongK<ATile, g.rows / 64>, typename Product::A>;
  using Input = Conditional<reuses, TmaWindowsAlongK<ShiftedBoxes<typename BTile::Element>, 1>,
                            TmaWindowsAlongK<BTile, g.columns / 64>>;

  static constexpr bool swapped = wgrad && g.b_major == arch::Major::k;

  using A = Conditional<swapped, TmaWindowsAlongK<ATile, g.rows / g.depth>,
                        Conditional<wgrad, Gradient, TmaWindowRows<ATile, taps, g.conv.stride_phases>>>;
  using B = Conditional<swapped, typename Product::B,
                        Conditional<wgrad, Input, TmaFilter<BTile, taps, g.conv.stride_phases>>>;
  using Mma = WarpgroupMma<typename A::Tile, typename B::Tile, g.subtile.slabs, g.promoted>;

  ESTOC_DEVICE static void drop_extra_terms(typename Mma::Accumulators& sums, const ConvArguments& arguments,
                                            const Work& work, Coordinate origin) {
    recompute_nans<2 * g.subtile.slabs, g.columns / 4>(
        [&](int i, int j) -> auto& { return sums[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2]; },
        [&](int i) { return origin.row + own_row<g.subtile>(i / 2, i % 2); },
        [&](int j) { return own_column(origin.column + j / 2 * 8 + j % 2); },
        DirectTerms<g, ConvArguments>{arguments, work, 0});
  }
};

template <Geometry g> struct MultistageConvParts : MultistageGemmParts<g> {
  using Product = MultistageGemmParts<g>;
  static constexpr bool wgrad = g.conv.pass == ConvPass::wgrad;

  using AMap = Conditional<wgrad, MatrixMap, WindowRowsMap<g.addressing, g.conv.stride_phases>>;
  using BMap = Conditional<wgrad, WindowsAlongKMap<g.addressing>, FilterMap<g.addressing, g.conv.stride_phases>>;
  using A = typename Product::template Operand<g.inputs.a, g.rows, g.a_major, g.warps.a, AMap>;
  using B = typename Product::template Operand<g.inputs.b, g.columns, g.b_major, g.warps.b, BMap>;
  using Sums = typename Product::Sums;

  ESTOC_DEVICE static void drop_extra_terms(Sums& sums, const ConvArguments& arguments, const Work& work,
                                            Coordinate origin, int first_k) {
    recompute_nans<Sums::own_rows, Sums::own_columns>(
        [&](int i, int j) -> auto& { return sums.values[i][j]; },
        [&](int i) { return origin.row + Sums::row(arch::lane_index(), i); },
        [&](int j) { return origin.column + Sums::column(arch::lane_index(), j); },
        DirectTerms<g, ConvArguments>{arguments, work, first_k});
  }
};

template <KernelSpec spec, class Epilogue>
ESTOC_DEVICE void multiply(const ConvArguments& arguments, const Epilogue& epilogue) {
  constexpr Geometry g = geometry_of(spec);
  run_one<g, Conditional<g.hopper, HopperConvParts<g>, MultistageConvParts<g>>>(
      arguments, oriented<swaps_operands(spec)>(epilogue));
}

}  // namespace estoc::detail

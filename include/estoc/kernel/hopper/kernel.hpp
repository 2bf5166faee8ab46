// From a KernelSpec to the parts of Hopper's main loop.
#pragma once

#include <estoc/epilogue/wgmma_writer.hpp>
#include <estoc/kernel/hopper/main_loop.hpp>
#include <estoc/kernel/nan_recovery.hpp>
#include <estoc/kernel/parts.hpp>
#include <estoc/operand/gate_up_loader.hpp>
#include <estoc/operand/gather_loader.hpp>
#include <estoc/operand/packed_loaders.hpp>
#include <estoc/operand/sparse.hpp>
#include <estoc/operand/staged_scales.hpp>
#include <estoc/operand/tma_windows.hpp>
#include <estoc/operand/transforms.hpp>
#include <estoc/tile/narrow_mma.hpp>

namespace estoc::detail {

template <KernelSpec spec, OperandSpec operand, int extent, bool tile_aligned> ESTOC_DEVICE auto pick_weight_loader() {
  constexpr HopperLayout layout = hopper_layout(spec);
  constexpr bool gated = operand.source == OperandSource::gate_up;
  constexpr int rows = gated ? extent / 2 : extent;
  using Loader = Conditional<
      operand.packing.exists, TmaPacked<operand.packing, rows, spec.tile.k, layout.consumer_warps * arch::warp_size>,
      TmaMatrix<SharedTile<TypeOf<operand.stored>, rows, arch::Major::k, spec.tile.k>, tile_aligned && !gated>>;
  if constexpr (gated)
    return TypeTag<GateUpLoader<Loader, GateUpTile<typename Loader::Tile, 64 * layout.m_tiles>>>{};
  else
    return TypeTag<Loader>{};
}

// `extent` is the tile's M for A, and its N for B. See TmaMatrix for `tile_aligned`.
template <KernelSpec spec, OperandSpec operand, int extent, bool tile_aligned> ESTOC_DEVICE auto pick_tma_loader() {
  using enum OperandSource;
  constexpr HopperLayout layout = hopper_layout(spec);
  constexpr int tap_k = spec.tile.k / spec.taps_along_k();
  using Element = TypeOf<operand.multiplied>;
  using Tile = SharedTile<Element, extent, operand.major, spec.conv.exists ? 1024 / bits_of<Element> : spec.tile.k>;
  if constexpr (operand.is_decoded() || operand.packing.exists)
    return pick_weight_loader<spec, operand, extent, tile_aligned>();
  else if constexpr (operand.gathered() != Axis::none)
    return TypeTag<GatherLoader<Tile, operand.gathered(), spec.swapped, layout.consumer_warps * arch::warp_size,
                                layout.gathering_threads>>{};
  else if constexpr (operand.source == matrix)
    return TypeTag<TmaMatrix<Tile, tile_aligned>>{};
  else if constexpr (operand.source == gate_up)
    return TypeTag<GateUpLoader<TmaMatrix<SharedTile<Element, extent / 2, operand.major, Tile::depth>, false>, Tile>>{};
  else if constexpr (operand.source == im2col)
    return TypeTag<TmaIm2col<Tile, spec.conv, tap_k, operand.taps>>{};
  else if constexpr (operand.source == filter)
    return TypeTag<TmaFilter<Tile, spec.conv, tap_k, operand.taps>>{};
  else if constexpr (operand.source == im2col_k && operand.taps > 1)
    return TypeTag<TmaIm2colK<ShiftedBoxes<Element, extent>, spec.conv.rank, 1>>{};
  else if constexpr (operand.source == im2col_k)
    return TypeTag<TmaIm2colK<Tile, spec.conv.rank, extent / Tile::depth>>{};
  else if constexpr (operand.source == channels_first)
    return TypeTag<TmaChannelsFirst<Tile>>{};
}

template <KernelSpec spec, class Tile> ESTOC_DEVICE auto pick_transform() {
  constexpr HopperLayout layout = hopper_layout(spec);
  // Of a sparse wgmma, in a stage. A promoted part takes them all, and otherwise two sets of metadata alternate.
  constexpr int instructions = spec.tile.k / spec.a.elements_in(64) / (layout.promoted ? 1 : 2);
  if constexpr (spec.is_sparse())
    return TypeTag<
        SparseMetadata<spec.a.packing, Tile, layout.m_tiles, layout.promoted ? 1 : layout.m_tiles, instructions>>{};
  else if constexpr (spec.a.transform == OperandTransform::transpose)
    return TypeTag<TransposeTf32<Tile, layout.m_tiles>>{};
  else if constexpr (spec.a.is_decoded())
    return TypeTag<Decode<spec.a, Tile, layout.m_tiles, layout.decoded_together>>{};
  else
    return TypeTag<NoTransform>{};
}

template <KernelSpec spec> struct FamilyKernel<spec, Family::hopper> {
  static constexpr HopperLayout layout = hopper_layout(spec);
  static constexpr int m_tiles = layout.m_tiles;
  using Arguments = ArgumentsOf<spec>;
  static_assert(spec.b.transform == OperandTransform::none, "wgmma reads B from shared memory");

  using A =
      typename decltype(pick_tma_loader<spec, spec.a, spec.tile.m, spec.scheduler != SchedulerKind::grouped_m>())::Type;
  using B =
      typename decltype(pick_tma_loader<spec, spec.b, spec.tile.n, spec.scheduler != SchedulerKind::grouped_n>())::Type;

  using Transform = typename decltype(pick_transform<spec, typename A::Tile>())::Type;
  using Multiplier =
      Conditional<layout.uses_mma_sync, NarrowMma<typename A::Tile, typename B::Tile, m_tiles, Transform>,
                  WarpgroupMma<typename A::Tile, typename B::Tile, m_tiles, layout.promoted_columns, layout.takes_turns,
                               Transform>>;

  // wgmma, with the block scales and the NaN recovery that need to know where each accumulator lies.
  struct Mma : Multiplier {
    ESTOC_DEVICE explicit Mma(u32 warp) : Multiplier(warp) {}
    [[nodiscard]] ESTOC_DEVICE int first_row() const { return Multiplier::first_row(layout.subtile.m_tiles); }

    using ScaleLoader = detail::ScaleLoader<layout.scales>;
    using TileState = StagedScales<layout.scales, m_tiles, spec.tile.n>;

    ESTOC_DEVICE static TileState begin_tile(const Arguments& /*arguments*/, const WorkTile& work, Coordinate origin) {
      return TileState(origin.row - work.row);
    }

    ESTOC_DEVICE static void end_tile(auto& accumulators, const Arguments& arguments, const WorkTile& work,
                                      Coordinate origin, int first_k) {
      apply_gain<spec.a>(accumulators);
      if constexpr (spec.conv.has_extra_terms())
        recompute_nans<2 * m_tiles, spec.tile.n / 4>(
            [&](int i, int j) -> auto& { return accumulators[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2]; },
            [&](int i) { return origin.row + thread_row<layout.subtile>(i / 2, i % 2); },
            [&](int j) { return thread_column(origin.column + j / 2 * 8 + j % 2); },
            DirectTerms<spec, spec.tile.k / spec.taps_along_k(), 0>{arguments, work, first_k});
    }
  };

  template <class Parameters> ESTOC_DEVICE static void run(const Parameters& parameters) {
    // The rows of a TMA box start on a multiple of 16 bytes.
    constexpr bool is_k_contiguous = spec.a.major == arch::Major::k || spec.b.major == arch::Major::k;
    constexpr SchedulerLayout for_scheduler{layout.tile_warps, is_k_contiguous ? spec.a.elements_in(16) : 1,
                                            layout.reduce_buffer};
    using Scheduler = SchedulerFor<spec, for_scheduler, Parameters>;
    if constexpr (arch::has_wgmma)
      HopperMainLoop<layout, Arguments, A, B, Mma, Scheduler, WgmmaWriter<layout.subtile>>::run(Scheduler(parameters));
    else
      arch::trap("this config needs a Hopper GPU, and a build with -arch=sm_90a");
  }
};

}  // namespace estoc::detail

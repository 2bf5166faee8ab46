// From a KernelSpec to the parts of the multistage main loop.
#pragma once

#include <estoc/epilogue/generic_writer.hpp>
#include <estoc/kernel/multistage/main_loop.hpp>
#include <estoc/kernel/nan_recovery.hpp>
#include <estoc/kernel/parts.hpp>
#include <estoc/operand/block_scales.hpp>
#include <estoc/operand/compact_complex.hpp>
#include <estoc/operand/decoders.hpp>
#include <estoc/operand/gate_up_loader.hpp>
#include <estoc/operand/gather_map.hpp>
#include <estoc/operand/packed_loaders.hpp>
#include <estoc/operand/sparse.hpp>
#include <estoc/operand/window_maps.hpp>
#include <estoc/tile/warp_mma.hpp>

namespace estoc::detail {

template <KernelSpec spec> struct FamilyKernel<spec, Family::multistage> {
  static constexpr MultistageLayout layout = multistage_layout(spec);
  using Arguments = ArgumentsOf<spec>;

  template <OperandSpec operand, int extent, StageLayout stage, class Map>
  using Loader = CpAsyncLoader<SharedTile<TypeOf<operand.stored>, extent, stage.major, spec.tile.k, stage.granule>,
                               operand.major, spec.alignment, layout.threads, Map>;

  template <OperandSpec operand, int extent, StageLayout stage>
  using MatrixLoader =
      Conditional<operand.packing.exists, CpAsyncPacked<operand.packing, extent, spec.tile.k, layout.threads>,
                  Loader<operand, extent, stage, MatrixMap>>;

  // `extent` is the tile's M for A, and its N for B.
  template <OperandSpec operand, int extent, StageLayout stage> ESTOC_DEVICE static auto pick_loader() {
    using enum OperandSource;
    if constexpr (operand.is_compact_complex()) {
      return TypeTag<CompactComplexLoader<MatrixLoader<operand, extent / 2, stage>>>{};
    } else if constexpr (operand.source == matrix) {
      return TypeTag<MatrixLoader<operand, extent, stage>>{};
    } else if constexpr (operand.source == gate_up) {
      using Half = MatrixLoader<operand, extent / 2, stage>;
      return TypeTag<GateUpLoader<Half, GateUpTile<typename Half::Tile, layout.warps.tile.n>>>{};
    } else if constexpr (operand.gathered() != Axis::none) {
      return TypeTag<Loader<operand, extent, stage, GatherMap<operand.gathered()>>>{};
    } else if constexpr (operand.source == im2col) {
      return TypeTag<Loader<operand, extent, stage, Im2colMap<spec.conv>>>{};
    } else if constexpr (operand.source == filter) {
      return TypeTag<Loader<operand, extent, stage, FilterMap<spec.conv>>>{};
    } else if constexpr (operand.source == im2col_k) {
      return TypeTag<Loader<operand, extent, stage, Im2colKMap<spec.conv>>>{};
    }
  }

  ESTOC_DEVICE static auto pick_instruction() {
    using A = TypeOf<spec.a.stored>;
    using B = TypeOf<spec.b.stored>;
    using Accumulator = TypeOf<spec.accumulator()>;
    constexpr TileShape shape = layout.warps.instruction;
    if constexpr (layout.warps.simt)
      return TypeTag<Simt<A, B, Accumulator, layout.warps.lanes, shape.k>>{};
    else if constexpr (spec.decodes())
      return TypeTag<TensorCore<TypeOf<spec.input()>, TypeOf<spec.input()>, Accumulator, shape.m, shape.n, shape.k>>{};
    else if constexpr (spec.a.multiplied == spec.a.stored && spec.b.multiplied == spec.b.stored)
      return TypeTag<TensorCore<A, B, Accumulator, shape.m, shape.n, shape.k>>{};
    else if constexpr (spec.a.stored == DType::f32 && spec.b.stored == DType::f32)
      return TypeTag<FloatsAsTf32<TensorCore<tf32, tf32, Accumulator, shape.m, shape.n, shape.k>, spec.math>>{};
  }

  // A WarpMma, with the promotion, the block scales and the NaN recovery that need to know where each accumulator lies.
  template <class Warp> struct Mma : Warp {
    using A = Conditional<spec.a.is_decoded(), DecodedFragment<spec.a, typename Warp::A>, typename Warp::A>;
    using B = Conditional<
        spec.b.is_decoded(), DecodedFragment<spec.b, typename Warp::B>,
        Conditional<spec.is_sparse(), ExpandedFragment<spec.b.packing, typename Warp::B>, typename Warp::B>>;
    using Accumulators = typename Warp::Sums;
    using StageAccumulators = Conditional<layout.promoted, Accumulators, char>;
    static constexpr int thread_rows = Accumulators::own_rows, thread_columns = Accumulators::own_columns;
    using TileState = PrefetchedScales<ThreadScales{spec.a.scales, thread_rows},
                                       ThreadScales{spec.b.scales, thread_columns}, spec.tile.k>;

    ESTOC_DEVICE static TileState begin_tile(const Arguments& arguments, const WorkTile& work, Coordinate origin) {
      const auto row = [&](int i) { return origin.row + Accumulators::row(arch::lane_index(), i); };
      const auto column = [&](int j) {
        const int own = Accumulators::column(arch::lane_index(), j), half = Warp::columns / 2;
        const bool in_right_half = spec.b.source == OperandSource::gate_up && own >= half;
        return origin.column + (in_right_half ? arguments.b.rows / 2 + own - half : own);
      };
      return {{arguments.a, work.batch, work.k, row}, {arguments.b, work.batch, work.k, column}};
    }

    ESTOC_DEVICE static void multiply(Accumulators& accumulators, StageAccumulators& partial, const typename Warp::A& a,
                                      const typename Warp::B& b) {
      if constexpr (layout.promoted)
        Warp::multiply(partial, a, b);
      else
        Warp::multiply(accumulators, a, b);
    }

    ESTOC_DEVICE static void end_stage(Accumulators& accumulators, StageAccumulators& partial, TileState& scales) {
      if constexpr (layout.promoted) {
        scales.enter();
        const auto term_at = [&](int i) {
          const int row = i / thread_columns, column = i % thread_columns;
          return PromotedTerm{accumulators.values[row][column], partial.values[row][column], row, column};
        };
        scales.template promote<thread_rows * thread_columns>(term_at, [](bool /*is_last*/) {});
      }
    }

    ESTOC_DEVICE static void end_tile(Accumulators& accumulators, const Arguments& arguments, const WorkTile& work,
                                      Coordinate origin, int first_k) {
      apply_gain<spec.b>(accumulators.values);
      // As the writer's vectors, the accumulators would each share a register bank with their element of B, which slows
      // the FMAs. A multiplication that the compiler cannot remove lets them lie anywhere.
      if constexpr (layout.warps.simt && spec.input() == DType::f32 && layout.warps.a.major == arch::Major::mn &&
                    layout.warps.b.major == arch::Major::mn) {
        ESTOC_UNROLL
        for (int i = 0; i < thread_rows * thread_columns; ++i)
          accumulators.values[i / thread_columns][i % thread_columns] *= float(work.steps >= 0);
      }
      if constexpr (spec.conv.has_extra_terms())
        recompute_nans<thread_rows, thread_columns>(
            [&](int i, int j) -> auto& { return accumulators.values[i][j]; },
            [&](int i) { return origin.row + Accumulators::row(arch::lane_index(), i); },
            [&](int j) { return origin.column + Accumulators::column(arch::lane_index(), j); },
            DirectTerms<spec, layout.warps.tile.k, spec.tile.k - layout.warps.tile.k>{arguments, work, first_k});
    }
  };

  template <class Parameters> ESTOC_DEVICE static void run(const Parameters& parameters) {
    using A = typename decltype(pick_loader<spec.a, spec.tile.m, layout.warps.a>())::Type;
    using B = typename decltype(pick_loader<spec.b, spec.tile.n, layout.warps.b>())::Type;
    constexpr int parts = spec.b.is_compact_complex() ? 2 : 1;
    using Real = WarpMma<typename decltype(pick_instruction())::Type, layout.warps.tile.m, layout.warps.tile.n / parts,
                         layout.warps.fragment_k / parts>;
    using Warp = Conditional<parts == 2, CompactComplexMma<Real>, Real>;
    using Scheduler = SchedulerFor<spec, SchedulerLayout{layout.tile_warps, 1}, Parameters>;
    MultistageMainLoop<layout, Arguments, A, B, Mma<Warp>, Scheduler, GenericWriter<layout.staging>>::run(
        Scheduler(parameters));
  }
};

}  // namespace estoc::detail

// A matrix product in terms of operands, a multiply, a schedule and a writer. Device code only.
#pragma once

#include <estoc/epilogue/generic_writer.hpp>
#include <estoc/epilogue/wgmma_writer.hpp>
#include <estoc/kernel/bandwidth.hpp>
#include <estoc/kernel/gemv.hpp>
#include <estoc/kernel/multistage.hpp>
#include <estoc/kernel/warp_specialized.hpp>
#include <estoc/op/gemm_arguments.hpp>
#include <estoc/operand/cp_async_loader.hpp>
#include <estoc/operand/gate_up_loader.hpp>
#include <estoc/operand/tma_matrix.hpp>
#include <estoc/scheduler/grouped.hpp>
#include <estoc/scheduler/split_k.hpp>
#include <estoc/scheduler/stream_k.hpp>
#include <estoc/tile/warp_mma.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

template <Geometry g>
inline constexpr Tiling tiling_of{{g.rows, g.result_columns(), g.depth}, g.cluster, g.conv.stride_phases};

// The column of B behind a warp's column, where it holds `columns` of them from the result's column `first`.
template <Geometry g, int columns> ESTOC_DEVICE int column_of_b(const auto& arguments, int first, int column) {
  return first + (g.gated && column >= columns / 2 ? arguments.b.rows / 2 + column - columns / 2 : column);
}

template <Geometry g> struct HopperGemmParts {
  static constexpr Tiling tiling = tiling_of<g>;
  template <DType type, int extent, arch::Major major>
  using Tile = SharedTile<TypeOf<g.inputs.multiplied(type)>, extent, major>;
  using BPart = TmaMatrix<Tile<g.inputs.b, g.result_columns(), g.b_major>, !g.ragged_columns && !g.gated>;

  using A = TmaMatrix<Tile<g.inputs.a, g.rows, g.a_major>, !g.ragged_rows>;
  using B = Conditional<g.gated, GateUpLoader<BPart, Tile<g.inputs.b, g.columns, g.b_major>>, BPart>;
  using Mma = WarpgroupMma<typename A::Tile, typename B::Tile, g.subtile.slabs, g.promoted>;
  using Writer = WgmmaWriter<g.subtile>;

  // A thread holds two of every eight columns, and tiles start on multiples of their width.
  static constexpr int run = g.column_scales.width == 1 ? 1 : power_of_two_in(g.result_columns(), scale_block) / 4;
  static constexpr int column_sharers = g.accumulators < 192 ? 8 : 1;  // sharing takes registers
  static constexpr ScaleLines of_columns{g.column_scales, g.columns / 4 / run, column_sharers, 4,
                                         g.rows* g.columns / run > 64 * 64};
  using Scales = StageScales<ScaleLines{g.row_scales, 2 * g.subtile.slabs, 4, 1}, of_columns, run, g.depth>;

  ESTOC_DEVICE static Scales scales(const auto& arguments, const Work& work, Coordinate origin) {
    const auto row = [&](int i) { return origin.row + own_row<g.subtile>(i / 2, i % 2); };
    const auto column = [&](int i) {
      return column_of_b<g, g.columns>(arguments, own_column(origin.column), i * run / 2 * 8 + i * run % 2);
    };
    return {{arguments.a, work.problem, work.k, row}, {arguments.b, work.problem, work.k, column}};
  }
};

template <Inputs in, WarpLayout warps> ESTOC_HOST_DEVICE auto instruction_for() {
  using Sum = TypeOf<in.sum()>;
  constexpr TileShape shape = warps.instruction;
  if constexpr (warps.simt)
    return Simt<TypeOf<in.a>, TypeOf<in.b>, Sum, warps.lanes, shape.k>{};
  else if constexpr (in.multiplied(in.a) == in.a)
    return TensorCore<TypeOf<in.a>, TypeOf<in.b>, Sum, shape.m, shape.n, shape.k>{};
  else
    return FloatsAsTf32<TensorCore<tf32, tf32, Sum, shape.m, shape.n, shape.k>, in.math>{};
}

template <Geometry g> struct MultistageGemmParts {
  template <DType type, int extent, arch::Major source, StageLayout stage, class Map = MatrixMap>
  using Operand = CpAsyncLoader<SharedTile<TypeOf<type>, extent, stage.major, g.depth, stage.granule>, source,
                                g.alignment, g.threads, Map>;
  using BPart = Operand<g.inputs.b, g.result_columns(), g.b_major, g.warps.b>;

  using A = Operand<g.inputs.a, g.rows, g.a_major, g.warps.a>;
  using B = Conditional<g.gated, GateUpLoader<BPart, GateUpTile<typename BPart::Tile, g.warps.tile.n>>, BPart>;
  using Mma = WarpMma<decltype(instruction_for<g.inputs, g.warps>()), g.warps.tile.m, g.warps.tile.n, g.warps.step>;
  using Writer = GenericWriter<g.staging>;

  using Sums = typename Mma::Sums;
  using Scales =
      StageScales<ScaleLines{g.row_scales, Sums::own_rows}, ScaleLines{g.column_scales, Sums::own_columns}, 1, g.depth>;

  ESTOC_DEVICE static Scales scales(const auto& arguments, const Work& work, Coordinate origin) {
    const auto row = [&](int i) { return origin.row + Sums::row(arch::lane_index(), i); };
    const auto column = [&](int j) {
      return column_of_b<g, Sums::columns>(arguments, origin.column, Sums::column(arch::lane_index(), j));
    };
    return {{arguments.a, work.problem, work.k, row}, {arguments.b, work.problem, work.k, column}};
  }
};

template <Geometry g> using GemmParts = Conditional<g.hopper, HopperGemmParts<g>, MultistageGemmParts<g>>;

template <Geometry g, class Parts, class Schedule> ESTOC_DEVICE void run_main_loop(const Schedule& schedule) {
  if constexpr (g.schedule == estoc::Schedule::multistage)
    Multistage<g, Parts>::run(schedule);
  else if constexpr (arch::has_wgmma)
    WarpSpecialized<g, Parts>::run(schedule);
  else
    arch::trap("this config needs a Hopper GPU, and a build with -arch=sm_90a");
}

template <Geometry g, class Parts, class Arguments, class Epilogue>
ESTOC_DEVICE void run_one(const Arguments& arguments, const Epilogue& epilogue) {
  using Problem = OneProblem<Arguments, Epilogue>;
  const Problem problem{arguments, epilogue};
  constexpr Tiling tiling = tiling_of<g>;
  if constexpr (g.schedule == Schedule::gemv)
    Gemv<g>::run(arguments, epilogue);
  else if constexpr (g.serial)
    run_main_loop<g, Parts>(SerialSplitKScheduler<tiling, Problem>(problem));
  else if constexpr (g.stream_k)
    run_main_loop<g, Parts>(StreamKScheduler<tiling, g.tile_warps, Problem>(problem));
  else if constexpr (g.reduce_buffer.exists())
    run_main_loop<g, Parts>(ClusterSplitKScheduler<tiling, g.reduce_buffer, Problem>(problem));
  else if constexpr (g.ragged_rows || g.ragged_columns)
    run_main_loop<g, Parts>(GroupedMScheduler<tiling, g.ragged_columns, Problem>(problem));
  else if constexpr (g.ragged_k)  // a TMA box starts on a multiple of 16 bytes
    run_main_loop<g, Parts>(GroupedKScheduler<tiling, g.hopper ? g.inputs.in_bytes(16) : 1, Problem>(problem));
  else
    run_main_loop<g, Parts>(PersistentScheduler<tiling, Problem>(problem));
}

template <KernelSpec spec, class Epilogue>
ESTOC_DEVICE void multiply(const GemmArguments& arguments, const Epilogue& epilogue) {
  constexpr Geometry g = geometry_of(spec);
  run_one<g, GemmParts<g>>(arguments, oriented<swaps_operands(spec)>(epilogue));
}

// For the library's epilogues, which need no transposing.
template <KernelSpec spec, class Epilogue> ESTOC_DEVICE void multiply(const GemmList<Epilogue>& list) {
  constexpr Geometry g = geometry_of(spec);
  run_main_loop<g, GemmParts<g>>(ListScheduler<tiling_of<g>, GemmList<Epilogue>>(list));
}

}  // namespace estoc::detail

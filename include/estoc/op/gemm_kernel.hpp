// A matrix product in terms of operands, a multiply, a schedule and a writer. Device code only.
#pragma once

#include <estoc/epilogue/staged_writer.hpp>
#include <estoc/epilogue/strip_writer.hpp>
#include <estoc/kernel/bandwidth.hpp>
#include <estoc/kernel/gemv.hpp>
#include <estoc/kernel/multistage.hpp>
#include <estoc/kernel/warp_specialized.hpp>
#include <estoc/op/gemm_arguments.hpp>
#include <estoc/operand/gathered_matrix.hpp>
#include <estoc/operand/tma_matrix.hpp>
#include <estoc/schedule/one_unit.hpp>
#include <estoc/schedule/persistent.hpp>
#include <estoc/tile/warp_mma.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

template <Geometry g> struct HopperGemmParts {
  using A = TmaMatrix<SharedTile<TypeOf<g.inputs.multiplied(g.inputs.a)>, g.rows, g.a_major>, g.cluster.n>;
  using B = TmaMatrix<SharedTile<TypeOf<g.inputs.multiplied(g.inputs.b)>, g.columns, g.b_major>, g.cluster.m>;
  using Mma = WarpgroupMma<typename A::Tile, typename B::Tile, g.strip.slabs, g.inputs.promoted()>;
  using Schedule = PersistentSchedule<g.cluster>;
  using Writer = StripWriter<g.strip>;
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
  template <DType type, int extent, arch::Major source, StageLayout stage>
  using Operand = GatheredMatrix<SharedTile<TypeOf<type>, extent, stage.major, g.depth, stage.granule>, source,
                                 g.alignment, g.threads>;

  using A = Operand<g.inputs.a, g.rows, g.a_major, g.warps.a>;
  using B = Operand<g.inputs.b, g.columns, g.b_major, g.warps.b>;
  using Mma = WarpMma<decltype(instruction_for<g.inputs, g.warps>()), g.warps.tile.m, g.warps.tile.n, g.warps.step>;
  using Schedule = Conditional<g.serial, SerialSplit, UnitPerBlock>;
  using Writer = StagedWriter<g.staging>;
};

template <Geometry g, class Epilogue>
ESTOC_DEVICE void run_main_loop(const GemmArguments& arguments, const Epilogue& epilogue) {
  if constexpr (g.schedule == Schedule::gemv)
    Gemv<g>::run(arguments, epilogue);
  else if constexpr (g.schedule == Schedule::multistage)
    Multistage<g, MultistageGemmParts<g>>::run(arguments, epilogue);
  else if constexpr (arch::has_wgmma)
    WarpSpecialized<g, HopperGemmParts<g>>::run(arguments, epilogue);
  else
    arch::trap("this config needs a Hopper GPU, and a build with -arch=sm_90a");
}

template <KernelSpec spec, class Epilogue>
ESTOC_DEVICE void multiply(const GemmArguments& arguments, const Epilogue& epilogue) {
  constexpr Geometry g = geometry_of(spec);
  // A source arrives already transposed, like the result.
  if constexpr (swaps_operands(spec) && !has_source<Epilogue>)
    run_main_loop<g>(arguments, Transposed<Epilogue>{epilogue});
  else
    run_main_loop<g>(arguments, epilogue);
}

}  // namespace estoc::detail

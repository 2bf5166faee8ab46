// A matrix product in terms of operands, a multiply, a schedule and a writer. Device code only.
#pragma once

#include <estoc/epilogue/strip_writer.hpp>
#include <estoc/kernel/bandwidth.hpp>
#include <estoc/kernel/multistage.hpp>
#include <estoc/kernel/warp_specialized.hpp>
#include <estoc/op/gemm_arguments.hpp>
#include <estoc/operand/gathered_matrix.hpp>
#include <estoc/operand/tma_matrix.hpp>
#include <estoc/schedule/persistent.hpp>
#include <estoc/tile/mma.hpp>

namespace estoc::detail {

template <class T, Geometry g> struct CommonGemmParts {
  using ATile = SharedTile<T, g.rows, g.a_major>;
  using BTile = SharedTile<T, g.columns, g.b_major>;
  using Schedule = PersistentSchedule<g.cluster>;
  using Writer = StripWriter<g.strip>;
};

template <class T, Geometry g, class Common = CommonGemmParts<T, g>> struct HopperGemmParts : Common {
  using A = TmaMatrix<typename Common::ATile, g.cluster.n>;
  using B = TmaMatrix<typename Common::BTile, g.cluster.m>;
  using Mma = WarpgroupMma<typename A::Tile, typename B::Tile, g.strip.slabs>;
  using MainLoop = WarpSpecialized<g, HopperGemmParts>;
};

template <class T, Geometry g, class Common = CommonGemmParts<T, g>> struct MultistageGemmParts : Common {
  using A = GatheredMatrix<typename Common::ATile, g.threads>;
  using B = GatheredMatrix<typename Common::BTile, g.threads>;
  using Mma = WarpMma<typename A::Tile, typename B::Tile, g.strip.slabs, g.strip.columns>;
  using MainLoop = Multistage<g, MultistageGemmParts>;
};

template <class T, Geometry g, class Epilogue>
ESTOC_DEVICE void run_main_loop(const GemmArguments& arguments, const Epilogue& epilogue) {
  if constexpr (g.hopper && !arch::has_wgmma)
    arch::trap("this config needs a Hopper GPU, and a build with -arch=sm_90a");
  else if constexpr (g.hopper)
    HopperGemmParts<T, g>::MainLoop::run(arguments, epilogue);
  else
    MultistageGemmParts<T, g>::MainLoop::run(arguments, epilogue);
}

template <KernelSpec spec, class Epilogue>
ESTOC_DEVICE void multiply(const GemmArguments& arguments, const Epilogue& epilogue) {
  constexpr Geometry g = geometry_of(spec);
  // A source arrives already transposed, like the result.
  if constexpr (swaps_operands(spec) && !has_source<Epilogue>)
    run_main_loop<TypeOf<spec.input>, g>(arguments, Transposed<Epilogue>{epilogue});
  else
    run_main_loop<TypeOf<spec.input>, g>(arguments, epilogue);
}

}  // namespace estoc::detail

// How CUTLASS 3 describes a Hopper GEMM: schedules, the two builders, and the kernel that joins their results. These
// only collect types, which the adapter turns into estoc's kernels.
#pragma once

#include <estoc_compat/fusion.hpp>
#include <estoc_compat/strides.hpp>
#include <estoc_compat/tags.hpp>

namespace cutlass {

// `sm_count`, if above 0, limits the SMs of a persistent kernel.
struct KernelHardwareInfo {
  int device_id = 0, sm_count = 0, max_active_clusters = 0;

  static int query_device_multiprocessor_count(int device = 0) {
#if defined(__HIP__)
    hipDeviceProp_t properties{};
    return hipGetDeviceProperties(&properties, device) == hipSuccess ? properties.multiProcessorCount : 0;
#else
    int count = 0;
    return cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device) == cudaSuccess ? count : 0;
#endif
  }
  template <class Kernel> static KernelHardwareInfo make_kernel_hardware_info(int device = 0, int multiprocessors = 0) {
    return {device, multiprocessors > 0 ? multiprocessors : query_device_multiprocessor_count(device)};
  }
};

namespace detail {

template <estoc::Schedule schedule_, bool is_fast = false> struct KernelSchedule {
  static constexpr estoc::Schedule schedule = schedule_;
  static constexpr bool skips_promotion = is_fast;
};

template <class ElementC_, class StrideC_, class ElementD_, class StrideD_, int d_alignment, class OutputOp,
          class Function_>
struct CollectiveEpilogue {
  using ElementC = ElementC_;
  using StrideC = StrideC_;
  using ElementD = ElementD_;
  using StrideD = StrideD_;
  using ThreadEpilogueOp = OutputOp;
  using FusionCallbacks = OutputOp;
  using Function = Function_;
  static constexpr int alignment = d_alignment;
  struct SharedStorage {};  // the kernel lays out its own

  // For products that are found through pointers, each pointer is one to an array of them.
  template <bool is_indirect> struct ArgumentsFor {
    typename Function::Params thread{};
    std::conditional_t<is_indirect, const ElementC* const*, const ElementC*> ptr_C = nullptr;
    StrideC dC{};
    std::conditional_t<is_indirect, ElementD* const*, ElementD*> ptr_D = nullptr;
    StrideD dD{};
  };
  using Arguments = ArgumentsFor<false>;
};

}  // namespace detail

namespace epilogue {

// They make no difference.
struct NoSmemWarpSpecialized {};
struct TmaWarpSpecialized {};
struct TmaWarpSpecializedCooperative {};
struct PtrArrayNoSmemWarpSpecialized {};
struct PtrArrayTmaWarpSpecializedCooperative {};
struct PtrArrayTmaWarpSpecializedPingpong {};

namespace collective {

struct EpilogueTileAuto {};
struct EpilogueScheduleAuto {};

template <class Arch, class OperatorClass, class TileShape, class ClusterShape, class EpilogueTile, class Accumulator,
          class Compute, class ElementC, class LayoutC, int AlignmentC, class ElementD, class LayoutD, int AlignmentD,
          class Schedule, class Fusion = fusion::LinearCombination<ElementD, Compute, ElementC, Compute>>
struct CollectiveBuilder {
  // A tree lacks the names of an operation's types.
  struct Tree : Fusion {
    using ElementOutput = ElementD;
    using ElementCompute = Compute;
  };
  using CollectiveOp =
      cutlass::detail::CollectiveEpilogue<ElementC, gemm::TagToStrideC_t<LayoutC>, ElementD,
                                          gemm::TagToStrideC_t<LayoutD>, AlignmentD, Tree,
                                          cutlass::detail::FusionFunction<Fusion, !std::is_void_v<ElementC>>>;
};

// With an epilogue of CUTLASS 2.
template <class ElementC, class StrideC, class StrideD, class OutputOp, class Schedule>
using DefaultEpilogue = cutlass::detail::CollectiveEpilogue<
    ElementC, StrideC, typename OutputOp::ElementOutput, StrideD, 1, OutputOp,
    cutlass::detail::OutputOpFunction<OutputOp, typename OutputOp::ElementAccumulator, ElementC>>;

namespace detail {
template <class Epilogue> using Sm90TmaWarpSpecializedAdapter = Epilogue;
}

}  // namespace collective
}  // namespace epilogue

namespace gemm {

#define ESTOC_SCHEDULE(name, kind)                                         \
  struct name : cutlass::detail::KernelSchedule<estoc::Schedule::kind> {}; \
  struct name##FP8FastAccum : cutlass::detail::KernelSchedule<estoc::Schedule::kind, true> {};
ESTOC_SCHEDULE(KernelTma, cooperative)
ESTOC_SCHEDULE(KernelTmaWarpSpecialized, cooperative)
ESTOC_SCHEDULE(KernelTmaWarpSpecializedCooperative, cooperative)
ESTOC_SCHEDULE(KernelTmaWarpSpecializedPingpong, pingpong)
ESTOC_SCHEDULE(KernelPtrArrayTmaWarpSpecializedCooperative, cooperative)
ESTOC_SCHEDULE(KernelPtrArrayTmaWarpSpecializedPingpong, pingpong)
#undef ESTOC_SCHEDULE
struct KernelMultistage : KernelTma {};
struct KernelCpAsyncWarpSpecialized : KernelTma {};
struct KernelCpAsyncWarpSpecializedCooperative : KernelTma {};
struct KernelCpAsyncWarpSpecializedPingpong : KernelTmaWarpSpecializedPingpong {};

struct EpilogueDefault {};
struct PersistentScheduler {};
struct StreamKScheduler {};

// Products of one shape, as M, N, K and their count.
template <class Shape> struct ArrayProblemShape {
  using UnderlyingProblemShape = Shape;
  Shape shape{};

  ArrayProblemShape() = default;
  ArrayProblemShape(Shape all) : shape(all) {}
};

// `problem_shapes` is in device memory, and `host_problem_shapes` may be null.
template <class Shape> struct GroupProblemShape {
  using UnderlyingProblemShape = Shape;
  int num_groups = 1;
  Shape* problem_shapes = nullptr;
  const Shape* host_problem_shapes = nullptr;
};

namespace collective {

// The kernel takes as many stages as fit.
struct StageCountAuto {};
template <int Bytes> struct StageCountAutoCarveout {};
template <int Stages> struct StageCount {};
struct KernelScheduleAuto : cutlass::detail::KernelSchedule<estoc::Schedule::automatic> {};

template <class Arch, class Class, class EA, class LayoutA, int AlignmentA, class EB, class LayoutB, int AlignmentB,
          class Accumulator, class Tile, class Cluster, class Stages, class Schedule_>
struct CollectiveBuilder {
  struct CollectiveOp {
    using ArchTag = Arch;
    using OperatorClass = Class;
    using ElementA = EA;
    using StrideA = TagToStrideA_t<LayoutA>;
    using ElementB = EB;
    using StrideB = TagToStrideB_t<LayoutB>;
    using ElementAccumulator = Accumulator;
    using TileShape = Tile;
    using ClusterShape = Cluster;
    using Schedule = Schedule_;
    static constexpr int alignment = std::min(AlignmentA, AlignmentB);

    template <bool is_indirect> struct ArgumentsFor {
      std::conditional_t<is_indirect, const EA* const*, const EA*> ptr_A = nullptr;
      StrideA dA{};
      std::conditional_t<is_indirect, const EB* const*, const EB*> ptr_B = nullptr;
      StrideB dB{};
      std::uint32_t mma_promotion_interval = 4;  // FP8 is promoted at least that often
    };
    using Arguments = ArgumentsFor<false>;
  };
};

}  // namespace collective

namespace kernel {
namespace detail {

enum class RasterOrderOptions { Heuristic, AlongM, AlongN };
enum class DecompositionMode { Heuristic, DataParallel, SplitK, StreamK };
enum class ReductionMode { Deterministic, Nondeterministic };

struct PersistentTileSchedulerSm90Params {
  using RasterOrderOptions = detail::RasterOrderOptions;
};
struct PersistentTileSchedulerSm90StreamKParams : PersistentTileSchedulerSm90Params {
  using DecompositionMode = detail::DecompositionMode;
  using ReductionMode = detail::ReductionMode;
};

// The kernel chooses its own order of tiles.
struct PersistentArguments {
  int max_swizzle_size = 1;
  RasterOrderOptions raster_order = RasterOrderOptions::Heuristic;

  static int max_slices() { return 1; }
};

struct StreamKArguments {
  int splits = 1, max_swizzle_size = 1;
  RasterOrderOptions raster_order = RasterOrderOptions::Heuristic;
  DecompositionMode decomposition_mode = DecompositionMode::Heuristic;
  ReductionMode reduction_mode = ReductionMode::Deterministic;

  [[nodiscard]] int max_slices() const {
    if (decomposition_mode == DecompositionMode::DataParallel) return 1;
    return splits != 1 || decomposition_mode == DecompositionMode::SplitK ? splits : INT_MAX;
  }
};

}  // namespace detail

template <class Shape, class Mainloop, class Epilogue, class Scheduler = void> struct GemmUniversal {
  using ProblemShape = Shape;
  using CollectiveMainloop = Mainloop;
  using CollectiveEpilogue = Epilogue;
  using TileSchedulerTag = Scheduler;
  using ArchTag = typename Mainloop::ArchTag;
  using TileShape = typename Mainloop::TileShape;
  using ClusterShape = typename Mainloop::ClusterShape;
  using ElementA = typename Mainloop::ElementA;
  using ElementB = typename Mainloop::ElementB;
  using ElementC = typename Epilogue::ElementC;
  using ElementD = typename Epilogue::ElementD;
  using ElementAccumulator = typename Mainloop::ElementAccumulator;
  using StrideA = typename Mainloop::StrideA;
  using StrideB = typename Mainloop::StrideB;
  using StrideC = typename Epilogue::StrideC;
  using StrideD = typename Epilogue::StrideD;
  using InternalStrideA = std::remove_pointer_t<StrideA>;
  using InternalStrideB = std::remove_pointer_t<StrideB>;
  using InternalStrideC = std::remove_pointer_t<StrideC>;
  using InternalStrideD = std::remove_pointer_t<StrideD>;
  static constexpr bool is_indirect = requires { typename Shape::UnderlyingProblemShape; };
  using MainloopArguments = typename Mainloop::template ArgumentsFor<is_indirect>;
  using EpilogueArguments = typename Epilogue::template ArgumentsFor<is_indirect>;
  using TileSchedulerArguments = std::conditional_t<std::is_same_v<Scheduler, StreamKScheduler>,
                                                    detail::StreamKArguments, detail::PersistentArguments>;

  struct Arguments {
    GemmUniversalMode mode = GemmUniversalMode::kGemm;
    ProblemShape problem_shape{};
    MainloopArguments mainloop{};
    EpilogueArguments epilogue{};
    KernelHardwareInfo hw_info{};
    TileSchedulerArguments scheduler{};
  };
};

}  // namespace kernel
}  // namespace gemm
}  // namespace cutlass

// The kernels without wgmma, for every type, as they come out for whichever GPU this is compiled for.
#include <estoc/kernel/defaults.hpp>
#include <estoc/op/conv_kernel.hpp>

namespace estoc::test {

using namespace detail;

template <DType type, Math math, Schedule schedule, Layout layout, Reduction reduction>
constexpr KernelSpec spec =
    completed({.config = {.tile = {schedule == Schedule::gemv ? 1 : 64, schedule == Schedule::gemv ? 0 : 64},
                          .schedule = schedule,
                          .reduction = reduction},
               .target = arch::target,
               .inputs = {type, type, math},
               .output = sum_type(type),
               .a = layout,
               .b = Layout::column_major,
               .d = layout,
               .aligned_output = true,
               .light_epilogue = true},
              65536);

template <DType type, Math math = Math::exact, Schedule schedule = Schedule::multistage,
          Layout layout = Layout::row_major, Reduction reduction = Reduction::parallel>
__global__ void __launch_bounds__(256) product(const GemmArguments arguments) {
  constexpr KernelSpec chosen = spec<type, math, schedule, layout, reduction>;
  multiply<chosen>(arguments, Identity{});
}

template __global__ void product<DType::f16>(GemmArguments);
template
    __global__ void product<DType::bf16, Math::exact, Schedule::multistage, Layout::column_major, Reduction::serial>(
        GemmArguments);
template __global__ void product<DType::f32>(GemmArguments);
template __global__ void product<DType::f32, Math::tf32>(GemmArguments);
template __global__ void product<DType::f32, Math::tf32x3>(GemmArguments);
template __global__ void product<DType::f64>(GemmArguments);
template __global__ void product<DType::s8>(GemmArguments);
template __global__ void product<DType::u8>(GemmArguments);
template __global__ void product<DType::e4m3>(GemmArguments);
template __global__ void product<DType::f16, Math::exact, Schedule::gemv>(GemmArguments);
template __global__ void product<DType::s8, Math::exact, Schedule::gemv>(GemmArguments);

__global__ void __launch_bounds__(256) strided_dgrad(const ConvArguments arguments) {
  constexpr KernelSpec chosen = [] {
    KernelSpec plain = spec<DType::f16, Math::exact, Schedule::multistage, Layout::row_major, Reduction::parallel>;
    plain.b = Layout::row_major;
    plain.config.addressing = Addressing::optimized;
    plain.variant.conv = {.on = true, .pass = ConvPass::dgrad, .stride_phases = true};
    return plain;
  }();
  multiply<chosen>(arguments, Identity{});
}

}  // namespace estoc::test

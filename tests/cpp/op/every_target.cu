// The kernels without wgmma, for every type, as they come out for whichever GPU this is compiled for.
#include <estoc/kernel/gemv/kernel.hpp>
#include <estoc/kernel/multistage/kernel.hpp>

// Last: without ROCm, the standard headers need the keywords that the kernels' headers define, and Clang's
// <new> needs malloc.
#include <cstdlib>

#include <estoc/kernel/families.hpp>

namespace estoc::test {

using namespace detail;

constexpr GemmTraits traits_for(DType type, Math math, Layout layout) {
  return {.target = arch::target,
          .a = {type, major_of(layout)},
          .b = {type, arch::Major::k},
          .d = {.type = sum_type(type), .layout = layout, .aligned = true, .light_epilogue = true},
          .math = math};
}

constexpr KernelSpec spec_for(const GemmTraits& traits, Schedule schedule, Reduction reduction) {
  const Config config{.tile = schedule == Schedule::gemv ? TileShape{1, 0} : TileShape{64, 64},
                      .schedule = schedule,
                      .split_k = reduction == Reduction::serial ? 2 : 1,
                      .reduction = reduction};
  return kernel_spec(traits, completed(config, traits, 65536));
}

template <DType type, Math math, Schedule schedule, Layout layout, Reduction reduction>
constexpr KernelSpec spec = spec_for(traits_for(type, math, layout), schedule, reduction);

template <DType type, Math math = Math::exact, Schedule schedule = Schedule::multistage,
          Layout layout = Layout::row_major, Reduction reduction = Reduction::parallel>
__global__ void __launch_bounds__(256) product(const GemmArguments arguments) {
  constexpr KernelSpec chosen = spec<type, math, schedule, layout, reduction>;  // nvcc cannot take it in place
  main_kernel<chosen>(arguments, Identity{});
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

constexpr KernelSpec strided_dgrad_spec = [] {
  GemmTraits traits = traits_for(DType::f16, Math::exact, Layout::row_major);
  traits.b.major = arch::Major::mn;
  traits.conv = {.exists = true, .pass = ConvPass::dgrad, .addressing = Addressing::optimized, .stride_phases = true};
  return spec_for(traits, Schedule::multistage, Reduction::parallel);
}();

__global__ void __launch_bounds__(256) strided_dgrad(const ConvArguments arguments) {
  main_kernel<strided_dgrad_spec>(arguments, Identity{});
}

}  // namespace estoc::test

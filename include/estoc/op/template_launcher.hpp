// The kernels of the header-only templates, and their launches.
#pragma once

#include <estoc/arch/launch.hpp>
#include <estoc/epilogue/activations.hpp>
#include <estoc/op/gemm_kernel.hpp>
#include <estoc/op/gemm_plan.hpp>
#include <estoc/op/long_sums.hpp>

namespace estoc::detail {

// nvcc cannot launch a kernel with a struct among its template arguments, so a spec travels as integers. The target
// is left out, since each pass of the compiler has its own.
template <Schedule schedule, Reduction reduction, Cores cores, DType a_type, DType b_type, Math math, DType output,
          Layout a, Layout b, Layout d, bool aligned_output, int... numbers>
struct FlatSpec {
  ESTOC_HOST_DEVICE static constexpr KernelSpec value() {
    constexpr int n[] = {numbers...};
    return {.config = {.tile = {n[0], n[1], n[2]},
                       .cluster = {n[3], n[4]},
                       .stages = n[5],
                       .schedule = schedule,
                       .split_k = n[13],
                       .reduction = reduction,
                       .cores = cores,
                       .warps = {n[6], n[7], n[8]},
                       .instruction = {n[9], n[10], n[11]},
                       .alignment = n[12],
                       .addressing = Addressing(n[14])},
            .target = arch::target,
            .inputs = {a_type, b_type, math},
            .output = output,
            .a = a,
            .b = b,
            .d = d,
            .aligned_output = aligned_output,
            .light_epilogue = true,
            .variant = {.conv = {n[15] != 0, ConvPass(n[16]), n[17] != 0, n[18] != 0}}};
  }
};

template <KernelSpec s>
using Flattened = FlatSpec<s.config.schedule, s.config.reduction, s.config.cores, s.inputs.a, s.inputs.b, s.inputs.math,
                           s.output, s.a, s.b, s.d, s.aligned_output, s.config.tile.m, s.config.tile.n, s.config.tile.k,
                           s.config.cluster.m, s.config.cluster.n, s.config.stages, s.config.warps.m, s.config.warps.n,
                           s.config.warps.k, s.config.instruction.m, s.config.instruction.n, s.config.instruction.k,
                           s.config.alignment, s.config.split_k, int(s.config.addressing), s.variant.conv.on,
                           int(s.variant.conv.pass), s.variant.conv.stride_phases, s.variant.conv.reuses_taps>;

// A fallback is not compiled for the GPUs that have no use for it.
template <class Spec, class Arguments, class Epilogue, bool is_fallback>
__global__ void __launch_bounds__(geometry_of(Spec::value()).threads, 1)
    multiply_kernel(const __grid_constant__ Arguments arguments, const __grid_constant__ Epilogue epilogue) {
  if constexpr (!is_fallback || !always_has_wgmma) multiply<Spec::value()>(arguments, epilogue);
}

template <class Sum, class D, class Epilogue>
__global__ void finish_kernel(SplitKReduceArguments arguments, Epilogue epilogue) {
  constexpr bool widens = is_same<Sum, int> && std::is_invocable_v<const Epilogue&, i64, Coordinate>;
  finish<Sum, D, Conditional<widens, i64, Sum>>(arguments, epilogue);
}

template <int element_bytes, bool splits_floats> __global__ void repack_kernel(RepackArguments arguments) {
  repack<element_bytes, splits_floats>(arguments);
}

template <int element_bytes> __global__ void unfold_kernel(UnfoldArguments arguments) {
  unfold<element_bytes>(arguments);
}

// A template only so that several translation units may define it.
template <class = void> __global__ void clear_kernel(ClearArguments arguments) { clear(arguments); }

// What the largest card of the vendor gives a block. A launch on a smaller one reports its own limit.
constexpr int template_shared_limit = is_amd(arch::target) ? 65536 : hopper_shared_bytes;

template <Math math, class A, class B, class D> constexpr void require_template_types() {
  static_assert(arch::can_multiply(dtype_of<A>, dtype_of<B>), "a and b must have one element type, but for their sign");
  static_assert(bits_of<A> >= 8 && bits_of<D> >= 8 && dtype_of<A> != DType::s32,
                "the inputs must be floating-point or 8-bit integers, and d must not be packed");
  static_assert(math == Math::exact ||
                    (math == Math::fp8_fast ? sizeof(A) == 1 && !is_integer(dtype_of<A>) : dtype_of<A> == DType::f32),
                "tf32 and tf32x3 are for f32 inputs, and fp8_fast for FP8");
  static_assert(!std::is_const_v<D>, "d must be writable");
}

// Every pass of the compiler must agree on this, so it looks at the vendor alone.
template <Config given, Math math, class A, Layout a, class B, Layout b, class D, Layout d>
constexpr KernelSpec template_spec(ConvVariant conv = {}) {
  const arch::Target target = is_amd(arch::target) ? arch::Target::gfx90a : arch::Target::sm90;
  KernelSpec spec{given, target, {dtype_of<A>, dtype_of<B>, math}, dtype_of<D>, a, b, d, true, true, {.conv = conv}};
  Config& config = spec.config;
  if (config.schedule == Schedule::automatic) {
    const bool hopper = target == arch::Target::sm90 && wgmma_takes(spec.inputs) && !asks_for_multistage(config);
    config.schedule = hopper ? Schedule::cooperative : Schedule::multistage;
  }
  if (config.schedule != Schedule::gemv) {
    fill(config.tile.m, 128);
    fill(config.tile.n, 128);
  }
  return completed(spec, template_shared_limit);
}

// In place of wgmma, where a config leaves the schedule open and the GPU or the build lacks it. The stages of a tile
// up to 128 x 128 fit the shared memory of every card.
constexpr Config fallback_config(const Config& given) {
  const auto side = [](int length) { return length == 0 || length > 64 ? 128 : length > 32 ? 64 : 32; };
  return {.tile = {side(given.tile.m), side(given.tile.n)}, .schedule = Schedule::multistage, .split_k = given.split_k};
}

// Whether the fallback must run in place of `wanted`. Without one, a kernel that traps would spoil the context.
template <Config given, KernelSpec wanted, class Epilogue> bool needs_fallback() {
  if (target::runs_wgmma<std::pair<Flattened<wanted>, Epilogue>>()) return false;
  if (given.schedule != Schedule::automatic)
    raise<DeviceError>("config asks for the ", name_of(given.schedule),
                       " schedule, which needs a Hopper GPU and a build with -arch=sm_90a; leave the schedule out");
  return true;
}

// The kernels for a split K serve any `split_k` above 1. Their sums take more shared memory than a narrow result.
constexpr KernelSpec with_slices(KernelSpec spec) {
  spec.config.split_k = 2;
  spec.config.reduction = Reduction::parallel;
  if (spec.uses_wgmma()) spec.config.stages = 0;
  return spec;
}

// Calls run<spec>(split_k), with a parallel split where K is too long for the config as it stands.
template <Config given, KernelSpec wanted, class Run> void split_if_long(i64 k, double sums, Run run) {
  constexpr bool integers = is_integer(wanted.inputs.a);
  if constexpr (integers || splits_long_floats(wanted.inputs, given)) {
    const i64 longest = integers ? most_integer_terms(wanted.inputs) : longest_slice_for(sums);
    if (k > longest) {
      const int slices = int(slices_no_longer_than(longest, k, wanted.config.tile.k));
      return run.template operator()<with_slices(wanted)>(std::max(slices, wanted.config.split_k));
    }
  }
  run.template operator()<wanted>(wanted.config.split_k);
}

template <KernelSpec wanted, class Epilogue, bool is_fallback> struct TemplateLauncher {
  const Epilogue& epilogue;
  const Epilogue& finish_epilogue;
  void* stream;
  bool aligned_output;

  static arch::TensorMap encode(const arch::TensorMapSpec& spec) { return make_tensor_map(spec); }
  [[nodiscard]] int multiprocessors() const { return target::multiprocessors(stream); }
  static constexpr KernelSpec spec(bool aligned) {
    KernelSpec spec = wanted;
    spec.aligned_output = aligned;
    return spec;
  }

  void launch(const LaunchShape& shape, const RepackArguments& arguments) const {
    launch_on<repack_kernel<wanted.inputs.bytes(), wanted.splits_floats()>>(stream, shape, arguments);
  }
  void launch(const LaunchShape& shape, const UnfoldArguments& arguments) const {
    if constexpr (wanted.uses_wgmma()) launch_on<unfold_kernel<wanted.inputs.bytes()>>(stream, shape, arguments);
  }
  void launch(const LaunchShape& shape, const ClearArguments& arguments) const {
    if constexpr (wanted.config.reduction == Reduction::serial || wanted.config.reduction == Reduction::stream_k)
      launch_on<clear_kernel<>>(stream, shape, arguments);
  }
  void launch(const LaunchShape& shape, const SplitKReduceArguments& arguments) const {
    launch_on<finish_kernel<TypeOf<wanted.inputs.sum()>, TypeOf<wanted.output>, Epilogue>>(stream, shape, arguments,
                                                                                           finish_epilogue);
  }
  template <class Arguments> void launch(const LaunchShape& shape, const Arguments& arguments) const {
    // Only a convolution's groups can leave sums that are not aligned.
    constexpr bool either =
        !wanted.leaves_sums() || (wanted.variant.conv.on && wanted.variant.conv.pass != ConvPass::wgrad);
    if (aligned_output || !either)
      multiply<true>(shape, arguments);
    else if constexpr (either)
      multiply<false>(shape, arguments);
  }

  template <bool aligned, class Arguments> void multiply(const LaunchShape& shape, const Arguments& arguments) const {
    using Spec = Flattened<kernel_for(spec(aligned))>;
    if constexpr (wanted.leaves_sums())
      launch_on<multiply_kernel<Spec, Arguments, Identity, is_fallback>>(stream, shape, arguments, Identity{});
    else
      launch_on<multiply_kernel<Spec, Arguments, Epilogue, is_fallback>>(stream, shape, arguments, epilogue);
  }
};

// Memory that goes back, in stream order, at the end of a scope.
class TemplateWorkspace {
 public:
  TemplateWorkspace(i64 bytes, void* stream)
      : stream_(stream), data_(bytes != 0 ? target::allocate(bytes, stream) : nullptr) {}
  TemplateWorkspace(const TemplateWorkspace&) = delete;
  TemplateWorkspace& operator=(const TemplateWorkspace&) = delete;
  ~TemplateWorkspace() {
    if (data_ != nullptr) target::release(data_, stream_);
  }

  [[nodiscard]] char* data() const { return static_cast<char*>(data_); }

 private:
  void *stream_, *data_;
};

}  // namespace estoc::detail

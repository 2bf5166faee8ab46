// The kernels of the header-only templates, and their launches.
#pragma once

#include <functional>

#include <estoc/arch/launch.hpp>
#include <estoc/epilogue/activations.hpp>
#include <estoc/kernel/gemv/kernel.hpp>
#include <estoc/kernel/hopper/kernel.hpp>
#include <estoc/kernel/multistage/kernel.hpp>
#include <estoc/kernel/utility/clear.hpp>
#include <estoc/kernel/utility/reduce_partials.hpp>
#include <estoc/kernel/utility/repack.hpp>
#include <estoc/kernel/utility/splitk_reduce.hpp>
#include <estoc/kernel/utility/unfold.hpp>
#include <estoc/launch/binder.hpp>
#include <estoc/launch/plan_launches.hpp>
#include <estoc/op/template_config.hpp>
#include <estoc/op/template_sinks.hpp>

namespace estoc::detail {

// Each pass of the compiler builds the kernel for its own GPU of the vendor's.
template <class FlatSpec> struct ThisPass {
  static constexpr KernelSpec for_target(KernelSpec spec, arch::Target target) {
    spec.target = target;
    return spec;
  }
  static constexpr KernelSpec spec = for_target(FlatSpec::value(), arch::target);
  static constexpr int threads = resources_of(spec).threads;
};

// A fallback is not compiled for the GPUs that have no use for it.
template <class FlatSpec, class Arguments, class Epilogue, bool is_fallback>
__global__ void __launch_bounds__(ThisPass<FlatSpec>::threads, 1)
    gemm_kernel(const __grid_constant__ Arguments arguments, const __grid_constant__ Epilogue epilogue) {
  if constexpr (!is_fallback || !always_has_wgmma) main_kernel<ThisPass<FlatSpec>::spec>(arguments, epilogue);
}

template <class Accumulator, class D, bool widens, class Epilogue>
__global__ void splitk_reduce_kernel(SplitKReduceArguments arguments, Epilogue epilogue) {
  splitk_reduce<Accumulator, D, Conditional<widens, i64, Accumulator>>(arguments, epilogue);
}

template <int element_bytes, bool splits_tf32x3, int rows> __global__ void repack_kernel(RepackArguments arguments) {
  repack<RepackSpec{element_bytes, splits_tf32x3, rows}>(arguments);
}

template <int element_bytes> __global__ void unfold_kernel(UnfoldArguments arguments) {
  unfold<element_bytes>(arguments);
}

template <class Real> __global__ void reduce_partials_kernel(const __grid_constant__ PartialsArguments arguments) {
  reduce_partials<Real>(arguments);
}

// A template only so that several translation units may define it.
template <class = void> __global__ void clear_kernel(ClearArguments arguments) { clear(arguments); }

// Whether the fallback must run in place of a config that needs wgmma. A kernel that traps would spoil the context.
template <Config given, GemmTraits traits, class Epilogue> bool needs_fallback() {
  if (target::runs_wgmma<std::tuple<Flattened<Config, given>, Flattened<GemmTraits, traits>, Epilogue>>()) return false;
  if (given.schedule != Schedule::automatic)
    raise<DeviceError>("config asks for the ", name_of(given.schedule),
                       " schedule, which needs a Hopper GPU and a build with -arch=sm_90a; leave the schedule out");
  return true;
}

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

// Where a template's kernels run.
struct TemplateStream {
  void* handle;
  int max_multiprocessors = 0;  // for a persistent kernel; 0 for all
  // If the plan is one launch with no workspace, this receives a function that makes that launch again.
  std::function<void()>* repeat = nullptr;

  [[nodiscard]] int multiprocessors() const {
    const int all = target::multiprocessors(handle);
    return max_multiprocessors > 0 ? std::min(all, max_multiprocessors) : all;
  }
};

// Which results a template is compiled for: those that take vector stores, the others, or both.
enum class Alignments { aligned, unaligned, both };

// Instantiates every kernel that a plan with these traits and this config can hold, and no other.
template <GemmTraits traits, Config config, class Epilogue, bool is_fallback, Alignments alignments>
class TemplateLauncher final : TensorMapEncoder {
 public:
  // The main kernel and splitk_reduce can index a convolution's result differently.
  TemplateLauncher(const Epilogue& main_epilogue, const Epilogue& reduce_epilogue, TemplateStream stream)
      : main_epilogue_(main_epilogue), reduce_epilogue_(reduce_epilogue), stream_(stream) {}

  // `split_k` may differ from the config's where both are above 1.
  template <class Binder> void run(const Problem& problem, const ProblemSignature& signature, int split_k) {
    Config split = config;
    split.split_k = split_k;
    const bool aligned =
        alignments != Alignments::unaligned && signature.traits.d.aligned && has_aligned_sinks<Epilogue>(problem);
    const TiledGemm tiled = make_tiled_gemm(signature, with_alignment(aligned), split);
    if (const char* reason = shape_refusal(signature, tiled))
      raise<ArgumentError>("config cannot serve this convolution: ", reason);
    const LaunchPlan plan = plan_launches(signature, tiled, {stream_.multiprocessors(), template_shared_limit});
    problem_ = &problem;
    plan_ = &plan;
    const TemplateWorkspace workspace(plan.workspace_bytes, stream_.handle);
    const Problem to_partials = in_workspace(problem, plan, workspace.data());
    sinks_.emplace(plan, to_partials, workspace.data(), static_cast<TensorMapEncoder&>(*this));
    const auto start_each = [&](const Launch& launch, const auto& arguments) { start(launch.shape, arguments); };
    run_launches(plan, Binder(plan, to_partials, workspace.data(), *this), start_each);
    if constexpr (HasOutputs<Epilogue>) run_last_launches(plan, problem, workspace.data(), start_each);
  }

 private:
  static constexpr GemmTraits with_alignment(bool aligned) {
    GemmTraits result = traits;
    result.d.aligned = aligned;
    return result;
  }

  static constexpr DType partial_type() {
    if constexpr (HasOutputs<Epilogue>) return Epilogue::partial_type(traits.accumulator());
    return DType::f32;
  }

  template <auto kernel> void launch(const LaunchShape& shape, const auto&... arguments) const {
    launch_on<kernel>(stream_.handle, shape, arguments...);
  }

  // As it is given to `kernel`, or with an empty spec to splitk_reduce.
  template <SinkPlace place, KernelSpec kernel> [[nodiscard]] auto bound(const Epilogue& epilogue) const {
    if constexpr (HasSources<Epilogue>)
      return fused<kernel>(epilogue, *problem_, *plan_,
                           std::make_index_sequence<std::tuple_size_v<typename Epilogue::SourceForms>>{});
    else
      return kernel_epilogue<place>(epilogue, *sinks_);
  }

  arch::TensorMap encode(const arch::TensorMapSpec& spec) override { return make_tensor_map(spec); }

  void start(const LaunchShape& /*shape*/, const ClearRestArguments& /*arguments*/) const {
  }  // templates have no groups
  void start(const LaunchShape& /*shape*/, const MergeFilterArguments& /*arguments*/) const {}  // and merge none
  void start(const LaunchShape& /*shape*/, const GatherArguments& /*arguments*/) const {}  // nor have quantized weights
  void start(const LaunchShape& /*shape*/, const QuantizeArguments& /*arguments*/) const {}   // or results
  void start(const LaunchShape& /*shape*/, const SymmetricArguments& /*arguments*/) const {}  // nor use symmetry
  void start(const LaunchShape& shape, const RepackArguments& arguments) const {
    if constexpr (traits.is_mixed())
      if (size_of((arguments.operand == 0 ? traits.a : traits.b).type) == 1)
        return start_repack<1, false>(shape, arguments);
    start_repack<traits.input_bytes(), needs_wgmma(config) && traits.math == Math::tf32x3>(shape, arguments);
  }
  template <int bytes, bool splits_tf32x3>
  void start_repack(const LaunchShape& shape, const RepackArguments& arguments) const {
    const RepackSpec& planned = plan_->copies[arguments.operand]->repack;
    if constexpr (!traits.conv.exists)
      if (planned == RepackSpec{bytes, splits_tf32x3, 16 / bytes})
        return launch<repack_kernel<bytes, splits_tf32x3, 16 / bytes>>(shape, arguments);
    if (planned != RepackSpec{bytes, splits_tf32x3})
      raise<ArgumentError>("a template cannot repack an operand with these strides; make it dense, or use the call");
    launch<repack_kernel<bytes, splits_tf32x3, 1>>(shape, arguments);
  }
  void start(const LaunchShape& shape, const UnfoldArguments& arguments) const {
    if constexpr (needs_wgmma(config)) launch<unfold_kernel<traits.input_bytes()>>(shape, arguments);
  }
  void start(const LaunchShape& shape, const ClearArguments& arguments) const {
    if constexpr (config.reduction == Reduction::serial || config.reduction == Reduction::stream_k)
      launch<clear_kernel<>>(shape, arguments);
  }
  void start(const LaunchShape& shape, const SplitKReduceArguments& arguments) const {
    auto epilogue = bound<SinkPlace{true, false, false, partial_type()}, KernelSpec{}>(reduce_epilogue_);
    constexpr bool widens = traits.accumulator() == DType::s32 && takes_i64<Epilogue>();
    launch<splitk_reduce_kernel<TypeOf<traits.accumulator()>, TypeOf<traits.d.type>, widens, decltype(epilogue)>>(
        shape, arguments, epilogue);
  }

  void start(const LaunchShape& shape, const PartialsArguments& arguments) const {
    launch<reduce_partials_kernel<TypeOf<partial_type()>>>(shape, arguments);
  }
  template <class Arguments> void start(const LaunchShape& shape, const Arguments& arguments) const {
    if constexpr (traits.conv.exists && traits.conv.pass == ConvPass::wgrad)  // whose partial sums are always aligned
      start_main<true>(shape, arguments);
    else if constexpr (alignments != Alignments::both)
      start_main<alignments == Alignments::aligned>(shape, arguments);
    else
      plan_->kernel.d.aligned ? start_main<true>(shape, arguments) : start_main<false>(shape, arguments);
  }

  template <bool aligned, class Arguments> void start_main(const LaunchShape& shape, const Arguments& arguments) const {
    using Spec = Flattened<KernelSpec, kernel_spec(with_alignment(aligned), config)>;
    if constexpr (writes_partial_sums(traits, config)) {
      launch<gemm_kernel<Spec, Arguments, Identity, is_fallback>>(shape, arguments, Identity{});
    } else {
      auto epilogue =
          bound<SinkPlace{false, Spec::value().swapped, aligned, partial_type()}, Spec::value()>(main_epilogue_);
      launch<gemm_kernel<Spec, Arguments, decltype(epilogue), is_fallback>>(shape, arguments, epilogue);
      if (stream_.repeat != nullptr && plan_->launches.size() == 1 && plan_->workspace_bytes == 0)
        *stream_.repeat = [stream = stream_.handle, shape, arguments, epilogue] {
          launch_on<gemm_kernel<Spec, Arguments, std::remove_const_t<decltype(epilogue)>, is_fallback>>(
              stream, shape, arguments, epilogue);
        };
    }
  }

  const Epilogue &main_epilogue_, &reduce_epilogue_;
  TemplateStream stream_;
  // During `run`.
  const Problem* problem_ = nullptr;
  const LaunchPlan* plan_ = nullptr;
  std::optional<SinkBinder> sinks_;
};

}  // namespace estoc::detail

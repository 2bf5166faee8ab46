#include "api/call.hpp"

#include <estoc/launch/signature_of.hpp>

#include "api/call_kind.hpp"
#include "api/gpu_launch.hpp"
#include "api/lowering.hpp"
#include "api/results.hpp"
#include "api/staged_call.hpp"
#include "api/tuning_file.hpp"
#include "api/validation.hpp"
#include "device/cpu/gemm.hpp"

namespace estoc {
namespace detail {
namespace {

bool is_accepted(const Config& config, const Problem& problem, arch::Target target) {
  try {
    return !ranked_candidates(request_for(problem, config, typical_hardware(target))).empty();
  } catch (const ArgumentError&) {
    return false;
  }
}

Problem f16_gemm(bool batch_invariant) {
  const void* aligned = reinterpret_cast<void*>(256);
  const Tensor by_rows(aligned, DType::f16, {64, 64}, {64, 1}), by_columns(aligned, DType::f16, {64, 64}, {1, 64});
  Problem problem = describe_gemm(by_rows, by_columns, nullptr, by_rows, "d");
  problem.batch_invariant = batch_invariant;
  return problem;
}

// The CPU ignores a config, but refuses one that no GPU would accept, either for this problem or for a plain f16 GEMM.
void check_config_on_cpu(const Config& config, const Problem& problem) {
  using enum arch::Target;
  thread_local std::pair<Config, bool>
      last_accepted;  // a loop repeats its config, and ranking takes longer than a call
  const std::pair asked(config, problem.batch_invariant);
  if (!problem.conv() && (asked == last_accepted || is_accepted(config, f16_gemm(problem.batch_invariant), sm90))) {
    last_accepted = asked;
    return;
  }
  if (problem.conv() && !problem.empty() && is_accepted(config, problem, sm80)) return;
  if (problem.empty() || is_accepted(config, problem, gfx942)) return;
  ranked_candidates(request_for(problem, config, typical_hardware(sm90)));
}

void check_device(const Config& config, const Problem& problem, const Device& device) {
  if (device.kind == Device::Kind::cpu) {
    if (config != Config{}) check_config_on_cpu(config, problem);
    return;
  }
  check_capability(device);
  check_gpu_extents(problem);
}

bool launches_kernels(const CheckedCall& call) {
  return !call.problem.empty() && call.placement.device.kind != Device::Kind::cpu;
}

std::vector<KernelKey> kernels_on(Gpu& gpu, const Problem& problem, const Config& config) {
  return kernels_of(decide(problem, config, gpu.hardware(), tuning_for(gpu)).plan, problem.epilogue);
}

// A reduction over no columns, in just the rows that the groups or `out_rows` reach. One column of `value` gives that.
void fill_reached_rows(const GemmCall& call, const CallShape& shape, TracedResult result, double value, void* stream) {
  const DType type = result.array.dtype == DType::f64 ? DType::f64 : DType::f32;
  const auto empty = [&](const Dims& dims) { return Tensor(nullptr, type, dims, dims, result.array.location); };
  const bool has_groups = shape.ragged == Ragged::m;
  result.steps[0] = result.steps[1] = 0;
  result.split = Split::none;
  const TracedEpilogue constant{{{Operation::number}}, {value}, {}, {result}};
  GemmCall one_column{.a = empty(shape.result),
                      .b = empty(has_groups ? Dims{product(shape.batch), 0, 1} : Dims{0, 1}),
                      .device = call.device,
                      .traced = &constant};
  one_column.out_rows = call.out_rows;
  if (has_groups) one_column.offsets = call.offsets;
  run_call(one_column, stream, {result.name.c_str()});
}

// An empty product can leave elements to write: reductions of nothing, and new results that no row reaches. Each is the
// epilogue of a product with no K.
void fill_without_product(const GemmCall& call, const CallKind& kind, const CallShape& shape, void* stream) {
  const auto fill = [&](const Tensor& array, double value) {
    if (product(array.shape) == 0) return;
    Tensor a(nullptr, array.dtype == DType::f64 ? DType::f64 : DType::f32, array.shape, array.strides, array.location);
    a.shape.push_back(0);
    a.strides.push_back(0);
    const TracedEpilogue constant{{{Operation::number}}, {value}, {}, {{.name = kind.d_name, .array = array}}};
    run_call({.a = a, .b = {nullptr, a.dtype, {0}, {0}, a.location}, .device = call.device, .traced = &constant},
             stream, {kind.d_name});
  };
  const std::vector<TracedResult> results = results_of(call, kind);
  if (results.empty() && kind.d_is_new) fill(call.d, 0);
  for (const TracedResult& result : results) {
    double value = 0;
    with_reduction(result.kind, [&]<SinkKind reduction>() { value = identity_of<reduction, double>(); });
    const bool skips_rows = (call.out_rows || shape.ragged == Ragged::m) && row_axis(result, call, shape);
    const bool has_rows = product(shape.batch) != 0 && from_end(shape.result, has_columns(call) ? 1 : 0, 0) != 0;
    if (skips_rows && has_rows && product(result.array.shape) != 0)
      fill_reached_rows(call, shape, result, value, stream);
    else if (result.is_new || (is_reduction(result.kind) && !skips_rows))
      fill(result.array, skips_rows ? 0 : value);
  }
}

}  // namespace

Dims result_shape_of(const GemmCall& call, const CallKind& kind) { return shape_of(call, kind).result; }

std::vector<Dims> result_shapes_of(const GemmCall& call, const CallKind& kind) {
  const CallShape shape = shape_of(call, kind);
  std::vector<Dims> shapes;
  shapes.reserve(call.traced->results.size());
  for (const TracedResult& result : call.traced->results) shapes.push_back(shape_of(result, call, shape));
  return shapes;
}

CheckedCall check_call(const GemmCall& call, std::string_view device_name, const CallKind& kind) {
  const CallShape shape = validated(call, kind);
  const Placement placement = place(call, device_name, kind);
  CheckedCall checked{shape, placement,
                      placement.copies_host_arrays
                          ? staged_problem(call, kind, shape)
                          : lowered(call, kind, shape, placement.device.kind != Device::Kind::cpu)};
  check_device(call.config, checked.problem, checked.placement.device);
  return checked;
}

void run_call(const GemmCall& call, void* stream, const CallKind& kind, SharedRepacks* shared) {
  const CheckedCall checked = check_call(call, call.device, kind);
  const Problem& problem = checked.problem;
  check_overlap(call, kind);
  const bool on_cpu = checked.placement.device.kind == Device::Kind::cpu;
  if (on_cpu || checked.placement.copies_host_arrays) check_host_indices(call, problem);
  if (problem.empty()) return fill_without_product(call, kind, checked.shape, stream);
  if (on_cpu) return cpu::gemm(problem);
  Gpu& gpu = checked.placement.device.gpu();
  const auto work = [&] {
    const Decision decision = decide(problem, call.config, gpu.hardware(), tuning_for(gpu));
    if (!checked.placement.copies_host_arrays)
      return run_on_gpu(gpu, problem, decision.plan, call.allocate_workspace, stream, shared);
    gpu.check_may_wait(stream);
    const StagedCall staged(gpu, call, kind, checked.shape, stream);
    run_on_gpu(gpu, staged.problem(), decision.plan, {}, stream);
    staged.download();
  };
  gpu.activate(stream, std::cref(work));
}

std::vector<KernelSource> sources_of_call(const GemmCall& call, bool load, const CallKind& kind) {
  const CheckedCall checked = check_call(call, call.device, kind);
  std::vector<KernelSource> sources;
  if (!launches_kernels(checked)) return sources;
  Gpu& gpu = checked.placement.device.gpu();
  for (const KernelKey& key : kernels_on(gpu, checked.problem, call.config)) {
    sources.push_back(source_of(key));
    if (load) gpu.activate(nullptr, [&] { gpu.kernel(key); });
  }
  return sources;
}

std::vector<MissingKernel> missing_kernels(const GemmCall& call, void* stream, const CallKind& kind) {
  const CheckedCall checked = check_call(call, call.device, kind);
  std::vector<MissingKernel> missing;
  if (!launches_kernels(checked)) return missing;
  Gpu& gpu = checked.placement.device.gpu();
  gpu.activate(stream, [&] {
    if (gpu.is_capturing(stream)) return;
    for (KernelKey& key : kernels_on(gpu, checked.problem, call.config))
      if (!gpu.is_compiled(key)) missing.push_back({checked.placement.device, std::move(key)});
  });
  return missing;
}

}  // namespace detail

void gemm(const GemmCall& call, void* stream) { detail::run_call(call, stream, {"d"}); }

void conv(const ConvCall& call, void* stream) {
  detail::run_call(detail::common_part(call), stream, detail::kind_of(call, "d"));
}

void conv_transpose(const ConvCall& call, void* stream) {
  detail::run_call(detail::common_part(call), stream, detail::kind_of(call, "d", true));
}

void conv2d(const Conv2dCall& call, void* stream) {
  detail::run_call(detail::common_part(call), stream, detail::kind_of(call, "d"));
}

}  // namespace estoc

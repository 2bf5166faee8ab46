#include "host/call.hpp"

#include "cpu/gemm.hpp"
#include "host/gpu_gemm.hpp"
#include "host/staging.hpp"
#include "plan/simplify.hpp"

namespace estoc {
namespace detail {
namespace {

bool is_one_of(DType type, std::initializer_list<DType> types) { return std::ranges::count(types, type) != 0; }

void check_input_type(const char* name, DType type) {
  using enum DType;
  if (is_one_of(type, {f16, bf16, f32, f64, s8, u8})) return;
  raise<DTypeError>(name, " is ", name_of(type), ", but must be f16, bf16, f32, f64, s8 or u8; ",
                    type == tf32 ? "pass it as f32, and set math to tf32" : "convert it to one of them");
}

void check_types(const GemmProblem& problem, const char* d_name) {
  using enum DType;
  check_input_type("a", problem.a.dtype);
  check_input_type("b", problem.b.dtype);
  const DType input = problem.a.dtype, addend = problem.c.dtype, output = problem.d.dtype;
  const auto takes = [&](DType type) {
    return is_one_of(type, {f16, bf16, f32}) || (type == f64 && input == f64) ||
           (is_integer(input) && is_one_of(type, {s32, s8, u8}));
  };
  const char* taken = is_integer(input) ? "s32, s8, u8, f16, bf16 or f32"
                      : input == f64    ? "f64 or f32"
                                        : "f16, bf16 or f32";
  if (!takes(output) || (input == f64 && size_of(output) < 4))
    raise<DTypeError>(d_name, " is ", name_of(output), ", but ", name_of(input), " inputs give ", taken,
                      "; choose one of those");
  if (problem.beta != 0 && !takes(addend))
    raise<DTypeError>("c is ", name_of(addend), ", but sums of ", name_of(input), " inputs are ",
                      name_of(sum_type(input)), "; convert c to ", taken);
}

void check_math(Math math, DType input) {
  if (math < Math::exact || math > Math::tf32x3)
    raise<ArgumentError>("math is ", int(math), ", but must be Math::exact, Math::tf32 or Math::tf32x3");
  if (math != Math::exact && input != DType::f32)
    raise<ArgumentError>("math is ", name_of(math), ", which is for f32 inputs, but a is ", name_of(input),
                         "; leave math out");
}

bool is_taken(const Config& config, const GemmProblem& problem, int capability) {
  try {
    return !ranked_candidates(request_for(problem, config, typical_hardware(capability))).empty();
  } catch (const ArgumentError&) {
    return false;
  }
}

// The CPU has no use for a config, but refuses one that no GPU would take, for this product or for a plain one of f16.
void check_config_on_cpu(const Config& config, const GemmProblem& problem) {
  const void* aligned = reinterpret_cast<void*>(256);
  const Tensor by_rows(aligned, DType::f16, {64, 64}, {64, 1}), by_columns(aligned, DType::f16, {64, 64}, {1, 64});
  if (is_taken(config, describe_gemm(by_rows, by_columns, nullptr, by_rows, 1, 0, "d"), 90)) return;
  if (problem.empty() || is_taken(config, problem, gfx942_capability)) return;
  ranked_candidates(request_for(problem, config, typical_hardware(90)));
}

void check_device(const GemmCall& call, const GemmProblem& problem, const Device& device) {
  if (device.kind == Device::Kind::cpu) {
    if (call.config != Config{}) check_config_on_cpu(call.config, problem);
    return;
  }
  if (const int capability = device.gpu().hardware().capability; capability < 80)
    raise<DeviceError>(device.name(), " is sm_", capability,
                       ", but the kernels need sm_80 or later; use host arrays on the device cpu");
  check_gpu_extents(problem);
}

GemmProblem with_addresses(const GemmProblem& host, const Tensor& a, const Tensor& b, const Tensor* c,
                           const Tensor& d) {
  GemmProblem problem = describe_gemm(a, b, c, d, host.alpha, host.beta, "d");
  problem.math = host.math;
  return simplified(problem);
}

// As planning must see the copies of host arrays: their strides and alignment, but no memory.
GemmProblem as_staged(const GemmCall& call, const GemmProblem& host) {
  const auto form = [](const Tensor& tensor) {
    Tensor staged = staged_form(tensor);
    staged.data = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(staged.data) + 256);
    return staged;
  };
  const Tensor c = call.c ? form(*call.c) : Tensor{};
  return with_addresses(host, form(call.a), form(call.b), call.c ? &c : nullptr, form(call.d));
}

void run_staged(Gpu& gpu, const GemmCall& call, const GemmProblem& host, const Decision& decision, void* stream) {
  const StagedTensor a(gpu, call.a, stream), b(gpu, call.b, stream), d(gpu, call.d, stream);
  std::optional<StagedTensor> read_c;
  if (host.beta != 0 && call.c) read_c.emplace(gpu, *call.c, stream).upload();
  a.upload();
  b.upload();
  d.guard_gaps();
  const std::optional<Tensor> c = read_c ? read_c->on_gpu() : call.c;
  run_on_gpu(gpu, with_addresses(host, a.on_gpu(), b.on_gpu(), c ? &*c : nullptr, d.on_gpu()), decision, {}, stream);
  d.download();
}

}  // namespace

CheckedCall check_call(const GemmCall& call, const char* d_name) {
  const Tensor* c = call.c ? &*call.c : nullptr;
  GemmProblem given =
      describe_gemm(call.a, call.b, c, call.d, call.alpha, call.beta.value_or(c != nullptr ? 1 : 0), d_name);
  given.math = call.math;
  check_types(given, d_name);
  check_math(call.math, given.a.dtype);
  const Placement placement = place(call, d_name);
  const CheckedCall checked{placement, placement.staged ? as_staged(call, given) : simplified(given)};
  check_device(call, checked.problem, placement.device);
  return checked;
}

void run_call(const GemmCall& call, void* stream, const char* d_name) {
  const CheckedCall checked = check_call(call, d_name);
  const GemmProblem& problem = checked.problem;
  check_overlap(call.a, call.b, problem.beta != 0 && call.c ? &*call.c : nullptr, call.d, d_name);
  if (problem.empty()) return;
  if (checked.placement.device.kind == Device::Kind::cpu) return cpu::gemm(problem);
  Gpu& gpu = checked.placement.device.gpu();
  const Decision decision = decide(problem, call.config, gpu.hardware());
  const auto work = [&] {
    if (checked.placement.staged)
      run_staged(gpu, call, problem, decision, stream);
    else
      run_on_gpu(gpu, problem, decision, call.allocate_workspace, stream);
  };
  gpu.activate(std::cref(work));
}

std::vector<KernelSource> sources_of_call(const GemmCall& call, bool load, const char* d_name) {
  const CheckedCall checked = check_call(call, d_name);
  std::vector<KernelSource> sources;
  if (checked.problem.empty() || checked.placement.device.kind == Device::Kind::cpu) return sources;
  Gpu& gpu = checked.placement.device.gpu();
  for (const KernelKey& key : kernels_of(decide(checked.problem, call.config, gpu.hardware()), checked.problem)) {
    sources.push_back(source_of(key));
    if (load) gpu.activate([&] { gpu.kernel(key); });
  }
  return sources;
}

}  // namespace detail

void gemm(const GemmCall& call, void* stream) { detail::run_call(call, stream, "d"); }

}  // namespace estoc

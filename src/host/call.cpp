#include "host/call.hpp"

#include "cpu/gemm.hpp"
#include "host/gpu_gemm.hpp"
#include "host/staging.hpp"
#include "plan/simplify.hpp"

namespace estoc {
namespace detail {
namespace {

void check_types(const GemmProblem& problem, const Device& device, const char* d_name) {
  const DType input = problem.a.dtype, output = problem.d.dtype;
  if (input == DType::f64 ? size_of(output) < 4 : output == DType::f64)
    raise<DTypeError>(d_name, " is ", name_of(output), ", but ", name_of(input), " inputs give ",
                      input == DType::f64 ? "f64 or f32" : "f16, bf16 or f32", "; choose one of those");
  if (problem.beta != 0 && problem.c.dtype == DType::f64 && input != DType::f64)
    raise<DTypeError>("c is f64, but sums of ", name_of(input), " inputs are f32; convert c to f32");
  if (device.kind != Device::Kind::cpu && size_of(input) != 2)
    raise<DTypeError>("a and b are ", name_of(input), ", but ", device.name(),
                      " multiplies f16 and bf16; convert them, or use host arrays on the device cpu");
}

void check_device(const GemmCall& call, const GemmProblem& problem, const Device& device) {
  if (device.kind == Device::Kind::cpu) {
    // The CPU has no use for a config, but refuses one that no GPU would take either.
    const KernelSpec plainest{call.config,          DType::f16,        DType::f16, Layout::row_major,
                              Layout::column_major, Layout::row_major, true,       true};
    if (call.config != Config{}) ranked_candidates({typical_hardware(90), 1, 1, 1, 1, plainest, 0});
    return;
  }
  if (const int capability = device.gpu().hardware().capability; capability < 80)
    raise<DeviceError>(device.name(), " is sm_", capability,
                       ", but the kernels need sm_80 or later; use host arrays on the device cpu");
  check_gpu_extents(problem);
}

GemmProblem with_addresses(const GemmProblem& host, const Tensor& a, const Tensor& b, const Tensor* c,
                           const Tensor& d) {
  return simplified(describe_gemm(a, b, c, d, host.alpha, host.beta, "d"));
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
  const GemmProblem given =
      describe_gemm(call.a, call.b, c, call.d, call.alpha, call.beta.value_or(c != nullptr ? 1 : 0), d_name);
  const Placement placement = place(call, d_name);
  const CheckedCall checked{placement, placement.staged ? as_staged(call, given) : simplified(given)};
  check_types(given, placement.device, d_name);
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

// estoc's kernels for aten's operators, which _native.py compiles against the user's PyTorch. They are boxed, so a call
// that estoc does not take reaches the kernel that they replace with its stack untouched.
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "convolutions.hpp"
#include "grouped_products.hpp"
#include "report.hpp"

namespace estoc::aten {
namespace {

using Serve = Reason (*)(Attempt&);

struct Operator {
  const char* name;
  Serve serve;
  bool has_overloads = true;  // a convolution's overloads all call the plain one
};

// `convolution` calls `_convolution`, which is the one that torch.jit.trace must see.
constexpr Operator operators[] = {{"mm", product<2, 2>},
                                  {"addmm", product<2, 2>},
                                  {"addmm_", product<2, 2>},
                                  {"_addmm_activation", product<2, 2>},
                                  {"bmm", product<3, 3>},
                                  {"baddbmm", product<3, 3>},
                                  {"baddbmm_", product<3, 3>},
                                  {"mv", product<2, 1>},
                                  {"addmv", product<2, 1>},
                                  {"addmv_", product<2, 1>},
                                  {"_int_mm", integer_product},
                                  {"_scaled_mm", scaled_product},
                                  {"_scaled_mm_v2", scaled_product},
                                  {"_grouped_mm", grouped_product},
                                  {"_scaled_grouped_mm", scaled_grouped_product},
                                  {"_scaled_grouped_mm_v2", scaled_grouped_product},
                                  {"_convolution", convolution, false},
                                  {"convolution_backward", convolution_backward, false}};

// Neither is destroyed, since PyTorch's threads and its dispatcher may outlive this library's statics.
Report& report = *new Report;
std::unique_ptr<torch::Library>* const libraries = new std::unique_ptr<torch::Library>[2];

// PyTorch's kernels call one another, and a call that was left to PyTorch must not come back to estoc.
thread_local bool is_in_pytorch = false;

Reason check_tensors(const Arguments& arguments, at::Device device) {
  const auto is_taken = [&](const Tensor& tensor) {
    return !tensor.defined() || (tensor.device() == device && is_plain(tensor));
  };
  for (const c10::IValue& value : arguments.all())
    if (value.isTensor() ? !is_taken(value.toTensor())
                         : value.isTensorList() && !std::ranges::all_of(value.toTensorVector(), is_taken))
      return "a tensor that is not plain strided memory, such as a negated view or a subclass";
  return arguments.are_all_known() ? nullptr : "an argument that estoc does not take, such as scale_result";
}

// It holds a reference to itself while it runs, since another thread may call `disable`.
class Kernel : public c10::OperatorKernel {
 protected:
  [[nodiscard]] auto kept_alive() { return c10::intrusive_ptr<c10::OperatorKernel>::reclaim_copy(this); }
};

class Override final : public Kernel {
 public:
  Override(const c10::OperatorHandle& handle, c10::DispatchKey key, Serve serve, const Settings& settings)
      : signature_(handle.schema()),
        original_(handle.getComputedKernelForDispatchKey(key)),
        serve_(serve),
        settings_(settings) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, c10::Stack* stack) {
    const auto self = kept_alive();
    if (is_in_pytorch) return original_.callBoxed(handle, keys, stack);
    const Arguments arguments(signature_, *stack);
    if (!arguments.has(Role::a) || !arguments.has(Role::b)) return original_.callBoxed(handle, keys, stack);
    const Flops flops(arguments);
    const Reason reason = try_estoc(arguments, *stack);
    if (reason != nullptr) {
      is_in_pytorch = true;
      const auto leave = c10::make_scope_exit([] { is_in_pytorch = false; });
      original_.callBoxed(handle, keys, stack);
    }
    if (reason != reasons::deferred) report.add(reason != nullptr ? reason : "", flops.with(stack->back()));
  }

 private:
  Reason try_estoc(const Arguments& arguments, c10::Stack& stack) const {
    const at::Device device = arguments.tensor(Role::a).device();
    if (const Reason reason = check_tensors(arguments, device)) return reason;
    const c10::DeviceGuard guard(device);
    Attempt attempt(arguments, device, settings_);
    if (const Reason reason = serve_(attempt)) return reason;
    torch::jit::drop(stack, signature_.count);
    for (Tensor& result : attempt.results) stack.emplace_back(std::move(result));
    return nullptr;
  }

  Signature signature_;
  c10::SafeKernelFunction original_;
  Serve serve_;
  Settings settings_;
};

// `linear` adds its bias within the product if its input is contiguous, and otherwise after a rounding. A transposed or
// sliced batch is contiguous only when it holds one request, so the bits would depend on the batch.
class ContiguousLinear final : public Kernel {
 public:
  explicit ContiguousLinear(c10::SafeKernelFunction original) : original_(std::move(original)) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, c10::Stack* stack) {
    const auto self = kept_alive();
    c10::IValue& input = stack->end()[-3];
    if (const Tensor& x = input.toTensor(); stack->back().isTensor() && x.defined() && is_plain(x) && x.dim() > 2)
      input = x.contiguous();
    original_.callBoxed(handle, keys, stack);
  }

 private:
  c10::SafeKernelFunction original_;
};

template <class Functor, class... Parts>
void add_kernel(torch::Library& library, const char* name, c10::DispatchKey key, Parts&&... parts) {
  auto functor = std::make_unique<Functor>(std::forward<Parts>(parts)...);
  library.impl(name, torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(functor))));
}

void add_kernels(torch::Library& library, bool on_cuda, const Settings& settings) {
  using enum c10::DispatchKey;
  const c10::DispatchKey key = on_cuda ? CUDA : CPU, autograd_key = on_cuda ? AutogradCUDA : AutogradCPU;
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const auto& [name, serve, has_overloads] : operators)
    for (const std::string overload : {"", "out", "dtype", "dtype_out"}) {
      const auto handle = dispatcher.findSchema({std::string("aten::") + name, overload});
      if (!handle || !handle->hasComputedKernelForDispatchKey(key) || (!has_overloads && !overload.empty())) continue;
      const std::string full_name = overload.empty() ? name : name + ('.' + overload);
      add_kernel<Override>(library, full_name.c_str(), key, *handle, key, serve, settings);
    }
  if (!settings.batch_invariant) return;
  const c10::OperatorHandle linear = dispatcher.findSchemaOrThrow("aten::linear", "");
  for (const c10::DispatchKey each : {autograd_key, key})
    add_kernel<ContiguousLinear>(library, "linear", each, linear.getComputedKernelForDispatchKey(each));
}

std::optional<bridge::Math> math_named(const char* name) {
  if (name == nullptr) return {};
  const std::string_view word = name;
  return word == "tf32" ? bridge::Math::tf32 : word == "tf32x3" ? bridge::Math::tf32x3 : bridge::Math::exact;
}

// PyTorch warns of a kernel that replaces another.
struct Silence final : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace
}  // namespace estoc::aten

#pragma GCC visibility push(default)
extern "C" {

using namespace estoc;

void estoc_disable(bool on_cuda) { aten::libraries[int(on_cuda)].reset(); }

// `math` is "exact", "tf32", "tf32x3", or null to follow PyTorch's switches. Returns null, or what went wrong.
const char* estoc_enable(bool on_cuda, bridge::Run run, const char* math, bool batch_invariant) {
  static std::string failure;
  estoc_disable(on_cuda);
  try {
    aten::Silence silence;
    const c10::WarningUtils::WarningHandlerGuard guard(&silence);
    auto library = std::make_unique<torch::Library>(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
    aten::add_kernels(*library, on_cuda, {run, aten::math_named(math), batch_invariant});
    aten::libraries[int(on_cuda)] = std::move(library);
    return nullptr;
  } catch (const std::exception& error) {
    return (failure = error.what()).c_str();
  }
}

void estoc_clear_report() { aten::report.clear(); }
void estoc_read_report(aten::Report::Visit visit) { aten::report.for_each(visit); }
}
#pragma GCC visibility pop

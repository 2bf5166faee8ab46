// estoc._core. python/estoc/_core.pyi describes it.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>

#include <estoc/estoc.hpp>

#include "api/call.hpp"
#include "api/lowering.hpp"
#include "aten_calls.hpp"
#include "convolution.hpp"
#include "cost_model.hpp"
#include "deferral.hpp"
#include "device/cpu/instruction_set.hpp"
#include "device/cpu/thread_pool.hpp"
#include "device/cuda/device.hpp"
#include "fusion.hpp"
#include "jit/cache.hpp"
#include "jit/cancellable.hpp"
#include "jit/host_compiler.hpp"
#include "jit/nvrtc.hpp"
#include "preparation.hpp"
#include "support/interrupt.hpp"
#include "torch_calls.hpp"
#include "view.hpp"
#include "workspace.hpp"

namespace estoc::python {
namespace {

using namespace nb::literals;
using detail::CallKind, detail::common_part, detail::kind_of;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

constexpr const char* result_name = "out";

void* as_pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

ConfigFields fields_of(const Config& config) { return std::bit_cast<ConfigFields>(config); }

template <class Call>
Call make_call(const View& a, const View& b, const View* c, const View& d, double alpha, std::optional<double> beta,
               const std::optional<ConfigFields>& config, std::string_view device, int math, const Fusion* fusion,
               bool batch_invariant) {
  if (!d.writable)
    detail::raise<ArgumentError>(result_name, " is read-only; pass an array that may be written, or leave it out");
  Call call{.a = a.tensor, .b = b.tensor, .c = tensor_of(c), .d = d.tensor, .alpha = alpha, .beta = beta};
  call.config = std::bit_cast<Config>(config.value_or(ConfigFields{}));
  call.device = device;
  call.math = Math(math);
  call.batch_invariant = batch_invariant;
  if (fusion != nullptr) fusion->add_to(call);
  return call;
}

// Binds body(call, kind, extra...) as a function of the arguments of make_call, with the extra ones before `math`.
// With a geometry the call is a convolution.
template <class... Extra, class Body, class... Names>
void def_call(nb::module_& module, const char* name, Body body, Names... names) {
  module.def(
      name,
      [body](const View& a, const View& b, const View* c, const View& d, double alpha, std::optional<double> beta,
             const std::optional<ConfigFields>& config, std::string_view device, Extra... extra, int math,
             const Fusion* fusion, const std::optional<Geometry>& geometry, bool batch_invariant) {
        if (!geometry) {
          auto product = make_call<GemmCall>(a, b, c, d, alpha, beta, config, device, math, fusion, batch_invariant);
          return body(product, {.d_name = result_name, .d_is_new = fusion != nullptr && fusion->d_is_new}, extra...);
        }
        auto convolution =
            make_call<Conv2dCall>(a, b, c, d, alpha, beta, config, device, math, fusion, batch_invariant);
        set_geometry(convolution, *geometry);
        GemmCall common = common_part(convolution);
        return body(common, kind_of(convolution, result_name), extra...);
      },
      "a"_a, "b"_a, "c"_a.none(), "d"_a, "alpha"_a, "beta"_a.none(), "config"_a.none(), "device"_a, names...,
      "math"_a = 0, "fusion"_a = nb::none(), "geometry"_a = nb::none(), "batch_invariant"_a = false);
}

constexpr auto run = [](GemmCall& call, const CallKind& kind, std::uintptr_t stream, nb::handle allocate) {
  Workspace workspace(allocate);
  workspace.supply(call);
  const nb::gil_scoped_release unlocked;
  detail::run_call(call, as_pointer(stream), kind);
};

void gemm_list(const std::vector<std::array<nb::handle, 4>>& problems, double alpha, std::optional<double> beta,
               const std::optional<ConfigFields>& config, std::string_view device, std::uintptr_t stream,
               nb::handle allocate, int math, const Fusion& fusion, bool batch_invariant) {
  Workspace workspace(allocate);
  std::vector<GemmCall> calls;
  calls.reserve(problems.size());
  const auto view = [](nb::handle given) { return given.is_none() ? nullptr : &nb::cast<const View&>(given); };
  for (const auto& [a, b, c, d] : problems) {
    calls.push_back(make_call<GemmCall>(*view(a), *view(b), view(c), *view(d), alpha, beta, config, device, math,
                                        &fusion, batch_invariant));
    workspace.supply(calls.back());
  }
  const nb::gil_scoped_release unlocked;
  detail::run_calls(calls, as_pointer(stream), result_name);
}

nb::tuple result_shape(const View& a, const View& b, const View* c, const Fusion* fusion) {
  if (fusion == nullptr)
    return new_result_shape(
        detail::result_shape(a.tensor.shape, b.tensor.shape, c != nullptr ? &c->tensor.shape : nullptr));
  GemmCall call{.a = a.tensor, .b = b.tensor, .c = tensor_of(c)};
  fusion->add_to(call);
  return new_result_shape(detail::result_shape_of(call, {result_name}));
}

constexpr auto explain = [](const GemmCall& call, const CallKind& kind) {
  const Explanation explanation = detail::explain_call(call, kind);
  nb::list candidates;
  for (const auto& [config, predicted_us] : explanation.candidates)
    candidates.append(nb::make_tuple(fields_of(config), predicted_us));
  return nb::make_tuple(explanation.device, fields_of(explanation.config), explanation.kernels,
                        explanation.workspace_bytes, candidates, explanation.text, explanation.tuned);
};

constexpr auto sources = [](const GemmCall& call, const CallKind& kind, bool load) {
  const nb::gil_scoped_release unlocked;
  std::vector<std::pair<std::string, std::string>> named;
  for (const auto& [name, code] : detail::sources_of_call(call, load, kind)) named.emplace_back(name, code);
  return named;
};

constexpr auto problem = [](const GemmCall& call, CallKind kind) {
  kind.d_is_new = true;  // such a call needs all the kernels of one with `out`, and more
  return Problem{detail::lowered(call, kind), call.config};
};

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto set = [](const char* kind, const Error& error) {
    const std::string_view message = error.what();  // it may quote a compiler or a path, in any encoding
    const nb::object words = nb::steal(PyUnicode_DecodeUTF8(message.data(), Py_ssize_t(message.size()), "replace"));
    PyErr_SetObject(nb::module_::import_("estoc._errors").attr(kind).ptr(), words.ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const ArgumentError& error) {
    set("ArgumentError", error);
  } catch (const DTypeError& error) {
    set("DTypeError", error);
  } catch (const DeviceError& error) {
    set("DeviceError", error);
  } catch (const CompileError& error) {
    set("CompileError", error);
  } catch (const KernelError& error) {
    set("KernelError", error);
  }
}

// Python runs signal handlers in the main thread alone, so no other thread need wait for its lock.
void run_signal_handlers() {
  if (syscall(SYS_gettid) != getpid()) return;
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_devices(nb::module_& module) {
  using namespace detail;
  module.def("resolve_device", [](std::string_view name) { return device_for_host_arrays(name).name(); });
  module.def("hardware", [](std::string_view name) {
    const Hardware hardware = device_for_host_arrays(name).gpu().hardware();
    return nb::make_tuple(hardware.capability, hardware.multiprocessors, hardware.bytes_per_us);
  });
  module.def("gpu_count", cuda_gpu_count);
  module.def("gpu_identity", cuda_gpu_identity);
  module.def("driver_version", cuda_driver_version);
  module.def(
      "synchronize", [](int ordinal, std::uintptr_t stream) { cuda_synchronize(ordinal, as_pointer(stream)); },
      Unlocked());
  module.def("cpu", [] { return std::pair(cpu::name_of(cpu::best_instruction_set()), cpu::thread_count()); });
  module.def("emulator_options", [] {
    const EmulatorOptions options = emulator_options();
    return nb::make_tuple(options.multiprocessors, options.seed, options.schedules);
  });
  module.def("set_emulator_options", [](int multiprocessors, int seed, int schedules) {
    set_emulator_options({multiprocessors, seed, schedules});
  });
}

void bind_compilers(nb::module_& module) {
  using namespace detail;
  module.def("suggest_nvrtc", suggest_nvrtc);
  module.def("nvrtc_version", nvrtc_version);
  module.def("check_nvrtc_for_driver", check_nvrtc_for_driver);
  module.def("host_compiler_version", host_compiler_version);
  module.def("cache_directory", [] { return cache_directory().string(); });
  module.def("cache_limit_mib", cache_limit_mib);
  module.def(
      "compiler_log",
      [](const std::string& name, const std::string& code, int capability) {
        return compile_cubin({name, code}, capability).log;
      },
      Unlocked());
  module.def(
      "cached_cubin_size",
      [](const std::string& name, const std::string& code, int capability) {
        return cached_cubin({name, code}, capability).size();
      },
      Unlocked());
}

}  // namespace
}  // namespace estoc::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace estoc::python;
  nb::register_exception_translator(translate);
  estoc::detail::interrupt_handler = run_signal_handlers;
  Py_AtExit(estoc::detail::wait_for_cancelled_work);
  bind_view(module);
  bind_fusion(module);
  bind_convolution(module);
  bind_devices(module);
  bind_compilers(module);
  bind_preparation(module);
  bind_cost_model(module);
  bind_torch_calls(module);
  bind_aten_calls(module);
  bind_deferral(module);
  module.def("result_shape", result_shape, "a"_a, "b"_a, "c"_a.none(), "fusion"_a = nb::none());
  def_call<std::uintptr_t, nb::handle>(module, "run", run, "stream"_a, "allocate"_a.none());
  module.def("gemm_list", gemm_list, "problems"_a, "alpha"_a, "beta"_a.none(), "config"_a.none(), "device"_a,
             "stream"_a, "allocate"_a.none(), "math"_a, "fusion"_a, "batch_invariant"_a);
  def_call<>(module, "explain", explain);
  def_call<>(module, "problem", problem);
  def_call<bool>(module, "sources", sources, "load"_a);
}

// estoc._core. python/estoc/_core.pyi describes it.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ahead_of_time.hpp"
#include "aten_calls.hpp"
#include "call.hpp"
#include "convolution.hpp"
#include "cost_model.hpp"
#include "deferral.hpp"
#include "device/cuda/device.hpp"
#include "devices.hpp"
#include "driver_stream.hpp"
#include "jit/cache.hpp"
#include "jit/cancellable.hpp"
#include "jit/host_compiler.hpp"
#include "jit/nvrtc.hpp"
#include "names.hpp"
#include "quantization.hpp"
#include "routing.hpp"
#include "support/interrupt.hpp"
#include "torch_calls.hpp"
#include "view.hpp"

namespace estoc::python {
namespace {

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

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

// Python runs signal handlers in the main thread alone, so other threads need not take the GIL.
void run_signal_handlers() {
  if (syscall(SYS_gettid) != getpid()) return;
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_compilers(nb::module_& module) {
  using namespace detail;
  module.def("suggest_nvrtc", suggest_nvrtc);
  module.def("nvrtc_version", nvrtc_version);
  module.def("check_nvrtc_for_driver", check_nvrtc_for_driver);
  module.def("host_compiler_version", host_compiler_version);
  module.def("host_compiler", [](std::string_view needed_by) { return find_host_compiler(needed_by).program; });
  module.def("cache_directory", [] { return cache_directory().string(); });
  module.def("cache_limit_mib", cache_limit_mib);
  module.def("has_cubin", [](const std::string& name, const std::string& code, int capability) {
    return has_cached_cubin({name, code}, capability);
  });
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
  nb::set_leak_warnings(false);  // caches, and PyTorch's operators, keep our objects beyond the interpreter's end
  bind_names(module);
  bind_view(module);
  bind_convolution(module);
  bind_quantization(module);
  bind_call(module);
  bind_routing(module);
  bind_devices(module);
  bind_driver_stream(module);
  bind_compilers(module);
  bind_ahead_of_time(module);
  bind_cost_model(module);
  bind_torch_calls(module);
  bind_aten_calls(module);
  bind_deferral(module);
}

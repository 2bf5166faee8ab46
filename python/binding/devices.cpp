#include "devices.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <estoc/arch/emulated/options.hpp>

#include "api/devices.hpp"
#include "device/cpu/instruction_set.hpp"
#include "device/cpu/thread_pool.hpp"
#include "device/cuda/device.hpp"

namespace estoc::python {

void bind_devices(nb::module_& module) {
  using namespace detail;
  module.def("resolve_device", [](std::string_view name) { return device_for_host_arrays(name).name(); });
  nb::class_<Hardware>(module, "Hardware")
      .def_ro("capability", &Hardware::capability)
      .def_ro("multiprocessors", &Hardware::multiprocessors)
      .def_ro("shared_bytes", &Hardware::shared_bytes)
      .def_ro("bytes_per_us", &Hardware::bytes_per_us);
  module.def("hardware_of", [](std::string_view device) { return device_for_host_arrays(device).gpu().hardware(); });

  module.def("gpu_count", cuda_gpu_count);
  module.def("gpu_name", [](int ordinal) { return cuda_gpu(ordinal).name(); });
  module.def("gpu_capability", [](int ordinal) { return cuda_gpu(ordinal).capability(); });
  module.def("driver_version", cuda_driver_version);
  module.def(
      "synchronize", [](int ordinal, std::uintptr_t stream) { cuda_synchronize(ordinal, as_pointer(stream)); },
      nb::call_guard<nb::gil_scoped_release>());

  module.def("cpu_instruction_set", [] { return cpu::name_of(cpu::best_instruction_set()); });
  module.def("cpu_threads", cpu::thread_count);

  nb::class_<EmulatorOptions>(module, "EmulatorOptions")
      .def_rw("multiprocessors", &EmulatorOptions::multiprocessors)
      .def_rw("seed", &EmulatorOptions::seed)
      .def_rw("schedules", &EmulatorOptions::schedules);
  module.def("emulator_options", emulator_options);
  module.def("set_emulator_options", set_emulator_options);
}

}  // namespace estoc::python

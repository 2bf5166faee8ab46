#include "api/devices.hpp"

#include "api/call_kind.hpp"
#include "device/cuda/device.hpp"
#include "device/cuda/driver.hpp"
#include "device/emulator/device.hpp"
#include "support/environment.hpp"

namespace estoc::detail {
namespace {

Device parse(std::string_view name, const char* source) {
  if (name == "cpu") return {};
  if (name == "cuda") return {Device::Kind::cuda, Device::current};
  if (name == "emulator:sm80") return {Device::Kind::emulator, 0, arch::Target::sm80};
  if (name == "emulator:sm90") return {Device::Kind::emulator, 0, arch::Target::sm90};
  if (name == "emulator:gfx942") return {Device::Kind::emulator, 0, arch::Target::gfx942};
  if (int ordinal = 0; name.starts_with("cuda:") && parse_integer(name.substr(5), ordinal) && ordinal >= 0)
    return {Device::Kind::cuda, ordinal};
  raise<ArgumentError>(source, " is '", name,
                       "' but must be cpu, cuda, cuda:N, emulator:sm80, emulator:sm90 or emulator:gfx942");
}

std::string location_name(int location) { return location == Tensor::host ? "the host" : text("cuda:", location); }

}  // namespace

std::string Device::name() const {
  if (kind == Kind::emulator) return "emulator:" + typical_hardware(emulated).architecture();
  return kind == Kind::cpu ? "cpu" : text("cuda:", number);
}

Gpu& Device::gpu() const { return kind == Kind::cuda ? cuda_gpu(number) : emulated_gpu(emulated); }

Device device_for_host_arrays(std::string_view name) {
  const std::string_view chosen = name.empty() ? environment("ESTOC_DEVICE") : name;
  Device device = chosen.empty() ? Device{} : parse(chosen, name.empty() ? "ESTOC_DEVICE" : "device");
  if (device.number == Device::current) device.number = current_cuda_ordinal();
  return device;
}

void check_capability(const Device& device) {
  if (const int capability = device.gpu().capability(); capability < 80)
    raise<DeviceError>(device.name(), " is sm_", capability,
                       ", but the kernels need sm_80 or later; use host arrays on the device cpu");
}

// An empty array of unknown location has no memory to query, and fits anywhere.
void CommonLocation::include(const char* name, const Tensor& tensor) {
  if (tensor.location == Tensor::detect && product(tensor.shape) == 0) return;
  if (tensor.location < Tensor::detect)
    raise<ArgumentError>(name, " has location ", tensor.location,
                         ", but it must be a GPU's ordinal, Tensor::host or Tensor::detect");
  const int location = tensor.location == Tensor::detect ? cuda::locate_pointer(tensor.data) : tensor.location;
  if (first_ != nullptr && location != location_)
    raise<ArgumentError>(name, " is on ", location_name(location), " but ", first_, " is on ", location_name(location_),
                         "; all arrays must be in one place, so move one of them");
  if (first_ == nullptr) first_ = name;
  location_ = location;
}

Placement place(const GemmCall& call, std::string_view device_name, const CallKind& kind) {
  CommonLocation location;
  const auto include = [&](const char* name, const Tensor& tensor) { location.include(name, tensor); };
  for_each_input(call, kind, include);
  if (call.c && !reads_c(call)) include("c", *call.c);
  for_each_output(call, kind, include);
  return location.placement(device_name);
}

Placement CommonLocation::placement(std::string_view device_name) const {
  const int location = location_;
  if (location == Tensor::host) {
    const Device device = device_for_host_arrays(device_name);
    return {device, device.kind != Device::Kind::cpu};
  }
  if (!device_name.empty()) {
    const Device asked = parse(device_name, "device");
    if (asked.kind != Device::Kind::cuda || (asked.number != Device::current && asked.number != location))
      raise<ArgumentError>("device is '", device_name, "' but the arrays are on ", location_name(location),
                           ", and GPU arrays run where they are; leave device out, or move the arrays");
  }
  return {{Device::Kind::cuda, location}, false};
}

}  // namespace estoc::detail

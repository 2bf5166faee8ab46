// Which device a call runs on.
#pragma once

#include "api/call_kind.hpp"
#include "jit/gpu.hpp"

namespace estoc::detail {

struct Device {
  enum class Kind { cpu, cuda, emulator };
  static constexpr int current = -1;

  Kind kind = Kind::cpu;
  int number = 0;  // a GPU's ordinal
  arch::Target emulated = arch::Target::sm90;

  bool operator==(const Device&) const = default;
  [[nodiscard]] std::string name() const;
  [[nodiscard]] Gpu& gpu() const;
};

// An empty name means ESTOC_DEVICE, else the CPU. Plain "cuda" is the thread's current GPU.
Device device_for_host_arrays(std::string_view name);

struct Placement {
  Device device;
  bool copies_host_arrays;  // to a GPU and back
  bool operator==(const Placement&) const = default;
};

// Refuses a GPU that is too old.
void check_capability(const Device& device);

// The location that all of a call's arrays must share.
class CommonLocation {
 public:
  void include(const char* name, const Tensor& tensor);
  [[nodiscard]] Placement placement(std::string_view device_name) const;

 private:
  const char* first_ = nullptr;
  int location_ = Tensor::host;
};

Placement place(const GemmCall& call, std::string_view device_name, const CallKind& kind);

}  // namespace estoc::detail

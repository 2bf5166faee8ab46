#pragma once

#include <string>

#include <estoc/kernel/hopper/layout.hpp>

#include "plan/cards/gpu_models.hpp"

namespace estoc::detail {

// All that planning knows of a GPU, or of the part of it that a context has. Every call copies and compares one.
struct Hardware {
  const GpuModel* model = &nvidia_model(90);
  int capability;  // of the kernels that it may run: the model's, unless ESTOC_ARCH lowers it
  int multiprocessors;
  int shared_bytes;     // that one block can have
  double bytes_per_us;  // of device memory, at the peak
  int l2_bytes = model->l2_mib << 20;
  int largest_cluster = 8;  // of blocks that each fill an SM; only Hopper's kernels use clusters
  const CostCoefficients* coefficients = model->card;

  [[nodiscard]] Vendor vendor() const { return model->vendor; }
  [[nodiscard]] arch::Target target() const {
    using enum arch::Target;
    return vendor() == Vendor::amd ? gfx942 : capability >= 90 ? sm90 : capability == 89 ? sm89 : sm80;
  }
  [[nodiscard]] bool has_wgmma() const { return vendor() == Vendor::nvidia && capability == 90; }
  // Such as "sm90" or "gfx942".
  [[nodiscard]] std::string architecture() const {
    return (vendor() == Vendor::amd ? "gfx" : "sm") + std::to_string(capability);
  }

  [[nodiscard]] DeviceLimits limits() const {
    return {multiprocessors, shared_bytes, l2_bytes, model->cluster_multiprocessors, bytes_per_us / model->megahertz};
  }

  // Under load.
  [[nodiscard]] double cycles_per_us() const { return coefficients->sustained_clock_share * model->megahertz; }
  [[nodiscard]] double sustained_bytes_per_us() const { return coefficients->memory_efficiency * bytes_per_us; }

  bool operator==(const Hardware&) const = default;
};

// An H100 SXM, an A100 or an MI300X, for the emulator and for planning with no GPU.
inline Hardware typical_hardware(arch::Target target) {
  const auto whole = [](const GpuModel& model, int shared_bytes, double bytes_per_us) {
    return Hardware{&model, model.capability, model.multiprocessors, shared_bytes, bytes_per_us};
  };
  if (is_amd(target)) return whole(mi300x_model(), 65536, 5.3e6);
  if (target == arch::Target::sm90) return whole(nvidia_model(90), hopper_shared_bytes, 3.35e6);
  return whole(nvidia_model(80), 166912, 2.04e6);
}

}  // namespace estoc::detail

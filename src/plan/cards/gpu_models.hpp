// What a driver does not tell of a GPU: its arithmetic rates, and how many SMs its clusters can use.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <estoc/core/number.hpp>
#include <estoc/spec/device_limits.hpp>

#include "plan/cards/cards.hpp"

namespace estoc::detail {

enum class Vendor { nvidia, amd };

// Dense multiply-adds of one SM in a cycle, with accumulators of 32 bits or more.
struct TensorRates {
  double f16, tf32, fp8, int8, f64;

  [[nodiscard]] double of(DType type) const {
    if (is_integer(type)) return int8;
    return type == DType::f64 ? f64 : size_of(type) == 4 ? tf32 : size_of(type) == 2 ? f16 : fp8;
  }
};

// The same without tensor cores. Narrow floats are widened to f32.
struct SimtRates {
  double f32, int8, f64;

  [[nodiscard]] double of(DType type) const { return is_integer(type) ? int8 : type == DType::f64 ? f64 : f32; }
};

struct GpuModel {
  Vendor vendor = Vendor::nvidia;
  int capability;               // 10 * major + minor, or the number in AMD's gfx name
  std::string_view names = {};  // lower-case words, any of which marks the model. With none it is the default
  int multiprocessors;          // the most that the model is sold with
  // The boost clock. The driver's is not used, since `estoc compile` must make the same plans without the GPU.
  double megahertz;
  int l2_mib;
  TensorRates tensor;
  SimtRates simt;
  std::array<int, 8> cluster_multiprocessors = h100_cluster_multiprocessors;  // see DeviceLimits
  const CostCoefficients* card = &h100_card;
};

// `name` is the driver's, or `estoc compile`'s. An unlisted capability counts as the nearest listed one below it.
const GpuModel& nvidia_model(int capability, std::string_view name = {});

// Those that a GPU of unknown name could be, or be a part of.
std::vector<const GpuModel*> nvidia_models(int capability, int multiprocessors);

const GpuModel& mi300x_model();

}  // namespace estoc::detail

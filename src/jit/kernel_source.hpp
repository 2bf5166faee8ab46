// The few lines that instantiate one kernel from the embedded headers.
#pragma once

#include <string>
#include <vector>

#include <estoc/kernel/utility/routing_arguments.hpp>

#include "jit/epilogue_source.hpp"
#include "plan/planner.hpp"

namespace estoc::detail {

// What a utility kernel is compiled for. Fields that it does not depend on keep these values.
struct UtilitySpec {
  KernelKind kind;
  DType input = DType::f32, output = DType::f32;
  RepackSpec repack{};
  bool operator==(const UtilitySpec&) const = default;
};

struct DequantizeSpec {
  Packing packing;
  DType output;
  bool operator==(const DequantizeSpec&) const = default;
};

struct KernelKey {
  std::variant<KernelSpec, UtilitySpec, GatherSpec, DequantizeSpec, QuantizeSpec, SortSpec, WeightedSumSpec> spec;
  EpilogueKey epilogue{};
  bool operator==(const KernelKey&) const = default;
};

struct KernelSource {
  std::string name, code;
};

KernelKey kernel_key(const LaunchPlan& plan, const Launch& launch, const EpilogueProgram& program);
// In the order of the launches.
std::vector<KernelKey> kernels_of(const LaunchPlan& plan, const EpilogueProgram& program);

KernelSource source_of(const KernelKey& key);

}  // namespace estoc::detail

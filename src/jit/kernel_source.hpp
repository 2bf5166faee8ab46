// The few lines that instantiate one kernel from the embedded headers.
#pragma once

#include <string>
#include <vector>

#include "jit/epilogue_source.hpp"
#include "plan/planner.hpp"

namespace estoc::detail {

enum class KernelKind { repack, unfold, clear, clear_rest, multiply, finish };

// Fields that a kind of kernel does not depend on stay zero.
struct KernelKey {
  KernelKind kind;
  KernelSpec spec{};
  EpilogueKey epilogue{};
  bool operator==(const KernelKey&) const = default;
};

struct KernelSource {
  std::string name, code;
};

KernelSource source_of(const KernelKey& key);

// In the order of launch.
std::vector<KernelKey> kernels_of(const Decision& decision, const GemmProblem& problem);

}  // namespace estoc::detail

// The CPU's three methods (packed product, GEMV and depthwise), and what they share.
#pragma once

#include <cstdlib>
#include <memory>

#include "device/cpu/gemm.hpp"
#include "device/cpu/instruction_set.hpp"
#include "device/cpu/thread_pool.hpp"

namespace estoc::detail::cpu {

struct Method {
  Summary (*summarize)(const Problem&);
  void (*run)(const Problem&);
};

// The first takes any problem. The other two are for problems in which it would use each packed element only once.
extern const Method packed_product, gemv, depthwise;
bool suits_gemv(const Problem& problem);
bool suits_depthwise(const Problem& problem);

// Of the results that the packed product gives its epilogue at once.
PartialExtents micro_tile_extents(const Problem& problem);

// Integers accumulate as u32, for which wrapping around is defined.
template <template <class> class Work, class Visit> auto with_work(const Problem& problem, Visit visit) {
  if (is_integer(problem.input())) return visit(Work<u32>(problem));
  return problem.a.dtype == DType::f64 ? visit(Work<double>(problem)) : visit(Work<float>(problem));
}

// `Work<Acc>` is made from a problem, and has `summary` and `run`.
template <template <class> class Work> constexpr Method method_of() {
  return {[](const Problem& problem) { return with_work<Work>(problem, [](auto&& w) { return w.summary(); }); },
          [](const Problem& problem) { with_work<Work>(problem, [](auto&& w) { w.run(); }); }};
}

inline std::string kernel_name(const Problem& problem, InstructionSet set, std::string_view kind) {
  return text("cpu_", name_of(set), '_', estoc::name_of(sum_type(problem.input())), '_', kind);
}

// One share is the least work that pays for waking a thread.
inline int workers_for(double shares) { return shares < 2 ? 1 : int(std::min<double>(thread_count(), shares)); }

// Uninitialised, and aligned to a cache line.
template <class Acc> class Workspace {
 public:
  explicit Workspace(i64 size) : memory_(std::malloc(size * sizeof(Acc) + cache_line), &std::free) {
    if (!memory_)
      raise<DeviceError>("the CPU has no room for ", size * sizeof(Acc),
                         " bytes of workspace; lower ESTOC_NUM_THREADS");
  }

  [[nodiscard]] Acc* at(i64 offset) const {
    return reinterpret_cast<Acc*>(round_up(reinterpret_cast<std::uintptr_t>(memory_.get()), cache_line)) + offset;
  }

 private:
  static constexpr std::uintptr_t cache_line = 64;

  std::unique_ptr<void, decltype(&std::free)> memory_;
};

}  // namespace estoc::detail::cpu

// Runs a LaunchPlan on a GPU or an emulator.
#pragma once

#include "api/shared_repacks.hpp"
#include "jit/gpu.hpp"
#include "support/interrupt.hpp"

namespace estoc::detail {

using Allocator = std::function<void*(std::size_t)>;

// Queues a problem whose arrays are in the memory of an active GPU. `shared` has no effect without `allocate`.
void run_on_gpu(Gpu& gpu, const Problem& problem, const LaunchPlan& plan, const Allocator& allocate, void* stream,
                SharedRepacks* shared = nullptr);

// The constructor compiles or loads all the plan's kernels, so that a failure comes before anything is written.
class CompiledLauncher {
 public:
  CompiledLauncher(Gpu& gpu, const LaunchPlan& plan, const EpilogueProgram& program, void* stream)
      : gpu_(gpu), stream_(stream), first_(plan.launches.data()) {
    for (const Launch& launch : plan.launches)
      kernels_[&launch - first_] = gpu.kernel(kernel_key(plan, launch, program));
  }

  [[nodiscard]] EpilogueArguments& epilogue() { return epilogue_; }
  [[nodiscard]] Gpu::Kernel kernel(const Launch& launch) const { return kernels_[&launch - first_]; }

  template <class Arguments> void operator()(const Launch& launch, Arguments arguments) {
    void* parameters[] = {&arguments, &epilogue_};
    gpu_.launch(kernel(launch), launch.shape, parameters, stream_);
  }

 private:
  Gpu& gpu_;
  void* stream_;
  const Launch* first_;
  Gpu::Kernel kernels_[LaunchPlan::max_launches] = {};
  EpilogueArguments epilogue_;  // only the part that the kernel takes is filled
};

// From the caller's allocator if there is one, else from the GPU's pool.
class Workspace {
 public:
  Workspace(Gpu& gpu, i64 bytes, const Allocator& allocate, void* stream)
      : pooled_(gpu, allocate ? 0 : bytes, stream),
        data_(allocate && bytes != 0 ? static_cast<char*>(allocate(bytes)) : pooled_.data()) {
    if (bytes != 0 && (data_ == nullptr || reinterpret_cast<std::uintptr_t>(data_) % 16 != 0))
      raise<ArgumentError>("allocate_workspace must return ", bytes, " bytes of GPU memory at a multiple of 16");
  }

  [[nodiscard]] char* data() const { return data_; }

 private:
  GpuMemory pooled_;
  char* data_;
};

// Calls visit(part) for each part of a problem that one launch covers. A kernel takes two batch dimensions, and this
// loops over the rest.
template <class Visit> void for_each_part(const Problem& problem, Visit visit) {
  const int looped = problem.batch.size() - 2;
  if (looped <= 0 || problem.conv() != nullptr) return visit(problem);
  for (i64 i = 0; i < product(problem.batch) / problem.kernel_batches().total(); ++i) {
    check_interrupt();
    visit(select_batch(problem, looped, i));
  }
}

}  // namespace estoc::detail

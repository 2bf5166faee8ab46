// A launch's way to a card or an emulator. Making one compiles or loads all the kernels of a decision.
#pragma once

#include <estoc/op/gemm_launch.hpp>

#include "jit/gpu.hpp"
#include "support/interrupt.hpp"

namespace estoc::detail {

class CompiledLauncher {
 public:
  CompiledLauncher(Gpu& gpu, const GemmProblem& problem, const Decision& decision, void* stream)
      : gpu_(gpu), stream_(stream), multiprocessors_(decision.multiprocessors) {
    for (const KernelKey& key : kernels_of(decision, problem)) kernels_[int(key.kind)] = gpu.kernel(key);
  }

  [[nodiscard]] EpilogueArguments& epilogue() { return epilogue_; }
  [[nodiscard]] Gpu::Kernel kernel(KernelKind kind) const { return kernels_[int(kind)]; }

  arch::TensorMap encode(const arch::TensorMapSpec& spec) { return gpu_.encode(spec); }
  [[nodiscard]] int multiprocessors() const { return multiprocessors_; }
  void launch(const LaunchShape& shape, RepackArguments arguments) { start(KernelKind::repack, shape, &arguments); }
  void launch(const LaunchShape& shape, UnfoldArguments arguments) { start(KernelKind::unfold, shape, &arguments); }
  void launch(const LaunchShape& shape, ClearArguments arguments) { start(KernelKind::clear, shape, &arguments); }
  void launch(const LaunchShape& shape, ClearRestArguments arguments) {
    start(KernelKind::clear_rest, shape, &arguments);
  }
  void launch(const LaunchShape& shape, SplitKReduceArguments arguments) {
    start(KernelKind::finish, shape, &arguments);
  }
  template <class Arguments> void launch(const LaunchShape& shape, Arguments arguments) {
    start(KernelKind::multiply, shape, &arguments);
  }

 private:
  void start(KernelKind kind, const LaunchShape& shape, void* arguments) {
    void* parameters[] = {arguments, &epilogue_};
    gpu_.launch(kernel(kind), shape, parameters, stream_);
  }

  Gpu& gpu_;
  void* stream_;
  int multiprocessors_;
  Gpu::Kernel kernels_[int(KernelKind::finish) + 1] = {};
  EpilogueArguments epilogue_;  // only the part that the kernel takes is filled
};

// From the caller's allocator if there is one, else from the GPU's pool.
class Workspace {
 public:
  Workspace(Gpu& gpu, i64 bytes, const std::function<void*(std::size_t)>& allocate, void* stream)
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

// Calls visit(part) for each part of a problem that one launch covers.
template <class Visit> void for_each_part(const GemmProblem& problem, Visit visit) {
  const int looped = problem.batch.size() - 2;
  if (looped <= 0) return visit(problem);
  for (i64 i = 0; i < product(problem.batch) / kernel_batches(problem).total(); ++i) {
    check_interrupt();
    visit(select_batch(problem, looped, i));
  }
}

}  // namespace estoc::detail

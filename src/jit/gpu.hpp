// A device that runs the kernels: a GPU, or the emulator.
#pragma once

#include <mutex>
#include <unordered_map>

#include <estoc/launch/binder.hpp>

#include "jit/kernel_source.hpp"

namespace estoc::detail {

class Gpu : public TensorMapEncoder {
 public:
  using Kernel = void*;

  virtual ~Gpu() = default;

  // What the thread's current context may use. Within `activate` that is the stream's context.
  [[nodiscard]] virtual Hardware hardware() const = 0;
  // Cheaper than `hardware`. A real GPU gives its own, whatever ESTOC_ARCH says.
  [[nodiscard]] virtual int capability() const { return hardware().capability; }
  [[nodiscard]] virtual std::string_view name() const = 0;  // of its model

  // Every call below must come from within `work`, and be for this stream.
  virtual void activate(void* /*stream*/, const std::function<void()>& work) { work(); }
  [[nodiscard]] virtual bool is_capturing(void* /*stream*/) const { return false; }
  // Waiting for a stream that is being captured would invalidate the capture.
  void check_may_wait(void* stream) const {
    if (is_capturing(stream))
      raise<ArgumentError>(
          "the stream is being captured in a graph, but this call must wait for the GPU; use PyTorch or CuPy arrays "
          "that are on the GPU, and sync=False in a plan");
  }

  // Ordered on the stream, as are the copies, which also wait for it.
  virtual void* allocate(u64 bytes, void* stream) = 0;
  virtual void release(void* memory, void* stream) noexcept = 0;
  virtual void upload(void* to, const void* from, u64 bytes, void* stream) = 0;
  virtual void download(void* to, const void* from, u64 bytes, void* stream) = 0;

  virtual void launch(Kernel kernel, const LaunchShape& shape, void** parameters, void* stream) = 0;

  // From memory, from the disk cache or from the compiler.
  Kernel kernel(const KernelKey& key) {
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
    }
    Kernel loaded = load(source_of(key));  // unlocked, so that other threads' launches go on
    const std::scoped_lock lock(mutex_);
    return kernels_.emplace(key, loaded).first->second;
  }

  // Whether `kernel` would give it without compiling.
  [[nodiscard]] bool is_compiled(const KernelKey& key) {
    if (const std::scoped_lock lock(mutex_); kernels_.contains(key)) return true;
    return is_in_cache(source_of(key));
  }

 private:
  virtual Kernel load(const KernelSource& source) = 0;
  [[nodiscard]] virtual bool is_in_cache(const KernelSource& /*source*/) const { return false; }

  struct Hash {
    std::size_t operator()(const KernelKey& key) const {
      std::size_t hash = key.epilogue.steps.size();
      if (const auto* spec = std::get_if<KernelSpec>(&key.spec))
        for (const int field : {spec->tile.m, spec->tile.n, int(spec->a.major), int(spec->b.major), int(spec->d.type)})
          hash = hash * 257 + field;
      return hash;
    }
  };

  std::mutex mutex_;
  std::unordered_map<KernelKey, Kernel, Hash> kernels_;
};

// Memory that is freed, in stream order, at the end of a scope.
class GpuMemory {
 public:
  GpuMemory(Gpu& gpu, u64 bytes, void* stream)
      : gpu_(gpu), stream_(stream), data_(bytes != 0 ? static_cast<char*>(gpu.allocate(bytes, stream)) : nullptr) {}
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory() {
    if (data_ != nullptr) gpu_.release(data_, stream_);
  }

  [[nodiscard]] char* data() const { return data_; }

 private:
  Gpu& gpu_;
  void* stream_;
  char* data_;
};

}  // namespace estoc::detail

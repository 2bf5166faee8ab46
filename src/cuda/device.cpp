#include "cuda/device.hpp"

#include <map>
#include <memory>

#include "cuda/driver.hpp"
#include "jit/nvrtc.hpp"
#include "support/environment.hpp"

namespace estoc::detail {
namespace {

using namespace cuda;

template <class Undo> struct AtExit {
  Undo undo;
  ~AtExit() { undo(); }
};
template <class Undo> AtExit(Undo) -> AtExit<Undo>;

// One-time set-up is no part of a graph, so it may go on while a stream is being captured.
auto allow_during_capture() {
  int mode = relaxed_capture;
  driver().exchange_capture_mode(&mode);
  return AtExit{[mode]() mutable { driver().exchange_capture_mode(&mode); }};
}

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int ordinal) : ordinal_(ordinal) {
    api_.check(api_.device_get(&device_, ordinal), "open the GPU");
    hardware_ = {.capability = 10 * attribute(DeviceAttribute::major) + attribute(DeviceAttribute::minor),
                 .multiprocessors = attribute(DeviceAttribute::multiprocessors),
                 .shared_bytes = attribute(DeviceAttribute::shared_bytes),
                 .bytes_per_us =
                     2e-3 * attribute(DeviceAttribute::memory_khz) * attribute(DeviceAttribute::memory_bus_bits) / 8};
    char name[256] = {};
    api_.check(api_.device_name(name, sizeof name - 1, device_), "name the GPU");
    name_ = name;
  }

  [[nodiscard]] Hardware hardware() const override {
    Hardware allowed = hardware_;
    allowed.capability = allowed_capability(hardware_.capability);
    return allowed;
  }

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] std::pair<std::string, int> identity() const { return {name_, hardware_.capability}; }

  // A context of the caller's on this GPU is used as it is. Otherwise the primary one is current for the call alone.
  void activate(const std::function<void()>& work) override {
    if (int current = -1; api_.context_device(&current) == 0 && current == device_) return work();
    std::call_once(context_once_,
                   [&] { api_.check(api_.retain_primary_context(&context_, device_), "create a context"); });
    api_.check(api_.push_context(context_), "enter a context");
    const AtExit pop{[&] {
      Handle popped = nullptr;
      api_.pop_context(&popped);
    }};
    work();
  }

  void* allocate(u64 bytes, void* stream) override {
    std::call_once(pool_once_, [&] { create_pool(); });
    void* memory = nullptr;
    const int status = api_.allocate(&memory, bytes, pool_, stream);
    if (status == out_of_memory)
      raise<DeviceError>("cuda:", ordinal_, " has no room for ", bytes,
                         " more bytes; free some memory or split the product");
    api_.check(status, "allocate memory");
    return memory;
  }

  void release(void* memory, void* stream) noexcept override { api_.release(memory, stream); }

  void upload(void* to, const void* from, u64 bytes, void* stream) override {
    api_.check(api_.upload(to, from, bytes, stream), "copy to the GPU");
    synchronize(stream);
  }

  void download(void* to, const void* from, u64 bytes, void* stream) override {
    api_.check(api_.download(to, from, bytes, stream), "copy from the GPU");
    synchronize(stream);
  }

  void synchronize(void* stream) const { api_.check(api_.synchronize(stream), "finish the work on a stream"); }

  arch::TensorMap encode(const arch::TensorMapSpec& spec) override {
    return encode_tensor_map(api_.encode_tiled, api_.encode_im2col, spec);
  }

  void launch(Kernel kernel, const LaunchShape& shape, void** parameters, void* stream) override {
    LaunchAttribute attributes[2];
    LaunchConfig config{shape.grid, shape.block, shape.shared_bytes, stream, attributes, 0};
    if (shape.cluster != 1) attributes[config.attribute_count++] = {LaunchAttribute::cluster, {shape.cluster, 1, 1}};
    if (shape.dependent && hardware_.capability >= 90)
      attributes[config.attribute_count++] = {LaunchAttribute::dependent, {1}};
    api_.check(api_.launch(&config, kernel, parameters, nullptr), "launch a kernel");
  }

 private:
  [[nodiscard]] int attribute(DeviceAttribute which) const {
    int value = 0;
    api_.check(api_.device_attribute(&value, which, device_), "describe the GPU");
    return value;
  }

  // A pool of our own leaves the default pool's settings to the application.
  void create_pool() {
    const auto relaxed = allow_during_capture();
    const PoolProperties properties{.device = device_};
    api_.check(api_.create_pool(&pool_, &properties), "create a memory pool");
    u64 kept_between_calls = u64{256} << 20;
    api_.check(api_.set_pool_attribute(pool_, pool_release_threshold, &kept_between_calls), "set up a memory pool");
  }

  Kernel load(const KernelSource& source) override {
    const std::string cubin = cached_cubin(source, hardware_.capability);
    const auto relaxed = allow_during_capture();
    Handle library = nullptr, kernel = nullptr, function = nullptr;
    api_.check(api_.load_library(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
               "load a kernel (the driver must be as new as NVRTC's major version)");
    api_.check(api_.library_kernel(&kernel, library, source.name.c_str()), "find a kernel");
    api_.check(api_.set_kernel_attribute(function_shared_bytes, hardware_.shared_bytes, kernel, device_),
               "set up a kernel");
    api_.check(api_.kernel_function(&function, kernel), "load a kernel");  // now, and not lazily at its launch
    return kernel;
  }

  const Driver& api_ = driver();
  int ordinal_, device_ = 0;
  Hardware hardware_{};
  std::string name_;
  std::once_flag context_once_, pool_once_;
  Handle context_ = nullptr, pool_ = nullptr;
};

CudaGpu& open(int ordinal) {
  static std::mutex mutex;
  static std::map<int, CudaGpu> gpus;
  const std::scoped_lock lock(mutex);
  if (const auto found = gpus.find(ordinal); found != gpus.end()) return found->second;
  if (ordinal >= cuda_gpu_count())
    raise<DeviceError>("there is no cuda:", ordinal, ", since the driver sees ", cuda_gpu_count(),
                       " GPUs; check CUDA_VISIBLE_DEVICES");
  return gpus.try_emplace(ordinal, ordinal).first->second;
}

}  // namespace

Gpu& cuda_gpu(int ordinal) { return open(ordinal); }

std::pair<std::string, int> cuda_gpu_identity(int ordinal) { return open(ordinal).identity(); }

int cuda_gpu_count() {
  int count = 0;
  driver().check(driver().device_count(&count), "count the GPUs");
  return count;
}

std::string cuda_driver_version() {
  int version = 0;
  driver().check(driver().get_version(&version), "give its version");
  return text(version / 1000, '.', version % 1000 / 10);
}

void cuda_synchronize(int ordinal, void* stream) {
  CudaGpu& gpu = open(ordinal);
  gpu.activate([&] { gpu.synchronize(stream); });
}

int current_cuda_ordinal() {
  int device = 0;
  return driver().context_device(&device) == 0 ? device : 0;
}

}  // namespace estoc::detail

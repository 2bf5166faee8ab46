#include "device/cuda/device.hpp"

#include <map>

#include "device/cuda/context_limits.hpp"
#include "device/cuda/driver.hpp"
#include "jit/cache.hpp"
#include "jit/nvrtc.hpp"
#include "support/environment.hpp"

namespace estoc::detail {
namespace {

using namespace cuda;

constexpr double shared_host_memory_bytes_per_us = 250e3;

template <class Undo> struct AtExit {
  Undo undo;
  ~AtExit() { undo(); }
};
template <class Undo> AtExit(Undo) -> AtExit<Undo>;

// Null, and the legacy and per-thread handles.
bool is_default_stream(void* stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int ordinal) : ordinal_(ordinal) {}

  [[nodiscard]] int capability() const override { return hardware_.capability; }

  [[nodiscard]] Hardware hardware() const override {
    Hardware allowed = limits_.narrowed(hardware_, device_);
    allowed.capability = allowed_capability(hardware_.capability);
    return allowed;
  }

  [[nodiscard]] std::string_view name() const override { return name_; }

  // A kernel runs in its stream's context. A default stream has none of its own, so it takes the current one if that is
  // on this GPU, and otherwise the primary one.
  void activate(void* stream, const std::function<void()>& work) override {
    Handle current = api_.context_of_thread(), wanted = nullptr;
    if (is_default_stream(stream))
      wanted = api_.device_of_thread(current) == device_ ? current : primary_context();
    else
      wanted = api_.context_of(stream);
    if (wanted != current) api_.check(api_.push_context(wanted), "enter a context");
    const AtExit pop{[&] {
      if (Handle popped = nullptr; wanted != current) api_.pop_context(&popped);
    }};
    if (const int found = is_default_stream(stream) ? device_ : api_.device_of_thread(wanted); found != device_)
      raise<ArgumentError>("stream belongs to cuda:", found, " but the call is for cuda:", ordinal_,
                           "; pass a stream of that GPU");
    work();
  }

  [[nodiscard]] bool is_capturing(void* stream) const override {
    int capturing = 0;
    api_.check(api_.is_capturing(stream, &capturing), "use the stream");
    return capturing != 0;
  }

  void* allocate(u64 bytes, void* stream) override {
    void* memory = nullptr;
    const int status = api_.allocate(&memory, bytes, pool(), stream);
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
    if (shape.dependent && hardware_.capability >= 90 && supports_dependent_launch(stream))
      attributes[config.attribute_count++] = {LaunchAttribute::dependent, {1}};
    api_.check(api_.launch(&config, kernel, parameters, nullptr), "launch a kernel");
  }

 private:
  [[nodiscard]] int open_device() const {
    int device = 0;
    api_.check(api_.device_get(&device, ordinal_), "open the GPU");
    return device;
  }

  [[nodiscard]] std::string read_name() const {
    char name[256] = {};
    api_.check(api_.device_name(name, sizeof name - 1, device_), "name the GPU");
    return name;
  }

  [[nodiscard]] Hardware read_hardware() const {
    const int capability = 10 * attribute(DeviceAttribute::major) + attribute(DeviceAttribute::minor);
    const double bytes_per_us =
        2e-3 * attribute(DeviceAttribute::memory_khz) * attribute(DeviceAttribute::memory_bus_bits) / 8;
    // A GPU that shares the host's memory may report no clock for it, and the cost model divides by the bandwidth.
    return {.model = &nvidia_model(capability, name_),
            .capability = capability,
            .multiprocessors = attribute(DeviceAttribute::multiprocessors),
            .shared_bytes = attribute(DeviceAttribute::shared_bytes),
            .bytes_per_us = bytes_per_us > 0 ? bytes_per_us : shared_host_memory_bytes_per_us,
            .l2_bytes = attribute(DeviceAttribute::l2_bytes)};
  }

  // Older drivers cannot capture a dependent launch into a graph.
  [[nodiscard]] bool supports_dependent_launch(void* stream) const {
    int capturing = 0;
    return api_.version >= driver_with_dependent_graph_edges ||
           (api_.is_capturing(stream, &capturing) == 0 && capturing == 0);
  }

  [[nodiscard]] int attribute(DeviceAttribute which) const {
    int value = 0;
    api_.check(api_.device_attribute(&value, which, device_), "describe the GPU");
    return value;
  }

  // cudaDeviceReset destroys the primary context, and retaining it creates it again. Libraries and pools survive that.
  Handle primary_context() {
    const std::scoped_lock lock(mutex_);
    u32 flags = 0;
    int active = 0;
    api_.check(api_.primary_context_state(device_, &flags, &active), "find the GPU's context");
    if (context_ == nullptr || active == 0)
      api_.check(api_.retain_primary_context(&context_, device_), "create a context");
    return context_;
  }

  // A pool of our own leaves the default pool's settings to the application.
  Handle pool() {
    const std::scoped_lock lock(mutex_);
    if (pool_ != nullptr) return pool_;
    if (attribute(DeviceAttribute::has_pools) == 0)
      raise<DeviceError>("cuda:", ordinal_,
                         " has no stream-ordered memory pools; use PyTorch arrays, or allocate_workspace in C++");
    const RelaxedCapture relaxed;
    const PoolProperties properties{.device = device_};
    api_.check(api_.create_pool(&pool_, &properties), "create a memory pool");
    u64 kept_between_calls = u64{256} << 20;
    api_.check(api_.set_pool_attribute(pool_, pool_release_threshold, &kept_between_calls), "set up a memory pool");
    return pool_;
  }

  [[nodiscard]] bool is_in_cache(const KernelSource& source) const override {
    return can_use_cache() && has_cached_cubin(source, hardware_.capability);
  }

  Kernel load(const KernelSource& source) override {
    const std::string binary = cached_cubin(source, hardware_.capability);
    Handle kernel = nullptr;
    const int status = api_.load_kernel(&kernel, binary.c_str(), source.name.c_str(), hardware_.shared_bytes, device_);
    if (status == 0) return kernel;
    if (status != out_of_memory) check_nvrtc_for_driver();
    api_.fail(status, "load a kernel");
  }

  const Driver& api_ = driver();
  int ordinal_, device_ = open_device();
  std::string name_ = read_name();
  Hardware hardware_ = read_hardware();
  mutable ContextLimits limits_;
  std::mutex mutex_;  // guards the two below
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

int cuda_gpu_count() {
  int count = 0;
  driver().check(driver().device_count(&count), "count the GPUs");
  return count;
}

std::string cuda_driver_version() { return driver().version_name(); }

void check_nvrtc_for_driver() {
  if (driver().version / 1000 < std::stoi(nvrtc_version()))
    raise<DeviceError>("the driver is for CUDA ", driver().version_name(), " and cannot load the kernels of NVRTC ",
                       nvrtc_version(), "; update the driver, or ", nvrtc_remedy(driver().version));
}

void cuda_synchronize(int ordinal, void* stream) {
  CudaGpu& gpu = open(ordinal);
  gpu.activate(stream, [&] {
    gpu.check_may_wait(stream);
    gpu.synchronize(stream);
  });
}

int current_cuda_ordinal() { return std::max(driver().device_of_thread(driver().context_of_thread()), 0); }

}  // namespace estoc::detail

// Host only: what a program needs to run its own kernels, on the GPU or on the emulator.
#pragma once

#include <tuple>
#include <type_traits>
#include <vector>

#include <estoc/arch/instructions.hpp>

#if defined(__CUDACC__)
#include <estoc/arch/cuda_host.hpp>
#elif defined(__HIP__)
#include <estoc/arch/hip_host.hpp>
#else
#include <estoc/arch/emulated/host.hpp>
namespace estoc::detail {
namespace target = emulated;
}
#endif

namespace estoc {

namespace detail {
template <class... Parameters> std::tuple<Parameters...> parameters_of(void (*kernel)(Parameters...));
}

// In place of kernel<<<...>>>(arguments...), on a CUDA or HIP stream. The emulator ignores it and runs at once.
template <auto kernel, class... Arguments>
void launch_on(void* stream, const LaunchShape& shape, const Arguments&... arguments) {
  decltype(detail::parameters_of(kernel)) parameters(arguments...);
  std::apply(
      [&](auto&... parameter) {
        void* addresses[] = {static_cast<void*>(&parameter)..., nullptr};
        detail::target::launch<kernel>(shape, stream, addresses);
      },
      parameters);
}

template <auto kernel, class... Arguments> void launch(const LaunchShape& shape, const Arguments&... arguments) {
  launch_on<kernel>(nullptr, shape, arguments...);
}

// The SMs of the current context. A green context has only some of the GPU's.
inline int multiprocessor_count() { return detail::target::multiprocessors(nullptr); }

inline arch::TensorMap make_tensor_map(const arch::TensorMapSpec& spec) { return detail::target::encode(spec); }

// An array in global memory. The emulator fills it with NaN, and reports out-of-bounds accesses.
template <class T> class DeviceBuffer {
 public:
  static_assert(std::is_trivially_copyable_v<T>);

  explicit DeviceBuffer(std::size_t size)
      : data_(static_cast<T*>(detail::target::allocate(size * sizeof(T), nullptr))), size_(size) {
    detail::target::synchronize();  // so that any stream may use it
  }
  explicit DeviceBuffer(const std::vector<T>& values) : DeviceBuffer(values.size()) {
    if (size_ != 0) detail::target::copy(data_, values.data(), size_ * sizeof(T));
    detail::target::synchronize();
  }
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer() { detail::target::release(data_, nullptr); }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  // Waits for all kernels first.
  [[nodiscard]] std::vector<T> to_host() const {
    std::vector<T> values(size_);
    detail::target::synchronize();
    if (size_ != 0) detail::target::copy(values.data(), data_, size_ * sizeof(T));
    return values;
  }

 private:
  T* data_;
  std::size_t size_;
};

}  // namespace estoc

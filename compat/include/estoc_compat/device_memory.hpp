// Memory on the GPU. A failure throws an estoc::DeviceError.
#pragma once

#include <algorithm>
#include <estoc_compat/numbers.hpp>
#include <memory>

#include <estoc/arch/launch.hpp>

namespace cutlass {
namespace device_memory {

// Each waits for all kernels, and for the copy.
template <class T> void copy_device_to_device(T* to, const T* from, std::size_t count = 1) {
  if (count == 0) return;
  estoc::detail::target::synchronize();
  estoc::detail::target::copy(to, from, estoc::bytes_for<T>(estoc::i64(count)));
  estoc::detail::target::synchronize();
}
template <class T> void copy_to_device(T* to, const T* from, std::size_t count = 1) {
  copy_device_to_device(to, from, count);
}
template <class T> void copy_to_host(T* to, const T* from, std::size_t count = 1) {
  copy_device_to_device(to, from, count);
}

}  // namespace device_memory

// It owns its elements, and a copy of it has a copy of them.
template <class T> class DeviceAllocation {
 public:
  DeviceAllocation() = default;
  DeviceAllocation(std::size_t count) { reset(count); }
  DeviceAllocation(const DeviceAllocation& other) : DeviceAllocation(other.size()) { copy_from_device(other.get()); }
  DeviceAllocation(DeviceAllocation&& other) noexcept { swap(other); }
  DeviceAllocation& operator=(DeviceAllocation other) noexcept {
    swap(other);
    return *this;
  }
  ~DeviceAllocation() = default;

  // Discards the contents.
  void reset(std::size_t count = 0) {
    memory_.reset();
    count_ = 0;
    if (count != 0) memory_ = std::make_unique<estoc::DeviceBuffer<char>>(bytes(count));
    count_ = count;
  }

  [[nodiscard]] T* get() const { return memory_ ? reinterpret_cast<T*>(memory_->data()) : nullptr; }
  [[nodiscard]] std::size_t size() const { return count_; }
  [[nodiscard]] std::size_t bytes() const { return bytes(count_); }
  static std::size_t bytes(std::size_t count) { return estoc::bytes_for<T>(estoc::i64(count)); }

  // By default, all its elements.
  void copy_from_host(const T* from, std::size_t count = all) const { copy(get(), from, count); }
  void copy_from_device(const T* from, std::size_t count = all) const { copy(get(), from, count); }
  void copy_to_host(T* to, std::size_t count = all) const { copy(to, get(), count); }
  void copy_to_device(T* to, std::size_t count = all) const { copy(to, get(), count); }

 private:
  static constexpr std::size_t all = ~std::size_t(0);

  void copy(T* to, const T* from, std::size_t count) const {
    if (count != all && count > count_)
      estoc::detail::raise<estoc::ArgumentError>("a copy of ", count, " elements does not fit an allocation of ",
                                                 count_);
    device_memory::copy_device_to_device(to, from, std::min(count, count_));
  }
  void swap(DeviceAllocation& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(count_, other.count_);
  }

  std::unique_ptr<estoc::DeviceBuffer<char>> memory_;
  std::size_t count_ = 0;
};

namespace device_memory {
template <class T> using allocation = DeviceAllocation<T>;
}

}  // namespace cutlass

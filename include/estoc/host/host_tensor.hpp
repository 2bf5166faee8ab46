// Host only: matrices that own their memory, with a copy on the GPU or the emulator once one is asked for.
#pragma once

#include <memory>
#include <vector>

#include <estoc/arch/launch.hpp>
#include <estoc/core/error.hpp>
#include <estoc/core/view.hpp>

namespace estoc {
namespace detail {

// Zeroed elements, packed if they are narrower than a byte.
template <class T> class MirroredArray {
 public:
  MirroredArray() = default;
  explicit MirroredArray(i64 count) : host_(bytes_for<T>(count) / sizeof(T)) {}

  [[nodiscard]] T* host() { return host_.data(); }
  [[nodiscard]] const T* host() const { return host_.data(); }
  // Null until `mirror`.
  [[nodiscard]] T* device() const { return device_ ? device_->data() : nullptr; }

  // Allocates the device's copy from the host's values, unless there is one. Returns whether it did.
  bool mirror() {
    if (device_) return false;
    device_ = std::make_unique<DeviceBuffer<T>>(host_.size());
    upload();
    return true;
  }
  void upload() { copy(device(), host()); }
  void download() { copy(host(), device()); }

 private:
  // Kernels on any stream may be using the memory before the copy, or after it.
  void copy(T* to, const T* from) const {
    if (!device_ || host_.empty()) return;
    target::synchronize();
    target::copy(to, from, host_.size() * sizeof(T));
    target::synchronize();
  }

  std::vector<T> host_;
  std::unique_ptr<DeviceBuffer<T>> device_;
};

}  // namespace detail

// A batch of dense matrices that start as zeros. It is also the Matrix view of its own host memory.
template <class T, Layout layout = Layout::row_major> class HostTensor : public Matrix<T, layout> {
 public:
  HostTensor(i64 row_count, i64 column_count, i64 batch_count = 1)
      : Matrix<T, layout>(shape_of(row_count, column_count, batch_count)),
        memory_(row_count * column_count * batch_count) {
    this->data = memory_.host();
  }

  // The view of the device's copy. The first call makes it from the host's values, and later ones copy nothing.
  Matrix<T, layout> device() {
    memory_.mirror();
    return {memory_.device(), this->rows, this->columns, this->pitch, this->batches, this->batch_stride};
  }

  // Copies from the host, and returns device().
  Matrix<T, layout> to_device() {
    if (!memory_.mirror()) memory_.upload();
    return device();
  }

  // Waits for all kernels, and copies from the device.
  HostTensor& to_host() {
    if (memory_.device() == nullptr)
      detail::raise<ArgumentError>("this tensor has no copy on the device; call device() or to_device() first");
    memory_.download();
    return *this;
  }

 private:
  static Matrix<T, layout> shape_of(i64 row_count, i64 column_count, i64 batch_count) {
    if (row_count < 0 || column_count < 0 || batch_count < 0)
      detail::raise<ArgumentError>(batch_count, " matrices of ", row_count, " x ", column_count,
                                   " were asked for; extents must not be negative");
    const i64 leading_dimension = layout == Layout::row_major ? column_count : row_count;
    return Matrix<T, layout>{nullptr, row_count, column_count, leading_dimension}.batched(batch_count);
  }

  detail::MirroredArray<T> memory_;
};

}  // namespace estoc

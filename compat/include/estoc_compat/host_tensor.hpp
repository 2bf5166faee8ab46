// A tensor that owns its memory, on the host and optionally on the device.
#pragma once

#include <estoc_compat/device_memory.hpp>
#include <estoc_compat/tensor_ref.hpp>

#include <estoc/host/host_tensor.hpp>

namespace cutlass {

template <class Element_, class Layout_> class HostTensor {
 public:
  using Element = Element_;
  using Layout = Layout_;
  using TensorCoord = typename Layout::TensorCoord;
  using TensorRef = cutlass::TensorRef<Element, Layout>;
  using TensorView = cutlass::TensorView<Element, Layout>;
  using ConstTensorRef = cutlass::TensorRef<const Element, Layout>;
  using ConstTensorView = cutlass::TensorView<const Element, Layout>;

  HostTensor() = default;
  HostTensor(TensorCoord extent, bool device_backed = true) { reset(extent, device_backed); }
  HostTensor(TensorCoord extent, const Layout& layout, bool device_backed = true) {
    reset(extent, layout, device_backed);
  }

  void reset(TensorCoord extent, bool device_backed = true) { reset(extent, Layout::packed(extent), device_backed); }
  void reset(TensorCoord extent, const Layout& layout, bool device_backed = true) {
    extent_ = extent;
    layout_ = layout;
    reserve(capacity(), device_backed);
  }
  // Keeps the contents if they have room for the new extent.
  void resize(TensorCoord extent, bool device_backed = true) {
    extent_ = extent;
    layout_ = Layout::packed(extent);
    if (capacity() > reserved_) reserve(capacity(), device_backed);
    if (device_backed) memory_.mirror();
  }
  // Discards the contents, and keeps the extent and the layout.
  void reserve(std::int64_t count, bool device_backed = true) {
    memory_ = estoc::detail::MirroredArray<Element>(count);
    reserved_ = count;
    if (device_backed) memory_.mirror();
  }

  [[nodiscard]] TensorCoord extent() const { return extent_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] auto stride() const { return layout_.stride(); }
  [[nodiscard]] auto stride(int dimension) const { return layout_.stride()[dimension]; }
  // Of one tensor, however much is reserved.
  [[nodiscard]] std::int64_t capacity() const { return layout_.capacity(extent_); }
  [[nodiscard]] std::size_t size() const { return reserved_; }
  [[nodiscard]] std::int64_t offset(TensorCoord coord) const { return layout_(coord); }
  [[nodiscard]] bool device_backed() const { return memory_.device() != nullptr; }

  void sync_device() { memory_.upload(); }
  void sync_host() { memory_.download(); }

  Element* host_data() { return memory_.host(); }
  Element* host_data_ptr_offset(std::int64_t offset) { return detail::advanced(host_data(), offset); }
  decltype(auto) host_data(std::int64_t index) { return estoc::element(host_data(), index); }
  TensorRef host_ref(std::int64_t offset = 0) { return {host_data_ptr_offset(offset), layout_}; }
  TensorView host_view(std::int64_t offset = 0) { return {host_ref(offset), extent_}; }
  decltype(auto) at(TensorCoord coord) { return host_ref().at(coord); }

  [[nodiscard]] const Element* host_data() const { return memory_.host(); }
  [[nodiscard]] ConstTensorRef host_ref(std::int64_t offset = 0) const {
    return {detail::advanced(host_data(), offset), layout_};
  }
  [[nodiscard]] ConstTensorView host_view(std::int64_t offset = 0) const { return {host_ref(offset), extent_}; }
  [[nodiscard]] decltype(auto) at(TensorCoord coord) const { return host_ref().at(coord); }

  [[nodiscard]] Element* device_data() const { return memory_.device(); }
  [[nodiscard]] Element* device_data_ptr_offset(std::int64_t offset) const {
    return detail::advanced(device_data(), offset);
  }
  [[nodiscard]] TensorRef device_ref(std::int64_t offset = 0) const {
    return {device_data_ptr_offset(offset), layout_};
  }
  [[nodiscard]] TensorView device_view(std::int64_t offset = 0) const { return {device_ref(offset), extent_}; }

 private:
  TensorCoord extent_;
  Layout layout_;
  std::int64_t reserved_ = 0;
  estoc::detail::MirroredArray<Element> memory_;
};

}  // namespace cutlass

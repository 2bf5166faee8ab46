// Views of matrices in any layout. They own nothing.
#pragma once

#include <estoc_compat/layout.hpp>
#include <estoc_compat/numbers.hpp>

namespace cutlass {
namespace detail {

// For sub-byte elements, `count` must end on a byte boundary.
template <class T> ESTOC_HOST_DEVICE T* advanced(T* pointer, std::int64_t count) {
  return pointer + (estoc::bits_of<T> < 8 ? count * estoc::bits_of<T> / 8 : count);
}

}  // namespace detail

template <class Element_, class Layout_> class TensorRef {
 public:
  using Element = Element_;
  using Layout = Layout_;
  using TensorCoord = MatrixCoord;

  TensorRef() = default;
  ESTOC_HOST_DEVICE TensorRef(Element* data, const Layout& layout) : data_(data), layout_(layout) {}
  template <class Writable>
    requires std::is_same_v<const Writable, Element>
  ESTOC_HOST_DEVICE TensorRef(const TensorRef<Writable, Layout>& other) : TensorRef(other.data(), other.layout()) {}

  [[nodiscard]] ESTOC_HOST_DEVICE Element* data() const { return data_; }
  [[nodiscard]] ESTOC_HOST_DEVICE bool good() const { return data_ != nullptr; }
  [[nodiscard]] ESTOC_HOST_DEVICE const Layout& layout() const { return layout_; }
  [[nodiscard]] ESTOC_HOST_DEVICE auto stride() const { return layout_.stride(); }
  [[nodiscard]] ESTOC_HOST_DEVICE auto stride(int dimension) const { return layout_.stride()[dimension]; }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t offset(MatrixCoord coord) const { return layout_(coord); }

  [[nodiscard]] ESTOC_HOST_DEVICE decltype(auto) at(MatrixCoord coord) const {
    return estoc::element(data_, offset(coord));
  }
  ESTOC_HOST_DEVICE decltype(auto) operator[](MatrixCoord coord) const { return at(coord); }

  ESTOC_HOST_DEVICE void reset(Element* data = nullptr) { data_ = data; }
  ESTOC_HOST_DEVICE TensorRef& add_pointer_offset(std::int64_t count) {
    data_ = detail::advanced(data_, count);
    return *this;
  }
  ESTOC_HOST_DEVICE TensorRef& add_coord_offset(MatrixCoord coord) { return add_pointer_offset(offset(coord)); }

 private:
  Element* data_ = nullptr;
  Layout layout_;
};

template <class Element, class Layout> class TensorView : public TensorRef<Element, Layout> {
 public:
  TensorView() = default;
  ESTOC_HOST_DEVICE TensorView(const TensorRef<Element, Layout>& ref, MatrixCoord extent)
      : TensorRef<Element, Layout>(ref), extent_(extent) {}
  ESTOC_HOST_DEVICE TensorView(Element* data, const Layout& layout, MatrixCoord extent)
      : TensorView({data, layout}, extent) {}

  [[nodiscard]] ESTOC_HOST_DEVICE MatrixCoord extent() const { return extent_; }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t capacity() const { return this->layout().capacity(extent_); }
  [[nodiscard]] ESTOC_HOST_DEVICE TensorRef<Element, Layout> ref() const { return *this; }

 private:
  MatrixCoord extent_;
};

namespace detail {

// A view in the form that estoc's host utilities take.
template <class Element, class Layout> struct AnyLayoutMatrix {
  static constexpr int batches = 1;
  Element* data;
  Layout layout;
  int rows, columns;

  AnyLayoutMatrix(const TensorRef<Element, Layout>& ref, MatrixCoord extent)
      : data(ref.data()), layout(ref.layout()), rows(extent.row()), columns(extent.column()) {}
  explicit AnyLayoutMatrix(const TensorView<Element, Layout>& view) : AnyLayoutMatrix(view, view.extent()) {}

  decltype(auto) operator[](estoc::Coordinate at) const { return estoc::element(data, layout({at.row, at.column})); }
};

}  // namespace detail
}  // namespace cutlass

// Views of tensors in any layout. They own nothing.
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
  using TensorCoord = typename Layout::TensorCoord;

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
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t offset(TensorCoord coord) const { return layout_(coord); }

  [[nodiscard]] ESTOC_HOST_DEVICE decltype(auto) at(TensorCoord coord) const {
    return estoc::element(data_, offset(coord));
  }
  ESTOC_HOST_DEVICE decltype(auto) operator[](TensorCoord coord) const { return at(coord); }

  [[nodiscard]] ESTOC_HOST_DEVICE TensorRef<const Element, Layout> const_ref() const { return {data_, layout_}; }

  ESTOC_HOST_DEVICE void reset(Element* data = nullptr) { data_ = data; }
  ESTOC_HOST_DEVICE void reset(Element* data, const Layout& layout) { *this = {data, layout}; }
  ESTOC_HOST_DEVICE TensorRef& add_pointer_offset(std::int64_t count) {
    data_ = detail::advanced(data_, count);
    return *this;
  }
  ESTOC_HOST_DEVICE TensorRef& add_coord_offset(TensorCoord coord) { return add_pointer_offset(offset(coord)); }

 private:
  Element* data_ = nullptr;
  Layout layout_;
};

template <class Element, class Layout>
ESTOC_HOST_DEVICE TensorRef<Element, Layout> make_TensorRef(Element* data, const Layout& layout) {
  return {data, layout};
}

template <class Element, class Layout> class TensorView : public TensorRef<Element, Layout> {
 public:
  using TensorCoord = typename Layout::TensorCoord;

  TensorView() = default;
  ESTOC_HOST_DEVICE TensorView(const TensorRef<Element, Layout>& ref, TensorCoord extent)
      : TensorRef<Element, Layout>(ref), extent_(extent) {}
  ESTOC_HOST_DEVICE TensorView(Element* data, const Layout& layout, TensorCoord extent)
      : TensorView({data, layout}, extent) {}

  [[nodiscard]] ESTOC_HOST_DEVICE TensorCoord extent() const { return extent_; }
  [[nodiscard]] ESTOC_HOST_DEVICE int extent(int dimension) const { return extent_[dimension]; }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t size() const { return extent_.product(); }
  [[nodiscard]] ESTOC_HOST_DEVICE bool contains(TensorCoord coord) const {
    for (int i = 0; i < Layout::kRank; ++i)
      if (coord[i] < 0 || coord[i] >= extent_[i]) return false;
    return true;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t capacity() const { return this->layout().capacity(extent_); }
  [[nodiscard]] ESTOC_HOST_DEVICE TensorRef<Element, Layout> ref() const { return *this; }

 private:
  TensorCoord extent_;
};

namespace detail {

// A view in the form that estoc's host utilities take. Its columns are its last dimension.
template <class Element, class Layout> struct AnyLayoutMatrix {
  using TensorCoord = typename Layout::TensorCoord;
  static constexpr int batches = 1, last = Layout::kRank - 1;
  Element* data;
  Layout layout;
  TensorCoord extent;
  int rows = 1, columns = extent[last];

  AnyLayoutMatrix(const TensorRef<Element, Layout>& ref, TensorCoord whole)
      : data(ref.data()), layout(ref.layout()), extent(whole) {
    for (int i = 0; i < last; ++i) rows *= extent[i];
  }
  explicit AnyLayoutMatrix(const TensorView<Element, Layout>& view) : AnyLayoutMatrix(view, view.extent()) {}

  [[nodiscard]] TensorCoord coord_of(estoc::Coordinate at) const {
    TensorCoord coord;
    coord[last] = at.column;
    for (int i = last - 1; i > 0; at.row /= extent[i--]) coord[i] = at.row % extent[i];
    coord[0] = at.row;
    return coord;
  }
  decltype(auto) operator[](estoc::Coordinate at) const { return estoc::element(data, layout(coord_of(at))); }
};

}  // namespace detail
}  // namespace cutlass

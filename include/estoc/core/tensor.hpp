// Host only: an array whose type, rank and strides are run-time values.
#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>
#include <ostream>

#include <estoc/core/error.hpp>
#include <estoc/core/number.hpp>
#include <estoc/core/view.hpp>

namespace estoc {

// Extents or strides, outermost first.
class Dims {
 public:
  static constexpr int max_rank = 16;

  // Only the values in use are set or copied: a small call makes dozens of these.
  Dims() {}  // NOLINT(modernize-use-equals-default)
  Dims(const Dims& other) { *this = other; }
  Dims& operator=(const Dims& other) {  // NOLINT(bugprone-unhandled-self-assignment)
    size_ = other.size_;
    for (int i = 0; i < size_; ++i) values_[i] = other.values_[i];
    return *this;
  }
  Dims(std::initializer_list<i64> values) {
    for (const i64 value : values) push_back(value);
  }

  void push_back(i64 value) {
    if (size_ == max_rank)
      detail::raise<ArgumentError>("an array has more than ", max_rank, " dimensions; reshape it to fewer");
    values_[size_++] = value;
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const i64* begin() const { return values_.data(); }
  [[nodiscard]] const i64* end() const { return values_.data() + size_; }
  i64& operator[](int i) { return values_[i]; }
  i64 operator[](int i) const { return values_[i]; }

  bool operator==(const Dims& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

  friend std::ostream& operator<<(std::ostream& out, const Dims& dims) {
    out << '(';
    for (int i = 0; i < dims.size(); ++i) out << (i ? ", " : "") << dims[i];
    return out << (dims.size() == 1 ? ",)" : ")");
  }

 private:
  std::array<i64, max_rank> values_;
  int size_ = 0;
};

// A view: it owns nothing. Strides count elements, and may be zero or negative.
struct Tensor {
  static constexpr int host = -1, detect = -2;

  void* data = nullptr;
  DType dtype = DType::f32;
  Dims shape, strides;
  int location = detect;    // a GPU's ordinal, `host`, or `detect` to ask the driver
  bool conjugated = false;  // its complex elements stand for their conjugates

  Tensor() = default;
  Tensor(const void* first, DType type, const Dims& extents, const Dims& steps, int where = detect)
      : data(const_cast<void*>(first)), dtype(type), shape(extents), strides(steps), location(where) {}

  template <class T, Layout layout> Tensor(const Matrix<T, layout>& matrix) : Tensor(matrix.data, dtype_of<T>, {}, {}) {
    if (matrix.batches != 1) add_dimension(matrix.batches, matrix.batch_stride);
    add_dimension(matrix.rows, layout == Layout::row_major ? matrix.pitch : 1);
    add_dimension(matrix.columns, layout == Layout::row_major ? 1 : matrix.pitch);
  }

 private:
  void add_dimension(i64 extent, i64 stride) {
    shape.push_back(extent);
    strides.push_back(stride);
  }
};

namespace detail {

inline i64 product(const Dims& dims) {
  i64 result = 1;
  for (const i64 value : dims) result *= value;
  return result;
}

inline Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  u64 stride = 1;  // a shape that overflows this is refused later
  for (int i = shape.size() - 1; i >= 0; stride *= shape[i--]) strides[i] = i64(stride);
  return strides;
}

// Row-major and without gaps, as any empty array is.
inline bool is_dense(const Tensor& array) {
  const Dims dense = dense_strides(array.shape);
  for (int i = 0; i < dense.size(); ++i)
    if (array.shape[i] != 1 && array.strides[i] != dense[i]) return product(array.shape) == 0;
  return true;
}

// The same memory, with the last two dimensions exchanged if it has two.
inline Tensor transposed(Tensor array) {
  if (const int last = array.shape.size() - 1; last > 0) {
    std::swap(array.shape[last - 1], array.shape[last]);
    std::swap(array.strides[last - 1], array.strides[last]);
  }
  return array;
}

// Calls visit(T{}) for the type that `type` names.
template <class Visit> void with_type(DType type, Visit visit) {
  switch (type) {
    case DType::f16: return visit(f16{});
    case DType::bf16: return visit(bf16{});
    case DType::f32: return visit(0.0F);
    case DType::f64: return visit(0.0);
    case DType::e4m3: return visit(e4m3{});
    case DType::e5m2: return visit(e5m2{});
    case DType::s8: return visit(s8{});
    case DType::u8: return visit(u8{});
    case DType::s32: return visit(0);
    default: raise<DTypeError>("arrays of ", name_of(type), " are not supported here; convert them");
  }
}

// The same for an array that is only read, which may also hold scales or indices.
template <class Visit> void with_source_type(DType type, Visit visit) {
  type == DType::e8m0 ? visit(e8m0{}) : type == DType::s64 ? visit(i64{}) : with_type(type, visit);
}

}  // namespace detail
}  // namespace estoc

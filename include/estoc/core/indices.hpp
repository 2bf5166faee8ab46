// The axes of a matrix, and arrays of indices along one.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc {

enum class Axis { none, rows, columns, both };

ESTOC_HOST_DEVICE constexpr Axis transposed(Axis axis) {
  return axis == Axis::rows ? Axis::columns : axis == Axis::columns ? Axis::rows : axis;
}

namespace detail {

// The caller's s32 or s64 indices into `limit` rows or columns. They are absent if `data` is null.
struct Indices {
  const void* data;
  i64 stride;
  int limit;
  bool is_s64;

  [[nodiscard]] ESTOC_HOST_DEVICE bool exist() const { return data != nullptr; }

  [[nodiscard]] ESTOC_HOST_DEVICE i64 unchecked(i64 i) const {
    return is_s64 ? static_cast<const i64*>(data)[i * stride] : static_cast<const int*>(data)[i * stride];
  }

  // -1 for one that is negative or past the limit, so that no index can cause a stray access.
  [[nodiscard]] ESTOC_HOST_DEVICE int operator[](i64 i) const {
    const i64 index = unchecked(i);
    return u64(index) < u64(limit) ? int(index) : -1;
  }
  bool operator==(const Indices&) const = default;
};

}  // namespace detail
}  // namespace estoc

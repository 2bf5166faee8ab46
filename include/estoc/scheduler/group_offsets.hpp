// The ends of the groups of a grouped GEMM. Plain C++, for the host too.
#pragma once

#include <estoc/core/number.hpp>

namespace estoc::detail {

struct GroupOffsets {
  const void* ends;
  i64 stride;
  int count;
  bool is_s64;

  [[nodiscard]] ESTOC_HOST_DEVICE i64 operator[](i64 group) const {
    return is_s64 ? static_cast<const i64*>(ends)[group * stride] : static_cast<const int*>(ends)[group * stride];
  }

  // Whatever the offsets hold, a group lies inside the extent and after the one before it.
  template <class Index> [[nodiscard]] ESTOC_HOST_DEVICE Index end_of(i64 group, Index begin, Index extent) const {
    return Index(clamped<i64>((*this)[group], begin, extent));
  }

  [[nodiscard]] ESTOC_HOST_DEVICE i64 last_end(i64 extent) const {
    i64 end = 0;
    for (int group = 0; group < count; ++group) end = end_of(group, end, extent);
    return end;
  }

  // The group that holds a row, or `count` for a row past the last group.
  [[nodiscard]] ESTOC_HOST_DEVICE int group_of(int row) const {
    constexpr int batch = 16;  // loads in flight
    for (int first = 0; first < count; first += batch) {
      int found = count;
      ESTOC_UNROLL
      for (int i = batch - 1; i >= 0; --i)
        if (const int group = lesser(first + i, count - 1); (*this)[group] > row) found = group;
      if (found != count) return found;
    }
    return count;
  }
};

}  // namespace estoc::detail

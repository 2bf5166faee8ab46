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

  // The group that holds a row, or `count` for a row past the last group.
  [[nodiscard]] ESTOC_HOST_DEVICE int group_of(int row) const {
    int group = 0;
    while (group < count && (*this)[group] <= row) ++group;
    return group;
  }
};

}  // namespace estoc::detail

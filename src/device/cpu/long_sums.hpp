// A long sum is added in three levels, so that it neither drifts nor wraps: a pass over a few hundred terms starts from
// zero, a slice adds up passes, and the slices meet in a wider type. Where they end depends on the sum's length alone.
#pragma once

#include <algorithm>

#include "device/cpu/microkernel.hpp"

namespace estoc::detail::cpu {

template <class Sum> using Total = Conditional<is_same<Sum, u32>, i64, double>;

inline constexpr i64 longest_pass = 512, passes_in_slice = 64;
static_assert(longest_pass * passes_in_slice * 255 * 255 < 1LL << 31, "a slice of integers must fit in 32 bits");

template <class Sum> void add_to_totals(const Sum* sums, i64 count, Total<Sum>* totals) {
  for (i64 i = 0; i < count; ++i) totals[i] += Conditional<is_same<Sum, u32>, int, Sum>(sums[i]);
}

// The totals in a type that the epilogue takes: as they are, or rounded into `sums`.
template <class Sum> auto* for_epilogue(Total<Sum>* totals, i64 count, Sum* sums) {
  if constexpr (is_same<Sum, float>) {
    for (i64 i = 0; i < count; ++i) sums[i] = float(totals[i]);
    return sums;
  } else {
    return totals;
  }
}

// The sums of a task's tiles between passes. Every pass visits the tiles in the same order.
template <class Sum> class KeptSums {
 public:
  // Counted in Sums, for `count` of them that take up to `passes`.
  static i64 size(i64 count, i64 passes) {
    return round_up(count, 16LL) * (passes <= 1 ? 0 : passes <= passes_in_slice ? 1 : 1 + i64(8 / sizeof(Sum)));
  }

  // For one of the passes. `memory` has that size.
  KeptSums(Sum* memory, i64 count, i64 pass, i64 passes)
      : slice_(memory),
        totals_(passes > passes_in_slice ? reinterpret_cast<Total<Sum>*>(memory + round_up(count, 16LL)) : nullptr),
        starts_slice_(pass % passes_in_slice == 0),
        ends_slice_(pass + 1 == passes || (pass + 1) % passes_in_slice == 0),
        in_first_slice_(pass < passes_in_slice),
        is_last_(pass + 1 == passes) {}

  // The next tile, of `count` sums: multiply(from, to) is a microkernel's, and in the last pass store(sums) follows.
  template <class Multiply, class Store> void add_tile(i64 count, Multiply multiply, Store store) {
    alignas(64) Sum sums[largest_micro_tile];
    multiply(starts_slice_ ? nullptr : slice_ + done_, ends_slice_ ? sums : slice_ + done_);
    if (totals_ == nullptr) {
      if (is_last_) store(+sums);
    } else if (ends_slice_) {
      if (in_first_slice_) std::fill_n(totals_ + done_, count, 0);
      add_to_totals(sums, count, totals_ + done_);
      if (is_last_) store(for_epilogue<Sum>(totals_ + done_, count, sums));
    }
    done_ += count;
  }

 private:
  Sum* slice_;
  Total<Sum>* totals_;
  bool starts_slice_, ends_slice_, in_first_slice_, is_last_;
  i64 done_ = 0;
};

}  // namespace estoc::detail::cpu

// Accumulation over a long K, in three levels, so that it neither drifts nor wraps: a pass over a few hundred terms
// starts from zero, a slice adds up passes, and the slices are added in a wider type. The boundaries depend on K alone.
#pragma once

#include <algorithm>

#include "device/cpu/microkernel.hpp"

namespace estoc::detail::cpu {

template <class Acc> using Total = Conditional<is_same<Acc, u32>, i64, double>;

inline constexpr i64 max_pass_k = 512, passes_in_slice = 64;
static_assert(max_pass_k * passes_in_slice * 255 * 255 < 1LL << 31, "a slice of integers must fit in 32 bits");

template <class Acc> void add_to_totals(const Acc* acc, i64 count, Total<Acc>* totals) {
  for (i64 i = 0; i < count; ++i) totals[i] += Conditional<is_same<Acc, u32>, int, Acc>(acc[i]);
}

// The totals in a type that the epilogue takes: as they are, or rounded into `acc`.
template <class Acc> auto* for_epilogue(Total<Acc>* totals, i64 count, Acc* acc) {
  if constexpr (is_same<Acc, float>) {
    for (i64 i = 0; i < count; ++i) acc[i] = float(totals[i]);
    return acc;
  } else {
    return totals;
  }
}

// The partial sums of a task's tiles between passes. Every pass visits the tiles in the same order.
template <class Acc> class PartialSums {
 public:
  // The memory, in elements of Acc, for `count` accumulators over up to `passes` passes.
  static i64 size(i64 count, i64 passes) {
    return round_up(count, 16LL) * (passes <= 1 ? 0 : passes <= passes_in_slice ? 1 : 1 + i64(8 / sizeof(Acc)));
  }

  // For one of the passes. `memory` has that size.
  PartialSums(Acc* memory, i64 count, i64 pass, i64 passes)
      : slice_(memory),
        totals_(passes > passes_in_slice ? reinterpret_cast<Total<Acc>*>(memory + round_up(count, 16LL)) : nullptr),
        starts_slice_(pass % passes_in_slice == 0),
        ends_slice_(pass + 1 == passes || (pass + 1) % passes_in_slice == 0),
        in_first_slice_(pass < passes_in_slice),
        is_last_(pass + 1 == passes) {}

  // Adds the next tile of `count` accumulators. multiply(from, to) runs the microkernel, and in the last pass
  // store(acc) follows.
  template <class Multiply, class Store> void add_tile(i64 count, Multiply multiply, Store store) {
    alignas(64) Acc acc[max_micro_tile];
    multiply(starts_slice_ ? nullptr : slice_ + done_, ends_slice_ ? acc : slice_ + done_);
    if (totals_ == nullptr) {
      if (is_last_) store(+acc);
    } else if (ends_slice_) {
      if (in_first_slice_) std::fill_n(totals_ + done_, count, 0);
      add_to_totals(acc, count, totals_ + done_);
      if (is_last_) store(for_epilogue<Acc>(totals_ + done_, count, acc));
    }
    done_ += count;
  }

 private:
  Acc* slice_;
  Total<Acc>* totals_;
  bool starts_slice_, ends_slice_, in_first_slice_, is_last_;
  i64 done_ = 0;
};

}  // namespace estoc::detail::cpu

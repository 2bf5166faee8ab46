// Products of one warpgroup, on Hopper's wgmma. This header includes the whole warpgroup layer.
#pragma once

#include <estoc/arch/math.hpp>
#include <estoc/tile/consumer_turns.hpp>
#include <estoc/tile/tile_ring.hpp>
#include <estoc/tile/warpgroup_fragment.hpp>

namespace estoc {
namespace detail {

template <class T, int columns> ESTOC_DEVICE void pin(WarpgroupAccumulators<T, columns>& acc) {
  arch::wgmma_pin(acc.values);
}

template <class T, int depth> ESTOC_DEVICE void pin(WarpgroupFragment<T, depth>& a) {
  ESTOC_UNROLL
  for (auto& step : a.registers) arch::wgmma_pin(step);
}

// Calls issue(k) for each instruction along K, as one commit group.
template <class A, class BTile, class Acc, class Issue> ESTOC_DEVICE void issue_group(Acc& acc, Issue issue) {
  static_assert(A::depth == BTile::depth, "A and B must have the same depth");
  static_assert(A::depth * bits_of<typename A::Element> % 256 == 0, "the depth must be a multiple of 32 bytes");
  static_assert(A::extent >= Acc::rows && BTile::extent >= Acc::columns,
                "A needs 64 rows, and B as many columns as the accumulators have");
  pin(acc);
  arch::wgmma_fence();
  ESTOC_UNROLL
  for (int k = 0; k < A::depth; k += 256 / bits_of<typename A::Element>) issue(k);
  arch::wgmma_commit();
}

}  // namespace detail

// For a whole warpgroup. Starts acc = a * b, or with `accumulate` acc += a * b, over the tiles' whole depth.
template <class Sum, int columns, class ATile, class BTile>
ESTOC_DEVICE void start_product(WarpgroupAccumulators<Sum, columns>& acc, const ATile& a, const BTile& b,
                                bool accumulate, u32 first_row = 0) {
  detail::issue_group<ATile, BTile>(acc, [&](int k) {
    arch::wgmma<typename ATile::Element, ATile::major, BTile::major, typename BTile::Element>(
        acc.values, a.descriptor(first_row, k), b.descriptor(0, k), accumulate || k > 0);
  });
}

// The same with A in registers.
template <class Sum, int columns, class A, int depth, class BTile>
ESTOC_DEVICE void start_product(WarpgroupAccumulators<Sum, columns>& acc, WarpgroupFragment<A, depth>& a,
                                const BTile& b, bool accumulate) {
  detail::pin(a);
  detail::issue_group<WarpgroupFragment<A, depth>, BTile>(acc, [&](int k) {
    arch::wgmma<A, BTile::major, typename BTile::Element>(acc.values, a.registers[k * bits_of<A> / 256],
                                                          b.descriptor(0, k), accumulate || k > 0);
  });
}

// Waits until only the `pending` latest products may still run. `finished` are the accumulators of the others, whose
// uses the compiler must not move above the wait.
template <int pending = 0, class... Acc> ESTOC_DEVICE void wait_for_products(Acc&... finished) {
  arch::wgmma_wait<pending>();
  (detail::pin(finished), ...);
}

}  // namespace estoc

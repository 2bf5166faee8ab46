// The orders in which blocks take tiles.
#pragma once

#include <estoc_compat/coord.hpp>

#include <estoc/arch/instructions.hpp>

namespace cutlass::gemm::threadblock {

// Bands of N rows of tiles.
template <int N = 1> struct GemmIdentityThreadblockSwizzle {
  static constexpr int band = N;
};

struct GemmBatchedIdentityThreadblockSwizzle : GemmIdentityThreadblockSwizzle<> {};
struct GemmHorizontalThreadblockSwizzle : GemmIdentityThreadblockSwizzle<> {};
struct GemmSplitKHorizontalThreadblockSwizzle : GemmIdentityThreadblockSwizzle<> {};
template <int N = 1> struct GemmSplitKIdentityThreadblockSwizzle : GemmIdentityThreadblockSwizzle<N> {};
// K is split if the tiles would leave most SMs idle.
struct ThreadblockSwizzleStreamK : GemmIdentityThreadblockSwizzle<> {};

struct GemvBatchedStridedThreadblockDefaultSwizzle {
  [[nodiscard]] ESTOC_HOST_DEVICE BatchedGemmCoord get_tiled_shape(BatchedGemmCoord problem,
                                                                   BatchedGemmCoord tile) const {
    using estoc::ceil_div;
    return {1, ceil_div(problem.n(), tile.n()), ceil_div(problem.k(), tile.k()),
            ceil_div(problem.batch(), tile.batch())};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE dim3 get_grid_shape(BatchedGemmCoord tiles) const {
    return {unsigned(tiles.n()), unsigned(tiles.batch()), unsigned(tiles.k())};
  }
};

}  // namespace cutlass::gemm::threadblock

namespace cutlass::conv::threadblock {

template <int N = 1>
struct StridedDgradIdentityThreadblockSwizzle : gemm::threadblock::GemmIdentityThreadblockSwizzle<N> {};
struct StridedDgradHorizontalThreadblockSwizzle : StridedDgradIdentityThreadblockSwizzle<> {};

}  // namespace cutlass::conv::threadblock

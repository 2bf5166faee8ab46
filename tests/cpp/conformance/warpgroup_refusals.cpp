// Each use must fail to compile, with the words of its comment.
#include <estoc/host/tma_tile.hpp>
#include <estoc/tile/warpgroup.hpp>

using namespace estoc;

void misuse(WarpgroupAccumulators<float, 48>& acc, WarpgroupFragment<f16, 64>& a,
            Matrix<f16, Layout::row_major> matrix) {
  a.assign(acc);                                                        // REFUSED: as many columns as the fragment
  WarpgroupFragment<float, 48> floats;                                  // REFUSED: takes an A of f16
  WarpgroupFragment<e4m3, 48> bytes;                                    // REFUSED: depth of a fragment
  start_product(acc, a, SharedTile<f16, 48, arch::Major::k, 32>{}, 0);  // REFUSED: same depth
  start_product(acc, a, SharedTile<f16, 40>{}, 0);                      // REFUSED: B as many columns
  tma_source<SharedTile<bf16, 64>>(matrix);                             // REFUSED: different types
  tma_source<SharedTile<f16, 512>>(matrix);                             // REFUSED: 8 to 256 lines
}

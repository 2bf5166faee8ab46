// Matrices as kernel arguments: their tensor maps, strides and extents.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/core/indices.hpp>
#include <estoc/core/view.hpp>

namespace estoc::detail {

// A batch of matrices as a kernel receives it. For an operand, rows run along M or N and columns along K.
struct MatrixArgument {
  arch::TensorMap map;  // rank 4: the contiguous dimension, the other one, the inner batch, the outer batch
  StridedView view;
  int rows, columns;
  arch::L2Hint hint = arch::L2Hint::normal;

  struct MapBatch {
    int inner, outer;
  };

  // In the map, a broadcast batch dimension has extent 1.
  [[nodiscard]] ESTOC_HOST_DEVICE MapBatch map_batch(int outer, int inner) const {
    return {view.inner_batch_stride != 0 ? inner : 0, view.outer_batch_stride != 0 ? outer : 0};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE MapBatch map_batch(int batch) const {
    const auto [outer, inner] = view.inner_batches.divide(batch);
    return map_batch(int(outer), int(inner));
  }
};

// TMA zero-fills an out-of-bounds row several times slower than it loads one, so such rows are not requested. The stale
// data in their place reaches only accumulators that are never stored.
struct OperandArgument : MatrixArgument {
  union {
    arch::TensorMap edge_map;   // K-major only: like `map`, with a shorter box for the last rows
    arch::TensorMap scale_map;  // of a quantized weight
    Indices indices;            // of a gathered operand
  };
  StridedView scales;  // if any: rows, or blocks of rows, by blocks of K
};

// The box of one TMA load when 2^sharers_log2 blocks multicast a tile to each other. They split a K-major tile by rows,
// and an MN-major one, whose boxes have a fixed width, by K.
struct LoadBox {
  int rows, k;
};
ESTOC_HOST_DEVICE constexpr LoadBox load_box(int extent, int tile_k, arch::Major major, u32 sharers_log2) {
  return major == arch::Major::k ? LoadBox{extent >> sharers_log2, tile_k} : LoadBox{tile_k, tile_k >> sharers_log2};
}

}  // namespace estoc::detail

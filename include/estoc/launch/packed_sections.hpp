// Host only: the sizes of a quantized weight's parts.
#pragma once

#include <estoc/operand/packed_matrix.hpp>
#include <estoc/spec/quantization.hpp>

namespace estoc::detail {

inline PackedSections sections_of(const Quantization& weight) {
  const Packing packing = packing_of(weight);
  const i64 row_blocks = ceil_div<i64>(weight.n, packed_rows), k = weight.stored_k();
  i64 end = 0;
  // Each starts a cache line of 128 bytes.
  const auto after = [&](i64 bytes) { return end += round_up(bytes, 128LL); };
  return {.row_blocks = row_blocks,
          .codes = after(packing.is_sparse() ? 0 : weight.n * i64(sizeof(ColumnScale))),
          .scales = after(ceil_div<i64>(k, packed_k) * row_blocks * packing.code_block_bytes()),
          .order = after(ceil_div<i64>(k, packing.scale_block_k()) * row_blocks * packing.scale_block_bytes()),
          .bytes = after(weight.reordered_k * i64(sizeof(int)))};
}

inline PackedMatrix packed_matrix(void* data, const Quantization& weight) {
  return {static_cast<u8*>(data), sections_of(weight), packing_of(weight)};
}

}  // namespace estoc::detail

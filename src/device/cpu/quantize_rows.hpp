// Quantizes rows, or blocks of rows, to 8 bits with a scale for each.
#pragma once

#include <estoc/launch/matrix_batch.hpp>

namespace estoc::detail::cpu {

// Only the first `rows` of each matrix.
void quantize_rows(const MatrixBatch& from, const MatrixBatch& to, const MatrixBatch& scales, const Dims& batch,
                   i64 rows, i64 block_length);

}  // namespace estoc::detail::cpu

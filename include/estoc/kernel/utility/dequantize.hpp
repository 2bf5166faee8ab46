// Writes a quantized weight as an ordinary array.
#pragma once

#include <estoc/kernel/utility/row_grid.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

template <Packing packing, class T> ESTOC_DEVICE void dequantize(const DequantizeArguments& arguments) {
  for_each_vector(arguments.grid, [&](Coordinate at) {
    const PackedMatrix matrix{arguments.from + at.batch * arguments.matrix_stride, arguments.sections, packing};
    const int first = 8 * at.column;
    float weights[8];
    matrix.dequantize(at.row, first, weights);
    if constexpr (sizeof(T) == 2) {
      if (arguments.takes_vectors)
        return arch::store_if(true, reinterpret_cast<Vector<T, 8>*>(arguments.to.address<T>({at.batch, at.row, first})),
                              rounded<T>(weights));
    }
    ESTOC_UNROLL
    for (int i = 0; i < 8; ++i) {
      const int k = first + i >= arguments.stored_k ? -1 : arguments.is_reordered ? matrix.order(first + i) : first + i;
      arch::store_if(u32(k) < u32(arguments.k), arguments.to.address<T>({at.batch, at.row, k}), convert<T>(weights[i]));
    }
  });
}

}  // namespace estoc::detail

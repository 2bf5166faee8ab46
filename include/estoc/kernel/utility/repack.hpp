// Copies an operand into the layout and alignment that its main kernel needs.
#pragma once

#include <estoc/kernel/utility/row_grid.hpp>

namespace estoc::detail {

// For tf32x3 a row becomes three parts: the low and the high halves of its values, in the order that `low_part` gives,
// and then the high halves again. Only that last part keeps infinities, which would make the small products NaN.
ESTOC_DEVICE void store_split(Vector<u32, 4> vector, Vector<tf32, 4>* to, int part_vectors, int low_part) {
  Vector<tf32, 4> low, finite, high;
  ESTOC_UNROLL
  for (int i = 0; i < 4; ++i) {
    const u32 bits = vector.values[i], magnitude = bits & 0x7fffffff;
    const bool is_finite = magnitude < 0x7f800000, would_overflow = is_finite && magnitude >= 0x7f7ff000;
    high.values[i] = tf32(reinterpret_bits<float>(would_overflow ? bits & ~0x1fffU : bits));
    finite.values[i] = is_finite ? high.values[i] : tf32{};
    low.values[i] = is_finite ? tf32(reinterpret_bits<float>(bits) - high.values[i]) : tf32{};
  }
  to[low_part * i64(part_vectors)] = low;
  to[(1 - low_part) * i64(part_vectors)] = finite;
  to[2 * i64(part_vectors)] = high;
}

template <RepackSpec spec, class Column>
ESTOC_DEVICE Column load_complex_part(const RepackArguments& arguments, Coordinate at) {
  using Bits = BitsOf<spec.element_bytes>;
  const auto [row, column, is_imaginary, is_negated] = complex_part(
      spec.complex, arguments.conjugates, spec.k_major ? at.row : at.column, spec.k_major ? at.column : at.row);
  const Bits* const element =
      arguments.from.address<const Bits>({at.batch, spec.k_major ? row : column, spec.k_major ? column : row});
  const bool exists = at.column < arguments.row_length;
  return {{arch::load_if(exists, element + int(is_imaginary)) ^ Bits(exists && is_negated) << (8 * sizeof(Bits) - 1)}};
}

template <RepackSpec spec> ESTOC_DEVICE void repack(const RepackArguments& arguments) {
  using Bits = BitsOf<spec.element_bytes>;
  using Column = Vector<Bits, spec.rows>;
  constexpr int count = 16 / spec.element_bytes;
  for_each_vector(arguments.grid, [&](Coordinate at) {
    const StridedView& view = arguments.from;
    const int first = count * at.column, vectors = arguments.grid.vectors;
    const int first_row = spec.gathered == Axis::rows ? arguments.indices[at.row] : at.row * spec.rows;
    const Bits* const from = view.address<const Bits>({at.batch, first_row, first});
    const auto address = [&](int i) {
      if constexpr (!spec.by_elements) return from + i * view.column_stride;
      const auto [image, column] = arguments.image_length.divide(first + i);
      return view.address<const Bits>(ImageCoordinate{{at.batch + int(image), at.row, int(column)}});
    };
    Column columns[count];
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      bool exists = first + i < arguments.row_length && (spec.gathered != Axis::rows || first_row >= 0);
      int offset = i;
      if constexpr (spec.gathered == Axis::columns) {
        const int column = exists ? arguments.indices[first + i] : -1;
        exists = column >= 0;
        offset = column - first;
      }
      if constexpr (spec.complex != ComplexForm::none)
        columns[i] = load_complex_part<spec, Column>(arguments, {at.batch, at.row, first + i});
      else
        columns[i] = arch::load_if(exists, reinterpret_cast<const Column*>(address(offset)));
    }
    ESTOC_UNROLL
    for (int j = 0; j < spec.rows; ++j) {
      Vector<Bits, count> vector;
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) vector.values[i] = columns[i].values[j];
      const i64 row = (i64(at.batch) * arguments.grid.rows.value + at.row) * spec.rows + j;
      if constexpr (spec.splits_tf32x3)
        store_split(vector, static_cast<Vector<tf32, 4>*>(arguments.to) + 3 * row * vectors + at.column, vectors,
                    arguments.operand);
      else
        arch::store_if(true, static_cast<Vector<Bits, count>*>(arguments.to) + row * vectors + at.column, vector);
    }
  });
}

}  // namespace estoc::detail

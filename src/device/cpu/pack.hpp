// Packs an operand into panels. Packing absorbs its type, strides, im2col and block scales, so one loop nest and one
// microkernel serve them all.
#pragma once

#include "device/cpu/microkernel.hpp"
#include "device/cpu/panels.hpp"
#include "device/cpu/windows.hpp"

namespace estoc::detail::cpu {

// a, or b transposed: its columns run along K.
struct Operand {
  Strided matrix;
  std::optional<Strided> block_scales;
  i64 rows_per_scale;
  // In a product with a quantized weight, both operands have it: b is that weight, and a takes its order along K.
  std::optional<PackedMatrix> weight{};
  bool is_weight = false, is_reordered = false;
  i64 columns = 0;
  Axis gathered = Axis::none;
  Indices indices{};
  ComplexForm complex = ComplexForm::none;
  bool conjugated = false;
};

// The same for a convolution.
struct WindowedOperand {
  Windows windows;
  WindowedArray elements;
  i64 depth, height, width;

  WindowedOperand(const MatrixBatch& array, const Dims& extents, const Windows& matrix)
      : windows(matrix),
        elements(matrix.over(array)),
        depth(extents.size() == 5 ? extents[1] : 1),
        height(from_end(extents, 2, 1)),
        width(array.rows) {}
};

// Calls visit(T{}) for the input type that `type` names, which must be one whose accumulator type is `Acc`.
template <class Acc, class Visit> void with_input_type(DType type, Visit visit) {
  constexpr DType sum = is_same<Acc, u32> ? DType::s32 : is_same<Acc, double> ? DType::f64 : DType::f32;
  with_type(type, [&]<class T>(T) {
    if constexpr (sum_type(dtype_of<T>) == sum) visit(T{});
  });
}

inline void scale_panels(const Operand& operand, const Block& block, PanelShape panel, float* to) {
  const i64 end = block.column + block.columns;
  for (i64 first = 0; first < block.rows; first += panel.rows) {
    const i64 rows = std::min(panel.rows, block.rows - first);
    for (i64 k = block.column; k < end;) {
      float scales[max_micro_side];
      with_source_type(operand.block_scales->dtype, [&]<class T>(T) {
        const i64 column = k / scale_block;
        for (i64 i = 0; i < rows; ++i) {
          const i64 row = (block.row + first + i) / operand.rows_per_scale;
          scales[i] = float(*operand.block_scales->at<const T>(row, column));
        }
      });
      for (const i64 next = std::min(end, round_up<i64>(k + 1, scale_block)); k < next; ++k, to += panel.pitch)
        for (i64 i = 0; i < rows; ++i) to[i] *= scales[i];
    }
  }
}

// Without the columns' scales, which the epilogue applies.
template <class Acc> void decode_panels(const PackedMatrix& weight, const Block& block, const Panels<Acc>& panels) {
  const i64 end = block.column + block.columns;
  for (i64 row = 0; row < block.rows; ++row) {
    Acc* const lane = panels.lane(row);
    for (i64 first = block.column / 8 * 8; first < end; first += 8) {
      float weights[8];
      weight.decode(block.row + row, first, 1, weights);
      for (i64 k = std::max(first, block.column); k < std::min(first + 8, end); ++k)
        lane[(k - block.column) * panels.shape.pitch] =
            Acc(Conditional<is_same<Acc, u32>, int, Acc>(weights[k - first]));
    }
  }
}

inline void gather_panels(const Operand& operand, const Block& block, const Panels<float>& panels) {
  const auto read = [](const Strided& matrix, i64 row, i64 column) {
    float value = 0;
    with_source_type(matrix.dtype, [&]<class T>(T) { value = float(*matrix.at<const T>(row, column)); });
    return value;
  };
  for (i64 i = 0, row = block.row; i < block.rows; ++i, ++row)
    for (i64 k = 0; k < block.columns; ++k) {
      const i64 column = operand.weight->order(block.column + k);
      float& value = panels.lane(i)[k * panels.shape.pitch] = 0;
      const i64 row_of_a = operand.gathered == Axis::rows ? operand.indices[row] : row;
      if (column < 0 || column >= operand.columns || row_of_a < 0) continue;
      value = read(operand.matrix, row_of_a, column);
      if (operand.block_scales) value *= read(*operand.block_scales, row, column / scale_block);
    }
}

// One row or column at a time.
template <class T, class Acc>
void fill_gathered(const Operand& operand, const Block& block, const Panels<Acc>& panels) {
  static constexpr T zero{};
  const Strided& matrix = operand.matrix;
  const bool by_rows = operand.gathered == Axis::rows;
  for (i64 i = 0; i < (by_rows ? block.rows : block.columns); ++i) {
    const i64 index = operand.indices[(by_rows ? block.row : block.column) + i];
    const Block line = by_rows ? Block{i, 0, 1, block.columns} : Block{0, i, block.rows, 1};
    if (index < 0)
      panels.fill(line, &zero, 0, 0);
    else if (by_rows)
      panels.fill(line, matrix.at<const T>(index, block.column), 0, matrix.column_stride);
    else
      panels.fill(line, matrix.at<const T>(block.row, index), matrix.row_stride, 0);
  }
}

template <class Acc> void fill_complex(const Operand& operand, const Block& block, const Panels<Acc>& panels) {
  for (i64 i = 0; i < block.rows; ++i) {
    Acc* const lane = panels.lane(i);
    for (i64 k = 0; k < block.columns; ++k) {
      const ComplexPart part = complex_part(operand.complex, operand.conjugated, block.row + i, block.column + k);
      const Acc value = operand.matrix.at<const Acc>(part.row, part.column)[int(part.is_imaginary)];
      lane[k * panels.shape.pitch] = part.is_negated ? -value : value;
    }
  }
}

template <class Acc> void pack(const Operand& operand, const Block& block, PanelShape panel, Acc* to) {
  const Panels<Acc> panels{to, panel, block.columns};
  const Strided& matrix = operand.matrix;
  panels.pad_after(block.rows);
  const auto fill = [&]<class T>(T) {
    if (operand.gathered != Axis::none) return fill_gathered<T>(operand, block, panels);
    panels.fill({0, 0, block.rows, block.columns}, matrix.at<const T>(block.row, block.column), matrix.row_stride,
                matrix.column_stride);
  };
  if (operand.complex != ComplexForm::none) return fill_complex(operand, block, panels);
  if (operand.is_weight) return decode_panels(*operand.weight, block, panels);
  if constexpr (is_same<Acc, float>) {
    if (operand.is_reordered) return gather_panels(operand, block, panels);
    // Those of a mixed pair.
    if (matrix.dtype == DType::s8) return fill(s8{});
    if (matrix.dtype == DType::u8) return fill(u8{});
  }
  with_input_type<Acc>(matrix.dtype, fill);
  if constexpr (is_same<Acc, float>)
    if (operand.block_scales) scale_panels(operand, block, panel, to);
}

// Where a rectangle starts. It is the sum of a part from its row and a part from its column.
struct Corner {
  i64 z, y, x, offset;
};

// Packs one rectangle: from the array where it lies inside it, and zeros where it lies in the padding.
template <class T, class Acc>
void gather(const WindowedOperand& operand, const Corner& corner, const Block& target, const Panels<Acc>& panels) {
  const Affine &widths = operand.windows.coordinate[3], &offset = operand.elements.offset;
  const bool slides_by_row = widths.by_row[3] != 0;
  const i64 length = slides_by_row ? target.rows : target.columns, step = widths.by_row[3] + widths.by_column[3];
  const i64 x = corner.x, width = operand.width;
  const bool row_exists = corner.z >= 0 && corner.z < operand.depth && corner.y >= 0 && corner.y < operand.height;
  i64 begin = 0, end = row_exists && x < width ? length : 0;
  if (end != 0 && x + (length - 1) * step >= width) end = ceil_div(width - x, step);
  if (x < 0) begin = std::min(end, ceil_div(-x, step));

  const auto fill = [&](i64 from, i64 to, bool inside) {
    if (from == to) return;
    const Block part = slides_by_row ? Block{target.row + from, target.column, to - from, target.columns}
                                     : Block{target.row, target.column + from, target.rows, to - from};
    static constexpr T zero{};
    if (!inside) return panels.fill(part, &zero, 0, 0);
    const i64 first = corner.offset + from * (slides_by_row ? offset.by_row : offset.by_column)[3];
    panels.fill(part, reinterpret_cast<const T*>(operand.elements.array->data) + first,
                part.rows > 1 ? offset.by_row[3] : 0, part.columns > 1 ? offset.by_column[3] : 0);
  };
  fill(0, begin, false);
  fill(begin, end, true);
  fill(end, length, false);
}

template <class Acc> void pack(const WindowedOperand& operand, const Block& block, PanelShape panel, Acc* to) {
  const Panels<Acc> panels{to, panel, block.columns};
  panels.pad_after(block.rows);
  const Windows& windows = operand.windows;
  const Affine &z = windows.coordinate[1], &y = windows.coordinate[2], &x = windows.coordinate[3],
               &offset = operand.elements.offset;
  const auto moved = [&](const Corner& corner, Digits Affine::* by, const Digits& digits) {
    return Corner{corner.z + dot(z.*by, digits), corner.y + dot(y.*by, digits), corner.x + dot(x.*by, digits),
                  corner.offset + dot(offset.*by, digits)};
  };
  const Runs column_runs(windows.columns, block.column, block.columns);
  with_input_type<Acc>(operand.elements.array->dtype, [&]<class T>(T) {
    Runs(windows.rows, block.row, block.rows).for_each([&](const Run& rows) {
      const Corner of_rows = moved({z.origin, y.origin, x.origin, offset.origin}, &Affine::by_row, rows.digits);
      column_runs.for_each([&](const Run& columns) {
        gather<T>(operand, moved(of_rows, &Affine::by_column, columns.digits),
                  {rows.skipped, columns.skipped, rows.length, columns.length}, panels);
      });
    });
  });
}

}  // namespace estoc::detail::cpu

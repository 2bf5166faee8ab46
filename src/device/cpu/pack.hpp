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

template <class Acc> void pack(const Operand& operand, const Block& block, PanelShape panel, Acc* to) {
  const Panels<Acc> panels{to, panel, block.columns};
  const Strided& matrix = operand.matrix;
  panels.pad_after(block.rows);
  with_input_type<Acc>(matrix.dtype, [&]<class T>(T) {
    panels.fill({0, 0, block.rows, block.columns}, matrix.at<const T>(block.row, block.column), matrix.row_stride,
                matrix.column_stride);
  });
  if constexpr (is_same<Acc, float>)
    if (operand.block_scales) scale_panels(operand, block, panel, to);
}

// Packs one rectangle: from the array where it lies inside it, and zeros where it lies in the padding.
template <class T, class Acc>
void gather(const WindowedOperand& operand, const Run& row_run, const Run& column_run, const Panels<Acc>& panels) {
  const auto is_outside = [&](int dimension, i64 extent) {
    return u64(operand.windows.coordinate[dimension].at(row_run, column_run)) >= u64(extent);
  };
  const Affine& widths = operand.windows.coordinate[3];
  const bool slides_by_row = widths.by_row[3] != 0;
  const i64 length = (slides_by_row ? row_run : column_run).length, step = widths.by_row[3] + widths.by_column[3];
  const i64 x = widths.at(row_run, column_run), width = operand.width;
  i64 begin = 0, end = is_outside(1, operand.depth) || is_outside(2, operand.height) || x >= width ? 0 : length;
  if (end != 0 && x + (length - 1) * step >= width) end = ceil_div(width - x, step);
  if (x < 0) begin = std::min(end, ceil_div(-x, step));

  const auto fill = [&](i64 from, i64 to, bool inside) {
    if (from == to) return;
    const Run rows = slides_by_row ? row_run.part(from, to) : row_run,
              steps = slides_by_row ? column_run : column_run.part(from, to);
    const Block target{rows.skipped, steps.skipped, rows.length, steps.length};
    static constexpr T zero{};
    if (!inside) return panels.fill(target, &zero, 0, 0);
    const Strided rectangle = operand.elements.rectangle(rows, steps);
    panels.fill(target, rectangle.at<const T>(0, 0), rectangle.row_stride, rectangle.column_stride);
  };
  fill(0, begin, false);
  fill(begin, end, true);
  fill(end, length, false);
}

template <class Acc> void pack(const WindowedOperand& operand, const Block& block, PanelShape panel, Acc* to) {
  const Panels<Acc> panels{to, panel, block.columns};
  panels.pad_after(block.rows);
  with_input_type<Acc>(operand.elements.array->dtype, [&]<class T>(T) {
    operand.windows.for_each_rectangle(
        block, [&](const Run& row_run, const Run& column_run) { gather<T>(operand, row_run, column_run, panels); });
  });
}

}  // namespace estoc::detail::cpu

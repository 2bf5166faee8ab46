// Packing absorbs an operand's type, strides and block scales, so one loop nest and one microkernel serve them all.
#pragma once

#include <algorithm>
#include <bit>

#include "cpu/microkernel.hpp"
#include "cpu/strided.hpp"

namespace estoc::detail::cpu {

// a, or b transposed: its columns run along K.
struct Operand {
  Strided matrix;
  std::optional<Strided> block_scales;
  i64 rows_per_scale;
};

// A panel holds `rows` rows, and has `pitch` places for each step of K.
struct PanelShape {
  i64 rows, pitch;
};

// A table for FP8, whose conversion has branches.
template <class T, class Sum> auto widening() {
  if constexpr (is_same<T, e4m3> || is_same<T, e5m2>) {
    static const std::array<float, 256> table = [] {
      std::array<float, 256> values{};
      for (int bits = 0; bits < 256; ++bits) values[bits] = std::bit_cast<T>(u8(bits));
      return values;
    }();
    return [values = table.data()](T value) { return Sum(values[value.bits]); };
  } else {
    return [](T value) { return convert<Sum>(value); };
  }
}

// The last panel is padded with zeros.
template <class T, class Sum>
void pack_as(const Strided& matrix, const Block& block, PanelShape panel, Sum* __restrict to) {
  const auto widen = widening<T, Sum>();
  const T* const from = matrix.at<const T>(block.row, block.column);
  const i64 down = matrix.row_stride, along = matrix.column_stride, depth = block.columns;
  const i64 width = panel.rows, pitch = panel.pitch;
  if (block.rows % width != 0) {
    Sum* last = to + block.rows / width * pitch * depth;
    if (width == pitch)
      std::fill_n(last, width * depth, Sum{});
    else
      for (i64 k = 0; k < depth; ++k) std::fill_n(last + k * pitch, width, Sum{});
  }
  if (down == 1) {
    for (i64 k = 0; k < depth; ++k) {
      Sum* target = to + k * pitch;
      for (i64 first = 0; first < block.rows; first += width, target += pitch * depth) {
        const T* source = from + first + k * along;
        for (i64 i = 0, count = std::min(width, block.rows - first); i < count; ++i) target[i] = widen(source[i]);
      }
    }
    return;
  }
  for (i64 row = 0; row < block.rows; ++row) {
    const T* source = from + row * down;
    Sum* target = to + row / width * pitch * depth + row % width;
    for (i64 k = 0; k < depth; ++k) target[k * pitch] = widen(source[k * along]);
  }
}

inline void scale_panels(const Operand& operand, const Block& block, PanelShape panel, float* to) {
  const i64 end = block.column + block.columns;
  for (i64 first = 0; first < block.rows; first += panel.rows) {
    const i64 rows = std::min(panel.rows, block.rows - first);
    for (i64 k = block.column; k < end;) {
      float scales[longest_micro_side];
      for (i64 i = 0; i < rows; ++i)
        scales[i] =
            *operand.block_scales->at<const float>((block.row + first + i) / operand.rows_per_scale, k / scale_block);
      for (const i64 next = std::min(end, round_up<i64>(k + 1, scale_block)); k < next; ++k, to += panel.pitch)
        for (i64 i = 0; i < rows; ++i) to[i] *= scales[i];
    }
  }
}

template <class Sum> void pack(const Operand& operand, const Block& block, PanelShape panel, Sum* to) {
  with_type(operand.matrix.dtype, [&]<class T>(T) {
    if constexpr (sum_type(dtype_of<T>) == (is_same<Sum, u32>      ? DType::s32
                                            : is_same<Sum, double> ? DType::f64
                                                                   : DType::f32))
      pack_as<T>(operand.matrix, block, panel, to);
  });
  if constexpr (is_same<Sum, float>)
    if (operand.block_scales) scale_panels(operand, block, panel, to);
}

}  // namespace estoc::detail::cpu

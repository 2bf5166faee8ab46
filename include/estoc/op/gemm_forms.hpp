// Host only: how the matrices of a product lie in memory, as far as the choice of a kernel depends on it.
#pragma once

#include <estoc/op/gemm_problem.hpp>

namespace estoc::detail {

// Alignments count elements, up to 16 bytes of them. An alignment of 1 says nothing about the strides, and
// 0 that the array is no matrix at all.
struct MatrixForm {
  Layout layout;
  int alignment;        // of the starts of its lines,
  int whole_alignment;  // and also of their ends
  bool straddles;       // its pitch makes 128 bytes of a line touch two cache lines
  int pitch_alignment;  // in bytes, up to a cache line
  bool operator==(const MatrixForm&) const = default;
};

struct GemmForms {
  MatrixForm a, b, d;
  bool operator==(const GemmForms&) const = default;
};

// A matrix turned so that its rows are the lines along which it is stored.
inline MatrixBatch as_lines(const MatrixBatch& matrix, Layout layout) {
  return layout == Layout::row_major ? matrix : transposed(matrix);
}

// Whether lines are contiguous and start on multiples of `bytes`, as TMA and vector accesses need.
inline bool has_aligned_lines(const MatrixBatch& matrix, Layout layout, int bytes = 16) {
  const MatrixBatch lines = as_lines(matrix, layout);
  const auto fits = [&](i64 stride) {
    return stride >= 0 && stride < 1LL << 37 && stride * size_of(matrix.dtype) % bytes == 0;
  };
  return reinterpret_cast<std::uintptr_t>(matrix.data) % bytes == 0 &&
         (lines.columns == 1 || lines.column_stride == 1) && fits(lines.row_stride) &&
         std::all_of(matrix.batch_strides.begin(), matrix.batch_strides.end(), fits);
}

inline MatrixForm form_in(const MatrixBatch& matrix, Layout layout) {
  const int bytes = size_of(matrix.dtype);
  int alignment = 16 / bytes;
  while (alignment > 1 && !has_aligned_lines(matrix, layout, alignment * bytes)) alignment /= 2;
  const i64 length = layout == Layout::row_major ? matrix.columns : matrix.rows;
  const int pitch_alignment =
      power_of_two_in(int(std::abs(as_lines(matrix, layout).row_stride) % 128) * bytes + 128, 128);
  return {layout, alignment, power_of_two_in(int(length % 16) + 16, alignment),
          length * bytes > 128 && pitch_alignment < 128, pitch_alignment};
}

inline MatrixForm form_of(const MatrixBatch& matrix, Layout preferred) {
  const MatrixForm form = form_in(matrix, preferred);
  const MatrixBatch lines = as_lines(matrix, preferred);
  if (form.alignment * size_of(matrix.dtype) == 16 || lines.rows == 1) return form;
  const bool turn = has_aligned_lines(matrix, transposed(preferred)) || lines.columns == 1 ||
                    std::abs(lines.row_stride) < std::abs(lines.column_stride);
  return turn ? form_in(matrix, transposed(preferred)) : form;
}

inline GemmForms forms_of(const GemmProblem& problem) {
  return {form_of(problem.a, Layout::row_major), form_of(problem.b, Layout::column_major),
          form_of(problem.d, Layout::row_major)};
}

// A store of 16 bytes, and a TMA store too, would spoil the padding of a line that ends inside it.
inline bool takes_wide_stores(MatrixForm d, DType type) { return d.whole_alignment * size_of(type) == 16; }

// The most elements that the GEMV kernel can load at once.
inline int gemv_alignment(const GemmForms& forms, bool streams_a) {
  const bool a_along_k = forms.a.layout == Layout::row_major, b_along_k = forms.b.layout == Layout::column_major;
  if (!(streams_a ? a_along_k : b_along_k)) return (streams_a ? forms.a : forms.b).whole_alignment;
  return a_along_k && b_along_k ? std::min(forms.a.whole_alignment, forms.b.whole_alignment) : 1;
}

}  // namespace estoc::detail

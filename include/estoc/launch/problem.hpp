// Host only: what a call computes, once it has been validated. Every device runs a Problem.
#pragma once

#include <optional>
#include <variant>

#include <estoc/kernel/utility/arguments.hpp>
#include <estoc/launch/epilogue_program.hpp>
#include <estoc/launch/packed_sections.hpp>

namespace estoc::detail {

// A factor for the products of each `scale_block` of K. A's are M by K's blocks, and B's are K's blocks by N / width.
struct BlockScaleArray {
  MatrixBatch factors;
  int width;  // the rows of A, or columns of B, that share a factor
};

// An operand's elements, and what else belongs to it.
struct Input : MatrixBatch {
  std::optional<BlockScaleArray> block_scales{};
  // Only b can have it. Then each matrix is a PackedMatrix, and only the batch strides count.
  std::optional<Quantization> quantization{};
  // Only a can have these. Its extent along that axis is then the count of the indices.
  Axis gathered = Axis::none;
  Indices indices{};
  // Its extents are then those of the real matrix, and its strides, in reals, those of the complex elements.
  ComplexForm complex = ComplexForm::none;
  bool conjugated = false;

  // Whether a complex matrix lies in memory as its compact form does.
  [[nodiscard]] bool has_real_rows(bool is_b) const {
    return complex != ComplexForm::none && !conjugated &&
           (is_b ? row_stride == 2 || rows == 2 : column_stride == 2 || columns == 2);
  }
  // With K along the columns. With real rows, it has the strides of its compact form.
  [[nodiscard]] MatrixBatch along_k(bool is_b) const {
    MatrixBatch matrix = is_b ? transposed(*this) : MatrixBatch(*this);
    if (has_real_rows(is_b)) matrix.column_stride = 1;
    return matrix;
  }
};

// A grouped product has one batch dimension, the groups. Each group has its own range of the rows, which a and d then
// do not batch, or of K, which a and b then do not. A group runs from the end of the one before it, or 0, to its
// offset, clamped to lie between that start and the extent. Rows past the last group are not written.
struct Groups {
  Ragged ragged = Ragged::none;
  GroupOffsets offsets{};
};

// a is M x K, b is K x N and d is M x N.
struct MatrixProduct {
  Groups groups{};
  std::optional<ConvPass> pointwise{};  // it stands for this pass of a 1x1 convolution
};

// The type that both inputs have when they are multiplied, but for `math`. Beside a quantized weight, FP8 becomes bf16.
inline DType multiplied_type(DType a, DType b, const std::optional<Quantization>& weight) {
  return weight && !is_sparse(weight) && size_of(a) == 1 ? DType::bf16 : wider_of(a, b);
}

// The scales of gathered rows are copied in their order first. The block scales, or a source, stand for that copy.
struct ScalesToGather {
  MatrixBatch scales;
  std::optional<int> source;
};

// d = epilogue(a * b).
struct Problem {
  // In a convolution each array is channels last: its columns are the channels, its rows the innermost spatial axis,
  // and its batch dimensions all the others.
  std::variant<MatrixProduct, ConvShape> kind{};
  Dims batch;  // d's
  Input a, b;
  MatrixBatch d;
  Math math = Math::exact;
  EpilogueProgram epilogue{};
  bool batch_invariant = false;  // the order of each sum must not depend on M or the batch
  bool sum_may_wrap = true;      // an integer sum matters only modulo 2^32
  std::optional<ScalesToGather> scales_to_gather{};
  // New results, whose rows become zeros where no row of the product is stored.
  std::vector<DenseArray> cleared{};

  [[nodiscard]] const ConvShape* conv() const { return std::get_if<ConvShape>(&kind); }
  [[nodiscard]] Groups groups() const { return conv() != nullptr ? Groups{} : std::get<MatrixProduct>(kind).groups; }

  [[nodiscard]] GroupOffsets row_groups() const {
    return groups().ragged == Ragged::m ? groups().offsets : GroupOffsets{};
  }
  [[nodiscard]] MatrixBatch& gathered_scales() {
    return scales_to_gather->source ? epilogue.sources[*scales_to_gather->source] : a.block_scales->factors;
  }
  [[nodiscard]] DType input() const { return multiplied_type(a.dtype, b.dtype, b.quantization); }
  // d's rows and columns.
  [[nodiscard]] i64 m() const { return d.rows; }
  [[nodiscard]] i64 n() const { return d.columns; }
  // The terms of each sum.
  [[nodiscard]] i64 k() const {
    const ConvShape* shape = conv();
    if (shape == nullptr) return b.quantization ? b.quantization->stored_k() : a.columns;
    return shape->pass == ConvPass::wgrad ? shape->output_pixels() : shape->taps() * shape->tap_channels();
  }
  [[nodiscard]] bool empty() const { return m() == 0 || n() == 0 || product(batch) == 0; }
  // Groups of rows share one result.
  [[nodiscard]] Dims result_batch() const { return groups().ragged == Ragged::m ? Dims{} : batch; }
  // That one launch covers.
  [[nodiscard]] BatchCounts kernel_batches() const { return {from_end(batch, 1, 1), from_end(batch, 0, 1)}; }
};

// Visits the matrices that have the result's rows. `problem` may be const.
void for_each_along_m(auto& problem, auto visit) {
  visit(problem.a);
  visit(problem.d);
  for (auto& source : problem.epilogue.sources) visit(source);
  for (auto& sink : problem.epilogue.sinks) {
    visit(sink.array);
    if (sink.kind == SinkKind::quantize) visit(sink.scales);
  }
  if (problem.a.block_scales) visit(problem.a.block_scales->factors);
}

void for_each_matrix(auto& problem, auto visit) {
  for_each_along_m(problem, visit);
  visit(problem.b);
  if (problem.b.block_scales) visit(problem.b.block_scales->factors);
}

// The problem at a flat index into its first `dimensions` batch dimensions, which it no longer has.
inline Problem select_batch(const Problem& whole, int dimensions, i64 index) {
  const auto tail = [&](const Dims& dims) {
    Dims rest;
    for (int i = dimensions; i < dims.size(); ++i) rest.push_back(dims[i]);
    return rest;
  };
  Problem part = whole;
  part.batch = tail(whole.batch);
  for_each_matrix(part, [&](MatrixBatch& matrix) {
    matrix.data += batch_offset(matrix, whole.batch, dimensions, index);
    matrix.batch_strides = tail(matrix.batch_strides);
  });
  return part;
}

}  // namespace estoc::detail

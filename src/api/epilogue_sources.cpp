#include "api/epilogue_sources.hpp"

#include <estoc/epilogue/fused_arguments.hpp>

#include "api/call_kind.hpp"
#include "api/validation.hpp"

namespace estoc::detail {

MatrixBatch EpilogueSources::like_result(const Tensor& array) const {
  if (shape_.conv) return as_channels_last(array, shape_.layout, shape_.conv_rank());
  return as_matrices(array, call_.a.shape.size() > 1, has_columns(call_), shape_.batch.size());
}

// For an array whose last two dimensions are rows and columns, even where the result lacks one of them.
MatrixBatch EpilogueSources::matrices(const char* name, const Tensor& array) const {
  if (product(array.shape) != 1 && !broadcasts_to(array.shape, shape_.batch, 2))
    raise<ArgumentError>(name, " has shape ", array.shape,
                         ", but its dimensions before the last two must broadcast to ",
                         shape_.ragged == Ragged::none ? "the batch, " : "the groups, ", shape_.batch,
                         "; make each equal or 1, and add none");
  return as_matrices(array, true, true, shape_.batch.size());
}

// For a convolution, and an array with only its last extent above 1.
MatrixBatch EpilogueSources::along_channels(const Tensor& array) const {
  return as_matrices(array, false, true, shape_.batch.size());
}

MatrixBatch EpilogueSources::column_scales(const MatrixBatch& weights) {
  constexpr i64 bytes = sizeof(float);
  MatrixBatch scales = weights;
  scales.dtype = DType::f32;
  scales.column_stride = sizeof(ColumnScale) / bytes;
  for (int i = 0; i < scales.batch_strides.size(); ++i) scales.batch_strides[i] /= bytes;
  return scales;
}

MatrixBatch EpilogueSources::bias() const {
  Tensor bias = *call_.bias;
  if (shape_.conv) {
    if (bias.shape != Dims{n_})
      raise<ArgumentError>("bias has shape ", bias.shape, ", but needs one value for each channel of the result ",
                           shape_.result, ": ", Dims{n_}, "; pass any other addend as c");
    return along_channels(bias);
  }
  const bool grouped = shape_.ragged != Ragged::none;
  if (grouped && bias.shape == Dims{shape_.batch[0], n_}) {
    bias.shape = {shape_.batch[0], 1, n_};
    bias.strides = {bias.strides[0], 0, bias.strides[1]};
  }
  if (from_end(bias.shape, 0, -1) != n_ || from_end(bias.shape, 1, 1) != 1)
    raise<ArgumentError>("bias has shape ", bias.shape, ", but needs one value for each column of b: ", Dims{n_},
                         grouped ? text(", or ", Dims{shape_.batch[0], n_}, " for each group")
                                 : text(", or (..., 1, ", n_, ") in a batch"),
                         "; pass any other addend as c");
  return matrices("bias", bias);
}

void EpilogueSources::check_blocks_allowed(const char* name, const Tensor& array, const Dims& vector_shape,
                                           int width) const {
  const auto refuse = [&](const auto&... reason) {
    raise<ArgumentError>(name, " has shape ", array.shape, ", which scales blocks, but ", reason...,
                         "; give one element, or ", vector_shape);
  };
  if (is_sparse(call_.quantization)) refuse("block scales cannot be used with a sparse b");
  if (!is_fp8_type(call_.a.dtype)) refuse("block scales need FP8 inputs and a is ", name_of(call_.a.dtype));
  if (!is_fp8_type(call_.b.dtype) && (!call_.quantization || std::string_view(name) == "scale_b"))
    refuse("block scales need FP8 inputs and b is ", call_.quantization ? "quantized" : name_of(call_.b.dtype));
  if (shape_.ragged == Ragged::k) refuse("block scales cannot be used where offsets split K");
  if (call_.columns) refuse("block scales cannot be used where columns gathers K");
  if (split_of(call_) == Split::halves && n_ / 2 % width != 0)
    refuse("with swiglu or other halves, block scales need N / 2, here ", n_ / 2, ", to be a multiple of ",
           scale_block);
}

// The first allowed shape has a scale for each row or column, and the others have blocks.
EpilogueSources::ScaleArray EpilogueSources::scale(const char* name, const Tensor& array,
                                                   std::span<const ScaleShape> allowed) const {
  const Dims last{from_end(array.shape, 1, -1), from_end(array.shape, 0, -1)}, &vector_shape = allowed[0].shape;
  const auto find_shape = [&](const Dims& shape) { return std::ranges::find(allowed, shape, &ScaleShape::shape); };
  const auto match = product(array.shape) == 1 || last == Dims{1, 1} ? allowed.begin() : find_shape(last);
  if (match == allowed.end()) {
    std::string shapes = text(vector_shape);
    for (const auto& [shape, width] : allowed.subspan(is_fp8_type(call_.a.dtype) ? 1 : allowed.size()))
      shapes += text(", or in ", shape, " for blocks of ", width, 'x', scale_block);
    // Only where one extent is 1 does reshaping leave each scale with its row or column.
    const std::string remedy = find_shape({last[1], last[0]}) != allowed.end() ? "transpose its last two dimensions"
                               : array.shape == Dims{product(vector_shape)}    ? text("reshape it to ", vector_shape)
                                                                               : "compute it for one of those forms";
    raise<ArgumentError>(name, " has shape ", array.shape, ", but must have one element, or end in ", shapes, "; ",
                         remedy);
  }
  if (match->block_width != 0) check_blocks_allowed(name, array, vector_shape, match->block_width);
  return {matrices(name, array), match->block_width};
}

// (G, 1) and (G, N) are how other libraries give each of b's matrices its own scales, but here they would be misread.
void EpilogueSources::check_unambiguous(const Tensor& scale_b) const {
  const Dims& shape = scale_b.shape;
  const i64 count = shape_.ragged != Ragged::none ? shape_.batch[0] : from_end(weights_of(call_).shape, 2, 1);
  if (shape.size() != 2 || count == 1 || shape[0] != count || (shape[1] != 1 && shape[1] != n_)) return;
  const char* each = shape_.ragged != Ragged::none ? "group" : "matrix of the batch";
  const Dims by_matrix{count, 1, shape[1]};
  const bool fits_blocks =
      is_fp8_type(call_.a.dtype) && count == ceil_div<i64>(k_, scale_block) && (shape[1] == n_ || n_ <= scale_block);
  if (fits_blocks)
    raise<ArgumentError>("scale_b has shape ", shape, ", which could scale each ", each, ", or each block of ",
                         scale_block, " along K; reshape it to ", by_matrix, " for the first, or to ",
                         Dims{1, count, shape[1]}, " for the second");
  if (shape_.ragged != Ragged::none || shape != Dims{n_, 1})
    raise<ArgumentError>("scale_b has shape ", shape,
                         ", but its last two dimensions are those of a matrix; to scale each ", each,
                         ", reshape it to ", by_matrix);
}

EpilogueSources::ScaleArray EpilogueSources::scale_a(const Tensor& array) const {
  if (shape_.conv) {
    if (product(array.shape) != 1)
      raise<ArgumentError>("scale_a has shape ", array.shape,
                           ", but in a convolution it must be a number or have one element; scale channels by scale_b");
    return {along_channels(array), 0};
  }
  const ScaleShape allowed[] = {{{m_, 1}, 0}, {{m_, ceil_div<i64>(k_, scale_block)}, 1}};
  const ScaleArray result = scale("scale_a", array, allowed);
  if ((shape_.ragged == Ragged::m || call_.rows) && from_end(array.shape, 2, 1) != 1 &&
      result.matrix.rows * result.matrix.columns != 1)
    raise<ArgumentError>("scale_a has shape ", array.shape, ", but each row of a ",
                         call_.rows ? "is gathered with one scale" : "belongs to one group",
                         "; leave out the first dimension");
  return result;
}

EpilogueSources::ScaleArray EpilogueSources::scale_b(const Tensor& array) const {
  if (shape_.conv) {
    if (product(array.shape) != 1 && array.shape != Dims{n_} && array.shape != Dims{1, n_})
      raise<ArgumentError>("scale_b has shape ", array.shape,
                           ", but must have one element, or one for each channel of the result ", shape_.result, ": ",
                           Dims{n_}, "; reshape it");
    return {along_channels(array), 0};
  }
  check_unambiguous(array);
  const i64 blocks = ceil_div<i64>(k_, scale_block);
  const ScaleShape allowed[] = {
      {{1, n_}, 0}, {{blocks, ceil_div<i64>(n_, scale_block)}, scale_block}, {{blocks, n_}, 1}};
  return scale("scale_b", array, allowed);
}

MatrixBatch EpilogueSources::scale_d(const Tensor& array) const {
  if (product(array.shape) != 1)
    raise<ArgumentError>("scale_d has shape ", array.shape,
                         ", but must be a number or have one element; scale rows or columns by scale_a or scale_b");
  return matrices("scale_d", array);
}

MatrixBatch EpilogueSources::traced(const std::string& name, const Tensor& array, Part part) const {
  check_broadcasts(name, array.shape, part == Part::whole ? shape_.result : shape_.with_two_columns(call_, name));
  return like_result(array);
}

MatrixBatch EpilogueSources::index(Operation operation, Part part) const {
  const bool is_row = operation == Operation::row;
  const Dims shape = part == Part::whole ? shape_.result : shape_.with_two_columns(call_, "column()");
  const bool exists = shape_.conv || (is_row ? call_.a.shape.size() > 1 : has_columns(call_));
  const int axis = !exists ? -1 : shape.size() - (is_row && has_columns(call_) ? 2 : 1);
  if (exists && shape[axis] > 0x7fffffff)
    raise<ArgumentError>("the epilogue takes an index along an extent of ", shape[axis],
                         ", but the limit is 2^31; split the call");
  Tensor indices(reinterpret_cast<void*>(index_origin), DType::s32, shape, shape);
  for (int i = 0; i < shape.size(); ++i) indices.strides[i] = i == axis ? 1 : 0;
  return like_result(indices);
}

}  // namespace estoc::detail

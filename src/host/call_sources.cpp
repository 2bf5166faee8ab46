#include "host/call_sources.hpp"

#include "host/call_inputs.hpp"
#include "host/call_kind.hpp"
#include "host/call_types.hpp"

namespace estoc::detail {

MatrixBatch CallSources::like_result(const Tensor& array) const {
  if (shape_.conv) return as_channels_last(array, shape_.layout);
  return as_matrices(array, call_.a.shape.size() > 1, call_.b.shape.size() > 1, shape_.batch.size());
}

// For an array whose last two dimensions are rows and columns, even where the result lacks one of them.
MatrixBatch CallSources::matrices(const char* name, const Tensor& array) const {
  if (product(array.shape) != 1 && !broadcasts_to(array.shape, shape_.batch, 2))
    raise<ArgumentError>(name, " has shape ", array.shape,
                         ", but its dimensions before the last two must broadcast to ",
                         shape_.ragged == Ragged::none ? "the batch, " : "the groups, ", shape_.batch,
                         "; make each equal or 1, and add none");
  return as_matrices(array, true, true, shape_.batch.size());
}

// For a convolution, and an array with only its last extent above 1.
MatrixBatch CallSources::along_channels(const Tensor& array) const {
  return as_matrices(array, false, true, shape_.batch.size());
}

MatrixBatch CallSources::bias() const {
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

void CallSources::check_blocks_allowed(const char* name, const Tensor& array, const Dims& lines) const {
  const auto refuse = [&](const auto&... reason) {
    raise<ArgumentError>(name, " has shape ", array.shape, ", which scales blocks, but ", reason...,
                         "; give one element, or ", lines);
  };
  if (!is_fp8_type(call_.a.dtype)) refuse("block scales need FP8 inputs and a is ", name_of(call_.a.dtype));
  if (shape_.ragged == Ragged::k) refuse("block scales cannot be used where offsets split K");
  if (is_gated(call_) && n_ / 2 % scale_block != 0)
    refuse("with swiglu block scales need N / 2, here ", n_ / 2, ", to be a multiple of ", scale_block);
}

CallSources::ScaleArray CallSources::scale(const char* name, const Tensor& array, const Dims& lines,
                                           const Dims& blocks) const {
  const Dims last{from_end(array.shape, 1, -1), from_end(array.shape, 0, -1)};
  const bool by_blocks = product(array.shape) != 1 && last != Dims{1, 1} && last != lines;
  if (by_blocks && last != blocks)
    raise<ArgumentError>(name, " has shape ", array.shape, ", but must have one element, or end in ", lines,
                         is_fp8_type(call_.a.dtype) ? text(", or in ", blocks, " for blocks of ", scale_block) : "",
                         "; reshape it");
  if (by_blocks) check_blocks_allowed(name, array, lines);
  return {matrices(name, array), by_blocks};
}

CallSources::ScaleArray CallSources::scale_a(const Tensor& array) const {
  if (shape_.conv) {
    if (product(array.shape) != 1)
      raise<ArgumentError>("scale_a has shape ", array.shape,
                           ", but in a convolution it must be a number or have one element; scale channels by scale_b");
    return {along_channels(array), false};
  }
  const ScaleArray result = scale("scale_a", array, {m_, 1}, {m_, ceil_div<i64>(k_, scale_block)});
  if (shape_.ragged == Ragged::m && from_end(array.shape, 2, 1) != 1 && result.matrix.rows * result.matrix.columns != 1)
    raise<ArgumentError>("scale_a has shape ", array.shape,
                         ", but each row of a belongs to one group; leave out the first dimension");
  return result;
}

CallSources::ScaleArray CallSources::scale_b(const Tensor& array) const {
  if (shape_.conv) {
    if (product(array.shape) != 1 && array.shape != Dims{n_} && array.shape != Dims{1, n_})
      raise<ArgumentError>("scale_b has shape ", array.shape,
                           ", but must have one element, or one for each channel of the result ", shape_.result, ": ",
                           Dims{n_}, "; reshape it");
    return {along_channels(array), false};
  }
  return scale("scale_b", array, {1, n_}, {ceil_div<i64>(k_, scale_block), ceil_div<i64>(n_, scale_block)});
}

MatrixBatch CallSources::scale_d(const Tensor& array) const {
  if (product(array.shape) != 1)
    raise<ArgumentError>("scale_d has shape ", array.shape,
                         ", but must be a number or have one element; scale rows or columns by scale_a or scale_b");
  return matrices("scale_d", array);
}

MatrixBatch CallSources::traced(const std::string& name, const Tensor& array) const {
  check_broadcasts(name, array.shape, shape_.result);
  return like_result(array);
}

}  // namespace estoc::detail

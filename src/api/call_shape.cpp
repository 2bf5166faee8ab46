#include "api/call_shape.hpp"

#include "api/results.hpp"
#include "api/traced_steps.hpp"
#include "api/validation.hpp"

namespace estoc::detail {
namespace {

void check_indices(const char* name, const std::optional<Tensor>& indices, const GemmCall& call) {
  if (!indices) return;
  if (indices->shape.size() != 1)
    raise<ArgumentError>(name, " has shape ", indices->shape, ", but must have one dimension; flatten it");
  if (indices->dtype != DType::s32 && indices->dtype != DType::s64)
    raise<DTypeError>(name, " is ", name_of(indices->dtype), ", but must be int32 or int64; convert it");
  if (call.a.shape.size() != 2)
    raise<ArgumentError>(name, " is given, but a has shape ", call.a.shape, "; reshape it to one matrix");
  if (std::max({call.a.shape[0], call.a.shape[1], indices->shape[0]}) > max_gpu_extent)
    raise<ArgumentError>(name, " is given, but it or a has an extent over ", max_gpu_extent, "; split the product");
}

void check_gather(const GemmCall& call) {
  check_indices("rows", call.rows, call);
  check_indices("columns", call.columns, call);
  check_indices("out_rows", call.out_rows, call);
  if (call.rows && call.columns)
    raise<ArgumentError>(
        "both rows and columns are given, but a is gathered along one axis; index the other beforehand");
  if (call.columns && call.quantization)
    raise<ArgumentError>("columns is given, but b is quantized or sparse; index a beforehand");
}

void check_indexed_shape(const GemmCall& call, const CallShape& shape) {
  if (!call.rows && !call.columns && !call.out_rows) return;
  if (!call.offsets && shape.batch.size() != 0)
    raise<ArgumentError>("indices are given, but the result ", shape.result,
                         " has batch dimensions; call each matrix by itself");
  if (const i64 rows = gathered_a(call).shape[0]; call.out_rows && call.out_rows->shape[0] != rows)
    raise<ArgumentError>("out_rows has ", call.out_rows->shape[0], " elements, but the product has ", rows,
                         " rows; give a place for each, or -1");
}

CallShape plain_shape(const GemmCall& call, const Tensor& b) {
  const Dims result = result_shape(gathered_a(call).shape, b.shape, call.c ? &call.c->shape : nullptr);
  return {result, batch_of(result, call.a, b)};
}

CallShape grouped_shape(const GemmCall& call, const Dims& b) {
  const Dims a = gathered_a(call).shape, &offsets = call.offsets->shape;
  if (offsets.size() != 1)
    raise<ArgumentError>("offsets has shape ", offsets, ", but must have one dimension; give the end of each group");
  if (a.size() != 2)
    raise<ArgumentError>("a has shape ", a, ", but a grouped product needs (M, K); join the groups in one matrix");
  if (b.size() != 2 && b.size() != 3)
    raise<ArgumentError>("b has shape ", b,
                         ", but a grouped product needs (G, K, N) to split the rows, or (K, N) to split K; reshape it");
  if (b.size() == 2 && call.quantization)
    raise<ArgumentError>("b is one quantized or sparse matrix ", b,
                         ", but offsets cannot split its K; give (G, K, N), or dequantize it");
  if (b.size() == 3 && b[0] != offsets[0])
    raise<ArgumentError>("offsets has ", offsets[0], " elements but b ", b, " has ", b[0],
                         " groups; give the end of each group, with no leading 0");
  const Dims product = result_shape(a, b, nullptr);
  const i64 m = a[0], n = from_end(product, 0, 0);
  const CallShape shape =
      b.size() == 3 ? CallShape{{m, n}, offsets, Ragged::m} : CallShape{{offsets[0], m, n}, offsets, Ragged::k};
  if (call.c) check_broadcasts("c", call.c->shape, shape.result);
  return shape;
}

CallShape convolution_shape(const GemmCall& call, const CallKind& kind) {
  if (is_gate(call.activation))
    raise<ArgumentError>(
        "activation is a gate, which is not for convolutions; use halves in an epilogue, which splits the "
        "channels");
  const ConvShape conv = conv_shape_of(call, *kind.conv, kind);
  const Dims result = in_layout(conv.d_extents(), kind.conv->layout, call.a.shape.size() - 2);
  if (call.c) check_broadcasts("c", call.c->shape, result);
  return {.result = result, .batch = batch_of(conv), .conv = conv, .layout = kind.conv->layout};
}

}  // namespace

Tensor gathered_a(const GemmCall& call) {
  Tensor a = call.a;
  if (call.rows) a.shape[0] = call.rows->shape[0];
  if (call.columns) a.shape[1] = call.columns->shape[0];
  return a;
}

Dims CallShape::with_two_columns(const GemmCall& call, std::string_view name) const {
  if (!has_columns(call))
    raise<ArgumentError>(name, " has halves or pairs of columns, but b is a vector; make it a matrix of one column");
  Dims shape = result;
  shape[column_axis()] *= 2;
  return shape;
}

CallShape shape_of(const GemmCall& call, const CallKind& kind) {
  if (call.traced != nullptr) check_traced(*call.traced);
  check_gather(call);
  const Tensor b = weights_of(call);
  CallShape shape = kind.conv      ? convolution_shape(call, kind)
                    : call.offsets ? grouped_shape(call, b.shape)
                                   : plain_shape(call, b);
  check_indexed_shape(call, shape);
  if (split_of(call) == Split::none) return shape;
  if (kind.conv && shape.result[shape.column_axis()] % 2 != 0)
    raise<ArgumentError>("the result has shape ", shape.result,
                         ", but halves and pairs need an even number of channels");
  if (!kind.conv && (b.shape.size() < 2 || from_end(b.shape, 0, 0) % 2 != 0))
    raise<ArgumentError>(
        "b has shape ", b.shape, ", but ",
        call.traced != nullptr
            ? "halves and pairs need an even number of columns"
            : text(call.activation == Activation::swiglu ? "swiglu" : "geglu",
                   " needs an even number of columns; put the gate's on the left and as many values' on the right"));
  shape.result[shape.column_axis()] /= 2;
  return shape;
}

bool broadcasts_to(const Dims& shape, const Dims& target, int skipped) {
  for (int back = skipped; back < shape.size(); ++back)
    if (const i64 extent = from_end(shape, back, 1); extent != 1 && extent != from_end(target, back - skipped, 1))
      return false;
  return shape.size() - skipped <= target.size();
}

void check_broadcasts(std::string_view name, const Dims& shape, const Dims& result) {
  if (!broadcasts_to(shape, result))
    raise<ArgumentError>(name, " ", shape, " does not broadcast against the result ", result,
                         "; from the last, each of its dimensions must be the result's or 1, and it may add none");
}

}  // namespace estoc::detail

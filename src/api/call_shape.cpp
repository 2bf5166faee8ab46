#include "api/call_shape.hpp"

#include <estoc/op/gemm_problem.hpp>

#include "api/call_inputs.hpp"
#include "api/call_kind.hpp"

namespace estoc::detail {
namespace {

CallShape plain_shape(const GemmCall& call) {
  const Dims result = result_shape(call.a.shape, call.b.shape, call.c ? &call.c->shape : nullptr);
  return {result, batch_of(result, call.a, call.b)};
}

CallShape grouped_shape(const GemmCall& call) {
  const Dims &a = call.a.shape, &b = call.b.shape, &offsets = call.offsets->shape;
  if (offsets.size() != 1)
    raise<ArgumentError>("offsets has shape ", offsets, ", but must have one dimension; give the end of each group");
  if (a.size() != 2)
    raise<ArgumentError>("a has shape ", a, ", but a grouped product needs (M, K); join the groups in one matrix");
  if (b.size() != 2 && b.size() != 3)
    raise<ArgumentError>("b has shape ", b,
                         ", but a grouped product needs (G, K, N) to split the rows, or (K, N) to split K; reshape it");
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
  if (is_gated(call))
    raise<ArgumentError>("activation is swiglu, which is not for convolutions; apply it to the result afterwards");
  const ConvShape conv = conv_shape_of(call, *kind.conv, kind);
  const Dims extents = conv.d_extents(), result = in_layout(extents, kind.conv->layout);
  if (call.c) check_broadcasts("c", call.c->shape, result);
  return {.result = result, .batch = {extents[0], extents[1]}, .conv = conv, .layout = kind.conv->layout};
}

}  // namespace

CallShape shape_of(const GemmCall& call, const CallKind& kind) {
  if (kind.conv) return convolution_shape(call, kind);
  CallShape shape = call.offsets ? grouped_shape(call) : plain_shape(call);
  if (!is_gated(call)) return shape;
  if (call.b.shape.size() < 2 || from_end(call.b.shape, 0, 0) % 2 != 0)
    raise<ArgumentError>("b has shape ", call.b.shape,
                         ", but swiglu needs an even number of columns; put the gate's on the left and as many values' "
                         "on the right");
  shape.result[shape.result.size() - 1] /= 2;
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

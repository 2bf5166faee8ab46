#include "api/validation.hpp"

namespace estoc::detail {
namespace {

bool is_enumerator(Activation activation) {
  using enum Activation;
  switch (activation) {
    case identity:
    case relu:
    case leaky_relu:
    case gelu:
    case gelu_tanh:
    case silu:
    case sigmoid:
    case tanh:
    case hardswish:
    case swiglu: return true;
  }
  return false;
}

void check_arguments(const GemmCall& call, const CallKind& kind) {
  if (call.batch_invariant && kind.conv && kind.conv->pass == ConvPass::wgrad)
    raise<ArgumentError>("batch_invariant is set, but wgrad sums over the batch; leave it out");
  if (!call.c && beta_of(call) != 0)
    raise<ArgumentError>("beta is ", beta_of(call), " but there is no c; pass c or leave beta out");
  if (!is_enumerator(call.activation))
    raise<ArgumentError>("activation is ", int(call.activation), ", but must be one of estoc::Activation");
  if (call.activation != Activation::identity && call.traced != nullptr)
    raise<ArgumentError>(
        "both activation and epilogue are given, but an epilogue takes the activation's place; apply "
        "the activation inside it");
}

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
  const Dims result = in_layout(conv.d_extents(), kind.conv->layout, call.a.shape.size() - 2);
  if (call.c) check_broadcasts("c", call.c->shape, result);
  return {.result = result, .batch = batch_of(conv), .conv = conv, .layout = kind.conv->layout};
}

bool is_one_of(DType type, std::initializer_list<DType> types) { return std::ranges::count(types, type) != 0; }

void check_input_type(const char* name, DType type, const CallKind& kind) {
  using enum DType;
  const bool takes_fp8 = !kind.conv, takes_integers = !kind.conv || kind.conv->pass == ConvPass::fprop;
  if (is_one_of(type, {f16, bf16, f32, f64}) || (takes_integers && is_one_of(type, {s8, u8})) ||
      (takes_fp8 && is_fp8_type(type)))
    return;
  const char* taken = takes_fp8 ? "f16, bf16, f32, f64, s8 or u8, or e4m3 or e5m2"
                      : takes_integers
                          ? "f16, bf16, f32, f64, s8 or u8 in a convolution"
                          : "f16, bf16, f32 or f64 in a convolution's gradient or a transposed convolution";
  raise<DTypeError>(name, " is ", name_of(type), ", but must be ", taken, "; ",
                    type == tf32 ? "pass it as f32, and set math to tf32" : "convert it to one of them");
}

void check_c_and_d(const GemmCall& call, const char* d_name) {
  using enum DType;
  const DType input = call.a.dtype, output = call.d.dtype;
  const auto takes = [&](DType type) {
    if (is_one_of(type, {f16, bf16, f32})) return true;
    return is_integer(input) ? is_one_of(type, {s32, s8, u8}) : input == f64 ? type == f64 : is_fp8_type(type);
  };
  const char* taken = is_integer(input) ? "s32, s8, u8, f16, bf16 or f32"
                      : input == f64    ? "f64 or f32"
                                        : "f16, bf16, f32, e4m3 or e5m2";
  if (!takes(output) || (input == f64 && size_of(output) < 4))
    raise<DTypeError>(d_name, " is ", name_of(output), ", but ", name_of(input), " inputs give ", taken,
                      "; choose one of those");
  if (reads_c(call) && !takes(call.c->dtype))
    raise<DTypeError>("c is ", name_of(call.c->dtype), ", but ", name_of(input), " inputs accumulate in ",
                      name_of(sum_type(input)), "; convert c to ", taken);
}

void check_source_type(const char* name, DType type, DType input) {
  using enum DType;
  if (is_one_of(type, {f16, bf16, f32, e4m3, e5m2, s8, u8, s32}) || (type == f64 && input == f64)) return;
  raise<DTypeError>(name, " is ", name_of(type), ", but with ", name_of(input), " inputs it must be ",
                    input == f64 ? "f64, " : "", "f32, f16, bf16, e4m3, e5m2, s32, s8 or u8; convert it");
}

void check_scale_type(const char* name, const Scale& scale, DType input) {
  using enum DType;
  const Tensor* array = std::get_if<Tensor>(&scale);
  if (array == nullptr || is_one_of(array->dtype, {f32, f16, bf16, e8m0}) || (array->dtype == f64 && input == f64))
    return;
  raise<DTypeError>(name, " is ", name_of(array->dtype), ", but scales must be ", input == f64 ? "f64, " : "",
                    "f32, f16, bf16 or e8m0; convert it");
}

void check_math(Math math, const char* name, DType input) {
  if (*name_of(math) == 0)
    raise<ArgumentError>("math is ", int(math),
                         ", but must be Math::exact, Math::tf32, Math::tf32x3 or Math::fp8_fast");
  const bool for_fp8 = math == Math::fp8_fast;
  if (math != Math::exact && !(for_fp8 ? is_fp8_type(input) : input == DType::f32))
    raise<ArgumentError>("math is ", name_of(math), ", which is for ", for_fp8 ? "FP8" : "f32", " inputs, but ", name,
                         " is ", name_of(input), "; leave math out");
}

void check_types(const GemmCall& call, const CallKind& kind) {
  const DType input = call.a.dtype;
  check_can_multiply(input, call.b.dtype, kind.a_name, kind.b_name);
  check_input_type(kind.a_name, input, kind);
  check_input_type(kind.b_name, call.b.dtype, kind);
  check_c_and_d(call, kind.d_name);
  if (call.bias) check_source_type("bias", call.bias->dtype, input);
  if (call.traced != nullptr)
    for (const auto& [name, array] : call.traced->arrays) check_source_type(name.c_str(), array.dtype, input);
  check_scale_type("scale_a", call.scale_a, input);
  check_scale_type("scale_b", call.scale_b, input);
  check_scale_type("scale_d", call.scale_d, input);
  if (call.offsets && !is_one_of(call.offsets->dtype, {DType::s32, DType::s64}))
    raise<DTypeError>("offsets is ", name_of(call.offsets->dtype), ", but must be int32 or int64; convert it");
  check_math(call.math, kind.a_name, input);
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

CallShape validated(const GemmCall& call, const CallKind& kind) {
  for_each_input(call, kind, check_view);
  if (call.c && !reads_c(call)) check_view("c", *call.c);
  check_view(kind.d_name, call.d);
  check_arguments(call, kind);
  CallShape shape = shape_of(call, kind);
  check_result_shape(call.d, shape.result, kind.d_name);
  check_types(call, kind);
  return shape;
}

void check_overlap(const GemmCall& call, const CallKind& kind) {
  check_distinct_elements(call.d, kind.d_name);
  const Tensor* in_place_c = call.c && !is_gated(call) ? &*call.c : nullptr;
  for_each_built_in_input(call, kind, [&](const char* name, const Tensor& input) {
    check_apart(name, input, &input == in_place_c, call.d, kind.d_name);
  });
  if (call.traced != nullptr)
    for (const auto& [name, input] : call.traced->arrays) check_apart(name.c_str(), input, true, call.d, kind.d_name);
}

void check_offsets_on_host(const Tensor& array) {
  const GroupOffsets offsets{array.data, array.strides[0], int(array.shape[0]), array.dtype == DType::s64};
  for (i64 group = 0, begin = 0; group < offsets.count; begin = offsets[group++])
    if (offsets[group] < begin)
      raise<ArgumentError>("offsets[", group, "] is ", offsets[group], ", but its group starts at ", begin,
                           "; give the end of each group, which is the cumulative sum of their sizes");
}

}  // namespace estoc::detail

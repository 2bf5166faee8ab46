#include "api/call_types.hpp"

#include <estoc/op/gemm_problem.hpp>

#include "api/call_inputs.hpp"

namespace estoc::detail {
namespace {

bool is_one_of(DType type, std::initializer_list<DType> types) { return std::ranges::count(types, type) != 0; }

void check_input_type(const char* name, DType type, const CallKind& kind) {
  using enum DType;
  const bool takes_fp8 = !kind.conv, takes_integers = !kind.conv || kind.conv->pass == ConvPass::fprop;
  if (is_one_of(type, {f16, bf16, f32, f64}) || (takes_integers && is_one_of(type, {s8, u8})) ||
      (takes_fp8 && is_fp8_type(type)))
    return;
  const char* taken = takes_fp8        ? "f16, bf16, f32, f64, s8 or u8, or e4m3 or e5m2"
                      : takes_integers ? "f16, bf16, f32, f64, s8 or u8 in a convolution"
                                       : "f16, bf16, f32 or f64 in a convolution's gradient";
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
    raise<DTypeError>("c is ", name_of(call.c->dtype), ", but sums of ", name_of(input), " inputs are ",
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
  if (math < Math::exact || math > Math::fp8_fast)
    raise<ArgumentError>("math is ", int(math),
                         ", but must be Math::exact, Math::tf32, Math::tf32x3 or Math::fp8_fast");
  const bool for_fp8 = math == Math::fp8_fast;
  if (math != Math::exact && !(for_fp8 ? is_fp8_type(input) : input == DType::f32))
    raise<ArgumentError>("math is ", name_of(math), ", which is for ", for_fp8 ? "FP8" : "f32", " inputs, but ", name,
                         " is ", name_of(input), "; leave math out");
}

}  // namespace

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

}  // namespace estoc::detail

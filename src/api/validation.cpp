#include "api/validation.hpp"

#include "api/complex_call.hpp"
#include "api/results.hpp"
#include "api/traced_steps.hpp"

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
    case swiglu:
    case geglu:
    case geglu_tanh: return true;
  }
  return false;
}

void check_arguments(const GemmCall& call, const CallKind& kind) {
  if (call.batch_invariant && kind.conv && kind.conv->pass == ConvPass::wgrad)
    raise<ArgumentError>("batch_invariant is set, but wgrad sums over the batch; leave it out");
  if (!call.c && (beta_of(call) != 0 || call.beta_imag != 0))
    raise<ArgumentError>("beta is ", call.beta_imag != 0 ? "complex" : text(beta_of(call)),
                         " but there is no c; pass c or leave beta out");
  if ((call.alpha_imag != 0 || call.beta_imag != 0) && !is_complex(call.a.dtype))
    raise<DTypeError>(call.alpha_imag != 0 ? "alpha" : "beta", " is complex, but must be a real number, since ",
                      kind.a_name, " is ", name_of(call.a.dtype));
  if (!is_enumerator(call.activation))
    raise<ArgumentError>("activation is ", int(call.activation), ", but must be one of estoc::Activation");
  if (call.activation != Activation::identity && call.traced != nullptr)
    raise<ArgumentError>(
        "both activation and epilogue are given, but an epilogue takes the activation's place; apply "
        "the activation inside it");
  const bool has_several =
      has_results(call) && (call.traced->results.size() > 1 || is_reduction(call.traced->results[0].kind));
  if (const double* scale = std::get_if<double>(&call.scale_d); has_several && (scale == nullptr || *scale != 1))
    raise<ArgumentError>(
        "scale_d is given, but the epilogue has several results or a reduction; apply it inside the epilogue");
}

bool is_one_of(DType type, std::initializer_list<DType> types) { return std::ranges::count(types, type) != 0; }

void check_input_type(const char* name, DType type, const CallKind& kind) {
  using enum DType;
  const bool takes_fp8 = !kind.conv, takes_integers = !kind.conv || kind.conv->pass == ConvPass::fprop;
  if (is_one_of(type, {f16, bf16, f32, f64}) || (takes_integers && is_one_of(type, {s8, u8})) ||
      (takes_fp8 && is_fp8_type(type)))
    return;
  const char* taken = takes_fp8 ? "f16, bf16, f32, f64, s8 or u8, or e4m3 or e5m2, or c64 or c128"
                      : takes_integers
                          ? "f16, bf16, f32, f64, s8 or u8 in a convolution"
                          : "f16, bf16, f32 or f64 in a convolution's gradient or a transposed convolution";
  raise<DTypeError>(name, " is ", name_of(type), ", but must be ", taken, "; ",
                    type == tf32 ? "pass it as f32, and set math to tf32" : "convert it to one of them");
}

void check_c_and_d(const GemmCall& call, const char* d_name) {
  using enum DType;
  const DType input = input_of(call), output = call.d.dtype;
  const auto takes = [&](DType type) {
    if (is_one_of(type, {f16, bf16, f32})) return true;
    return is_integer(input) ? is_one_of(type, {s32, s8, u8}) : input == f64 ? type == f64 : is_fp8_type(type);
  };
  const char* taken = is_integer(input) ? "s32, s8, u8, f16, bf16 or f32"
                      : input == f64    ? "f64 or f32"
                                        : "f16, bf16, f32, e4m3 or e5m2";
  if (!has_results(call) && (!takes(output) || (input == f64 && size_of(output) < 4)))
    raise<DTypeError>(d_name, " is ", name_of(output), ", but ", name_of(input), " inputs give ", taken,
                      "; choose one of those");
  if (reads_c(call) && !takes(call.c->dtype))
    raise<DTypeError>("c is ", name_of(call.c->dtype), ", but ", name_of(input), " inputs accumulate in ",
                      name_of(sum_type(input)), "; convert c to ", taken);
}

void check_source_type(const char* name, DType type, DType input) {
  using enum DType;
  if (is_one_of(type, {f16, bf16, f32, e4m3, e5m2, s8, u8, s32, s64}) || (type == f64 && input == f64)) return;
  raise<DTypeError>(name, " is ", name_of(type), ", but with ", name_of(input), " inputs it must be ",
                    input == f64 ? "f64, " : "", "f32, f16, bf16, e4m3, e5m2, s64, s32, s8 or u8; convert it");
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
  if (math != Math::exact && !(for_fp8 ? is_fp8_type(input) : part_type(input) == DType::f32))
    raise<ArgumentError>("math is ", name_of(math), ", which is for ", for_fp8 ? "FP8" : "f32", " inputs, but ", name,
                         " is ", name_of(input), "; leave math out");
}

void check_types(const GemmCall& call, const CallKind& kind) {
  const DType input = input_of(call);
  if (!call.quantization) {
    check_can_multiply(call.a.dtype, call.b.dtype, kind.a_name, kind.b_name, !kind.conv);
    check_input_type(kind.a_name, call.a.dtype, kind);
    check_input_type(kind.b_name, call.b.dtype, kind);
  } else if (is_sparse(call.quantization)) {
    check_can_multiply(call.a.dtype, packing_of(*call.quantization).code_type(), "a", "the sparse b", false);
  } else if (!is_one_of(call.a.dtype, {DType::f16, DType::bf16, DType::e4m3, DType::e5m2})) {
    raise<DTypeError>("a is ", name_of(call.a.dtype),
                      ", but beside a quantized b it must be f16, bf16, e4m3 or e5m2; convert it, or dequantize b");
  }
  check_c_and_d(call, kind.d_name);
  if (call.bias) check_source_type("bias", call.bias->dtype, input);
  if (call.traced != nullptr)
    for (const auto& [name, array] : call.traced->arrays) check_source_type(name.c_str(), array.dtype, input);
  check_scale_type("scale_a", call.scale_a, input);
  check_scale_type("scale_b", call.scale_b, input);
  check_scale_type("scale_d", call.scale_d, input);
  if (call.offsets && !is_one_of(call.offsets->dtype, {DType::s32, DType::s64}))
    raise<DTypeError>("offsets is ", name_of(call.offsets->dtype), ", but must be int32 or int64; convert it");
  if (call.quantization && !is_sparse(call.quantization) && call.math == Math::fp8_fast)
    raise<ArgumentError>("math is fp8_fast, but a quantized b is multiplied in 16 bits; leave math out");
  check_math(call.math, input == call.a.dtype ? kind.a_name : kind.b_name, input);
}

}  // namespace

void check_format(WeightFormat format) {
  if (*name_of(format) == 0)
    raise<ArgumentError>("format is ", int(format), ", but must be one of estoc::WeightFormat");
  if (Packing{.format = format}.is_sparse())
    raise<ArgumentError>("format is ", name_of(format), ", which has no codes or scales; call sparsify");
}

void check_quantization(const Quantization& weight) {
  using enum DType;
  if (!is_sparse(weight) || *name_of(weight.format) == 0) check_format(weight.format);
  const Packing packing{.format = weight.format};
  const bool has_extras = packing.is_sparse() && weight != Quantization{weight.format, weight.k, weight.n};
  const auto in_range = [](i64 extent) { return extent >= 0 && extent < 1LL << 31; };
  const bool has_its_scales =
      !packing.is_fp4()
          ? is_one_of(weight.scale_type, {f16, bf16, f32})
          : weight.group_size != 0 && weight.scale_type == (weight.format == WeightFormat::mxfp4 ? bf16 : f16);
  if (!in_range(weight.k) || !in_range(weight.n) || !in_range(weight.group_size) || !in_range(weight.reordered_k) ||
      weight.stored_k() < weight.k || weight.group_size % 16 != 0 || !has_its_scales || has_extras ||
      (weight.has_zero_points && !packing.is_integer()))
    raise<ArgumentError>("the quantization of b describes no ", name_of(weight.format),
                         " weight; pass the one that came with its bytes");
}

Tensor weights_of(const GemmCall& call) {
  if (!call.quantization) return call.b;
  const Quantization& weight = *call.quantization;
  check_quantization(weight);
  const Tensor& b = call.b;
  const i64 bytes = sections_of(weight).bytes, stride = from_end(b.shape, 1, 1) > 1 ? b.strides[0] : 0;
  if (b.dtype != DType::u8 || b.shape.size() > 2 || from_end(b.shape, 0, -1) != bytes)
    raise<ArgumentError>("b is ", name_of(b.dtype), ' ', b.shape, ", but as an ", name_of(weight.format), " weight of ",
                         Dims{weight.k, weight.n}, " it must be u8 ", Dims{bytes},
                         ", or a stack of such rows; pass the bytes that came with its quantization");
  if (product(b.shape) != 0 &&
      (from_end(b.strides, 0, 1) != 1 || stride < 0 || (reinterpret_cast<std::uintptr_t>(b.data) | stride) % 16 != 0))
    raise<ArgumentError>(
        "b is a quantized weight, whose bytes must be contiguous and start at a multiple of 16; copy them");
  if (b.shape.size() == 1) return {b.data, DType::u8, {weight.k, weight.n}, {0, 0}, b.location};
  return {b.data, DType::u8, {b.shape[0], weight.k, weight.n}, {stride, 0, 0}, b.location};
}

CallShape validated(const GemmCall& call, const CallKind& kind) {
  for_each_input(call, kind, check_view);
  if (call.c && !reads_c(call)) check_view("c", *call.c);
  for_each_output(call, kind, check_view);
  check_arguments(call, kind);
  CallShape shape = shape_of(call, kind);
  const std::vector<TracedResult> results = results_of(call, kind);
  if (results.empty()) check_result_shape(call.d, shape.result, kind.d_name);
  if (!kind.conv && (is_complex(call.a.dtype) || is_complex(call.b.dtype))) {
    check_complex(call, kind, shape);
    check_math(call.math, kind.a_name, call.a.dtype);
    return shape;
  }
  check_results(results, call, shape);
  check_types(call, kind);
  return shape;
}

void check_overlap(const GemmCall& call, const CallKind& kind) {
  // An output may be an input if a thread reads just the elements that it then writes.
  const auto check = [&](const char* d_name, const Tensor& d, Split split, bool is_in_place) {
    check_distinct_elements(d, d_name);
    is_in_place = is_in_place && !call.out_rows;
    const Tensor* in_place_c = call.c && is_in_place && split_of(call) == split ? &*call.c : nullptr;
    for_each_built_in_input(call, kind, [&](const char* name, const Tensor& input) {
      check_apart(name, input, &input == in_place_c, d, d_name);
    });
    for (int i = 0; call.traced != nullptr && i < int(call.traced->arrays.size()); ++i) {
      const auto& [name, input] = call.traced->arrays[i];
      check_apart(name.c_str(), input, is_in_place && call.traced->split_of_input(i) == split, d, d_name);
    }
  };
  if (!has_results(call)) return check(kind.d_name, call.d, Split::none, true);
  for (const TracedResult& result : call.traced->results) {
    check(result.name.c_str(), result.array, result.split, result.kind == SinkKind::store);
    for (const TracedResult* other = call.traced->results.data(); other != &result; ++other)
      if (may_overlap(other->array, result.array))
        raise<ArgumentError>(result.name, " overlaps ", other->name, "; give each result memory of its own");
  }
}

void check_host_indices(const GemmCall& call, const Problem& problem) {
  const GroupOffsets offsets = call.offsets ? offsets_in(*call.offsets) : GroupOffsets{};
  for (i64 group = 0, begin = 0; group < offsets.count; begin = offsets[group++])
    if (offsets[group] < begin)
      raise<ArgumentError>("offsets[", group, "] is ", offsets[group], ", but its group starts at ", begin,
                           "; give the end of each group, which is the cumulative sum of their sizes");
  const auto check = [](const char* name, const std::optional<Tensor>& array, i64 limit, const char* what) {
    for (i64 i = 0; array && i < array->shape[0]; ++i)
      if (const i64 index = indices_in(*array, limit).unchecked(i); index >= limit)
        raise<ArgumentError>(name, '[', i, "] is ", index, ", but there are only ", limit, ' ', what,
                             "; use a negative index to leave one out");
  };
  check("rows", call.rows, problem.a.indices.limit, "rows in a");
  check("columns", call.columns, problem.a.indices.limit, "columns in a");
  check("out_rows", call.out_rows, problem.epilogue.out_rows.limit, "rows in the result");
  if (!call.out_rows) return;
  const Indices places = indices_in(*call.out_rows, problem.epilogue.out_rows.limit);
  std::vector<bool> taken(places.limit);
  const i64 rows = problem.groups().ragged == Ragged::m ? offsets.last_end(problem.m()) : problem.m();
  for (i64 i = 0; i < rows; ++i) {
    if (places[i] < 0) continue;
    if (taken[places[i]])
      raise<ArgumentError>("out_rows has ", places[i],
                           " twice, but rows are stored, not added; give each a place of its own");
    taken[places[i]] = true;
  }
}

}  // namespace estoc::detail

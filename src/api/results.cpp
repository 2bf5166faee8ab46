#include "api/results.hpp"

#include <estoc/launch/layout_info.hpp>
#include <estoc/launch/partials_layout.hpp>

namespace estoc::detail {
namespace {

// A bit for each axis of the value that it reduces.
u32 reduced_axes(const TracedResult& result, const CallShape& shape) {
  const int rank = shape.result.size();
  const u32 all = (1U << rank) - 1;
  if (!is_reduction(result.kind)) return 0;
  if (result.over == TracedResult::Over::everything) return all;
  if (result.over == TracedResult::Over::all_but_channels) {
    if (!shape.conv)
      raise<ArgumentError>(
          result.name, " has the axis \"channels\", which only a convolution has; use -2 for a value for each column");
    return all & ~(1U << shape.column_axis());
  }
  u32 axes = 0;
  for (const int axis : result.axes) {
    if (axis < -rank || axis >= rank)
      raise<ArgumentError>(result.name, " reduces the axis ", axis, ", but its value has the shape ", shape.result,
                           "; name one of its axes");
    const u32 bit = 1U << (axis + rank) % rank;
    if ((axes & bit) != 0) raise<ArgumentError>(result.name, " reduces the axis ", axis, " twice; name it once");
    axes |= bit;
  }
  return axes;
}

void check_result_type(const TracedResult& result, DType input) {
  using enum DType;
  const auto check = [&](std::initializer_list<DType> types, const char* names) {
    if (std::ranges::count(types, result.array.dtype) == 0)
      raise<DTypeError>(result.name, " is ", name_of(result.array.dtype), ", but must be ", names,
                        "; choose one of those");
  };
  if (result.holds_scales) return check({f32}, "f32, since it holds scales");
  if (result.kind == SinkKind::quantize) return check({e4m3, e5m2, s8}, "e4m3, e5m2 or s8, since it is quantized");
  if (is_reduction(result.kind))
    return check({f32, f64, f16, bf16, s32}, "f32, f64, f16, bf16 or s32, since it is a reduction");
  if (input == f64) return check({f64, f32, s32, s8, u8}, "f64, f32, s32, s8 or u8 for f64 inputs");
  check({f16, bf16, f32, e4m3, e5m2, s32, s8, u8}, "f16, bf16, f32, e4m3, e5m2, s32, s8 or u8");
}

void check_quantized(const TracedResult& result, const GemmCall& call, const CallShape& shape) {
  const auto refuse = [&](const auto&... reason) {
    raise<ArgumentError>(result.name, " is quantized by the epilogue, ", reason...,
                         "; store it as it is, and call quantize_rows on that");
  };
  if (shape.conv || call.out_rows)
    refuse("which ", shape.conv ? "a convolution" : "a call with out_rows", " cannot do");
  if (!has_columns(call)) refuse("but b is a vector, so there are no blocks of columns");
  if (result.split == Split::pairs ||
      (result.split == Split::halves && from_end(shape.result, 0, 0) % scale_block != 0))
    refuse("but a block of ", scale_block, " would take columns from both of the values that it is joined from");
}

// With the value's dimensions, and strides of 0 along just those that it reduces.
Tensor spread(const TracedResult& result, const CallShape& shape) {
  if (!is_reduction(result.kind)) return result.array;
  Tensor array = result.array;
  array.shape = array.strides = {};
  const u32 axes = reduced_axes(result, shape);
  for (int axis = 0, kept = 0; axis < shape.result.size(); ++axis) {
    const bool is_reduced = (axes >> axis & 1) != 0;
    array.shape.push_back(2);  // an extent of 1 would lose its stride
    array.strides.push_back(is_reduced ? 0 : result.array.shape[kept] == 1 ? 1 : result.array.strides[kept]);
    kept += is_reduced ? 0 : 1;
  }
  return array;
}

// Each two neighbouring elements as one, if they are aligned like that.
std::optional<MatrixBatch> as_pairs(MatrixBatch array) {
  const int bytes = size_of(array.dtype);
  if (bytes > 2 || array.column_stride != 1 || !is_aligned(array, Layout::row_major, 2 * bytes)) return std::nullopt;
  array.dtype = pair_of(array.dtype);
  array.row_stride /= 2;
  for (int i = 0; i < array.batch_strides.size(); ++i) array.batch_strides[i] /= 2;
  return array;
}

Operation combining(SinkKind kind) {
  return kind == SinkKind::sum   ? Operation::add
         : kind == SinkKind::max ? Operation::maximum
         : kind == SinkKind::min ? Operation::minimum
                                 : Operation::logaddexp;
}

// The first plain store becomes d, which a kernel can store the fastest. Else d takes the form of any store.
void choose_d(Problem& problem) {
  EpilogueProgram& program = problem.epilogue;
  std::vector<Sink>& sinks = program.sinks;
  const auto quantized = std::ranges::find(sinks, SinkKind::quantize, &Sink::kind);
  const auto plain = std::ranges::find(sinks, SinkKind::store, &Sink::kind);
  const auto any = std::ranges::find_if_not(sinks, is_reduction, &Sink::kind);
  program.stores_d = plain != sinks.end() && quantized == sinks.end() && !program.scatters;
  if (any != sinks.end()) problem.d = (program.stores_d ? plain : quantized != sinks.end() ? quantized : any)->array;
  if (!program.stores_d) return;
  const int first = plain->result;
  std::rotate(program.results.begin(), program.results.begin() + first, program.results.begin() + first + 1);
  sinks.erase(plain);
  for (Sink& sink : sinks) sink.result += sink.result < first ? 1 : 0;
  if (sinks.empty()) program.results.clear();
}

}  // namespace

std::vector<TracedResult> results_of(const GemmCall& call, const CallKind& kind) {
  if (has_results(call)) return call.traced->results;
  if (!call.out_rows) return {};
  return {{.name = kind.d_name, .array = call.d, .is_new = kind.d_is_new}};
}

Dims shape_of(const TracedResult& result, const GemmCall& call, const CallShape& shape) {
  Dims value = shape.result, kept;
  if (result.kind == SinkKind::quantize) check_quantized(result, call, shape);
  if (result.split != Split::none) value = shape.with_two_columns(call, result.name);
  if (result.holds_scales) value[value.size() - 1] = ceil_div<i64>(from_end(value, 0, 0), scale_block);
  const u32 axes = reduced_axes(result, shape);
  for (int axis = 0; axis < value.size(); ++axis)
    if ((axes >> axis & 1) == 0) kept.push_back(value[axis]);
  return kept;
}

std::optional<int> row_axis(const TracedResult& result, const GemmCall& call, const CallShape& shape) {
  const int axis = shape.result.size() - (has_columns(call) ? 2 : 1);
  const u32 axes = reduced_axes(result, shape);
  if ((axes >> axis & 1) != 0) return std::nullopt;
  return axis - std::popcount(axes & ((1U << axis) - 1));
}

i64 scattered_rows(std::span<const TracedResult> results, const GemmCall& call, const CallShape& shape) {
  for (const TracedResult& result : results)
    if (const std::optional<int> axis = row_axis(result, call, shape); axis && *axis < result.array.shape.size())
      return result.array.shape[*axis];
  return call.out_rows->shape[0];
}

void check_results(std::span<const TracedResult> results, const GemmCall& call, const CallShape& shape) {
  const i64 rows = call.out_rows ? scattered_rows(results, call, shape) : 0;
  for (const TracedResult& result : results) {
    Dims expected = shape_of(result, call, shape);
    if (const std::optional<int> axis = call.out_rows ? row_axis(result, call, shape) : std::nullopt)
      expected[*axis] = rows;
    check_result_shape(result.array, expected, result.name.c_str());
    if (has_results(call)) check_result_type(result, input_of(call));
  }
}

void add_sinks(std::span<const TracedResult> results, std::span<const int> values, const GemmCall& call,
               const CallShape& shape, bool for_gpu, ProgramBuilder& builder, Problem& problem) {
  EpilogueProgram& program = problem.epilogue;
  const EpilogueSources sources(call, shape, problem);
  if (problem.input() == DType::f64) program.partial_type = DType::f64;
  for (const TracedResult& result : results) {
    if (result.holds_scales) continue;
    const MatrixBatch array = sources.like_result(spread(result, shape));
    const int first = values[result.steps[0]], second = result.split != Split::none ? values[result.steps[1]] : 0;
    const auto add = [&](SinkKind kind, const MatrixBatch& to, Part part, int value) -> Sink& {
      program.results.push_back(value);
      return program.sinks.emplace_back(kind, int(program.results.size()) - 1, array.dtype, builder.part_of(to, part));
    };
    if (is_reduction(result.kind) && (array.dtype == DType::f64 || array.dtype == DType::s32))
      program.partial_type = DType::f64;

    if (result.split != Split::none && is_reduction(result.kind) && array.column_stride == 0) {
      add(result.kind, array, Part::whole, builder.apply(combining(result.kind), first, second));
    } else if (const std::optional<MatrixBatch> pairs = as_pairs(array);
               pairs && for_gpu && !shape.conv && result.split == Split::pairs && result.kind == SinkKind::store) {
      add(SinkKind::store_pairs, *pairs, Part::whole, first);
      program.results.push_back(second);
    } else {
      for (int part = 0; part < (result.split != Split::none ? 2 : 1); ++part) {
        Sink& sink = add(result.kind, array, detail::part_of(result.split, part != 0), part != 0 ? second : first);
        if (result.kind != SinkKind::quantize) continue;
        sink.scales = sources.like_result(results[result.partner].array);
        sink.scales.data += part * problem.n() / scale_block * sink.scales.column_stride * i64(sizeof(float));
      }
    }
  }
  if (const auto count = std::ranges::count_if(program.sinks, is_reduction, &Sink::kind); count > max_reductions)
    raise<ArgumentError>("epilogue needs ", count, " reductions, but at most ", max_reductions,
                         " can be fused; reduce some results afterwards");
  choose_d(problem);
}

}  // namespace estoc::detail

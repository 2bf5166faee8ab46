#include "device/cpu/epilogue.hpp"

#include <utility>

#include <estoc/epilogue/evaluate.hpp>
#include <estoc/epilogue/fused_arguments.hpp>
#include <estoc/launch/partials_layout.hpp>

#include "device/cpu/microkernel.hpp"

namespace estoc::detail::cpu {
namespace {

// Calls visit(element, value) over a block, in a loop that vectorises where the matrix's rows are contiguous.
template <class T, class Value, class Visit>
void for_elements(const Strided& matrix, const Block& block, Value* values, i64 pitch, Visit visit) {
  if constexpr (!is_same<Value, i64> || is_plain_integer<T>) {
    const i64 columns = block.columns, stride = matrix.column_stride;
    for (i64 i = 0; i < block.rows; ++i, values += pitch) {
      T* row = matrix.at<T>(block.row + i, block.column);
      if (stride == 1)
        for (i64 j = 0; j < columns; ++j) visit(row[j], values[j]);
      else
        for (i64 j = 0; j < columns; ++j) visit(row[j * stride], values[j]);
    }
  }
}

template <class Value, class Visit>
void for_source_elements(const Strided& source, const Block& block, Value* values, i64 pitch, Visit visit) {
  with_source_type(source.dtype, [&]<class T>(T) { for_elements<T>(source, block, values, pitch, visit); });
}

template <class Value> void store_scaled(const Strided& d, const Block& block, Value* values, i64 pitch, Value scale) {
  with_type(d.dtype, [&]<class D>(D) {
    for_elements<D>(d, block, values, pitch, [=](D& element, Value value) {
      element = convert<D>(evaluate<Operation::multiply>(scale, value));
    });
  });
}

// Integer accumulators are unsigned, so that they wrap.
template <class Value, class Acc> Value value_of(Acc sum) {
  return Value(Conditional<is_same<Acc, u32>, int, Acc>(sum));
}

template <Operation operation, class Value>
void apply(i64 count, const Value* x, const Value* y, const Value* z, Value* __restrict to) {
  constexpr bool takes_integers =
      operation == Operation::add || operation == Operation::multiply || operation == Operation::relu;
  if constexpr (operand_count(operation) != 0 && (takes_integers || !is_same<Value, i64>))
    for (i64 i = 0; i < count; ++i)
      to[i] = evaluate<operation, Value>(x[i], operand_count(operation) > 1 ? y[i] : 0,
                                         operand_count(operation) > 2 ? z[i] : 0);
}

constexpr int operation_count = [] {
  int count = 0;
  while (operand_count(Operation(count)) >= 0) ++count;
  return count;
}();

// `apply` for each operation, indexed by its value.
template <class Value>
constexpr auto appliers = []<int... operation>(std::integer_sequence<int, operation...>) {
  return std::array{&apply<Operation(operation), Value>...};
}(std::make_integer_sequence<int, operation_count>{});

// Leaves a partial result for each row or each column of the block.
template <class Real, class Value>
void reduce_block(const Sink& sink, const Strided& partials, const Block& block, const Value* values) {
  const bool over_rows = sink.reduced == Axis::rows;
  const i64 length = over_rows ? block.rows : block.columns, step = over_rows ? block.columns : 1;
  with_reduction(sink.kind, [&]<SinkKind kind>() {
    for (i64 line = 0; line < (over_rows ? block.columns : block.rows); ++line) {
      const Value* const first = values + line * (over_rows ? 1 : block.columns);
      Real* const to = over_rows ? partials.at<Real>(block.row / sink.extent, block.column + line)
                                 : partials.at<Real>(block.row + line, block.column / sink.extent);
      *to = reduced_range<kind, Real>(0LL, length, 1LL, [&](i64 i) { return Real(first[i * step]); });
    }
  });
}

}  // namespace

EpilogueArrays::EpilogueArrays(const Problem& problem, i64 batch, bool transposed)
    : d(select(problem.d, problem.batch, batch, transposed)) {
  const auto matrix = [&](const MatrixBatch& array) { return select(array, problem.batch, batch, transposed); };
  std::ranges::transform(problem.epilogue.sources, sources, matrix);
  std::ranges::transform(problem.epilogue.sinks, sinks, matrix, &Sink::array);
}

Epilogue::Epilogue(const EpilogueProgram& program, i64 pitch)
    : program_(program),
      linear_(as_linear(program)),
      pitch_(pitch),
      has_f64_steps_(std::ranges::any_of(program.steps, &Step::in_f64)) {}

std::optional<Epilogue::Linear> Epilogue::as_linear(const EpilogueProgram& program) {
  const std::vector<Step>& steps = program.steps;
  if (steps.empty()) return Linear{};
  if (!program.sinks.empty() || program.interleaved || program.index_sources != 0) return std::nullopt;
  const auto as_term = [&](const Step& step) {
    const bool scaled = step.operation == Operation::multiply && steps[step.operands[0]].operation == Operation::number;
    return scaled ? std::pair{program.numbers[steps[step.operands[0]].operands[0]], steps[step.operands[1]]}
                  : std::pair{1.0, step};
  };
  const bool adds = steps.back().operation == Operation::add;
  const auto [alpha, first] = as_term(adds ? steps[steps.back().operands[0]] : steps.back());
  if (first.operation != Operation::sum) return std::nullopt;
  if (!adds) return Linear{alpha};
  const auto [beta, second] = as_term(steps[steps.back().operands[1]]);
  if (second.operation != Operation::source) return std::nullopt;
  return Linear{alpha, beta, second.operands[0]};
}

i64 Epilogue::scratch_bytes() const {
  return linear_ ? 0
                 : i64(program_.steps.size()) * max_micro_tile *
                       (program_.compute_type == ComputeType::f32 && !has_f64_steps_ ? 4 : 8);
}

template <class Value> void Epilogue::store_linear(const EpilogueArrays& arrays, const Block& block, Value* acc) const {
  const Value alpha = Value(linear_->alpha), beta = Value(linear_->beta);
  if (linear_->source)
    for_source_elements(arrays.sources[*linear_->source], block, acc, pitch_, [=](auto c, Value& sum) {
      sum = evaluate<Operation::add>(evaluate<Operation::multiply>(alpha, sum), beta * convert<Value>(c));
    });
  store_scaled<Value>(arrays.d, block, acc, pitch_, linear_->source ? 1 : alpha);
}

// Each step's values follow the previous step's in `scratch`, with no gaps between rows.
template <class Value, class Acc>
void Epilogue::interpret(const EpilogueArrays& arrays, const Block& block, const Acc* acc, Value* scratch) const {
  const i64 columns = block.columns, count = block.rows * columns;
  Value* to = scratch;
  for (const Step& step : program_.steps) {
    const auto [x, y, z] = step.operands;
    switch (step.operation) {
      case Operation::sum:
      case Operation::second_sum: {
        const Acc* from = step.operation == Operation::sum ? acc : acc + (program_.interleaved ? 1 : pitch_ / 2);
        const i64 stride = program_.interleaved ? 2 : 1;
        for (i64 i = 0; i < block.rows; ++i)
          for (i64 j = 0; j < columns; ++j) to[i * columns + j] = value_of<Value>(from[i * pitch_ + j * stride]);
        break;
      }
      case Operation::zero: std::fill_n(to, count, Value(0)); break;
      case Operation::number: std::fill_n(to, count, Value(program_.numbers[x])); break;
      case Operation::source:
        if (program_.is_index(x))
          for_elements<int>(arrays.sources[x], block, to, columns,
                            [](const int& at, Value& value) { value = Value(index_at(&at)); });
        else
          for_source_elements(arrays.sources[x], block, to, columns,
                              [](auto from, Value& value) { value = convert<Value>(from); });
        break;
      default:
        appliers<Value>[int(step.operation)](count, scratch + x * count, scratch + y * count, scratch + z * count, to);
    }
    if (has_f64_steps_ && !step.in_f64)
      for (i64 i = 0; i < count; ++i) to[i] = Value(float(to[i]));
    to += count;
  }
}

template <class Value>
void Epilogue::store_results(const EpilogueArrays& arrays, const Block& block, Value* steps) const {
  const auto values_of = [&](int result) {
    return steps + (program_.results.empty() ? i64(program_.steps.size()) - 1 : program_.results[result]) * block.rows *
                       block.columns;
  };
  if (program_.stores_d) store_scaled<Value>(arrays.d, block, values_of(0), block.columns, 1);
  for (std::size_t i = 0; i < program_.sinks.size(); ++i) {
    const Sink& sink = program_.sinks[i];
    Value* const values = values_of(sink.result);
    if (sink.reduced != Axis::none) {
      (sink.array.dtype == DType::f64 ? reduce_block<double, Value> : reduce_block<float, Value>)(sink, arrays.sinks[i],
                                                                                                  block, values);
    } else if (sink.kind == SinkKind::store && program_.scatters) {
      for (i64 row = 0; row < block.rows; ++row)
        if (const int index = program_.out_rows[block.row + row]; index >= 0)
          store_scaled<Value>(arrays.sinks[i], {index, block.column, 1, block.columns}, values + row * block.columns, 0,
                              1);
    } else {
      store_scaled<Value>(arrays.sinks[i], block, values, block.columns, 1);
    }
  }
}

template <class Value, class Acc>
void Epilogue::store_as(const EpilogueArrays& arrays, const Block& block, Acc* acc, Value* scratch) const {
  if (!linear_) {
    interpret(arrays, block, acc, scratch);
    return store_results(arrays, block, scratch);
  }
  if constexpr (is_same<Value, Acc>) {
    store_linear(arrays, block, acc);
  } else {
    alignas(64) Value values[max_micro_tile];
    for (i64 i = 0, count = (block.rows - 1) * pitch_ + block.columns; i < count; ++i)
      values[i] = value_of<Value>(acc[i]);
    store_linear(arrays, block, values);
  }
}

template <class Acc>
void Epilogue::store(const EpilogueArrays& arrays, const Block& block, Acc* acc, void* scratch) const {
  if (has_f64_steps_) return store_as(arrays, block, acc, static_cast<double*>(scratch));
  if constexpr (std::is_floating_point_v<Acc>)
    store_as(arrays, block, acc, static_cast<Acc*>(scratch));
  else if (program_.compute_type == ComputeType::s64)
    store_as(arrays, block, acc, static_cast<i64*>(scratch));
  else
    store_as(arrays, block, acc, static_cast<float*>(scratch));
}

template void Epilogue::store(const EpilogueArrays&, const Block&, float*, void*) const;
template void Epilogue::store(const EpilogueArrays&, const Block&, double*, void*) const;
template void Epilogue::store(const EpilogueArrays&, const Block&, u32*, void*) const;
template void Epilogue::store(const EpilogueArrays&, const Block&, i64*, void*) const;

}  // namespace estoc::detail::cpu

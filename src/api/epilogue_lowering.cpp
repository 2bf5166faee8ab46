#include "api/epilogue_lowering.hpp"

#include "api/results.hpp"
#include "api/step_precision.hpp"
#include "api/traced_steps.hpp"

namespace estoc::detail {
namespace {

bool is_array(const Scale& scale) { return std::holds_alternative<Tensor>(scale); }
double number_in(const Scale& scale) { return is_array(scale) ? 1 : std::get<double>(scale); }
bool has_scale_array(const GemmCall& call) {
  return is_array(call.scale_a) || is_array(call.scale_b) || is_array(call.scale_d);
}
double accumulator_factor(const GemmCall& call) {
  return call.alpha * number_in(call.scale_a) * number_in(call.scale_b);
}

// Whether the result is a multiple of the accumulator.
bool only_scales(const GemmCall& call) {
  return !reads_c(call) && !call.bias && call.activation == Activation::identity && call.traced == nullptr;
}

ComputeType compute_type_for(const GemmCall& call) {
  if (!is_integer(input_of(call))) return input_of(call) == DType::f64 ? ComputeType::f64 : ComputeType::f32;
  // Factors that fit an int, also after scale_d, keep each product within i64.
  const auto fits = [](double factor) { return factor > -0x1p31 && factor < 0x1p31 && factor == int(factor); };
  const double last = number_in(call.scale_d);
  const auto is_integer_factor = [&](double factor) { return fits(factor) && fits(factor * last); };
  const bool all_integers =
      is_integer(call.d.dtype) && !has_scale_array(call) && fits(last) && is_integer_factor(accumulator_factor(call)) &&
      is_integer_factor(beta_of(call)) && (!reads_c(call) || is_integer(call.c->dtype)) &&
      (!call.bias || is_integer(call.bias->dtype)) &&
      (call.activation == Activation::identity || call.activation == Activation::relu) && call.traced == nullptr;
  return all_integers ? ComputeType::s64 : ComputeType::f32;
}

// Fills in a problem's program and its block scales.
class EpilogueLowering {
 public:
  EpilogueLowering(const GemmCall& call, const CallShape& shape, Problem& problem)
      : call_(call), shape_(shape), problem_(problem), sources_(call, shape, problem), builder_(problem) {
    if (is_array(call.scale_a)) {
      const auto [matrix, block_width] = sources_.scale_a(std::get<Tensor>(call.scale_a));
      if (block_width != 0)
        problem.a.block_scales = {in_order_of_rows(matrix, {}), block_width};
      else
        scale_a_ = matrix;
    }
    if (is_array(call.scale_b)) {
      const auto [matrix, block_width] = sources_.scale_b(std::get<Tensor>(call.scale_b));
      if (block_width != 0)
        problem.b.block_scales = {matrix, block_width};
      else
        scale_b_.matrix = matrix;
    }
    if (is_array(call.scale_d)) scale_d_ = sources_.scale_d(std::get<Tensor>(call.scale_d));
    if (call.quantization && !is_sparse(call.quantization))
      column_scales_.matrix = EpilogueSources::column_scales(problem.b);
    if (reads_c(call)) c_.matrix = sources_.c();
    if (call.bias) bias_.matrix = sources_.bias();
  }

  void run(std::span<const TracedResult> results, bool for_gpu) {
    std::vector<int> values;
    if (call_.traced != nullptr)
      values = append_traced(*call_.traced, sources_, builder_, [&](Part part) { return linear(part); });
    if (!has_results(call_)) values = {call_.traced != nullptr ? values.back() : activated()};
    if (!only_scales(call_)) scale_result(results, values);
    if (!results.empty()) add_sinks(results, values, call_, shape_, for_gpu, builder_, problem_);

    EpilogueProgram& program = problem_.epilogue;
    const bool is_sum = program.steps.size() == 1 && program.steps[0].operation == Operation::sum;
    if (is_sum && program.sinks.empty() && !program.interleaved) program.steps.clear();
    check_limits(program);
    // A result of 16 bits or fewer is far coarser than the built-in steps in f32.
    const bool may_show_rounding =
        call_.traced != nullptr || (is_integer(problem_.input()) && size_of(call_.d.dtype) == 4);
    if (program.compute_type == ComputeType::f32 && may_show_rounding) mark_f64_steps(problem_);
  }

 private:
  using Factors = ProgramBuilder::Factors;

  // An array that is indexed by the GEMM's columns, and so has two parts if the epilogue splits those.
  struct Columns {
    std::optional<MatrixBatch> matrix;
    std::optional<int> uniform_value{};
  };

  int activated() {
    const int x = linear(is_gate(call_.activation) ? Part::left : Part::whole);
    const auto gated = [&](Operation function) {
      const int gate = builder_.apply(function, x);
      return builder_.apply(Operation::multiply, gate, linear(Part::right));
    };
    switch (call_.activation) {
      case Activation::identity: break;
      case Activation::relu: return builder_.apply(Operation::relu, x);
      case Activation::leaky_relu: return builder_.apply(Operation::leaky_relu, x, builder_.number(call_.slope));
      case Activation::gelu: return builder_.apply(Operation::gelu, x);
      case Activation::gelu_tanh: return builder_.apply(Operation::gelu_tanh, x);
      case Activation::silu: return builder_.apply(Operation::silu, x);
      case Activation::sigmoid: return builder_.apply(Operation::sigmoid, x);
      case Activation::tanh: return builder_.apply(Operation::tanh, x);
      case Activation::hardswish: return builder_.apply(Operation::hardswish, x);
      case Activation::swiglu: return gated(Operation::silu);
      case Activation::geglu: return gated(Operation::gelu);
      case Activation::geglu_tanh: return gated(Operation::gelu_tanh);
    }
    return x;
  }

  // With a scale_d there is one result, perhaps of two parts.
  void scale_result(std::span<const TracedResult> results, std::vector<int>& values) {
    const Factors factors = with_scale_d(1);
    const int first = results.empty() ? 0 : results[0].steps[0];
    values[first] = builder_.scaled(values[first], factors);
    if (results.empty() || results[0].split == Split::none) return;
    if (const int second = results[0].steps[1]; second != first)
      values[second] = builder_.scaled(values[second], factors);
  }

  // Of the scales of a's rows: if those are gathered, the copy that is gathered likewise.
  MatrixBatch in_order_of_rows(const MatrixBatch& scales, std::optional<int> source) {
    if (!call_.rows || (source && scales.row_stride == 0)) return scales;
    problem_.scales_to_gather = {scales, source};
    MatrixBatch copy = scales;
    copy.data = nullptr;
    copy.rows = problem_.m();
    copy.row_stride = round_up<i64>(scales.columns, 16 / size_of(scales.dtype));
    copy.column_stride = scales.columns > 1 ? 1 : 0;
    return copy;
  }

  Factors with_scale_d(double number) {
    Factors factors = builder_.factors(number * number_in(call_.scale_d));
    if (scale_d_) factors.add(builder_.source(*scale_d_));
    return factors;
  }

  // The last factor of a row is scale_a whatever its shape, which keeps the row's bits the same when M is 1.
  void collect_row_factors() {
    row_factors_ =
        only_scales(call_) ? with_scale_d(accumulator_factor(call_)) : builder_.factors(accumulator_factor(call_));
    if (scale_b_.matrix && scale_b_.matrix->column_stride == 0) {
      row_factors_.add(builder_.source(*scale_b_.matrix));
      scale_b_.matrix.reset();
    }
    if (scale_a_) row_factors_.add(builder_.source(in_order_of_rows(*scale_a_, int(problem_.epilogue.sources.size()))));
  }

  // The value before the activation.
  int linear(Part part) {
    if (!std::exchange(has_factors_, true)) {
      if (call_.alpha != 0) collect_row_factors();
      if (c_.matrix) beta_ = builder_.factors(beta_of(call_));
    }
    const Operation sum = is_second(part) ? Operation::second_sum : Operation::sum;
    const auto read = [&](Columns& array) {
      if (array.matrix->column_stride != 0) return builder_.source(*array.matrix, part);
      return array.uniform_value ? *array.uniform_value : array.uniform_value.emplace(builder_.source(*array.matrix));
    };
    std::optional<int> value;
    const auto add = [&](int term) { value = value ? builder_.apply(Operation::add, *value, term) : term; };
    const auto product = [&] {
      // An accumulator of 8-bit inputs is far from f32's overflow and underflow, so it can take its row's factors
      // first, which is faster.
      const bool is_paired = scale_b_.matrix && size_of(problem_.input()) > 1;
      Factors factors = row_factors_;
      if (column_scales_.matrix) factors.add(read(column_scales_));
      if (is_paired) factors.add(read(scale_b_));
      const int scaled = builder_.scaled(builder_.apply(sum), factors);
      return scale_b_.matrix && !is_paired ? builder_.apply(Operation::multiply, scaled, read(scale_b_)) : scaled;
    };
    if (call_.alpha != 0) add(product());  // as in BLAS, NaN in a or b does not propagate if alpha is 0
    if (c_.matrix) add(builder_.scaled(read(c_), beta_));
    if (bias_.matrix) add(read(bias_));
    return value ? *value : builder_.apply(Operation::zero);
  }

  const GemmCall& call_;
  const CallShape& shape_;
  Problem& problem_;
  EpilogueSources sources_;
  ProgramBuilder builder_;
  std::optional<MatrixBatch> scale_a_, scale_d_;
  Columns column_scales_, scale_b_, c_, bias_;
  Factors row_factors_, beta_;
  bool has_factors_ = false;
};

}  // namespace

void lower_epilogue(const GemmCall& call, const CallShape& shape, std::span<const TracedResult> results, bool for_gpu,
                    Problem& problem) {
  problem.epilogue.compute_type = compute_type_for(call);
  problem.epilogue.gated = split_of(call) == Split::halves;
  problem.epilogue.interleaved = split_of(call) == Split::pairs;
  problem.sum_may_wrap = problem.epilogue.compute_type == ComputeType::s64 && call.d.dtype == DType::s32 &&
                         call.activation == Activation::identity;
  if (!only_scales(call) || has_scale_array(call) || call.quantization || call.out_rows ||
      accumulator_factor(call) * number_in(call.scale_d) != 1)
    EpilogueLowering(call, shape, problem).run(results, for_gpu);
}

}  // namespace estoc::detail

#include "api/lowering.hpp"

#include "api/call_inputs.hpp"
#include "api/call_kind.hpp"
#include "api/call_types.hpp"
#include "api/step_precision.hpp"
#include "api/traced_steps.hpp"
#include "plan/simplify.hpp"

namespace estoc::detail {
namespace {

bool is_array(const Scale& scale) { return std::holds_alternative<Tensor>(scale); }
double number_in(const Scale& scale) { return is_array(scale) ? 1 : std::get<double>(scale); }
bool has_scale_array(const GemmCall& call) {
  return is_array(call.scale_a) || is_array(call.scale_b) || is_array(call.scale_d);
}
double factor_of_sum(const GemmCall& call) { return call.alpha * number_in(call.scale_a) * number_in(call.scale_b); }

// Whether the result is a multiple of the sum.
bool only_scales(const GemmCall& call) {
  return !reads_c(call) && !call.bias && call.activation == Activation::identity && call.traced == nullptr;
}

ComputeType scaling_for(const GemmCall& call) {
  if (!is_integer(call.a.dtype)) return call.a.dtype == DType::f64 ? ComputeType::f64 : ComputeType::f32;
  // Factors that fit an int, also after scale_d, keep each product within i64.
  const auto fits = [](double factor) { return factor > -0x1p31 && factor < 0x1p31 && factor == int(factor); };
  const double last = number_in(call.scale_d);
  const auto is_whole_factor = [&](double factor) { return fits(factor) && fits(factor * last); };
  const bool whole = is_integer(call.d.dtype) && !has_scale_array(call) && fits(last) &&
                     is_whole_factor(factor_of_sum(call)) && is_whole_factor(beta_of(call)) &&
                     (!reads_c(call) || is_integer(call.c->dtype)) && (!call.bias || is_integer(call.bias->dtype)) &&
                     (call.activation == Activation::identity || call.activation == Activation::relu) &&
                     call.traced == nullptr;
  return whole ? ComputeType::s64 : ComputeType::f32;
}

void check_arguments(const GemmCall& call, const CallKind& kind) {
  if (call.batch_invariant && kind.conv && kind.conv->pass == ConvPass::wgrad)
    raise<ArgumentError>("batch_invariant is set, but wgrad sums over the batch; leave it out");
  if (!call.c && beta_of(call) != 0)
    raise<ArgumentError>("beta is ", beta_of(call), " but there is no c; pass c or leave beta out");
  if (call.activation < Activation::identity || call.activation > Activation::swiglu)
    raise<ArgumentError>("activation is ", int(call.activation), ", but must be one of estoc::Activation");
  if (call.activation != Activation::identity && call.traced != nullptr)
    raise<ArgumentError>(
        "both activation and epilogue are given, but an epilogue takes the activation's place; apply "
        "the activation inside it");
}

GemmProblem as_convolution(const GemmCall& call, const CallShape& shape) {
  return {.batch = shape.batch,
          .a = as_channels_last(call.a, shape.layout),
          .b = as_channels_last(call.b, shape.layout),
          .d = as_channels_last(call.d, shape.layout),
          .conv = shape.conv};
}

// Fills in a problem's program and its block scales.
class EpilogueLowering {
 public:
  EpilogueLowering(const GemmCall& call, const CallShape& shape, GemmProblem& problem)
      : call_(call), problem_(problem), sources_(call, shape, problem), builder_(problem) {
    if (is_array(call.scale_a)) {
      const auto [matrix, block_width] = sources_.scale_a(std::get<Tensor>(call.scale_a));
      (block_width != 0 ? problem.block_scale_a : scale_a_) = matrix;
    }
    if (is_array(call.scale_b)) {
      const auto [matrix, block_width] = sources_.scale_b(std::get<Tensor>(call.scale_b));
      (block_width != 0 ? problem.block_scale_b : scale_b_.matrix) = matrix;
      problem.block_width_b = block_width;
    }
    if (is_array(call.scale_d)) scale_d_ = sources_.scale_d(std::get<Tensor>(call.scale_d));
    if (reads_c(call)) c_.matrix = sources_.c();
    if (call.bias) bias_.matrix = sources_.bias();
  }

  void run() {
    const int value = activated();
    if (!only_scales(call_)) builder_.scaled(value, with_scale_d(1));
    EpilogueProgram& program = problem_.epilogue;
    if (program.steps.size() == 1 && program.steps[0].operation == Operation::sum) program.steps.clear();
    check_limits(program);
    // A result of 16 bits or fewer is far coarser than the built-in steps in f32.
    const bool may_show_rounding =
        call_.traced != nullptr || (is_integer(call_.a.dtype) && size_of(call_.d.dtype) == 4);
    if (program.compute_type == ComputeType::f32 && may_show_rounding) mark_f64_steps(problem_);
  }

 private:
  using Factors = ProgramBuilder::Factors;

  // An array that runs along the product's columns.
  struct Columns {
    std::optional<MatrixBatch> matrix;
    int left_value = 0;
  };

  int activated() {
    if (call_.traced != nullptr) return append_traced(*call_.traced, sources_, builder_, [&] { return left(); });
    const int x = left();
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
      case Activation::swiglu: {
        const int gate = builder_.apply(Operation::silu, x);
        return builder_.apply(Operation::multiply, gate, linear(Operation::second_sum));
      }
    }
    return x;
  }

  Factors with_scale_d(double number) {
    Factors factors = builder_.factors(number * number_in(call_.scale_d));
    if (scale_d_) factors.add(builder_.source(*scale_d_));
    return factors;
  }

  // The last factor of a row is scale_a whatever its shape, which keeps the row's bits the same when M is 1.
  void collect_row_factors() {
    row_factors_ = only_scales(call_) ? with_scale_d(factor_of_sum(call_)) : builder_.factors(factor_of_sum(call_));
    if (scale_b_.matrix && scale_b_.matrix->column_stride == 0) {
      row_factors_.add(builder_.source(*scale_b_.matrix));
      scale_b_.matrix.reset();
    }
    if (scale_a_) row_factors_.add(builder_.source(*scale_a_));
  }

  int left() {
    if (call_.alpha != 0) collect_row_factors();
    if (c_.matrix) beta_ = builder_.factors(beta_of(call_));
    return linear(Operation::sum);
  }

  // The value before the activation, for one of the two sums.
  int linear(Operation sum) {
    const auto read = [&](Columns& array) {
      if (sum == Operation::sum) return array.left_value = builder_.source(*array.matrix);
      return array.matrix->column_stride == 0 ? array.left_value : builder_.source(*array.matrix, problem_.n());
    };
    std::optional<int> value;
    const auto add = [&](int term) { value = value ? builder_.apply(Operation::add, *value, term) : term; };
    const auto product = [&] {
      // A sum of 8-bit values is far from both ends of f32, so it can take its row's factors first, which is quicker.
      const bool is_paired = scale_b_.matrix && size_of(call_.a.dtype) > 1;
      Factors factors = row_factors_;
      if (is_paired) factors.add(read(scale_b_));
      const int scaled = builder_.scaled(builder_.apply(sum), factors);
      return scale_b_.matrix && !is_paired ? builder_.apply(Operation::multiply, scaled, read(scale_b_)) : scaled;
    };
    if (call_.alpha != 0) add(product());  // as in BLAS, NaN in a or b does not pass an alpha of 0
    if (c_.matrix) add(builder_.scaled(read(c_), beta_));
    if (bias_.matrix) add(read(bias_));
    return value ? *value : builder_.apply(Operation::zero);
  }

  const GemmCall& call_;
  GemmProblem& problem_;
  CallSources sources_;
  ProgramBuilder builder_;
  std::optional<MatrixBatch> scale_a_, scale_d_;
  Columns scale_b_, c_, bias_;
  Factors row_factors_, beta_;
};

}  // namespace

GemmProblem lowered(const GemmCall& call, const CallKind& kind) {
  for_each_input(call, kind, check_view);
  if (call.c && !reads_c(call)) check_view("c", *call.c);
  check_view(kind.d_name, call.d);
  check_arguments(call, kind);
  const CallShape shape = shape_of(call, kind);
  check_result_shape(call.d, shape.result, kind.d_name);
  check_types(call, kind);

  GemmProblem problem = shape.conv ? as_convolution(call, shape) : as_problem(call.a, call.b, call.d, shape.batch);
  problem.math = call.math;
  problem.batch_invariant = call.batch_invariant;
  problem.epilogue.compute_type = scaling_for(call);
  problem.sum_may_wrap = problem.epilogue.compute_type == ComputeType::s64 && call.d.dtype == DType::s32 &&
                         call.activation == Activation::identity;
  problem.epilogue.gated = is_gated(call);
  if (const std::optional<Tensor>& ends = call.offsets)
    problem.groups = {.ragged = shape.ragged,
                      .offsets = {ends->data, ends->strides[0], int(ends->shape[0]), ends->dtype == DType::s64},
                      .clears_rest = shape.ragged == Ragged::m && kind.d_is_new};
  if (!only_scales(call) || has_scale_array(call) || factor_of_sum(call) * number_in(call.scale_d) != 1)
    EpilogueLowering(call, shape, problem).run();
  simplify(problem, call.config);
  return problem;
}

}  // namespace estoc::detail

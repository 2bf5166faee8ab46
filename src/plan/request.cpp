#include "plan/request.hpp"

#include <estoc/launch/signature_of.hpp>

namespace estoc::detail {
namespace {

// Roughly. The tuning file's "light" and "heavy" epilogues depend on these counts.
int instructions_for(Operation operation) {
  using enum Operation;
  switch (operation) {
    case sum:
    case second_sum:
    case zero:
    case number: return 0;
    case source:
    case row:
    case column:
    case negate:
    case abs:
    case floor:
    case ceil:
    case round:
    case relu:
    case add:
    case subtract:
    case multiply:
    case minimum:
    case maximum:
    case less:
    case less_equal:
    case equal:
    case not_equal:
    case leaky_relu:
    case where: return 1;
    case exp2:
    case scale: return 2;
    case sqrt:
    case rsqrt:
    case exp:
    case log:
    case sin:
    case cos:
    case sigmoid:
    case gelu:
    case gelu_tanh:
    case silu:
    case hardswish: return 8;
    case erf:
    case tanh:
    case divide:
    case logaddexp:
    case power: break;
  }
  return 15;
}

int instructions_for(SinkKind kind) {
  return kind == SinkKind::logsumexp || kind == SinkKind::quantize ? 8 : is_reduction(kind) ? 1 : 2;
}

// The order of a reduction follows the kernel's orientation, which must then not depend on the layouts: with one row,
// an array has both.
void fix_order_of_reductions(GemmTraits& traits) {
  if (traits.conv.exists) return;
  traits.epilogue_in_reduce |= traits.math == Math::tf32;
  if (traits.d.layout == Layout::row_major) return;
  traits.d.layout = Layout::row_major;
  traits.d.aligned = false;
}

int row_instructions_of(const EpilogueProgram& epilogue) {
  int instructions = 0;
  std::vector<bool> varies;  // along a row
  for (const Step& step : epilogue.steps) {
    const std::span operands(step.operands, operand_count(step.operation));
    varies.push_back(step.operation == Operation::source
                         ? epilogue.sources[step.operands[0]].column_stride != 0
                         : step.operation == Operation::sum || step.operation == Operation::second_sum ||
                               std::ranges::any_of(operands, [&](int operand) -> bool { return varies[operand]; }));
    if (!operands.empty() && !varies.back()) instructions += instructions_for(step.operation);
  }
  return instructions;
}

void add_epilogue(ProblemSignature& signature, const EpilogueProgram& epilogue) {
  bool& light = signature.traits.d.light_epilogue;
  const auto add_source = [&](const MatrixBatch& source) {
    if (source.row_stride != 0 && source.column_stride != 0) signature.source_bytes += size_of(source.dtype);
    if (source.row_stride != 0 || source.column_stride != 0) light = false;
  };
  const std::optional<ConvInfo>& conv = signature.conv;
  for (const MatrixBatch& source : epilogue.sources)
    add_source(conv && conv->result_is_matrices
                   ? as_result_matrices(source, conv->shape, signature.traits.conv.result_per_image).value_or(source)
                   : source);
  for (const Step& step : epilogue.steps) signature.epilogue_instructions += instructions_for(step.operation);
  for (const Sink& sink : epilogue.sinks) signature.epilogue_instructions += instructions_for(sink.kind);
  if (epilogue.interleaved) signature.epilogue_instructions += 6;
  if (!conv) signature.row_instructions = row_instructions_of(epilogue);
  constexpr int max_light_instructions = 4;
  if (signature.epilogue_instructions > max_light_instructions) light = false;
}

// With any factor, the addition would round differently from the fused multiply-add of other kernels.
bool accumulates(const Problem& problem) {
  const EpilogueProgram& program = problem.epilogue;
  const auto operation = [&](int operand) { return program.steps[program.steps[2].operands[operand]].operation; };
  if (program.steps.size() != 3 || program.steps[2].operation != Operation::add || program.sources.size() != 1 ||
      !std::ranges::is_permutation(std::array{operation(0), operation(1)},
                                   std::array{Operation::sum, Operation::source}))
    return false;
  const MatrixBatch &c = program.sources[0], &d = problem.d;
  return c.data == d.data && c.dtype == DType::f32 && d.dtype == DType::f32 && c.row_stride == d.row_stride &&
         c.column_stride == d.column_stride && c.batch_strides == d.batch_strides && program.sinks.empty() &&
         !program.takes_two_columns() && sum_type(problem.input()) == DType::f32 && !program.steps[2].in_f64;
}

// A single tile has no other triangle to spare.
bool is_symmetric(const Problem& problem, const GemmTraits& traits) {
  const Input &a = problem.a, &b = problem.b;
  return a.data == b.data && a.dtype == b.dtype && a.rows == b.columns && a.rows > 64 &&
         a.row_stride == b.column_stride && a.column_stride == b.row_stride && a.batch_strides == b.batch_strides &&
         traits.is_plain() && !traits.d.sinks.exist && a.gathered == Axis::none && !b.quantization &&
         !traits.b.is_complex && !problem.batch_invariant;
}

bool repacks_smaller_b(const ProblemSignature& signature) {
  const GemmTraits& traits = signature.traits;
  const auto rows = [](i64 extent, const LayoutInfo& array) { return double(extent) * double(array.matrices.total()); };
  return traits.math == Math::tf32 && traits.is_plain() && traits.a.major == arch::Major::mn &&
         traits.b.major == arch::Major::mn &&
         rows(signature.extents.n, signature.b) < rows(signature.extents.m, signature.a);
}

}  // namespace

Request request_for(const Problem& problem, const Config& config, const Hardware& hardware) {
  Request request{signature_of(problem, hardware.target()), config, hardware};
  ProblemSignature& signature = request.signature;
  signature.traits.reuses_kernels = true;
  signature.traits.repacks_smaller_b = repacks_smaller_b(signature);
  signature.traits.symmetric = !signature.conv && is_symmetric(problem, signature.traits);
  signature.batch_invariant = problem.batch_invariant;
  signature.sum_may_wrap = problem.sum_may_wrap || !is_integer(problem.input());
  add_epilogue(signature, problem.epilogue);
  signature.traits.d.accumulates = !signature.conv && accumulates(problem);
  if (problem.batch_invariant && signature.sinks.reduce()) fix_order_of_reductions(signature.traits);
  return request;
}

}  // namespace estoc::detail

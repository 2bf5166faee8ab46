#include "plan/request.hpp"

namespace estoc::detail {
namespace {

int instructions_for(Operation operation) {
  using enum Operation;
  if (operation == source) return 1;
  if (operand_count(operation) == 0) return 0;
  if (operation == scale) return 2;
  if (operation == erf || operation == tanh || operation == divide || operation == power) return 15;
  const bool simple = operation <= round || operation == relu || operation >= add;
  return simple ? 1 : 8;
}

BlockScaling scaling_of(const std::optional<MatrixBatch>& scales, int width) {
  return scales ? BlockScaling{width, scales->dtype} : BlockScaling{};
}

Request request_with(const GemmProblem& problem, const GemmForms& forms, const Config& config,
                     const Hardware& hardware) {
  const EpilogueProgram& epilogue = problem.epilogue;
  const Variant variant{.gated = epilogue.gated,
                        .ragged = problem.groups.ragged,
                        .scales_a = scaling_of(problem.block_scale_a, 1),
                        .scales_b = scaling_of(problem.block_scale_b, problem.block_width_b)};
  Request request{.hardware = hardware,
                  .m = problem.m(),
                  .n = problem.b.columns,
                  .k = problem.k(),
                  .batches = kernel_batches(problem).total(),
                  .wanted = {config,
                             hardware.target(),
                             {problem.a.dtype, problem.b.dtype, problem.math},
                             problem.d.dtype,
                             forms.a.layout,
                             forms.b.layout,
                             forms.d.layout,
                             takes_wide_stores(forms.d, problem.d.dtype),
                             true,
                             variant},
                  .forms = forms,
                  .source_bytes = 0,
                  .instructions = 0,
                  .pointwise = problem.pointwise,
                  .batch_invariant = problem.batch_invariant,
                  .sum_may_wrap = problem.sum_may_wrap || !is_integer(problem.a.dtype)};
  // Both halves of a line must start on a whole piece; otherwise B is turned.
  if (variant.gated && problem.n() * size_of(problem.b.dtype) % 16 != 0) request.wanted.b = Layout::column_major;
  for (const Step& step : epilogue.steps) request.instructions += instructions_for(step.operation);
  for (const MatrixBatch& source : epilogue.sources) {
    if (source.row_stride != 0 && source.column_stride != 0) request.source_bytes += size_of(source.dtype);
    if (source.row_stride != 0 || source.column_stride != 0) request.wanted.light_epilogue = false;
  }
  constexpr int light_instructions = 4;
  if (request.instructions > light_instructions) request.wanted.light_epilogue = false;
  return request;
}

}  // namespace

KernelSpec Request::spec_for(const Config& config) const {
  KernelSpec spec = wanted;
  spec.config = config;
  return conv ? completed(spec, *conv, hardware.shared_bytes) : completed(spec, hardware.shared_bytes);
}

Request Request::as_tiled_by(const KernelSpec& spec) const {
  if (!conv) return *this;
  const ImplicitGemm product(conv->shape, spec);
  Request tiled = *this;
  tiled.m = product.m;
  tiled.n = product.n;
  tiled.k = product.k;
  tiled.batches = conv->shape.groups * product.stride_phases;
  return tiled;
}

Request request_for(const GemmProblem& problem, const Config& config, const Hardware& hardware) {
  if (!problem.conv) return request_with(problem, forms_of(problem), config, hardware);
  const auto [conv, forms] = conv_forms_of(problem, *problem.conv);
  Request request = request_with(with_result_matrices(problem, conv.shape).value_or(problem), forms, config, hardware);
  request.conv = conv;
  request.wanted.variant.conv = {.on = true, .pass = conv.shape.pass};
  request.k = conv.shape.taps() * conv.shape.channels;  // only tells shapes apart
  return request;
}

}  // namespace estoc::detail

// A call's time: its main kernel, the repacks before it and the split-K reduce after it.
#include "plan/cost_model.hpp"

#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

double main_kernel_us(const Request& request, const LaunchPlan& plan) {
  const Workload work(request.problem, plan);
  switch (plan.kernel.family) {
    case Family::hopper: return hopper_us(request, plan, work);
    case Family::gemv: return gemv_us(request, plan, work);
    case Family::depthwise: return depthwise_us(request, plan, work);
    case Family::multistage: break;
  }
  return multistage_us(request, plan, work);
}

double copy_us(const CostCoefficients& c, const LaunchPlan& plan, int operand) {
  const TiledGemm& gemm = plan.gemm;
  const double rows = double(gemm.extents.batches.total()) * double(operand == 0 ? gemm.extents.m : gemm.extents.n);
  const double row_bytes =
      double(gemm.extents.k + gemm.kernel_k) / 2 * gemm.traits.input_bytes() + c.repack_bytes_per_row;
  return c.repack_us + 2 * (gemm.conv ? double(plan.copy_bytes(operand)) : rows * row_bytes) / c.repack_bytes_per_us;
}

// Serial split-K moves as many partial sums as a second kernel would.
double reduction_us(const CostCoefficients& c, const LaunchPlan& plan) {
  const TiledGemm& gemm = plan.gemm;
  const bool serial = plan.kernel.scheduler == SchedulerKind::serial_split_k;
  if (plan.slices == 0 || (!serial && !plan.partial_sums)) return 0;
  const auto& [m, n, k, batches] = gemm.extents;
  const double bytes =
      gemm.conv ? double((plan.partial_sums ? plan.partial_sums->range.bytes : 0) +
                         (serial ? plan.fixup_tiles.bytes * plan.slices : 0))
                : double(batches.total()) * double(m) * double(n) * plan.slices * size_of(gemm.traits.accumulator());
  const int slices = gemm.conv && gemm.config.reduction != Reduction::parallel ? 1 : plan.slices;
  return c.splitk_reduce_us + c.splitk_reduce_us_per_slice * slices + 2 * bytes / c.splitk_reduce_bytes_per_us;
}

}  // namespace

Workload::Workload(const ProblemSignature& problem, const LaunchPlan& plan)
    : m(double(plan.gemm.extents.m)),
      n(double(plan.gemm.extents.n)),
      k(double(plan.gemm.kernel_k)),
      batches(double(plan.gemm.extents.batches.total() * plan.gemm.stride_phases())),
      is_one_matrix(batches == 1) {
  const GemmTraits& traits = plan.gemm.traits;
  const Config& config = plan.gemm.config;
  const double height = config.tile.m * config.cluster.m, slices = std::max(plan.slices, 1);
  tiles_m = std::ceil(m / height) * config.cluster.m;
  if (traits.ragged == Ragged::m) {
    batches *= 1 - std::exp(-m / batches);  // those that have rows
    m /= batches;
    tiles_m = (m / height + 1 - std::min(m / height, 1.0) / 2) * config.cluster.m;
  }
  if (traits.ragged == Ragged::k) k = k / batches + config.tile.k / 2.0;
  tiles_n = std::ceil(n / (config.tile.n * config.cluster.n)) * config.cluster.n;
  tiles = batches * tiles_m * tiles_n * slices;
  steps = std::ceil(std::max(std::ceil(k / config.tile.k), 1.0) / slices);
  a_bytes = batches * m * k * traits.input_bytes();
  b_bytes = batches * n * k * traits.input_bytes();
  const int bytes_per_result = writes_partial_sums(traits, config) ? 0 : size_of(traits.d.type) + problem.source_bytes;
  result_bytes = batches * m * n / (traits.d.gated ? 2 : 1) * bytes_per_result;
  if (plan.gemm.conv) take_windows(plan.gemm, bytes_per_result);
}

// Windows overlap, so memory sees only the arrays. Stride phases divide the taps among them.
void Workload::take_windows(const TiledGemm& gemm, int bytes_per_result) {
  const ImplicitGemm& implicit = *gemm.conv;
  const ConvShape& shape = implicit.shape;
  if (implicit.stride_phases > 1)
    steps *= double(shape.taps()) /
             double(implicit.stride_phases * implicit.windows.h.taps.count * implicit.windows.w.taps.count);
  const bool dgrad = shape.pass == ConvPass::dgrad, wgrad = shape.pass == ConvPass::wgrad;
  const double x_share = dgrad ? 1 : std::min(1.0, double(shape.taps()) / double(shape.strides()));
  const double x =
      implicit.unfolding.exists()
          ? double(shape.images * shape.h().outputs() * unfolded_width(shape.w()) * implicit.unfolding.pixel_pitch)
          : x_share * double(product(shape.x_extents()));
  const auto y = double(product(shape.y_extents())), w = double(product(shape.w_extents()));
  a_bytes = (dgrad || wgrad ? y : x) * gemm.traits.input_bytes();
  b_bytes = (wgrad ? x : w) * gemm.traits.input_bytes();
  result_bytes = (dgrad ? x : wgrad ? w : y) * bytes_per_result;
}

double predict_us(const Request& request, const LaunchPlan& plan) {
  const CostCoefficients& c = *request.hardware.coefficients;
  double us = c.launch_us + main_kernel_us(request, plan) + reduction_us(c, plan);
  for (int operand = 0; operand < 2; ++operand) us += plan.copies[operand] ? copy_us(c, plan, operand) : 0;
  return us;
}

}  // namespace estoc::detail

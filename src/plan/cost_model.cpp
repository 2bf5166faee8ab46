// A call's time: its main kernel, the repacks before it and the split-K reduce after it.
#include "plan/cost_model.hpp"

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

double repack_us(const CostCoefficients& c, double bytes) {
  return bytes == 0 ? 0 : c.repack_us + 2 * bytes / c.repack_bytes_per_us;
}
double splitk_reduce_us(const CostCoefficients& c, double bytes, double slices) {
  return bytes == 0
             ? 0
             : c.splitk_reduce_us + c.splitk_reduce_us_per_slice * slices + 2 * bytes / c.splitk_reduce_bytes_per_us;
}

double conv_passes_us(const Request& request, const ConvForms& conv, const KernelSpec& spec) {
  const CostCoefficients& c = *request.hardware.coefficients;
  const GemmPlan plan = plan_steps(conv, request.forms, spec, request.hardware.multiprocessors);
  const i64 serial_bytes = spec.config.reduction == Reduction::serial ? plan.split_bytes * plan.slices : 0;
  return repack_us(c, double(plan.a_bytes)) + repack_us(c, double(plan.b_bytes)) +
         splitk_reduce_us(c, double(plan.sum_bytes + serial_bytes), plan.slices_to_finish());
}

double product_passes_us(const Request& request, const KernelSpec& spec, const KernelSpec& kernel, double slices) {
  const CostCoefficients& c = *request.hardware.coefficients;
  const Repacking repacks = repacking_for(kernel, request.forms);
  const auto batches = double(request.batches), m = double(request.m), n = double(request.n);
  const double row_bytes =
      double(request.k + kernel.depth_for(request.k)) / 2 * kernel.inputs.bytes() + c.repack_bytes_per_row;
  const bool uses_workspace = spec.config.split_k > 1 && spec.config.reduction != Reduction::cluster;
  return repack_us(c, repacks.a ? batches * m * row_bytes : 0) + repack_us(c, repacks.b ? batches * n * row_bytes : 0) +
         splitk_reduce_us(c, uses_workspace ? batches * m * n * slices * size_of(kernel.inputs.sum()) : 0, slices);
}

}  // namespace

TiledProblem::TiledProblem(const Request& request, const KernelSpec& spec, double slices)
    : m(double(request.m)),
      n(double(request.n)),
      k(double(spec.depth_for(request.k))),
      batches(double(request.batches)) {
  const Config& config = spec.config;
  const double height = config.tile.m * config.cluster.m;
  tiles_m = std::ceil(m / height) * config.cluster.m;
  if (spec.variant.ragged == Ragged::m) {
    batches *= 1 - std::exp(-m / batches);  // those that have rows
    m /= batches;
    tiles_m = (m / height + 1 - std::min(m / height, 1.0) / 2) * config.cluster.m;
  }
  if (spec.variant.ragged == Ragged::k) k = k / batches + config.tile.k / 2.0;
  tiles_n = std::ceil(n / (config.tile.n * config.cluster.n)) * config.cluster.n;
  tiles = batches * tiles_m * tiles_n * slices;
  steps = std::ceil(std::max(std::ceil(k / config.tile.k), 1.0) / slices);
  a_bytes = batches * m * k * spec.inputs.bytes();
  b_bytes = batches * n * k * spec.inputs.bytes();
  result_bytes = batches * m * n / (spec.variant.gated ? 2 : 1) * (size_of(spec.output) + request.source_bytes);
  if (request.conv) take_windows(request, request.conv->shape, spec);
  if (spec.leaves_sums()) result_bytes = 0;
}

// Windows overlap, so memory sees only the arrays. Stride phases share out the taps.
void TiledProblem::take_windows(const Request& request, const ConvShape& shape, const KernelSpec& spec) {
  const ImplicitGemm product(shape, spec);
  if (product.stride_phases > 1)
    steps *= double(shape.taps()) /
             double(product.stride_phases * product.windows.h.taps.count * product.windows.w.taps.count);
  const bool dgrad = shape.pass == ConvPass::dgrad, wgrad = shape.pass == ConvPass::wgrad;
  const double x_share = dgrad ? 1 : std::min(1.0, double(shape.taps()) / double(shape.h.stride * shape.w.stride));
  const double x =
      unfolds(shape, spec)
          ? double(shape.images * shape.h.outputs() * unfolded_width(shape.w) * unfolded_pitch(shape, spec))
          : x_share * double(detail::product(shape.x_extents()));
  const auto y = double(detail::product(shape.y_extents())), w = double(detail::product(shape.w_extents()));
  a_bytes = (dgrad || wgrad ? y : x) * spec.inputs.bytes();
  b_bytes = (wgrad ? x : w) * spec.inputs.bytes();
  result_bytes = (dgrad ? x : wgrad ? w : y) * (size_of(spec.output) + request.source_bytes);
}

double predict_us(const Request& request, const KernelSpec& spec) {
  const CostCoefficients& c = *request.hardware.coefficients;
  const KernelSpec kernel = kernel_for(spec);
  const Geometry g = geometry_of(kernel);
  const bool depthwise = g.schedule == Schedule::depthwise;
  const double slices = depthwise ? 1 : std::max(slice_count(request.k, spec), 1);
  const TiledProblem tiled(request, spec, slices);
  const auto kernel_us = g.hopper ? warp_specialized_us : g.schedule == Schedule::gemv ? gemv_us : multistage_us;
  return c.launch_us +
         (depthwise ? tiled.bytes() / request.hardware.sustained_bytes_per_us() / c.depthwise_efficiency
                    : kernel_us(request, spec, g, tiled)) +
         (request.conv ? conv_passes_us(request, *request.conv, spec)
                       : product_passes_us(request, spec, kernel, slices));
}

}  // namespace estoc::detail

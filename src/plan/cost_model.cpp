// A call's time: its main kernel, the repacks before it and the split-K reduce after it.
#include "plan/cost_model.hpp"

#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

double main_kernel_us(const Request& request, const LaunchPlan& plan) {
  const Workload work(request.signature, plan);
  switch (plan.kernel.family) {
    case Family::hopper: return hopper_us(request, plan, work);
    case Family::gemv: return gemv_us(request, plan, work);
    case Family::depthwise: return depthwise_us(request, plan, work);
    case Family::multistage: break;
  }
  return multistage_us(request, plan, work);
}

// It reads and writes each row once. For tf32x3 it writes three times as much as it reads.
double copy_us(const Hardware& hardware, const LaunchPlan& plan, const OperandCopy& copy) {
  const CostCoefficients& c = *hardware.coefficients;
  const double bytes = double(copy.range.bytes) * (plan.tiled.splits_tf32x3() ? 4.0 / 3 : 2);
  const double overhead = plan.tiled.conv ? 0 : 2 * c.repack_bytes_per_row * copy.grid.all_rows * copy.repack.rows;
  return c.repack_us + (bytes + overhead) / std::min(c.repack_bytes_per_us, hardware.bytes_per_us);
}

// Partial sums are written once and read once.
double reduction_us(const CostCoefficients& c, int slices, double bytes) {
  return c.splitk_reduce_us + c.splitk_reduce_us_per_slice * slices + 2 * bytes / c.splitk_reduce_bytes_per_us;
}

// A convolution's partial sums are channels-last, so threads along W each read a sector of their own.
double reduce_kernel_us(const CostCoefficients& c, const LaunchPlan& plan) {
  const PartialSums& sums = *plan.partial_sums;
  const double along_w = sums.grid_layout != sums.layout ? (1 << sums.grid.width_log2) / 32.0 : 0;
  return reduction_us(c, sums.slices, double(sums.range.bytes) * (1 + c.transposing_reduce_loss * along_w));
}

// Most of the time of a few partial results is that of a launch.
double partials_us(const CostCoefficients& c, const LaunchPlan& plan, int pass) {
  double bytes = 0;
  for (const PartialsLayout& layout : plan.partials)
    bytes += layout.has_pass(pass) ? double((pass == 0 ? layout.values : layout.slices).bytes) : 0;
  return reduction_us(c, 1, bytes);
}

double launch_us(const Request& request, const LaunchPlan& plan, const Launch& launch) {
  const CostCoefficients& c = *request.hardware.coefficients;
  switch (launch.kind) {
    case KernelKind::repack:
    case KernelKind::gather:
    case KernelKind::merge_filter:
    case KernelKind::unfold: return copy_us(request.hardware, plan, *plan.copies[launch.operand]);
    case KernelKind::splitk_reduce: return reduce_kernel_us(c, plan);
    case KernelKind::quantize_rows: return reduction_us(c, 1, double(plan.partials[launch.operand].values.bytes));
    case KernelKind::reduce_partials: return partials_us(c, plan, launch.operand);
    case KernelKind::clear:  // part of stream-K's fixup time
    case KernelKind::clear_rest: return 0;
    case KernelKind::main: break;
  }
  const bool serial = plan.kernel.scheduler == SchedulerKind::serial_split_k;
  return main_kernel_us(request, plan) +
         (serial ? reduction_us(c, plan.slices, double(plan.slices * plan.fixup_tiles.bytes)) : 0);
}

}  // namespace

Workload::Workload(const ProblemSignature& signature, const LaunchPlan& plan)
    : m(double(plan.tiled.extents.m)),
      n(double(plan.tiled.extents.n)),
      k(double(plan.tiled.kernel_k)),
      batches(double(plan.tiled.extents.batches.total() * plan.tiled.stride_phases())),
      is_one_matrix(batches == 1) {
  const GemmTraits& traits = plan.tiled.traits;
  const Config& config = plan.tiled.config;
  const double height = config.tile.m * config.cluster.m, slices = std::max(plan.slices, 1);
  tiles_m = std::ceil(m / height) * config.cluster.m;
  if (traits.ragged == Ragged::m) {
    batches *= 1 - std::exp(-m / batches);  // those that have rows
    m /= batches;
    // Tiles for mixed inputs can be as low as a group, so the tail of the sizes matters: here a gamma distribution's.
    const double rate = 2 * height / m, beyond = std::exp(-rate);
    tiles_m = config.cluster.m * (traits.is_mixed() ? (1 + rate * beyond / (1 - beyond)) / (1 - beyond)
                                                    : m / height + 1 - std::min(m / height, 1.0) / 2);
  }
  if (traits.ragged == Ragged::k) k = k / batches + config.tile.k / 2.0;
  tiles_n = std::ceil(n / (config.tile.n * config.cluster.n)) * config.cluster.n;
  tiles = (traits.symmetric ? plan.tiled.tiles() : batches * tiles_m * tiles_n) * slices;
  steps = std::ceil(std::max(std::ceil(k / config.tile.k), 1.0) / slices);
  a_bytes = batches * m * k * plan.operand_spec(0).bytes_per_element();
  b_bytes = batches * n * k * plan.operand_spec(1).bytes_per_element();
  if (signature.traits.symmetric && !plan.copies[0] && !plan.copies[1]) a_bytes = b_bytes /= 2;  // one array
  const int bytes_per_result = writes_partial_sums(traits, config)
                                   ? 0
                                   : (traits.d.sinks.replace_d ? 0 : size_of(traits.d.type)) +
                                         signature.sinks.stored_bytes + signature.source_bytes;
  result_bytes = batches * m * n / (traits.d.takes_two_columns() ? 2 : 1) * bytes_per_result;
  if (plan.tiled.conv) take_windows(plan.tiled, bytes_per_result);
}

// Windows overlap, so memory sees only the arrays. Stride phases divide the taps among them.
void Workload::take_windows(const TiledGemm& tiled, int bytes_per_result) {
  const ImplicitGemm& implicit = *tiled.conv;
  const ConvShape& shape = implicit.shape;
  if (implicit.stride_phases > 1)
    steps *= double(shape.taps()) / double(implicit.stride_phases * implicit.taps_along_k());
  const bool dgrad = shape.pass == ConvPass::dgrad, wgrad = shape.pass == ConvPass::wgrad;
  const double x_share = dgrad ? 1 : std::min(1.0, double(shape.taps()) / double(shape.strides()));
  const double x = implicit.unfolding.exists() ? double(shape.images * shape.d().size * shape.h().outputs() *
                                                        unfolded_width(shape.w()) * implicit.unfolding.pixel_pitch)
                                               : x_share * double(product(shape.x_extents()));
  const auto y = double(product(shape.y_extents())), w = double(product(shape.w_extents()));
  a_bytes = (dgrad || wgrad ? y : x) * tiled.traits.input_bytes();
  b_bytes = (wgrad ? x : w) * tiled.traits.input_bytes();
  result_bytes = (dgrad ? x : wgrad ? w : y) * bytes_per_result;
}

double decode_cycles_per_element(const KernelSpec& spec, const CostCoefficients& c) {
  if (!spec.decodes()) return 0;
  const OperandSpec& narrow = spec.a.is_decoded() ? spec.a : spec.b;
  const Packing& packing = narrow.packing;
  // Roughly, the instructions for a thread's pair.
  const bool is_f16 = narrow.multiplied == DType::f16, is_nf4 = packing.format == WeightFormat::nf4;
  const double value = is_nf4                           ? 8
                       : narrow.bytes_per_element() < 1 ? (packing.is_fp4() ? 2 : 1.25)
                                                        : (is_f16 ? 2 : 4) + (packing.exists ? 0 : 1);
  const bool has_long_scales =
      !packing.is_fp4() && packing.scale_type != DType::bf16 && packing.scale_type != narrow.multiplied;
  const double scaling =
      !packing.has_scales ? 0 : (has_long_scales ? 2 : 1) + (packing.has_zero_points ? 32.0 : 16.0) / packing.group;
  return (value + scaling) * c.decode_instruction_cycles / 256;
}

double predict_us(const Request& request, const LaunchPlan& plan) {
  double us = request.hardware.coefficients->launch_us;
  for (const Launch& launch : plan.launches) us += launch_us(request, plan, launch);
  return us;
}

}  // namespace estoc::detail

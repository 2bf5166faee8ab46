// The candidates and the cost of the depthwise family.
#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

// Leaves out the patches that spill, and those whose faults the cost does not show.
bool suits_depthwise(const KernelSpec& spec) {
  const StencilSpec& stencil = spec.conv.stencil;
  const StepCounts step = step_counts(spec);
  const bool large_window = taps_of(stencil) > 9, one_row = stencil.h.taps == 1 && stencil.d.taps == 1;
  if (depthwise_registers(spec) > (large_window ? 200 : 168) || (spec.tile.m > 2 && step.loads > 32)) return false;
  // L1 does not join the stores to one sector, so each is a write to L2.
  if (spec.tile.n > 1 && step.stores_in_sector > (large_window || one_row ? 2 : 1)) return false;
  // Only a filter of one row has the registers for a long patch, and it has no rows to share.
  return one_row ? spec.tile.m <= 2 && spec.tile.n != 7 : step.row_values <= 8 * spec.alignment;
}

// The caller's value, if there is one.
std::vector<int> choices(int given, std::initializer_list<int> open) {
  return given != 0 ? std::vector{given} : std::vector(open);
}

}  // namespace

void propose_depthwise(Search& search) {
  const auto& [signature, given, hardware] = search.request();
  const ConvShape& shape = signature.conv->shape;
  const bool is_open =
      given.schedule == Schedule::automatic && given.tile == TileShape{} && !asks_for_multistage(given);
  if (given.schedule != Schedule::depthwise && !(is_open && shape.is_depthwise())) return;
  const auto consider = [&](TileShape patch, int alignment, bool only_if_it_suits) {
    Config config = given;
    config.schedule = Schedule::depthwise;
    fill(config.tile.m, patch.m);
    fill(config.tile.n, patch.n);
    fill(config.alignment, alignment);
    const std::optional<TiledGemm> tiled = search.accepted(config);
    if (!tiled) return;
    const KernelSpec spec = kernel_spec(tiled->traits, tiled->config);
    if (only_if_it_suits && !suits_depthwise(spec)) return;
    if (shape.pass == ConvPass::wgrad && config.split_k == 0)
      config.split_k = DepthwiseScheduler(shape, spec, search.limits()).best_split(max_slices);
    search.consider(config);
  };
  // A small window is bound by its loads, which should take at least four bytes.
  const int widest = signature.conv->image_alignment;
  const int narrowest = shape.taps() > 9 ? 1 : std::clamp(4 / signature.traits.input_bytes(), 1, widest);
  for (const int alignment : choices(given.alignment, {1, 2, 4, 8})) {
    if (given.alignment == 0 && (alignment < narrowest || alignment > widest)) continue;
    for (const int m : choices(given.tile.m, {1, 2, 4}))
      // Many networks have widths of 7 times a power of two.
      for (const int n : choices(given.tile.n, {1, 2, 4, 7, 8, 16})) consider({m, n}, alignment, true);
  }
  if (!search.found_any()) consider({1, 1}, 1, false);
}

double depthwise_us(const Request& request, const LaunchPlan& plan, const Workload& /*work*/) {
  const Hardware& hardware = request.hardware;
  const ConvShape& shape = plan.tiled.conv->shape;
  const DeviceLimits limits = hardware.limits();
  const DepthwiseGrid grid(shape, plan.kernel, plan.work.strip_rows);
  const double cycles = DepthwiseScheduler(shape, plan.kernel, limits).cycles(grid, plan.work.order.slices.value);
  const CostCoefficients& c = *hardware.coefficients;
  return cycles * std::pow(step_counts(plan.kernel).row_values, c.depthwise_row_exponent) / hardware.model->megahertz /
         c.depthwise_efficiency;
}

}  // namespace estoc::detail

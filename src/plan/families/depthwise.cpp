// The candidate and the cost of the depthwise family.
#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

// The best first. A larger patch loads fewer pixels twice, but leaves registers for fewer threads.
std::span<const TileShape> depthwise_patches(const ConvShape& shape) {
  static constexpr TileShape patches[] = {{4, 2}, {2, 2}, {1, 1}};
  const bool overlaps_much = shape.pass == ConvPass::dgrad || (shape.pass == ConvPass::wgrad && shape.h().stride == 1);
  return std::span(patches).subspan(overlaps_much && shape.taps() <= 9 ? 0 : 1);
}

}  // namespace

void propose_depthwise(Search& search) {
  const auto& [signature, given, hardware] = search.request();
  const ConvShape& shape = signature.conv->shape;
  const bool is_open =
      given.schedule == Schedule::automatic && given.tile == TileShape{} && !asks_for_multistage(given);
  if (given.schedule != Schedule::depthwise && !(is_open && shape.is_depthwise())) return;
  for (const TileShape patch : depthwise_patches(shape)) {
    Config config = given;
    config.schedule = Schedule::depthwise;
    fill(config.tile.m, patch.m);
    fill(config.tile.n, patch.n);
    const std::optional<TiledGemm> tiled = search.accepted(config);
    if (!tiled) continue;
    constexpr i64 blocks_per_sm = 3;  // of wgrad, that the registers hold
    if (shape.pass == ConvPass::wgrad)
      fill(config.split_k,
           int(std::min<i64>(DepthwiseGrid(shape, tiled->config).slices(blocks_per_sm * hardware.multiprocessors),
                             max_slices)));
    search.consider(config);
    return;
  }
}

double depthwise_us(const Request& request, const LaunchPlan& /*plan*/, const Workload& work) {
  return work.bytes() / request.hardware.sustained_bytes_per_us() / request.hardware.coefficients->depthwise_efficiency;
}

}  // namespace estoc::detail

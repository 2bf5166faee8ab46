#include "plan/invariance.hpp"

#include <estoc/op/implicit_gemm.hpp>

namespace estoc::detail {
namespace {

void fix_multistage(Request& request) {
  Config& config = request.wanted.config;
  config.schedule = Schedule::multistage;
  Config typical = config;
  fill(typical.tile.m, 64);
  fill(typical.tile.n, 64);
  const KernelSpec spec = request.spec_for(typical);
  if (refusal(kernel_for(spec), request.hardware.shared_bytes) != nullptr) return;  // the search will say why
  config.tile.k = spec.config.tile.k;
  config.addressing = spec.config.addressing;
  if (const WarpLayout warps = warp_layout_of(spec); !warps.simt) config.instruction = warps.instruction;
  if (request.conv) config.alignment = spec.config.alignment;
}

// Tap reuse has an order of its own. It pays where the channels of a tap fill most of one stage.
void fix_tap_reuse(Request& request, const ConvShape& shape) {
  const int line = request.wanted.inputs.in_bytes(128);
  Config& config = request.wanted.config;
  const bool reuses = config.tile == TileShape{} && config.stages == 0 && can_reuse_taps(shape) &&
                      tap_channels(shape) > line / 2 && tap_channels(shape) <= line;
  fill(config.tile.k, reuses ? reused_taps * line : line);
}

}  // namespace

Request with_fixed_order(Request request, bool hopper) {
  Config& config = request.wanted.config;
  fill(config.split_k, 1);
  if (!hopper)
    fix_multistage(request);
  else if (request.conv)
    fix_tap_reuse(request, request.conv->shape);
  return request;
}

}  // namespace estoc::detail

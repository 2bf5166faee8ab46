// The times of the kernels whose threads do their own loading. Each is bound by the instructions that it issues, by the
// waits that other blocks cannot hide, by L2 or by memory. Cycles are those of a multiprocessor.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

constexpr double simt_rate = 112, double_rate = 172, tensor_byte_rate = 2600;  // multiply-adds in a cycle
constexpr double read_cycles = 0.676, simt_read_cycles = 1.43;                 // for each 128 bytes that a warp reads
constexpr double copy_cycles = 2.93, turning_copy_cycles = 3.37, short_copy_cycles = 3.63,
                 window_copy_cycles = 6.34;  // of a warp
constexpr double step_cycles_per_warp = 1.77, block_cycles_per_warp = 191, lone_warp_loss = 0.192;
constexpr double piece_cycles_per_sum = 0.00265, element_cycles_per_sum = 0.45;
constexpr double gather_latency_cycles = 1140, short_copy_latency_cycles = 31.4;
constexpr double latency_cycles_per_own_sum = 103;
constexpr double gathered_queueing_cycles = 2.81;  // for each row of tiles that reads one small B
constexpr double gathered_l2_bytes_per_us = 12.3e6, gathered_run_bytes = 61.1;

constexpr double gemv_step_us = 1.07, gemv_cached_bytes_per_us = 12.1e6;
constexpr double gemv_cycles_per_product = 0.099, gemv_cycles_per_load = 0.0891, gemv_cycles_per_thread = 0.112;
constexpr double gemv_piece_bytes = 0.436, gemv_run_bytes = 1.14, gemv_straddled_run_bytes = 24.8;

double multiply_rate(const Geometry& g, arch::Target target) {
  const bool wide = g.inputs.a == DType::f64;
  if (g.warps.simt) return simt_rate * (wide ? 0.5 : is_integer(g.inputs.a) ? 2 : 1);
  const double generation = target == arch::Target::sm90 ? 1 : 0.5;
  return generation *
         (wide ? double_rate : tensor_byte_rate / g.inputs.bytes() / (g.inputs.math == Math::tf32x3 ? 9 : 1));
}

}  // namespace

double multistage_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load) {
  const WarpLayout& warps = g.warps;
  const double line_bytes = g.depth * g.inputs.bytes(), sums = g.rows * g.columns;
  // SIMT widens each narrow float that it reads, which costs no less than reading it wide.
  const int read_bytes = warps.simt && !is_integer(g.inputs.a) ? size_of(g.inputs.sum()) : g.inputs.bytes();
  const double reads = (warps.count.n * g.rows + warps.count.m * g.columns) * g.depth * read_bytes / 128.0;
  // Pieces too short for cp.async pass through registers.
  const bool short_copies = g.alignment * g.inputs.bytes() < 4;
  const double copies_per_line = g.depth / (32.0 * g.alignment);
  const auto copying = [&](int extent, bool turns) {
    const double cycles = short_copies ? short_copy_cycles : turns ? turning_copy_cycles : copy_cycles;
    return extent * copies_per_line * (cycles + (g.conv.on ? window_copy_cycles : 0));
  };
  const double fetching = copying(g.rows, warps.a.major != g.a_major) + copying(g.columns, warps.b.major != g.b_major);
  const double step_cycles = std::hypot(sums * g.depth / multiply_rate(g, spec.target),
                                        reads * (warps.simt ? simt_read_cycles : read_cycles)) +
                             fetching + step_cycles_per_warp * g.tile_warps;
  const double store_cycles = g.staging.aligned ? piece_cycles_per_sum * size_of(g.output) : element_cycles_per_sum;
  const double issue_cycles =
      load.steps * step_cycles + (g.stages - 1) * fetching + block_cycles_per_warp * g.tile_warps + store_cycles * sums;
  const double step_latency = short_copies
                                  ? short_copy_latency_cycles * (g.rows + g.columns) * copies_per_line / g.tile_warps
                                  : gather_latency_cycles / (g.stages - 1);
  const double once_latency = latency_cycles_per_own_sum * sums / g.threads;

  // Blocks that share a multiprocessor hide each other's waits.
  const int room = std::min({request.hardware.shared_bytes / (g.shared_bytes + 1024), 32,
                             65536 / (g.threads * std::min(2 * g.accumulators + 48, 255))});
  const auto round_cycles = [&](double blocks) {
    if (blocks == 0) return 0.0;
    return slowest({issue_cycles * (blocks + lone_warp_loss * 128 / g.threads) + once_latency / blocks,
                    load.steps * step_latency + once_latency});
  };
  const double each = std::ceil(load.tiles / request.hardware.multiprocessors), together = std::max(room, 1);
  const double cycles = std::floor(each / together) * round_cycles(together) + round_cycles(std::fmod(each, together));
  return slowest(
      {cycles / cycles_per_us, load.down * gathered_queueing_cycles / cycles_per_us,
       load.bytes() / memory_rate(request) * (1 + gathered_run_bytes / line_bytes / g.stages),
       load.tiles * load.steps * line_bytes * (load.m / load.down + load.n / load.across) / gathered_l2_bytes_per_us});
}

double gemv_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load) {
  const double width = request.hardware.multiprocessors;
  const double sharers = gemv_sharers(g, i64(load.tiles), i64(load.steps), request.hardware.multiprocessors);
  const double threads = load.tiles * sharers, steps = std::ceil(load.steps / sharers);
  const double blocks = std::ceil(threads / g.threads), imbalance = std::ceil(blocks / width) * width / blocks;
  const double per_step = g.columns * g.depth * (gemv_cycles_per_product + gemv_cycles_per_load / g.alignment);
  // What a block reads of one line at a time.
  const double run =
      (g.b_major == arch::Major::k ? sharers * g.depth : g.threads / sharers * g.columns) * g.inputs.bytes();
  const bool straddles = (swaps_operands(spec) ? request.forms.a : request.forms.b).straddles;
  const double waste = (gemv_run_bytes + (straddles ? gemv_straddled_run_bytes : 0)) / std::max(run, 128.0) +
                       gemv_piece_bytes / (g.alignment * g.inputs.bytes());
  return slowest({load.bytes() / memory_rate(request) * (1 + waste) * imbalance,
                  threads * (steps * per_step + gemv_cycles_per_thread) * imbalance / width / cycles_per_us,
                  load.batches * load.m * load.n * load.k * g.inputs.bytes() / gemv_cached_bytes_per_us,
                  std::ceil(threads / (1024 * width)) * steps * gemv_step_us});
}

}  // namespace estoc::detail

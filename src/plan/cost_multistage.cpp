// The times of the kernels whose threads do their own loading. Each is bound by the instructions that it issues, by the
// waits that other blocks cannot hide, by L2 or by memory. Cycles are those of a multiprocessor.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

constexpr double simt_rate = 109, double_rate = 152, tensor_byte_rate = 3200;  // multiply-adds in a cycle
constexpr double read_cycles = 1.11, simt_read_cycles = 2.17;                  // for each 128 bytes that a warp reads
constexpr double copy_cycles = 1.36, turning_copy_cycles = 3.35, short_copy_cycles = 3.74,
                 window_copy_cycles = 9.11;  // of a warp
constexpr double block_cycles_per_warp = 91.7, lone_warp_loss = 0.148;
constexpr double element_cycles_per_sum = 0.735;
constexpr double gather_latency_cycles = 1420, short_copy_latency_cycles = 30;
constexpr double latency_cycles_per_own_sum = 124;
constexpr double gathered_queueing_cycles = 16.2, blocks_per_us = 965;
constexpr double gathered_l2_bytes_per_us = 11.2e6, gathered_run_bytes = 93.4;

constexpr double gemv_step_us = 0.826, gemv_cached_bytes_per_us = 17.9e6;
constexpr double gemv_cycles_per_product = 0.0817, gemv_cycles_per_load = 0.101, gemv_cycles_per_thread = 1.03;
constexpr double gemv_piece_bytes = 0.672, gemv_run_bytes = 7, gemv_straddled_run_bytes = 9.34;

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
                             fetching;
  const double store_cycles = g.staging.aligned ? 0 : element_cycles_per_sum;
  const double issue_cycles =
      load.steps * step_cycles + (g.stages - 1) * fetching + block_cycles_per_warp * g.tile_warps + store_cycles * sums;
  const double step_latency = short_copies
                                  ? short_copy_latency_cycles * (g.rows + g.columns) * copies_per_line / g.tile_warps
                                  : gather_latency_cycles / (g.stages - 1);
  const double once_latency = latency_cycles_per_own_sum * std::min(sums / g.threads, 64.0);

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
  const double run = line_bytes * g.stages, waste = run < load.k * g.inputs.bytes() ? gathered_run_bytes / run : 0;
  // Blocks queue for the few cache lines of a small B, if their requests for them cannot be merged.
  const bool queues = request.batches == 1 && request.k * g.inputs.bytes() % 64 != 0;
  const double loaded_bytes =
      load.tiles * load.k / spec.config.split_k * g.inputs.bytes() * (load.m / load.down + load.n / load.across);
  return slowest({cycles / cycles_per_us, load.tiles / blocks_per_us, loaded_bytes / gathered_l2_bytes_per_us,
                  queues ? load.down * gathered_queueing_cycles / cycles_per_us : 0,
                  load.bytes() / memory_rate(request) * (1 + waste)});
}

double gemv_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load) {
  const double width = request.hardware.multiprocessors;
  const double sharers = gemv_sharers(g, i64(load.tiles), i64(load.steps), request.hardware.multiprocessors);
  const double threads = load.tiles * sharers, steps = std::ceil(load.steps / sharers);
  const double blocks = std::ceil(threads / g.threads), imbalance = std::ceil(blocks / width) * width / blocks;
  const double per_step = g.columns * g.depth * (gemv_cycles_per_product + gemv_cycles_per_load / g.alignment);
  // What a block reads of one line at a time, unless that is all of it.
  const bool along_k = g.b_major == arch::Major::k, swapped = swaps_operands(spec);
  const double run = along_k ? sharers * g.depth : g.threads / sharers * g.columns;
  const double lost =
      gemv_run_bytes + ((swapped ? request.forms.a : request.forms.b).straddles ? gemv_straddled_run_bytes : 0);
  const bool whole = run * (along_k ? 2 : 1) >= (along_k ? load.k : swapped ? load.m : load.n);
  const double waste = (whole ? 0 : lost / std::max(run * g.inputs.bytes(), 128.0)) +
                       gemv_piece_bytes / (g.alignment * g.inputs.bytes());
  return slowest({load.bytes() / memory_rate(request) * (1 + waste) * imbalance,
                  threads * (steps * per_step + gemv_cycles_per_thread) * imbalance / width / cycles_per_us,
                  load.batches * load.m * load.n * load.k * g.inputs.bytes() / gemv_cached_bytes_per_us,
                  std::ceil(threads / (1024 * width)) * steps * gemv_step_us});
}

}  // namespace estoc::detail

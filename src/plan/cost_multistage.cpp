// The times of the kernels whose threads do their own loading. Each is bound by the instructions that it issues, by the
// waits that other blocks cannot hide, by L2 or by memory. Cycles are those of a multiprocessor.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

constexpr double simt_rate = 122, double_rate = 162, tensor_byte_rate = 2270;  // multiply-adds in a cycle
constexpr double read_cycles = 0.937, simt_read_cycles = 2.64;                 // for each 128 bytes that a warp reads
// For each copy of a warp.
constexpr double copy_cycles = 1.68, narrow_copy_cycles = 1.98, turning_copy_cycles = 3.67, short_copy_cycles = 2.7,
                 window_copy_cycles = 4.83;
constexpr double first_copies_share = 3.54, lone_warp_loss = 0.163, element_cycles_per_sum = 0.268,
                 cycles_per_result_line = 3.11;
constexpr double gather_latency_cycles = 874, latency_cycles_per_copy = 9.04, step_latency_share = 0.142,
                 latency_cycles_per_own_sum = 83.5;
constexpr double short_copy_latency_cycles = 1120;
constexpr double multistage_start_us = 0.766, after_repacking_us = 1.57, gathered_queueing_cycles = 13.7,
                 blocks_per_us = 1030;
constexpr double gathered_run_bytes = 28.3, gathered_miss_share = 0.107, split_result_columns = 9.35;

constexpr double gemv_start_us = 0.27, gemv_across_start_us = 0.668, gemv_rows_us = 1.4;
constexpr double gemv_step_us = 0.663, gemv_cached_bytes_per_us = 6.41e6;
constexpr double gemv_cycles_per_product = 0.00411, gemv_cycles_per_load = 0.182, gemv_cycles_per_thread = 1.32,
                 gemv_cycles_per_result = 0.197;
constexpr double gemv_run_bytes = 17.3, gemv_cycles_per_shared_sum = 0.139;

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
  const int piece_bytes = g.alignment * g.inputs.bytes();
  const bool short_copies = piece_bytes < 4;
  const double copies_per_line = g.depth / (32.0 * g.alignment);
  const auto copying = [&](int extent, bool turns) {
    const double cycles = short_copies       ? short_copy_cycles
                          : turns            ? turning_copy_cycles
                          : piece_bytes < 16 ? narrow_copy_cycles
                                             : copy_cycles;
    return extent * copies_per_line * (cycles + (g.conv.on ? window_copy_cycles : 0));
  };
  const double fetching = copying(g.rows, warps.a.major != g.a_major) + copying(g.columns, warps.b.major != g.b_major);
  const double step_cycles = std::hypot(sums * g.depth / multiply_rate(g, spec.target),
                                        reads * (warps.simt ? simt_read_cycles : read_cycles)) +
                             fetching;
  const double store_cycles = (g.staging.aligned ? 0 : element_cycles_per_sum * sums) +
                              (load.across > 1 ? cycles_per_result_line * load.m / load.down : 0);
  const double issue_cycles = load.steps * step_cycles + first_copies_share * (g.stages - 1) * fetching + store_cycles;
  const double step_latency = latency_cycles_per_copy * (g.rows + g.columns) * copies_per_line / g.tile_warps +
                              (short_copies ? short_copy_latency_cycles
                                            : gather_latency_cycles / (g.stages - 1) +
                                                  step_latency_share * step_cycles * 4 / std::min(g.tile_warps, 4));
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
  const bool splits_sectors = request.forms.d.pitch_alignment < 32 && load.across > 1;
  const double memory_bytes = load.bytes() * (1 + waste + (splits_sectors ? split_result_columns / g.columns : 0)) +
                              gathered_miss_share * loaded_bytes;
  const Repacking repacks = request.conv ? Repacking{} : repacking_for(kernel_for(spec), request.forms);
  return multistage_start_us + (repacks.a || repacks.b ? after_repacking_us : 0) +
         slowest({cycles / cycles_per_us, load.tiles / blocks_per_us,
                  queues ? load.down * gathered_queueing_cycles / cycles_per_us : 0,
                  memory_bytes / memory_rate(request)});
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
  const bool whole = run * (along_k ? 2 : 1) >= (along_k ? load.k : swapped ? load.m : load.n);
  const double waste = whole ? 0 : gemv_run_bytes / std::max(run * g.inputs.bytes(), 128.0);
  const double thread_cycles = steps * per_step + (sharers > 1 ? gemv_cycles_per_shared_sum * g.columns : 0) +
                               gemv_cycles_per_thread + gemv_cycles_per_result * g.columns / sharers;
  const double start_us =
      (along_k ? gemv_start_us : gemv_across_start_us) + (std::min(load.m, load.n) > 1 ? gemv_rows_us : 0);
  return start_us + slowest({load.bytes() / memory_rate(request) * (1 + waste) * imbalance,
                             threads * thread_cycles * imbalance / width / cycles_per_us,
                             load.batches * load.m * load.n * load.k * g.inputs.bytes() / gemv_cached_bytes_per_us,
                             std::ceil(threads / (1024 * width)) * steps * gemv_step_us});
}

}  // namespace estoc::detail

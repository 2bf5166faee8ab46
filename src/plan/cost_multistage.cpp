// The times of the kernels whose threads do their own loading. Each is bound by the instructions that it issues, by the
// waits that other blocks cannot hide, by L2 or by memory. Cycles are those of a multiprocessor.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

constexpr double simt_rate = 121, double_rate = 178, tensor_byte_rate = 2150;  // multiply-adds in a cycle
constexpr double read_cycles = 0.999, simt_read_cycles = 2.65;                 // for each 128 bytes that a warp reads
// For each copy of a warp.
constexpr double copy_cycles = 1.82, narrow_copy_cycles = 1.95, turning_copy_cycles = 3.4, short_copy_cycles = 2.62,
                 window_copy_cycles = 5.37;
constexpr double first_copies_share = 3.74, lone_warp_loss = 0.223, element_cycles_per_sum = 0.336,
                 cycles_per_result_line = 2.53;
constexpr double gather_latency_cycles = 858, latency_cycles_per_copy = 10.1, step_latency_share = 0.159,
                 latency_cycles_per_own_sum = 92.2;
constexpr double multistage_start_us = 1.09, after_repacking_us = 1.53, gathered_queueing_cycles = 15,
                 blocks_per_us = 984;
constexpr double gathered_run_bytes = 32.6, gathered_miss_share = 0.144, split_result_columns = 10.1;

constexpr double gemv_start_us = 1.12, gemv_step_us = 0.651, gemv_cached_bytes_per_us = 5.99e6;
constexpr double gemv_cycles_per_product = 0.00421, gemv_cycles_per_load = 0.16, gemv_cycles_per_thread = 2.39,
                 gemv_cycles_per_result = 0.238;
constexpr double gemv_run_bytes = 25.5;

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
                              (short_copies ? 0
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
  const double thread_cycles = steps * per_step + gemv_cycles_per_thread + gemv_cycles_per_result * g.columns / sharers;
  return gemv_start_us + slowest({load.bytes() / memory_rate(request) * (1 + waste) * imbalance,
                                  threads * thread_cycles * imbalance / width / cycles_per_us,
                                  load.batches * load.m * load.n * load.k * g.inputs.bytes() / gemv_cached_bytes_per_us,
                                  std::ceil(threads / (1024 * width)) * steps * gemv_step_us});
}

}  // namespace estoc::detail

// The times of the kernels whose threads do their own loading. Each is bound by the instructions that it issues, by the
// waits that other blocks cannot hide, by L2 or by memory. Cycles are an SM's.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

// Multiply-adds in a cycle. Where wgmma or tcgen05 exists, mma.sync falls short of the tensor cores' peak.
double multiply_rate(const Geometry& g, const Hardware& hardware) {
  const CostCoefficients& c = *hardware.coefficients;
  if (g.warps.simt) return c.simt_efficiency * hardware.model->simt.of(g.inputs.a);
  const double peak = hardware.model->tensor.of(g.inputs.multiplied(g.inputs.a));
  if (g.inputs.a == DType::f64) return c.f64_mma_efficiency * peak;
  return std::min(peak, c.mma_sync_bytes_per_cycle / g.inputs.bytes()) / (g.inputs.math == Math::tf32x3 ? 9 : 1);
}

}  // namespace

double multistage_us(const Request& request, const KernelSpec& spec, const Geometry& g, const TiledProblem& tiled) {
  const Hardware& hardware = request.hardware;
  const CostCoefficients& c = *hardware.coefficients;
  const WarpLayout& warps = g.warps;
  const double row_bytes = g.depth * g.inputs.bytes(), elements = g.rows * g.columns;
  // SIMT widens each narrow float that it reads, which costs no less than reading it wide.
  const int read_bytes = warps.simt && !is_integer(g.inputs.a) ? size_of(g.inputs.sum()) : g.inputs.bytes();
  const double reads = (warps.count.n * g.rows + warps.count.m * g.columns) * g.depth * read_bytes / 128.0;
  // Vectors too short for cp.async pass through registers.
  const int vector_bytes = g.alignment * g.inputs.bytes();
  const bool register_copies = vector_bytes < 4;
  const double copies_per_row = g.depth / (32.0 * g.alignment);
  const auto copying = [&](int extent, bool transposes) {
    const double cycles = register_copies     ? c.register_copy_cycles
                          : transposes        ? c.transposing_copy_cycles
                          : vector_bytes < 16 ? c.narrow_copy_cycles
                                              : c.copy_cycles;
    return extent * copies_per_row * (cycles + (g.conv.on ? c.im2col_copy_cycles : 0));
  };
  const double fetching = copying(g.rows, warps.a.major != g.a_major) + copying(g.columns, warps.b.major != g.b_major);
  const double step_cycles = std::hypot(elements * g.depth / multiply_rate(g, hardware),
                                        reads * (warps.simt ? c.simt_read_cycles : c.ldmatrix_cycles)) +
                             fetching;
  const double store_cycles = (g.staging.aligned ? 0 : c.misaligned_element_cycles * elements) +
                              (tiled.tiles_n > 1 ? c.result_row_cycles * tiled.m / tiled.tiles_m : 0);
  const double issue_cycles =
      tiled.steps * step_cycles + c.prologue_copy_factor * (g.stages - 1) * fetching + store_cycles;
  const double step_latency =
      c.latency_cycles_per_copy * (g.rows + g.columns) * copies_per_row / g.tile_warps +
      (register_copies ? c.register_copy_latency_cycles
                       : c.cp_async_latency_cycles / (g.stages - 1) +
                             c.step_latency_fraction * step_cycles * 4 / std::min(g.tile_warps, 4));
  const double epilogue_latency = c.epilogue_latency_cycles * std::min(elements / g.threads, 64.0);

  // Blocks that share an SM hide each other's waits.
  const int occupancy = std::min({hardware.shared_bytes / (g.shared_bytes + 1024), 32,
                                  65536 / (g.threads * std::min(2 * g.accumulators + 48, 255))});
  const auto round_cycles = [&](double blocks) {
    if (blocks == 0) return 0.0;
    return slowest({issue_cycles * (blocks + c.few_warps_loss * 128 / g.threads) + epilogue_latency / blocks,
                    tiled.steps * step_latency + epilogue_latency});
  };
  const double blocks_per_sm = std::ceil(tiled.tiles / hardware.multiprocessors), resident = std::max(occupancy, 1);
  const double cycles =
      std::floor(blocks_per_sm / resident) * round_cycles(resident) + round_cycles(std::fmod(blocks_per_sm, resident));
  const double run = row_bytes * g.stages,
               waste = run < tiled.k * g.inputs.bytes() ? c.cp_async_run_overhead_bytes / run : 0;
  // Blocks queue for the few cache lines of a small B, if their requests for them cannot be merged.
  const bool queues = request.batches == 1 && request.k * g.inputs.bytes() % 64 != 0;
  const double loaded_bytes = tiled.tiles * tiled.k / spec.config.split_k * g.inputs.bytes() *
                              (tiled.m / tiled.tiles_m + tiled.n / tiled.tiles_n);
  const bool splits_sectors = request.forms.d.pitch_alignment < 32 && tiled.tiles_n > 1;
  const double memory_bytes =
      tiled.bytes() * (1 + waste + (splits_sectors ? c.split_sector_store_columns / g.columns : 0)) +
      c.cp_async_miss_fraction * loaded_bytes;
  const Repacking repacks = request.conv ? Repacking{} : repacking_for(kernel_for(spec), request.forms);
  return c.multistage_start_us + (repacks.a || repacks.b ? c.after_repack_us : 0) +
         slowest({cycles / hardware.cycles_per_us(), tiled.tiles / c.blocks_per_us,
                  queues ? tiled.tiles_m * c.cp_async_contention_cycles / hardware.cycles_per_us() : 0,
                  memory_bytes / hardware.sustained_bytes_per_us()});
}

double gemv_us(const Request& request, const KernelSpec& spec, const Geometry& g, const TiledProblem& tiled) {
  const Hardware& hardware = request.hardware;
  const CostCoefficients& c = *hardware.coefficients;
  const double multiprocessors = hardware.multiprocessors;
  const double sharers = gemv_sharers(g, i64(tiled.tiles), i64(tiled.steps), hardware.multiprocessors);
  const double threads = tiled.tiles * sharers, steps = std::ceil(tiled.steps / sharers);
  const double blocks = std::ceil(threads / g.threads),
               imbalance = std::ceil(blocks / multiprocessors) * multiprocessors / blocks;
  const double per_step =
      g.columns * g.depth *
      std::max(c.gemv_multiply_cycles + c.gemv_load_cycles / g.alignment, 1 / hardware.model->simt.of(g.inputs.a));
  // The contiguous elements that a block reads at a time. Nothing is wasted if they are a whole row or column.
  const bool k_major = g.b_major == arch::Major::k, swapped = swaps_operands(spec);
  const double run = k_major ? sharers * g.depth : g.threads / sharers * g.columns;
  const bool contiguous = run * (k_major ? 2 : 1) >= (k_major ? tiled.k : swapped ? tiled.m : tiled.n);
  const double waste = contiguous ? 0 : c.gemv_run_overhead_bytes / std::max(run * g.inputs.bytes(), 128.0);
  const double thread_cycles = steps * per_step + (sharers > 1 ? c.gemv_reduce_cycles * g.columns : 0) +
                               c.gemv_thread_cycles + c.gemv_store_cycles * g.columns / sharers;
  const double start_us = (k_major ? c.gemv_start_us : c.gemv_mn_major_start_us) +
                          (std::min(tiled.m, tiled.n) > 1 ? c.gemv_many_vectors_us : 0);
  return start_us + slowest({tiled.bytes() / hardware.sustained_bytes_per_us() * (1 + waste) * imbalance,
                             threads * thread_cycles * imbalance / multiprocessors / hardware.cycles_per_us(),
                             tiled.batches * tiled.m * tiled.n * tiled.k * g.inputs.bytes() / c.gemv_l2_bytes_per_us,
                             std::ceil(threads / (1024 * multiprocessors)) * steps * c.gemv_step_us});
}

}  // namespace estoc::detail

// A step of K takes as long as the slowest of what it needs: the tensor cores, the multiprocessor's own loads, L2 and
// memory. Tiles run in waves. The constants are fitted to bench/sweep.py's timings on an H100 and an H200.
#include "plan/cost_model.hpp"

#include <cmath>

#include <estoc/op/gemm_launch.hpp>

namespace estoc::detail {
namespace {

constexpr double cycles_per_us = 1780;
constexpr double launch_us = 2.2, cluster_launch_us = 0.47;

constexpr double shortest_step_cycles = 218;  // a consumer's wait, multiplies and release, however small the tile
constexpr double load_cycles_per_row = 1.14;  // for each 128 bytes into one multiprocessor
constexpr double load_latency_cycles = 140;   // hidden by the stages in flight
constexpr double l2_bytes_per_us = 16e6;
constexpr double memory_efficiency = 0.85;

constexpr double between_tiles_cycles = 158, pingpong_share = 0.64;
constexpr double last_tile_cycles_per_sum = 0.084;  // its epilogue has nothing to hide behind
constexpr double c_cycles_per_accumulator = 120;    // spent waiting for c; ping-pong hides all but the last tile's
constexpr double finish_us = 1.0, finish_bytes_per_us = 2.2e6;
constexpr double repack_bytes_per_us = 2.5e6;

// The multistage kernel.
constexpr double simt_share = 0.85;                      // of the cycles that issue a multiply-add
constexpr double read_share = 0.3, simt_read_share = 2;  // cycles lost for each 128 bytes that a warp reads
constexpr double gather_latency_cycles = 1000;
constexpr double block_cycles = 2500, staged_cycles_per_sum = 0.1;

// The GEMV kernel. Cycles are those of a multiprocessor.
constexpr double gemv_us_to_start = 1, gemv_step_us = 0.8, gemv_cached_bytes_per_us = 6e6;
constexpr double gemv_cycles_per_product = 0.02, gemv_cycles_per_load = 0.08, gemv_cycles_per_thread = 1.5;

// Limits that are close to each other add up a little, since they never overlap perfectly.
double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

// Multiply-adds of one multiprocessor in a cycle, without wgmma.
double warp_rate(const Geometry& g, arch::Target target) {
  const bool wide = g.inputs.a == DType::f64, hopper = target == arch::Target::sm90;
  if (g.warps.simt) return (hopper ? 128 : 64) * (wide ? 0.5 : g.inputs.bytes() == 1 ? 2 : 1) * simt_share;
  if (wide) return hopper ? 128 : 64;
  return (hopper ? 5400 : 2048) / g.inputs.bytes() / (g.inputs.math == Math::tf32x3 ? 3.5 : 1);
}

double multiply_cycles(const Geometry& g, arch::Target target) {
  const double sums = g.rows * g.columns;
  // wgmma reads 64 rows of A and all of B at 128 bytes a cycle. Without it, each warp reads its own part of both.
  if (g.hopper) return std::max({sums / 32, g.rows / 64.0 * (64 + g.columns), shortest_step_cycles});
  const WarpCount warps = g.warps.count;
  const double read_bytes = double(warps.n * g.rows + warps.m * g.columns) * g.depth * g.inputs.bytes();
  return sums * g.depth / warp_rate(g, target) + read_bytes / 128 * (g.warps.simt ? simt_read_share : read_share);
}

double memory_rate(const Request& request) { return memory_efficiency * request.hardware.bytes_per_us; }

double result_bytes(const Request& request, const KernelSpec& spec) {
  return spec.config.split_k > 1 ? 0 : double(request.m) * double(request.n) * (size_of(spec.output) + request.c_bytes);
}

double tiled_us(const Request& request, const KernelSpec& spec, const Geometry& g, double slices) {
  const Config& config = spec.config;
  const auto m = double(request.m), n = double(request.n), k = double(spec.depth_for(request.k)),
             batches = double(request.batches);
  const double steps = std::ceil(std::max(std::ceil(k / g.depth), 1.0) / slices);
  const double down = std::ceil(m / (config.tile.m * config.cluster.m)) * config.cluster.m;
  const double across = std::ceil(n / (config.tile.n * config.cluster.n)) * config.cluster.n;
  const double tiles = batches * down * across * slices, width = request.hardware.multiprocessors;

  // What one tile moves in one step, on average.
  const double line_bytes = g.depth * g.inputs.bytes();
  const double l2_bytes = line_bytes * (m / down / config.cluster.n + n / across / config.cluster.m);
  const double memory_bytes = batches * ((m + n) * k * g.inputs.bytes() + result_bytes(request, spec)) / tiles / steps;
  // Blocks that share a multiprocessor hide each other's waits.
  const double together =
      g.hopper ? 1
               : std::min({std::ceil(tiles / width), std::floor(double(request.hardware.shared_bytes) / g.shared_bytes),
                           512.0 / (g.accumulators + 96) * 128 / g.threads});
  const double waits = g.hopper ? load_latency_cycles / (g.stages - 1)
                                : gather_latency_cycles / (g.stages - 1) / std::max(together, 1.0);
  const double load_cycles = load_cycles_per_row * line_bytes / 128 * (m / down + n / across) + waits;
  const auto wave_us = [&](double active) {
    return steps * slowest({multiply_cycles(g, spec.target) / cycles_per_us, load_cycles / cycles_per_us,
                            active * l2_bytes / l2_bytes_per_us, active * memory_bytes / memory_rate(request)});
  };

  const double full_waves = std::floor(tiles / width), left_over = tiles - full_waves * width,
               waves = std::ceil(tiles / width);
  double epilogue_cycles =
      waves * (block_cycles + staged_cycles_per_sum * g.rows * g.columns) / std::max(together, 1.0);
  if (g.hopper) {
    const double c_waits = request.c_bytes == 0 || config.split_k > 1 ? 0 : g.pingpong ? 1 : waves;
    epilogue_cycles = (waves - 1) * between_tiles_cycles * (g.pingpong ? pingpong_share : 1) +
                      last_tile_cycles_per_sum * g.rows * g.columns * 4 / g.tile_warps +
                      c_waits * c_cycles_per_accumulator * g.accumulators;
  }
  return (g.cluster_blocks() > 1 ? cluster_launch_us : 0) + full_waves * wave_us(width) +
         (left_over > 0 ? wave_us(left_over) : 0) + epilogue_cycles / cycles_per_us;
}

double gemv_us(const Request& request, const KernelSpec& spec, const Geometry& g, double slices) {
  const auto m = double(request.m), n = double(request.n), k = double(request.k), batches = double(request.batches);
  const double width = request.hardware.multiprocessors;
  const double sums = tile_count(request.batches, request.m, request.n, spec.config.tile) * slices;
  const double all_steps = std::ceil(std::max(std::ceil(k / g.depth), 1.0) / slices);
  const double sharers = gemv_sharers(g, i64(sums), i64(all_steps), request.hardware.multiprocessors);
  const double threads = sums * sharers, steps = std::ceil(all_steps / sharers);
  const double busy = std::min(width, std::ceil(threads / g.threads));
  const double per_step = g.columns * g.depth * (gemv_cycles_per_product + gemv_cycles_per_load / g.alignment);
  const double memory_bytes = batches * ((m + n) * k * g.inputs.bytes() + result_bytes(request, spec));
  return gemv_us_to_start + slowest({memory_bytes / memory_rate(request),
                                     threads * (steps * per_step + gemv_cycles_per_thread) / busy / cycles_per_us,
                                     batches * m * n * k * g.inputs.bytes() / gemv_cached_bytes_per_us,
                                     std::ceil(threads / (1024 * width)) * steps * gemv_step_us});
}

double repack_us(const Request& request, const KernelSpec& kernel) {
  const Repacking repacks = repacking_for(kernel, request.forms);
  const auto copy_us = [&](i64 rows) {
    const auto elements = double(request.batches) * double(rows) * double(request.k + kernel.depth_for(request.k));
    return finish_us + elements * kernel.inputs.bytes() / repack_bytes_per_us;
  };
  return (repacks.a ? copy_us(request.m) : 0) + (repacks.b ? copy_us(request.n) : 0);
}

}  // namespace

double predict_us(const Request& request, const KernelSpec& spec) {
  const KernelSpec kernel = kernel_for(spec);
  const Geometry g = geometry_of(kernel);
  const double slices = std::max(slice_count(request.k, spec), 1);
  const double sum_bytes = double(request.batches) * double(request.m) * double(request.n) * size_of(g.inputs.sum());
  return launch_us + repack_us(request, kernel) +
         (g.schedule == Schedule::gemv ? gemv_us : tiled_us)(request, spec, g, slices) +
         (spec.config.split_k > 1 ? finish_us + 2 * sum_bytes * slices / finish_bytes_per_us : 0);
}

}  // namespace estoc::detail

// A step of K takes as long as the slowest of what it needs: the tensor cores, the multiprocessor's own loads, L2 and
// memory. Tiles run in waves. The constants are fitted to bench/sweep.py's timings on an H100 and an H200.
#include "plan/cost_model.hpp"

#include <cmath>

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

// Limits that are close to each other add up a little, since they never overlap perfectly.
double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

double multiply_cycles(const Geometry& g) {
  const double sums = g.rows * g.columns;
  // wgmma reads 64 rows of A and all of B at 128 bytes a cycle. With mma.sync, each warp reads its own part of both.
  if (g.hopper) return std::max({sums / 32, g.rows / 64.0 * (64 + g.columns), shortest_step_cycles});
  return sums / 24 + 0.5 * g.tile_warps * (16 * g.strip.slabs + g.strip.columns);
}

}  // namespace

double predict_us(const Request& request, const KernelSpec& spec) {
  const Config& config = spec.config;
  const Geometry g = geometry_of(kernel_for(spec));
  const auto m = double(request.m), n = double(request.n), k = double(request.k), batches = double(request.batches);
  const double all_steps = std::max(std::ceil(k / stage_depth), 1.0);
  const double steps = std::ceil(all_steps / config.split_k), slices = std::ceil(all_steps / steps);
  const double down = std::ceil(m / (config.tile.m * config.cluster.m)) * config.cluster.m;
  const double across = std::ceil(n / (config.tile.n * config.cluster.n)) * config.cluster.n;
  const double tiles = batches * down * across * slices;

  // What one tile moves in one step, on average.
  const double l2_bytes = 128 * (m / down / config.cluster.n + n / across / config.cluster.m);
  const double result_bytes = config.split_k > 1 ? 0 : m * n * (size_of(spec.output) + request.c_bytes);
  const double memory_bytes = batches * ((m + n) * k * size_of(spec.input) + result_bytes) / tiles / steps;
  const double load_cycles = load_cycles_per_row * (m / down + n / across) + load_latency_cycles / (g.stages - 1);

  const auto wave_us = [&](double active) {
    return steps * slowest({multiply_cycles(g) / cycles_per_us, load_cycles / cycles_per_us,
                            active * l2_bytes / l2_bytes_per_us,
                            active * memory_bytes / (memory_efficiency * request.hardware.bytes_per_us)});
  };
  const double width = request.hardware.multiprocessors, full_waves = std::floor(tiles / width),
               left_over = tiles - full_waves * width;
  const double epilogue_cycles =
      (std::ceil(tiles / width) - 1) * between_tiles_cycles * (g.pingpong ? pingpong_share : 1) +
      last_tile_cycles_per_sum * g.rows * g.columns * 4 / g.tile_warps;
  const double c_waits = request.c_bytes == 0 || config.split_k > 1 ? 0 : g.pingpong ? 1 : std::ceil(tiles / width);
  const double c_cycles = c_waits * c_cycles_per_accumulator * g.accumulators;
  return launch_us + (g.cluster_blocks() > 1 ? cluster_launch_us : 0) + full_waves * wave_us(width) +
         (left_over > 0 ? wave_us(left_over) : 0) + (epilogue_cycles + c_cycles) / cycles_per_us +
         (config.split_k > 1 ? finish_us + 2 * sizeof(float) * batches * m * n * slices / finish_bytes_per_us : 0);
}

}  // namespace estoc::detail

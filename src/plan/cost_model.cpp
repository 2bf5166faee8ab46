// A step of K takes as long as the slowest of what it needs: the tensor cores, the multiprocessor's own loads, L2 and
// memory. Tiles run in waves. The constants are fitted to bench/sweep.py's timings on an H100 and an H200.
#include "plan/cost_model.hpp"

#include <cmath>

#include <estoc/op/grids.hpp>

namespace estoc::detail {
namespace {

constexpr double cycles_per_us = 1780;
constexpr double launch_us = 2.2, cluster_launch_us = 0.47;

constexpr double shortest_step_cycles = 218;  // a consumer's wait, multiplies and release, however small the tile
constexpr double load_cycles_per_row = 1.14;  // for each 128 bytes into one multiprocessor
constexpr double load_latency_cycles = 140;   // hidden by the stages in flight
constexpr double l2_bytes_per_us = 16e6;
// Memory is faster when each line has more stages in flight, and when all multiprocessors ask.
constexpr double memory_efficiency = 0.907, short_run_loss = 0.3, idle_exponent = 0.08;
constexpr double regroup_loss = 0.2;

constexpr double between_tiles_cycles = 158, pingpong_share = 0.64;
constexpr double last_tile_cycles_per_sum = 0.084;  // its epilogue has nothing to hide behind
constexpr double c_cycles_per_accumulator = 120;    // spent waiting for c; ping-pong hides all but the last tile's
constexpr double finish_us = 1.0, finish_bytes_per_us = 2.2e6;
constexpr double repack_bytes_per_us = 2.5e6;

constexpr double cluster_sum_us = 0.6, cycles_per_instruction = 1.2, element_store_cycles = 5.5;

constexpr double stream_us = 2, hand_over_bytes_per_us = 3e6, take_in_bytes_per_us = 1e5;

// The multistage kernel. Cycles are those of a multiprocessor.
constexpr double read_cycles = 1.1, simt_read_cycles = 3.5;     // for each 128 bytes that a warp reads
constexpr double copy_cycles = 0.6, turning_copy_cycles = 2.6;  // for each copy of a warp
constexpr double gather_latency_cycles = 1050, lone_warp_loss = 0.3, gathered_l2_bytes_per_us = 9e6;
constexpr double block_cycles = 1470, staged_cycles_per_sum = 0.2;

// Convolutions, 1x1 ones too. L2 is several times faster at serving what neighbouring blocks ask for together.
constexpr double layer_multiply_loss = 0.12, exposed_steps = 0.85, scattered_exposed_steps = 2.5;
constexpr double own_pixel_bytes_per_us = 5.7e6, sharing_exponent = 0.37;
constexpr double wgrad_load_loss = 0.45, scattered_l2_bytes_per_us = 11e6, layer_finish_bytes_per_us = 3.7e6;
constexpr double depthwise_efficiency = 0.8;

// The GEMV kernel.
constexpr double gemv_us_to_start = 1.5, gemv_step_us = 0.94, gemv_cached_bytes_per_us = 12e6;
constexpr double gemv_cycles_per_product = 0.055, gemv_cycles_per_load = 0.16, gemv_cycles_per_thread = 2;

// Limits that are close to each other add up a little, since they never overlap perfectly.
double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

double memory_rate(const Request& request) { return memory_efficiency * request.hardware.bytes_per_us; }

// The product as a batch of like matrices, cut into tiles. Groups are taken to be of random sizes.
struct Load {
  double m, n, k, batches;
  double down, across, tiles, steps;
  double memory_bytes;

  Load(const Request& request, const KernelSpec& spec, double slices)
      : m(double(request.m)),
        n(double(request.n)),
        k(double(spec.depth_for(request.k))),
        batches(double(request.batches)) {
    const Config& config = spec.config;
    const double height = config.tile.m * config.cluster.m;
    down = std::ceil(m / height) * config.cluster.m;
    if (spec.variant.ragged == Ragged::m) {
      batches *= 1 - std::exp(-m / batches);  // those that have rows
      m /= batches;
      down = (m / height + 1 - std::min(m / height, 1.0) / 2) * config.cluster.m;
    }
    if (spec.variant.ragged == Ragged::k) k = k / batches + config.tile.k / 2.0;
    across = std::ceil(n / (config.tile.n * config.cluster.n)) * config.cluster.n;
    tiles = batches * down * across * slices;
    steps = std::ceil(std::max(std::ceil(k / config.tile.k), 1.0) / slices);
    // The tiles of a group read its B at slightly different times, so L2 misses some of it again.
    const double b_reads = spec.variant.ragged == Ragged::m ? 1 + regroup_loss * std::min(down - 1, 1.0) : 1;
    const double results = config.split_k > 1 ? 0 : m * n / (spec.variant.gated ? 2 : 1);
    memory_bytes = batches * ((m + n * b_reads) * k * spec.inputs.bytes() +
                              results * (size_of(spec.output) + request.source_bytes));
    if (request.conv) take_windows(request, request.conv->shape, spec);
  }

  // Windows overlap, so memory sees only the arrays. Residues share out the taps.
  void take_windows(const Request& request, const ConvShape& shape, const KernelSpec& spec) {
    const ImplicitGemm product(shape, spec);
    if (product.residues > 1)
      steps *=
          double(shape.taps()) / double(product.residues * product.windows.h.taps.count * product.windows.w.taps.count);
    const double x_share = shape.pass == ConvPass::dgrad
                               ? 1
                               : std::min(1.0, double(shape.taps()) / double(shape.h.stride * shape.w.stride));
    const double x =
        unfolds(shape, spec)
            ? double(shape.images * shape.h.outputs() * unfolded_width(shape.w) * unfolded_pitch(shape, spec))
            : x_share * double(detail::product(shape.x_extents()));
    const auto y = double(detail::product(shape.y_extents())), w = double(detail::product(shape.w_extents()));
    const double results = shape.pass == ConvPass::fprop ? y : shape.pass == ConvPass::dgrad ? x : w;
    memory_bytes = (x + y + w - results) * spec.inputs.bytes() +
                   (spec.leaves_sums() ? 0 : results * (size_of(spec.output) + request.source_bytes));
    // All tiles of a slice run together, so the one with the most columns sets the time.
    if (shape.pass == ConvPass::wgrad && across > 1 && spec.uses_wgmma())
      memory_bytes *= across * spec.config.tile.n / n;
  }
};

struct StepCosts {
  double multiply_cycles, load_cycles, l2_us;
};

// Of one block, whose tile has `rows` and `columns` that exist.
StepCosts step_of(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load, double rows,
                  double columns) {
  const bool wgrad = g.conv.pass == ConvPass::wgrad || request.pointwise == ConvPass::wgrad;
  const double taps = g.depth * g.inputs.bytes() / 128.0;
  columns *= wgrad && g.conv.reuses_taps ? 1.0 / reused_taps : taps;
  const double l2_bytes = 128 * (rows / spec.config.cluster.n + columns / spec.config.cluster.m);
  // wgmma reads 64 rows of A and all of B at 128 bytes a cycle. A lone consumer cannot hide its promotion.
  StepCosts step{taps * std::max({g.rows * g.columns / 32.0, g.rows / 64.0 * (64 + g.columns), shortest_step_cycles}) +
                     (g.promoted && g.tile_warps == 4 ? g.strip.slabs * g.columns : 0),
                 load_cycles_per_row * (rows + columns), l2_bytes / l2_bytes_per_us};
  if (!g.conv.on && !request.pointwise) return step;

  const double exposed = wgrad || g.tile_warps == 4 ? 0 : g.strip.scattered ? scattered_exposed_steps : exposed_steps;
  step.multiply_cycles *= 1 + layer_multiply_loss + exposed / load.steps;
  if (wgrad) {
    const bool in_step = load.tiles <= request.hardware.multiprocessors && !g.inbox.exists();
    step.load_cycles *= 1 + wgrad_load_loss;
    step.l2_us = in_step ? 0 : l2_bytes / scattered_l2_bytes_per_us;
  } else if (g.conv.on) {
    const double readers = g.conv.residues ? 4 : std::min(load.across, 4.0);
    step.l2_us = std::max(step.l2_us, 128 * rows / std::pow(readers, sharing_exponent) / own_pixel_bytes_per_us);
  }
  return step;
}

double warp_specialized_us(const Request& request, const KernelSpec& spec, const Geometry& g, double slices) {
  const Config& config = spec.config;
  const Load load(request, spec, slices);
  const double rows = spec.variant.ragged == Ragged::m ? config.tile.m : load.m / load.down;
  const double columns = load.n / load.across;
  // Large clusters strand some multiprocessors, unless two blocks fit on each.
  const bool strands = g.inbox.exists() && slices > 2 && g.shared_bytes > hopper_half_shared_bytes;
  const double width = strands ? request.hardware.multiprocessors * 10 / 11 : request.hardware.multiprocessors;

  const StepCosts step = step_of(request, spec, g, load, rows, columns);
  const double memory_bytes = load.memory_bytes / load.tiles / load.steps * (1 + short_run_loss / g.stages);
  const auto wave_us = [&](double active) {
    return load.steps *
           slowest({step.multiply_cycles / cycles_per_us,
                    (step.load_cycles + load_latency_cycles / (g.stages - 1)) / cycles_per_us, active * step.l2_us,
                    active * memory_bytes / memory_rate(request) / std::pow(active / width, idle_exponent)});
  };
  const double full_waves = std::floor(load.tiles / width), left_over = load.tiles - full_waves * width,
               waves = std::ceil(load.tiles / width);
  double last_wave_us = left_over > 0 ? wave_us(left_over) : 0;
  if (g.stream_k) {
    const StreamShares shares = stream_shares(spec, request.batches, request.m, request.n, request.k, int(width));
    const double workers = shares.workers.value * g.cluster_blocks(), tile_bytes = 4.0 * g.rows * g.columns;
    if (shares.pieces() != 0)
      last_wave_us = wave_us(workers) * shares.tiles / shares.workers.value + stream_us +
                     tile_bytes * (workers / hand_over_bytes_per_us + (shares.squares - 1) / take_in_bytes_per_us);
  }

  // Ping-pong hides an epilogue behind the next tile's main loop, as far as that reaches.
  const bool applies = config.split_k == 1 || g.inbox.exists();
  const double results = g.strip.slabs * g.strip.columns / 2.0;
  const double own_cycles = !applies ? 0
                                     : results * (request.instructions * cycles_per_instruction * g.tile_warps / 4 +
                                                  (request.source_bytes != 0 ? c_cycles_per_accumulator : 0));
  const double hidden = g.pingpong ? std::min(own_cycles, (own_cycles + wave_us(width) * cycles_per_us) / 2) : 0;
  // Stores by threads go through shared memory, for which they would have to vie with the other consumer's wgmma.
  const double store_cycles = g.strip.aligned
                                  ? 0
                                  : element_store_cycles * (g.pingpong ? 1.3 : 1) * g.tile_warps * g.strip.slabs *
                                        (swaps_operands(spec) ? std::min<double>(load.m, config.tile.m)
                                                              : std::min<double>(load.n, config.tile.n));
  const double epilogue_cycles =
      waves * store_cycles +
      (waves - 1) * (between_tiles_cycles * (g.pingpong ? pingpong_share : 1) + own_cycles - hidden) + own_cycles +
      last_tile_cycles_per_sum * g.rows * g.columns * 4 / g.tile_warps;
  return (g.cluster_blocks() > 1 ? cluster_launch_us : 0) + (g.inbox.exists() ? cluster_sum_us : 0) +
         full_waves * wave_us(width) + last_wave_us + epilogue_cycles / cycles_per_us;
}

// Multiply-adds of one multiprocessor in a cycle, without wgmma.
double warp_rate(const Geometry& g, arch::Target target) {
  const bool wide = g.inputs.a == DType::f64;
  if (g.warps.simt) return 140 * (wide ? 0.5 : is_integer(g.inputs.a) ? 2 : 1);
  const double generation = target == arch::Target::sm90 ? 1 : 0.5;
  return generation * (wide ? 170 : 6000.0 / g.inputs.bytes() / (g.inputs.math == Math::tf32x3 ? 9 : 1));
}

double multistage_us(const Request& request, const KernelSpec& spec, const Geometry& g, double slices) {
  const Load load(request, spec, slices);
  const WarpLayout& warps = g.warps;
  const double line_bytes = g.depth * g.inputs.bytes(), sums = g.rows * g.columns;
  // SIMT widens each narrow float that it reads, which costs no less than reading it wide.
  const int read_bytes = warps.simt && !is_integer(g.inputs.a) ? size_of(g.inputs.sum()) : g.inputs.bytes();
  const double reads = (warps.count.n * g.rows + warps.count.m * g.columns) * g.depth * read_bytes / 128.0;
  const auto copying = [&](int extent, bool turns) {
    return extent * g.depth / (32.0 * g.alignment) * (turns ? turning_copy_cycles : copy_cycles);
  };
  const double busy_cycles =
      std::hypot(sums * g.depth / warp_rate(g, spec.target), reads * (warps.simt ? simt_read_cycles : read_cycles)) +
      copying(g.rows, warps.a.major != g.a_major) + copying(g.columns, warps.b.major != g.b_major);

  // Blocks that share a multiprocessor hide each other's waits.
  const int room = std::min(request.hardware.shared_bytes / g.shared_bytes,
                            65536 / (g.threads * std::min(2 * g.accumulators + 48, 255)));
  const double each = std::ceil(load.tiles / request.hardware.multiprocessors),
               together = std::clamp<double>(room, 1, each);
  const double step_cycles =
      slowest({busy_cycles * (together + lone_warp_loss * 128 / g.threads), gather_latency_cycles / (g.stages - 1)});
  const double cycles = each / together * (load.steps * step_cycles + block_cycles + staged_cycles_per_sum * sums);
  return slowest(
      {cycles / cycles_per_us, load.memory_bytes / memory_rate(request) * (1 + short_run_loss / g.stages),
       load.tiles * load.steps * line_bytes * (load.m / load.down + load.n / load.across) / gathered_l2_bytes_per_us});
}

double gemv_us(const Request& request, const KernelSpec& spec, const Geometry& g, double slices) {
  const Load load(request, spec, slices);
  const double width = request.hardware.multiprocessors;
  const double sharers = gemv_sharers(g, i64(load.tiles), i64(load.steps), request.hardware.multiprocessors);
  const double threads = load.tiles * sharers, steps = std::ceil(load.steps / sharers);
  const double busy = std::min(width, std::ceil(threads / g.threads));
  const double per_step = g.columns * g.depth * (gemv_cycles_per_product + gemv_cycles_per_load / g.alignment);
  return gemv_us_to_start +
         slowest({load.memory_bytes / memory_rate(request),
                  threads * (steps * per_step + gemv_cycles_per_thread) / busy / cycles_per_us,
                  load.batches * load.m * load.n * load.k * g.inputs.bytes() / gemv_cached_bytes_per_us,
                  std::ceil(threads / (1024 * width)) * steps * gemv_step_us});
}

double depthwise_us(const Request& request, const KernelSpec& spec, const Geometry& /*g*/, double /*slices*/) {
  return Load(request, spec, 1).memory_bytes / memory_rate(request) / depthwise_efficiency;
}

// Of the kernels before and after a convolution's own.
double conv_passes_us(const Request& request, const ConvForms& conv, const KernelSpec& spec) {
  const GemmPlan plan = plan_steps(conv, request.forms, spec, request.hardware.multiprocessors);
  const auto pass_us = [](i64 bytes, double rate) { return bytes == 0 ? 0 : finish_us + 2 * double(bytes) / rate; };
  return pass_us(plan.a_bytes, repack_bytes_per_us) + pass_us(plan.b_bytes, repack_bytes_per_us) +
         pass_us(plan.sum_bytes + plan.split_bytes * plan.slices, layer_finish_bytes_per_us);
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
  const double slices =
      g.schedule == Schedule::depthwise ? spec.config.split_k : std::max(slice_count(request.k, spec), 1);
  const double own_us = launch_us + (g.hopper                            ? warp_specialized_us
                                     : g.schedule == Schedule::gemv      ? gemv_us
                                     : g.schedule == Schedule::depthwise ? depthwise_us
                                                                         : multistage_us)(request, spec, g, slices);
  if (request.conv) return own_us + conv_passes_us(request, *request.conv, spec);
  const double sum_bytes = double(request.batches) * double(request.m) * double(request.n) * size_of(g.inputs.sum());
  return own_us + repack_us(request, kernel) +
         (spec.config.split_k > 1 && !g.inbox.exists()
              ? finish_us +
                    2 * sum_bytes * slices / (request.pointwise ? layer_finish_bytes_per_us : finish_bytes_per_us)
              : 0);
}

}  // namespace estoc::detail

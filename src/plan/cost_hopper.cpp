// The time of Hopper's kernel. A step of K takes as long as the slowest of what it needs: the tensor cores, TMA, L2 and
// memory. Tiles run in waves.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

// The multiply. The clock is faster while few multiprocessors draw power.
constexpr double shortest_step_cycles = 202;  // a consumer's wait, multiplies and release, however small the tile
constexpr double pair_loss = 0.0535, turning_loss = 0.275, reuse_multiply_loss = 0.0393, tall_loss = 0.03,
                 promoted_slab_loss = 0.0271;
constexpr double stream_loss = 0.0384, slice_loss = 0.0552, wide_cluster_loss = 0.0937, idle_clock_gain = 0.0858;

// TMA, in cycles for a line of 128 bytes. It is slower when both multiprocessors of a TPC load.
constexpr double cycles_per_line = 1.33, cycles_per_missing_line = 0.279, cycles_per_zero_filled_line = 1.85;
constexpr double cycles_per_straddling_line = 0.377, cycles_per_split_sector_line = 1.18,
                 across_k_straddling_share = 1.35;
constexpr double multicast_line_share = 0.612, window_fill_share = 0.709, edge_fill_share = 0.332,
                 across_k_line_share = 0.81, narrow_fill_share = 0.7;
constexpr double load_latency_cycles = 311;  // what the stages in flight do not hide
constexpr double pair_step_cycles = 89.8, shared_tpc_loss = 0.388, window_tpc_loss = 0.165, sliced_tpc_loss = 0.361;

// L2. Blocks that multicast, or that move through K in step, ask too little of it to count.
constexpr double l2_bytes_per_us = 14.8e6, straddling_loss = 0.453, split_sector_loss = 0.838, queueing_cycles = 5.88;
constexpr double stream_share = 0.664, sliced_share = 1.04, sliced_window_share = 1.56;
constexpr double own_pixel_bytes_per_us = 6.08e6, sharing_exponent = 0.377;

// Memory is faster in long runs, when all multiprocessors ask, and when only one half of L2 does.
constexpr double short_run_bytes = 7.58, straddled_run_bytes = 18.7, split_result_run_bytes = 76.1;
constexpr double idle_exponent = 0.127, far_loss = 0.235, far_neighbour_loss = 0.126, ragged_columns_loss = 0.553;
constexpr double window_cached_bytes = 2.31e6, window_miss_share = 0.0242;
// A short call moves some of its bytes while its neighbours run. Part of the slices' sums falls out of L2.
constexpr double hidden_bytes = 3.47e6, evicted_sums_share = 0.565;

// The epilogue. Results are those of one thread, and the shares are those that no main loop hides.
constexpr double between_tiles_cycles = 218, cycles_per_subtile = 118, source_cycles_per_subtile = 1090;
constexpr double cycles_per_instruction = 1.85, few_registers_loss = 0.147;
constexpr double element_store_cycles = 20.8, realigned_store_cycles = 8.74, narrow_realigned_store_cycles = 19.5;
constexpr double scattered_store_cycles = 7.93, drain_cycles_per_byte = 0.0258, shared_tpc_drain_loss = 0.195;
constexpr double deferred_share = 0.561, pingpong_share = 0.233, short_pingpong_share = 0.518, last_tile_share = 0.629;

// The start, and the ways of sharing out work.
constexpr double late_start_us = 0.186, in_step_start_us = 0.227, first_step_share = 1.29;
constexpr double crowding_loss = 0.126, sliced_crowding_loss = 0.0762, stride_phase_imbalance = 0.387;
constexpr double cluster_slice_us = 0.0711, reduce_buffer_bytes_per_us = 0.0213e6;
constexpr double stream_us = 5.86, take_in_bytes_per_us = 0.0643e6;

class HopperCost {
 public:
  HopperCost(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load)
      : request_(request), config_(spec.config), spec_(spec), g_(g), load_(load) {}

  [[nodiscard]] double total_us() const {
    const double full_waves = std::floor(load_.tiles / width_), left_over = load_.tiles - full_waves * width_;
    const double tile_us = load_.steps * step_us(std::min(load_.tiles, width_));
    return start_us() + full_waves * tile_us + last_wave_us(left_over) + cluster_split_us() + contention_us() +
           epilogues_us(std::ceil(load_.tiles / width_), tile_us);
  }

 private:
  // An operand as the kernel sees it.
  struct Side {
    bool is_a, along_k, multicasts;
    int pitch_alignment;  // 128 unless its lines straddle cache lines
    double extent, tile, tiles, readers, bytes;

    [[nodiscard]] bool straddles() const { return pitch_alignment < 128; }
    [[nodiscard]] bool splits_sectors() const { return pitch_alignment < 32; }
  };

  [[nodiscard]] Side side_of(bool is_a) const {
    const bool along_k = (is_a ? spec_.a_major() : spec_.b_major()) == arch::Major::k;
    const MatrixForm& form = is_a ? request_.forms.a : request_.forms.b;
    int pitch_alignment = form.straddles ? form.pitch_alignment : 128;
    if (is_a ? repacks_.a : repacks_.b) {
      const bool copied_along_k = (is_a ? kernel_.a_major() : kernel_.b_major()) == arch::Major::k;
      const i64 length = copied_along_k ? request_.k : is_a ? request_.m : request_.n;
      const i64 pitch = padded_length(length, kernel_) * g_.inputs.bytes();
      pitch_alignment = pitch <= 128 ? 128 : power_of_two_in(int(pitch % 128) + 128, 128);
    }
    if (is_a)
      return {true,       along_k,      config_.cluster.n > 1, pitch_alignment, load_.m, double(config_.tile.m),
              load_.down, load_.across, load_.a_bytes};
    return {false,        along_k,    config_.cluster.m > 1, pitch_alignment, load_.n, double(config_.tile.n),
            load_.across, load_.down, load_.b_bytes};
  }

  [[nodiscard]] bool is_wgrad() const { return g_.conv.on && g_.conv.pass == ConvPass::wgrad; }
  [[nodiscard]] int cluster_slices() const { return g_.reduce_buffer.exists() ? config_.split_k : 1; }
  [[nodiscard]] double taps() const { return g_.depth * g_.inputs.bytes() / 128.0; }
  // Such a block can set itself up beside the last kernel's, but may also have to share its multiprocessor.
  [[nodiscard]] bool fits_twice() const { return g_.shared_bytes <= hopper_half_shared_bytes; }
  [[nodiscard]] bool shares_tpcs(double blocks) const { return 2 * blocks > request_.hardware.multiprocessors; }
  // The tiles of a weight gradient's slice.
  [[nodiscard]] bool run_in_step() const {
    return g_.a_major == arch::Major::mn && config_.split_k > 1 && !g_.reduce_buffer.exists();
  }

  // The share of an operand's lines that TMA must fill up with zeros.
  [[nodiscard]] double zero_filled_share(const Side& side) const {
    const double line = g_.inputs.in_bytes(128);
    const auto share = [&](double length) { return std::fmod(length, line) == 0 ? 0 : 1 / std::ceil(length / line); };
    if (request_.conv) {
      const ConvShape& shape = request_.conv->shape;
      if (unfolds(shape, spec_)) return 0;
      const bool is_window = side.along_k || (is_wgrad() && !side.is_a);
      if (is_window) return window_fill_share * share(double(tap_channels(shape)));
    }
    if (side.along_k) return share(load_.k);
    // In a single wave, the tile at the edge sets the time.
    const double edge = share(side.extent) * (load_.tiles <= width_ ? std::ceil(side.extent / side.tile) : 1);
    return (side.extent < line ? narrow_fill_share : edge_fill_share) * edge +
           (1 - load_.k / std::max(std::ceil(load_.k / line) * line, 1.0));
  }

  [[nodiscard]] double lines_of(const Side& side) const {
    // Across K, a box has all its lines however few of its columns exist.
    const double line = side.along_k ? 1 : g_.inputs.in_bytes(128);
    const double lines = std::ceil(side.extent / line) * line / side.tiles;
    if (side.is_a) return spec_.variant.ragged == Ragged::m ? side.tile : lines;
    return lines * (is_wgrad() && g_.conv.reuses_taps ? 1.0 / reused_taps : taps());
  }

  [[nodiscard]] double tma_cycles_of(const Side& side) const {
    const double lines = lines_of(side);
    const double straddling = side.splits_sectors() ? cycles_per_split_sector_line
                              : side.straddles()    ? cycles_per_straddling_line
                                                    : 0;
    const double each = cycles_per_line * (side.along_k ? 1 : across_k_line_share) +
                        straddling * (side.along_k ? 1 : across_k_straddling_share) +
                        cycles_per_zero_filled_line * zero_filled_share(side);
    return lines * each * (side.multicasts ? multicast_line_share : 1) +
           cycles_per_missing_line * std::max(side.tile - lines, 0.0);
  }

  [[nodiscard]] double l2_lines_of(const Side& side) const {
    if (side.multicasts || (run_in_step() && load_.tiles <= width_)) return 0;
    const double slicing = cluster_slices() == 1 ? 1 : g_.conv.on ? sliced_window_share : sliced_share;
    return lines_of(side) * slicing * (g_.stream_k ? stream_share : 1) * (side.straddles() ? 1 + straddling_loss : 1) *
           (side.splits_sectors() ? 1 + split_sector_loss : 1);
  }

  // A wave of windows goes over its pixels once for each tap, and L2 holds only so many.
  [[nodiscard]] double window_rereads(const Side& side) const {
    if (!side.is_a || !g_.conv.on || is_wgrad() || unfolds(request_.conv->shape, spec_)) return 0;
    const ConvShape& shape = request_.conv->shape;
    const double in_use = side.bytes * std::min(1.0, width_ / load_.tiles) / config_.split_k;
    const double passes = double(shape.taps()) / taps() / double(shape.h.stride * shape.w.stride);
    return std::max(passes - 1, 0.0) * std::clamp((in_use / window_cached_bytes - 1) * window_miss_share, 0.0, 1.0);
  }

  [[nodiscard]] double memory_bytes_of(const Side& side) const {
    // Neighbouring blocks share their requests even without a cluster. Others may be in the other half of L2.
    const bool by_rows = is_walked_by_rows(i64(load_.m), i64(load_.n), request_.batches, i64(load_.across));
    const bool side_by_side = load_.down == 1 || (by_rows && load_.across > 1);
    const bool neighbours = g_.cluster_blocks() * cluster_slices() == 1 && side.is_a == side_by_side;
    const double others = std::clamp(side.readers / (side.multicasts ? 2 : 1) - 1, 0.0, 1.0);
    const double far = load_.batches > 1 || run_in_step() ? 0 : others * (neighbours ? far_neighbour_loss : far_loss);
    const double run = side.along_k ? 128.0 * g_.stages : side.tile * g_.inputs.bytes();
    const bool whole_lines = run >= (side.along_k ? load_.k : side.extent) * g_.inputs.bytes();
    const double waste = whole_lines ? 0 : (short_run_bytes + (side.straddles() ? straddled_run_bytes : 0)) / run;
    return side.bytes * (1 + window_rereads(side)) * (1 + waste + far);
  }

  [[nodiscard]] double memory_bytes() const {
    const double result_run = std::min<double>(config_.tile.n, load_.n) * size_of(spec_.output);
    const double lost = short_run_bytes + (request_.forms.d.pitch_alignment < 32 ? split_result_run_bytes : 0);
    const double bytes = memory_bytes_of(a_) + memory_bytes_of(b_) +
                         load_.result_bytes * (1 + (load_.across > 1 ? lost / result_run : 0));
    // All tiles of a slice run together, so the one with the most columns sets the time.
    const double overhang = is_wgrad() && load_.across > 1 ? load_.across * config_.tile.n / load_.n - 1 : 0;
    const double sums = spec_.leaves_sums() ? 4 * load_.batches * load_.m * load_.n * config_.split_k : 0;
    return bytes * (1 + ragged_columns_loss * overhang) * bytes / (bytes + hidden_bytes) + evicted_sums_share * sums;
  }

  // wgmma reads 64 rows of A and all of B at 128 bytes a cycle. A lone consumer cannot hide its promotion.
  [[nodiscard]] double multiply_cycles() const {
    const bool alone = g_.tile_warps == 4, turns = g_.inputs.bytes() == 4 && g_.a_major == arch::Major::mn;
    const double loss = (g_.cluster_blocks() > 1 ? pair_loss : 0) + (g_.subtile.slabs > 2 ? tall_loss : 0) +
                        (g_.promoted && g_.subtile.slabs > 1 ? promoted_slab_loss : 0) +
                        (g_.stream_k ? stream_loss : 0) + (spec_.leaves_sums() ? slice_loss : 0) +
                        (turns ? turning_loss * (256.0 / std::max(g_.columns, 64) - 1) : 0) +
                        (g_.conv.reuses_taps ? reuse_multiply_loss * 128 / g_.columns : 0);
    return taps() * std::max({g_.rows * g_.columns / 32.0, g_.rows / 64.0 * (64 + g_.columns), shortest_step_cycles}) *
               (1 + loss) +
           (g_.promoted && alone ? g_.subtile.slabs * g_.columns : 0);
  }

  // For each block.
  [[nodiscard]] double l2_us() const {
    const double us = 128 * (l2_lines_of(a_) + l2_lines_of(b_)) / l2_bytes_per_us;
    if (!g_.conv.on || is_wgrad()) return us;
    const double readers = g_.conv.stride_phases ? 4 : std::min(load_.across, 4.0);
    const double own_lines = lines_of(a_) * (cluster_slices() > 1 ? sliced_window_share : 1);
    return std::max(us, 128 * own_lines / std::pow(readers, sharing_exponent) / own_pixel_bytes_per_us);
  }

  // Nothing hides the first step's multiplies. Slices that must run in step wait for the last kernel to end.
  [[nodiscard]] double start_us() const {
    return (fits_twice() ? 0 : late_start_us) + first_step_share * multiply_cycles() / cycles_per_us +
           (run_in_step() && load_.tiles > config_.split_k ? in_step_start_us : 0);
  }

  [[nodiscard]] double step_us(double active) const {
    const double idle = 1 - active / request_.hardware.multiprocessors;
    const double crowding = !fits_twice() ? 0 : cluster_slices() > 1 ? sliced_crowding_loss : crowding_loss;
    const double clock = cycles_per_us * (1 + idle_clock_gain * idle) / (1 + crowding) /
                         (cluster_slices() > 4 ? 1 + wide_cluster_loss : 1);
    const double tpc_loss = (shares_tpcs(active) ? shared_tpc_loss + (g_.conv.on ? window_tpc_loss : 0) : 0) +
                            (cluster_slices() > 1 ? sliced_tpc_loss : 0);
    const double load_cycles = tma_cycles_ * (1 + tpc_loss) + load_latency_cycles / (g_.stages - 1);
    const double memory_us = memory_bytes_ / load_.tiles / load_.steps / memory_rate(request_);
    return slowest({multiply_cycles() / clock, load_cycles / clock, active * l2_us(),
                    active * memory_us / std::pow(active / width_, idle_exponent)});
  }

  [[nodiscard]] double last_wave_us(double left_over) const {
    if (left_over == 0) return 0;
    const StreamKPartition shares =
        g_.stream_k ? stream_k_partition(spec_, request_.batches, request_.m, request_.n, request_.k, int(width_))
                    : StreamKPartition();
    if (shares.partial_tiles() == 0)
      return load_.steps * step_us(left_over) * (g_.conv.stride_phases ? 1 + stride_phase_imbalance : 1);
    return load_.steps * shares.tiles / shares.workers.value * step_us(shares.workers.value * g_.cluster_blocks()) +
           stream_us + 4.0 * g_.rows * g_.columns * (shares.squares - 1) / take_in_bytes_per_us;
  }

  // Blocks queue for the few cache lines of a small B, if their requests for them cannot be merged.
  [[nodiscard]] double contention_us() const {
    const bool ragged_lines = b_.straddles() || zero_filled_share(b_) > 0;
    return ragged_lines && request_.batches == 1 ? load_.down / config_.cluster.m * queueing_cycles / cycles_per_us : 0;
  }

  [[nodiscard]] double cluster_split_us() const {
    const double slices = cluster_slices();
    if (slices == 1) return 0;
    return cluster_slice_us * slices + 4.0 * g_.rows * g_.columns * (slices - 1) / slices / reduce_buffer_bytes_per_us;
  }

  // For one result of a thread.
  [[nodiscard]] double store_cycles() const {
    const SubtileShape& subtile = g_.subtile;
    if (subtile.scattered) return scattered_store_cycles;
    if (subtile.aligned) return 0;
    if (!subtile.realigns()) return element_store_cycles;
    return subtile.width() < 64 ? narrow_realigned_store_cycles : realigned_store_cycles;
  }

  [[nodiscard]] double epilogues_us(double waves, double tile_us) const {
    const SubtileShape& subtile = g_.subtile;
    const double columns = std::min<double>(swaps_operands(spec_) ? load_.m : load_.n, subtile.columns);
    const double subtiles = subtile.slabs * std::ceil(columns / subtile.width()),
                 results = subtiles * subtile.width() / 2;
    const double sharers = g_.tile_warps / 4.0;
    double fused = 0;
    if (!spec_.leaves_sums()) {
      const bool held = g_.spare_registers && subtile.reads_vectors() && subtile.layout == Layout::row_major;
      fused = results * request_.instructions * cycles_per_instruction * sharers *
                  (g_.accumulators > 160 ? 1 + few_registers_loss : 1) +
              (request_.source_bytes != 0 && !held ? subtiles * source_cycles_per_subtile : 0);
    }
    const double storing = results * store_cycles() * sharers + subtiles * cycles_per_subtile;
    const double whole = between_tiles_cycles + fused + storing;
    const double pingpong_left = load_.steps <= g_.stages ? short_pingpong_share : pingpong_share;
    const double between = g_.pingpong       ? whole * pingpong_left
                           : g_.defer_stores ? whole - std::min(storing * (1 - deferred_share), tile_us * cycles_per_us)
                                             : whole;
    const double last_bytes = results * 32 * g_.tile_warps * size_of(subtile.type) / cluster_slices();
    const double last = last_tile_share * (fused + storing) +
                        drain_cycles_per_byte * last_bytes * (shares_tpcs(load_.tiles) ? 1 + shared_tpc_drain_loss : 1);
    return ((waves - 1) * between + last) / cycles_per_us;
  }

  const Request& request_;
  const Config& config_;
  const KernelSpec& spec_;
  const Geometry& g_;
  const Load& load_;
  double width_ = blocks_at_once(std::max(cluster_slices(), g_.cluster_blocks()), request_.hardware.multiprocessors);
  KernelSpec kernel_ = kernel_for(spec_);
  Repacking repacks_ = request_.conv ? Repacking{} : repacking_for(kernel_, request_.forms);
  Side a_ = side_of(true), b_ = side_of(false);
  double tma_cycles_ = tma_cycles_of(a_) + tma_cycles_of(b_) + (g_.cluster_blocks() > 1 ? pair_step_cycles : 0);
  double memory_bytes_ = memory_bytes();
};

}  // namespace

double warp_specialized_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load) {
  return HopperCost(request, spec, g, load).total_us();
}

}  // namespace estoc::detail

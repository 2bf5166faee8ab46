// The time of Hopper's kernel. A step of K takes as long as the slowest of what it needs: the tensor cores, TMA, L2 and
// memory. Tiles run in waves.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

// The multiply.
constexpr double shortest_step_cycles = 226;  // a consumer's wait, multiplies and release, however small the tile
constexpr double pair_loss = 0.0373, turning_loss = 0.11, reuse_multiply_loss = 0.0311;

// TMA, for lines of 128 bytes.
constexpr double cycles_per_line = 0.346, cycles_per_zero_filled_line = 3.07, wgrad_load_loss = 0.24;
constexpr double load_latency_cycles = 1500;  // hidden by the stages in flight

// L2 is faster at serving what neighbouring blocks ask for together. The shares are those of a block's requests.
constexpr double l2_bytes_per_us = 12.7e6, straddling_loss = 0.589, queueing_cycles = 9.25;
constexpr double multicast_share = 0.578, neighbour_share = 0.974, sliced_share = 1.07, sliced_window_share = 1.47;
constexpr double own_pixel_bytes_per_us = 5.36e6, sharing_exponent = 0.606;
constexpr double in_step_l2_gain = 1.25;

// Memory is faster in long runs, when all multiprocessors ask, and when only one half of L2 does.
constexpr double short_run_bytes = 8.4, idle_exponent = 0.124, far_loss = 0.206, far_neighbour_loss = 0.0246;
constexpr double cached_bytes = 25.9e6, rereading_share = 0.7, ragged_columns_loss = 0.669;

// The epilogue. Results are those of one thread, and the shares are those that no main loop hides.
constexpr double between_tiles_cycles = 307, cycles_per_strip = 104;
constexpr double cycles_per_instruction = 1.82, cycles_per_matrix_source = 3.95, source_cycles_per_strip = 1200;
constexpr double element_store_cycles = 23.2, realigned_store_cycles = 2.77, scattered_store_cycles = 3.23;
constexpr double row_end_cycles = 344, drain_cycles_per_byte = 0.0528;
constexpr double deferred_share = 0.552, pingpong_share = 0.518, last_tile_share = 0.411;

// The start, and the ways of sharing out work.
constexpr double pair_launch_us = 0.128, late_start_us = 0.4, crowding_loss = 0.03, residue_imbalance = 0.696;
constexpr double cluster_sum_us = 0.369, inbox_bytes_per_us = 0.0148e6;
constexpr double stream_us = 2.7, take_in_bytes_per_us = 0.0541e6;

// What one operand brings into a block in each step, in lines of 128 bytes.
struct Traffic {
  double lines, requests, zero_filled;
  double memory_bytes;  // for the whole product, with what short runs waste
};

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
  [[nodiscard]] bool is_wgrad() const { return g_.conv.on && g_.conv.pass == ConvPass::wgrad; }
  [[nodiscard]] int cluster_slices() const { return g_.inbox.exists() ? config_.split_k : 1; }
  [[nodiscard]] double taps() const { return g_.depth * g_.inputs.bytes() / 128.0; }

  [[nodiscard]] bool straddles(bool is_a) const {
    return is_a ? request_.forms.a.straddles && !repacks_.a : request_.forms.b.straddles && !repacks_.b;
  }

  // The share of an operand's lines that TMA must fill up with zeros. Its tiles have `side` of its `extent`.
  [[nodiscard]] double zero_filled_share(bool along_k, double extent, double side) const {
    const double line = g_.inputs.in_bytes(128);
    const auto share = [&](double length) { return std::fmod(length, line) == 0 ? 0 : 1 / std::ceil(length / line); };
    if (request_.conv) {
      const ConvShape& shape = request_.conv->shape;
      return unfolds(shape, spec_) ? 0
                                   : share(double(along_k || extent == load_.n ? tap_channels(shape) : shape.filters));
    }
    if (along_k) return share(load_.k);
    // In a single wave, the tile at the edge sets the time.
    const double edge = share(extent) * (load_.tiles <= width_ ? std::ceil(extent / side) : 1);
    return edge + (1 - load_.k / std::max(std::ceil(load_.k / line) * line, 1.0));
  }

  [[nodiscard]] Traffic traffic_of(bool is_a) const {
    const bool along_k = (is_a ? spec_.a_major() : spec_.b_major()) == arch::Major::k;
    const double extent = is_a ? load_.m : load_.n, side = is_a ? config_.tile.m : config_.tile.n;
    double lines = is_a && spec_.variant.ragged == Ragged::m ? side : extent / (is_a ? load_.down : load_.across);
    if (!is_a) lines *= is_wgrad() && g_.conv.reuses_taps ? 1.0 / reused_taps : taps();
    // Neighbouring blocks share their requests even without a cluster. Others may be in the other half of L2.
    const double readers = is_a ? load_.across : load_.down;
    const bool multicasts = (is_a ? config_.cluster.n : config_.cluster.m) > 1;
    const bool by_rows = is_walked_by_rows(i64(load_.m), i64(load_.n), request_.batches, i64(load_.across));
    const bool side_by_side = load_.down == 1 || (by_rows && load_.across > 1);
    const bool neighbours = g_.cluster_blocks() * cluster_slices() == 1 && readers > 1 && is_a == side_by_side;
    const double own = multicasts             ? multicast_share
                       : neighbours           ? neighbour_share
                       : cluster_slices() > 1 ? (g_.conv.on ? sliced_window_share : sliced_share)
                                              : 1;
    const double far =
        std::clamp(readers / (multicasts ? 2 : 1) - 1, 0.0, 1.0) * (neighbours ? far_neighbour_loss : far_loss);

    // A band of rows of tiles reads all of B, and each of its waves the band's part of A.
    const double bytes = is_a ? load_.a_bytes : load_.b_bytes, band = std::min<double>(load_.down, usual_band);
    const double kept = bytes / load_.batches * (is_a ? band / load_.down : 1);
    const double reads = is_a ? load_.across * band / width_ : load_.down / band;
    const double rereads = kept > cached_bytes && config_.split_k == 1 ? std::max(reads - 1, 0.0) * rereading_share : 0;
    const double run = along_k ? 128.0 * g_.stages : side * g_.inputs.bytes();
    const bool whole_lines = run >= (along_k ? load_.k : extent) * g_.inputs.bytes();
    const double waste = whole_lines ? 0 : short_run_bytes / run;
    return {lines, own * lines * (straddles(is_a) ? 1 + straddling_loss : 1),
            (multicasts ? 0.5 : 1) * lines * zero_filled_share(along_k, extent, side),
            bytes * (1 + rereads) * (1 + waste + far)};
  }

  // wgmma reads 64 rows of A and all of B at 128 bytes a cycle. A lone consumer cannot hide its promotion.
  [[nodiscard]] double multiply_cycles() const {
    const bool alone = g_.tile_warps == 4, turns = g_.inputs.bytes() == 4 && g_.a_major == arch::Major::mn;
    const double loss = (g_.cluster_blocks() > 1 ? pair_loss : 0) +
                        (turns ? turning_loss * (256.0 / std::max(g_.columns, 64) - 1) : 0) +
                        (g_.conv.reuses_taps ? reuse_multiply_loss * 128 / g_.columns : 0);
    return taps() * std::max({g_.rows * g_.columns / 32.0, g_.rows / 64.0 * (64 + g_.columns), shortest_step_cycles}) *
               (1 + loss) +
           (g_.promoted && alone ? g_.strip.slabs * g_.columns : 0);
  }

  // For each block.
  [[nodiscard]] double l2_us() const {
    const double us = 128 * (a_.requests + b_.requests) / l2_bytes_per_us;
    const bool in_step =
        g_.a_major == arch::Major::mn && config_.split_k > 1 && load_.tiles <= width_ && !g_.inbox.exists();
    if (in_step) return us / in_step_l2_gain;
    if (!g_.conv.on || is_wgrad()) return us;
    const double readers = g_.conv.residues ? 4 : std::min(load_.across, 4.0);
    const double own_lines = a_.requests / (straddles(true) ? 1 + straddling_loss : 1);
    return std::max(us, 128 * own_lines / std::pow(readers, sharing_exponent) / own_pixel_bytes_per_us);
  }

  [[nodiscard]] double step_us(double active) const {
    const double load_cycles = cycles_per_line * (a_.lines + b_.lines) * (is_wgrad() ? 1 + wgrad_load_loss : 1) +
                               cycles_per_zero_filled_line * (a_.zero_filled + b_.zero_filled);
    const double result_run = std::min<double>(config_.tile.n, load_.n) * size_of(spec_.output);
    double bytes = a_.memory_bytes + b_.memory_bytes +
                   load_.result_bytes * (1 + (load_.across > 1 ? short_run_bytes / result_run : 0));
    // All tiles of a slice run together, so the one with the most columns sets the time.
    if (is_wgrad() && load_.across > 1)
      bytes *= 1 + ragged_columns_loss * (load_.across * config_.tile.n / load_.n - 1);
    const double memory_us = bytes / load_.tiles / load_.steps / memory_rate(request_);
    return slowest({multiply_cycles() / cycles_per_us,
                    (load_cycles + load_latency_cycles / (g_.stages - 1)) / cycles_per_us, active * l2_us(),
                    active * memory_us / std::pow(active / width_, idle_exponent)});
  }

  // A block that fits beside the last kernel's can set itself up meanwhile.
  [[nodiscard]] double start_us() const {
    return (g_.cluster_blocks() > 1 ? pair_launch_us : 0) +
           (g_.shared_bytes > hopper_half_shared_bytes ? late_start_us : 0);
  }

  [[nodiscard]] double last_wave_us(double left_over) const {
    if (left_over == 0) return 0;
    const StreamShares shares =
        g_.stream_k ? stream_shares(spec_, request_.batches, request_.m, request_.n, request_.k, int(width_))
                    : StreamShares();
    if (shares.pieces() == 0) return load_.steps * step_us(left_over) * (g_.conv.residues ? 1 + residue_imbalance : 1);
    return load_.steps * shares.tiles / shares.workers.value * step_us(shares.workers.value * g_.cluster_blocks()) +
           stream_us + 4.0 * g_.rows * g_.columns * (shares.squares - 1) / take_in_bytes_per_us;
  }

  // Blocks queue for the few cache lines of a small B, if their requests for them cannot be merged.
  [[nodiscard]] double contention_us() const {
    const bool ragged_lines = straddles(false) || b_.zero_filled > 0;
    return ragged_lines && request_.batches == 1 ? load_.down / config_.cluster.m * queueing_cycles / cycles_per_us : 0;
  }

  [[nodiscard]] double cluster_split_us() const {
    const double slices = cluster_slices();
    if (slices == 1) return 0;
    // Two blocks that fit one multiprocessor may have to share it.
    const bool may_crowd = g_.shared_bytes <= hopper_half_shared_bytes;
    const double crowding = may_crowd ? crowding_loss * std::pow(std::min(load_.tiles / width_, 1.0), 8) : 0;
    return cluster_sum_us + crowding * load_.steps * step_us(load_.tiles) +
           4.0 * g_.rows * g_.columns * (slices - 1) / slices / inbox_bytes_per_us;
  }

  // For one result of a thread.
  [[nodiscard]] double store_cycles() const {
    const StripShape& strip = g_.strip;
    if (strip.scattered) return scattered_store_cycles;
    if (strip.aligned) return 0;
    if (!strip.realigns()) return element_store_cycles;
    return realigned_store_cycles + row_end_cycles / (strip.has_seams() ? strip.columns : strip.width());
  }

  [[nodiscard]] double epilogues_us(double waves, double tile_us) const {
    const StripShape& strip = g_.strip;
    const double columns = std::min<double>(swaps_operands(spec_) ? load_.m : load_.n, strip.columns);
    const double strips = strip.slabs * std::ceil(columns / strip.width()), results = strips * strip.width() / 2;
    const double sharers = g_.tile_warps / 4.0;
    double fused = spec_.leaves_sums() ? 0 : results * request_.instructions * cycles_per_instruction * sharers;
    if (!spec_.leaves_sums() && request_.source_bytes != 0) {
      const bool held = g_.spare_registers && strip.reads_pieces() && strip.layout == Layout::row_major;
      fused += held ? 0 : results * cycles_per_matrix_source + strips * source_cycles_per_strip;
    }
    const double storing = results * store_cycles() * sharers + strips * cycles_per_strip;
    // Ping-pong hides an epilogue behind the other consumer's main loop, as far as that reaches.
    const double tile_cycles = tile_us * cycles_per_us, whole = between_tiles_cycles + fused + storing;
    const double between = g_.pingpong       ? std::max(whole * pingpong_share, (whole - tile_cycles) / 2)
                           : g_.defer_stores ? whole - std::min(storing * (1 - deferred_share), tile_cycles)
                                             : whole;
    const double last = last_tile_share * (fused + storing) +
                        drain_cycles_per_byte * results * 32 * g_.tile_warps * size_of(strip.type) / cluster_slices();
    return ((waves - 1) * between + last) / cycles_per_us;
  }

  const Request& request_;
  const Config& config_;
  const KernelSpec& spec_;
  const Geometry& g_;
  const Load& load_;
  double width_ = blocks_at_once(std::max(cluster_slices(), g_.cluster_blocks()), request_.hardware.multiprocessors);
  Repacking repacks_ = request_.conv ? Repacking{} : repacking_for(kernel_for(spec_), request_.forms);
  Traffic a_ = traffic_of(true), b_ = traffic_of(false);
};

}  // namespace

double warp_specialized_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load) {
  return HopperCost(request, spec, g, load).total_us();
}

}  // namespace estoc::detail

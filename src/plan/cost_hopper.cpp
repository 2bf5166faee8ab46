// The time of Hopper's kernel. A step of K takes as long as the slowest of what it needs: the tensor cores, TMA, L2 and
// memory. Tiles run in waves.
#include <estoc/op/grids.hpp>

#include "plan/cost_terms.hpp"

namespace estoc::detail {
namespace {

class HopperCost {
 public:
  HopperCost(const Request& request, const KernelSpec& spec, const Geometry& g, const TiledProblem& tiled)
      : request_(request), config_(spec.config), spec_(spec), g_(g), tiled_(tiled) {}

  [[nodiscard]] double total_us() const {
    const double full_waves = std::floor(tiled_.tiles / wave_), left_over = tiled_.tiles - full_waves * wave_;
    const double tile_us = tiled_.steps * step_us(std::min(tiled_.tiles, wave_));
    return start_us() + full_waves * tile_us + last_wave_us(left_over) + cluster_split_us() + contention_us() +
           epilogues_us(std::ceil(tiled_.tiles / wave_), tile_us);
  }

 private:
  // An operand as the kernel sees it.
  struct Operand {
    bool is_a, k_major, multicasts;
    int pitch_alignment;  // 128 unless its rows cross cache lines
    double extent, tile, tiles, readers, bytes;

    [[nodiscard]] bool misaligned() const { return pitch_alignment < 128; }
    [[nodiscard]] bool splits_sectors() const { return pitch_alignment < 32; }
  };

  [[nodiscard]] Operand operand_of(bool is_a) const {
    const bool k_major = (is_a ? spec_.a_major() : spec_.b_major()) == arch::Major::k;
    const MatrixForm& form = is_a ? request_.forms.a : request_.forms.b;
    int pitch_alignment = form.straddles ? form.pitch_alignment : 128;
    if (is_a ? repacks_.a : repacks_.b) {
      const bool copy_is_k_major = (is_a ? kernel_.a_major() : kernel_.b_major()) == arch::Major::k;
      const i64 length = copy_is_k_major ? request_.k : is_a ? request_.m : request_.n;
      const i64 pitch = padded_length(length, kernel_) * g_.inputs.bytes();
      pitch_alignment = pitch <= 128 ? 128 : power_of_two_in(int(pitch % 128) + 128, 128);
    }
    if (is_a)
      return {true,           k_major,        config_.cluster.n > 1, pitch_alignment, tiled_.m, double(config_.tile.m),
              tiled_.tiles_m, tiled_.tiles_n, tiled_.a_bytes};
    return {false,          k_major,        config_.cluster.m > 1, pitch_alignment, tiled_.n, double(config_.tile.n),
            tiled_.tiles_n, tiled_.tiles_m, tiled_.b_bytes};
  }

  [[nodiscard]] bool is_wgrad() const { return g_.conv.on && g_.conv.pass == ConvPass::wgrad; }
  [[nodiscard]] int cluster_slices() const { return g_.reduce_buffer.exists() ? config_.split_k : 1; }
  [[nodiscard]] double taps() const { return g_.depth * g_.inputs.bytes() / 128.0; }
  // Such a block can run its prologue beside the previous kernel's block, but two may also land on one SM.
  [[nodiscard]] bool fits_twice() const { return g_.shared_bytes <= hopper_half_shared_bytes; }
  [[nodiscard]] bool shares_tpcs(double blocks) const { return 2 * blocks > request_.hardware.multiprocessors; }
  // The tiles of a wgrad's slice move through K together, so L2 merges their loads.
  [[nodiscard]] bool runs_in_lockstep() const {
    return g_.a_major == arch::Major::mn && config_.split_k > 1 && !g_.reduce_buffer.exists();
  }

  // The share of an operand's TMA rows that are partly filled with zeros.
  [[nodiscard]] double zero_filled_share(const Operand& operand) const {
    const double row = g_.inputs.in_bytes(128);
    const auto share = [&](double length) { return std::fmod(length, row) == 0 ? 0 : 1 / std::ceil(length / row); };
    if (request_.conv) {
      const ConvShape& shape = request_.conv->shape;
      if (unfolds(shape, spec_)) return 0;
      const bool is_im2col = operand.k_major || (is_wgrad() && !operand.is_a);
      if (is_im2col) return c_.im2col_zero_fill_factor * share(double(tap_channels(shape)));
    }
    if (operand.k_major) return share(tiled_.k);
    // In a single wave, the tile at the edge sets the time.
    const double edge = share(operand.extent) * (tiled_.tiles <= wave_ ? std::ceil(operand.extent / operand.tile) : 1);
    return (operand.extent < row ? c_.narrow_zero_fill_factor : c_.edge_zero_fill_factor) * edge +
           (1 - tiled_.k / std::max(std::ceil(tiled_.k / row) * row, 1.0));
  }

  [[nodiscard]] double tma_rows_of(const Operand& operand) const {
    // An MN-major box has all its rows, however few of their elements exist.
    const double row = operand.k_major ? 1 : g_.inputs.in_bytes(128);
    const double rows = std::ceil(operand.extent / row) * row / operand.tiles;
    if (operand.is_a) return spec_.variant.ragged == Ragged::m ? operand.tile : rows;
    return rows * (is_wgrad() && g_.conv.reuses_taps ? 1.0 / reused_taps : taps());
  }

  [[nodiscard]] double tma_cycles_of(const Operand& operand) const {
    const double rows = tma_rows_of(operand);
    const double misalignment = operand.splits_sectors() ? c_.split_sector_row_cycles
                                : operand.misaligned()   ? c_.misaligned_row_cycles
                                                         : 0;
    const double each = c_.tma_row_cycles * (operand.k_major ? 1 : c_.mn_major_row_factor) +
                        misalignment * (operand.k_major ? 1 : c_.mn_major_misaligned_factor) +
                        c_.zero_fill_row_cycles * zero_filled_share(operand);
    return rows * each * (operand.multicasts ? c_.multicast_row_factor : 1) +
           c_.out_of_bounds_row_cycles * std::max(operand.tile - rows, 0.0);
  }

  [[nodiscard]] double l2_rows_of(const Operand& operand) const {
    if (operand.multicasts || (runs_in_lockstep() && tiled_.tiles <= wave_)) return 0;
    const double splitting = cluster_slices() == 1 ? 1
                             : g_.conv.on          ? c_.im2col_cluster_split_l2_factor
                                                   : c_.cluster_split_l2_factor;
    return tma_rows_of(operand) * splitting * (g_.stream_k ? c_.stream_k_l2_factor : 1) *
           (operand.misaligned() ? 1 + c_.misaligned_l2_loss : 1) *
           (operand.splits_sectors() ? 1 + c_.split_sector_l2_loss : 1);
  }

  // A wave reads its pixels once for each tap, and L2 holds only so many.
  [[nodiscard]] double im2col_rereads(const Operand& operand) const {
    if (!operand.is_a || !g_.conv.on || is_wgrad() || unfolds(request_.conv->shape, spec_)) return 0;
    const ConvShape& shape = request_.conv->shape;
    const double in_use = operand.bytes * std::min(1.0, wave_ / tiled_.tiles) / config_.split_k;
    const double passes = double(shape.taps()) / taps() / double(shape.h.stride * shape.w.stride);
    return std::max(passes - 1, 0.0) *
           std::clamp((in_use / c_.im2col_cached_bytes - 1) * c_.im2col_miss_fraction, 0.0, 1.0);
  }

  [[nodiscard]] double memory_bytes_of(const Operand& operand) const {
    // Neighbouring blocks share their requests even without a cluster. Others may be on the other L2 partition.
    const bool by_rows = is_walked_by_rows(i64(tiled_.m), i64(tiled_.n), request_.batches, i64(tiled_.tiles_n));
    const bool side_by_side = tiled_.tiles_m == 1 || (by_rows && tiled_.tiles_n > 1);
    const bool neighbours = g_.cluster_blocks() * cluster_slices() == 1 && operand.is_a == side_by_side;
    const double others = std::clamp(operand.readers / (operand.multicasts ? 2 : 1) - 1, 0.0, 1.0);
    const double far =
        tiled_.batches > 1 || runs_in_lockstep() ? 0 : others * (neighbours ? c_.adjacent_far_l2_loss : c_.far_l2_loss);
    const double run = operand.k_major ? 128.0 * g_.stages : operand.tile * g_.inputs.bytes();
    const bool contiguous = run >= (operand.k_major ? tiled_.k : operand.extent) * g_.inputs.bytes();
    const double waste =
        contiguous ? 0 : (c_.run_overhead_bytes + (operand.misaligned() ? c_.misaligned_run_overhead_bytes : 0)) / run;
    return operand.bytes * (1 + im2col_rereads(operand)) * (1 + waste + far);
  }

  [[nodiscard]] double memory_bytes() const {
    const double result_run = std::min<double>(config_.tile.n, tiled_.n) * size_of(spec_.output);
    const double lost =
        c_.run_overhead_bytes + (request_.forms.d.pitch_alignment < 32 ? c_.split_sector_store_overhead_bytes : 0);
    const double bytes = memory_bytes_of(a_) + memory_bytes_of(b_) +
                         tiled_.result_bytes * (1 + (tiled_.tiles_n > 1 ? lost / result_run : 0));
    // All tiles of a slice run together, so the one with the most columns sets the time.
    const double overhang = is_wgrad() && tiled_.tiles_n > 1 ? tiled_.tiles_n * config_.tile.n / tiled_.n - 1 : 0;
    const double partial_sum_bytes =
        spec_.leaves_sums() ? 4 * tiled_.batches * tiled_.m * tiled_.n * config_.split_k : 0;
    return bytes * (1 + c_.wgrad_overhang_loss * overhang) * bytes / (bytes + c_.overlapped_bytes) +
           c_.evicted_partial_sums_fraction * partial_sum_bytes;
  }

  // wgmma reads 64 rows of A and all of B at 128 bytes a cycle. A lone consumer cannot hide its promotion.
  [[nodiscard]] double multiply_cycles() const {
    const bool alone = g_.tile_warps == 4, transposes = g_.inputs.bytes() == 4 && g_.a_major == arch::Major::mn;
    const double loss = (g_.cluster_blocks() > 1 ? c_.multicast_mma_loss : 0) +
                        (g_.subtile.slabs > 2 ? c_.tall_tile_mma_loss : 0) +
                        (g_.promoted && g_.subtile.slabs > 1 ? c_.promotion_mma_loss : 0) +
                        (g_.stream_k ? c_.stream_k_mma_loss : 0) + (spec_.leaves_sums() ? c_.split_k_mma_loss : 0) +
                        (transposes ? c_.tf32_transpose_loss * (256.0 / std::max(g_.columns, 64) - 1) : 0) +
                        (g_.conv.reuses_taps ? c_.tap_reuse_mma_loss * 128 / g_.columns : 0);
    const double multiply_adds = double(g_.rows) * g_.columns * g_.inputs.in_bytes(128);
    const double rate = request_.hardware.model->tensor.of(g_.inputs.multiplied(g_.inputs.a));
    return taps() * std::max({multiply_adds / rate, g_.rows / 64.0 * (64 + g_.columns), c_.shortest_step_cycles}) *
               (1 + loss) +
           (g_.promoted && alone ? g_.subtile.slabs * g_.columns : 0);
  }

  // Of one step, for each active block. Multicast and lockstep blocks ask too little of L2 to count.
  [[nodiscard]] double l2_us() const {
    const double us = 128 * (l2_rows_of(a_) + l2_rows_of(b_)) / c_.l2_bytes_per_us;
    if (!g_.conv.on || is_wgrad()) return us;
    const double readers = g_.conv.stride_phases ? 4 : std::min(tiled_.tiles_n, 4.0);
    const double own_rows = tma_rows_of(a_) * (cluster_slices() > 1 ? c_.im2col_cluster_split_l2_factor : 1);
    return std::max(us, 128 * own_rows / std::pow(readers, c_.im2col_sharing_exponent) / c_.im2col_l2_bytes_per_us);
  }

  // Nothing hides the first step's multiplies. Slices that run in lockstep wait for the previous kernel to end.
  [[nodiscard]] double start_us() const {
    return (fits_twice() ? 0 : c_.late_prologue_us) + c_.first_step_factor * multiply_cycles() / cycles_per_us_ +
           (runs_in_lockstep() && tiled_.tiles > config_.split_k ? c_.lockstep_start_us : 0);
  }

  [[nodiscard]] double step_us(double active) const {
    const double idle = 1 - active / request_.hardware.multiprocessors;
    const double sm_sharing = !fits_twice()          ? 0
                              : cluster_slices() > 1 ? c_.cluster_split_shared_sm_loss
                                                     : c_.shared_sm_loss;
    const double clock = cycles_per_us_ * (1 + c_.idle_clock_gain * idle) / (1 + sm_sharing) /
                         (cluster_slices() > 4 ? 1 + c_.large_cluster_loss : 1);
    const double tpc_loss =
        (shares_tpcs(active) ? c_.shared_tpc_loss + (g_.conv.on ? c_.im2col_shared_tpc_loss : 0) : 0) +
        (cluster_slices() > 1 ? c_.cluster_split_load_loss : 0);
    const double load_cycles = tma_cycles_ * (1 + tpc_loss) + c_.tma_latency_cycles / (g_.stages - 1);
    const double memory_us = memory_bytes_ / tiled_.tiles / tiled_.steps / request_.hardware.sustained_bytes_per_us();
    return slowest({multiply_cycles() / clock, load_cycles / clock, active * l2_us(),
                    active * memory_us / std::pow(active / wave_, c_.active_sm_exponent)});
  }

  [[nodiscard]] double last_wave_us(double left_over) const {
    if (left_over == 0) return 0;
    const StreamKPartition partition =
        g_.stream_k ? stream_k_partition(spec_, request_.batches, request_.m, request_.n, request_.k, int(wave_))
                    : StreamKPartition();
    if (partition.partial_tiles() == 0)
      return tiled_.steps * step_us(left_over) * (g_.conv.stride_phases ? 1 + c_.stride_phase_imbalance : 1);
    return tiled_.steps * partition.tiles / partition.workers.value *
               step_us(partition.workers.value * g_.cluster_blocks()) +
           c_.stream_k_fixup_us + 4.0 * g_.rows * g_.columns * (partition.squares - 1) / c_.stream_k_fixup_bytes_per_us;
  }

  // Blocks queue for the few cache lines of a small B, if their requests for them cannot be merged.
  [[nodiscard]] double contention_us() const {
    const bool unmerged = b_.misaligned() || zero_filled_share(b_) > 0;
    return unmerged && request_.batches == 1
               ? tiled_.tiles_m / config_.cluster.m * c_.tma_contention_cycles / cycles_per_us_
               : 0;
  }

  [[nodiscard]] double cluster_split_us() const {
    const double slices = cluster_slices();
    if (slices == 1) return 0;
    return c_.cluster_reduce_us_per_slice * slices +
           4.0 * g_.rows * g_.columns * (slices - 1) / slices / c_.cluster_reduce_bytes_per_us;
  }

  // For one element of a thread.
  [[nodiscard]] double store_cycles() const {
    const SubtileShape& subtile = g_.subtile;
    if (subtile.scattered) return c_.scattered_store_cycles;
    if (subtile.aligned) return 0;
    if (!subtile.realigns()) return c_.scalar_store_cycles;
    return subtile.width() < 64 ? c_.narrow_realigned_store_cycles : c_.realigned_store_cycles;
  }

  [[nodiscard]] double epilogues_us(double waves, double tile_us) const {
    const SubtileShape& subtile = g_.subtile;
    const double columns = std::min<double>(swaps_operands(spec_) ? tiled_.m : tiled_.n, subtile.columns);
    const double subtiles = subtile.slabs * std::ceil(columns / subtile.width()),
                 elements = subtiles * subtile.width() / 2;
    const double warpgroups = g_.tile_warps / 4.0;
    double fused = 0;
    if (!spec_.leaves_sums()) {
      const bool held = g_.spare_registers && subtile.reads_vectors() && subtile.layout == Layout::row_major;
      fused = elements * request_.instructions * c_.epilogue_instruction_cycles * warpgroups *
                  (g_.accumulators > 160 ? 1 + c_.register_pressure_loss : 1) +
              (request_.source_bytes != 0 && !held ? subtiles * c_.source_subtile_cycles : 0);
    }
    const double storing = elements * store_cycles() * warpgroups + subtiles * c_.subtile_cycles;
    const double whole = c_.tile_switch_cycles + fused + storing;
    const double pingpong_left = tiled_.steps <= g_.stages ? c_.short_pingpong_exposed : c_.pingpong_exposed;
    const double between = g_.pingpong ? whole * pingpong_left
                           : g_.defer_stores
                               ? whole - std::min(storing * (1 - c_.deferred_store_exposed), tile_us * cycles_per_us_)
                               : whole;
    const double last_bytes = elements * 32 * g_.tile_warps * size_of(subtile.type) / cluster_slices();
    const double last =
        c_.last_epilogue_exposed * (fused + storing) +
        c_.drain_cycles_per_byte * last_bytes * (shares_tpcs(tiled_.tiles) ? 1 + c_.shared_tpc_drain_loss : 1);
    return ((waves - 1) * between + last) / cycles_per_us_;
  }

  const Request& request_;
  const Config& config_;
  const KernelSpec& spec_;
  const Geometry& g_;
  const TiledProblem& tiled_;
  const CostCoefficients& c_ = *request_.hardware.coefficients;
  double cycles_per_us_ = request_.hardware.cycles_per_us();
  double wave_ = blocks_at_once(std::max(cluster_slices(), g_.cluster_blocks()), request_.hardware.multiprocessors);
  KernelSpec kernel_ = kernel_for(spec_);
  Repacking repacks_ = request_.conv ? Repacking{} : repacking_for(kernel_, request_.forms);
  Operand a_ = operand_of(true), b_ = operand_of(false);
  double tma_cycles_ = tma_cycles_of(a_) + tma_cycles_of(b_) + (g_.cluster_blocks() > 1 ? c_.multicast_step_cycles : 0);
  double memory_bytes_ = memory_bytes();
};

}  // namespace

double warp_specialized_us(const Request& request, const KernelSpec& spec, const Geometry& g,
                           const TiledProblem& tiled) {
  return HopperCost(request, spec, g, tiled).total_us();
}

}  // namespace estoc::detail

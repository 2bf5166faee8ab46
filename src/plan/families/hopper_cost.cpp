// The cost of the Hopper family.
#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

// A step of K takes as long as the slowest of what it needs: the tensor cores, TMA, L2 and memory. Tiles run in waves.
class HopperCost {
 public:
  HopperCost(const Request& request, const LaunchPlan& plan, const Workload& work)
      : signature_(request.signature), hardware_(request.hardware), plan_(plan), work_(work) {}

  [[nodiscard]] double total_us() const {
    const double full_waves = std::floor(work_.tiles / wave_), left_over = work_.tiles - full_waves * wave_;
    const double tile_us = work_.steps * step_us(std::min(work_.tiles, wave_));
    return start_us() + full_waves * tile_us + last_wave_us(left_over) + cluster_split_us() + contention_us() +
           strided_stores_us() + decoded_tiles_us() + epilogues_us(std::ceil(work_.tiles / wave_), tile_us);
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
    const bool k_major = plan_.operand_spec(is_a ? 0 : 1).major == arch::Major::k;
    const LayoutInfo& array = is_a ? signature_.a : signature_.b;
    int pitch_alignment = array.misaligned_rows ? array.pitch_alignment : 128;
    if (const std::optional<OperandCopy>& copy = plan_.copies[is_a ? 0 : 1]; copy && !kernel_.conv.exists) {
      const i64 pitch = copy->pitch * plan_.operand_spec(is_a ? 0 : 1).bytes();
      pitch_alignment = pitch <= 128 ? 128 : power_of_two_in(int(pitch % 128) + 128, 128);
    }
    if (is_a)
      return {true,          k_major,       config_.cluster.n > 1, pitch_alignment, work_.m, double(config_.tile.m),
              work_.tiles_m, work_.tiles_n, work_.a_bytes};
    return {false,         k_major,       config_.cluster.m > 1, pitch_alignment, work_.n, double(config_.tile.n),
            work_.tiles_n, work_.tiles_m, work_.b_bytes};
  }

  [[nodiscard]] bool is_wgrad() const { return kernel_.conv.exists && kernel_.conv.pass == ConvPass::wgrad; }
  [[nodiscard]] bool has_long_stages() const { return kernel_.decodes() || kernel_.is_sparse(); }
  [[nodiscard]] bool is_stream_k() const { return kernel_.scheduler == SchedulerKind::stream_k; }
  [[nodiscard]] int cluster_slices() const { return layout_.reduce_buffer.exists() ? config_.split_k : 1; }
  [[nodiscard]] double taps() const { return kernel_.taps_along_k(); }
  // Below 1 where the rows of a stage are shorter than 128 bytes.
  [[nodiscard]] double row_share() const { return kernel_.tile.k * kernel_.a.bytes() / 128.0 / taps(); }
  // Such a block can run its prologue beside the previous kernel's block.
  [[nodiscard]] bool fits_twice() const { return layout_.shared_bytes <= hopper_half_shared_bytes; }
  // The tiles of a wgrad's slice move through K together, so L2 merges their loads.
  [[nodiscard]] bool runs_in_lockstep() const {
    return HopperRules::is_like_wgrad(kernel_) && config_.split_k > 1 && !layout_.reduce_buffer.exists();
  }

  // Roughly, of the pixels in all of an operand's windows.
  [[nodiscard]] double padding_share(const Operand& operand) const {
    if (!kernel_.conv.exists || operand.is_a == is_wgrad()) return 0;
    double inside = 1;
    for (const ConvAxis& axis : plan_.tiled.conv->loaded.axes()) {
      const auto padding = double(axis.padding);
      inside *= std::max(1 - padding * (padding + 1) / double(axis.span() * std::max(axis.size, 1LL)), 0.0);
    }
    return 1 - inside;
  }

  // The share of an operand's TMA rows that are partly filled with zeros.
  [[nodiscard]] double zero_filled_share(const Operand& operand) const {
    if (has_long_stages()) return 0;
    const double row = kernel_.conv.exists ? kernel_.a.elements_in(128) : kernel_.tile.k;
    const auto share = [&](double length) { return std::fmod(length, row) == 0 ? 0 : 1 / std::ceil(length / row); };
    if (plan_.tiled.conv) {
      const auto channels = double(plan_.tiled.conv->loaded.tap_channels());
      if (plan_.tiled.conv->unfolding.exists() || (is_wgrad() && channels < row)) return 0;
      const bool is_im2col = is_wgrad() ? !operand.is_a && !operand.k_major : operand.k_major;
      if (is_im2col) return c_.im2col_zero_fill_factor * share(channels / row_share());
    }
    if (operand.k_major) return share(work_.k);
    // In a single wave, the tile at the edge sets the time.
    const double edge = share(operand.extent) * (work_.tiles <= wave_ ? std::ceil(operand.extent / operand.tile) : 1);
    return (operand.extent < row ? 1 : c_.edge_zero_fill_factor) * edge +
           (1 - work_.k / std::max(std::ceil(work_.k / row) * row, 1.0));
  }

  [[nodiscard]] double tma_rows_of(const Operand& operand) const {
    if (has_long_stages()) {
      const double rows = operand.is_a && traits_.ragged == Ragged::m ? operand.tile : operand.extent / operand.tiles;
      return c_.decoded_tma_factor * rows * kernel_.tile.k *
             plan_.operand_spec(operand.is_a ? 0 : 1).bytes_per_element() / 128;
    }
    // An MN-major box has all its rows, however few of their elements exist.
    const double row = operand.k_major ? 1 : kernel_.a.elements_in(128);
    const double rows = std::ceil(operand.extent / row) * row / operand.tiles;
    if (operand.is_a) return traits_.ragged == Ragged::m ? operand.tile : rows;
    if (is_wgrad() && kernel_.conv.reuses_taps) return kernel_.tile.k;
    return rows * taps() * (operand.k_major ? 1 : row_share());
  }

  // A group's tile is loaded whole, so TMA fills its rows past the end of A with zeros.
  [[nodiscard]] double empty_rows_of(const Operand& operand) const {
    if (!operand.is_a || traits_.ragged != Ragged::m) return 0;
    const auto rows = double(plan_.tiled.extents.m);
    // In a single wave, the last group's tile sets the time.
    if (work_.tiles <= wave_) return std::max(operand.tile - work_.m, 0.0);
    return rows < operand.tile ? operand.tile - rows / 2 : operand.tile * operand.tile / (2 * rows);
  }

  // Such as a few tokens: all blocks ask for the same rows at the same time, and the requests are merged.
  [[nodiscard]] bool is_read_by_all(const Operand& operand) const {
    return operand.tiles == 1 && work_.is_one_matrix && !kernel_.conv.exists && !has_long_stages();
  }

  [[nodiscard]] double tma_cycles_of(const Operand& operand) const {
    const double misalignment = operand.splits_sectors() ? c_.split_sector_row_cycles
                                : operand.misaligned()   ? c_.misaligned_row_cycles
                                                         : 0;
    const double each = c_.tma_row_cycles * (operand.k_major ? 1 : c_.mn_major_row_factor) +
                        c_.im2col_padding_cycles * padding_share(operand) +
                        misalignment * (operand.k_major ? 1 : c_.mn_major_misaligned_factor) +
                        c_.zero_fill_row_cycles * zero_filled_share(operand);
    return empty_rows_of(operand) * c_.empty_row_cycles +
           tma_rows_of(operand) * each * (operand.multicasts ? c_.multicast_row_factor : 1);
  }

  [[nodiscard]] double l2_rows_of(const Operand& operand) const {
    if (operand.multicasts || (runs_in_lockstep() && work_.tiles <= wave_)) return 0;
    const double splitting = cluster_slices() == 1 ? 1
                             : kernel_.conv.exists ? c_.im2col_cluster_split_l2_factor
                                                   : c_.cluster_split_l2_factor;
    return tma_rows_of(operand) * splitting * (is_read_by_all(operand) ? c_.common_row_l2_factor : 1) *
           (is_stream_k() ? c_.stream_k_l2_factor : 1) * (operand.splits_sectors() ? 1 + c_.split_sector_l2_loss : 1);
  }

  // A wave reads its pixels once for each tap, and L2 holds only so many.
  [[nodiscard]] double im2col_rereads(const Operand& operand) const {
    if (!operand.is_a || !kernel_.conv.exists || is_wgrad() || plan_.tiled.conv->unfolding.exists()) return 0;
    const ConvShape& shape = plan_.tiled.conv->shape;
    const double in_use = operand.bytes * std::min(1.0, wave_ / work_.tiles) / config_.split_k;
    const double passes = double(shape.taps()) / taps() / double(shape.strides());
    return std::max(passes - 1, 0.0) *
           std::clamp((in_use / c_.im2col_cached_bytes - 1) * c_.im2col_miss_fraction, 0.0, 1.0);
  }

  // A partly empty tile loads less. So it runs ahead of its slice's other tiles, and L2 evicts the rows they share.
  [[nodiscard]] double lockstep_rereads(const Operand& operand) const {
    const Operand& other = operand.is_a ? b_ : a_;
    const double empty_share = other.tiles - other.extent / other.tile;
    return std::min(c_.lockstep_drift_loss * empty_share * (a_.bytes + b_.bytes) / 1e9, 1.0);
  }

  [[nodiscard]] double memory_bytes_of(const Operand& operand) const {
    // Neighbouring blocks share their requests even without a cluster. Others may be on the other L2 partition.
    const bool by_rows =
        rasterizes_by_rows(i64(work_.m), i64(work_.n), work_.is_one_matrix ? 1 : 2, i64(work_.tiles_n));
    const bool side_by_side = work_.tiles_m == 1 || (by_rows && work_.tiles_n > 1);
    const bool neighbours = plan_.tiled.cluster_blocks() * cluster_slices() == 1 && operand.is_a == side_by_side;
    const double others = std::clamp(operand.readers / (operand.multicasts ? 2 : 1) - 1, 0.0, 1.0);
    const double far = neighbours ? c_.adjacent_far_l2_loss : c_.far_l2_loss;
    const double rereads = work_.batches > 1 ? 0 : runs_in_lockstep() ? lockstep_rereads(operand) : far;
    return operand.bytes * (1 + im2col_rereads(operand)) * (1 + others * rereads);
  }

  // The more of the result that the blocks have prefetched for their reducing stores, the more L2 evicts too early.
  [[nodiscard]] double reducing_store_bytes() const {
    if (!layout_.subtile.accumulates) return 0;
    const double tile_bytes = 4.0 * kernel_.tile.m * kernel_.tile.n;
    const double tiles = !layout_.pingpong ? wave_ : is_long_main_loop(int(work_.steps)) ? 0 : 2 * wave_;
    const double evicted = std::min(work_.tiles, tiles) * tile_bytes / double(hardware_.limits().l2_bytes);
    return work_.tiles / cluster_slices() * tile_bytes *
           (c_.result_eviction_loss * evicted + (layout_.subtile.contiguous_extent() < 32 ? c_.narrow_reduce_loss : 0));
  }

  // With two consumers, one decodes while the other's wgmmas run.
  [[nodiscard]] double decode_and_multiply_cycles() const {
    const double elements = double(kernel_.tile.m) * kernel_.tile.k, wgmmas = elements / (64 * 16);
    const double rate = hardware_.model->tensor.of(kernel_.a.multiplied);
    const double multiplying =
        std::max(elements * kernel_.tile.n / rate,
                 wgmmas * (layout_.uses_mma_sync ? c_.narrow_mma_sync_cycles : c_.narrow_wgmma_cycles));
    const double decoding = (elements * decode_cycles_per_element(kernel_, c_) + c_.decoded_step_cycles) *
                            (layout_.tile_warps == 4 ? 1 + c_.lone_decoder_loss : 1);
    return std::max(multiplying, decoding) +
           c_.decode_exposed * decoding * std::min(1.0, multiplying / decoding) *
               std::pow(std::min(1.0, decoding / multiplying), c_.decode_exposed_exponent);
  }

  // The consumers decode nothing while they find a tile and store it.
  [[nodiscard]] double decoded_tiles_us() const {
    if (!kernel_.decodes()) return 0;
    const double cycles = kernel_.has_grouped_tiles() ? c_.decoded_group_tile_cycles : c_.decoded_tile_cycles;
    return std::ceil(work_.tiles / wave_) * cycles / cycles_per_us_ +
           (cluster_slices() - 1) * c_.decoded_cluster_slice_us;
  }

  // A sparse wgmma reads B for as long as it multiplies, and A besides. So TMA's writes find no idle cycles.
  // Where two consumers take turns, each one's wgmmas hide the other's promotion.
  [[nodiscard]] double sparse_multiply_cycles() const {
    const double wgmmas = kernel_.tile.m / 64.0 * kernel_.tile.k / kernel_.a.elements_in(64);
    return wgmmas * (kernel_.tile.n / 2.0 + 16) + c_.sparse_write_exposed * layout_.stage_bytes / 128 +
           (layout_.takes_turns ? 0 : promotion_cycles());
  }

  // wgmma reads 64 rows of A and all of B at 128 bytes a cycle.
  [[nodiscard]] double multiply_cycles() const {
    if (kernel_.decodes()) return decode_and_multiply_cycles();
    if (kernel_.is_sparse()) return sparse_multiply_cycles();
    const bool transposes = kernel_.a.transform == OperandTransform::transpose;
    const double loss = (plan_.tiled.cluster_blocks() > 1 && !layout_.promoted ? c_.multicast_mma_loss : 0) +
                        (is_stream_k() ? c_.stream_k_mma_loss : 0) +
                        (transposes ? c_.tf32_transpose_loss * (256.0 / std::max(kernel_.tile.n, 64) - 1) : 0) +
                        (kernel_.conv.reuses_taps ? c_.tap_reuse_mma_loss * 128 / kernel_.tile.n : 0);
    const double multiply_adds = double(kernel_.tile.m) * kernel_.tile.n * kernel_.a.elements_in(128);
    const double rate = hardware_.model->tensor.of(kernel_.a.multiplied);
    const double reading = kernel_.tile.m / 64.0 * (64 + kernel_.tile.n);
    const double sustained =
        work_.tiles > wave_ && !kernel_.conv.exists ? std::min(work_.tiles / wave_ * work_.steps / 256, 1.0) : 0;
    const double multiplying =
        std::max(multiply_adds / rate, reading) + c_.sustained_read_exposed * sustained * reading;
    return taps() * std::max(row_share() * multiplying, c_.shortest_step_cycles) * (1 + loss) + promotion_cycles();
  }

  // Promotion takes cycles from the tensor cores, and more so where no other consumer keeps them busy.
  [[nodiscard]] double promotion_cycles() const {
    if (!layout_.promoted) return 0;
    const double additions = kernel_.tile.m * kernel_.tile.n / 128.0;
    return additions * (layout_.tile_warps == 4 ? c_.lone_promotion_cycles : c_.promotion_cycles) +
           (kernel_.has_scales() ? c_.block_scale_step_cycles : 0);
  }

  // Of one step, for each active block. Multicast and lockstep blocks ask too little of L2 to count.
  [[nodiscard]] double l2_us() const {
    const double us = 128 * (l2_rows_of(a_) + l2_rows_of(b_)) / c_.l2_bytes_per_us;
    if (!kernel_.conv.exists || is_wgrad()) return us;
    const double readers = kernel_.conv.stride_phases ? 4 : std::min(work_.tiles_n, 4.0);
    const double own_rows = tma_rows_of(a_) * (cluster_slices() > 1 ? c_.im2col_cluster_split_l2_factor : 1);
    // L2's bandwidth grows with its size.
    const double rate = c_.im2col_l2_bytes_per_us * hardware_.model->l2_mib / 50;
    return std::max(us, 128 * row_share() * own_rows / std::pow(readers, c_.im2col_sharing_exponent) / rate);
  }

  // Nothing hides the first step's multiplies. Slices that run in lockstep wait for the previous kernel to end.
  [[nodiscard]] double start_us() const {
    return (fits_twice() ? 0 : c_.late_prologue_us) + multiply_cycles() / cycles_per_us_ +
           (runs_in_lockstep() && work_.tiles > config_.split_k ? c_.lockstep_start_us : 0);
  }

  [[nodiscard]] double step_us(double active) const {
    const double idle = 1 - active / hardware_.multiprocessors;
    const double clock = cycles_per_us_ * (1 + c_.idle_clock_gain * idle);
    const bool shares_tpcs = 2 * active > hardware_.multiprocessors;
    const double tpc_loss = c_.shared_tpc_loss + (kernel_.conv.exists ? c_.im2col_shared_tpc_loss : 0);
    const double load_cycles =
        std::max(tma_cycles_ * (shares_tpcs ? 1 + tpc_loss : 1), kernel_.gathers() ? c_.gathered_step_cycles : 0);
    const double memory_us = memory_bytes_ / work_.tiles / work_.steps / hardware_.sustained_bytes_per_us();
    return slowest({multiply_cycles() / clock, load_cycles / clock, active * l2_us(),
                    active * memory_us / std::pow(active / wave_, c_.active_sm_exponent)});
  }

  [[nodiscard]] double last_wave_us(double left_over) const {
    if (left_over == 0) return 0;
    const StreamKPartition& partition = plan_.work.stream_k;
    if (partition.partial_tiles() == 0)
      return work_.steps * step_us(left_over) * (kernel_.conv.stride_phases ? 1 + c_.stride_phase_imbalance : 1);
    return work_.steps * partition.tiles / partition.workers.value *
               step_us(partition.workers.value * plan_.tiled.cluster_blocks()) +
           c_.stream_k_fixup_us +
           4.0 * kernel_.tile.m * kernel_.tile.n * (partition.squares - 1) / c_.stream_k_fixup_bytes_per_us;
  }

  // Blocks queue for the few cache lines of a small B, if their requests for them cannot be merged.
  [[nodiscard]] double contention_us() const {
    const bool unmerged =
        b_.misaligned() || zero_filled_share(b_) > 0 || (!kernel_.conv.exists && !kernel_.decodes() && row_share() < 1);
    return unmerged && work_.is_one_matrix
               ? work_.tiles_m / config_.cluster.m * c_.tma_contention_cycles / cycles_per_us_
               : 0;
  }

  [[nodiscard]] double cluster_split_us() const {
    const double slices = cluster_slices();
    return 4.0 * kernel_.tile.m * kernel_.tile.n * (slices - 1) / slices / c_.cluster_reduce_bytes_per_us;
  }

  [[nodiscard]] bool scatters_columns() const {
    return layout_.subtile.scatter.exists() && layout_.subtile.layout == Layout::column_major;
  }

  // Each phase along W writes a part of every sector. L2 is slow to join them, and more so the later the rest arrives.
  [[nodiscard]] double strided_stores_us() const {
    if (!scatters_columns() || !kernel_.conv.stride_phases || plan_.tiled.conv->shape.w().stride == 1) return 0;
    const double held = (layout_.pingpong ? 2.0 : 1.0) * kernel_.tile.m * kernel_.tile.n / (128 * 128);
    return work_.result_bytes / c_.strided_store_bytes_per_us * std::pow(held, c_.strided_store_exponent);
  }

  // For one element of a thread.
  [[nodiscard]] double store_cycles() const {
    const SubtileShape& subtile = layout_.subtile;
    if (subtile.scatter.merges_phases) return 2 * c_.scalar_store_cycles;
    if (scatters_columns()) return c_.scattered_store_cycles + c_.column_store_cycles / subtile.scatter.pixel_vector;
    if (subtile.scatter.exists()) return c_.scattered_store_cycles;
    if (subtile.aligned) return 0;
    if (!subtile.realigns()) return c_.scalar_store_cycles;
    return subtile.width() < 64 ? c_.narrow_realigned_store_cycles : c_.realigned_store_cycles;
  }

  [[nodiscard]] bool holds_source() const {
    const SubtileShape& subtile = layout_.subtile;
    return layout_.spare_registers && subtile.reads_vectors() && subtile.layout == Layout::row_major &&
           signature_.source_bytes == 2;
  }

  // The blocks all read their sources at the same time, which stalls a main loop that memory would not otherwise bound.
  [[nodiscard]] double burst_us() const {
    if ((layout_.pingpong && !holds_source()) || writes_partial_sums(traits_, config_)) return 0;
    return std::min(work_.steps / 32, 1.0) * std::min(work_.tiles, wave_) * kernel_.tile.m * kernel_.tile.n *
           signature_.source_bytes / cluster_slices() / c_.source_burst_bytes_per_us;
  }

  // Stores that have no buffer wait for those before them, and so few stages cannot run ahead into the next tile.
  [[nodiscard]] double promoted_tile_cycles() const {
    if (!layout_.promoted || kernel_.is_sparse()) return 0;  // whose stages are twice as long
    const SubtileShape& subtile = layout_.subtile;
    return std::max(subtile.count() - subtile.buffers, 0) * c_.unbuffered_subtile_cycles +
           (layout_.stages < 4 ? c_.few_stages_tile_cycles : 0);
  }

  [[nodiscard]] double epilogues_us(double waves, double tile_us) const {
    const SubtileShape& subtile = layout_.subtile;
    const double columns = std::min<double>(kernel_.swapped ? work_.m : work_.n, subtile.columns);
    const double subtiles = subtile.m_tiles * std::ceil(columns / subtile.width()),
                 elements = subtiles * subtile.width() / 2;
    const double warpgroups = layout_.tile_warps / 4.0;
    double fused = 0;
    if (!writes_partial_sums(traits_, config_) && !subtile.accumulates) {
      // A thread holds two rows of the tile, and the compiler evaluates what depends only on those once.
      const int instructions = signature_.epilogue_instructions - (kernel_.swapped ? 0 : signature_.row_instructions);
      fused = elements * instructions * c_.epilogue_instruction_cycles * warpgroups +
              (signature_.source_bytes != 0 && !holds_source() ? subtiles * c_.source_subtile_cycles : 0);
    }
    const double storing =
        elements * store_cycles() * warpgroups +
        subtiles * (c_.subtile_cycles + (subtile.uses_tma() || kernel_.conv.exists ? 0 : c_.unaligned_subtile_cycles));
    const double mirroring = kernel_.symmetric ? fused + storing : 0;
    const double whole = c_.tile_switch_cycles +
                         (kernel_.has_grouped_tiles() && !kernel_.decodes() ? c_.group_tile_cycles : 0) + fused +
                         storing + promoted_tile_cycles() + mirroring;
    const double pingpong_left = work_.steps <= layout_.stages ? c_.short_pingpong_exposed : c_.pingpong_exposed;
    const double deferred = storing * subtile.deferred / subtile.count() * (1 - c_.deferred_store_exposed);
    const double between =
        layout_.pingpong ? whole * pingpong_left : whole - std::min(deferred, tile_us * cycles_per_us_);
    const double last_bytes = elements * 32 * layout_.tile_warps * size_of(subtile.type) / cluster_slices();
    const double last = c_.last_epilogue_exposed * (fused + storing + mirroring) +
                        c_.drain_cycles_per_byte * last_bytes * (kernel_.symmetric ? 2 : 1);
    return ((waves - 1) * between + last) / cycles_per_us_ + waves * burst_us();
  }

  const ProblemSignature& signature_;
  const Hardware& hardware_;
  const LaunchPlan& plan_;
  const Workload& work_;
  const GemmTraits& traits_ = plan_.tiled.traits;
  const Config& config_ = plan_.tiled.config;
  const KernelSpec& kernel_ = plan_.kernel;
  const CostCoefficients& c_ = *hardware_.coefficients;
  HopperLayout layout_ = hopper_layout(kernel_);
  double cycles_per_us_ = hardware_.cycles_per_us();
  double wave_ = hardware_.limits().resident_blocks(std::max(cluster_slices(), plan_.tiled.cluster_blocks()));
  Operand a_ = operand_of(true), b_ = operand_of(false);
  double tma_cycles_ =
      tma_cycles_of(a_) + tma_cycles_of(b_) + (plan_.tiled.cluster_blocks() > 1 ? c_.multicast_step_cycles : 0);
  double memory_bytes_ = memory_bytes_of(a_) + memory_bytes_of(b_) + work_.result_bytes + reducing_store_bytes();
};

}  // namespace

double hopper_us(const Request& request, const LaunchPlan& plan, const Workload& work) {
  return HopperCost(request, plan, work).total_us();
}

}  // namespace estoc::detail

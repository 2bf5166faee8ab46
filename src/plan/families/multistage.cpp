// The candidates and the cost of the multistage family.
#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

std::span<const TileCandidate> multistage_tiles(const GemmTraits& traits) {
  using enum Schedule;
  static constexpr TileCandidate tiles[] = {
      {{128, 256}, multistage},
      {{128, 128}, multistage, in_parallel},
      {{64, 128}, multistage},
      {{16, 128}, multistage, in_parallel},
      {{32, 32}, multistage, in_parallel},
      {{64, 64}, multistage, in_parallel},
  };
  const bool needs_many_registers = traits.a.type == DType::f64 || needs_promotion(traits.input(), traits.math) ||
                                    traits.has_scales() || traits.conv.exists;
  return std::span(tiles).subspan(needs_many_registers ? 1 : 0);
}

// For matrices that would leave most of another tile empty. An SM holds dozens of blocks of a warp or two.
struct SmallTile {
  TileShape tile;
  WarpCount warps;
};
constexpr SmallTile small_tiles[] = {
    {{16, 16}, {1, 1}}, {{32, 32}, {2, 1}}, {{64, 32}, {2, 1}}, {{64, 64}, {2, 2}}, {{128, 16}, {2, 1}}};

bool would_repack(const Search& search, const Config& config) {
  const TiledGemm tiled = complete_and_tile(search.signature(), config, search.limits().shared_bytes);
  return needs_repack(search.signature(), tiled, 0) || needs_repack(search.signature(), tiled, 1);
}

// For `batch_invariant`, fixes all that decides the order of a sum, as a typical tile would have it.
Config with_fixed_multistage_order(const Search& search) {
  Config config = search.request().config;
  fill(config.split_k, 1);
  config.schedule = Schedule::multistage;
  if (search.signature().sinks.reduce() && !search.signature().conv) {  // a partial result covers a warp's columns
    fill(config.tile.m, 64);
    fill(config.tile.n, 64);
  }
  Config typical = config;
  fill(typical.tile.m, 64);
  fill(typical.tile.n, 64);
  const int shared_limit = search.limits().shared_bytes;
  const TiledGemm tiled = complete_and_tile(search.signature(), typical, shared_limit);
  if (refusal(tiled.traits, tiled.config, shared_limit) != nullptr) return config;  // the search will say why
  config.tile.k = tiled.config.tile.k;
  config.addressing = tiled.config.addressing;
  config.instruction =
      MultistageRules::explicit_config(kernel_spec(tiled.traits, tiled.config), tiled.config).instruction;
  if (tiled.conv) config.alignment = tiled.config.alignment;
  return config;
}

// Wide elements can be copied one at a time. That is slower, but spares a repack, and can transpose an image for SIMT.
bool gains_from_element_copies(const Search& search, const Config& config) {
  const GemmTraits& traits = search.signature().traits;
  const bool transposes_image =
      traits.conv.exists && traits.a.major == arch::Major::k && MultistageRules::is_simt(traits, config);
  return config.alignment == 0 && traits.input_bytes() >= 4 && (transposes_image || would_repack(search, config));
}

// Multiply-adds in a cycle. Where wgmma or tcgen05 exists, mma.sync falls short of the tensor cores' peak.
double multiply_rate(const KernelSpec& spec, bool simt, const Hardware& hardware) {
  const CostCoefficients& c = *hardware.coefficients;
  if (simt) return hardware.model->simt.of(spec.input());
  const double peak = hardware.model->tensor.of(spec.a.multiplied);
  if (spec.input() == DType::f64) return c.f64_mma_efficiency * peak;
  return std::min(peak, c.mma_sync_bytes_per_cycle / size_of(spec.input())) / (spec.math == Math::tf32x3 ? 9 : 1);
}

}  // namespace

void propose_multistage(Search& search) {
  const GemmTraits& traits = search.signature().traits;
  const Config given =
      search.signature().batch_invariant ? with_fixed_multistage_order(search) : search.request().config;
  for (const TileCandidate& candidate : multistage_tiles(traits)) {
    const std::optional<Config> config = search.config_with(given, candidate, suits_transposed_tile(traits));
    if (!config) continue;
    const bool splits = (candidate.splits & in_parallel) != 0;
    if (gains_from_element_copies(search, *config)) {
      Config by_elements = *config;
      by_elements.alignment = 1;
      if (const std::optional<TiledGemm> tiled = search.consider(by_elements); tiled && splits)
        search.consider_split(*tiled, 2, 4);
    }
    if (const std::optional<TiledGemm> tiled = search.consider(*config); tiled && splits) {
      const bool alone_on_sm = tiled->conv && resources_of(kernel_spec(tiled->traits, tiled->config)).threads > 128;
      search.consider_split(*tiled, alone_on_sm ? 1 : 2, 4);
    }
  }
}

// Each with the alignment of either operand.
void propose_small_multistage(Search& search) {
  const auto& [signature, given, hardware] = search.request();
  const auto& [m, n, k, batches] = signature.extents;
  const bool has_short_stages = suits_hopper(search.request()) && HopperRules::allows_short_stages(signature.traits) &&
                                signature.a.length_alignment > 1;
  const bool is_small = (k * signature.traits.input_bytes() <= 64 && n <= 64 && !has_short_stages) ||
                        (batches.total() > 1 && std::min(m, n) <= 128);
  if (!is_small || !leaves_kernel_open(given) || given.split_k > 1 || signature.batch_invariant ||
      !signature.traits.is_plain() || signature.traits.is_mixed() || signature.traits.is_sparse())
    return;
  for (const auto& [tile, warps] : small_tiles) {
    if (tile.m > std::max<i64>(2 * m, 32) || tile.n > std::max<i64>(2 * n, 32)) continue;
    Config config{.tile = tile, .schedule = Schedule::multistage, .split_k = 1, .warps = warps};
    config.tile.k = signature.traits.inputs_in(64);
    config.stages = k <= 2 * config.tile.k ? 2 : 3;
    config.alignment = std::max(signature.a.length_alignment, signature.b.length_alignment);
    search.consider(config);
    config.alignment = std::min(signature.a.length_alignment, signature.b.length_alignment);
    if (would_repack(search, config)) config.alignment = 1;
    search.consider(config);
  }
  // Copies of single elements cost as much outside the matrix as in it, so one warp takes a tile that just holds it.
  const bool is_odd = std::min(signature.a.length_alignment, signature.b.length_alignment) == 1;
  if (!is_odd || signature.traits.input_bytes() != 2 || m > 48 || n > 48) return;
  search.consider({.tile = {int(round_up<i64>(m, 16)), int(round_up<i64>(n, 8)), 16},
                   .stages = 2,
                   .schedule = Schedule::multistage,
                   .split_k = 1,
                   .warps = {1, 1},
                   .alignment = 1});
}

// The kernel is bound by the instructions that it issues, by the waits that other blocks cannot hide, by L2 or by
// memory. Cycles are an SM's.
double multistage_us(const Request& request, const LaunchPlan& plan, const Workload& work) {
  const KernelSpec& spec = plan.kernel;
  const Hardware& hardware = request.hardware;
  const CostCoefficients& c = *hardware.coefficients;
  const MultistageLayout layout = multistage_layout(spec);
  const WarpLayout& warps = layout.warps;
  const double row_bytes = spec.tile.k * size_of(spec.input()), elements = spec.tile.m * spec.tile.n;
  // SIMT widens each narrow float that it reads, which costs no less than reading it wide.
  const int read_bytes = warps.simt && !is_integer(spec.input()) ? size_of(spec.accumulator()) : size_of(spec.input());
  const int b_rows = spec.b.stored_rows(spec.tile.n);
  const double reads = (warps.count.n * spec.tile.m + warps.count.m * b_rows) * spec.tile.k * read_bytes / 128.0;
  // Vectors too short for cp.async pass through registers.
  const int vector_bytes = spec.alignment * size_of(spec.input());
  const bool register_copies = vector_bytes < 4;
  const double copies_per_row = spec.tile.k / (32.0 * spec.alignment);
  const auto copying = [&](int extent, bool transposes) {
    const double cycles = register_copies     ? c.register_copy_cycles
                          : transposes        ? c.transposing_copy_cycles
                          : vector_bytes < 16 ? c.narrow_copy_cycles
                                              : c.copy_cycles;
    return extent * copies_per_row * (cycles + (spec.conv.exists ? c.im2col_copy_cycles : 0));
  };
  const double fetching =
      copying(spec.tile.m, warps.a.major != spec.a.major) + copying(b_rows, warps.b.major != spec.b.major);
  // Each warp decodes its own copy of its fragments.
  const double decoded = spec.a.is_decoded() ? warps.count.n * spec.tile.m : warps.count.m * spec.tile.n;
  const double decoding = decoded * spec.tile.k * decode_cycles_per_element(spec, c);
  const double step_cycles = decoding +
                             std::hypot(elements * spec.tile.k / multiply_rate(spec, warps.simt, hardware),
                                        reads * (warps.simt ? c.simt_read_cycles : c.ldmatrix_cycles)) +
                             fetching;
  const double store_cycles = (layout.staging.aligned ? 0 : c.misaligned_element_cycles * elements) +
                              (work.tiles_n > 1 ? c.result_row_cycles * work.m / work.tiles_m : 0);
  const double issue_cycles =
      work.steps * step_cycles + c.prologue_copy_factor * (layout.stages - 1) * fetching + store_cycles;
  const double step_latency =
      register_copies ? c.register_copy_latency_cycles : c.cp_async_latency_cycles / (layout.stages - 1);
  const double epilogue_latency = c.epilogue_latency_cycles * std::min(elements / layout.threads, 64.0);

  // Blocks that share an SM hide each other's waits.
  const int copy_registers = register_copies ? 2 * (spec.tile.m + spec.tile.n) * spec.tile.k / layout.threads : 0;
  const int occupancy =
      std::min({hardware.shared_bytes / (layout.shared_bytes + 1024), 32,
                65536 / (layout.threads * std::min(2 * layout.accumulator_registers + copy_registers + 48, 255))});
  // A lone warp stalls, unless the arithmetic is so slow that it hides that.
  const double lone_loss = (warps.simt ? c.lone_simt_warp_loss : c.lone_warp_loss) *
                           std::min(multiply_rate(spec, warps.simt, hardware) / 64, 1.0);
  const auto round_cycles = [&](double blocks) {
    if (blocks == 0) return 0.0;
    const double stalls = lone_loss / std::max(blocks * layout.threads / 128, 1.0);
    return slowest({issue_cycles * blocks * (1 + stalls) + epilogue_latency / blocks,
                    work.steps * step_latency + epilogue_latency});
  };
  const double blocks_per_sm = std::ceil(work.tiles / hardware.multiprocessors), resident = std::max(occupancy, 1);
  const double cycles =
      std::floor(blocks_per_sm / resident) * round_cycles(resident) + round_cycles(std::fmod(blocks_per_sm, resident));
  const double run = row_bytes * layout.stages,
               waste = run < work.k * size_of(spec.input()) ? c.cp_async_run_overhead_bytes / run : 0;
  // Blocks queue for the few cache lines of a small B, if their requests for them cannot be merged.
  const bool queues = work.is_one_matrix && plan.tiled.extents.k * size_of(spec.input()) % 64 != 0;
  const double loaded_bytes = work.tiles * work.k / plan.tiled.config.split_k * size_of(spec.input()) *
                              (work.m / work.tiles_m + work.n / work.tiles_n);
  const double memory_bytes = work.bytes() * (1 + waste) + c.cp_async_miss_fraction * loaded_bytes;
  const bool follows_repack = !spec.conv.exists && (plan.copies[0] || plan.copies[1]);
  return c.multistage_start_us + (follows_repack ? c.after_repack_us : 0) +
         slowest({cycles / hardware.cycles_per_us(), work.tiles / c.blocks_per_us,
                  queues ? work.tiles_m * c.cp_async_contention_cycles / hardware.cycles_per_us() : 0,
                  memory_bytes / hardware.sustained_bytes_per_us()});
}

}  // namespace estoc::detail

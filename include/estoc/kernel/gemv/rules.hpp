// Host only: the defaults, refusals and grid of the GEMV family. kernel/common_rules.hpp describes each rule.
// The tile is one thread's. The kernel reads its B, the matrix, once, against one row of its A at a time.
#pragma once

#include <bit>

#include <estoc/kernel/common_rules.hpp>
#include <estoc/kernel/gemv/layout.hpp>

namespace estoc::detail {

struct GemvRules : CommonRules {
  // A few results for each thread, and enough of K that several loads are in flight.
  static constexpr void complete(Config& config, const GemmTraits& traits, int /*shared_limit*/) {
    const bool matrix_is_a = config.tile.m > 1 || config.tile.n == 1;
    const bool k_major = (matrix_is_a ? traits.a : traits.b).major == arch::Major::k;
    fill(config.alignment, 1);
    fill(matrix_is_a ? config.tile.m : config.tile.n, k_major ? 4 : greater(config.alignment, 2));
    fill(matrix_is_a ? config.tile.n : config.tile.m, 1);
    fill(config.tile.k, k_major ? greater(config.alignment, 4) : 8);
  }

  static constexpr bool swaps_operands(const Config& config) { return config.tile.m != 1; }

  // The most elements that one load can take.
  static int widest_alignment(const ProblemSignature& signature, bool matrix_is_a) {
    const LayoutInfo &matrix = matrix_is_a ? signature.a : signature.b,
                     &vector = matrix_is_a ? signature.b : signature.a;
    if (major_of(matrix.layout) == arch::Major::mn) return matrix.length_alignment;
    return major_of(vector.layout) == arch::Major::k ? std::min(matrix.length_alignment, vector.length_alignment) : 1;
  }

  static constexpr void choose_majors(GemmTraits& traits, const Config& config) {
    (swaps_operands(config) ? traits.b : traits.a).major = arch::Major::k;
  }

  // The kernel checks each store's alignment itself.
  static constexpr void adapt_output(GemmTraits& gemm) {
    CommonRules::adapt_output(gemm);
    gemm.d.aligned = true;
  }

  // Beside an MN-major matrix, the vector is read by elements.
  static bool needs_repack(const GemmTraits& gemm, const Config& config, const InputTraits& input,
                           const LayoutInfo& array) {
    if (input.major == arch::Major::k && gemm.a.major != gemm.b.major && array.alignment != 0) return false;
    return CommonRules::needs_repack(gemm, config, input, array);
  }

  static constexpr const char* refusal(const GemmTraits& gemm, const Config& config) {
    if (gemm.conv.exists) return config_is_refused("the gemv schedule has no windows");
    if (config.cores == Cores::tensor || config.warps != WarpCount{} || config.instruction != TileShape{} ||
        config.stages != 0 || config.reduction == Reduction::serial)
      return config_is_refused("the gemv schedule has no tensor cores, warps, instruction, stages or serial reduction");
    if (!gemm.is_plain()) return config_is_refused("the gemv schedule has no gates, block scales, groups or lists");
    if (gemm.is_mixed() || gemm.is_sparse())
      return config_is_refused("the gemv schedule has no mixed inputs, nor quantized or sparse weights");
    const TileShape tile = config.tile;
    const int results = greater(tile.m, tile.n);
    if (lesser(tile.m, tile.n) != 1 || results > 16 || tile.k < 1 || tile.k > 128 / results)
      return config_is_refused(
          "a gemv tile is one thread's: M or N is 1, the other at most 16, and M * N * K at most 128");
    if ((spec(gemm, config).b.major == arch::Major::k ? tile.k : results) % config.alignment != 0)
      return config_is_refused("the alignment must divide the side of the tile along which the matrix is stored");
    return nullptr;
  }

  static constexpr KernelSpec spec(const GemmTraits& gemm, const Config& config) {
    return oriented_spec(Family::gemv, gemm, config, swaps_operands(config));
  }

  static constexpr BlockResources resources(const KernelSpec& spec) {
    return {gemv_threads, gemv_threads * gemv_shared_pitch(spec) * size_of(spec.accumulator())};
  }

  static WorkDistribution distribute(const TiledGemm& tiled, const KernelSpec& spec, const DeviceLimits& limits) {
    WorkDistribution work = distribute_tiles(tiled, spec, true);
    work.k_threads_log2 = std::countr_zero(k_threads(spec, work.order, limits));
    return work;
  }

  static LaunchShape launch_shape(const KernelSpec& spec, const WorkDistribution& work,
                                  const DeviceLimits& /*limits*/) {
    return {.grid = {ceil_div<u32>(work.order.units, gemv_threads >> work.k_threads_log2)},
            .block = {gemv_threads},
            .shared_bytes = u32(resources(spec).shared_bytes),
            .dependent = true};
  }

 private:
  // How many threads split one dot product. With a K-major matrix, enough for coalesced loads, and a whole warp if K is
  // long. Beyond that, more while the GPU has idle threads, and neighbouring threads still read 128 bytes together.
  static u32 k_threads(const KernelSpec& spec, const TileOrder& order, const DeviceLimits& limits) {
    const bool k_major = spec.b.major == arch::Major::k;
    const int vector_bytes = spec.alignment * spec.b.bytes(), steps = order.steps_per_slice;
    const int least = k_major ? std::max(vector_bytes / 2, 4) : 1;
    const int most = k_major ? 128 : gemv_threads / std::min(128 / vector_bytes, 32);
    const i64 resident_threads = 1024LL * limits.multiprocessors;
    int threads = 1;
    while (threads < steps && threads < most &&
           (threads < least || (k_major && threads < 32 && 8 * threads <= steps) ||
            i64(order.units) * threads < resident_threads))
      threads *= 2;
    return threads;
  }
};

}  // namespace estoc::detail

// Quantizes rows, or blocks of rows, to 8 bits with a scale for each.
#pragma once

#include <estoc/epilogue/reductions.hpp>
#include <estoc/kernel/utility/row_grid.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Some threads share a block. It stays in their registers, and only what does not fit there is read twice.
template <QuantizeSpec spec> ESTOC_DEVICE void quantize_rows(const QuantizeArguments& arguments) {
  using From = TypeOf<spec.from>;
  using Q = TypeOf<spec.to>;
  constexpr int count = spec.vector_length();
  using Chunk = Vector<From, count>;

  const u32 threads = 1U << arguments.threads_log2;
  const u32 index = blockIdx.x * (utility_threads >> arguments.threads_log2) + (threadIdx.x >> arguments.threads_log2);
  const auto [all_row, block] = arguments.blocks_in_row.divide(index);
  const auto [batch, row] = arguments.rows.divide(all_row);
  const Coordinate first{int(batch), int(row), int(block) * arguments.block_length};
  const From* const from = arguments.from.address<const From>(first);
  Q* const to = arguments.to.address<Q>(first);
  const int start = int(threadIdx.x & (threads - 1)) * count, step = int(threads) * count;

  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();
  const int rows = rows_in_groups(arguments.row_groups, int(arguments.rows.value));
  const bool exists = index < arguments.blocks && first.row < rows;
  const int length = exists ? lesser(arguments.block_length, arguments.columns - first.column) : 0;
  const auto load = [&](int at) {
    const From* const next = from + at * (spec.aligned ? 1 : arguments.from.column_stride);
    return arch::load_if(at < length, reinterpret_cast<const Chunk*>(next));
  };

  Chunk held[spec.held];
  ESTOC_UNROLL
  for (int i = 0; i < spec.held; ++i) held[i] = load(start + i * step);
  float amax = 0;
  const auto include = [&](const Chunk& chunk) {
    ESTOC_UNROLL
    for (const From value : chunk.values) amax = arch::math::maximum(amax, arch::math::abs(widened<float>(value)));
  };
  ESTOC_UNROLL
  for (const Chunk& chunk : held) include(chunk);
  for (int at = start + spec.held * step; at < length; at += step) include(load(at));

  for (u32 mask = 1; mask < lesser<u32>(threads, arch::warp_size); mask *= 2)
    amax = arch::math::maximum(amax, arch::shuffle_xor(amax, mask));
  if (threads > arch::warp_size) {
    const arch::SharedAddress slots = arch::shared_address(arch::shared_memory());
    if (arch::lane_index() == 0) arch::store_shared(slots + 4 * (threadIdx.x / arch::warp_size), amax);
    arch::sync_block();
    for (u32 thread = 0; thread < threads; thread += arch::warp_size) {
      const u32 warp = ((threadIdx.x & ~(threads - 1)) + thread) / arch::warp_size;
      amax = arch::math::maximum(amax, arch::load_shared<float>(slots + 4 * warp));
    }
  }

  const float scale = scale_for<Q>(amax);
  arch::store_if(exists && start == 0, arguments.scales.address<float>({first.batch, first.row, int(block)}), scale);
  const ScaleDivisor divided(scale);
  const auto store = [&](const Chunk& chunk, int at) {
    float values[count];
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) values[i] = divided(widened<float>(chunk.values[i]));
    Q* const next = to + at * (spec.aligned ? 1 : arguments.to.column_stride);
    arch::store_if(at < length, reinterpret_cast<Vector<Q, count>*>(next), rounded<Q>(values));
  };
  ESTOC_UNROLL
  for (int i = 0; i < spec.held; ++i) store(held[i], start + i * step);
  for (int at = start + spec.held * step; at < length; at += step) store(load(at), at);
}

}  // namespace estoc::detail

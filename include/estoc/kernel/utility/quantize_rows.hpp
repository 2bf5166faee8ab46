// Quantizes rows, or blocks of rows, to 8 bits with a scale for each.
#pragma once

#include <estoc/epilogue/reductions.hpp>
#include <estoc/kernel/utility/row_grid.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Makes each value its maximum over the threads that lie a multiple of `stride` apart, in an aligned run of `threads`.
template <int count, int stride> ESTOC_DEVICE void share_maxima(float (&values)[count], u32 threads) {
  for (u32 mask = stride; mask < lesser<u32>(threads, arch::warp_size); mask *= 2) {
    ESTOC_UNROLL
    for (float& value : values) value = arch::math::maximum(value, arch::shuffle_xor(value, mask));
  }
  if (threads <= arch::warp_size) return;
  const auto slot = [](u32 thread, int i) {
    const u32 warp = thread / arch::warp_size;
    return arch::shared_address(arch::shared_memory()) + 4 * ((warp * stride + threadIdx.x % stride) * count + i);
  };
  ESTOC_UNROLL
  for (int i = 0; i < count; ++i)
    if (arch::lane_index() < stride) arch::store_shared(slot(threadIdx.x, i), values[i]);
  arch::sync_block();
  for (u32 thread = 0; thread < threads; thread += arch::warp_size) {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i)
      values[i] =
          arch::math::maximum(values[i], arch::load_shared<float>(slot((threadIdx.x & ~(threads - 1)) + thread, i)));
  }
}

template <class From> ESTOC_DEVICE void include_magnitude(float& amax, From value) {
  amax = arch::math::maximum(amax, arch::math::abs(widened<float>(value)));
}

// Some threads share a block. It stays in their registers, and only what does not fit there is read twice.
template <QuantizeSpec spec>
  requires(!spec.transposes())
ESTOC_DEVICE void quantize_rows(const QuantizeArguments& arguments) {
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
  float amax[1]{};
  const auto include = [&](const Chunk& chunk) {
    ESTOC_UNROLL
    for (const From value : chunk.values) include_magnitude(amax[0], value);
  };
  ESTOC_UNROLL
  for (const Chunk& chunk : held) include(chunk);
  for (int at = start + spec.held * step; at < length; at += step) include(load(at));
  share_maxima<1, 1>(amax, threads);

  const float scale = scale_for<Q>(amax[0]);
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

// From a column-major source. A thread holds a vector of rows for each of some neighbouring columns, and so a vector of
// the result for each of those rows. It stores a long block from its end, which L2 is the most likely to still have.
template <QuantizeSpec spec>
  requires(spec.transposes())
ESTOC_DEVICE void quantize_rows(const QuantizeArguments& arguments) {
  using From = TypeOf<spec.from>;
  using Q = TypeOf<spec.to>;
  constexpr int rows = spec.vector_length(), down = spec.threads_down, stored = spec.aligned ? spec.held : 1;
  using Column = Vector<u32, 4>;  // as elements, each would take a register

  const u32 threads = down << arguments.threads_log2, thread = blockIdx.x * utility_threads + threadIdx.x;
  const u32 index = (thread >> arguments.threads_log2) / down * down + thread % down;
  const auto [all_block, row] = arguments.rows.divide(index);
  const auto [batch, block] = arguments.blocks_in_row.divide(all_block);
  const Coordinate first{int(batch), int(row) * rows, int(block) * arguments.block_length};
  const From* const from = arguments.from.address<const From>(first);
  Q* const to = arguments.to.address<Q>(first);
  const i64 to_stride = spec.aligned ? 1 : arguments.to.column_stride;
  const int start = int((thread & (threads - 1)) / down) * spec.held, step = spec.held << arguments.threads_log2;
  const bool exists = index < arguments.blocks;
  const int length = exists ? lesser(arguments.block_length, arguments.columns - first.column) : 0;

  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();
  Column held[spec.held]{};
  const auto element = [&](int j, int i) { return reinterpret_bits<Vector<From, rows>>(held[i]).values[j]; };
  const auto load = [&](int at) {
    const From* next = from + at * arguments.from.column_stride;
    ESTOC_UNROLL
    for (int i = 0; i < spec.held; ++i, next += arguments.from.column_stride)
      held[i] = arch::load_if(i < length - at, reinterpret_cast<const Column*>(next));
  };
  float amax[rows]{};
  int at = start - step;
  do {
    load(at += step);
    ESTOC_UNROLL
    for (int i = 0; i < spec.held * rows; ++i) include_magnitude(amax[i % rows], element(i % rows, i / rows));
  } while (at + step < length);
  share_maxima<rows, down>(amax, threads);

  float scales[rows];
  float* const first_scale = arguments.scales.address<float>({first.batch, first.row, int(block)});
  ESTOC_UNROLL
  for (int j = 0; j < rows; ++j) {
    scales[j] = scale_for<Q>(amax[j]);
    arch::store_if(exists && start == 0, first_scale + j * arguments.scales.row_stride, scales[j]);
  }
  for (; true; load(at -= step)) {
    ESTOC_UNROLL
    for (int j = 0; j < rows; ++j) {
      const ScaleDivisor divided(scales[j]);
      ESTOC_UNROLL
      for (int i = 0; i < spec.held; i += stored) {
        float values[stored];
        ESTOC_UNROLL
        for (int k = 0; k < stored; ++k) values[k] = divided(widened<float>(element(j, i + k)));
        Q* const next = to + j * arguments.to.row_stride + (at + i) * to_stride;
        arch::store_if(at + i < length, reinterpret_cast<Vector<Q, stored>*>(next), rounded<Q>(values));
      }
    }
    if (at == start) return;
  }
}

}  // namespace estoc::detail

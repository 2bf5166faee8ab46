// Evaluates an epilogue over a warp's wgmma accumulators, subtile by subtile. It is constructed before the tile's main
// loop, so that it can prefetch its sources. In a subtile, a thread's pair i lies in row 8(i % 2) + lane/4, from column
// 8(i/2) + 2(lane % 4).
#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/sinks.hpp>
#include <estoc/epilogue/subtile_shape.hpp>

namespace estoc::detail {

struct SubtilePosition {
  int m_tile, first_column;
};

template <SubtileShape shape> ESTOC_DEVICE int thread_row(int m_tile, int half) {
  return m_tile * shape.m_tile_pitch + half * 8 + int(arch::lane_index() / 4);
}
ESTOC_DEVICE int thread_column(int first) { return first + int(arch::lane_index() % 4 * 2); }

// For a caller's functor, which makes its own loads.
template <class Epilogue, SubtileShape shape> class SubtileEpilogue {
 public:
  ESTOC_DEVICE SubtileEpilogue(const Epilogue& epilogue, const Destination<shape.scatter>& to)
      : epilogue_(epilogue), to_(to) {}

  [[nodiscard]] ESTOC_DEVICE const Epilogue& functor() const { return epilogue_; }
  ESTOC_DEVICE void after_step(int /*step*/, int /*steps*/) {}

  // For the whole warp, before each subtile. Unless the shape shares_vectors(), the subtiles of the same columns follow
  // each other, from m_tile 0.
  ESTOC_DEVICE void enter(SubtilePosition /*subtile*/) {}

  // Pairs must come in order.
  template <class Acc> ESTOC_DEVICE auto apply(SubtilePosition subtile, int i, const Acc* acc, const Acc* second) {
    const int row = thread_row<shape>(subtile.m_tile, i % 2), column = thread_column(subtile.first_column + i / 2 * 8);
    auto first = apply_epilogue(epilogue_, acc[0], second[0], to_.clamp(row, column));
    return Results<decltype(first), 2>{
        {first, apply_epilogue(epilogue_, acc[1], second[1], to_.clamp(row, column + 1))}};
  }

 private:
  const Epilogue& epilogue_;
  const Destination<shape.scatter>& to_;
};

// Loads one source of a fused epilogue. A scalar, or a value for each row, waits in registers during the main loop.
template <class Source, SubtileShape shape, Varies = Source::varies> struct SourceLoader {
  using T = typename Source::Element;
  static constexpr bool by_row = Source::varies == Varies::by_row;
  T values[by_row ? 2 * shape.m_tiles : 1];

  ESTOC_DEVICE SourceLoader(const StridedView& view, const Destination<shape.scatter>& to) {
    ESTOC_UNROLL
    for (int i = 0; i < (by_row ? 2 * shape.m_tiles : 1); ++i)
      values[i] = Source::template read<true>(view, to.clamp(thread_row<shape>(i / 2, i % 2), 0));
  }
  ESTOC_DEVICE void enter(const StridedView& /*view*/, const Destination<shape.scatter>& /*to*/,
                          SubtilePosition /*subtile*/) {}
  ESTOC_DEVICE Vector<T, 2> pair(const StridedView& /*view*/, SubtilePosition subtile, int i) {
    const T value = values[by_row ? 2 * subtile.m_tile + i % 2 : 0];
    return {{value, value}};
  }
};

// So does a value for each column. They are spread over the lanes, and shuffled into place for each subtile.
template <class Source, SubtileShape shape> struct SourceLoader<Source, shape, Varies::by_column> {
  using T = typename Source::Element;
  static constexpr int span = 2 * arch::warp_size, count = ceil_div(shape.columns, span);
  T lane_values[count][2];
  Vector<T, 2> current[shape.width() / 8];

  ESTOC_DEVICE SourceLoader(const StridedView& view, const Destination<shape.scatter>& to) {
    ESTOC_UNROLL
    for (int i = 0; i < 2 * count; ++i) {
      const Coordinate at = to.clamp(0, i / 2 * span + 2 * int(arch::lane_index()) + i % 2);
      lane_values[i / 2][i % 2] = Source::template read<true>(view, at);
    }
  }
  ESTOC_DEVICE void enter(const StridedView& /*view*/, const Destination<shape.scatter>& /*to*/,
                          SubtilePosition subtile) {
    if (subtile.m_tile != 0 && !shape.shares_vectors()) return;
    using Words = Vector<Conditional<sizeof(T) == 1, u16, u32>, ceil_div<int>(sizeof(T), 2)>;
    ESTOC_UNROLL
    for (int j = 0; j < shape.width() / 8; ++j) {
      const int column = subtile.first_column + 8 * j;
      auto words =
          reinterpret_bits<Words>(Vector<T, 2>{{lane_values[column / span][0], lane_values[column / span][1]}});
      ESTOC_UNROLL
      for (auto& word : words.values) word = arch::shuffle(u32(word), thread_column(column % span) / 2);
      current[j] = reinterpret_bits<Vector<T, 2>>(words);
    }
  }
  ESTOC_DEVICE Vector<T, 2> pair(const StridedView& /*view*/, SubtilePosition /*subtile*/, int i) {
    return current[i / 2];
  }
};

// Prefetches the warp's part of a matrix. The four lanes that share a row take every fourth 64 bytes of it.
template <class Source, SubtileShape shape>
ESTOC_DEVICE void prefetch_source(const StridedView& view, const Destination<shape.scatter>& to) {
  constexpr int step = 64 / sizeof(typename Source::Element);
  const int columns = lesser(shape.columns, to.columns - to.origin.column);
  ESTOC_NO_UNROLL
  for (int i = 0; i < 2 * shape.m_tiles; ++i) {
    const auto* row = Source::address(view, to.clamp(thread_row<shape>(i / 2, i % 2), 0));
    ESTOC_NO_UNROLL
    for (int column = arch::lane_index() % 4 * step; column < columns; column += 4 * step)
      arch::prefetch_l2(row + column * view.column_stride);
  }
}

// A full matrix is prefetched into L2, and read by advancing a pointer along each row, which takes far less arithmetic
// than an address for each element.
template <class Source, SubtileShape shape, Varies varies>
  requires(varies == Varies::both_ways || varies == Varies::in_pairs)
struct SourceLoader<Source, shape, varies> {
  using T = typename Source::Element;
  const T* next[2];
  int columns_left;

  ESTOC_DEVICE SourceLoader(const StridedView& /*view*/, const Destination<shape.scatter>& /*to*/) {}
  ESTOC_DEVICE void enter(const StridedView& view, const Destination<shape.scatter>& to, SubtilePosition subtile) {
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half)
      next[half] =
          Source::address(view, to.clamp(thread_row<shape>(subtile.m_tile, half), thread_column(subtile.first_column)));
    columns_left = to.columns - to.origin.column - thread_column(subtile.first_column);
  }
  ESTOC_DEVICE Vector<T, 2> pair(const StridedView& view, SubtilePosition /*subtile*/, int i) {
    const T* const from = next[i % 2];
    const i64 stride = varies == Varies::in_pairs ? 1 : view.column_stride;
    const int offset = i / 2 * 8;
    next[i % 2] += 8 * stride;
    if constexpr (varies == Varies::in_pairs)
      return arch::load_if(offset < columns_left, reinterpret_cast<const Vector<T, 2>*>(from));
    else
      return {{arch::load_if(offset < columns_left, from), arch::load_if(offset + 1 < columns_left, from + stride)}};
  }
};

// Loading pairs of 16-bit values would take four times the loads. So each of a row's four lanes loads one of four
// consecutive 16-byte vectors, and a 4x4 transpose by shuffles gives each lane its own pair of every vector.
template <class Source, SubtileShape shape, Varies varies>
  requires(varies == Varies::in_vectors || varies == Varies::in_registers)
struct SourceLoader<Source, shape, varies> {
  using T = typename Source::Element;
  static constexpr bool in_registers = varies == Varies::in_registers;
  static constexpr int vectors = (in_registers ? shape.columns : shape.width()) / 32;
  Vector<u32, 4> words[in_registers ? shape.m_tiles : 1][2][vectors];

  ESTOC_DEVICE SourceLoader(const StridedView& view, const Destination<shape.scatter>& to) {
    ESTOC_UNROLL
    for (int m_tile = 0; m_tile < (in_registers ? shape.m_tiles : 0); ++m_tile) load(view, to, {m_tile, 0});
  }
  ESTOC_DEVICE void enter(const StridedView& view, const Destination<shape.scatter>& to, SubtilePosition subtile) {
    if constexpr (!in_registers) load(view, to, subtile);
  }
  ESTOC_DEVICE Vector<T, 2> pair(const StridedView& /*view*/, SubtilePosition subtile, int i) {
    auto& [vector] =
        words[in_registers ? subtile.m_tile : 0][i % 2][(in_registers ? subtile.first_column / 32 : 0) + i / 8];
    if (i % 8 < 2) transpose_among_lanes(vector);
    return reinterpret_bits<Vector<T, 2>>(vector[i / 2 % 4]);
  }

 private:
  ESTOC_DEVICE void load(const StridedView& view, const Destination<shape.scatter>& to, SubtilePosition from) {
    const int first = from.first_column + int(arch::lane_index() % 4 * 8), left = to.columns - to.origin.column - first;
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const T* const row = Source::address(view, to.clamp(thread_row<shape>(from.m_tile, half), 0)) + first;
      ESTOC_UNROLL
      for (int v = 0; v < vectors; ++v)
        words[in_registers ? from.m_tile : 0][half][v] =
            arch::load_if(32 * v < left, reinterpret_cast<const Vector<u32, 4>*>(row + 32 * v));
    }
  }

  ESTOC_DEVICE static void transpose_among_lanes(u32 (&vector)[4]) {
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int mask = 1 + i / 2, low = i < 2 ? 2 * i : i - 2;
      const bool upper = (arch::lane_index() & mask) != 0;
      const u32 received = arch::shuffle_xor(upper ? vector[low] : vector[low + mask], mask);
      vector[low] = upper ? received : vector[low];
      vector[low + mask] = upper ? vector[low + mask] : received;
    }
  }
};

// Adding -0 changes nothing.
template <class Source, SubtileShape shape> struct SourceLoader<Source, shape, Varies::added_by_store> {
  ESTOC_DEVICE SourceLoader(const StridedView& /*view*/, const Destination<shape.scatter>& /*to*/) {}
  ESTOC_DEVICE void enter(const StridedView& /*view*/, const Destination<shape.scatter>& /*to*/,
                          SubtilePosition /*subtile*/) {}
  ESTOC_DEVICE Vector<float, 2> pair(const StridedView& /*view*/, SubtilePosition /*subtile*/, int /*i*/) {
    return {{-0.0F, -0.0F}};
  }
};

// With merged stride phases, each element has an address of its own.
template <class Source, SubtileShape shape> struct ElementLoader {
  const Destination<shape.scatter>& destination;

  ESTOC_DEVICE ElementLoader(const StridedView& /*view*/, const Destination<shape.scatter>& to) : destination(to) {}
  ESTOC_DEVICE void enter(const StridedView& /*view*/, const Destination<shape.scatter>& /*to*/,
                          SubtilePosition /*subtile*/) {}
  ESTOC_DEVICE Vector<typename Source::Element, 2> pair(const StridedView& view, SubtilePosition subtile, int i) {
    const int row = thread_row<shape>(subtile.m_tile, i % 2), column = thread_column(subtile.first_column + i / 2 * 8);
    return {
        {Source::read(view, destination.clamp(row, column)), Source::read(view, destination.clamp(row, column + 1))}};
  }
};

template <class Source, SubtileShape shape>
using LoaderOf =
    Conditional<shape.scatter.merges_phases && Source::varies != Varies::never && Source::varies != Varies::by_column,
                ElementLoader<Source, shape>, SourceLoader<Source, shape>>;

template <class Steps, class... Sources, SubtileShape shape>
class SubtileEpilogue<Fused<Steps, Sources...>, shape> : LoaderOf<Sources, shape>... {
 public:
  ESTOC_DEVICE SubtileEpilogue(const Fused<Steps, Sources...>& epilogue, const Destination<shape.scatter>& to)
      : LoaderOf<Sources, shape>(epilogue.sources[Sources::index], to)..., epilogue_(epilogue), to_(to) {}

  [[nodiscard]] ESTOC_DEVICE const Fused<Steps, Sources...>& functor() const { return epilogue_; }

  // Matrices are prefetched near the end of the main loop, whose operands would evict them.
  ESTOC_DEVICE void after_step(int step, int steps) {
    if (step == greater(steps - source_prefetch_lead, 0)) (prefetch<Sources>(is_long_main_loop(steps)), ...);
  }

  ESTOC_DEVICE void enter([[maybe_unused]] SubtilePosition subtile) {
    (LoaderOf<Sources, shape>::enter(epilogue_.sources[Sources::index], to_, subtile), ...);
  }

  template <class Acc>
  ESTOC_DEVICE auto apply([[maybe_unused]] SubtilePosition subtile, [[maybe_unused]] int i, const Acc* acc,
                          const Acc* second) {
    return combine(acc, second, LoaderOf<Sources, shape>::pair(epilogue_.sources[Sources::index], subtile, i)...);
  }

 private:
  template <class Source> ESTOC_DEVICE void prefetch([[maybe_unused]] bool has_long_loop) const {
    constexpr Varies varies = Source::varies;
    // In ping-pong, the other consumer's long main loop hides a reducing store's wait for memory.
    if constexpr (varies >= Varies::both_ways && varies != Varies::in_registers && !shape.scatter.merges_phases)
      if (varies != Varies::added_by_store || !shape.pingpong || !has_long_loop)
        prefetch_source<Source, shape>(epilogue_.sources[Source::index], to_);
  }

  template <class Acc, class... Pairs>
  ESTOC_DEVICE auto combine(const Acc* acc, const Acc* second, Pairs... pairs) const {
    auto first = epilogue_.combine(acc[0], second[0], pairs.values[0]...);
    return Results<decltype(first), 2>{{first, epilogue_.combine(acc[1], second[1], pairs.values[1]...)}};
  }

  const Fused<Steps, Sources...>& epilogue_;
  const Destination<shape.scatter>& to_;
};

}  // namespace estoc::detail

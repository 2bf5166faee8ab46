// An epilogue over a warp's wgmma sums, subtile by subtile. It is made before the tile's main loop, so that it can
// fetch ahead. In a subtile, a thread's pair i lies in row 8(i % 2) + lane/4, from column 8(i/2) + 2(lane % 4).
#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/functors.hpp>
#include <estoc/epilogue/subtile_shape.hpp>

namespace estoc::detail {

struct SubtilePosition {
  int slab, first_column;
};

template <SubtileShape shape> ESTOC_DEVICE int own_row(int slab, int half) {
  return slab * shape.slab_pitch + half * 8 + int(arch::lane_index() / 4);
}
ESTOC_DEVICE int own_column(int first) { return first + int(arch::lane_index() % 4 * 2); }

template <class Epilogue, SubtileShape shape> class SubtileEpilogue {
 public:
  ESTOC_DEVICE SubtileEpilogue(const Epilogue& epilogue, const Destination<shape.scattered>& to)
      : epilogue_(epilogue), to_(to) {}

  // For the whole warp, before each subtile. Without seams, subtiles of the same columns follow each other, from slab
  // 0.
  ESTOC_DEVICE void enter(SubtilePosition /*subtile*/) {}

  // Pairs must come in order.
  template <class Sum> ESTOC_DEVICE auto apply(SubtilePosition subtile, int i, const Sum* sums, const Sum* /*second*/) {
    const int row = own_row<shape>(subtile.slab, i % 2), column = own_column(subtile.first_column + i / 2 * 8);
    const auto first = epilogue_(sums[0], to_.inside(row, column));
    return Vector<decltype(epilogue_(sums[0], to_.origin)), 2>{
        {first, epilogue_(sums[1], to_.inside(row, column + 1))}};
  }

 private:
  const Epilogue& epilogue_;
  const Destination<shape.scattered>& to_;
};

// One source of the library's epilogue. Rows and single values wait in registers during the main loop.
template <class Source, SubtileShape shape, Varies = Source::varies> struct HeldSource {
  using T = typename Source::Element;
  static constexpr bool by_row = Source::varies == Varies::by_row;
  T values[by_row ? 2 * shape.slabs : 1];

  ESTOC_DEVICE HeldSource(const StridedView& view, const Destination<shape.scattered>& to) {
    ESTOC_UNROLL
    for (int i = 0; i < (by_row ? 2 * shape.slabs : 1); ++i)
      values[i] = arch::load_if(true, Source::address(view, to.inside(own_row<shape>(i / 2, i % 2), 0)));
  }
  ESTOC_DEVICE void enter(const StridedView& /*view*/, const Destination<shape.scattered>& /*to*/,
                          SubtilePosition /*subtile*/) {}
  ESTOC_DEVICE Vector<T, 2> pair(const StridedView& /*view*/, SubtilePosition subtile, int i) {
    const T value = values[by_row ? 2 * subtile.slab + i % 2 : 0];
    return {{value, value}};
  }
};

// So do columns, shared out among the lanes, which pass them round for each subtile.
template <class Source, SubtileShape shape> struct HeldSource<Source, shape, Varies::by_column> {
  using T = typename Source::Element;
  static constexpr int span = 2 * arch::warp_size, count = ceil_div(shape.columns, span);
  T shares[count][2];
  Vector<T, 2> current[shape.width() / 8];

  ESTOC_DEVICE HeldSource(const StridedView& view, const Destination<shape.scattered>& to) {
    ESTOC_UNROLL
    for (int i = 0; i < 2 * count; ++i) {
      const Coordinate at = to.inside(0, i / 2 * span + 2 * int(arch::lane_index()) + i % 2);
      shares[i / 2][i % 2] = arch::load_if(true, Source::address(view, at));
    }
  }
  ESTOC_DEVICE void enter(const StridedView& /*view*/, const Destination<shape.scattered>& /*to*/,
                          SubtilePosition subtile) {
    if (subtile.slab != 0 && !shape.has_seams()) return;
    using Words = Vector<Conditional<sizeof(T) == 1, u16, u32>, ceil_div<int>(sizeof(T), 2)>;
    ESTOC_UNROLL
    for (int j = 0; j < shape.width() / 8; ++j) {
      const int column = subtile.first_column + 8 * j;
      auto words = reinterpret_bits<Words>(Vector<T, 2>{{shares[column / span][0], shares[column / span][1]}});
      ESTOC_UNROLL
      for (auto& word : words.values) word = arch::shuffle(u32(word), own_column(column % span) / 2);
      current[j] = reinterpret_bits<Vector<T, 2>>(words);
    }
  }
  ESTOC_DEVICE Vector<T, 2> pair(const StridedView& /*view*/, SubtilePosition /*subtile*/, int i) {
    return current[i / 2];
  }
};

// The four lanes that share a row take every fourth 64 bytes of it.
template <class Source, SubtileShape shape>
ESTOC_DEVICE void bring_into_l2(const StridedView& view, const Destination<shape.scattered>& to) {
  constexpr int step = 64 / sizeof(typename Source::Element);
  const int columns = lesser(shape.columns, to.columns - to.origin.column);
  ESTOC_NO_UNROLL
  for (int i = 0; i < 2 * shape.slabs; ++i) {
    const auto* row = Source::address(view, to.inside(own_row<shape>(i / 2, i % 2), 0));
    ESTOC_NO_UNROLL
    for (int column = arch::lane_index() % 4 * step; column < columns; column += 4 * step)
      arch::prefetch_l2(row + column * view.column_stride);
  }
}

// A whole matrix waits in L2, and is read along the rows, with far less arithmetic than an address for each element.
template <class Source, SubtileShape shape, Varies varies>
  requires(varies == Varies::both_ways || varies == Varies::in_pairs)
struct HeldSource<Source, shape, varies> {
  using T = typename Source::Element;
  const T* next[2];
  int columns_left;

  ESTOC_DEVICE HeldSource(const StridedView& view, const Destination<shape.scattered>& to) {
    bring_into_l2<Source, shape>(view, to);
  }
  ESTOC_DEVICE void enter(const StridedView& view, const Destination<shape.scattered>& to, SubtilePosition subtile) {
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half)
      next[half] =
          Source::address(view, to.inside(own_row<shape>(subtile.slab, half), own_column(subtile.first_column)));
    columns_left = to.columns - to.origin.column - own_column(subtile.first_column);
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

// Pairs of 16-bit values would take four times the loads. So each of a row's four lanes loads one of four neighbouring
// pieces, and they exchange words until each has its own pair of every piece.
template <class Source, SubtileShape shape, Varies varies>
  requires(varies >= Varies::in_vectors)
struct HeldSource<Source, shape, varies> {
  using T = typename Source::Element;
  static constexpr bool whole = varies == Varies::held;
  static constexpr int runs = (whole ? shape.columns : shape.width()) / 32;
  Vector<u32, 4> words[whole ? shape.slabs : 1][2][runs];

  ESTOC_DEVICE HeldSource(const StridedView& view, const Destination<shape.scattered>& to) {
    if constexpr (!whole) bring_into_l2<Source, shape>(view, to);
    ESTOC_UNROLL
    for (int slab = 0; slab < (whole ? shape.slabs : 0); ++slab) load(view, to, {slab, 0});
  }
  ESTOC_DEVICE void enter(const StridedView& view, const Destination<shape.scattered>& to, SubtilePosition subtile) {
    if constexpr (!whole) load(view, to, subtile);
  }
  ESTOC_DEVICE Vector<T, 2> pair(const StridedView& /*view*/, SubtilePosition subtile, int i) {
    auto& [run] = words[whole ? subtile.slab : 0][i % 2][(whole ? subtile.first_column / 32 : 0) + i / 8];
    if (i % 8 < 2) exchange(run);
    return reinterpret_bits<Vector<T, 2>>(run[i / 2 % 4]);
  }

 private:
  ESTOC_DEVICE void load(const StridedView& view, const Destination<shape.scattered>& to, SubtilePosition from) {
    const int first = from.first_column + int(arch::lane_index() % 4 * 8), left = to.columns - to.origin.column - first;
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const T* const row = Source::address(view, to.inside(own_row<shape>(from.slab, half), 0)) + first;
      ESTOC_UNROLL
      for (int run = 0; run < runs; ++run)
        words[whole ? from.slab : 0][half][run] =
            arch::load_if(32 * run < left, reinterpret_cast<const Vector<u32, 4>*>(row + 32 * run));
    }
  }

  ESTOC_DEVICE static void exchange(u32 (&run)[4]) {
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int mask = 1 + i / 2, low = i < 2 ? 2 * i : i - 2;
      const bool upper = (arch::lane_index() & mask) != 0;
      const u32 received = arch::shuffle_xor(upper ? run[low] : run[low + mask], mask);
      run[low] = upper ? received : run[low];
      run[low + mask] = upper ? run[low + mask] : received;
    }
  }
};

template <class Steps, class... Sources, SubtileShape shape>
class SubtileEpilogue<Fused<Steps, Sources...>, shape> : HeldSource<Sources, shape>... {
 public:
  ESTOC_DEVICE SubtileEpilogue(const Fused<Steps, Sources...>& epilogue, const Destination<shape.scattered>& to)
      : HeldSource<Sources, shape>(epilogue.sources[Sources::index], to)..., epilogue_(epilogue), to_(to) {}

  ESTOC_DEVICE void enter([[maybe_unused]] SubtilePosition subtile) {
    (HeldSource<Sources, shape>::enter(epilogue_.sources[Sources::index], to_, subtile), ...);
  }

  template <class Sum>
  ESTOC_DEVICE auto apply([[maybe_unused]] SubtilePosition subtile, [[maybe_unused]] int i, const Sum* sums,
                          const Sum* second) {
    return combine(sums, second, HeldSource<Sources, shape>::pair(epilogue_.sources[Sources::index], subtile, i)...);
  }

 private:
  template <class Sum, class... Pairs>
  ESTOC_DEVICE Vector<typename Steps::Scalar, 2> combine(const Sum* sums, const Sum* second, Pairs... pairs) const {
    return {{epilogue_.combine(sums[0], second[0], pairs.values[0]...),
             epilogue_.combine(sums[1], second[1], pairs.values[1]...)}};
  }

  const Fused<Steps, Sources...>& epilogue_;
  const Destination<shape.scattered>& to_;
};

}  // namespace estoc::detail

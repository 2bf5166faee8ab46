#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/subtile_shape.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Whether a subtile has a neighbour on each side, with which it shares the pieces of 16 bytes that lie across both.
struct Seams {
  bool left, right;
};

// One subtile buffer: how a warp fills it from its registers, and how it goes on to global memory.
template <SubtileShape shape> class SubtileBuffer {
 public:
  using T = TypeOf<shape.type>;
  // Two neighbours in a row, as bits, so that they stay in one register.
  using Pair = Conditional<sizeof(T) == 1, u16, Conditional<sizeof(T) == 2, u32, Vector<u32, 2>>>;

  ESTOC_DEVICE explicit SubtileBuffer(arch::SharedAddress base) : base_(base) {}

  // `pairs` holds the subtile's values in accumulator order.
  ESTOC_DEVICE void fill(const Pair* pairs) const {
    if constexpr (sizeof(T) == 2)
      fill_by_matrices(pairs);
    else
      fill_by_pairs(pairs);
  }

  // `left` holds the subtile before this one in the same rows, if `seams` says so.
  ESTOC_DEVICE void store(const Destination<shape.scattered>& to, Coordinate corner, SubtileBuffer left,
                          Seams seams) const {
    if constexpr (shape.uses_tma()) arch::fence_async_shared();
    arch::sync_warp();
    if constexpr (shape.scattered) {
      scatter<shape.aligned ? 16 / sizeof(T) : 1>(to, corner);
    } else if constexpr (!shape.aligned) {
      if constexpr (shape.realigns())
        if (to.matrix.view.column_stride == 1) return store_realigned(to, corner, left, seams);
      store_by_threads<1>(to, corner);
    } else {
      // TMA clips to the matrix, but knows nothing of groups, which share out its lines.
      const bool cut = shape.ragged && (row_major ? corner.row + 16 > to.rows : corner.column + width > to.columns);
      if (cut) store_by_threads<16 / sizeof(T)>(to, corner);
      const auto [inner, outer] = to.matrix.map_batch(corner.batch);
      const int at[] = {row_major ? corner.column : corner.row, row_major ? corner.row : corner.column, inner, outer};
      if (arch::elect_one()) {
        if (!cut) arch::tma_store(to.matrix.map, at, base_, to.matrix.hint);
        arch::tma_store_commit();
      }
    }
  }

 private:
  static constexpr bool row_major = shape.layout == Layout::row_major;
  static constexpr int width = shape.width(), line_length = shape.line_length();
  static constexpr arch::Swizzle swizzle = shape.swizzle();

  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress address(u32 row, u32 column) const {
    const u32 index = row_major ? row * line_length + column : column * line_length + row;
    return base_ + arch::swizzled(index * sizeof(T), swizzle);
  }

  ESTOC_DEVICE void fill_by_matrices(const Pair* pairs) const {
    constexpr int count = width == 8 ? 2 : 4;
    const u32 line = arch::lane_index() % 8, matrix = arch::lane_index() / 8 % count;
    ESTOC_UNROLL
    for (int first = 0; first < width; first += 4 * count) {
      u32 matrices[count];
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) matrices[i] = pairs[first / 4 + i];
      const u32 row = matrix % 2 * 8, column = first + matrix / 2 * 8;
      arch::stmatrix<!row_major>(row_major ? address(row + line, column) : address(row, column + line), matrices);
    }
  }

  ESTOC_DEVICE void fill_by_pairs(const Pair* pairs) const {
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const u32 row = lane / 4 + i % 2 * 8, column = i / 2 * 8 + lane % 4 * 2;
      const auto pair = reinterpret_bits<Vector<T, 2>>(pairs[i]);
      if constexpr (row_major) {
        arch::store_shared(address(row, column), pair);
      } else {
        arch::store_shared(address(row, column), pair.values[0]);
        arch::store_shared(address(row, column + 1), pair.values[1]);
      }
    }
  }

  // Neighbouring lanes take neighbouring pieces of a line, `count` elements each, and go down the lines together.
  template <int count>
  ESTOC_DEVICE void store_by_threads(const Destination<shape.scattered>& to, Coordinate corner) const {
    using Piece = Vector<T, count>;
    constexpr int lines = shape.lines(), across = lesser(line_length / count, +arch::warp_size);
    constexpr int step = arch::warp_size / across, batch = clamped(lines / step, 1, count == 1 ? 4 : 1);
    const StridedView& view = to.matrix.view;
    const i64 line_stride = row_major ? view.row_stride : view.column_stride;
    const int first_line = arch::lane_index() / across;
    const int lines_left = lesser(row_major ? to.rows - corner.row : to.columns - corner.column, +lines);
    const int length = lesser(row_major ? to.columns - corner.column : to.rows - corner.row, +line_length);
    ESTOC_NO_UNROLL
    for (int along = arch::lane_index() % across * count; along < length; along += across * count) {
      T* next = view.address<T>(corner) + first_line * line_stride +
                along * (row_major ? view.column_stride : view.row_stride);
      ESTOC_NO_UNROLL
      for (int first = first_line; first < lines_left; first += batch * step) {
        Piece pieces[batch];  // loaded together, since each store would otherwise wait for its load
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i)
          pieces[i] =
              arch::load_shared<Piece>(row_major ? address(first + i * step, along) : address(along, first + i * step));
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i, next += step * line_stride)
          arch::store_if(first + i * step < lines_left, reinterpret_cast<Piece*>(next), pieces[i]);
      }
    }
  }

  // The 16 bytes that start `early` bytes before `own`, which follows `before`.
  ESTOC_DEVICE static Vector<u32, 4> shifted(Vector<u32, 4> before, Vector<u32, 4> own, u32 early) {
    u32 words[] = {before.values[0], before.values[1], before.values[2], before.values[3],
                   own.values[0],    own.values[1],    own.values[2],    own.values[3]};
    ESTOC_UNROLL
    for (int i = 0; i < 6; ++i) words[i] = (early & 8) != 0 ? words[i] : words[i + 2];
    ESTOC_UNROLL
    for (int i = 0; i < 5; ++i) words[i] = (early & 4) != 0 ? words[i] : words[i + 1];
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) own.values[i] = u32((u64(words[i + 1]) << 32 | words[i]) >> (32 - early % 4 * 8));
    return own;
  }

  // Calls visit(row, where it starts, the elements since the last multiple of 16 bytes). A lane takes 16 bytes of a
  // row.
  template <class Visit>
  ESTOC_DEVICE static void for_own_rows(const StridedView& view, Coordinate corner, Visit visit) {
    constexpr int across = width * sizeof(T) / 16, step = arch::warp_size / across;
    const int first = int(arch::lane_index() / across);
    T* start = view.address<T>(corner) + first * view.row_stride;
    ESTOC_UNROLL
    for (int row = 0; row < 16; row += step, start += step * view.row_stride)
      visit(first + row, start, int(low_bits_of(start) % 16 / sizeof(T)));
  }

  // For rows that start anywhere. Each is cut where memory has a multiple of 16 bytes, and only its ends leave by
  // elements.
  ESTOC_DEVICE void store_realigned(const Destination<shape.scattered>& to, Coordinate corner, SubtileBuffer left,
                                    Seams seams) const {
    using Piece = Vector<u32, 4>;
    constexpr int count = 16 / sizeof(T), across = width / count;
    const StridedView& view = to.matrix.view;
    const int own = int(arch::lane_index() % across);
    const int rows_left = to.rows - corner.row, length = to.columns - corner.column;
    const auto at = [&](int row, int column) {
      return column < 0 ? left.address(row, width + column) : address(row, column);
    };
    for_own_rows(view, corner, [&](int row, T* start, int early) {
      const int column = own * count, first = column - early;
      const Piece before = arch::load_shared<Piece>(at(row, seams.left ? column - count : greater(column - count, 0)));
      const Piece piece = shifted(before, arch::load_shared<Piece>(address(row, column)), early * sizeof(T));
      arch::store_if(row < rows_left && (seams.left || first >= 0) && first + count <= length,
                     reinterpret_cast<Piece*>(start + first), piece);
    });
    const auto store_end = [&](int row, T* start, int first, int end) {
      ESTOC_UNROLL
      for (int i = 0; i < count; i += across) {
        const int column = first + i + own;
        const bool exists = row < rows_left && column < end;
        arch::store_if(exists, start + column, arch::load_shared<T>(at(row, exists ? column : 0)));
      }
    };
    const int end = lesser(length, +width);
    if (!seams.left)
      for_own_rows(view, corner, [&](int row, T* start, int early) {
        store_end(row, start, 0, lesser((count - early) % count, end));
      });
    if (!seams.right || length <= width)
      for_own_rows(view, corner, [&](int row, T* start, int early) {
        store_end(row, start, greater(end - (end + early) % count, seams.left ? -count : 0), end);
      });
  }

  // For rows that each have their own place, which one lane finds for the others.
  template <int count> ESTOC_DEVICE void scatter(const Destination<shape.scattered>& to, Coordinate corner) const {
    using Piece = Vector<T, count>;
    constexpr int pieces = width / count, rounds = ceil_div(16 * pieces, +arch::warp_size), batch = lesser(rounds, 4);
    const StridedView& view = to.matrix.view;
    const int lane = arch::lane_index(), own = corner.row + lane % 16;
    const int own_place = own < to.rows ? to.place_of(own) : -1;
    T* const origin = view.address<T>({corner.batch, 0, corner.column});
    ESTOC_NO_UNROLL
    for (int first = 0; first < rounds; first += batch) {
      Piece loaded[batch];
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int piece = (first + i) * arch::warp_size + lane;
        loaded[i] = arch::load_shared<Piece>(address(piece / pieces % 16, piece % pieces * count));
      }
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int piece = (first + i) * arch::warp_size + lane, row = piece / pieces, column = piece % pieces * count;
        const int place = int(arch::shuffle(u32(own_place), row % 16));
        T* const at = origin + place * view.row_stride + column * (count == 1 ? view.column_stride : 1);
        arch::store_if(place >= 0 && row < 16 && corner.column + column < to.columns, reinterpret_cast<Piece*>(at),
                       loaded[i]);
      }
    }
  }

  arch::SharedAddress base_;
};

}  // namespace estoc::detail

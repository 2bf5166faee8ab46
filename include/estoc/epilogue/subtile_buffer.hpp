// The shared-memory buffer of one epilogue subtile, and the ways from it to global memory: TMA, or plain stores.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/subtile_shape.hpp>
#include <estoc/tile/arithmetic.hpp>
#include <estoc/tile/named_barriers.hpp>

namespace estoc::detail {

// Whether a subtile has a neighbour on each side, with which it shares the 16-byte stores that span both.
struct Neighbours {
  bool left, right;
};

template <SubtileShape shape> class SubtileBuffer {
 public:
  using T = TypeOf<shape.type>;
  // Two consecutive elements of a row, as bits, so that they stay in one register.
  using Pair = Conditional<sizeof(T) == 1, u16, Conditional<sizeof(T) == 2, u32, Vector<u32, 2>>>;

  ESTOC_DEVICE explicit SubtileBuffer(arch::SharedAddress base) : base_(base) {}

  // This warp's place among those that share the buffer, and their barrier.
  ESTOC_DEVICE static int warp() { return int(threadIdx.x / arch::warp_size % shape.warps); }
  ESTOC_DEVICE static void sync() {
    constexpr u32 threads = shape.warps * arch::warp_size;
    if constexpr (shape.warps == 1)
      arch::sync_warp();
    else
      arch::barrier_sync(named_barrier::writer + threadIdx.x / threads, threads);
  }

  // `pairs` holds the warp's values in accumulator order.
  ESTOC_DEVICE void fill(const Pair* pairs) const {
    if constexpr (sizeof(T) == 2)
      fill_by_stmatrix(pairs);
    else
      fill_by_pairs(pairs);
  }

  // `left` holds the subtile before this one in the same rows, if `neighbours` says so.
  ESTOC_DEVICE void store(const Destination<shape.scatter>& to, Coordinate corner, SubtileBuffer left,
                          Neighbours neighbours) const {
    if constexpr (shape.uses_tma()) arch::fence_async_shared();
    sync();
    if constexpr (shape.scatter.merges_phases) {
      scatter_elements(to, corner);
    } else if constexpr (shape.scatter.exists() && !row_major) {
      scatter_columns(to, corner);
    } else if constexpr (shape.scatter.exists()) {
      scatter_rows<shape.aligned ? 16 / sizeof(T) : 1>(to, corner);
    } else if constexpr (!shape.aligned) {
      if constexpr (shape.realigns())
        if (to.matrix.view.column_stride == 1) return store_realigned(to, corner, left, neighbours);
      store_by_threads<1>(to, corner);
    } else {
      store_by_tma(to, corner);
    }
  }

  // After a fence and `sync`.
  ESTOC_DEVICE void store_by_tma(const Destination<shape.scatter>& to, Coordinate corner) const {
    // TMA clips to the matrix, but not to a group's end, so the threads store a subtile that crosses one.
    const bool crosses_group =
        shape.ragged && (row_major ? corner.row + 16 > to.rows : corner.column + width > to.columns);
    if (crosses_group) store_by_threads<16 / sizeof(T)>(to, corner);
    const auto [inner, outer] = to.matrix.map_batch(corner.batch);
    const int at[] = {row_major ? corner.column : corner.row, row_major ? corner.row : corner.column, inner, outer};
    if (arch::elect_one()) {
      if constexpr (shape.accumulates)
        arch::tma_reduce_add(to.matrix.map, at, base_, to.matrix.hint);
      else if (!crosses_group)
        arch::tma_store(to.matrix.map, at, base_, to.matrix.hint);
      arch::tma_store_commit();
    }
  }

  // The same where `indices` place the rows, or in a transposed product the columns.
  ESTOC_DEVICE void store_at_indices(const Destination<shape.scatter>& to, Coordinate corner,
                                     const Indices& indices) const {
    constexpr bool by_rows = shape.indexed == Axis::rows;
    constexpr int count = shape.aligned && by_rows == row_major ? 16 / sizeof(T) : 1,
                  line_chunks = contiguous_extent / count;
    constexpr int chunks = 16 * width / count, batch = lesser(ceil_div(chunks, +arch::warp_size), 4);
    using Chunk = Vector<T, count>;
    sync();
    ESTOC_NO_UNROLL
    for (int first = arch::lane_index(); first < chunks; first += batch * arch::warp_size) {
      Chunk loaded[batch];
      Coordinate places[batch];
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int chunk = first + i * arch::warp_size, strided = chunk / line_chunks,
                  contiguous = chunk % line_chunks * count;
        const int row = row_major ? strided : contiguous, column = row_major ? contiguous : strided;
        loaded[i] = arch::load_shared<Chunk>(address(row, column));
        places[i] = {corner.batch, corner.row + row, corner.column + column};
        int& index = by_rows ? places[i].row : places[i].column;
        index = to.holds(places[i]) ? indices[index] : -1;
      }
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i)
        arch::store_if((by_rows ? places[i].row : places[i].column) >= 0,
                       reinterpret_cast<Chunk*>(to.matrix.view.template address<T>(places[i])), loaded[i]);
    }
  }

 private:
  static constexpr bool row_major = shape.layout == Layout::row_major;
  static constexpr int width = shape.width(), contiguous_extent = shape.contiguous_extent();
  static constexpr arch::Swizzle swizzle = shape.swizzle();

  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress address(u32 row, u32 column) const {
    const u32 index = row_major ? row * contiguous_extent + column : column * contiguous_extent + row;
    return base_ + arch::swizzled(index * sizeof(T), swizzle);
  }

  ESTOC_DEVICE void fill_by_stmatrix(const Pair* pairs) const {
    constexpr int count = width == 8 ? 2 : 4;
    const u32 matrix_row = arch::lane_index() % 8, matrix = arch::lane_index() / 8 % count;
    ESTOC_UNROLL
    for (int first = 0; first < width; first += 4 * count) {
      u32 matrices[count];
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) matrices[i] = pairs[first / 4 + i];
      const u32 row = 16 * warp() + matrix % 2 * 8, column = first + matrix / 2 * 8;
      arch::stmatrix<!row_major>(row_major ? address(row + matrix_row, column) : address(row, column + matrix_row),
                                 matrices);
    }
  }

  ESTOC_DEVICE void fill_by_pairs(const Pair* pairs) const {
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const u32 row = 16 * warp() + lane / 4 + i % 2 * 8, column = i / 2 * 8 + lane % 4 * 2;
      const auto pair = reinterpret_bits<Vector<T, 2>>(pairs[i]);
      if constexpr (row_major) {
        arch::store_shared(address(row, column), pair);
      } else {
        arch::store_shared(address(row, column), pair.values[0]);
        arch::store_shared(address(row, column + 1), pair.values[1]);
      }
    }
  }

  // Coalesced stores: consecutive lanes take consecutive vectors of `count` elements, and step along the strided
  // dimension together.
  template <int count>
  ESTOC_DEVICE void store_by_threads(const Destination<shape.scatter>& to, Coordinate corner) const {
    using Chunk = Vector<T, count>;
    constexpr int strided_extent = shape.strided_extent(),
                  row_lanes = lesser(contiguous_extent / count, +arch::warp_size);
    constexpr int step = arch::warp_size / row_lanes, batch = clamped(strided_extent / step, 1, count == 1 ? 4 : 1);
    const StridedView& view = to.matrix.view;
    const i64 stride = row_major ? view.row_stride : view.column_stride;
    const int first_strided = arch::lane_index() / row_lanes;
    const int strided_left = lesser(row_major ? to.rows - corner.row : to.columns - corner.column, +strided_extent);
    const int length = lesser(row_major ? to.columns - corner.column : to.rows - corner.row, +contiguous_extent);
    ESTOC_NO_UNROLL
    for (int contiguous = arch::lane_index() % row_lanes * count; contiguous < length;
         contiguous += row_lanes * count) {
      T* next = view.address<T>(corner) + first_strided * stride +
                contiguous * (row_major ? view.column_stride : view.row_stride);
      ESTOC_NO_UNROLL
      for (int first = first_strided; first < strided_left; first += batch * step) {
        Chunk loaded[batch];  // loaded together, since each store would otherwise wait for its load
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i)
          loaded[i] = arch::load_shared<Chunk>(row_major ? address(first + i * step, contiguous)
                                                         : address(contiguous, first + i * step));
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i, next += step * stride)
          arch::store_if(first + i * step < strided_left, reinterpret_cast<Chunk*>(next), loaded[i]);
      }
    }
  }

  // The 16 bytes that start `misalignment` bytes before `current`, which follows `before`.
  ESTOC_DEVICE static Vector<u32, 4> shifted(Vector<u32, 4> before, Vector<u32, 4> current, u32 misalignment) {
    u32 words[] = {before.values[0],  before.values[1],  before.values[2],  before.values[3],
                   current.values[0], current.values[1], current.values[2], current.values[3]};
    ESTOC_UNROLL
    for (int i = 0; i < 6; ++i) words[i] = (misalignment & 8) != 0 ? words[i] : words[i + 2];
    ESTOC_UNROLL
    for (int i = 0; i < 5; ++i) words[i] = (misalignment & 4) != 0 ? words[i] : words[i + 1];
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i)
      current.values[i] = u32((u64(words[i + 1]) << 32 | words[i]) >> (32 - misalignment % 4 * 8));
    return current;
  }

  // Calls visit(row, its start, its misalignment in elements past a multiple of 16 bytes) for this lane's rows. A lane
  // takes 16 bytes of a row.
  template <class Visit>
  ESTOC_DEVICE static void for_lane_rows(const StridedView& view, Coordinate corner, Visit visit) {
    constexpr int row_lanes = width * sizeof(T) / 16, step = arch::warp_size / row_lanes;
    const int first = int(arch::lane_index() / row_lanes);
    T* start = view.address<T>(corner) + first * view.row_stride;
    ESTOC_UNROLL
    for (int row = 0; row < 16; row += step, start += step * view.row_stride)
      visit(first + row, start, int(low_bits_of(start) % 16 / sizeof(T)));
  }

  // For unaligned rows. Each is cut at the multiples of 16 bytes in global memory, and only its two ends are stored
  // element by element.
  ESTOC_DEVICE void store_realigned(const Destination<shape.scatter>& to, Coordinate corner, SubtileBuffer left,
                                    Neighbours neighbours) const {
    using Chunk = Vector<u32, 4>;
    constexpr int count = 16 / sizeof(T), row_lanes = width / count;
    const StridedView& view = to.matrix.view;
    const int lane_slot = int(arch::lane_index() % row_lanes);
    const int rows_left = to.rows - corner.row, length = to.columns - corner.column;
    const auto at = [&](int row, int column) {
      return column < 0 ? left.address(row, width + column) : address(row, column);
    };
    for_lane_rows(view, corner, [&](int row, T* start, int misalignment) {
      const int column = lane_slot * count, first = column - misalignment;
      const Chunk before =
          arch::load_shared<Chunk>(at(row, neighbours.left ? column - count : greater(column - count, 0)));
      const Chunk chunk = shifted(before, arch::load_shared<Chunk>(address(row, column)), misalignment * sizeof(T));
      arch::store_if(row < rows_left && (neighbours.left || first >= 0) && first + count <= length,
                     reinterpret_cast<Chunk*>(start + first), chunk);
    });
    const auto store_end = [&](int row, T* start, int first, int end) {
      ESTOC_UNROLL
      for (int i = 0; i < count; i += row_lanes) {
        const int column = first + i + lane_slot;
        const bool exists = row < rows_left && column < end;
        arch::store_if(exists, start + column, arch::load_shared<T>(at(row, exists ? column : 0)));
      }
    };
    const int end = lesser(length, +width);
    if (!neighbours.left)
      for_lane_rows(view, corner, [&](int row, T* start, int misalignment) {
        store_end(row, start, 0, lesser((count - misalignment) % count, end));
      });
    if (!neighbours.right || length <= width)
      for_lane_rows(view, corner, [&](int row, T* start, int misalignment) {
        store_end(row, start, greater(end - (end + misalignment) % count, neighbours.left ? -count : 0), end);
      });
  }

  // For scattered rows of a row-major result. One lane locates each row, and shuffles that to the others.
  template <int count> ESTOC_DEVICE void scatter_rows(const Destination<shape.scatter>& to, Coordinate corner) const {
    using Chunk = Vector<T, count>;
    constexpr int row_chunks = width / count, rounds = ceil_div(16 * row_chunks, +arch::warp_size),
                  batch = lesser(rounds, 4);
    const StridedView& view = to.matrix.view;
    const int lane = arch::lane_index(), lane_row = corner.row + lane % 16;
    const ResultRow located = lane_row < to.rows ? to.result_row(lane_row) : ResultRow{0, -1};
    T* const origin = view.address<T>({corner.batch, 0, corner.column});
    ESTOC_NO_UNROLL
    for (int first = 0; first < rounds; first += batch) {
      Chunk loaded[batch];
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int chunk = (first + i) * arch::warp_size + lane;
        loaded[i] = arch::load_shared<Chunk>(address(chunk / row_chunks % 16, chunk % row_chunks * count));
      }
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int chunk = (first + i) * arch::warp_size + lane, row = chunk / row_chunks,
                  column = chunk % row_chunks * count;
        const int output_row = int(arch::shuffle(u32(located.row), row % 16));
        T* at = origin + output_row * view.row_stride + column * (count == 1 ? view.column_stride : 1);
        if constexpr (shape.scatter.per_image)
          at += arch::shuffle(u32(located.image), row % 16) * view.outer_batch_stride;
        arch::store_if(output_row >= 0 && row < 16 && corner.column + column < to.columns, reinterpret_cast<Chunk*>(at),
                       loaded[i]);
      }
    }
  }

  // The same for a column-major result. A lane keeps to one vector of rows, and steps through its warp's columns.
  ESTOC_DEVICE void scatter_columns(const Destination<shape.scatter>& to, Coordinate corner) const {
    constexpr int count = shape.scatter.pixel_vector, row_lanes = lesser(contiguous_extent / count, +arch::warp_size);
    constexpr int step = arch::warp_size / row_lanes, warp_columns = width / shape.warps;
    constexpr int batch = lesser(ceil_div(warp_columns, step), 8);
    using Chunk = Vector<T, count>;
    const StridedView& view = to.matrix.view;
    const int first_column = warp() * warp_columns + int(arch::lane_index() / row_lanes);
    const int end = lesser(to.columns - corner.column, (warp() + 1) * warp_columns);
    ESTOC_UNROLL
    for (int first_row = 0; first_row < contiguous_extent; first_row += row_lanes * count) {
      const int row = first_row + int(arch::lane_index() % row_lanes) * count;
      const Coordinate at = to.in_result({corner.batch, corner.row + row, corner.column + first_column});
      const int columns = corner.row + row < to.rows && at.row >= 0 ? end : 0;
      T* next = view.address<T>(at);
      ESTOC_NO_UNROLL
      for (int first = first_column; first < columns; first += batch * step) {
        Chunk loaded[batch];
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i) loaded[i] = arch::load_shared<Chunk>(address(row, first + i * step));
        ESTOC_UNROLL
        for (int i = 0; i < batch; ++i, next += step * view.column_stride)
          arch::store_if(first + i * step < columns, reinterpret_cast<Chunk*>(next), loaded[i]);
      }
    }
  }

  // For merged stride phases, where neighbouring columns may belong to different pixels.
  ESTOC_DEVICE void scatter_elements(const Destination<shape.scatter>& to, Coordinate corner) const {
    const int row = arch::lane_index() % 16;
    const int columns = corner.row + row < to.rows ? lesser(to.columns - corner.column, +width) : 0;
    ESTOC_NO_UNROLL
    for (int column = arch::lane_index() / 16; column < columns; column += arch::warp_size / 16) {
      const Coordinate at = to.in_result({corner.batch, corner.row + row, corner.column + column});
      arch::store_if(at.row >= 0, to.matrix.view.template address<T>(at), arch::load_shared<T>(address(row, column)));
    }
  }

  arch::SharedAddress base_;
};

}  // namespace estoc::detail

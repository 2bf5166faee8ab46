#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/functors.hpp>
#include <estoc/epilogue/staging_shape.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc::detail {

// Applies the epilogue to a warp's sums and stores the results, whichever lane holds which sum. They change hands in
// shared memory first, so that neighbouring lanes read C and write the result along its lines.
template <StagingShape shape> class GenericWriter {
 public:
  static constexpr int bytes_per_warp = shape.bytes();

  ESTOC_DEVICE GenericWriter(arch::SharedAddress buffers, u32 warp)
      : buffer_(buffers + warp * bytes_per_warp), leads_(warp < shape.partner_step) {}

  // The column of the result at which a warp's accumulators start, from their column in the tile.
  ESTOC_DEVICE static int result_column(int column) { return column / (shape.gated ? 2 : 1); }

  ESTOC_DEVICE static Destination<shape.scattered> destination(const auto& arguments, const WorkTile& work,
                                                               Coordinate origin) {
    return destination_of<shape.scattered>(arguments, work, origin);
  }

  // With partners, every warp of the block must call this.
  template <class Sums, class Epilogue>
  ESTOC_DEVICE void write(const Sums& sums, const Epilogue& epilogue, const Destination<shape.scattered>& to) const {
    ESTOC_NO_UNROLL
    for (int first = 0; first < all_lines; first += lines) {
      stage(sums, first);
      sync();
      if (shape.partners == 1 || leads_) drain(epilogue, to, moved(to.origin, first, 0));
      sync();
    }
  }

 private:
  using Sum = TypeOf<shape.sum>;
  using D = TypeOf<shape.output>;
  static constexpr bool row_major = shape.layout == Layout::row_major;
  static constexpr int all_lines = shape.all_lines(), lines = shape.lines();
  static constexpr int line_length = shape.line_length(), pitch = shape.pitch();
  static constexpr int results_in_line = shape.gated ? line_length / 2 : line_length;
  static constexpr int piece = shape.aligned ? power_of_two_in(results_in_line, 16 / sizeof(D)) : 1;
  static constexpr int widest_shared = 16 / sizeof(Sum);

  ESTOC_DEVICE static void sync() { shape.partners > 1 ? arch::sync_block() : arch::sync_warp(); }

  ESTOC_DEVICE static Coordinate moved(Coordinate at, int line, int along) {
    return {at.batch, at.row + (row_major ? line : along), at.column + (row_major ? along : line)};
  }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress address(u32 line, u32 along) const {
    return buffer_ + (line * pitch + along) * u32(sizeof(Sum));
  }

  template <class Sums> ESTOC_DEVICE void stage(const Sums& sums, int first_line) const {
    constexpr LaneAxis down = row_major ? Sums::map.rows : Sums::map.columns;
    constexpr LaneAxis across = row_major ? Sums::map.columns : Sums::map.rows;
    constexpr int own_lines = all_lines / down.lanes(), own_length = line_length / across.lanes();
    constexpr int count = power_of_two_in(across.run, +widest_shared);
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < own_lines; ++i) {
      const u32 line = down.first(lane) + down.offset(i) - first_line;
      if (line >= lines) continue;
      ESTOC_UNROLL
      for (int j = 0; j < own_length; j += count) {
        Vector<Sum, count> run;
        ESTOC_UNROLL
        for (int v = 0; v < count; ++v) run.values[v] = row_major ? sums.values[i][j + v] : sums.values[j + v][i];
        arch::store_shared(address(line, across.first(lane) + across.offset(j)), run);
      }
    }
  }

  ESTOC_DEVICE void gather(Sum (&sums)[piece], arch::SharedAddress from) const {
    constexpr int count = lesser(+piece, +widest_shared);
    ESTOC_UNROLL
    for (int partner = 0; partner < shape.partners; ++partner, from += shape.partner_step * bytes_per_warp) {
      ESTOC_UNROLL
      for (int j = 0; j < piece; j += count) {
        const auto run = arch::load_shared<Vector<Sum, count>>(from + j * u32(sizeof(Sum)));
        ESTOC_UNROLL
        for (int v = 0; v < count; ++v) sums[j + v] = partner == 0 ? run.values[v] : plus(sums[j + v], run.values[v]);
      }
    }
  }

  template <class Epilogue>
  ESTOC_DEVICE void drain(const Epilogue& epilogue, const Destination<shape.scattered>& to, Coordinate corner) const {
    ESTOC_NO_UNROLL
    for (u32 index = arch::lane_index() * piece; index < lines * results_in_line; index += arch::warp_size * piece) {
      const u32 line = index / results_in_line, along = index % results_in_line;
      Coordinate at = moved(corner, line, along);
      if (!to.holds(at)) continue;
      at.row = to.place_of(at.row);
      if (shape.scattered && at.row < 0) continue;
      Sum sums[piece], second[piece] = {};
      gather(sums, address(line, along));
      if constexpr (shape.gated) gather(second, address(line, along + results_in_line));
      decltype(apply_epilogue(epilogue, sums[0], sums[0], at)) results[piece];
      ESTOC_UNROLL
      for (int v = 0; v < piece; ++v) results[v] = apply_epilogue(epilogue, sums[v], second[v], moved(at, 0, v));
      D* const place = to.matrix.view.template address<D>({to.batch, at.row, at.column});
      arch::store_if(true, reinterpret_cast<Vector<D, piece>*>(place), rounded<D>(results));
    }
  }

  arch::SharedAddress buffer_;
  bool leads_;
};

}  // namespace estoc::detail

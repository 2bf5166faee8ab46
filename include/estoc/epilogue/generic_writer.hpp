// The multistage kernel's epilogue writer, for any lane map.
#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/functors.hpp>
#include <estoc/epilogue/staging_shape.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc::detail {

// Applies the epilogue to a warp's accumulators and stores the results. They go through shared memory first, so that
// the reads of C and the writes of the result are coalesced.
template <StagingShape shape> class GenericWriter {
 public:
  static constexpr int bytes_per_warp = shape.bytes();

  ESTOC_DEVICE GenericWriter(arch::SharedAddress buffers, u32 warp)
      : buffer_(buffers + warp * bytes_per_warp), leads_(warp < shape.partner_step) {}

  // The column of the result at which a warp's accumulators start, from their column in the tile.
  ESTOC_DEVICE static int result_column(int column) { return column / (shape.gated ? 2 : 1); }

  ESTOC_DEVICE static Destination<shape.scatter> destination(const auto& arguments, const WorkTile& work,
                                                             Coordinate origin) {
    return destination_of<shape.scatter>(arguments, work, origin);
  }

  // If warps split K, every warp of the block must call this.
  template <class Accumulators, class Epilogue>
  ESTOC_DEVICE void write(const Accumulators& acc, const Epilogue& epilogue,
                          const Destination<shape.scatter>& to) const {
    ESTOC_NO_UNROLL
    for (int first = 0; first < strided_extent; first += strided_per_pass) {
      stage(acc, first);
      sync();
      if (shape.partners == 1 || leads_) drain(epilogue, to, moved(to.origin, first, 0));
      sync();
    }
  }

 private:
  using Acc = TypeOf<shape.accumulator>;
  using D = TypeOf<shape.output>;
  static constexpr bool row_major = shape.layout == Layout::row_major;
  static constexpr int strided_extent = shape.strided_extent(), strided_per_pass = shape.strided_per_pass();
  static constexpr int contiguous_extent = shape.contiguous_extent(), pitch = shape.pitch();
  static constexpr int contiguous_results = shape.gated ? contiguous_extent / 2 : contiguous_extent;
  static constexpr int widest = shape.scatter.exists() && !row_major ? shape.scatter.pixel_vector
                                : shape.aligned                      ? 16 / sizeof(D)
                                                                     : 1;
  static constexpr int vector_length = power_of_two_in(contiguous_results, +widest);
  static constexpr int shared_vector_length = 16 / sizeof(Acc);

  ESTOC_DEVICE static void sync() { shape.partners > 1 ? arch::sync_block() : arch::sync_warp(); }

  ESTOC_DEVICE static Coordinate moved(Coordinate at, int strided, int contiguous) {
    return {at.batch, at.row + (row_major ? strided : contiguous), at.column + (row_major ? contiguous : strided)};
  }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress address(u32 strided, u32 contiguous) const {
    return buffer_ + (strided * pitch + contiguous) * u32(sizeof(Acc));
  }

  template <class Accumulators> ESTOC_DEVICE void stage(const Accumulators& acc, int first_strided) const {
    constexpr LaneAxis strided_axis = row_major ? Accumulators::map.rows : Accumulators::map.columns;
    constexpr LaneAxis contiguous_axis = row_major ? Accumulators::map.columns : Accumulators::map.rows;
    constexpr int lane_strided = strided_extent / strided_axis.lanes(),
                  lane_contiguous = contiguous_extent / contiguous_axis.lanes();
    constexpr int count = power_of_two_in(contiguous_axis.run, +shared_vector_length);
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < lane_strided; ++i) {
      const u32 strided = strided_axis.first(lane) + strided_axis.offset(i) - first_strided;
      if (strided >= strided_per_pass) continue;
      ESTOC_UNROLL
      for (int j = 0; j < lane_contiguous; j += count) {
        Vector<Acc, count> vector;
        ESTOC_UNROLL
        for (int v = 0; v < count; ++v) vector.values[v] = row_major ? acc.values[i][j + v] : acc.values[j + v][i];
        arch::store_shared(address(strided, contiguous_axis.first(lane) + contiguous_axis.offset(j)), vector);
      }
    }
  }

  ESTOC_DEVICE void gather(Acc (&acc)[vector_length], arch::SharedAddress from) const {
    constexpr int count = lesser(+vector_length, +shared_vector_length);
    ESTOC_UNROLL
    for (int partner = 0; partner < shape.partners; ++partner, from += shape.partner_step * bytes_per_warp) {
      ESTOC_UNROLL
      for (int j = 0; j < vector_length; j += count) {
        const auto vector = arch::load_shared<Vector<Acc, count>>(from + j * u32(sizeof(Acc)));
        ESTOC_UNROLL
        for (int v = 0; v < count; ++v)
          acc[j + v] = partner == 0 ? vector.values[v] : plus(acc[j + v], vector.values[v]);
      }
    }
  }

  template <class Epilogue>
  ESTOC_DEVICE void drain(const Epilogue& epilogue, const Destination<shape.scatter>& to, Coordinate corner) const {
    ESTOC_NO_UNROLL
    for (u32 index = arch::lane_index() * vector_length; index < strided_per_pass * contiguous_results;
         index += arch::warp_size * vector_length) {
      const u32 strided = index / contiguous_results, contiguous = index % contiguous_results;
      Coordinate at = moved(corner, strided, contiguous);
      if (!to.holds(at)) continue;
      at = to.in_result(at);
      if (shape.scatter.exists() && at.row < 0) continue;
      Acc acc[vector_length], second[vector_length] = {};
      gather(acc, address(strided, contiguous));
      if constexpr (shape.gated) gather(second, address(strided, contiguous + contiguous_results));
      decltype(apply_epilogue(epilogue, acc[0], acc[0], at)) results[vector_length];
      ESTOC_UNROLL
      for (int v = 0; v < vector_length; ++v) results[v] = apply_epilogue(epilogue, acc[v], second[v], moved(at, 0, v));
      D* const to_address = to.matrix.view.template address<D>({to.batch + at.batch - corner.batch, at.row, at.column});
      arch::store_if(true, reinterpret_cast<Vector<D, vector_length>*>(to_address), rounded<D>(results));
    }
  }

  arch::SharedAddress buffer_;
  bool leads_;
};

}  // namespace estoc::detail

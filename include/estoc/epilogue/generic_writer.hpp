// The multistage kernel's epilogue writer, for any lane map.
#pragma once

#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/sinks.hpp>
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
    return destination_of<shape.scatter, shape.interleaved>(arguments, work, origin);
  }

  // If warps split K, every warp of the block must call this.
  template <class Accumulators, class Epilogue>
  ESTOC_DEVICE void write(const Accumulators& acc, const Epilogue& epilogue,
                          const Destination<shape.scatter>& to) const {
    write_passes(acc, epilogue, to);
    if constexpr (shape.symmetric)
      if (to.mirror != nullptr)
        GenericWriter<shape.mirror()>(*this).write_passes(acc, Transposed<Epilogue>{epilogue}, to.mirrored());
  }

 private:
  template <StagingShape> friend class GenericWriter;
  using Acc = TypeOf<shape.accumulator>;
  using D = TypeOf<shape.output>;
  static constexpr bool row_major = shape.layout == Layout::row_major;
  static constexpr int strided_extent = shape.strided_extent(), strided_per_pass = shape.strided_per_pass();
  static constexpr int contiguous_extent = shape.contiguous_extent(), pitch = shape.pitch();
  static constexpr int contiguous_results = shape.contiguous_results();
  static constexpr int widest = shape.scatter.exists() && !row_major ? shape.scatter.pixel_vector
                                : shape.aligned                      ? 16 / sizeof(D)
                                                                     : 1;
  static constexpr int vector_length = power_of_two_in(contiguous_results, +widest);
  static constexpr int shared_vector_length = 16 / sizeof(Acc);

  template <StagingShape other>
  ESTOC_DEVICE explicit GenericWriter(const GenericWriter<other>& writer)
      : buffer_(writer.buffer_), leads_(writer.leads_) {}

  ESTOC_DEVICE void write_passes(const auto& acc, const auto& epilogue, const Destination<shape.scatter>& to) const {
    ESTOC_NO_UNROLL
    for (int first = 0; first < strided_extent; first += strided_per_pass) {
      stage(acc, first);
      sync();
      const Coordinate corner = moved(to.origin, first, 0);
      if (shape.partners == 1 || leads_) {
        reduce_all(epilogue, sinks_of(epilogue), to, corner);
        drain(epilogue, to, corner);
      }
      sync();
    }
  }

  template <class... Sinks>
  ESTOC_DEVICE void reduce_all([[maybe_unused]] const auto& epilogue, SinkList<Sinks...> /*sinks*/,
                               [[maybe_unused]] const Destination<shape.scatter>& to,
                               [[maybe_unused]] Coordinate corner) const {
    (reduce_if_asked<Sinks>(epilogue, to, corner), ...);
  }
  template <class Sink>
  ESTOC_DEVICE void reduce_if_asked(const auto& epilogue, const Destination<shape.scatter>& to,
                                    Coordinate corner) const {
    if constexpr (is_reduction(Sink::spec.kind)) reduce<Sink>(epilogue, epilogue.sinks[Sink::index], to, corner);
  }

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

  template <int length> ESTOC_DEVICE void add_partners(Acc (&acc)[length], arch::SharedAddress from) const {
    constexpr int count = lesser(length, +shared_vector_length);
    ESTOC_UNROLL
    for (int partner = 0; partner < shape.partners; ++partner, from += shape.partner_step * bytes_per_warp) {
      ESTOC_UNROLL
      for (int j = 0; j < length; j += count) {
        const auto vector = arch::load_shared<Vector<Acc, count>>(from + j * u32(sizeof(Acc)));
        ESTOC_UNROLL
        for (int v = 0; v < count; ++v)
          acc[j + v] = partner == 0 ? vector.values[v] : plus(acc[j + v], vector.values[v]);
      }
    }
  }

  // The accumulators of `length` results.
  template <int length>
  ESTOC_DEVICE void load(Acc (&acc)[length], Acc (&second)[length], u32 strided, u32 contiguous) const {
    if constexpr (shape.interleaved) {
      Acc both[2 * length];
      add_partners(both, address(strided, 2 * contiguous));
      ESTOC_UNROLL
      for (int v = 0; v < 2 * length; ++v) (v % 2 == 0 ? acc : second)[v / 2] = both[v];
    } else {
      add_partners(acc, address(strided, contiguous));
      if constexpr (shape.gated) add_partners(second, address(strided, contiguous + contiguous_results));
    }
  }

  // Each lane takes a row or a column of the pass, evaluates what the reduction needs, and leaves a partial result.
  template <class Sink, class Epilogue>
  ESTOC_DEVICE void reduce(const Epilogue& epilogue, const SinkArgument& sink, const Destination<shape.scatter>& to,
                           Coordinate corner) const {
    using Real = TypeOf<Sink::spec.type>;
    constexpr SinkKind kind = Sink::spec.kind;
    constexpr bool over_rows = Sink::spec.reduced == Axis::rows, is_contiguous = over_rows != row_major;
    constexpr int length = is_contiguous ? contiguous_results : strided_per_pass,
                  lines = strided_per_pass * contiguous_results / length;
    const int end = lesser(over_rows ? to.rows - corner.row : to.columns - corner.column, length);
    ESTOC_NO_UNROLL
    for (int line = arch::lane_index(); line < lines; line += arch::warp_size) {
      Coordinate first = is_contiguous ? moved(corner, line, 0) : moved(corner, 0, line);
      if (!to.holds(first)) break;
      const Real partial = reduced_range<kind, Real, 4>(0, end, 1, [&](int i) {
        const int strided = is_contiguous ? line : i, contiguous = is_contiguous ? i : line;
        const Coordinate at = to.in_result(moved(corner, strided, contiguous));
        if (shape.scatter.exists() && at.row < 0) return identity_of<kind, Real>();
        Acc acc[1], second[1] = {};
        load(acc, second, strided, contiguous);
        return Real(result_at(apply_epilogue(epilogue, acc[0], second[0], at), Sink::spec.result));
      });
      first.batch = to.batch;
      (over_rows ? first.row : first.column) /= length;
      *sink.view.address<Real>(first) = partial;
    }
    arch::sync_warp();  // a store may overwrite a source
  }

  template <class Epilogue>
  ESTOC_DEVICE void drain(const Epilogue& epilogue, const Destination<shape.scatter>& to, Coordinate corner) const {
    const StridedView& view = to.matrix.view;
    D* const first = view.address<D>({to.batch, corner.row, corner.column});
    const int lines = clamped(row_major ? to.rows - corner.row : to.columns - corner.column, 0, +strided_per_pass);
    ESTOC_NO_UNROLL
    for (u32 index = arch::lane_index() * vector_length; index < u32(lines * contiguous_results);
         index += arch::warp_size * vector_length) {
      const u32 strided = index / contiguous_results, contiguous = index % contiguous_results;
      Coordinate at = moved(corner, strided, contiguous);
      if (!to.holds(at)) continue;
      at = to.in_result(at);
      if (shape.scatter.exists() && at.row < 0) continue;
      Acc acc[vector_length], second[vector_length] = {};
      load(acc, second, strided, contiguous);
      decltype(apply_epilogue(epilogue, acc[0], acc[0], at)) results[vector_length];
      ESTOC_UNROLL
      for (int v = 0; v < vector_length; ++v) results[v] = apply_epilogue(epilogue, acc[v], second[v], moved(at, 0, v));
      at.batch += to.batch - corner.batch;
      const Coordinate offset = moved({}, strided, contiguous);
      D* const place = shape.scatter.exists()
                           ? view.address<D>(at)
                           : first + offset.row * view.row_stride + offset.column * view.column_stride;
      if constexpr (shape.stores_d)
        arch::store_if(true, reinterpret_cast<Vector<D, vector_length>*>(place),
                       rounded_results<D, vector_length>(results, 0));
      store_to_sinks<shape.layout>(epilogue, results, at);
    }
  }

  arch::SharedAddress buffer_;
  bool leads_;
};

}  // namespace estoc::detail

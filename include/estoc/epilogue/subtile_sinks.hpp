// The sinks of an epilogue, over a warp's wgmma accumulators. In each subtile a sink takes the results of the thread's
// pairs, and then stores or reduces them. subtile_epilogue.hpp says where a pair lies.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/epilogue/subtile_epilogue.hpp>
#include <estoc/epilogue/subtile_ring.hpp>

namespace estoc::detail {

// Which of a thread's elements in a subtile lie in the result.
template <SubtileShape shape> struct SubtileMask {
  int m_tile;
  bool is_full;  // the same for the whole warp
  bool has_row[2];
  int columns_left;  // from the thread's first one

  ESTOC_DEVICE SubtileMask(SubtilePosition subtile, const Destination<shape.scatter>& to) : m_tile(subtile.m_tile) {
    const int column = to.origin.column + subtile.first_column;
    columns_left = to.columns - thread_column(column);
    is_full = !shape.scatter.exists() &&
              to.holds({0, to.origin.row + subtile.m_tile * shape.m_tile_pitch + 15, column + shape.width() - 1});
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int row = to.origin.row + thread_row<shape>(subtile.m_tile, half);
      has_row[half] = row < to.rows && to.result_row(row).row >= 0;
    }
  }

  // `j` counts the thread's columns.
  [[nodiscard]] ESTOC_DEVICE bool has_column(int j) const { return j / 2 * 8 + j % 2 < columns_left; }
  [[nodiscard]] ESTOC_DEVICE bool holds(int half, int j) const { return has_row[half] && has_column(j); }
};

// One result of a thread's two rows of a subtile.
template <class Real, SubtileShape shape, int result> struct SubtileValues {
  static constexpr int count = shape.width() / 4;
  Real values[2][count];

  ESTOC_DEVICE void take(int i, const auto* pair, const SubtileMask<shape>& /*mask*/) {
    values[i % 2][i / 2 * 2] = Real(result_at(pair[0], result));
    values[i % 2][i / 2 * 2 + 1] = Real(result_at(pair[1], result));
  }

  ESTOC_DEVICE void replace_padding(const SubtileMask<shape>& mask, Real with) {
    if (mask.is_full) return;
    ESTOC_UNROLL
    for (int i = 0; i < 2 * count; ++i)
      if (!mask.holds(i % 2, i / 2)) values[i % 2][i / 2] = with;
  }
};

// Over the four lanes that share a row.
template <SinkKind kind, class Real> ESTOC_DEVICE Real reduced_in_row(Real value) {
  value = reduced<kind>(value, from_lane_xor(value, 1));
  return reduced<kind>(value, from_lane_xor(value, 2));
}

// What a sink is told at the end of a subtile.
template <SubtileShape shape> struct SubtileContext {
  SubtilePosition position;
  Coordinate corner;
  const Destination<shape.scatter>& to;
  const SubtileMask<shape>& mask;
  SubtileRing<shape>& ring;
};

template <class Sink, SubtileShape shape> struct StoreSink {
  static constexpr SubtileShape own = shape.of_sink(Sink::spec);
  using Pair = typename SubtileBuffer<own>::Pair;
  Pair pairs[shape.width() / 4];

  ESTOC_DEVICE void take(int i, const auto* pair, const SubtileMask<shape>& /*mask*/) {
    pairs[i] = reinterpret_bits<Pair>(rounded_for<Sink, 2>(pair));
  }

  ESTOC_DEVICE void end_subtile(const SinkArgument& sink, const SubtileContext<shape>& context) {
    const Destination<shape.scatter>& of_d = context.to;
    const Destination<shape.scatter> to{sink, of_d.origin, of_d.batch, of_d.rows, of_d.columns, of_d.result_row};
    Coordinate corner = context.corner;
    ESTOC_UNROLL
    for (int first = 0; first < shape.width(); first += own.width(), corner.column += own.width()) {
      if (first != 0 && !to.holds(corner)) break;
      const SubtileBuffer<own> subtile = context.ring.template acquire<own>();
      subtile.fill(pairs + first / 4);
      if constexpr (own.indexed != Axis::none)
        subtile.store_at_indices(to, corner, sink.indices);
      else
        subtile.store(to, corner, subtile, {});
    }
  }

  ESTOC_DEVICE void end_tile(const SinkArgument& /*sink*/, const Destination<shape.scatter>& /*to*/) {}
};

// A subtile is one block of each of its rows.
template <class Sink, SubtileShape shape> struct QuantizeSink : StoreSink<Sink, shape> {
  static_assert(shape.width() == scale_block);
  using Q = TypeOf<Sink::spec.type>;
  SubtileValues<float, shape, Sink::spec.result> block;

  ESTOC_DEVICE void take(int i, const auto* pair, const SubtileMask<shape>& mask) { block.take(i, pair, mask); }

  ESTOC_DEVICE void end_subtile(const SinkArgument& sink, const SubtileContext<shape>& context) {
    block.replace_padding(context.mask, 0);
    ESTOC_UNROLL
    for (int half = 0; half < 2; ++half) {
      float amax = 0;
      ESTOC_UNROLL
      for (const float value : block.values[half]) amax = arch::math::maximum(amax, arch::math::abs(value));
      const float scale = scale_for<Q>(reduced_in_row<SinkKind::max>(amax));
      const Coordinate at{context.corner.batch, context.corner.row + thread_row<shape>(0, half),
                          context.corner.column / scale_block};
      arch::store_if(arch::lane_index() % 4 == 0 && at.row < context.to.rows, sink.scales.address<float>(at), scale);
      const ScaleDivisor divided(scale);
      ESTOC_UNROLL
      for (int j = 0; j < block.count; j += 2) {
        const float pair[] = {divided(block.values[half][j]), divided(block.values[half][j + 1])};
        this->pairs[j + half] = reinterpret_bits<u16>(rounded<Q>(pair));
      }
    }
    StoreSink<Sink, shape>::end_subtile(sink, context);
  }
};

// Leaves one partial result for each row of the warp's tile. Only a log-sum-exp holds a subtile's values, for their
// maximum, since the registers are scarce.
template <class Sink, SubtileShape shape>
struct ColumnsSink : SubtileValues<TypeOf<Sink::spec.type>, shape, Sink::spec.result> {
  using Real = TypeOf<Sink::spec.type>;
  static constexpr SinkKind kind = Sink::spec.kind;
  Real rows[2 * shape.m_tiles];

  ESTOC_DEVICE ColumnsSink() {
    ESTOC_UNROLL
    for (Real& row : rows) row = identity_of<kind, Real>();
  }

  ESTOC_DEVICE void take(int i, const auto* pair, const SubtileMask<shape>& mask) {
    SubtileValues<Real, shape, Sink::spec.result>::take(i, pair, mask);
    Real& row = rows[2 * mask.m_tile + i % 2];
    ESTOC_UNROLL
    for (int j = i / 2 * 2; kind != SinkKind::logsumexp && j < i / 2 * 2 + 2; ++j)
      if (mask.has_column(j)) row = reduced<kind>(row, this->values[i % 2][j]);
  }

  ESTOC_DEVICE void end_subtile(const SinkArgument& /*sink*/, const SubtileContext<shape>& context) {
    if constexpr (kind == SinkKind::logsumexp) {
      this->replace_padding(context.mask, identity_of<kind, Real>());
      ESTOC_UNROLL
      for (int half = 0; half < 2; ++half) {
        Real& row = rows[2 * context.position.m_tile + half];
        const Real part = reduced<kind>(this->values[half]);
        row = context.position.first_column == 0 ? part : reduced<kind>(row, part);
      }
    }
  }

  ESTOC_DEVICE void end_tile(const SinkArgument& sink, const Destination<shape.scatter>& to) {
    ESTOC_UNROLL
    for (int i = 0; i < 2 * shape.m_tiles; ++i) {
      const int row = to.origin.row + thread_row<shape>(i / 2, i % 2);
      arch::store_if(arch::lane_index() % 4 == 0 && to.holds({0, row, to.origin.column}),
                     sink.view.address<Real>({to.batch, row, to.origin.column / shape.columns}),
                     reduced_in_row<kind>(rows[i]));
    }
  }
};

// Leaves one partial result for each column of each subtile.
template <class Sink, SubtileShape shape>
struct RowsSink : SubtileValues<TypeOf<Sink::spec.type>, shape, Sink::spec.result> {
  using Real = TypeOf<Sink::spec.type>;
  static constexpr SinkKind kind = Sink::spec.kind;
  static constexpr int count = shape.width() / 4;

  ESTOC_DEVICE void end_subtile(const SinkArgument& sink, const SubtileContext<shape>& context) {
    this->replace_padding(context.mask, identity_of<kind, Real>());
    ESTOC_UNROLL
    for (int j = 0; j < count; ++j) this->values[0][j] = reduced<kind>(this->values[0][j], this->values[1][j]);
    const int row = context.to.origin.row + context.position.m_tile * shape.m_tile_pitch;
    reduce_in_warp<count, 4>(sink, {context.to.batch, row / 16, thread_column(context.corner.column)},
                             row < context.to.rows ? context.to.columns : 0, 0);
  }

  ESTOC_DEVICE void end_tile(const SinkArgument& /*sink*/, const Destination<shape.scatter>& /*to*/) {}

  // A butterfly in which each partner keeps half of the `left` columns, from the thread's column `first` on.
  template <int left, u32 mask>
  ESTOC_DEVICE void reduce_in_warp(const SinkArgument& sink, Coordinate at, int end, int first) {
    Real(&columns)[count] = this->values[0];
    if constexpr (mask < arch::warp_size) {
      constexpr int skipped = left / 2;
      const bool upper = (arch::lane_index() & mask) != 0;
      ESTOC_UNROLL
      for (int j = 0; j < left - skipped; ++j) {
        const Real low = columns[j], high = columns[j + skipped];
        columns[j] = reduced<kind>(upper ? high : low, from_lane_xor(upper ? low : high, mask));
      }
      reduce_in_warp<left - skipped, 2 * mask>(sink, at, skipped == 0 && upper ? 0 : end,
                                               upper ? first + skipped : first);
    } else {
      ESTOC_UNROLL
      for (int j = 0; j < left; ++j) {
        const int column = at.column + (first + j) / 2 * 8 + (first + j) % 2;
        arch::store_if(column < end, sink.view.address<Real>({at.batch, at.row, column}), columns[j]);
      }
    }
  }
};

template <class Sink, SubtileShape shape>
using SubtileSink =
    Conditional<is_reduction(Sink::spec.kind),
                Conditional<Sink::spec.reduced == Axis::rows, RowsSink<Sink, shape>, ColumnsSink<Sink, shape>>,
                Conditional<Sink::spec.kind == SinkKind::quantize, QuantizeSink<Sink, shape>, StoreSink<Sink, shape>>>;

// Lasts for one tile.
template <SubtileShape shape, class... Sinks> class SubtileSinks : SubtileSink<Sinks, shape>... {
 public:
  ESTOC_DEVICE explicit SubtileSinks(const SinkArgument* sinks) : sinks_(sinks) {}

  ESTOC_DEVICE void take([[maybe_unused]] int i, [[maybe_unused]] const auto* pair,
                         [[maybe_unused]] const SubtileMask<shape>& mask) {
    (SubtileSink<Sinks, shape>::take(i, pair, mask), ...);
  }
  ESTOC_DEVICE void end_subtile([[maybe_unused]] const SubtileContext<shape>& context) {
    (SubtileSink<Sinks, shape>::end_subtile(sinks_[Sinks::index], context), ...);
  }
  ESTOC_DEVICE void end_tile([[maybe_unused]] const Destination<shape.scatter>& to) {
    (SubtileSink<Sinks, shape>::end_tile(sinks_[Sinks::index], to), ...);
  }

 private:
  const SinkArgument* sinks_;
};

template <class Function, class... Sinks, SubtileShape shape>
class SubtileEpilogue<WithSinks<Function, Sinks...>, shape> : public SubtileEpilogue<Function, shape> {
 public:
  ESTOC_DEVICE SubtileEpilogue(const WithSinks<Function, Sinks...>& epilogue, const Destination<shape.scatter>& to)
      : SubtileEpilogue<Function, shape>(epilogue.function, to), sinks_(epilogue.sinks) {}

  [[nodiscard]] ESTOC_DEVICE SubtileSinks<shape, Sinks...> sinks() const {
    return SubtileSinks<shape, Sinks...>(sinks_);
  }

 private:
  const SinkArgument* sinks_;
};

}  // namespace estoc::detail

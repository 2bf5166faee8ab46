// Host only: where a reduction's partial results lie, and the passes that finish it. The CPU and GPUs share this.
#pragma once

#include <bit>
#include <cmath>
#include <span>

#include <estoc/kernel/tiled_gemm.hpp>
#include <estoc/kernel/utility/partials.hpp>
#include <estoc/launch/problem.hpp>

namespace estoc::detail {

// Calls visit.template operator()<kind>() for a kind that is known only at run time.
template <class Visit> void with_reduction(SinkKind kind, Visit visit) {
  if (kind == SinkKind::sum) visit.template operator()<SinkKind::sum>();
  if (kind == SinkKind::max) visit.template operator()<SinkKind::max>();
  if (kind == SinkKind::min) visit.template operator()<SinkKind::min>();
  if (kind == SinkKind::logsumexp) visit.template operator()<SinkKind::logsumexp>();
}

struct WorkspaceRange {
  i64 offset = 0, bytes = 0;
};

// A matrix of `results` by `length` values. Over 1024 of those are first reduced in slices.
struct PartialsLayout {
  Axis reduced = Axis::none;  // before they are stored; with none, each element of the product has a value
  int extent = 1;             // of one value along that
  i64 rows = 0, columns = 0;  // values in each matrix of the product
  i64 results = 0, length = 0, slice_length = 1;
  bool by_results = true;  // those are contiguous
  WorkspaceRange values{}, slices{};

  PartialsLayout() = default;

  // For matrices of m by n.
  PartialsLayout(const SinkInfo& sink, i64 m, i64 n, Axis axis, PartialExtents extents, DType type)
      : reduced(axis),
        extent(axis == Axis::rows      ? extents.rows
               : axis == Axis::columns ? extents.columns
                                       : 1),
        rows(axis == Axis::rows ? ceil_div<i64>(m, extent) : m),
        columns(axis == Axis::columns ? ceil_div<i64>(n, extent) : n),
        results(sink.kept_batches * (sink.keeps_rows ? rows : 1) * (sink.keeps_columns ? columns : 1)),
        length(sink.reduced_batches * (sink.keeps_rows ? 1 : rows) * (sink.keeps_columns ? 1 : columns)),
        slice_length(std::max<i64>(1024, i64(std::bit_ceil(u64(std::sqrt(double(length))))))),
        by_results(axis != Axis::none || sink.keeps_columns) {
    if (results * slice_count() > max_gpu_extent)
      raise<ArgumentError>("a reduction of the epilogue has ", results,
                           " results, more than one call takes; split the call");
    values.bytes = round_up(results * length * size_of(type), 256LL);
    slices.bytes = slice_count() > 1 ? round_up(results * slice_count() * size_of(type), 256LL) : 0;
  }

  [[nodiscard]] i64 slice_count() const { return ceil_div(length, slice_length); }

  // Pass 0 reads the values, and pass 1 the slices.
  [[nodiscard]] bool has_pass(int pass) const { return results != 0 && (pass == 0 || slice_count() > 1); }
  [[nodiscard]] int threads_log2(int pass) const {
    return std::bit_width(
        u32(std::min<i64>(ceil_div(pass == 0 ? std::min(length, slice_length) : slice_count(), 8LL), 32) - 1));
  }
  [[nodiscard]] u32 result_blocks(int pass) const {
    return ceil_div<i64>(results, utility_threads >> threads_log2(pass));
  }
  [[nodiscard]] u32 blocks(int pass) const {
    return has_pass(pass) ? result_blocks(pass) * (pass == 0 ? slice_count() : 1) : 0;
  }

  // The values as an array like `result`, whose strides are 0 along what it reduces.
  [[nodiscard]] MatrixBatch array(MatrixBatch result, const Dims& batch, DType type, char* workspace) const {
    i64 kept = by_results ? 1 : length, summed = by_results ? results : 1;
    const auto place = [&](i64& stride, i64 count) {
      i64& next = stride != 0 ? kept : summed;
      stride = std::exchange(next, next * count);
    };
    place(result.column_stride, columns);
    place(result.row_stride, rows);
    for (int i = batch.size() - 1; i >= 0; --i) place(result.batch_strides[i], batch[i]);
    result.data = workspace + values.offset;
    result.dtype = type;
    return result;
  }
};

inline SinkInfo info_of(const Sink& sink, const Problem& problem) {
  SinkInfo info{sink.kind, sink.array.row_stride != 0, sink.array.column_stride != 0, 1, 1};
  const Dims batch = problem.result_batch();
  for (int i = 0; i < batch.size(); ++i)
    (sink.array.batch_strides[i] != 0 ? info.kept_batches : info.reduced_batches) *= batch[i];
  return is_reduction(sink.kind) ? info : SinkInfo{sink.kind};
}

// The axis that a kernel reduces, if it can reduce one. Each group of rows starts anywhere, and so would its partial
// results. Over everything either axis serves, and a kernel's own columns are the cheaper.
constexpr Axis axis_to_reduce(const SinkInfo& sink, Ragged ragged, bool swapped) {
  if (sink.keeps_columns) return sink.keeps_rows || ragged == Ragged::m ? Axis::none : Axis::rows;
  return sink.keeps_rows || ragged == Ragged::m || !swapped ? Axis::columns : Axis::rows;
}

// `layouts` has one for each sink.
inline PartialsArguments partials_arguments(const Problem& problem, std::span<const PartialsLayout> layouts,
                                            char* workspace, int pass) {
  const EpilogueProgram& program = problem.epilogue;
  PartialsArguments arguments{.row_groups = problem.row_groups(),
                              .rows = int(std::min(problem.m(), max_gpu_extent)),
                              .out_rows = program.out_rows,
                              .count = 0,
                              .passes = {}};
  u32 blocks = 0;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    const PartialsLayout& layout = layouts[i];
    if (!layout.has_pass(pass)) continue;
    const MatrixBatch& result = program.sinks[i].array;
    const bool is_first = pass == 0, is_last = !is_first || layout.slice_count() == 1,
               by_results = !is_first || layout.by_results;
    PartialsPass& next = arguments.passes[arguments.count++] = {
        .kind = program.sinks[i].kind,
        .type = is_last ? result.dtype : program.partial_type,
        .from = workspace + (is_first ? layout.values : layout.slices).offset,
        .to = is_last ? result.data : workspace + layout.slices.offset,
        .result_stride = by_results ? 1 : layout.length,
        .value_stride = by_results ? layout.results : 1,
        .length = is_first ? layout.length : layout.slice_count(),
        .row_values =
            is_first && arguments.row_groups.count != 0 && result.row_stride == 0 ? layout.length / layout.rows : 0,
        .results = u32(layout.results),
        .slices = is_first ? u32(layout.slice_count()) : 1,
        .slice_length = u32(is_first ? layout.slice_length : layout.slice_count()),
        .threads_log2 = layout.threads_log2(pass),
        .first_block = std::exchange(blocks, blocks + layout.blocks(pass)),
        .result_blocks = Divisor(layout.result_blocks(pass)),
        .rank = 0,
        .row_dimension = -1,
        .extents = {},
        .strides = {}};
    const auto add_dimension = [&](i64 extent, i64 stride) {
      if (stride == 0) return;
      next.extents[next.rank] = Divisor(u32(extent));
      next.strides[next.rank++] = stride;
    };
    if (!is_last) {
      add_dimension(layout.results, 1);
      continue;
    }
    add_dimension(problem.n(), result.column_stride);
    if (result.row_stride != 0) next.row_dimension = next.rank;
    add_dimension(problem.m(), result.row_stride);
    for (int j = problem.batch.size() - 1; j >= 0; --j) add_dimension(problem.batch[j], result.batch_strides[j]);
  }
  return arguments;
}

}  // namespace estoc::detail

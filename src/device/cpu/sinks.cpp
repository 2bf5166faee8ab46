#include "device/cpu/sinks.hpp"

#include <cstring>

#include "device/cpu/epilogue.hpp"
#include "device/cpu/microkernel.hpp"
#include "device/cpu/quantize_rows.hpp"

namespace estoc::detail::cpu {
namespace {

// Of the results that the epilogue takes at once after a convolution. A row has room for two accumulators for each.
constexpr PartialExtents conv_block{max_micro_tile / (2 * max_micro_side), max_micro_side};

// Integers are kept in f64, which holds sums past 2^31.
DType accumulator_of(const Problem& conv) { return sum_type(conv.input()) == DType::f32 ? DType::f32 : DType::f64; }

i64 accumulator_columns(const Problem& problem) { return problem.n() * (problem.epilogue.takes_two_columns() ? 2 : 1); }

void gather_scales(const Problem& problem, const MatrixBatch& to) {
  const MatrixBatch& from = problem.scales_to_gather->scales;
  const i64 bytes = size_of(from.dtype);
  for (i64 i = 0; i < problem.m(); ++i)
    for (i64 j = 0, row = problem.a.indices[i]; j < from.columns; ++j) {
      char* const scale = to.data + (i * to.row_stride + j) * bytes;
      std::memset(scale, 0, bytes);
      if (row >= 0) std::memcpy(scale, from.data + (row * from.row_stride + j * from.column_stride) * bytes, bytes);
    }
}

template <class Acc> void apply_to_images(const Problem& problem, const MatrixBatch& sums) {
  constexpr i64 pitch = 2LL * conv_block.columns;
  const EpilogueProgram& program = problem.epilogue;
  const Epilogue epilogue(program, pitch);
  const i64 matrices = product(problem.batch), scratch_size = i64(program.steps.size()) * max_micro_tile;
  const int workers = workers_for(double(matrices * problem.m() * problem.n()) / (1 << 15));
  const Workspace<double> scratch(workers * scratch_size);
  parallel_for(matrices, workers, [&](const Worker& worker, i64 index) {
    const EpilogueArrays arrays(problem, index, false);
    const Strided from = select(sums, problem.batch, index, false);
    for (i64 row = 0; row < problem.m(); row += conv_block.rows)
      for (i64 column = 0; column < problem.n(); column += conv_block.columns) {
        const Block block{row, column, std::min<i64>(conv_block.rows, problem.m() - row),
                          std::min<i64>(conv_block.columns, problem.n() - column)};
        const i64 factor = program.interleaved ? 2 : 1;
        Acc acc[max_micro_tile];
        for (i64 i = 0; i < block.rows; ++i) {
          std::copy_n(from.at<const Acc>(row + i, factor * column), factor * block.columns, acc + i * pitch);
          if (program.gated)
            std::copy_n(from.at<const Acc>(row + i, problem.n() + column), block.columns, acc + i * pitch + pitch / 2);
        }
        epilogue.store(arrays, block, acc, scratch.at(worker.index * scratch_size));
      }
  });
}

void convolve_then_apply(const Problem& problem, char* accumulators, void (*multiply)(const Problem&)) {
  Problem plain = problem;
  plain.d =
      dense_matrices(accumulators, accumulator_of(problem), problem.m(), accumulator_columns(problem), problem.batch);
  plain.epilogue = {.steps = {}, .numbers = {}, .sources = {}, .compute_type = problem.epilogue.compute_type};
  if (is_integer(problem.input())) plain.epilogue.steps = {{.operation = Operation::sum, .in_f64 = true}};
  multiply(plain);
  plain.d.dtype == DType::f32 ? apply_to_images<float>(problem, plain.d) : apply_to_images<double>(problem, plain.d);
}

template <class Real> void run_pass(const PartialsPass& pass, int rows, const Indices& out_rows) {
  constexpr i64 task_results = 64;
  const i64 tasks = ceil_div<i64>(pass.results, task_results);
  parallel_for(tasks * pass.slices, workers_for(double(pass.results) * double(pass.length) / (1 << 16)),
               [&](const Worker& /*worker*/, i64 task) {
                 const auto slice = u32(task / tasks), first = u32(task % tasks * task_results);
                 with_reduction(pass.kind, [&]<SinkKind kind>() {
                   for (u32 result = first; result < std::min<i64>(first + task_results, pass.results); ++result)
                     pass.store(result, slice, pass.reduce<kind, Real>(result, slice, rows, 0, 1), rows, out_rows);
                 });
               });
}

}  // namespace

bool SinkWorkspace::is_needed(const Problem& problem) {
  return !problem.epilogue.sinks.empty() || problem.scales_to_gather ||
         (problem.conv() && problem.epilogue.takes_two_columns());
}

SinkWorkspace::SinkWorkspace(const Problem& problem) : problem_(problem) {
  const i64 rows = product(problem.result_batch()) * problem.m();
  for (const Sink& sink : problem.epilogue.sinks) {
    PartialsLayout& layout = partials_.emplace_back();
    if (const SinkInfo info = info_of(sink, problem); is_reduction(sink.kind))
      layout = {info,
                problem.m(),
                problem.n(),
                axis_to_reduce(info, problem.groups().ragged, false),
                problem.conv() ? conv_block : micro_tile_extents(problem),
                problem.epilogue.partial_type};
    if (sink.kind == SinkKind::quantize) layout.values.bytes = rows * problem.n() * i64(sizeof(float));
    reserve(layout.values);
    reserve(layout.slices);
  }
  if (const auto& gathered = problem.scales_to_gather)
    scales_.bytes = problem.m() * round_up(gathered->scales.columns * size_of(gathered->scales.dtype), 16LL);
  if (problem.conv()) accumulators_.bytes = rows * accumulator_columns(problem) * size_of(accumulator_of(problem));
  reserve(scales_);
  reserve(accumulators_);
}

Problem SinkWorkspace::in_workspace(char* workspace) const {
  Problem placed = problem_;
  if (placed.scales_to_gather) placed.gathered_scales().data = workspace + scales_.offset;
  for (std::size_t i = 0; i < partials_.size(); ++i) {
    const PartialsLayout& layout = partials_[i];
    Sink& sink = placed.epilogue.sinks[i];
    if (sink.kind == SinkKind::quantize) {
      sink.array =
          dense_matrices(workspace + layout.values.offset, DType::f32, placed.m(), placed.n(), placed.result_batch());
      if (placed.groups().ragged == Ragged::m) sink.array.batch_strides = {0};
    } else if (is_reduction(sink.kind)) {
      sink.array = layout.array(sink.array, placed.result_batch(), placed.epilogue.partial_type, workspace);
      sink.reduced = layout.reduced;
      sink.extent = layout.extent;
    }
  }
  return placed;
}

void SinkWorkspace::finish(const Problem& placed, char* workspace) const {
  const EpilogueProgram& program = problem_.epilogue;
  const i64 rows = problem_.groups().ragged == Ragged::m ? problem_.row_groups().last_end(problem_.m()) : problem_.m();
  for (std::size_t i = 0; i < program.sinks.size(); ++i)
    if (const Sink& sink = program.sinks[i]; sink.kind == SinkKind::quantize)
      quantize_rows(placed.epilogue.sinks[i].array, sink.array, sink.scales, problem_.result_batch(), rows,
                    scale_block);
  for (int level = 0; level < 2; ++level) {
    const PartialsArguments arguments = partials_arguments(problem_, partials_, workspace, level);
    for (const PartialsPass& pass : std::span(arguments.passes).first(arguments.count))
      (program.partial_type == DType::f64 ? run_pass<double> : run_pass<float>)(pass,
                                                                                int(std::min(rows, max_gpu_extent)),
                                                                                program.out_rows);
  }
}

void SinkWorkspace::run(void (*multiply)(const Problem&)) const {
  const Workspace<char> memory(bytes_);
  char* const workspace = memory.at(0);
  Problem placed = in_workspace(workspace);
  if (placed.scales_to_gather) gather_scales(problem_, placed.gathered_scales());
  placed.conv() ? convolve_then_apply(placed, workspace + accumulators_.offset, multiply) : multiply(placed);
  finish(placed, workspace);
}

}  // namespace estoc::detail::cpu

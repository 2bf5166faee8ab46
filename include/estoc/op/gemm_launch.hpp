// Host only: turns a product's plan into kernel arguments and launches.
#pragma once

#include <estoc/op/gemm_arguments.hpp>
#include <estoc/op/launch_steps.hpp>

namespace estoc::detail {

template <class Launcher> class GemmLaunch {
 public:
  GemmLaunch(Launcher& launcher, const GemmPlan& plan, const GemmProblem& problem, char* workspace)
      : steps_{launcher, plan, workspace}, plan_(plan), problem_(problem), batches_(kernel_batches(problem)) {}

  void run() {
    const BatchCounts results = result_batches(problem_);
    const MatrixBatch sums = !plan_.finishes
                                 ? problem_.d
                                 : packed_at(steps_.sum_memory(), sums_like(problem_), plan_.kernel.d,
                                             plan_.kernel.inputs.sum(), {results.outer * plan_.slices, results.inner});
    if (plan_.slices > 0) {
      MatrixBatch a = problem_.a, b = transposed(problem_.b);
      if (plan_.a_bytes != 0) a = steps_.repacked(a, plan_.kernel.a, distinct_batches(a, batches_), 0);
      if (plan_.b_bytes != 0) b = steps_.repacked(b, transposed(plan_.kernel.b), distinct_batches(b, batches_), 1);
      Operand first{a, problem_.block_scale_a}, second{b, {}};
      if (problem_.block_scale_b) second.scales = transposed(*problem_.block_scale_b);
      if (swaps_operands(plan_.kernel))
        multiply(second, first, transposed(sums));
      else
        multiply(first, second, sums);
    }
    if (plan_.finishes)
      steps_.finish(sums, plan_.slices, batches_.outer * sums.batch_strides[0], problem_.d, batches_, plan_.kernel.d,
                    problem_.groups.ragged == Ragged::m ? problem_.groups.offsets : GroupOffsets{});
  }

 private:
  // K runs along the columns of both.
  struct Operand {
    const MatrixBatch& matrix;
    std::optional<MatrixBatch> scales;
  };

  // One tile of the result needs `extent` of its rows, and `readers` tiles need the same ones.
  OperandArgument operand_argument(const Operand& operand, int extent, arch::Major major, int sharers, i64 readers) {
    const MatrixBatch& matrix = operand.matrix;
    OperandArgument argument = steps_.operand(matrix, batches_, extent, major, sharers);
    if (operand.scales) argument.scales = view_of(*operand.scales, batches_.inner);
    // What is read once, and would fill much of L2, should not push out what others will read again. Beside a large
    // result, the hint only slows the writes.
    constexpr double large_bytes = 8 << 20;
    const auto bytes = [&](const MatrixBatch& whole) {
      return double(distinct_batches(whole, batches_).total()) * double(whole.rows) * double(whole.columns) *
             size_of(whole.dtype);
    };
    if (readers == 1 && distinct_batches(matrix, batches_).total() == batches_.total() &&
        bytes(matrix) >= std::max(large_bytes, 8 * bytes(problem_.d)))
      argument.hint = arch::L2Hint::evict_first;
    return argument;
  }

  void multiply(const Operand& a, const Operand& b, const MatrixBatch& d) {
    const Geometry g = geometry_of(plan_.kernel);
    const i64 groups = batches_.total();
    // Tiles along a side, or along a group of twice the average size.
    const auto tiles = [&](i64 extent, i64 side, bool ragged) {
      return ragged ? ceil_div(2 * extent, side * groups) : ceil_div(extent, side);
    };
    const i64 down = tiles(d.rows, g.rows, g.ragged_rows),
              across = tiles(d.columns, g.result_columns(), g.ragged_columns);
    GemmArguments arguments{operand_argument(a, g.rows, g.a_major, g.cluster.n, across),
                            operand_argument(b, g.result_columns(), g.b_major, g.cluster.m, down),
                            steps_.result(g, d, batches_),
                            tile_order(g, plan_, d.rows, d.columns, plan_.kernel.depth_for(problem_.k()), groups)};
    arguments.groups = problem_.groups.offsets;
    arguments.stream_k = plan_.stream_k;
    if (plan_.counter_bytes != 0) arguments.split = steps_.cleared_split_workspace();
    const int multiprocessors = steps_.launcher.multiprocessors();
    LaunchShape shape = launch_shape(g, arguments.order, multiprocessors, plan_.stream_k,
                                     has_uneven_tiles(g, arguments.d, arguments.order));
    if (g.schedule == Schedule::gemv) {
      const int sharers = gemv_sharers(g, shape.grid.x, arguments.order.steps_per_slice, multiprocessors);
      arguments.sharers_log2 = std::countr_zero(u32(sharers));
      shape.grid.x = ceil_div<u32>(shape.grid.x, g.threads / sharers);
    }
    steps_.launcher.launch(shape, arguments);
  }

  LaunchSteps<Launcher> steps_;
  const GemmPlan& plan_;
  const GemmProblem& problem_;
  BatchCounts batches_;
};

}  // namespace estoc::detail

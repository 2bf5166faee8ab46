// One GEMM of a batch, as the loop nest sees it: a left and a right operand to pack, and a place for the results.
#pragma once

#include <concepts>
#include <tuple>

#include "device/cpu/conv_products.hpp"
#include "device/cpu/direct_dgrad.hpp"
#include "device/cpu/epilogue.hpp"
#include "device/cpu/pack.hpp"
#include "device/cpu/tasks.hpp"

namespace estoc::detail::cpu {

class MatrixItem {
 public:
  MatrixItem(const Problem& problem, i64 batch, bool transposed)
      : left_(operand(problem, batch, transposed)),
        right_(operand(problem, batch, !transposed)),
        arrays_(problem, batch, transposed) {}

  [[nodiscard]] const Operand& left() const { return left_; }
  [[nodiscard]] const Operand& right() const { return right_; }
  [[nodiscard]] static Task clipped(const Task& task) { return task; }

  template <class Acc> void store(const Epilogue& epilogue, const Block& block, Acc* acc, void* scratch) const {
    epilogue.store(arrays_, block, acc, scratch);
  }

 private:
  static Operand operand(const Problem& problem, i64 batch, bool is_b) {
    const std::optional<BlockScaleArray>& scales = (is_b ? problem.b : problem.a).block_scales;
    Operand operand{select(is_b ? problem.b : problem.a, problem.batch, batch, is_b),
                    scales ? std::optional(select(scales->factors, problem.batch, batch, is_b)) : std::nullopt,
                    scales ? scales->width : 1};
    if (!is_b) std::tie(operand.gathered, operand.indices) = std::tie(problem.a.gathered, problem.a.indices);
    if (!is_b && problem.a.has_real_rows(false))
      operand.matrix.column_stride = 1;
    else
      std::tie(operand.complex, operand.conjugated) =
          std::pair((is_b ? problem.b : problem.a).complex, is_b && problem.b.conjugated);
    if (const std::optional<Quantization>& weight = problem.b.quantization) {
      operand.weight = packed_matrix(select(problem.b, problem.batch, batch, true).data, *weight);
      operand.is_weight = is_b;
      operand.is_reordered = weight->reordered_k != 0;
      operand.columns = problem.a.columns;
    }
    return operand;
  }

  Operand left_, right_;
  EpilogueArrays arrays_;
};

class ConvItem {
 public:
  ConvItem(const Problem& problem, i64 batch, bool transposed)
      : ConvItem(problem, conv_product(*problem.conv(), batch), transposed) {}

  [[nodiscard]] const WindowedOperand& left() const { return left_; }
  [[nodiscard]] const WindowedOperand& right() const { return right_; }

  // Tasks are sized for the largest item of the batch.
  [[nodiscard]] Task clipped(Task task) const {
    task.block.rows = std::min(task.block.rows, count_of(d_.rows) - task.block.row);
    task.block.columns = std::min(task.block.columns, count_of(d_.columns) - task.block.column);
    task.end_k = count_of(left_.windows.columns);
    return task;
  }

  template <std::floating_point Acc>
  void repair_dgrad_nans(const Block& block, Acc* acc, i64 pitch, const Worker& worker) const {
    if (problem_.conv()->pass != ConvPass::dgrad || are_finite(acc, block.rows * pitch)) return;
    d_.for_each_rectangle(block, [&](const Run& row_run, const Run& column_run) {
      for (i64 i = 0; i < row_run.length; ++i)
        for (i64 j = 0; j < column_run.length; ++j) {
          Acc& sum = acc[(row_run.skipped + i) * pitch + column_run.skipped + j];
          if (!std::isnan(sum)) continue;
          Coordinates element;
          std::ranges::transform(d_.coordinate, element.begin(), [&](const Affine& coordinate) {
            return coordinate.at(row_run.part(i, i + 1), column_run.part(j, j + 1));
          });
          sum = direct_dgrad<Acc>(problem_, element, worker);
        }
    });
  }

  template <class Acc> void store(const Epilogue& epilogue, const Block& block, Acc* acc, void* scratch) const {
    d_.for_each_rectangle(block, [&](const Run& row_run, const Run& column_run) {
      EpilogueArrays arrays;
      arrays.d = result_.rectangle(row_run, column_run);
      for (std::size_t i = 0; i < problem_.epilogue.sources.size(); ++i)
        arrays.sources[i] = sources_[i].rectangle(row_run, column_run);
      epilogue.store(arrays, {0, 0, row_run.length, column_run.length},
                     acc + row_run.skipped * epilogue.pitch() + column_run.skipped, scratch);
    });
  }

 private:
  ConvItem(const Problem& problem, const ConvProduct& product, bool transposed)
      : problem_(problem),
        left_(problem.a, problem.conv()->a_extents(), product.a),
        right_(problem.b, problem.conv()->b_extents(), product.b),
        d_(transposed ? product.d.transposed() : product.d),
        result_(d_.over(problem.d)) {
    if (transposed) std::swap(left_, right_);
    std::ranges::transform(problem.epilogue.sources, sources_,
                           [&](const MatrixBatch& source) { return d_.over(source); });
  }

  const Problem& problem_;
  WindowedOperand left_, right_;
  Windows d_;
  WindowedArray result_, sources_[EpilogueProgram::max_sources];
};

}  // namespace estoc::detail::cpu

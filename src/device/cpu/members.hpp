// One product of a batch, as the loop nest sees it: a left and a right operand to pack, and a place for the results.
#pragma once

#include <concepts>

#include "device/cpu/conv_products.hpp"
#include "device/cpu/direct_dgrad.hpp"
#include "device/cpu/epilogue.hpp"
#include "device/cpu/pack.hpp"
#include "device/cpu/tasks.hpp"

namespace estoc::detail::cpu {

class PlainMember {
 public:
  PlainMember(const GemmProblem& problem, i64 batch, bool transposed)
      : left_(operand(problem, batch, transposed)), right_(operand(problem, batch, !transposed)) {
    arrays_.d = select(problem.d, problem.batch, batch, transposed);
    for (std::size_t i = 0; i < problem.epilogue.sources.size(); ++i)
      arrays_.sources[i] = select(problem.epilogue.sources[i], problem.batch, batch, transposed);
  }

  [[nodiscard]] const Operand& left() const { return left_; }
  [[nodiscard]] const Operand& right() const { return right_; }
  [[nodiscard]] static Task clipped(const Task& task) { return task; }

  template <class Sum> void store(const Epilogue& epilogue, const Block& block, Sum* sums, void* scratch) const {
    epilogue.store(arrays_, block, sums, scratch);
  }

 private:
  static Operand operand(const GemmProblem& problem, i64 batch, bool is_b) {
    const std::optional<MatrixBatch>& scales = is_b ? problem.block_scale_b : problem.block_scale_a;
    return {select(is_b ? problem.b : problem.a, problem.batch, batch, is_b),
            scales ? std::optional(select(*scales, problem.batch, batch, is_b)) : std::nullopt,
            is_b ? problem.block_width_b : 1};
  }

  Operand left_, right_;
  EpilogueArrays arrays_;
};

class ConvMember {
 public:
  ConvMember(const GemmProblem& problem, i64 batch, bool transposed) : problem_(problem) {
    const ConvProduct product = conv_product(*problem.conv, batch);
    left_ = {&problem.a, problem.conv->a_extents()[1], product.a};
    right_ = {&problem.b, problem.conv->b_extents()[1], product.b};
    if (transposed) std::swap(left_, right_);
    d_ = transposed ? product.d.transposed() : product.d;
  }

  [[nodiscard]] const WindowedOperand& left() const { return left_; }
  [[nodiscard]] const WindowedOperand& right() const { return right_; }

  // Tasks are cut for the largest member.
  [[nodiscard]] Task clipped(Task task) const {
    task.block.rows = std::min(task.block.rows, count_of(d_.rows) - task.block.row);
    task.block.columns = std::min(task.block.columns, count_of(d_.columns) - task.block.column);
    task.end_k = count_of(left_.windows.columns);
    return task;
  }

  template <std::floating_point Sum>
  void drop_extra_terms(const Block& block, Sum* sums, i64 pitch, const Worker& worker) const {
    if (problem_.conv->pass != ConvPass::dgrad || are_finite(sums, block.rows * pitch)) return;
    d_.for_each_piece(block, [&](const Run& down, const Run& across) {
      for (i64 i = 0; i < down.length; ++i)
        for (i64 j = 0; j < across.length; ++j) {
          const auto index = [&](int axis) { return d_.index[axis].at(down.part(i, i + 1), across.part(j, j + 1)); };
          Sum& sum = sums[(down.skipped + i) * pitch + across.skipped + j];
          if (std::isnan(sum)) sum = direct_dgrad<Sum>(problem_, index(0), index(1), index(2), index(3), worker);
        }
    });
  }

  template <class Sum> void store(const Epilogue& epilogue, const Block& block, Sum* sums, void* scratch) const {
    d_.for_each_piece(block, [&](const Run& down, const Run& across) {
      EpilogueArrays arrays;
      arrays.d = d_.piece(problem_.d, down, across);
      for (std::size_t i = 0; i < problem_.epilogue.sources.size(); ++i)
        arrays.sources[i] = d_.piece(problem_.epilogue.sources[i], down, across);
      epilogue.store(arrays, {0, 0, down.length, across.length},
                     sums + down.skipped * epilogue.pitch() + across.skipped, scratch);
    });
  }

 private:
  const GemmProblem& problem_;
  WindowedOperand left_, right_;
  Windows d_;
};

}  // namespace estoc::detail::cpu

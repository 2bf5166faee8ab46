#include "cpu/gemm.hpp"

#include <cmath>
#include <memory>

#include "cpu/microkernel.hpp"
#include "cpu/pack.hpp"
#include "cpu/thread_pool.hpp"

namespace estoc::detail::cpu {
namespace {

// The microkernel's vectors run along rows, so a column-major result is computed as the transposed product.
GemmProblem oriented(GemmProblem problem) {
  if (problem.m() == 1 || (problem.n() != 1 && std::abs(problem.d.column_stride) <= std::abs(problem.d.row_stride)))
    return problem;
  std::swap(problem.a, problem.b);
  for (MatrixBatch* matrix : {&problem.a, &problem.b, &problem.c, &problem.d}) *matrix = transposed(*matrix);
  return problem;
}

// A task is one rectangle of one result, over all of K. A thread packs what it needs itself, so none waits for another.
template <class Sum> class Product {
 public:
  explicit Product(const GemmProblem& problem) : problem_(oriented(problem)) {
    constexpr double work_for_a_thread = 1 << 20;
    const i64 m = problem_.m(), n = problem_.n(), batches = product(problem_.batch);
    const double work = double(batches) * double(m + 16) * double(n + 16) * double(problem_.k() + 16);
    workers_ = work < 2 * work_for_a_thread ? 1 : int(std::min<double>(thread_count(), work / work_for_a_thread));
    cut(m, n, batches);
    depth_ = ceil_div(std::max(problem_.k(), 1LL), std::max(ceil_div<i64>(problem_.k(), micro_.depth), 1LL));
    panel_rows_ = std::min(rows_, round_up<i64>(packed_a_bytes / sizeof(Sum) / micro_.depth, micro_.rows));
    workers_ = int(std::min<i64>(workers_, tasks()));
  }

  [[nodiscard]] Summary summary() const {
    return {text("cpu_", micro_.instruction_set, '_', name_of(sum_type(problem_.a.dtype)), '_', micro_.rows, 'x',
                 micro_.columns),
            workers_, workers_ * scratch_size() * i64(sizeof(Sum))};
  }

  void run() const {
    const std::unique_ptr<Sum, decltype(&std::free)> scratch(
        static_cast<Sum*>(std::aligned_alloc(64, workers_ * scratch_size() * sizeof(Sum))), &std::free);
    if (!scratch)
      raise<DeviceError>("the CPU has no room for ", summary().workspace_bytes,
                         " bytes of packing buffers; lower ESTOC_NUM_THREADS");
    parallel_for(tasks(), workers_, [&](int worker, i64 task) {
      const i64 row = task / across_ % down_ * rows_, column = task % across_ * columns_;
      multiply(select_batch(problem_, problem_.batch.size(), task / across_ / down_),
               {row, column, std::min(rows_, problem_.m() - row), std::min(columns_, problem_.n() - column)},
               scratch.get() + worker * scratch_size());
    });
  }

 private:
  static constexpr i64 packed_a_bytes = 144 << 10;         // stays in L2
  static constexpr i64 longest_side = 4128 / sizeof(Sum);  // bounds a task's sums and its packed B

  // Cuts the longer side again until every worker has a task, and they come out about even.
  void cut(i64 m, i64 n, i64 batches) {
    down_ = ceil_div(m, longest_side);
    across_ = ceil_div(n, longest_side);
    const auto uneven = [&](i64 count) { return count * 10 < round_up<i64>(count, workers_) * 9; };
    while (uneven(batches * down_ * across_) && std::max(m / down_, n / across_) >= 64)
      ++(m / down_ > n / across_ ? down_ : across_);
    rows_ = round_up<i64>(ceil_div(m, down_), micro_.rows);
    columns_ = round_up<i64>(ceil_div(n, across_), micro_.columns);
    down_ = ceil_div(m, rows_);
    across_ = ceil_div(n, columns_);
  }

  [[nodiscard]] i64 tasks() const { return product(problem_.batch) * down_ * across_; }
  [[nodiscard]] i64 a_size() const { return round_up(panel_rows_ * depth_, 16LL); }
  [[nodiscard]] i64 b_size() const { return round_up(columns_ * depth_, 16LL); }
  [[nodiscard]] i64 scratch_size() const {
    return a_size() + b_size() + (problem_.k() > depth_ ? round_up(rows_ * columns_, 16LL) : 0);
  }

  void multiply(const GemmProblem& one, const Block& task, Sum* scratch) const {
    Sum *const a = scratch, *const b = a + a_size();
    const MatrixBatch b_by_columns = transposed(one.b);
    for (i64 k = 0; k < std::max(one.k(), 1LL); k += depth_) {
      const i64 depth = std::min(depth_, one.k() - k);
      const bool last = k + depth == one.k();
      if (depth != 0) pack(b_by_columns, {task.column, k, task.columns, depth}, micro_.columns, b);
      i64 kept = a_size() + b_size();  // between passes over K, sums wait here in the order of their use
      for (i64 first = 0; first < task.rows; first += panel_rows_) {
        const i64 rows = std::min(panel_rows_, task.rows - first);
        if (depth != 0) pack(one.a, {task.row + first, k, rows, depth}, micro_.rows, a);
        for (i64 j = 0; j < task.columns; j += micro_.columns)
          for (i64 i = 0; i < rows; i += micro_.rows, kept += i64(micro_.rows) * micro_.columns) {
            alignas(64) Sum whole[largest_micro_tile];
            micro_.multiply(depth, a + i * depth, b + j * depth, k != 0 ? scratch + kept : nullptr,
                            last ? whole : scratch + kept);
            if (last)
              store(one,
                    {task.row + first + i, task.column + j, std::min<i64>(micro_.rows, rows - i),
                     std::min<i64>(micro_.columns, task.columns - j)},
                    whole);
          }
      }
    }
  }

  // Calls visit(element, sum) over a block, in a loop that vectorises where the matrix's rows are contiguous.
  template <class Value, class Visit>
  void for_elements(const MatrixBatch& matrix, const Block& block, Value* sums, Visit visit) const {
    with_type(matrix.dtype, [&]<class T>(T) {
      for (i64 i = 0; i < block.rows; ++i, sums += micro_.columns) {
        T* line = corner<T>(matrix, block) + i * matrix.row_stride;
        if (matrix.column_stride == 1)
          for (i64 j = 0; j < block.columns; ++j) visit(line[j], sums[j]);
        else
          for (i64 j = 0; j < block.columns; ++j) visit(line[j * matrix.column_stride], sums[j]);
      }
    });
  }

  template <class Value> void scale_and_store(const GemmProblem& one, const Block& block, Value* sums) const {
    const Value alpha = Value(one.alpha), beta = Value(one.beta), scale = one.beta != 0 ? 1 : alpha;
    if (one.beta != 0)
      for_elements(one.c, block, sums, [=](auto c, Value& sum) { sum = alpha * sum + beta * convert<Value>(c); });
    for_elements(one.d, block, sums, [=]<class D>(D& d, Value sum) { d = convert<D>(scale * sum); });
  }

  template <class Value> void store_integers(const GemmProblem& one, const Block& block, const u32* sums) const {
    alignas(64) Value values[largest_micro_tile];
    for (i64 i = 0; i < block.rows * micro_.columns; ++i) values[i] = Value(int(sums[i]));
    scale_and_store(one, block, values);
  }

  void store(const GemmProblem& one, const Block& block, Sum* sums) const {
    if constexpr (!is_same<Sum, u32>)
      scale_and_store(one, block, sums);
    else if (scaling_ == Scaling::whole)
      store_integers<i64>(one, block, sums);
    else
      store_integers<float>(one, block, sums);
  }

  GemmProblem problem_;
  Scaling scaling_ = scaling_of(problem_);
  Microkernel<Sum> micro_ = best_microkernel<Sum>();
  int workers_;
  i64 down_ = 0, across_ = 0;   // tasks in one result
  i64 rows_ = 0, columns_ = 0;  // of a task
  i64 depth_, panel_rows_;      // of what is packed at once
};

// Integers are summed without a sign, for which wrapping around is defined.
template <class Visit> auto with_product(const GemmProblem& problem, Visit visit) {
  if (is_integer(problem.a.dtype)) return visit(Product<u32>(problem));
  return problem.a.dtype == DType::f64 ? visit(Product<double>(problem)) : visit(Product<float>(problem));
}

}  // namespace

Summary summarize(const GemmProblem& problem) {
  return with_product(problem, [](const auto& work) { return work.summary(); });
}

void gemm(const GemmProblem& problem) {
  with_product(problem, [](const auto& work) { work.run(); });
}

}  // namespace estoc::detail::cpu

#include "cpu/gemm.hpp"

#include <cmath>
#include <memory>

#include "cpu/members.hpp"
#include "cpu/thread_pool.hpp"

namespace estoc::detail::cpu {
namespace {

Sizes sizes_of(const GemmProblem& problem) {
  return problem.conv ? conv_sizes(*problem.conv)
                      : Sizes{product(problem.batch), problem.m(), problem.n(), problem.k()};
}

// The microkernel's vectors run along rows, so a column-major result is computed as the transposed product. Gates pair
// columns and groups share out rows, so those products stay as they are.
bool is_better_transposed(const GemmProblem& problem, const Sizes& sizes) {
  if (problem.epilogue.gated || problem.groups.ragged == Ragged::m || sizes.m == 1) return false;
  return sizes.n == 1 || std::abs(problem.d.column_stride) > (problem.conv ? 1 : std::abs(problem.d.row_stride));
}

// A thread packs what its task needs itself, so none waits for another.
template <class Sum> class Product {
 public:
  explicit Product(const GemmProblem& problem) : problem_(problem) {
    constexpr double work_for_a_thread = 1 << 20;
    const Ragged ragged = problem.groups.ragged;
    const i64 batches = sizes_.batches, k = sizes_.k;
    const i64 usual_m = ragged == Ragged::m ? ceil_div(m_, batches) : m_,
              usual_k = ragged == Ragged::k ? k / batches : k;
    const double work = double(batches) * double(usual_m + 16) * double(n_ * halves_ + 16) * double(usual_k + 16);
    workers_ = work < 2 * work_for_a_thread ? 1 : int(std::min<double>(thread_count(), work / work_for_a_thread));
    cut(usual_m, batches);
    // Each task packs b again, so a group that is larger than usual must not fall into slivers.
    if (ragged == Ragged::m) rows_ = std::max(rows_, std::min(round_up<i64>(m_, micro_.rows), 16LL * micro_.rows));
    depth_ = ceil_div(std::max(k, 1LL), std::max(ceil_div<i64>(k, micro_.depth), 1LL));
    panel_rows_ = std::min(rows_, round_up<i64>(packed_a_bytes / sizeof(Sum) / micro_.depth, micro_.rows));
  }

  [[nodiscard]] Summary summary() const {
    return {text("cpu_", micro_.instruction_set, '_', name_of(sum_type(problem_.a.dtype)), '_', micro_.rows, 'x',
                 micro_.columns),
            workers_, workers_ * scratch_size() * i64(sizeof(Sum))};
  }

  void run() const {
    const TaskList tasks(problem_, {sizes_.batches, m_, n_, sizes_.k}, rows_, columns_);
    const std::unique_ptr<Sum, decltype(&std::free)> scratch(
        static_cast<Sum*>(std::aligned_alloc(64, workers_ * scratch_size() * sizeof(Sum))), &std::free);
    if (!scratch)
      raise<DeviceError>("the CPU has no room for ", summary().workspace_bytes,
                         " bytes of packing buffers; lower ESTOC_NUM_THREADS");
    const auto work = problem_.conv ? &Product::multiply<ConvMember> : &Product::multiply<PlainMember>;
    parallel_for(tasks.size(), workers_,
                 [&](int worker, i64 task) { (this->*work)(tasks[task], scratch.get() + worker * scratch_size()); });
  }

 private:
  static constexpr i64 packed_a_bytes = 144 << 10;         // stays in L2
  static constexpr i64 longest_side = 4128 / sizeof(Sum);  // bounds a task's sums and its packed B

  // Cuts the longer side again until every worker has a task, and they come out about even.
  void cut(i64 m, i64 batches) {
    const i64 n = n_ * halves_;
    i64 down = ceil_div(m, longest_side), across = ceil_div(n, longest_side);
    const auto uneven = [&](i64 count) { return count * 10 < round_up<i64>(count, workers_) * 9; };
    // K is never split, and in wgrad it is long enough to pay for the narrowest tasks.
    const i64 shortest_cut = problem_.conv && problem_.conv->pass == ConvPass::wgrad ? 2 * micro_.rows : 64;
    while (uneven(batches * down * across) && std::max(m / down, n / across) >= shortest_cut)
      ++(m / down > n / across ? down : across);
    rows_ = round_up<i64>(ceil_div(m, down), micro_.rows);
    columns_ = round_up(ceil_div(n_, across), tile_columns_);
    workers_ = int(std::min<i64>(workers_, batches * ceil_div(m, rows_) * ceil_div(n_, columns_)));
  }

  // The parts of a worker's scratch, in their order.
  [[nodiscard]] i64 a_size() const { return round_up(panel_rows_ * depth_, 16LL); }
  [[nodiscard]] i64 b_size() const { return round_up(columns_ * halves_ * depth_, 16LL); }
  [[nodiscard]] i64 epilogue_size() const { return epilogue_.scratch_bytes() / i64(sizeof(Sum)); }
  [[nodiscard]] i64 kept_size() const { return sizes_.k > depth_ ? round_up(rows_ * columns_ * halves_, 16LL) : 0; }
  [[nodiscard]] i64 scratch_size() const { return a_size() + b_size() + epilogue_size() + kept_size(); }

  template <class Member> void multiply(const Task& listed, Sum* scratch) const {
    const Member member(problem_, listed.batch, transposed_);
    const Task task = member.clipped(listed);
    if (task.block.rows <= 0 || task.block.columns <= 0) return;

    Sum *const a = scratch, *const b = a + a_size(), *const for_epilogue = b + b_size();
    Sum* const first_kept = for_epilogue + epilogue_size();
    const Block& block = task.block;
    for (i64 k = task.first_k; k < std::max(task.end_k, task.first_k + 1); k += depth_) {
      const i64 depth = std::min(depth_, task.end_k - k);
      const bool first = k == task.first_k, last = k + depth == task.end_k;
      for (i64 half = 0; half < halves_ && depth != 0; ++half)
        pack(member.right(), {block.column + half * n_, k, block.columns, depth}, {tile_columns_, micro_.columns},
             b + half * tile_columns_);
      i64 kept = 0;  // between passes over K, sums wait here in the order of their use
      for (i64 top = 0; top < block.rows; top += panel_rows_) {
        const i64 rows = std::min(panel_rows_, block.rows - top);
        if (depth != 0) pack(member.left(), {block.row + top, k, rows, depth}, {micro_.rows, micro_.rows}, a);
        for (i64 j = 0; j < block.columns; j += tile_columns_)
          for (i64 i = 0; i < rows; i += micro_.rows, kept += i64(micro_.rows) * micro_.columns) {
            alignas(64) Sum whole[largest_micro_tile];
            micro_.multiply(depth, a + i * depth, b + j * halves_ * depth, first ? nullptr : first_kept + kept,
                            last ? whole : first_kept + kept);
            if (last)
              member.store(epilogue_,
                           {block.row + top + i, block.column + j, std::min<i64>(micro_.rows, rows - i),
                            std::min(tile_columns_, block.columns - j)},
                           whole, for_epilogue);
          }
      }
    }
  }

  const GemmProblem& problem_;
  Sizes sizes_ = sizes_of(problem_);
  bool transposed_ = is_better_transposed(problem_, sizes_);
  i64 m_ = transposed_ ? sizes_.n : sizes_.m, n_ = transposed_ ? sizes_.m : sizes_.n;
  Microkernel<Sum> micro_ = best_microkernel<Sum>();
  // In a gated product, a panel of b has columns of its left half beside the same ones of its right half.
  i64 halves_ = problem_.epilogue.gated ? 2 : 1;
  i64 tile_columns_ = micro_.columns / halves_;  // of the result, from one panel of b
  Epilogue epilogue_{problem_.epilogue, micro_.columns};
  int workers_;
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

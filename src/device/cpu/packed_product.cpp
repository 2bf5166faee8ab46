// The packed product: a BLIS-style loop nest that computes any problem.
#include <cmath>
#include <tuple>

#include "device/cpu/batch_items.hpp"
#include "device/cpu/long_sums.hpp"
#include "device/cpu/method.hpp"

namespace estoc::detail::cpu {
namespace {

Sizes sizes_of(const Problem& problem) {
  return problem.conv() ? conv_sizes(*problem.conv())
                        : Sizes{product(problem.batch), problem.m(), problem.n(), problem.k()};
}

// The microkernel's vectors run along rows, so a result that is column-major, or too narrow to fill half of them, is
// computed as the transposed product. Gates pair columns, groups partition rows and sinks tell the two apart, so those
// are never transposed.
bool is_better_transposed(const Problem& problem, const Sizes& sizes, i64 micro_rows, i64 micro_columns) {
  if (problem.epilogue.takes_two_columns() || !problem.epilogue.sinks.empty() || problem.groups().ragged == Ragged::m ||
      sizes.m == 1)
    return false;
  const auto padded = [&](i64 m, i64 n) {
    return double(round_up(m, micro_rows)) * double(round_up(n, micro_columns));
  };
  const double plain = padded(sizes.m, sizes.n), transposed = padded(sizes.n, sizes.m);
  if (std::max(plain, transposed) >= 2 * std::min(plain, transposed)) return transposed < plain;
  return sizes.n == 1 || std::abs(problem.d.column_stride) > (problem.conv() ? 1 : std::abs(problem.d.row_stride));
}

// A thread packs what its task needs itself, so none waits for another.
template <class Acc> class Product {
 public:
  explicit Product(const Problem& problem) : problem_(problem) {
    const Ragged ragged = problem.groups().ragged;
    const i64 batches = sizes_.batches, k = sizes_.k;
    const i64 mean_m = ragged == Ragged::m ? ceil_div(m_, batches) : m_, mean_k = ragged == Ragged::k ? k / batches : k;
    const double work = double(batches) * double(mean_m + 16) * double(n_ * halves_ + 16) * double(mean_k + 16);
    workers_ = workers_for(work / (1 << 20));
    choose_tasks(mean_m, batches);
    // Each task packs B again, so a group that is larger than the mean must not be split into very thin tasks.
    if (ragged == Ragged::m) rows_ = std::max(rows_, std::min(round_up<i64>(m_, micro_.rows), 16LL * micro_.rows));
    k_block_ = std::clamp<i64>(k, 1, micro_.k_block);
    panel_rows_ = std::min(rows_, round_up<i64>(packed_a_bytes / sizeof(Acc) / micro_.k_block, micro_.rows));
  }

  [[nodiscard]] Summary summary() const {
    return {kernel_name(problem_, micro_.set, text(micro_.rows, 'x', micro_.columns)), workers_,
            workers_ * scratch_size() * i64(sizeof(Acc))};
  }

  [[nodiscard]] PartialExtents extents() const { return {micro_.rows, int(tile_columns_)}; }

  void run() const {
    const TaskList tasks(problem_, {sizes_.batches, m_, n_, sizes_.k}, rows_, columns_);
    const Workspace<Acc> scratch(workers_ * scratch_size());
    const auto work = problem_.conv() ? &Product::multiply<ConvItem> : &Product::multiply<MatrixItem>;
    parallel_for(tasks.size(), workers_, [&](const Worker& worker, i64 task) {
      (this->*work)(tasks[task], scratch.at(worker.index * scratch_size()), worker);
    });
  }

 private:
  static constexpr i64 packed_a_bytes = 144 << 10;  // stays in L2
  static constexpr i64 max_side = 1536;             // bounds a task's packed B
  static constexpr i64 max_task = 1100 << 10;       // bounds its accumulators

  // Tries more and more tasks, splitting the longer side each time, and keeps the split that should finish first.
  void choose_tasks(i64 m, i64 batches) {
    constexpr double packing = 20;  // an element takes as long as this many multiply-adds
    const i64 n = n_ * halves_;
    double best = INFINITY;
    const auto consider = [&](i64 row_parts, i64 column_parts) {
      const i64 rows = round_up<i64>(ceil_div(m, row_parts), micro_.rows);
      const i64 columns = round_up(ceil_div(n_, column_parts), tile_columns_), packed = columns * halves_;
      const double waves = double(ceil_div<i64>(batches * ceil_div(m, rows) * ceil_div(n_, columns), workers_));
      const double time = waves * (double(rows * packed) + packing * double(rows + packed));
      if (time < best) std::tie(best, rows_, columns_) = std::tuple(time, rows, columns);
    };
    // With few rows, packing B is much of the work, and is quicker if it stays in L2.
    const i64 max_columns = std::clamp<i64>(4 * m, 1024 / sizeof(Acc), max_side);
    i64 row_parts = ceil_div(m, max_side), column_parts = ceil_div(n, max_columns);
    const auto split_longer = [&] { ++(m / row_parts > n / column_parts ? row_parts : column_parts); };
    while (m / row_parts * (n / column_parts) > max_task) split_longer();
    consider(row_parts, column_parts);
    for (int tries = 1; tries < workers_; ++tries) {
      consider(row_parts + 1, column_parts);
      consider(row_parts, column_parts + 1);
      split_longer();
    }
    workers_ = int(std::min<i64>(workers_, batches * ceil_div(m, rows_) * ceil_div(n_, columns_)));
  }

  // The parts of a worker's scratch, in their order.
  [[nodiscard]] i64 a_size() const { return round_up(panel_rows_ * k_block_, 16LL); }
  [[nodiscard]] i64 b_size() const { return round_up(columns_ * halves_ * k_block_, 16LL); }
  [[nodiscard]] i64 epilogue_size() const { return epilogue_.scratch_bytes() / i64(sizeof(Acc)); }
  [[nodiscard]] i64 accumulator_count() const { return rows_ * columns_ * halves_; }
  [[nodiscard]] i64 partial_sums_size() const {
    return PartialSums<Acc>::size(accumulator_count(), ceil_div(sizes_.k, k_block_));
  }
  [[nodiscard]] i64 scratch_size() const { return a_size() + b_size() + epilogue_size() + partial_sums_size(); }

  template <class Item> void multiply(const Task& listed, Acc* scratch, const Worker& worker) const {
    const Item item(problem_, listed.batch, transposed_);
    const Task task = item.clipped(listed);
    if (task.block.rows <= 0 || task.block.columns <= 0) return;

    Acc *const a = scratch, *const b = a + a_size(), *const for_epilogue = b + b_size();
    const Block& block = task.block;
    // The passes divide this task's own range of K evenly.
    const i64 length = std::max(task.end_k - task.first_k, 1LL), passes = ceil_div(length, k_block_);
    const i64 step = ceil_div(length, passes);
    for (i64 pass = 0; pass < passes; ++pass) {
      if (pass != 0) worker.check_interrupt();
      const i64 k = task.first_k + pass * step, k_count = std::min(step, task.end_k - k);
      const i64 factor = problem_.epilogue.interleaved ? 2 : 1;
      for (i64 half = 0; half < halves_ / factor && k_count != 0; ++half)
        pack(item.right(), {factor * block.column + half * n_, k, factor * block.columns, k_count},
             {factor * tile_columns_, micro_.columns}, b + half * tile_columns_);
      PartialSums<Acc> partial_sums(for_epilogue + epilogue_size(), accumulator_count(), pass, passes);
      for (i64 top = 0; top < block.rows; top += panel_rows_) {
        const i64 rows = std::min(panel_rows_, block.rows - top);
        if (k_count != 0) pack(item.left(), {block.row + top, k, rows, k_count}, {micro_.rows, micro_.rows}, a);
        for (i64 j = 0; j < block.columns; j += tile_columns_)
          for (i64 i = 0; i < rows; i += micro_.rows) {
            const Block tile{block.row + top + i, block.column + j, std::min<i64>(micro_.rows, rows - i),
                             std::min(tile_columns_, block.columns - j)};
            partial_sums.add_tile(
                micro_.rows * micro_.columns,
                [&](const Acc* from, Acc* to) {
                  micro_.multiply(k_count, a + i * k_count, b + j * halves_ * k_count, from, to);
                },
                [&](auto* acc) {
                  if constexpr (requires { item.repair_dgrad_nans(tile, acc, 0, worker); })
                    item.repair_dgrad_nans(tile, acc, micro_.columns, worker);
                  item.store(epilogue_, tile, acc, for_epilogue);
                });
          }
      }
    }
  }

  const Problem& problem_;
  Sizes sizes_ = sizes_of(problem_);
  Microkernel<Acc> micro_{best_instruction_set()};
  bool transposed_ = is_better_transposed(problem_, sizes_, micro_.rows, micro_.columns);
  i64 m_ = transposed_ ? sizes_.n : sizes_.m, n_ = transposed_ ? sizes_.m : sizes_.n;
  // With a gate, a panel of b has columns of its left half beside the same ones of its right half.
  i64 halves_ = problem_.epilogue.takes_two_columns() ? 2 : 1;
  i64 tile_columns_ = micro_.columns / halves_;  // of the result, from one panel of b
  Epilogue epilogue_{problem_.epilogue, micro_.columns};
  int workers_;
  i64 rows_ = 0, columns_ = 0;  // of a task
  i64 k_block_, panel_rows_;    // the most that is packed at once
};

}  // namespace

const Method packed_product = method_of<Product>();

PartialExtents micro_tile_extents(const Problem& problem) {
  return with_work<Product>(problem, [](auto&& work) { return work.extents(); });
}

}  // namespace estoc::detail::cpu

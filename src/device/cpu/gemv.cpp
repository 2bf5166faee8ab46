// GEMV: the matrix is read once, in place, with no packing.
#include "device/cpu/batch_items.hpp"
#include "device/cpu/gemv_kernels.hpp"
#include "device/cpu/long_sums.hpp"
#include "device/cpu/method.hpp"

namespace estoc::detail::cpu {
namespace {

// The matrix has a row for each result, as a packed operand does.
Strided matrix_of(const Problem& problem) {
  const MatrixBatch& matrix = problem.m() == 1 ? problem.b : problem.a;
  return select(matrix, {}, 0, problem.m() == 1);
}

// The partition depends on the sizes alone, so the bits do not depend on the threads.
template <class Acc> class Gemv {
 public:
  explicit Gemv(const Problem& problem) : problem_(problem) {
    const i64 max_width = k_major_ ? std::clamp(min_task / k_, 16LL, max_length) : max_length;
    width_ = round_up(ceil_div(n_, ceil_div(n_, max_width)), 16LL);
    chunks_ = ceil_div(n_, width_);
    const i64 slices =
        std::min({enough_tasks / (batches_ * chunks_), std::min(width_, n_) * k_ / min_task, k_ / min_slice_k});
    slice_k_ = round_up(ceil_div(k_, std::max(slices, 1LL)), 16LL);
    slices_ = ceil_div(k_, slice_k_);
    const double elements = double(batches_) * double(n_ * halves_ + 16) * double(k_ + 16);
    workers_ = int(std::min<i64>(workers_for(elements / (2 * min_task)), batches_ * chunks_ * slices_));
  }

  [[nodiscard]] Summary summary() const {
    return {kernel_name(problem_, set_, "gemv"), workers_,
            workers_ * scratch_size() * i64(sizeof(Acc)) + totals_size() * i64(sizeof(Total<Acc>))};
  }

  void run() const {
    const Workspace<Acc> scratch(workers_ * scratch_size());
    const Workspace<Total<Acc>> all_totals(totals_size());
    parallel_for(batches_ * chunks_ * slices_, workers_, [&](const Worker& worker, i64 task) {
      Acc *const acc = scratch.at(worker.index * scratch_size()), *const rest = acc + acc_size();
      const Chunk chunk = chunk_at(task / slices_);
      if (is_one_pass()) {
        multiply(chunk, 0, k_, acc, rest);
        return store(chunk, acc, rest);
      }
      Total<Acc>* const totals = all_totals.at((slices_ == 1 ? worker.index : task) * acc_size());
      std::fill_n(totals, acc_size(), 0);
      for (i64 k = task % slices_ * slice_k_, end = std::min(k_, k + slice_k_); k < end; k += pass_k_) {
        worker.check_interrupt();
        multiply(chunk, k, std::min(pass_k_, end - k), acc, rest);
        add_to_totals(acc, acc_size(), totals);
      }
      if (slices_ == 1) store_totals(chunk, totals, acc);
    });
    for (i64 index = 0; slices_ > 1 && index < batches_ * chunks_; ++index) {
      Total<Acc>* const totals = all_totals.at(index * slices_ * acc_size());
      for (i64 slice = 1, size = acc_size(); slice < slices_; ++slice)
        for (i64 j = 0; j < size; ++j) totals[j] += totals[slice * size + j];
      store_totals(chunk_at(index), totals, scratch.at(0));
    }
  }

 private:
  static constexpr i64 max_length = 32768 / sizeof(Acc);  // of the accumulators or the vector, to stay in cache
  static constexpr i64 min_task = 1 << 16;                // in elements of the matrix
  static constexpr i64 enough_tasks = 32;                 // with fewer, K is sliced
  static constexpr i64 min_slice_k = 64;                  // or adding the slices would cost as much as computing them

  // Consecutive results of one batch item.
  struct Chunk {
    MatrixItem item;
    i64 first, count;
  };

  [[nodiscard]] Chunk chunk_at(i64 index) const {
    const i64 first = index % chunks_ * width_;
    return {{problem_, index / chunks_, problem_.m() != 1}, first, std::min(width_, n_ - first)};
  }

  [[nodiscard]] Epilogue epilogue() const { return {problem_.epilogue, acc_size()}; }
  [[nodiscard]] i64 acc_size() const { return halves_ * width_; }
  // After a worker's accumulators, the vector and then the epilogue use the same memory.
  [[nodiscard]] i64 scratch_size() const {
    return acc_size() + std::max(std::min(slice_k_, pass_k_), epilogue().scratch_bytes() / i64(sizeof(Acc)));
  }
  [[nodiscard]] bool is_one_pass() const { return slices_ == 1 && k_ <= pass_k_; }
  [[nodiscard]] i64 totals_size() const {
    return is_one_pass() ? 0 : (slices_ == 1 ? workers_ : batches_ * chunks_ * slices_) * acc_size();
  }

  // One pass, from zero.
  void multiply(const Chunk& chunk, i64 k, i64 k_count, Acc* acc, Acc* scratch) const {
    const Strided &vector = chunk.item.left().matrix, &matrix = chunk.item.right().matrix;
    const bool is_ready = vector.dtype == sum_type(vector.dtype) && vector.column_stride == 1;
    std::fill_n(acc, acc_size(), Acc{});
    if (!is_ready)
      with_input_type<Acc>(vector.dtype, [&]<class T>(T) {
        widen_vector(set_, vector.at<const T>(0, k), vector.column_stride, k_count, scratch);
      });
    for (i64 half = 0; half < halves_; ++half)
      with_input_type<Acc>(matrix.dtype, [&]<class T>(T) {
        const T* rows = matrix.at<const T>(chunk.first + half * n_, k);
        const Acc* x = is_ready ? vector.at<const Acc>(0, k) : scratch;
        if (k_major_)
          dot_rows(set_, Rows<T>{rows, matrix.row_stride, chunk.count, k_count}, x, acc + half * width_);
        else
          axpy_rows(set_, Rows<T>{rows, matrix.column_stride, k_count, chunk.count}, x, acc + half * width_);
      });
  }

  // `scratch` is a worker's, from its start.
  void store_totals(const Chunk& chunk, Total<Acc>* totals, Acc* scratch) const {
    store(chunk, for_epilogue<Acc>(totals, acc_size(), scratch), scratch + acc_size());
  }

  template <class Value> void store(const Chunk& chunk, Value* acc, Acc* scratch) const {
    const Epilogue program = epilogue();
    for (i64 j = 0; j < chunk.count; j += max_micro_tile)
      chunk.item.store(program, {0, chunk.first + j, 1, std::min<i64>(max_micro_tile, chunk.count - j)}, acc + j,
                       scratch);
  }

  const Problem& problem_;
  InstructionSet set_ = std::min(best_instruction_set(), widest_for_streaming);
  i64 batches_ = product(problem_.batch), n_ = problem_.m() * problem_.n(), k_ = problem_.k();
  i64 halves_ = problem_.epilogue.gated ? 2 : 1;
  bool k_major_ = matrix_of(problem_).column_stride == 1;  // the matrix is contiguous along K
  i64 width_, chunks_;                                     // results in a chunk, and chunks in a batch item
  i64 slice_k_, slices_;
  i64 pass_k_ = k_major_ ? max_length : max_pass_k;  // if K-major, the SIMD lanes split a pass
  int workers_;
};

}  // namespace

// GEMV accumulates in another order than the packed product, which batch invariance forbids.
bool suits_gemv(const Problem& problem) {
  if (problem.conv() || problem.batch_invariant || problem.groups().ragged != Ragged::none || problem.a.block_scales ||
      problem.b.block_scales || problem.k() == 0 || problem.b.quantization || problem.b.complex != ComplexForm::none ||
      is_mixed_pair(problem.a.dtype, problem.b.dtype) || problem.a.gathered != Axis::none ||
      !problem.epilogue.sinks.empty() || problem.epilogue.interleaved)
    return false;
  const Strided matrix = matrix_of(problem);
  return (problem.m() == 1 || (problem.n() == 1 && !problem.epilogue.gated)) &&
         (matrix.row_stride == 1 || matrix.column_stride == 1);
}

const Method gemv = method_of<Gemv>();

}  // namespace estoc::detail::cpu

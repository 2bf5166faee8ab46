// A vector times a matrix, which is read once and where it lies.
#include "device/cpu/gemv_kernels.hpp"
#include "device/cpu/long_sums.hpp"
#include "device/cpu/members.hpp"
#include "device/cpu/method.hpp"

namespace estoc::detail::cpu {
namespace {

// The matrix has a row for each result, as a packed operand does.
Strided matrix_of(const GemmProblem& problem) {
  const MatrixBatch& matrix = problem.m() == 1 ? problem.b : problem.a;
  return select(matrix, {}, 0, problem.m() == 1);
}

// The cuts depend on the sizes alone, so the bits do not depend on the threads.
template <class Sum> class Gemv {
 public:
  explicit Gemv(const GemmProblem& problem) : problem_(problem) {
    const i64 widest = along_k_ ? std::clamp(least_task / k_, 16LL, longest_line) : longest_line;
    width_ = round_up(ceil_div(n_, ceil_div(n_, widest)), 16LL);
    across_ = ceil_div(n_, width_);
    const i64 slices =
        std::min({enough_tasks / (batches_ * across_), std::min(width_, n_) * k_ / least_task, k_ / least_slice});
    slice_depth_ = round_up(ceil_div(k_, std::max(slices, 1LL)), 16LL);
    slices_ = ceil_div(k_, slice_depth_);
    const double elements = double(batches_) * double(n_ * halves_ + 16) * double(k_ + 16);
    workers_ = int(std::min<i64>(workers_for(elements / (2 * least_task)), batches_ * across_ * slices_));
  }

  [[nodiscard]] Summary summary() const {
    return {kernel_name(problem_, set_, "gemv"), workers_,
            workers_ * scratch_size() * i64(sizeof(Sum)) + totals_size() * i64(sizeof(Total<Sum>))};
  }

  void run() const {
    const Workspace<Sum> scratch(workers_ * scratch_size());
    const Workspace<Total<Sum>> all_totals(totals_size());
    parallel_for(batches_ * across_ * slices_, workers_, [&](const Worker& worker, i64 task) {
      Sum *const sums = scratch.at(worker.index * scratch_size()), *const rest = sums + sums_size();
      const Piece piece = piece_at(task / slices_);
      if (is_one_pass()) {
        multiply(piece, 0, k_, sums, rest);
        return store(piece, sums, rest);
      }
      Total<Sum>* const totals = all_totals.at((slices_ == 1 ? worker.index : task) * sums_size());
      std::fill_n(totals, sums_size(), 0);
      for (i64 k = task % slices_ * slice_depth_, end = std::min(k_, k + slice_depth_); k < end; k += pass_depth_) {
        worker.check_interrupt();
        multiply(piece, k, std::min(pass_depth_, end - k), sums, rest);
        add_to_totals(sums, sums_size(), totals);
      }
      if (slices_ == 1) store_whole(piece, totals, sums);
    });
    for (i64 index = 0; slices_ > 1 && index < batches_ * across_; ++index) {
      Total<Sum>* const totals = all_totals.at(index * slices_ * sums_size());
      for (i64 slice = 1, size = sums_size(); slice < slices_; ++slice)
        for (i64 j = 0; j < size; ++j) totals[j] += totals[slice * size + j];
      store_whole(piece_at(index), totals, scratch.at(0));
    }
  }

 private:
  static constexpr i64 longest_line = 32768 / sizeof(Sum);  // of sums, or of the vector, which stay in cache
  static constexpr i64 least_task = 1 << 16;                // in elements of the matrix
  static constexpr i64 enough_tasks = 32;                   // with fewer, K is sliced
  static constexpr i64 least_slice = 64;                    // or adding the slices would cost as much as making them

  // Some of the results of one member.
  struct Piece {
    PlainMember member;
    i64 first, count;
  };

  [[nodiscard]] Piece piece_at(i64 index) const {
    const i64 first = index % across_ * width_;
    return {{problem_, index / across_, problem_.m() != 1}, first, std::min(width_, n_ - first)};
  }

  [[nodiscard]] Epilogue epilogue() const { return {problem_.epilogue, sums_size()}; }
  [[nodiscard]] i64 sums_size() const { return halves_ * width_; }
  // After a worker's sums, the vector and then the epilogue use the same memory.
  [[nodiscard]] i64 scratch_size() const {
    return sums_size() + std::max(std::min(slice_depth_, pass_depth_), epilogue().scratch_bytes() / i64(sizeof(Sum)));
  }
  [[nodiscard]] bool is_one_pass() const { return slices_ == 1 && k_ <= pass_depth_; }
  [[nodiscard]] i64 totals_size() const {
    return is_one_pass() ? 0 : (slices_ == 1 ? workers_ : batches_ * across_ * slices_) * sums_size();
  }

  // One pass, from zero.
  void multiply(const Piece& piece, i64 k, i64 depth, Sum* sums, Sum* scratch) const {
    const Strided &vector = piece.member.left().matrix, &matrix = piece.member.right().matrix;
    const bool is_ready = vector.dtype == sum_type(vector.dtype) && vector.column_stride == 1;
    std::fill_n(sums, sums_size(), Sum{});
    if (!is_ready)
      with_input_type<Sum>(vector.dtype, [&]<class T>(T) {
        widen_vector(set_, vector.at<const T>(0, k), vector.column_stride, depth, scratch);
      });
    for (i64 half = 0; half < halves_; ++half)
      with_input_type<Sum>(matrix.dtype, [&]<class T>(T) {
        const T* lines = matrix.at<const T>(piece.first + half * n_, k);
        const Sum* x = is_ready ? vector.at<const Sum>(0, k) : scratch;
        if (along_k_)
          dot_lines(set_, Lines<T>{lines, matrix.row_stride, piece.count, depth}, x, sums + half * width_);
        else
          add_lines(set_, Lines<T>{lines, matrix.column_stride, depth, piece.count}, x, sums + half * width_);
      });
  }

  // `scratch` is a worker's, from its start.
  void store_whole(const Piece& piece, Total<Sum>* totals, Sum* scratch) const {
    store(piece, for_epilogue<Sum>(totals, sums_size(), scratch), scratch + sums_size());
  }

  template <class Whole> void store(const Piece& piece, Whole* sums, Sum* scratch) const {
    const Epilogue program = epilogue();
    for (i64 j = 0; j < piece.count; j += largest_micro_tile)
      piece.member.store(program, {0, piece.first + j, 1, std::min<i64>(largest_micro_tile, piece.count - j)}, sums + j,
                         scratch);
  }

  const GemmProblem& problem_;
  InstructionSet set_ = std::min(best_instruction_set(), widest_for_streaming);
  i64 batches_ = product(problem_.batch), n_ = problem_.m() * problem_.n(), k_ = problem_.k();
  i64 halves_ = problem_.epilogue.gated ? 2 : 1;
  bool along_k_ = matrix_of(problem_).column_stride == 1;  // which way the matrix is contiguous
  i64 width_, across_;                                     // results in a piece, and pieces in a member
  i64 slice_depth_, slices_;
  i64 pass_depth_ = along_k_ ? longest_line : longest_pass;  // along K, the lanes share out a pass
  int workers_;
};

}  // namespace

// Its sums go in another order than the packed product's, which batch invariance forbids.
bool suits_gemv(const GemmProblem& problem) {
  if (problem.conv || problem.batch_invariant || problem.groups.ragged != Ragged::none || problem.block_scale_a ||
      problem.block_scale_b || problem.k() == 0)
    return false;
  const Strided matrix = matrix_of(problem);
  return (problem.m() == 1 || (problem.n() == 1 && !problem.epilogue.gated)) &&
         (matrix.row_stride == 1 || matrix.column_stride == 1);
}

const Method gemv = method_of<Gemv>();

}  // namespace estoc::detail::cpu

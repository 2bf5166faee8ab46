#include "plan/long_sums.hpp"

namespace estoc::detail {
namespace {

// The larger the result, the more the partial sums cost, and so the longer a slice may be.
struct ResultSize {
  double rows;
  i64 columns;
};

// A convolution counts as wide as the channels of b, which keeps the slices of wgrad short.
ResultSize result_size(const ProblemSignature& problem) {
  const auto& [m, n, k, batches] = problem.extents;
  const double rows = double(problem.traits.ragged == Ragged::m ? 1 : batches.total()) * double(m);
  if (!problem.conv) return {rows, n};
  const Dims d = problem.conv->shape.d_extents();
  return {problem.conv->result_is_matrices ? rows : double(d[0] * d[1] * d[2]), problem.conv->shape.b_extents()[3]};
}

}  // namespace

bool would_wrap(const ProblemSignature& problem) {
  return !problem.sum_may_wrap && problem.extents.k > most_integer_terms(problem.traits);
}

i64 longest_slice(const Request& request, i64 k) {
  const ProblemSignature& problem = request.problem;
  const GemmTraits& traits = problem.traits;
  if (is_integer(traits.a.type)) return would_wrap(problem) ? most_integer_terms(traits) : 0;
  if (!splits_long_floats(traits, request.config)) return 0;

  constexpr i64 short_slice = 1 << 12;
  const i64 k_groups = traits.ragged == Ragged::k ? problem.extents.batches.total() : 1;
  if (k <= longest_whole_k * k_groups) return 0;
  const auto [rows, columns] = result_size(problem);
  // A batch-invariant split must not depend on the rows.
  if (problem.batch_invariant) return std::clamp<i64>(columns, short_slice, longest_whole_k / 2) * k_groups;
  constexpr double most_partial_sums = 1 << 24;
  const double results = rows * double(columns);
  const i64 longest =
      !traits.is_grouped_or_listed()
          ? longest_slice_for(results)
          : k_groups * i64(std::clamp<double>(double(k) * results / most_partial_sums / double(k_groups), short_slice,
                                              longest_float_slice));
  return longest < k ? longest : 0;
}

}  // namespace estoc::detail

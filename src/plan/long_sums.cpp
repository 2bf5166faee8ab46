#include "plan/long_sums.hpp"

namespace estoc::detail {
namespace {

// The larger the result, the more the partial sums cost, and so the longer a slice may be.
struct ResultSize {
  double rows;
  i64 columns;
};

// A convolution counts as wide as the channels of b, which keeps the slices of wgrad short.
ResultSize result_size(const ProblemSignature& signature) {
  const auto& [m, n, k, batches] = signature.extents;
  const double rows = double(signature.traits.ragged == Ragged::m ? 1 : batches.total()) * double(m);
  if (!signature.conv) return {rows, n};
  const ConvShape& shape = signature.conv->shape;
  const double pixels = double(product(shape.d_extents())) / double(std::max(from_end(shape.d_extents(), 0, 1), 1LL));
  return {signature.conv->result_is_matrices ? rows : pixels, from_end(shape.b_extents(), 0, 1)};
}

}  // namespace

bool would_wrap(const ProblemSignature& signature) {
  return !signature.sum_may_wrap && signature.extents.k > max_integer_terms(signature.traits);
}

i64 longest_slice(const Request& request, i64 k) {
  const ProblemSignature& signature = request.signature;
  const GemmTraits& traits = signature.traits;
  if (is_integer(traits.input())) return would_wrap(signature) ? max_integer_terms(traits) : 0;
  if (!splits_long_floats(traits, request.config)) return 0;

  constexpr i64 short_slice = 1 << 12;
  const i64 k_groups = traits.ragged == Ragged::k ? signature.extents.batches.total() : 1;
  if (k <= longest_whole_k * k_groups) return 0;
  const auto [rows, columns] = result_size(signature);
  // A batch-invariant split must not depend on the rows.
  if (signature.batch_invariant) return std::clamp<i64>(columns, short_slice, longest_whole_k / 2) * k_groups;
  constexpr double max_partial_sums = 1 << 24;
  const double results = rows * double(columns);
  const i64 longest = !traits.is_grouped_or_listed()
                          ? longest_slice_for(results)
                          : k_groups * i64(std::clamp<double>(double(k) * results / max_partial_sums / double(k_groups),
                                                              short_slice, longest_float_slice));
  return longest < k ? longest : 0;
}

}  // namespace estoc::detail

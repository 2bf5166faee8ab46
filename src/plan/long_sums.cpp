#include "plan/long_sums.hpp"

namespace estoc::detail {

bool would_wrap(const Request& request) {
  return !request.sum_may_wrap && request.k > most_integer_terms(request.wanted.inputs);
}

i64 longest_slice(const Request& request, i64 k) {
  const KernelSpec& wanted = request.wanted;
  const Inputs inputs = wanted.inputs;
  if (is_integer(inputs.a)) return would_wrap(request) ? most_integer_terms(inputs) : 0;
  if (!splits_long_floats(inputs, wanted.config)) return 0;

  constexpr i64 short_slice = 1 << 12;
  const i64 groups_along_k = wanted.variant.ragged == Ragged::k ? request.batches : 1;
  if (k <= longest_whole_k * groups_along_k) return 0;
  // With many slices the workspace would outgrow the operands, so a slice is longer where b is wider.
  if (request.batch_invariant) return std::clamp<i64>(request.n, short_slice, longest_whole_k / 2) * groups_along_k;
  const double sums =
      double(wanted.variant.ragged == Ragged::m ? 1 : request.batches) * double(request.m) * double(request.n);
  const bool is_plain = wanted.variant.ragged == Ragged::none && !wanted.variant.listed;
  constexpr double most_sums = 1 << 24;
  const i64 longest =
      is_plain ? longest_slice_for(sums)
               : groups_along_k * i64(std::clamp<double>(double(k) * sums / most_sums / double(groups_along_k),
                                                         short_slice, longest_float_slice));
  return longest < k ? longest : 0;
}

}  // namespace estoc::detail

#include "plan/long_sums.hpp"

namespace estoc::detail {
namespace {

// Of products of the largest size, that fit s32.
i64 most_terms(Inputs inputs) {
  const auto largest = [](DType type) { return type == DType::u8 ? 255 : 128; };
  return 0x7fffffff / (largest(inputs.a) * largest(inputs.b));
}

}  // namespace

bool would_wrap(const Request& request) {
  return !request.sum_may_wrap && request.k > most_terms(request.wanted.inputs);
}

i64 longest_slice(const Request& request, i64 k) {
  const KernelSpec& wanted = request.wanted;
  const Inputs inputs = wanted.inputs;
  if (is_integer(inputs.a)) return would_wrap(request) ? most_terms(inputs) : 0;
  // FP8 is promoted after every stage, unless the caller chose speed.
  const bool is_chosen = wanted.config.split_k != 0 || wanted.config.reduction > Reduction::parallel;
  if (inputs.a == DType::f64 || inputs.bytes() == 1 || is_chosen) return 0;

  // The relative error of a sum of like signs is about 6e-9 for each element of a slice.
  constexpr i64 short_slice = 1 << 12, long_slice = 1 << 17;
  const i64 groups_along_k = wanted.variant.ragged == Ragged::k ? request.batches : 1;
  if (k <= longest_whole_k * groups_along_k) return 0;
  // With many slices the workspace would outgrow the operands, so a slice is longer where b is wider.
  if (request.batch_invariant) return std::clamp<i64>(request.n, short_slice, longest_whole_k / 2) * groups_along_k;
  const double sums =
      double(wanted.variant.ragged == Ragged::m ? 1 : request.batches) * double(request.m) * double(request.n);
  // Adding up the slices takes time, but the planner splits a small plain result anyway.
  const bool is_plain = wanted.variant.ragged == Ragged::none && !wanted.variant.listed;
  constexpr double most_sums = 1 << 24;
  const i64 longest =
      is_plain
          ? i64(std::clamp<double>(sums / 2, longest_whole_k, long_slice))
          : groups_along_k *
                i64(std::clamp<double>(double(k) * sums / most_sums / double(groups_along_k), short_slice, long_slice));
  return longest < k ? longest : 0;
}

}  // namespace estoc::detail

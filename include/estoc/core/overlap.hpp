// Host only: whether strided views share memory. Interleaved views, such as two halves of the columns, do not.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <vector>

#include <estoc/core/tensor.hpp>

namespace estoc::detail {

// The bytes that a non-empty view reaches, relative to its first element.
struct Span {
  i64 begin, end;
};

inline Span span_of(const Tensor& tensor) {
  Span span{0, 1};
  for (int i = 0; i < tensor.shape.size(); ++i)
    (tensor.strides[i] < 0 ? span.begin : span.end) += (tensor.shape[i] - 1) * tensor.strides[i];
  return {span.begin * size_of(tensor.dtype), span.end * size_of(tensor.dtype)};
}

// Decides whether a target is a sum of terms, each a `step` taken 0 to `max_count` times. This is NP-hard, so the
// search has a budget, and answers yes when that runs out.
class BoundedSum {
 public:
  void add(i64 step, i64 max_count) {
    if (step == 0 || max_count == 0) return;
    const auto same = std::find_if(terms_.begin(), terms_.end(), [&](const Term& term) { return term.step == step; });
    if (same != terms_.end())
      same->max_count += max_count;
    else
      terms_.push_back({step, max_count});
  }

  bool may_reach(i64 target) {
    std::sort(terms_.begin(), terms_.end(), [](const Term& x, const Term& y) { return x.step > y.step; });
    return search(0, target);
  }

 private:
  struct Term {
    i64 step, max_count;
  };

  bool search(std::size_t first, i64 target) {
    if (first == terms_.size()) return target == 0;
    const auto [step, max_count] = terms_[first];
    i64 rest = 0, divisor = step;
    for (std::size_t i = first + 1; i < terms_.size(); ++i) {
      rest += terms_[i].step * terms_[i].max_count;
      divisor = std::gcd(divisor, terms_[i].step);
    }
    if (target < 0 || target % divisor != 0) return false;
    for (i64 times = std::min(max_count, target / step); times >= 0 && target - times * step <= rest; --times)
      if (--budget_ < 0 || search(first + 1, target - times * step)) return true;
    return false;
  }

  std::vector<Term> terms_;
  int budget_ = 1 << 20;
};

inline bool may_overlap(const Tensor& x, const Tensor& y) {
  if (product(x.shape) == 0 || product(y.shape) == 0) return false;
  const auto address = [](const Tensor& tensor) { return i64(reinterpret_cast<std::uintptr_t>(tensor.data)); };
  const i64 x_begin = address(x) + span_of(x).begin, y_end = address(y) + span_of(y).end;
  if (x_begin >= y_end || address(y) + span_of(y).begin >= address(x) + span_of(x).end) return false;
  // They overlap if the distance from x's lowest byte to y's highest is a sum of strides of the two.
  BoundedSum sum;
  for (const Tensor* tensor : {&x, &y}) {
    const int bytes = size_of(tensor->dtype);
    sum.add(1, bytes - 1);
    for (int i = 0; i < tensor->shape.size(); ++i) sum.add(std::abs(tensor->strides[i]) * bytes, tensor->shape[i] - 1);
  }
  return sum.may_reach(y_end - 1 - x_begin);
}

inline bool may_overlap_itself(const Tensor& tensor) {
  if (product(tensor.shape) == 0) return false;
  const int rank = tensor.shape.size();
  const auto step = [&](int i) { return std::abs(tensor.strides[i]); };
  for (int i = 0; i < rank; ++i) {
    if (tensor.shape[i] == 1) continue;
    // Two indices collide if steps along i, the largest stride in which they differ, are cancelled by smaller strides.
    const auto is_shorter = [&](int j) { return step(j) < step(i) || (step(j) == step(i) && j > i); };
    i64 reach = 0;
    for (int j = 0; j < rank; ++j) reach += is_shorter(j) ? step(j) * (tensor.shape[j] - 1) : 0;
    if (reach < step(i)) continue;
    BoundedSum sum;
    sum.add(step(i), tensor.shape[i] - 2);
    for (int j = 0; j < rank; ++j)
      if (is_shorter(j)) sum.add(step(j), 2 * (tensor.shape[j] - 1));
    if (sum.may_reach(reach - step(i))) return true;
  }
  return false;
}

}  // namespace estoc::detail

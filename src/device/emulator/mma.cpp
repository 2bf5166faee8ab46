#include "device/emulator/mma.hpp"

#include <cmath>

#include "device/emulator/elements.hpp"

namespace estoc::detail::emulated {
namespace {

constexpr int max_operand_elements = 16 * 256, max_lane_elements = max_operand_elements / 32,
              max_accumulators = 32 * 32;

// Gathers an operand of `extent` rows of A, or columns of B, from the lanes into by_k[k * extent + mn].
template <class Value>
void gather(std::span<const MmaRegisters> lanes, const void* MmaRegisters::* operand, DType type, int extent,
            int k_extent, Value* by_k) {
  const bool is_mfma = lanes.size() == 64;
  const int per_lane = extent * k_extent / int(lanes.size()), halves = extent / 8;
  const int contiguous = is_mfma ? per_lane : greater(32 / bits_in(type), 1);  // elements along K
  for (int lane = 0; lane < int(lanes.size()); ++lane) {
    Value values[max_lane_elements];
    decode(type, lanes[lane].*operand, per_lane, values);
    for (int i = 0; i * contiguous < per_lane; ++i) {
      const int mn = is_mfma ? lane % extent : lane / 4 + i % halves * 8;
      const int k = contiguous * (is_mfma ? lane / extent : lane % 4 + i / halves * 4);
      for (int j = 0; j < contiguous; ++j) by_k[(k + j) * extent + mn] = values[i * contiguous + j];
    }
  }
}

// The row-major index in the result of a lane's accumulator `i`.
int accumulator_index(const MmaSpec& spec, int lanes, int lane, int i) {
  if (lanes == 32) return (lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2;
  const int group = lane / spec.n, groups = lanes / spec.n;
  const int row = spec.sum == DType::f64 ? group + i * groups : 4 * (group + i / 4 * groups) + i % 4;
  return row * spec.n + lane % spec.n;
}

// step(a, b, partial) runs in order of K. It starts from the old accumulator if `chained`, and else `finish` adds that.
template <class Sum, class Value, class Step, class Finish>
void multiply(const MmaSpec& spec, std::span<const MmaRegisters> lanes, bool chained, Step step, Finish finish) {
  const auto for_accumulators = [&, count = int(lanes.size())](auto visit) {
    for (int lane = 0; lane < count; ++lane)
      for (int i = 0; i * count < spec.m * spec.n; ++i)
        visit(static_cast<Sum*>(lanes[lane].d)[i], accumulator_index(spec, count, lane, i));
  };
  Value a[max_operand_elements], b[max_operand_elements / 2], partials[max_accumulators];
  gather(lanes, &MmaRegisters::a, spec.a, spec.m, spec.k, a);
  gather(lanes, &MmaRegisters::b, spec.b, spec.n, spec.k, b);
  if (chained)
    for_accumulators([&](Sum sum, int position) { partials[position] = Value(sum); });
  else
    std::memset(partials, 0, sizeof(Value) * spec.m * spec.n);
  for (int k = 0; k < spec.k; ++k)
    for (int row = 0; row < spec.m; ++row)
      for (int first = 0; first < spec.n; first += 8)  // a fixed count, which vectorises
        for (int i = 0; i < 8; ++i) {
          Value& partial = partials[row * spec.n + first + i];
          partial = step(a[k * spec.m + row], b[k * spec.n + first + i], partial);
        }
  for_accumulators(
      [&](Sum& sum, int position) { sum = chained ? Sum(partials[position]) : finish(sum, partials[position]); });
}

}  // namespace

void multiply_in_warp(const MmaSpec& spec, std::span<const MmaRegisters> lanes) {
  const auto product = [](auto a, auto b, auto partial) { return partial + a * b; };
  const auto fused = [](auto a, auto b, auto partial) { return std::fma(a, b, partial); };
  const auto add = [](auto sum, auto partial) { return decltype(sum)(sum + partial); };
  const auto add_integers = [&](int sum, int partial) {
    const i64 exact = i64(sum) + partial;
    return int(spec.combine == Combine::saturate ? clamped(exact, -(1LL << 31), (1LL << 31) - 1) : exact);
  };
  const auto differ = [](int a, int b, int partial) { return partial + (a ^ b); };
  if (spec.a == DType::f64)
    multiply<double, double>(spec, lanes, true, fused, add);
  else if (spec.a == DType::f32)
    multiply<float, float>(spec, lanes, true, fused, add);
  else if (spec.sum == DType::f32)
    multiply<float, float>(spec, lanes, false, product, add);
  else if (spec.sum == DType::f16)
    multiply<f16, float>(spec, lanes, false, product, add);
  else if (spec.combine == Combine::xor_count)
    multiply<int, int>(spec, lanes, false, differ, add_integers);
  else
    multiply<int, int>(spec, lanes, false, product, add_integers);
}

std::ostream& operator<<(std::ostream& out, const MmaName& name) {
  const MmaSpec& spec = name.spec;
  return out << "an mma of " << spec.m << 'x' << spec.n << 'x' << spec.k << " on " << name_of(spec.a) << " and "
             << name_of(spec.b);
}

}  // namespace estoc::detail::emulated

#include "device/emulator/mma.hpp"

#include <cmath>

#include "device/emulator/elements.hpp"

namespace estoc::detail::emulated {
namespace {

constexpr int most_in_operand = 16 * 256, most_in_lane = most_in_operand / 32, most_sums = 32 * 32;

// Lays an operand of `lines` rows, or columns, out by K.
template <class Value>
void gather(std::span<const MmaRegisters> lanes, const void* MmaRegisters::* operand, DType type, int lines, int depth,
            Value* by_k) {
  const bool is_mfma = lanes.size() == 64;
  const int in_lane = lines * depth / int(lanes.size()), halves = lines / 8;
  const int run = is_mfma ? in_lane : greater(32 / bits_in(type), 1);  // of neighbours along K
  for (int lane = 0; lane < int(lanes.size()); ++lane) {
    Value values[most_in_lane];
    decode(type, lanes[lane].*operand, in_lane, values);
    for (int i = 0; i * run < in_lane; ++i) {
      const int line = is_mfma ? lane % lines : lane / 4 + i % halves * 8;
      const int k = run * (is_mfma ? lane / lines : lane % 4 + i / halves * 4);
      for (int j = 0; j < run; ++j) by_k[(k + j) * lines + line] = values[i * run + j];
    }
  }
}

// Where a lane's sum `i` lies in the result, by rows.
int sum_position(const MmaSpec& spec, int lanes, int lane, int i) {
  if (lanes == 32) return (lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2;
  const int group = lane / spec.n, groups = lanes / spec.n;
  const int row = spec.sum == DType::f64 ? group + i * groups : 4 * (group + i / 4 * groups) + i % 4;
  return row * spec.n + lane % spec.n;
}

// step(a, b, partial) runs in order of K. It starts from the old sum if `chained`, and else `finish` adds that.
template <class Sum, class Value, class Step, class Finish>
void multiply(const MmaSpec& spec, std::span<const MmaRegisters> lanes, bool chained, Step step, Finish finish) {
  const auto for_sums = [&, count = int(lanes.size())](auto visit) {
    for (int lane = 0; lane < count; ++lane)
      for (int i = 0; i * count < spec.m * spec.n; ++i)
        visit(static_cast<Sum*>(lanes[lane].d)[i], sum_position(spec, count, lane, i));
  };
  Value a[most_in_operand], b[most_in_operand / 2], partials[most_sums];
  gather(lanes, &MmaRegisters::a, spec.a, spec.m, spec.k, a);
  gather(lanes, &MmaRegisters::b, spec.b, spec.n, spec.k, b);
  if (chained)
    for_sums([&](Sum sum, int position) { partials[position] = Value(sum); });
  else
    std::memset(partials, 0, sizeof(Value) * spec.m * spec.n);
  for (int k = 0; k < spec.k; ++k)
    for (int row = 0; row < spec.m; ++row)
      for (int first = 0; first < spec.n; first += 8)  // a fixed count, which vectorises
        for (int i = 0; i < 8; ++i) {
          Value& partial = partials[row * spec.n + first + i];
          partial = step(a[k * spec.m + row], b[k * spec.n + first + i], partial);
        }
  for_sums([&](Sum& sum, int position) { sum = chained ? Sum(partials[position]) : finish(sum, partials[position]); });
}

}  // namespace

void multiply_in_warp(const MmaSpec& spec, std::span<const MmaRegisters> lanes) {
  const auto product = [](auto a, auto b, auto partial) { return partial + a * b; };
  const auto fused = [](auto a, auto b, auto partial) { return std::fma(a, b, partial); };
  const auto add = [](auto sum, auto partial) { return decltype(sum)(sum + partial); };
  const auto add_whole = [&](int sum, int partial) {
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
    multiply<int, int>(spec, lanes, false, differ, add_whole);
  else
    multiply<int, int>(spec, lanes, false, product, add_whole);
}

std::ostream& operator<<(std::ostream& out, const MmaName& name) {
  const MmaSpec& spec = name.spec;
  return out << "an mma of " << spec.m << 'x' << spec.n << 'x' << spec.k << " on " << name_of(spec.a) << " and "
             << name_of(spec.b);
}

}  // namespace estoc::detail::emulated

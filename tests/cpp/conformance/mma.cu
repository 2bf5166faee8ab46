// Conformance: every variant of arch::mma, as mma.sync or as MFMA.
#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>

#include "../helpers/kernel_support.hpp"
#include "lane_maps.hpp"

namespace estoc::test {
namespace {

struct Variants {
  MmaSpec specs[80];
  int count;
};

// Every variant of the target's vendor, so that the host pass and the device pass number them alike.
constexpr Variants list_variants() {
  Variants found{};
  const auto add = [&](const MmaSpec& spec) {
    if (is_amd(target) ? has_mma(Target::gfx90a, spec) || has_mma(Target::gfx942, spec) : has_mma(Target::sm90, spec))
      found.specs[found.count++] = spec;
  };
  constexpr int types = int(DType::b1) + 1, least = is_amd(target) ? 16 : 8;
  for (int pair = 0; pair < types * types; ++pair) {
    const DType a = DType(pair / types), b = DType(pair % types);
    for (int m = least; m <= 2 * least && can_multiply(a, b); m *= 2)
      for (int k = 2; k <= 256; k *= 2) {
        const int n = is_amd(target) ? m : 8;
        for (int combine = 0; combine < (is_integer(a) ? 4 : 1); ++combine)
          add({a, b, sum_type(a), m, n, k, Combine(combine)});
        if (a == DType::f16) add({a, b, a, m, n, k});
      }
  }
  return found;
}
constexpr Variants variants = list_variants();

struct alignas(8) LaneRegisters {
  u8 d[64], a[64], b[32];
};

template <MmaSpec spec> ESTOC_DEVICE void multiply_registers([[maybe_unused]] LaneRegisters& own) {
  if constexpr (has_mma(target, spec)) {
    using A = TypeOf<spec.a>;
    using B = TypeOf<spec.b>;
    mma<A, B, spec.m, spec.n, spec.k, spec.combine>(
        reinterpret_cast<TypeOf<spec.sum>(&)[spec.m * spec.n / warp_size]>(own.d),
        reinterpret_cast<Register<A>(&)[operand_registers<A, spec.m, spec.k>]>(own.a),
        reinterpret_cast<Register<B>(&)[operand_registers<B, spec.n, spec.k>]>(own.b));
  }
}

template <int variant = 0> ESTOC_DEVICE void multiply_by_number(int wanted, LaneRegisters& own) {
  if (wanted == variant)
    multiply_registers<variants.specs[variant]>(own);
  else if constexpr (variant + 1 < variants.count)
    multiply_by_number<variant + 1>(wanted, own);
}

__global__ void multiply_in_variant(LaneRegisters* lanes, int variant) {
  multiply_by_number(variant, lanes[threadIdx.x]);
}

// Stores element i of a register array, which starts as zeros.
void put(u8* registers, DType type, int i, double value) {
  const auto narrow = float(value);
  const u64 bits = is_integer(type)      ? u64(i64(value)) & ((1ULL << bits_in(type)) - 1)
                   : type == DType::f16  ? f16(narrow).bits
                   : type == DType::bf16 ? bf16(narrow).bits
                   : type == DType::e4m3 ? e4m3(narrow).bits
                   : type == DType::e5m2 ? e5m2(narrow).bits
                   : type == DType::f64  ? detail::reinterpret_bits<u64>(value)
                                         : detail::reinterpret_bits<u32>(narrow);
  for (int bit = 0, at = i * bits_in(type); bit < bits_in(type); ++bit, ++at)
    registers[at / 8] |= (bits >> bit & 1) << at % 8;
}

double get(const u8* registers, DType type, int i) {
  const auto read = [&](auto value) {
    std::memcpy(&value, registers + i * sizeof value, sizeof value);
    return double(value);
  };
  return type == DType::f16 ? read(f16()) : type == DType::f32 ? read(0.0F) : type == DType::f64 ? read(0.0) : read(0);
}

// By rows: a is m by k, b is k by n, and c is m by n.
struct Matrices {
  std::vector<double> a, b, c;
};

std::vector<double> run_variant(int variant, const Matrices& in) {
  const MmaSpec& spec = variants.specs[variant];
  const auto for_elements = [&](char matrix, int rows, int columns, auto visit) {
    for (int lane = 0; lane < warp_size; ++lane)
      for (int i = 0; i < rows * columns / warp_size; ++i) {
        const Cell cell = cell_of(spec, matrix, lane, i);
        visit(lane, i, cell.row * columns + cell.column);
      }
  };
  std::vector<LaneRegisters> lanes(warp_size);
  for_elements('A', spec.m, spec.k, [&](int lane, int i, int at) { put(lanes[lane].a, spec.a, i, in.a[at]); });
  for_elements('B', spec.k, spec.n, [&](int lane, int i, int at) { put(lanes[lane].b, spec.b, i, in.b[at]); });
  for_elements('D', spec.m, spec.n, [&](int lane, int i, int at) { put(lanes[lane].d, spec.sum, i, in.c[at]); });
  const DeviceBuffer on_device(lanes);
  launch<multiply_in_variant>({.block = {warp_size}}, on_device.data(), variant);
  lanes = on_device.to_host();
  std::vector<double> d(in.c.size());
  for_elements('D', spec.m, spec.n, [&](int lane, int i, int at) { d[at] = get(lanes[lane].d, spec.sum, i); });
  return d;
}

// `in` goes to the instruction, and `reference` to the reference.
void check_variant(int variant, const Matrices& in, const Matrices& reference) {
  const MmaSpec& spec = variants.specs[variant];
  const std::vector<double> d = run_variant(variant, in);
  for (int at = 0; at < spec.m * spec.n; ++at) {
    double exact = reference.c[at];
    for (int k = 0; k < spec.k; ++k) {
      const double a = reference.a[at / spec.n * spec.k + k], b = reference.b[k * spec.n + at % spec.n];
      exact = spec.combine == Combine::xor_count ? exact + (a != b) : std::fma(a, b, exact);
    }
    const double expected = spec.combine == Combine::saturate ? std::clamp<double>(exact, INT_MIN, INT_MAX)
                            : spec.sum == DType::s32          ? int(i64(exact))
                                                              : exact;
    ASSERT_EQ(d[at], expected) << detail::text(
        name_of(spec.a), " x ", name_of(spec.b), " -> ", name_of(spec.sum), ", ", spec.m, 'x', spec.n, 'x', spec.k,
        ", combine ", int(spec.combine), ", row ", at / spec.n, ", column ", at % spec.n, ": from ",
        i64(reference.c[at]), " the exact sum is ", i64(exact), ", but it gave ", i64(d[at]));
  }
}

// Integers over their whole range, and floating-point values small enough for exact sums.
Matrices random_matrices(int variant) {
  std::mt19937 random(variant);
  const auto values = [&](int count, DType type) {
    const bool full_range = is_integer(type) && type != DType::s32;
    const int span = full_range ? 1 << bits_in(type) : 15;
    const int least = type == DType::u8 || type == DType::u4 || type == DType::b1 ? 0 : -span / 2;
    return tabulate<double>(count, [&](u32 /*i*/) { return least + int(random() % span); });
  };
  const MmaSpec& spec = variants.specs[variant];
  return {values(spec.m * spec.k, spec.a), values(spec.k * spec.n, spec.b), values(spec.m * spec.n, spec.sum)};
}

template <class Check> void for_variants(Check check) {
  for (int variant = 0; variant < variants.count; ++variant)
    if (has_mma(target, variants.specs[variant])) check(variant, variants.specs[variant], random_matrices(variant));
}

TEST(Mma, EveryVariant) {
  EXPECT_EQ(variants.count, is_amd(target) ? 13 : 73);
  for_variants([](int variant, const MmaSpec& /*spec*/, const Matrices& in) { check_variant(variant, in, in); });
}

// Saturation applies only to the final sum, even if a partial sum passes the limit.
TEST(Mma, IntegerAccumulatorsWrapOrSaturate) {
  for_variants([](int variant, const MmaSpec& spec, Matrices in) {
    if (!is_integer(spec.a)) return;
    const int margin = spec.k << 2 * (bits_in(spec.a) - 1) >> 4;
    for (int i = 0; i < int(in.c.size()); ++i)
      in.c[i] = i % 2 == 0 ? INT_MAX - i * i % margin : INT_MIN + i * i % margin;
    check_variant(variant, in, in);
  });
}

TEST(Mma, Tf32DropsTheLow13Bits) {
  for_variants([](int variant, const MmaSpec& spec, const Matrices& reference) {
    if (spec.a != DType::tf32) return;
    Matrices in = reference;
    for (auto* operand : {&in.a, &in.b})
      for (double& value : *operand)
        if (value != 0) value = detail::reinterpret_bits<float>(detail::reinterpret_bits<u32>(float(value)) | 0x1fff);
    check_variant(variant, in, reference);
  });
}

TEST(Mma, F64IsFusedInOrderOfK) {
  for_variants([](int variant, const MmaSpec& spec, Matrices in) {
    if (spec.a != DType::f64) return;
    for (auto* operand : {&in.a, &in.b})
      for (double& value : *operand) value *= 0x1p27 / 7;
    check_variant(variant, in, in);
  });
}

}  // namespace
}  // namespace estoc::test

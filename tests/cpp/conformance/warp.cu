// Conformance: shuffles, votes, conversions and dot products.
#include <algorithm>
#include <cmath>

#include "../helpers/kernel_support.hpp"
#include "tf32_cases.hpp"

namespace estoc::test {
namespace {

__global__ void shuffle_four_ways(u32* out) {
  const u32 value = 10 * threadIdx.x;
  out[threadIdx.x] = shuffle(value, threadIdx.x * 7 + 40);
  out[128 + threadIdx.x] = shuffle_xor(value, warp_size / 2 + 9);
  out[256 + threadIdx.x] = shuffle_up(value, 5);
  out[384 + threadIdx.x] = u32(shuffle_down(float(value), 6));
  out[512 + threadIdx.x] = 10 * (warp_index() * warp_size + lane_index());
}

TEST(Shuffle, EveryMode) {
  EXPECT_EQ(results_of<shuffle_four_ways>(640, {.block = {128}}), tabulate(640, [](u32 i) {
              const u32 lane = i % warp_size;
              const u32 sources[] = {(lane * 7 + 40) % warp_size, lane ^ (warp_size / 2 + 9),
                                     lane < 5 ? lane : lane - 5, lane + 6 >= warp_size ? lane : lane + 6, lane};
              return 10 * (i % 128 - lane + sources[i / 128]);
            }));
}

__global__ void vote_for_one_thread(u32* out) { out[threadIdx.x] = u32(any_lane(threadIdx.x == 77)); }

TEST(Vote, ReachesOneWarp) {
  EXPECT_EQ(results_of<vote_for_one_thread>(128, {.block = {128}}),
            tabulate(128, [](u32 i) { return u32(i / warp_size == 77 / warp_size); }));
}

template <class T> __global__ void round_and_widen(u32* out, const u32* floats) {
  const std::size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  const auto value = detail::reinterpret_bits<float>(floats[i]);
  out[2 * i] = pack<T>(value, -value);
  out[2 * i + 1] = detail::reinterpret_bits<u32>(widen(T(value)));
}

// The portable conversions are checked against NumPy and ml_dtypes by the Python tests.
template <class T> void check_conversions() {
  auto floats = random_bits<u32>(4096, 1);
  for (u32 i = 0; i < floats.size(); ++i) {
    if (i % 2 == 0) floats[i] = (floats[i] & 0x807fffff) | (100 + i / 2 % 46) << 23;  // in and around f16's range
    if (i % 3 == 0) floats[i] &= i % 6 == 0 ? ~0xfffU : ~0x7fffU;                     // ties
    if ((floats[i] & 0x7f800000) == 0x7f800000) floats[i] &= 0xff800000;              // infinity in place of NaN
  }
  const DeviceBuffer from(floats);
  EXPECT_EQ(results_of<round_and_widen<T>>(8192, {.grid = {16}, .block = {256}}, from.data()),
            tabulate(8192, [&](u32 i) {
              const T rounded(detail::reinterpret_bits<float>(floats[i / 2]));
              return i % 2 == 0 ? rounded.bits | (rounded.bits ^ 0x8000U) << 16
                                : detail::reinterpret_bits<u32>(float(rounded));
            }));
}

TEST(Convert, InstructionsMatchTheNumberTypes) {
  check_conversions<f16>();
  check_conversions<bf16>();
}

// Every value, and each midpoint between neighbours, also negated, and beyond the largest.
template <class T> void check_fp8_conversions() {
  const auto value = [](u32 bits) { return float(detail::reinterpret_bits<T>(u8(bits))); };
  const auto floats = tabulate(512, [&](u32 i) {
    const float midpoint = (value(i / 2) + value((i + 1) / 2)) / 2;
    return detail::reinterpret_bits<u32>(std::isnan(midpoint) ? 1e9F : midpoint);
  });
  const DeviceBuffer from(floats);
  const auto results = results_of<round_and_widen<T>>(1024, {.block = {512}}, from.data());
  for (std::size_t i = 0; i < floats.size(); ++i) {
    const auto given = detail::reinterpret_bits<float>(floats[i]),
               wide = detail::reinterpret_bits<float>(results[2 * i + 1]);
    EXPECT_EQ(results[2 * i], convert<T>(given).bits | u32(convert<T>(-given).bits) << 8) << given;
    EXPECT_TRUE(wide == float(T(given)) || (std::isnan(wide) && std::isnan(float(T(given))))) << given;
  }
}

TEST(Convert, Fp8InstructionsSaturate) {
  check_fp8_conversions<e4m3>();
  check_fp8_conversions<e5m2>();
}

// The last word says whether ties go to even on this target.
__global__ void round_each_to_tf32(u32* out, const u32* floats) {
  out[threadIdx.x] = round_to_tf32(detail::reinterpret_bits<float>(floats[threadIdx.x])).bits;
  if (threadIdx.x == 0) out[blockDim.x] = u32(target == Target::sm90);
}

TEST(Convert, RoundToTf32GoesToNearest) {
  std::vector<u32> floats = hard_floats_for_tf32();
  std::erase_if(floats, [](u32 word) { return (word & 0x7fffe000) == 0x7f800000 && (word & 0x1fff) != 0; });
  const DeviceBuffer from(floats);
  auto rounded = results_of<round_each_to_tf32>(floats.size() + 1, {.block = {u32(floats.size())}}, from.data());
  const auto one_nan = [](u32 word) { return (word & 0x7fffffff) > 0x7f800000 ? 0x7fffe000 : word; };
  std::ranges::transform(rounded, rounded.begin(), one_nan);
  expect_rounded(floats, rounded, [&](u32 word) {
    const bool stays_even = rounded.back() != 0 && (word & 0x3fff) == 0x1000;
    return one_nan((word & ~0x1fffU) + (is_finite(word) && (word & 0x1000) != 0 && !stays_even ? 0x2000 : 0));
  });
}

__global__ void dot_four_ways(u32* out, const u32* words) {
  const u32 a = words[threadIdx.x], b = words[64 + threadIdx.x], sum = words[128 + threadIdx.x];
  out[threadIdx.x] = dot4<u8, u8>(a, b, int(sum));
  out[64 + threadIdx.x] = dot4<u8, s8>(a, b, int(sum));
  out[128 + threadIdx.x] = dot4<s8, u8>(a, b, int(sum));
  out[192 + threadIdx.x] = dot4<s8, s8>(a, b, int(sum));
}

TEST(Dot4, EveryMixOfSignsWraps) {
  auto words = random_bits<u32>(192, 1);
  for (u32 i = 0; i < 32; ++i) words[128 + i] = 0x7ffffff0 + i;
  const DeviceBuffer from(words);
  EXPECT_EQ(results_of<dot_four_ways>(256, {.block = {64}}, from.data()), tabulate(256, [&](u32 i) {
              i64 sum = words[128 + i % 64];
              for (int shift = 0; shift < 32; shift += 8) {
                const i64 a = words[i % 64] >> shift & 255, b = words[64 + i % 64] >> shift & 255;
                sum += (i / 128 == 1 && a > 127 ? a - 256 : a) * (i / 64 % 2 == 1 && b > 127 ? b - 256 : b);
              }
              return sum;
            }));
}

}  // namespace
}  // namespace estoc::test

// Conformance: shuffles, elect, conversions and mma.sync.
#include "../kernel_support.hpp"

namespace estoc::test {
namespace {

__global__ void shuffle_four_ways(u32* out) {
  const u32 value = 10 * threadIdx.x;
  out[threadIdx.x] = shuffle(value, threadIdx.x * 7 + 40);
  out[64 + threadIdx.x] = shuffle_xor(value, 9);
  out[128 + threadIdx.x] = shuffle_up(value, 5);
  out[192 + threadIdx.x] = u32(shuffle_down(float(value), 6));
}

TEST(Shuffle, EveryMode) {
  EXPECT_EQ(results_of<shuffle_four_ways>(256, {.block = {64}}), tabulate(256, [](u32 i) {
              const u32 lane = i % 32, sources[] = {(lane * 7 + 40) % 32, lane ^ 9, lane < 5 ? lane : lane - 5,
                                                    lane > 25 ? lane : lane + 6};
              return 10 * (i % 64 / 32 * 32 + sources[i / 64]);
            }));
}

__global__ void elect_in_each_warp(u32* out) { out[threadIdx.x] = u32(elect_one()); }

TEST(Elect, ChoosesTheFirstLane) {
  EXPECT_EQ(results_of<elect_in_each_warp>(96, {.block = {96}}), tabulate(96, [](u32 i) { return i % 32 == 0; }));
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

// a is 16x16 by rows, b is 16x8 by columns, and out is 16x8 by rows.
template <class T> __global__ void multiply_in_warp(float* out, const T* a, const T* b) {
  const u32 group = threadIdx.x / 4, pair = threadIdx.x % 4 * 2;
  const auto word = [&](const T* matrix, u32 line, u32 k) {
    return *reinterpret_cast<const u32*>(&matrix[16 * line + k + pair]);
  };
  float d[4] = {1, 1, 1, 1};
  mma_m16n8k16<T>(d, {word(a, group, 0), word(a, group + 8, 0), word(a, group, 8), word(a, group + 8, 8)},
                  {word(b, group, 0), word(b, group, 8)});
  for (u32 i = 0; i < 4; ++i) out[(group + i / 2 * 8) * 8 + pair + i % 2] = d[i];
}

template <class T> void check_mma() {
  const auto a = random_integers<T>(256, 1), b = random_integers<T>(128, 2);
  const DeviceBuffer device_a(a), device_b(b);
  EXPECT_EQ((results_of<multiply_in_warp<T>, float>(128, {.block = {32}}, device_a.data(), device_b.data())),
            tabulate<float>(128, [&](u32 i) {
              float sum = 1;
              for (u32 k = 0; k < 16; ++k) sum += a[i / 8 * 16 + k] * b[i % 8 * 16 + k];
              return sum;
            }));
}

TEST(MmaSync, BothTypes) {
  check_mma<f16>();
  check_mma<bf16>();
}

}  // namespace
}  // namespace estoc::test

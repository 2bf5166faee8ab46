// Conformance: arithmetic on pairs of 16-bit floats, and the bit operations that decode weights.
#include <cmath>

#include <estoc/arch/pairs.hpp>

#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

constexpr u32 count = 1024;

template <class T> __global__ void multiply_and_add(u32* out, const u32* in) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = fma_pairs<T>(in[i], in[count + i], in[2 * count + i]);
}

// By search, so that nothing is rounded twice. A tie goes to the even neighbour.
template <class T> u32 nearest(double exact) {
  const auto value = [](u32 bits) { return double(half_of<T>(bits, 0)); };
  u32 below = 0;
  for (u32 bit = 0x4000; bit != 0; bit /= 2)
    if (value(below + bit) <= std::abs(exact)) below += bit;
  const double middle = (value(below) + value(below + 1)) / 2;
  const bool rounds_up = std::abs(exact) > middle || (std::abs(exact) == middle && below % 2 == 1);
  return (below + u32(rounds_up)) | (std::signbit(exact) ? 0x8000 : 0);
}

// `a` is subnormal in half of the cases, as the decoders' codes are.
template <class T> void check_fma(u32 large, u32 one) {
  auto in = random_bits<u32>(std::size_t{3} * count, 1);
  for (u32 i = 0; i < in.size(); ++i) {
    const u32 exponent = i % 2 == 0 || i >= 2 * count ? one : i < count ? 0 : large;
    in[i] = ((in[i] & 0x83ff83ff) + exponent * 0x10001) & (exponent == 0 ? 0x807f807f : ~0U);
  }
  const DeviceBuffer device(in);
  EXPECT_EQ(results_of<multiply_and_add<T>>(count, {.grid = {4}, .block = {256}}, device.data()),
            tabulate(count, [&](u32 i) {
              const auto result = [&](int half) {
                const auto at = [&](u32 operand) { return double(half_of<T>(in[operand * count + i], half)); };
                return nearest<T>(at(0) * at(1) + at(2));
              };
              return result(0) | result(1) << 16;
            }));
}

TEST(Pairs, FmaRoundsOnceAndKeepsSubnormals) {
  check_fma<f16>(0x7800, 0x3c00);
  check_fma<bf16>(0x7b80, 0x3e00);
}

__global__ void move_bits(u32* out, const u32* in) {
  const u32 i = threadIdx.x, a = in[i], b = in[64 + i], c = in[128 + i];
  out[i] = mask_and_flip(a, b, c);
  out[64 + i] = repeated_half(a, 0) ^ (repeated_half(b, 1) + 1);
  out[128 + i] = permute_bytes(a, b, c & 0x7777);
}

TEST(Pairs, BitOperations) {
  const auto in = random_bits<u32>(192, 2);
  const DeviceBuffer device(in);
  EXPECT_EQ(results_of<move_bits>(192, {.block = {64}}, device.data()), tabulate(192, [&](u32 i) {
              const u32 a = in[i % 64], b = in[64 + i % 64], c = in[128 + i % 64];
              const auto byte = [&](u32 pick) { return ((pick & 4) == 0 ? a : b) >> pick % 4 * 8 & 255; };
              const u32 results[] = {(a & b) ^ c, (a << 16 | (a & 0xffff)) ^ ((b >> 16 | (b & 0xffff0000)) + 1),
                                     byte(c) | byte(c >> 4) << 8 | byte(c >> 8) << 16 | byte(c >> 12) << 24};
              return results[i / 64];
            }));
}

template <class Fp8> __global__ void widen_two(u32* out) {
  out[threadIdx.x] = fp8_pair_to_f16<Fp8>(u16(threadIdx.x | (255 - threadIdx.x) << 8));
}

template <class Fp8> void check_widening() {
  const auto pairs = results_of<widen_two<Fp8>>(256, {.block = {256}});
  for (u32 i = 0; i < 512; ++i) {
    const float actual = half_of<f16>(pairs[i / 2], int(i % 2));
    const float expected = detail::reinterpret_bits<Fp8>(u8(i % 2 == 0 ? i / 2 : 255 - i / 2));
    EXPECT_TRUE(std::isnan(expected) ? std::isnan(actual) : actual == expected) << i;
  }
}

TEST(Pairs, EveryFp8IsExactInF16) {
  check_widening<e4m3>();
  check_widening<e5m2>();
}

}  // namespace
}  // namespace estoc::test

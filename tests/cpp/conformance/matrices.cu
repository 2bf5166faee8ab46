// Conformance: ldmatrix, stmatrix and mma_m16n8k16.
#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

// The 32 rows of four matrices lie scattered in shared memory.
ESTOC_HOST_DEVICE u32 row_position(u32 row) { return (row * 5 + 3) % 32; }

// The element of shared memory that belongs in half h of register i of a lane, for index = (lane * count + i) * 2 + h.
u32 element_for(u32 index, u32 count, bool transpose) {
  const u32 lane = index / 2 / count, matrix = index / 2 % count, row = lane / 4, column = lane % 4 * 2 + index % 2;
  return row_position(8 * matrix + (transpose ? column : row)) * 8 + (transpose ? row : column);
}

template <int count, bool transpose> __global__ void load_matrices(u16* out, const u16* from) {
  fill_shared(shared_start(), from, 512);
  u32 registers[count];
  ldmatrix<transpose>(registers, shared_start() + 16 * row_position(threadIdx.x));
  for (int i = 0; i < count; ++i) reinterpret_cast<u32*>(out)[threadIdx.x * count + i] = registers[i];
}

template <int count, bool transpose> __global__ void store_matrices(u16* out, const u16* from) {
  fill_shared(shared_start(), out, 512);
  u32 registers[count];
  for (int i = 0; i < count; ++i) registers[i] = reinterpret_cast<const u32*>(from)[threadIdx.x * count + i];
  stmatrix<transpose>(shared_start() + 16 * row_position(threadIdx.x), registers);
  sync_warp();
  dump_shared(out, shared_start(), 512);
}

constexpr LaunchShape one_warp{.block = {32}, .shared_bytes = 512};

template <int count, bool transpose> void check_ldmatrix() {
  const auto source = random_bits<u16>(256, count);
  const DeviceBuffer from(source);
  EXPECT_EQ((results_of<load_matrices<count, transpose>, u16>(64 * count, one_warp, from.data())),
            tabulate<u16>(64 * count, [&](u32 i) { return source[element_for(i, count, transpose)]; }));
}

template <int count, bool transpose> void check_stmatrix() {
  const auto source = random_bits<u16>(64 * count, count);
  const DeviceBuffer from(source);
  std::vector<u16> expected(256, u16(unwritten));
  for (u32 i = 0; i < source.size(); ++i) expected[element_for(i, count, transpose)] = source[i];
  EXPECT_EQ((results_of<store_matrices<count, transpose>, u16>(256, one_warp, from.data())), expected);
}

template <int... counts> void check_ldmatrix_variants() {
  ((check_ldmatrix<counts, false>(), check_ldmatrix<counts, true>()), ...);
}
template <int... counts> void check_stmatrix_variants() {
  ((check_stmatrix<counts, false>(), check_stmatrix<counts, true>()), ...);
}

TEST(Ldmatrix, EveryCountPlainAndTransposed) { check_ldmatrix_variants<1, 2, 4>(); }
TEST(Stmatrix, EveryCountPlainAndTransposed) { check_stmatrix_variants<1, 2, 4>(); }

template <int count> __global__ void load_matrices_from_a_variable(u16* out, const u16* from) {
  __shared__ detail::Vector<u16, 8> rows[32];
  for (u32 i = 0; i < 8; ++i) rows[threadIdx.x].values[i] = from[8 * threadIdx.x + i];
  sync_warp();
  u32 registers[count];
  ldmatrix(registers, shared_address(&rows[row_position(threadIdx.x)]));
  for (int i = 0; i < count; ++i) reinterpret_cast<u32*>(out)[threadIdx.x * count + i] = registers[i];
}

TEST(Ldmatrix, ReadsAStaticVariable) {
  const auto source = random_bits<u16>(256, 1);
  const DeviceBuffer from(source);
  EXPECT_EQ((results_of<load_matrices_from_a_variable<4>, u16>(256, {.block = {32}}, from.data())),
            tabulate<u16>(256, [&](u32 i) { return source[element_for(i, 4, false)]; }));
}

// a is 16x16 by rows, b is 16x8 by columns, and out is 16x8 by rows.
template <class T> __global__ void multiply_in_warp(float* out, const T* a, const T* b) {
  const u32 group = threadIdx.x / 4, pair = threadIdx.x % 4 * 2;
  const auto word = [&](const T* matrix, u32 mn, u32 k) {
    return *reinterpret_cast<const u32*>(&matrix[16 * mn + k + pair]);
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

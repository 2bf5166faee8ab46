// Conformance: cp.async, conditional loads, ldmatrix and stmatrix.
#include "../kernel_support.hpp"

namespace estoc::test {
namespace {

// Lane l copies into slot l of two rows, with l % (bytes + 1) valid bytes in the first.
template <int bytes> __global__ void copy_two_groups(u8* out, const u8* from) {
  const u32 offset = threadIdx.x * bytes;
  cp_async<bytes>(shared_start() + offset, from + offset, threadIdx.x % (bytes + 1));
  cp_async_commit();
  cp_async<bytes>(shared_start() + 32 * bytes + offset, from + offset);
  cp_async_commit();
  cp_async_wait<1>();
  sync_warp();
  dump_shared(out, shared_start(), 32 * bytes);
  cp_async_wait<0>();
  sync_warp();
  dump_shared(out + std::size_t{32} * bytes, shared_start() + 32 * bytes, 32 * bytes);
}

template <int bytes> void check_cp_async() {
  constexpr u32 row = 32 * bytes;
  const auto source = random_bits<u8>(row, bytes);
  const DeviceBuffer from(source);
  EXPECT_EQ((results_of<copy_two_groups<bytes>, u8>(2 * row, {.block = {32}, .shared_bytes = 2 * row}, from.data())),
            tabulate<u8>(2 * row,
                         [&](u32 i) { return i >= row || i % bytes < i / bytes % (bytes + 1) ? source[i % row] : 0; }));
}

TEST(CpAsync, CopiesAndFillsWithZeros) {
  check_cp_async<4>();
  check_cp_async<8>();
  check_cp_async<16>();
}

template <class T> __global__ void load_first_five(T* out, const T* from) {
  out[threadIdx.x] = load_if(threadIdx.x < 5, from + threadIdx.x);
}

template <class T> void check_load_if() {
  const auto source = random_bits<T>(5, 1);
  const DeviceBuffer from(source);
  EXPECT_EQ((results_of<load_first_five<T>, T>(32, {.block = {32}}, from.data())),
            tabulate<T>(32, [&](u32 i) { return i < 5 ? source[i] : 0; }));
}

TEST(LoadIf, ReadsOnlyWhereAsked) {
  check_load_if<u16>();
  check_load_if<u32>();
  check_load_if<u64>();
}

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

template <int... counts> void check_ldmatrix_forms() {
  ((check_ldmatrix<counts, false>(), check_ldmatrix<counts, true>()), ...);
}
template <int... counts> void check_stmatrix_forms() {
  ((check_stmatrix<counts, false>(), check_stmatrix<counts, true>()), ...);
}

TEST(Ldmatrix, EveryCountPlainAndTransposed) { check_ldmatrix_forms<1, 2, 4>(); }
TEST(Stmatrix, EveryCountPlainAndTransposed) { check_stmatrix_forms<1, 2, 4>(); }

}  // namespace
}  // namespace estoc::test

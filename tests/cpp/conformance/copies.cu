// Conformance: cp.async, loads from global memory, and static shared variables.
#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

// Lane l copies into slot l of two rows, with l % (bytes + 1) valid bytes in the first.
template <int bytes> __global__ void copy_two_groups(u8* out, const u8* from) {
  const u32 offset = threadIdx.x * bytes;
  cp_async<bytes>(shared_start() + offset, from + offset, threadIdx.x % (bytes + 1));
  cp_async_commit();
  cp_async<bytes>(shared_start() + warp_size * bytes + offset, from + offset);
  cp_async_commit();
  cp_async_wait<1>();
  sync_warp();
  dump_shared(out, shared_start(), warp_size * bytes);
  cp_async_wait<0>();
  sync_warp();
  dump_shared(out + std::size_t{warp_size} * bytes, shared_start() + warp_size * bytes, warp_size * bytes);
}

template <int bytes> void check_cp_async() {
  constexpr u32 row = warp_size * bytes;
  const auto source = random_bits<u8>(row, bytes);
  const DeviceBuffer from(source);
  EXPECT_EQ(
      (results_of<copy_two_groups<bytes>, u8>(2 * row, {.block = {warp_size}, .shared_bytes = 2 * row}, from.data())),
      tabulate<u8>(2 * row,
                   [&](u32 i) { return i >= row || i % bytes < i / bytes % (bytes + 1) ? source[i % row] : 0; }));
}

TEST(CpAsync, CopiesAndFillsWithZeros) {
  check_cp_async<4>();
  check_cp_async<8>();
  check_cp_async<16>();
}

// Each of 8 threads writes three elements, of which the first is loaded only by 5.
template <int bytes> __global__ void load_three_ways(u8* out, const u8* from) {
  using Word = detail::Vector<u8, bytes>;
  const Word* words = reinterpret_cast<const Word*>(from);
  Word* own = reinterpret_cast<Word*>(out) + threadIdx.x;
  own[0] = load_if(threadIdx.x < 5, words + threadIdx.x);
  own[8] = load_streaming(words + threadIdx.x % 5);
  own[16] = load_coherent(words + threadIdx.x % 5);
}

template <int bytes> void check_loads() {
  const auto source = random_bits<u8>(5 * bytes, 1);
  const DeviceBuffer from(source);
  EXPECT_EQ(
      (results_of<load_three_ways<bytes>, u8>(24 * bytes, {.block = {8}}, from.data())),
      tabulate<u8>(24 * bytes,
                   [&](u32 i) { return i >= 5 * bytes && i < 8 * bytes ? 0 : source[i % (8 * bytes) % (5 * bytes)]; }))
      << bytes << " bytes";
}

TEST(Loads, ConditionalStreamingAndCoherentOfEverySize) {
  check_loads<1>();
  check_loads<2>();
  check_loads<4>();
  check_loads<8>();
  check_loads<16>();
}

template <int threads> __global__ void pass_through_variables(u32* out, const u32* from) {
  __shared__ u32 by_pointer[threads], by_copy[threads];
  __shared__ u32 scalar;
  const u32 own = threadIdx.x, other = threads - 1 - own;
  if (own == 0) scalar = blockIdx.x;
  by_pointer[own] = own << 4;
  cp_async<4>(shared_address(by_copy) + 4 * own, from + own);
  cp_async_commit();
  store_shared(shared_start() + 4 * own, own << 12);
  cp_async_wait<0>();
  __syncthreads();
  out[blockIdx.x * threads + own] = scalar + load_shared<u32>(shared_address(by_pointer + other)) + by_copy[other] +
                                    load_shared<u32>(shared_start() + 4 * other);
}

TEST(SharedVariables, LieBesideEachOtherAndTheDynamicMemory) {
  const DeviceBuffer from(tabulate(128, [](u32 i) { return i << 20; }));
  EXPECT_EQ(
      results_of<pass_through_variables<128>>(384, {.grid = {3}, .block = {128}, .shared_bytes = 512}, from.data()),
      tabulate(384, [](u32 i) { return i / 128 + (127 - i % 128) * 0x101010; }));
}

}  // namespace
}  // namespace estoc::test

// Conformance: wgmma, through descriptors of every swizzle and both majors, and in every type.
#include <cstring>

#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

constexpr u32 operand_bytes = 1 << 15;

// The shared-memory layout of an operand with K = 16, in the terms of the PTX ISA's matrix descriptor.
struct OperandLayout {
  Swizzle swizzle;
  u32 start, leading, stride;

  [[nodiscard]] u32 element(Major major, u32 mn, u32 k) const {
    const u32 width = u32(swizzle);
    u32 byte = start;
    if (major == Major::k && swizzle == Swizzle::none)
      byte += mn / 8 * stride + mn % 8 * 16 + k / 8 * leading + k % 8 * 2;
    if (major == Major::k && swizzle != Swizzle::none) byte += mn / 8 * stride + mn % 8 * width + k * 2;
    if (major == Major::mn && swizzle == Swizzle::none)
      byte += mn / 8 * stride + mn % 8 * 2 + k / 8 * leading + k % 8 * 16;
    if (major == Major::mn && swizzle != Swizzle::none)
      byte += mn * 2 / width * leading + mn * 2 % width + k / 8 * stride + k % 8 * width;
    return (byte / 16 ^ byte / 128 % (width / 16)) * 8 + byte % 16 / 2;
  }
};

// Two groups in flight: first = a * b, overwriting, and second = 1 + 2 * a * b. Writes first + 16 * second.
template <class T, Major a_major, Major b_major, int n>
__global__ void __launch_bounds__(128, 1) multiply_in_warpgroup(float* out, const T* both, OperandLayout layout) {
  fill_shared(shared_start(), both, 2 * operand_bytes);
  const u64 a = matrix_descriptor(shared_start() + layout.start, layout.leading, layout.stride, layout.swizzle);
  const u64 b = a + operand_bytes / 16;
  constexpr int second_count = n > 128 ? 4 : n / 2;  // two wide accumulators would not fit in registers
  float first[n / 2], second[second_count];
  for (float& value : first) value = 99;
  for (float& value : second) value = 1;
  wgmma_pin(first);
  wgmma_pin(second);
  wgmma_fence();
  wgmma<T, a_major, b_major>(first, a, b, false);
  wgmma_commit();
  for (int i = 0; i < 2; ++i) wgmma<T, a_major, b_major>(second, a, b, true);
  wgmma_commit();
  wgmma_wait<1>();
  wgmma_pin(first);
  const auto own = [&](u32 i) -> float& {
    return out[(threadIdx.x / 32 * 16 + lane_index() / 4 + i / 2 % 2 * 8) * n + i / 4 * 8 + lane_index() % 4 * 2 +
               i % 2];
  };
  ESTOC_UNROLL
  for (int i = 0; i < n / 2; ++i) own(i) = first[i];
  wgmma_wait<0>();
  wgmma_pin(second);
  ESTOC_UNROLL
  for (int i = 0; i < second_count; ++i) own(i) += 16 * second[i];
}

template <class T, Major a_major, Major b_major, int n> void check_wgmma(OperandLayout layout) {
  const auto both = random_integers<T>(operand_bytes, n);
  const DeviceBuffer device_both(both);
  const auto expected = tabulate<float>(64 * n, [&](u32 i) {
    float sum = 0;
    for (u32 k = 0; k < 16; ++k)
      sum += both[layout.element(a_major, i / n, k)] * both[operand_bytes / 2 + layout.element(b_major, i % n, k)];
    return sum + (n <= 128 || i % n < 8 ? 16 * (1 + 2 * sum) : 0);
  });
  EXPECT_EQ((results_of<multiply_in_warpgroup<T, a_major, b_major, n>, float>(
                64 * n, {.block = {128}, .shared_bytes = 2 * operand_bytes}, device_both.data(), layout)),
            expected)
      << "swizzle " << int(layout.swizzle) << ", start " << layout.start;
}

constexpr Major k_major = Major::k, mn_major = Major::mn;

TEST(Wgmma, KMajorUnderEverySwizzle) {
  for (const OperandLayout layout : {OperandLayout{Swizzle::none, 16, 128, 256},
                                     {Swizzle::none, 0, 2048, 128},
                                     {Swizzle::bytes32, 0, 16, 256},
                                     {Swizzle::bytes64, 32, 16, 512},
                                     {Swizzle::bytes128, 96, 16, 1024},
                                     {Swizzle::bytes128, 1024, 16, 2048}})
    check_wgmma<f16, k_major, k_major, 72>(layout);
}

TEST(Wgmma, MnMajorUnderEverySwizzle) {
  for (const OperandLayout layout : {OperandLayout{Swizzle::none, 0, 128, 256},
                                     {Swizzle::none, 0, 2048, 128},
                                     {Swizzle::bytes32, 0, 512, 256},
                                     {Swizzle::bytes64, 0, 1024, 512},
                                     {Swizzle::bytes128, 2048, 8192, 1024},
                                     {Swizzle::bytes128, 0, 1024, 4096}})
    check_wgmma<bf16, mn_major, mn_major, 128>(layout);
}

TEST(Wgmma, MixedMajors) {
  check_wgmma<bf16, k_major, mn_major, 64>({Swizzle::bytes128, 0, 8192, 1024});
  check_wgmma<f16, mn_major, k_major, 24>({Swizzle::bytes128, 0, 8192, 1024});
}

TEST(Wgmma, NarrowestAndWidest) {
  check_wgmma<bf16, k_major, k_major, 8>({Swizzle::bytes128, 0, 16, 1024});
  check_wgmma<f16, k_major, k_major, 256>({Swizzle::bytes128, 64, 16, 1024});
}

TEST(Wgmma, StartInsideTheSwizzlePattern) {
  check_wgmma<f16, k_major, k_major, 72>({Swizzle::bytes128, 256, 16, 1024});
}

// Into a row-major matrix of 64 rows.
template <class Sum, int count> ESTOC_DEVICE void finish_and_store(Sum* out, Sum (&d)[count]) {
  wgmma_commit();
  wgmma_wait<0>();
  wgmma_pin(d);
  const u32 row = threadIdx.x / 32 * 16 + lane_index() / 4;
  ESTOC_UNROLL
  for (int i = 0; i < count; ++i)
    out[(row + i / 2 % 2 * 8) * 2 * count + i / 4 * 8 + lane_index() % 4 * 2 + i % 2] = d[i];
}

// `a` is 64 by 16, row-major.
template <class T, Major b_major, int n>
__global__ void __launch_bounds__(128, 1)
    multiply_from_registers(float* out, const u32* a, const T* b, OperandLayout layout) {
  fill_shared(shared_start(), b, operand_bytes);
  const u32 row = threadIdx.x / 32 * 16 + lane_index() / 4;
  u32 fragment[4];
  ESTOC_UNROLL
  for (u32 i = 0; i < 4; ++i) fragment[i] = a[(row + i % 2 * 8) * 8 + i / 2 * 4 + lane_index() % 4];
  float d[n / 2] = {};
  wgmma_pin(d);
  wgmma_pin(fragment);
  wgmma_fence();
  wgmma<T, b_major>(d, fragment, matrix_descriptor(shared_start(), layout.leading, layout.stride, layout.swizzle),
                    false);
  finish_and_store(out, d);
}

template <class T, Major b_major, int n> void check_from_registers(OperandLayout layout) {
  const auto a = random_integers<T>(1024, 1), b = random_integers<T>(operand_bytes / 2, 2);
  const DeviceBuffer device_a(a), device_b(b);
  EXPECT_EQ((results_of<multiply_from_registers<T, b_major, n>, float>(
                64 * n, {.block = {128}, .shared_bytes = operand_bytes}, reinterpret_cast<const u32*>(device_a.data()),
                device_b.data(), layout)),
            tabulate<float>(64 * n, [&](u32 i) {
              float sum = 0;
              for (u32 k = 0; k < 16; ++k) sum += a[i / n * 16 + k] * b[layout.element(b_major, i % n, k)];
              return sum;
            }));
}

TEST(Wgmma, AInRegisters) {
  check_from_registers<bf16, k_major, 24>({Swizzle::bytes128, 0, 16, 1024});
  check_from_registers<f16, mn_major, 128>({Swizzle::bytes128, 0, 8192, 1024});
}

// d = start + a * b, for operands of 32 bytes of K. With `from_registers`, A is read from `both` in K-major rows.
template <class A, class B, int n, bool from_registers>
__global__ void __launch_bounds__(128, 1)
    multiply_any_type(SumOf<A>* out, const u8* both, OperandLayout layout, SumOf<A> start) {
  fill_shared(shared_start(), both, 2 * operand_bytes);
  const u64 a = matrix_descriptor(shared_start() + layout.start, layout.leading, layout.stride, layout.swizzle);
  SumOf<A> d[n / 2];
  for (auto& sum : d) sum = start;
  Register<A> fragment[4];
  ESTOC_UNROLL
  for (u32 i = 0; i < 4; ++i) {
    const u32 row = threadIdx.x / 32 * 16 + lane_index() / 4 + i % 2 * 8;
    fragment[i] = reinterpret_cast<const Register<A>*>(both)[row * 8 + i / 2 * 4 + lane_index() % 4];
  }
  wgmma_pin(fragment);
  wgmma_pin(d);
  wgmma_fence();
  if constexpr (from_registers)
    wgmma<A, k_major, B>(d, fragment, a + operand_bytes / 16, start != 0);
  else
    wgmma<A, k_major, k_major, B>(d, a, a + operand_bytes / 16, start != 0);
  finish_and_store(out, d);
}

// Integers span their full range, and tf32 gets 13 low bits that the instruction must ignore.
template <class T> std::vector<T> operand_for_wgmma(unsigned seed) {
  if constexpr (is_integer(dtype_of<T>)) return random_bits<T>(operand_bytes, seed);
  auto values = random_integers<T>(operand_bytes / sizeof(T), seed);
  if constexpr (detail::is_same<T, tf32>)
    for (T& value : values) value.bits |= value.bits != 0 ? 0x1fff : 0;
  return values;
}

template <class A, class B> std::vector<u8> joined(const std::vector<A>& a, const std::vector<B>& b) {
  std::vector<u8> both(std::size_t{2} * operand_bytes);
  std::memcpy(both.data(), a.data(), operand_bytes);
  std::memcpy(&both[operand_bytes], b.data(), operand_bytes);
  return both;
}

// Of the element at this byte of a K-major row.
template <class T> u32 index_in(const OperandLayout& layout, u32 mn, u32 byte) {
  return (2 * layout.element(k_major, mn, byte / 2) + byte % 2) / sizeof(T);
}

template <class A, class B, int n, bool from_registers = false> void check_wgmma_types(SumOf<A> start) {
  const std::vector<A> a = operand_for_wgmma<A>(1);
  const std::vector<B> b = operand_for_wgmma<B>(2);
  const DeviceBuffer device_both(joined(a, b));
  for (const OperandLayout layout : {OperandLayout{Swizzle::none, 0, 128, 256}, {Swizzle::bytes128, 96, 16, 1024}}) {
    const auto at = [&](u32 mn, u32 byte) { return index_in<A>(layout, mn, byte); };
    EXPECT_EQ((results_of<multiply_any_type<A, B, n, from_registers>, SumOf<A>>(
                  64 * n, {.block = {128}, .shared_bytes = 2 * operand_bytes}, device_both.data(), layout, start)),
              tabulate<SumOf<A>>(64 * n,
                                 [&](u32 i) {
                                   i64 sum = i64(start);
                                   for (u32 byte = 0; byte < 32; byte += sizeof(A))
                                     sum += i64(a[from_registers ? (i / n * 32 + byte) / sizeof(A) : at(i / n, byte)] *
                                                b[at(i % n, byte)]);
                                   return sum;
                                 }))
        << name_of(dtype_of<A>) << " x " << name_of(dtype_of<B>) << ", swizzle " << int(layout.swizzle);
  }
}

TEST(Wgmma, Tf32DropsTheLow13Bits) { check_wgmma_types<tf32, tf32, 40>(3); }

TEST(Wgmma, MixedFp8) {
  check_wgmma_types<e4m3, e5m2, 8>(0);
  check_wgmma_types<e5m2, e4m3, 24>(3);
}

TEST(Wgmma, EveryTypeFromRegisters) {
  check_wgmma_types<tf32, tf32, 16, true>(3);
  check_wgmma_types<e4m3, e5m2, 24, true>(0);
  check_wgmma_types<u8, s8, 48, true>(5);
}

template <class A, class B, int n>
__global__ void __launch_bounds__(128, 1) multiply_sparse(SumOf<A>* out, const u8* both, const u32* metadata) {
  fill_shared(shared_start(), both, 2 * operand_bytes);
  SumOf<A> d[n / 2];
  for (auto& sum : d) sum = 1;
  u32 own = metadata[threadIdx.x];
  wgmma_pin(own);
  wgmma_pin(d);
  wgmma_fence();
  wgmma_sparse<A, k_major, B>(d, matrix_descriptor(shared_start(), 128, 256, Swizzle::none), own,
                              matrix_descriptor(shared_start() + operand_bytes, 16, 1024, Swizzle::bytes128), true);
  finish_and_store(out, d);
}

template <class A, class B, int n> void check_sparse_wgmma() {
  const std::vector<A> a = operand_for_wgmma<A>(1);
  const std::vector<B> b = operand_for_wgmma<B>(2);
  const std::vector<u8> choices = random_bits<u8>(1024, 3);
  const auto nibble = [&](u32 thread, u32 i) { return u32(0xed9c84 >> choices[8 * thread + i] % 6 * 4 & 15); };
  const DeviceBuffer metadata(tabulate<u32>(128, [&](u32 thread) {
    u32 word = 0;
    for (u32 i = 0; i < 8; ++i) word |= nibble(thread, i) << 4 * i;
    return word;
  }));
  const DeviceBuffer both(joined(a, b));
  const auto sum_at = [&](u32 i) {
    const u32 row = i / n, first_thread = row / 16 * 32 + row % 8 * 4, lower = row / 8 % 2;
    i64 sum = 1;
    for (u32 kept = 0; kept < 32 / sizeof(A); ++kept) {
      const u32 group = kept / 2;
      const u32 places = sizeof(A) == 2 ? nibble(first_thread + group / 4, 4 * lower + group % 4)
                                        : nibble(first_thread + lower + group / 8 * 2, group % 8);
      sum += i64(a[index_in<A>({Swizzle::none, 0, 128, 256}, row, kept * sizeof(A))] *
                 b[index_in<B>({Swizzle::bytes128, 0, 16, 1024}, i % n,
                               (4 * group + (places >> kept % 2 * 2) % 4) * sizeof(B))]);
    }
    return sum;
  };
  EXPECT_EQ((results_of<multiply_sparse<A, B, n>, SumOf<A>>(64 * n, {.block = {128}, .shared_bytes = 2 * operand_bytes},
                                                            both.data(), metadata.data())),
            tabulate<SumOf<A>>(64 * n, sum_at))
      << name_of(dtype_of<A>);
}

TEST(Wgmma, SparseTakesItsMetadataFromTheDocumentedLanes) {
  check_sparse_wgmma<f16, f16, 24>();
  check_sparse_wgmma<e4m3, e5m2, 8>();
  check_sparse_wgmma<s8, u8, 32>();
}

TEST(Wgmma, MixedIntegersWrap) {
  check_wgmma_types<s8, s8, 48>(0);
  check_wgmma_types<s8, u8, 8>(-0x7fffffff);
  check_wgmma_types<u8, s8, 24>(0x7fffffff);
}

}  // namespace
}  // namespace estoc::test

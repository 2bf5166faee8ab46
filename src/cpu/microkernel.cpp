#include "cpu/microkernel.hpp"

#include "support/environment.hpp"

namespace estoc::detail::cpu {
namespace {

// `rows` by two vectors of sums in registers. Inlined, it takes the instruction set of its caller.
template <class Sum, int vector_bytes, int rows>
[[gnu::always_inline]] inline void multiply(i64 depth, const Sum* a, const Sum* b, const Sum* from, Sum* to) {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops these attributes from an alias of a dependent type
  typedef Sum Vector __attribute__((vector_size(vector_bytes), aligned(sizeof(Sum)), may_alias));
  constexpr int count = 2 * rows;
  Vector sums[count];
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) sums[i] = from != nullptr ? reinterpret_cast<const Vector*>(from)[i] : Vector{};
  // The next tile's sums lie just behind these.
  if (from != nullptr)
    for (int line = 0; line < count * vector_bytes; line += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(from) + count * vector_bytes + line);

  const auto* across = reinterpret_cast<const Vector*>(b);
#pragma GCC unroll 4
  for (i64 k = 0; k < depth; ++k, a += rows, across += 2) {
    const Vector left = across[0], right = across[1];
#pragma GCC unroll 12
    for (i64 row = 0; row < rows; ++row) {
      sums[2 * row] += a[row] * left;
      sums[2 * row + 1] += a[row] * right;
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) reinterpret_cast<Vector*>(to)[i] = sums[i];
}

template <class Sum> void multiply_portable(i64 depth, const Sum* a, const Sum* b, const Sum* from, Sum* to) {
  multiply<Sum, 16, 6>(depth, a, b, from, to);
}

#if defined(__x86_64__)
template <class Sum>
[[gnu::target("avx2,fma")]] void multiply_avx2(i64 depth, const Sum* a, const Sum* b, const Sum* from, Sum* to) {
  multiply<Sum, 32, 6>(depth, a, b, from, to);
}

template <class Sum>
[[gnu::target("avx512f")]] void multiply_avx512(i64 depth, const Sum* a, const Sum* b, const Sum* from, Sum* to) {
  multiply<Sum, 64, 12>(depth, a, b, from, to);
}
#endif

}  // namespace

template <class Sum> Microkernel<Sum> best_microkernel() {
  const std::string_view limit = environment("ESTOC_CPU_ISA");
  if (!limit.empty() && limit != "avx512" && limit != "avx2" && limit != "portable")
    raise<ArgumentError>("ESTOC_CPU_ISA is '", limit, "' but must be avx512, avx2, portable or unset");
  constexpr int bytes = sizeof(Sum);
#if defined(__x86_64__)
  if (limit != "portable" && limit != "avx2" && __builtin_cpu_supports("avx512f"))
    return {"avx512", 12, 128 / bytes, 192, multiply_avx512<Sum>};
  if (limit != "portable" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return {"avx2", 6, 64 / bytes, 256, multiply_avx2<Sum>};
#endif
  return {"portable", 6, 32 / bytes, 256, multiply_portable<Sum>};
}

template Microkernel<float> best_microkernel();
template Microkernel<double> best_microkernel();
template Microkernel<u32> best_microkernel();

}  // namespace estoc::detail::cpu

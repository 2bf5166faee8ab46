// Run-time dispatch on the SIMD instruction set. Each kernel is written once, and compiled for every vector width.
#pragma once

#include <type_traits>

#include <estoc/core/base.hpp>

namespace estoc::detail::cpu {

// The value is the bytes of a vector. AVX2 stands for FMA and F16C too.
enum class InstructionSet { portable = 16, avx2 = 32, avx512 = 64 };

// ESTOC_CPU_ISA (avx512, avx2 or portable) sets an upper limit.
InstructionSet best_instruction_set();

const char* name_of(InstructionSet set);

template <class T, int bytes> struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops these attributes from an alias of a dependent type
  typedef T Type __attribute__((vector_size(bytes), aligned(sizeof(T)), may_alias));
};

template <InstructionSet set> using Using = std::integral_constant<InstructionSet, set>;

template <class Kernel> [[gnu::flatten]] void run_portable(const Kernel& kernel) {
  kernel(Using<InstructionSet::portable>{});
}

#if defined(__x86_64__)
template <class Kernel> [[gnu::target("avx2,fma,f16c"), gnu::flatten]] void run_avx2(const Kernel& kernel) {
  kernel(Using<InstructionSet::avx2>{});
}

template <class Kernel> [[gnu::target("avx512f,fma"), gnu::flatten]] void run_avx512(const Kernel& kernel) {
  kernel(Using<InstructionSet::avx512>{});
}
#endif

// Calls kernel(Using<set>{}). Only inlined code is compiled for that instruction set, so its loops must be
// `always_inline`.
template <InstructionSet widest = InstructionSet::avx512, class Kernel>
void run_with([[maybe_unused]] InstructionSet set, const Kernel& kernel) {
#if defined(__x86_64__)
  if constexpr (widest == InstructionSet::avx512)
    if (set == widest) return run_avx512(kernel);
  if (set != InstructionSet::portable) return run_avx2(kernel);
#endif
  run_portable(kernel);
}

}  // namespace estoc::detail::cpu

// The GPUs that kernels can be built for, and the tensor-core instructions of each. Plain C++, for the host too.
#pragma once

#include <estoc/core/number.hpp>

namespace estoc::arch {

// An NVIDIA GPU uses the newest of these targets that it supports.
enum class Target { sm80, sm89, sm90, gfx906, gfx90a, gfx942 };

ESTOC_HOST_DEVICE constexpr bool is_amd(Target of) {
  switch (of) {
    case Target::sm80:
    case Target::sm89:
    case Target::sm90: return false;
    case Target::gfx906:
    case Target::gfx90a:
    case Target::gfx942: break;
  }
  return true;
}
ESTOC_HOST_DEVICE constexpr int lanes_of(Target of) { return is_amd(of) ? 64 : 32; }

// What this code is being compiled for. The host's pass over a GPU program sees only the right vendor. The library
// serves programs of every target, so no code that it shares with them may depend on `target` or `warp_size`.
#if defined(__gfx942__) || defined(ESTOC_EMULATED_GFX942)
constexpr Target target = Target::gfx942;
#elif defined(__gfx906__)
constexpr Target target = Target::gfx906;
#elif defined(__HIP__) && defined(__HIP_DEVICE_COMPILE__) && !defined(__gfx90a__)
#error "estoc's kernels are written for gfx906, gfx90a and gfx942"
#elif defined(__HIP__)
constexpr Target target = Target::gfx90a;
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 890
constexpr Target target = Target::sm80;
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
constexpr Target target = Target::sm89;
#else
constexpr Target target = Target::sm90;
#endif

#if (defined(__CUDACC__) && !defined(__CUDA_ARCH__)) || (defined(__HIP__) && !defined(__HIP_DEVICE_COMPILE__))
constexpr bool is_host_pass = true;
#else
constexpr bool is_host_pass = false;
#endif

constexpr int warp_size = lanes_of(target);
constexpr bool has_ldmatrix = !is_amd(target);

// One step of an inner product.
enum class Combine {
  multiply_add,  // integers wrap; on single bits this is `and_count`
  saturate,      // integers of 4 and 8 bits: the sum is clamped to an int's range after each instruction
  xor_count,     // single bits: sum += a ^ b
  and_count,
};

struct MmaSpec {
  DType a, b, sum;
  int m, n, k;
  Combine combine = Combine::multiply_add;
  bool operator==(const MmaSpec&) const = default;
};

// Whether operands may differ in type: only in sign, or in the format of FP8.
ESTOC_HOST_DEVICE constexpr bool can_multiply(DType a, DType b) {
  return a == b || (bits_in(a) == bits_in(b) && bits_in(a) <= 8 && is_integer(a) == is_integer(b));
}

}  // namespace estoc::arch

namespace estoc::detail {

using arch::Combine, arch::MmaSpec, arch::Target;

ESTOC_HOST_DEVICE constexpr bool has_mma_sync(Target of, const MmaSpec& mma) {
  const int bits = bits_in(mma.a), k_bits = mma.k * bits;
  const bool counts = mma.combine == Combine::xor_count || mma.combine == Combine::and_count;
  if (mma.n != 8 || (mma.m != 8 && mma.m != 16) || !arch::can_multiply(mma.a, mma.b)) return false;
  if (mma.sum != sum_type(mma.a) && !(mma.a == DType::f16 && mma.sum == DType::f16)) return false;
  if ((counts && bits != 1) || (mma.combine == Combine::saturate && (bits == 1 || !is_integer(mma.a)))) return false;
  const bool usual_k = k_bits == 128 || (mma.m == 16 && k_bits == 256);
  switch (mma.a) {
    case DType::f32:
    case DType::s32: return false;
    case DType::f64: return mma.m == 8 ? mma.k == 4 : of == Target::sm90 && (mma.k == 4 || mma.k == 8 || mma.k == 16);
    case DType::e4m3:
    case DType::e5m2: return of != Target::sm80 && mma.m == 16 && mma.k == 32;
    default: return usual_k && (mma.m == 16 || is_integer(mma.a));
  }
}

// gfx942's FP8 is another format than e4m3 and e5m2. tf32 runs on the f32 instructions.
ESTOC_HOST_DEVICE constexpr bool has_mfma(Target of, const MmaSpec& mma) {
  if (of == Target::gfx906 || mma.m != mma.n || (mma.m != 16 && mma.m != 32)) return false;
  if (mma.a != mma.b || mma.sum != sum_type(mma.a) || mma.combine != Combine::multiply_add) return false;
  const int k_of_16 = mma.k * mma.m / 16;
  switch (mma.a) {
    case DType::f16:
    case DType::bf16: return k_of_16 == 16;
    case DType::f32:
    case DType::tf32: return k_of_16 == 4;
    case DType::f64: return mma.m == 16 && mma.k == 4;
    case DType::s8: return k_of_16 == (of == Target::gfx942 ? 32 : 16);
    default: return false;
  }
}

}  // namespace estoc::detail

namespace estoc::arch {

// Whether arch::mma has this form there.
ESTOC_HOST_DEVICE constexpr bool has_mma(Target of, const MmaSpec& mma) {
  return is_amd(of) ? detail::has_mfma(of, mma) : detail::has_mma_sync(of, mma);
}

// An operand reaches arch::mma in registers: narrow types packed along K into 32 bits, the first in the low ones.
template <class T> using Register = detail::Conditional<(bits_of<T> < 32), u32, T>;

// How many of them each lane holds of an operand of `extent` by `k`.
template <class T, int extent, int k>
constexpr int operand_registers = ceil_div(extent * k / warp_size * bits_of<T>, bits_of<Register<T>>);

}  // namespace estoc::arch

namespace estoc::detail {

// False where there is nothing to compile: on the host's pass, or after the assertion, which is then the only error.
template <class A, class B, class Sum, int m, int n, int k, Combine combine>
ESTOC_HOST_DEVICE constexpr bool require_mma() {
  constexpr bool exists = arch::has_mma(arch::target, {dtype_of<A>, dtype_of<B>, dtype_of<Sum>, m, n, k, combine});
  static_assert(exists || arch::is_host_pass,
                "this GPU has no matrix instruction of these types and this shape; see arch::has_mma");
  return exists && !arch::is_host_pass;
}

}  // namespace estoc::detail

// The tags that name hardware and operations.
#pragma once

#include <estoc_compat/base.hpp>

namespace cutlass {
namespace detail {

template <int capability> struct Architecture {
  static constexpr int kMinComputeCapability = capability;
};

template <estoc::arch::Combine step> struct Operation {
  static constexpr estoc::arch::Combine combine = step;
};

}  // namespace detail

namespace arch {

// Kernels are built for the compiler's target, whichever of these is named.
struct Sm50 : detail::Architecture<50> {};
struct Sm60 : detail::Architecture<60> {};
struct Sm61 : detail::Architecture<61> {};
struct Sm70 : detail::Architecture<70> {};
struct Sm75 : detail::Architecture<75> {};
struct Sm80 : detail::Architecture<80> {};
struct Sm86 : detail::Architecture<86> {};
struct Sm89 : detail::Architecture<89> {};
struct Sm90 : detail::Architecture<90> {};
struct Gfx906 : detail::Architecture<906> {};
struct Gfx928 : detail::Architecture<928> {};
struct Gfx936 : detail::Architecture<936> {};

struct OpClassSimt {};
struct OpClassTensorOp {};

struct OpMultiplyAdd : detail::Operation<estoc::arch::Combine::multiply_add> {};
struct OpMultiplyAddSaturate : detail::Operation<estoc::arch::Combine::saturate> {};
struct OpXorPopc : detail::Operation<estoc::arch::Combine::xor_count> {};
struct OpAndPopc : detail::Operation<estoc::arch::Combine::and_count> {};
// Floats as three products of tf32.
struct OpMultiplyAddFastF32 : detail::Operation<estoc::arch::Combine::multiply_add> {};
// FP8 without promotion.
struct OpMultiplyAddFastAccum : detail::Operation<estoc::arch::Combine::multiply_add> {};
// 16 bits beside 8.
struct OpMultiplyAddMixedInputUpcast : detail::Operation<estoc::arch::Combine::multiply_add> {};

}  // namespace arch
}  // namespace cutlass

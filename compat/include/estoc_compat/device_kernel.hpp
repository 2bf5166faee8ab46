// From the template arguments of device::Gemm to estoc's multistage kernel, or to the reason why there is none.
#pragma once

#include <estoc_compat/device_defaults.hpp>
#include <estoc_compat/tensor_ref.hpp>

#include <estoc/op/gemm.hpp>

namespace cutlass::detail {

enum class Unsupported { nothing, layout, inputs, output, accumulator, operation, epilogue, warps, kernel };

template <class T, class... Choices> inline constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

// For a refused spec the call is not a constant expression, so the concept is false.
template <estoc::detail::GemmTraits traits, estoc::Config config>
concept is_accepted =
    std::bool_constant<estoc::detail::refusal(traits, config, estoc::detail::template_shared_limit) == nullptr>::value;

template <class EA, class LA, class EB, class LB, class EC, class LC, class Accumulator, class Class, class Block,
          class Warp, class Epilogue, class Swizzle, int stages, int alignment, class Operator>
struct DeviceKernel {
  // tf32 operands are floats whose low bits the instruction ignores.
  template <class T> using Input = std::conditional_t<std::is_same_v<T, tfloat32_t>, float, Native<T>>;
  using A = Input<EA>;
  using B = Input<EB>;
  using C = Native<EC>;
  static constexpr estoc::Layout a_layout = LA::order, b_layout = LB::order, c_layout = LC::order;
  static constexpr bool simt = std::is_same_v<Class, arch::OpClassSimt>;
  static constexpr bool saturates = std::is_same_v<Operator, arch::OpMultiplyAddSaturate>;

  static constexpr estoc::Math math = simt || !std::is_same_v<A, float>                      ? estoc::Math::exact
                                      : std::is_same_v<Operator, arch::OpMultiplyAddFastF32> ? estoc::Math::tf32x3
                                                                                             : estoc::Math::tf32;

  // The instruction is left to the target, which may lack the one that was named.
  static constexpr estoc::Config config(int split_k) {
    return {.tile = {Block::kM, Block::kN, Block::kK},
            .stages = stages,
            .schedule = estoc::Schedule::multistage,
            .split_k = split_k,
            .swizzle = Swizzle::band > 1 ? Swizzle::band : 0,
            .cores = simt ? estoc::Cores::simt : estoc::Cores::tensor,
            .warps = {Block::kM / Warp::kM, Block::kN / Warp::kN, Block::kK / Warp::kK},
            .alignment = estoc::detail::power_of_two_in(alignment, 16 / int(sizeof(A)))};
  }

  static constexpr estoc::detail::GemmTraits traits() {
    return estoc::detail::template_traits<math, A, a_layout, B, b_layout, C, c_layout>;
  }
  static constexpr estoc::Config completed(int split_k) {
    return estoc::detail::template_config(config(split_k), traits());
  }

  static constexpr Unsupported unsupported() {
    using estoc::s8, estoc::u8;
    constexpr bool integers = is_one_of<A, s8, u8> && is_one_of<B, s8, u8>;
    constexpr bool reals = std::is_same_v<A, B> && is_one_of<A, estoc::f16, estoc::bf16, float, double>;
    if constexpr (!is_plain<LA> || !is_plain<LB> || !is_plain<LC>)
      return Unsupported::layout;
    else if constexpr (!integers && !reals)
      return Unsupported::inputs;
    else if constexpr (!is_one_of<C, estoc::f16, estoc::bf16, float, double, s8, u8, int>)
      return Unsupported::output;
    else if constexpr (!is_one_of<Accumulator, estoc::SumOf<A>, std::conditional_t<sizeof(A) == 2, EA, void>>)
      return Unsupported::accumulator;
    else if constexpr (!is_one_of<Class, arch::OpClassSimt, arch::OpClassTensorOp> ||
                       !(std::is_same_v<Operator, arch::OpMultiplyAdd> || (saturates && integers) ||
                         math == estoc::Math::tf32x3))
      return Unsupported::operation;
    else if constexpr (!is_linear_epilogue<Epilogue>)
      return Unsupported::epilogue;
    else if constexpr (Block::kM % Warp::kM != 0 || Block::kN % Warp::kN != 0 || Block::kK % Warp::kK != 0)
      return Unsupported::warps;
    else
      return is_accepted<traits(), completed(1)> ? Unsupported::nothing : Unsupported::kernel;
  }
};

template <Unsupported what> struct Diagnosis {
  static_assert(what != Unsupported::layout, "device::Gemm: each layout must be RowMajor or ColumnMajor");
  static_assert(what != Unsupported::inputs,
                "device::Gemm: A and B must both be half_t, bfloat16_t, tfloat32_t, float, double or 8-bit integers");
  static_assert(what != Unsupported::output,
                "device::Gemm: C must be half_t, bfloat16_t, float, double, int32_t or 8-bit integers");
  static_assert(what != Unsupported::accumulator,
                "device::Gemm: the accumulator must be int32_t for integers, double for double, and else float or the "
                "inputs' own 16-bit type");
  static_assert(what != Unsupported::operation,
                "device::Gemm: the class must be OpClassSimt or OpClassTensorOp, and the operator OpMultiplyAdd, "
                "OpMultiplyAddSaturate for integers, or OpMultiplyAddFastF32 for float on tensor cores");
  static_assert(what != Unsupported::epilogue,
                "device::Gemm: the epilogue must be LinearCombination or LinearCombinationRelu; for your own, call "
                "estoc::gemm<config>");
  static_assert(what != Unsupported::warps, "device::Gemm: the WarpShape must divide the ThreadblockShape");
  static_assert(
      what != Unsupported::kernel,
      "device::Gemm: no kernel has these shapes and stages. There must be 2 to 30 stages that fit shared "
      "memory, at most 1024 threads with 192 accumulator registers each, a warp tile that the instruction divides, and "
      "a multiple of 16 bytes along a tile's contiguous dimension; estoc::gemm<config> says which rule fails");
};

}  // namespace cutlass::detail

// What device::Gemm and GemmBatched take for the template arguments that are left out.
#pragma once

#include <estoc_compat/coord.hpp>
#include <estoc_compat/linear_combination.hpp>
#include <estoc_compat/tags.hpp>

namespace cutlass::gemm::device {

// Stages fit 48 KiB, which every target has, so the ArchTag changes nothing.
template <class OperatorClass, class ArchTag, class ElementA, class ElementB, class ElementC, class ElementAccumulator>
struct DefaultGemmConfiguration {
 private:
  static constexpr bool simt = std::is_same_v<OperatorClass, arch::OpClassSimt>;
  static constexpr int bits = estoc::bits_of<ElementA>;
  static constexpr int packed = bits <= 8 ? 32 / bits : 1;
  static constexpr int tile_k = simt ? 8 * packed : bits == 64 ? 16 : 512 / bits;
  static constexpr int tile_mn = !simt && bits == 64 ? 64 : 128;

 public:
  using ThreadblockShape = GemmShape<tile_mn, tile_mn, tile_k>;
  using WarpShape = GemmShape<simt ? 32 : tile_mn / 2, tile_mn / 2, tile_k>;
  using InstructionShape =
      std::conditional_t<simt, GemmShape<1, 1, packed>, GemmShape<bits == 64 ? 8 : 16, 8, 256 / bits>>;
  static constexpr int kStages = simt ? 2 : 3;
  static constexpr int kAlignmentA = simt ? packed : 128 / bits, kAlignmentB = kAlignmentA;
  using EpilogueOutputOp = epilogue::thread::LinearCombination<ElementC, simt ? 1 : 128 / estoc::bits_of<ElementC>,
                                                               ElementAccumulator, ElementAccumulator>;
  using Operator = arch::OpMultiplyAdd;
};

}  // namespace cutlass::gemm::device

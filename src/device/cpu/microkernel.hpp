// The GEMM microkernel: one register tile of the result, from packed panels.
#pragma once

#include "device/cpu/instruction_set.hpp"

namespace estoc::detail::cpu {

inline constexpr int max_micro_side = 32, max_micro_tile = 12 * max_micro_side;

// `Acc` is float, double or u32.
template <class Acc> struct Microkernel {
  InstructionSet set;
  int rows = set == InstructionSet::avx512 ? 12 : 6;  // of two vectors each, in three quarters of the registers
  int columns = 2 * int(set) / int(sizeof(Acc));
  int k_block = set == InstructionSet::avx512 ? 192 : 256;  // so that a packed panel of B stays in L1

  // to = (from, or 0 if it is null) + a * b, where a * b is accumulated from zero first. Panels are stored one step of
  // K after another, and accumulators row by row.
  void multiply(i64 steps, const Acc* a, const Acc* b, const Acc* from, Acc* to) const;

  // The same where each column has an a of its own: a row's elements for step k start at a[offsets[k] + row * pitch].
  void multiply_columns(i64 steps, const Acc* a, const i64* offsets, i64 pitch, const Acc* b, const Acc* from,
                        Acc* to) const;
};

}  // namespace estoc::detail::cpu

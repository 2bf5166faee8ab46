// The arithmetic and the lane maps of mma.sync and MFMA.
#pragma once

#include <ostream>
#include <span>

#include <estoc/arch/target.hpp>

namespace estoc::detail::emulated {

struct MmaRegisters {
  void* d;
  const void *a, *b;
};

// mma.sync if there are 32 lanes, and MFMA if there are 64.
void multiply_in_warp(const arch::MmaSpec& spec, std::span<const MmaRegisters> lanes);

struct MmaName {
  arch::MmaSpec spec;
};
std::ostream& operator<<(std::ostream& out, const MmaName& name);

}  // namespace estoc::detail::emulated

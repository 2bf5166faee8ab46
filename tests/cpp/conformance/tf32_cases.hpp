// Floats that tell the ways of rounding to tf32 apart.
#pragma once

#include "../helpers/support.hpp"

namespace estoc::test {

inline bool is_finite(u32 word) { return (word & 0x7f800000) != 0x7f800000; }

// 128 of them: zeros and subnormals, even and odd neighbours, a carry, the largest floats, infinities and NaNs.
inline std::vector<u32> hard_floats_for_tf32() {
  std::vector<u32> floats;
  for (const u32 sign : {0U, 0x80000000U})
    for (const u32 kept : {0U, 0x7fe000U, 0x3f800000U, 0x3f802000U, 0x3fffe000U, 0x7f7fe000U, 0x7f800000U, 0x7fffe000U})
      for (const u32 dropped : {0U, 1U, 0x800U, 0xfffU, 0x1000U, 0x1001U, 0x1800U, 0x1fffU})
        floats.push_back(sign | kept | dropped);
  return floats;
}

template <class Rule> void expect_rounded(const std::vector<u32>& floats, const std::vector<u32>& rounded, Rule rule) {
  std::ostringstream differences;
  for (std::size_t i = 0; i < floats.size(); ++i)
    if (rounded[i] != rule(floats[i]))
      differences << std::hex << floats[i] << " became " << rounded[i] << ", not " << rule(floats[i]) << '\n';
  EXPECT_TRUE(differences.str().empty()) << differences.str();
}

}  // namespace estoc::test

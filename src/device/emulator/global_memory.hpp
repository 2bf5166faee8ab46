// The emulated GPU's allocations, which are host memory.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include <estoc/core/base.hpp>

namespace estoc::detail::emulated {

inline constexpr int poison = 0xff;  // NaN in every floating-point type

struct Range {
  std::uintptr_t begin = 0;
  u64 bytes = 0;

  [[nodiscard]] bool holds(std::uintptr_t address, u64 count) const {
    return address - begin <= bytes && count <= bytes - (address - begin);
  }
  // How far outside an address lies.
  [[nodiscard]] u64 distance(std::uintptr_t address) const {
    return address < begin ? begin - address : greater<u64>(address - begin, bytes) - bytes;
  }
  [[nodiscard]] char* data() const { return reinterpret_cast<char*>(begin); }
};

// Held for the whole of a launch, so that no other thread allocates, frees or copies meanwhile.
std::unique_lock<std::mutex> lock_global_memory();

// Sorted by address. Needs the lock.
const std::vector<Range>& allocations();

// The range that holds these bytes, or null. `ranges` are sorted by address.
const Range* find_range(const std::vector<Range>& ranges, std::uintptr_t address, u64 bytes);

}  // namespace estoc::detail::emulated

#include "device/emulator/global_memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <estoc/arch/emulated/host.hpp>

namespace estoc::detail::emulated {
namespace {

// The gap around an allocation keeps an overrun from landing in a neighbour. AddressSanitizer brings its own.
#if defined(ESTOC_SANITIZED)
constexpr u64 margin = 0;
#else
constexpr u64 margin = 4096;
#endif

std::vector<Range>& registry() {
  static auto& ranges = *new std::vector<Range>;  // outlives buffers that are themselves static
  return ranges;
}

auto first_after(const std::vector<Range>& ranges, std::uintptr_t address) {
  return std::ranges::upper_bound(ranges, address, {}, &Range::begin);
}

}  // namespace

std::unique_lock<std::mutex> lock_global_memory() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

const std::vector<Range>& allocations() { return registry(); }

const Range* find_range(const std::vector<Range>& ranges, std::uintptr_t address, u64 bytes) {
  const auto after = first_after(ranges, address);
  return after != ranges.begin() && after[-1].holds(address, bytes) ? &after[-1] : nullptr;
}

void* allocate(u64 bytes, void* /*stream*/) {
  void* block = nullptr;
  if (bytes > 1ULL << 56 || posix_memalign(&block, 256, greater(bytes, 1ULL) + 2 * margin) != 0)
    raise<DeviceError>("the emulator could not allocate ", bytes, " bytes");
  const Range range{reinterpret_cast<std::uintptr_t>(block) + margin, bytes};
  std::memset(range.data(), poison, bytes);
  const auto lock = lock_global_memory();
  registry().insert(first_after(registry(), range.begin), range);
  return range.data();
}

void release(void* memory, void* /*stream*/) {
  const auto lock = lock_global_memory();
  if (std::erase_if(registry(), [&](const Range& range) { return range.data() == memory; }) != 0)
    std::free(static_cast<char*>(memory) - margin);
}

void copy(void* to, const void* from, u64 bytes) {
  const auto lock = lock_global_memory();
  std::memcpy(to, from, bytes);
}

}  // namespace estoc::detail::emulated

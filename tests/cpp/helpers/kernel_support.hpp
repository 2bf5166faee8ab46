#pragma once

#include <estoc/arch/launch.hpp>

#include "support.hpp"

namespace estoc::test {

using namespace arch;

inline constexpr u32 unwritten = 0xdeadbeef;

ESTOC_DEVICE SharedAddress shared_start() { return shared_address(shared_memory()); }

// Initializes an mbarrier, and synchronizes the block so that every thread may use it.
ESTOC_DEVICE SharedAddress make_mbarrier(SharedAddress at, u32 arrivals) {
  if (threadIdx.x == 0) {
    mbarrier_init(at, arrivals);
    fence_mbarrier_init();
    fence_async_shared();
  }
  sync_block();
  return at;
}

// The whole block copies to shared memory, and fences so that TMA and wgmma see the data.
ESTOC_DEVICE void fill_shared(SharedAddress to, const void* from, u32 bytes) {
  for (u32 i = threadIdx.x; i < bytes / 4; i += blockDim.x) store_shared(to + 4 * i, static_cast<const u32*>(from)[i]);
  fence_async_shared();
  sync_block();
}

ESTOC_DEVICE void dump_shared(void* to, SharedAddress from, u32 bytes) {
  for (u32 i = threadIdx.x; i < bytes / 4; i += blockDim.x) static_cast<u32*>(to)[i] = load_shared<u32>(from + 4 * i);
}

// Launches kernel(out, arguments...) and returns the `count` elements of `out`, which start poisoned.
template <auto kernel, class T = u32, class... Arguments>
std::vector<T> results_of(std::size_t count, const LaunchShape& shape, const Arguments&... arguments) {
  const DeviceBuffer<T> out(std::vector<T>(count, T(unwritten)));
  launch<kernel>(shape, out.data(), arguments...);
  return out.to_host();
}

template <class T = u32, class Value> std::vector<T> tabulate(std::size_t count, Value value) {
  std::vector<T> values(count);
  for (u32 i = 0; i < count; ++i) values[i] = T(value(i));
  return values;
}

}  // namespace estoc::test

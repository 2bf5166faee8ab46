#include "device/cuda/context_limits.hpp"

#include <algorithm>
#include <vector>

namespace estoc::detail::cuda {

// The occupancy queries need a kernel, and planning comes before any is compiled. This empty one fills an SM, as the
// largest real ones do. Null if the driver may not compile PTX.
Handle ContextLimits::probe(int shared_bytes, int device) {
  constexpr const char* ptx = ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry estoc_probe() { ret; }\n";
  const std::scoped_lock lock(mutex_);
  if (probe_ == nullptr) driver().load_kernel(&probe_, ptx, "estoc_probe", shared_bytes, device);
  return probe_;
}

int ContextLimits::largest_cluster(const Hardware& hardware, int device, int if_unknown) {
  const Driver& api = driver();
  if (api.largest_cluster == nullptr || api.resident_clusters == nullptr) return if_unknown;
  const RelaxedCapture relaxed;
  Handle kernel = probe(hardware.shared_bytes, device);
  // Given a kernel in place of a function, the driver answers for the current context, green or not.
  if (kernel == nullptr || (api.version < driver_with_green_contexts && api.kernel_function(&kernel, kernel) != 0))
    return if_unknown;
  LaunchAttribute cluster{LaunchAttribute::cluster, {1, 1, 1}};
  LaunchConfig config{{u32(hardware.largest_cluster)}, {384}, u32(hardware.shared_bytes), nullptr, &cluster, 0};
  int max_blocks = 0;
  if (api.largest_cluster(&max_blocks, kernel, &config) != 0) return if_unknown;
  config.attribute_count = 1;
  int blocks = 1;
  for (; blocks < std::min(max_blocks, hardware.largest_cluster); ++blocks) {
    config.grid.x = cluster.value[0] = blocks + 1;
    if (int resident = 0; api.resident_clusters(&resident, kernel, &config) != 0 || resident == 0) break;
  }
  return blocks;
}

Hardware ContextLimits::narrowed(Hardware hardware, int device) {
  struct CachedLimits {
    Handle context;
    u64 id;  // a new context can have the address of one that was destroyed
    int device, multiprocessors, largest_cluster;
  };
  constexpr std::size_t max_cached = 64;
  thread_local std::vector<CachedLimits> cache;

  const Driver& api = driver();
  CachedLimits limits{api.context_of_thread(), 0, device, hardware.multiprocessors, hardware.largest_cluster};
  if (limits.context == nullptr || api.context_id == nullptr || api.context_id(limits.context, &limits.id) != 0)
    return hardware;
  const auto found = std::ranges::find_if(cache, [&](const CachedLimits& other) {
    return other.context == limits.context && other.id == limits.id && other.device == device;
  });
  if (found != cache.end()) {
    limits = *found;
  } else {
    if (api.device_of_thread(limits.context) != device) return hardware;
    if (SmResource resource{}; api.context_resource != nullptr &&
                               api.context_resource(limits.context, &resource, SmResource::sm_type) == 0 &&
                               resource.count != 0)
      limits.multiprocessors = std::min(int(resource.count), hardware.multiprocessors);
    if (hardware.has_wgmma())
      limits.largest_cluster = largest_cluster(
          hardware, device, limits.multiprocessors == hardware.multiprocessors ? hardware.largest_cluster : 1);
    if (cache.size() == max_cached) cache.erase(cache.begin());
    cache.push_back(limits);
  }
  hardware.multiprocessors = limits.multiprocessors;
  hardware.largest_cluster = limits.largest_cluster;
  return hardware;
}

}  // namespace estoc::detail::cuda

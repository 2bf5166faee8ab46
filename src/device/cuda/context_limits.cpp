#include "device/cuda/context_limits.hpp"

#include <algorithm>
#include <vector>

namespace estoc::detail::cuda {

// The driver answers for a kernel, and the plan comes before any is compiled. This one fills a multiprocessor, as the
// largest of them do. Null if the driver may not compile PTX.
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
  int most = 0;
  if (api.largest_cluster(&most, kernel, &config) != 0) return if_unknown;
  config.attribute_count = 1;
  int blocks = 1;
  for (; blocks < std::min(most, hardware.largest_cluster); ++blocks) {
    config.grid.x = cluster.value[0] = blocks + 1;
    if (int resident = 0; api.resident_clusters(&resident, kernel, &config) != 0 || resident == 0) break;
  }
  return blocks;
}

Hardware ContextLimits::narrowed(Hardware whole, int device) {
  struct Known {
    Handle context;
    u64 id;  // a new context can have the address of one that was destroyed
    int device, multiprocessors, largest_cluster;
  };
  constexpr std::size_t most_known = 64;
  thread_local std::vector<Known> known;

  const Driver& api = driver();
  Known now{api.context_of_thread(), 0, device, whole.multiprocessors, whole.largest_cluster};
  if (now.context == nullptr || api.context_id == nullptr || api.context_id(now.context, &now.id) != 0) return whole;
  const auto found = std::ranges::find_if(known, [&](const Known& other) {
    return other.context == now.context && other.id == now.id && other.device == device;
  });
  if (found != known.end()) {
    now = *found;
  } else {
    if (api.device_of_thread(now.context) != device) return whole;
    if (SmResource own{}; api.context_resource != nullptr &&
                          api.context_resource(now.context, &own, SmResource::sm_type) == 0 && own.count != 0)
      now.multiprocessors = std::min(int(own.count), whole.multiprocessors);
    if (whole.has_wgmma())
      now.largest_cluster =
          largest_cluster(whole, device, now.multiprocessors == whole.multiprocessors ? whole.largest_cluster : 1);
    if (known.size() == most_known) known.erase(known.begin());
    known.push_back(now);
  }
  whole.multiprocessors = now.multiprocessors;
  whole.largest_cluster = now.largest_cluster;
  return whole;
}

}  // namespace estoc::detail::cuda

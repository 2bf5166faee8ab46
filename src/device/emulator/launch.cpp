// Runs a grid: one cluster after another, under several orders of the threads.
#include <algorithm>
#include <cfenv>
#include <cstring>

#include <estoc/arch/emulated/host.hpp>

#include "device/emulator/barriers.hpp"
#include "device/emulator/cp_async.hpp"
#include "device/emulator/spins.hpp"
#include "device/emulator/tma.hpp"
#include "device/emulator/wgmma.hpp"
#include "plan/hardware.hpp"

namespace estoc::detail::emulated {
namespace {

void check_launch(const Launch& launch) {
  const LaunchShape& shape = launch.shape;
  const auto require = [&](bool holds, const auto&... rule) {
    if (!holds)
      raise<DeviceError>(arch::is_amd(launch.target) ? "a " : "an ", gpu_name(launch.target),
                         " GPU would refuse this launch: ", rule...);
  };
  const auto [x, y, z] = shape.block;
  require(x >= 1 && y >= 1 && z >= 1 && x <= 1024 && y <= 1024 && z <= 64 && x * y * z <= 1024, "a block of ", x, " x ",
          y, " x ", z, " threads; it takes 1 to 1024, at most 64 along z");
  const arch::Dim3 grid = shape.grid;
  require(grid.x >= 1 && grid.y >= 1 && grid.z >= 1 && grid.x < 1U << 31 && grid.y <= 65535 && grid.z <= 65535,
          "a grid of ", grid.x, " x ", grid.y, " x ", grid.z,
          " blocks; it takes 1 to 2^31 - 1 along x, and 1 to 65535 along y and z");
  const u32 limit = launch.shared_limit;
  require(shape.shared_bytes <= limit, shape.shared_bytes, " bytes of shared memory; a block can have ", limit);
  const u32 largest_cluster = launch.target == arch::Target::sm90 ? 8 : 1;
  require(shape.cluster >= 1 && shape.cluster <= largest_cluster, "a cluster of ", shape.cluster,
          " blocks; the most is ", largest_cluster);
  require(grid.x % shape.cluster == 0, "a grid of ", grid.x, " blocks along x, which clusters of ", shape.cluster,
          " do not divide");
}

void run_cluster(const Launch& launch, const Image& image, u64 serial) {
  const arch::Dim3 grid = launch.shape.grid;
  const u64 block = serial * launch.shape.cluster;
  Cluster cluster(launch, {u32(block % grid.x), u32(block / grid.x % grid.y), u32(block / grid.x / grid.y)}, serial);
  PreviousKernel previous(cluster);
  Memory memory(cluster, image, previous);
  Barriers barriers(cluster);
  Mbarriers mbarriers(cluster, memory);
  Warps warps(cluster, memory);
  CpAsync cp_async(cluster, memory, mbarriers);
  Tma tma(cluster, memory, mbarriers);
  Wgmma wgmma(cluster, memory, warps);
  Spins spins(cluster, memory);
  for (Observer* observer : std::initializer_list<Observer*>{&barriers, &warps, &tma, &wgmma, &previous, &spins})
    cluster.observe(*observer);
  cluster.run({{&cluster}, {&memory}, {&barriers}, {&mbarriers}, {&warps}, {&cp_async}, {&tma}, {&wgmma}, {&spins}});
  memory.check_shared_variables();
}

using Snapshot = std::vector<std::vector<char>>;

Snapshot take_snapshot() {
  Snapshot snapshot;
  for (const Range& range : allocations()) snapshot.emplace_back(range.data(), range.data() + range.bytes);
  return snapshot;
}

void restore(const Snapshot& snapshot) {
  for (std::size_t i = 0; i < snapshot.size(); ++i) std::ranges::copy(snapshot[i], allocations()[i].data());
}

// Odd orders run the clusters backwards, unless one turns out to wait for an earlier one, which a GPU starts first.
void run_grid(const Launch& launch, const Image& image, const Snapshot& before) {
  const arch::Dim3 grid = launch.shape.grid;
  const u64 clusters = u64(grid.x / launch.shape.cluster) * grid.y * grid.z;
  try {
    if (launch.order % 2 != 0) {
      try {
        for (u64 i = clusters; i > 0; --i) run_cluster(launch, image, i - 1);
        return;
      } catch (const EndlessSpin&) {
        restore(before);
      }
    }
    for (u64 i = 0; i < clusters; ++i) run_cluster(launch, image, i);
  } catch (const KernelError& fault) {
    raise<KernelError>(fault.what(), "\n(emulated ", gpu_name(launch.target), ", thread order ", launch.order, ')');
  }
}

void compare(const Snapshot& expected, int first_order, int order) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto difference = std::mismatch(expected[i].begin(), expected[i].end(), allocations()[i].data()).first;
    if (difference != expected[i].end())
      raise<KernelError>("the kernel has a race: thread orders ", first_order, " and ", order,
                         " give different results, first at offset ", difference - expected[i].begin(),
                         " of a global allocation of ", expected[i].size(), " bytes; look for a missing barrier");
  }
}

// A GPU ignores the host's rounding mode and its flush-to-zero setting.
class DefaultFloatingPointMode {
 public:
  DefaultFloatingPointMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPointMode() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

}  // namespace

void run_kernel(Entry entry, const LaunchShape& shape, arch::Target target, void* const* parameters) {
  const EmulatorOptions options = emulator_options();
  Launch launch{entry, shape, target, u32(typical_hardware(target).shared_bytes), parameters, options.seed};
  check_launch(launch);
  const auto lock = lock_global_memory();
  const DefaultFloatingPointMode mode;
  const Image image = image_of(entry);
  const Snapshot before = options.schedules > 1 || options.seed % 2 != 0 ? take_snapshot() : Snapshot{};
  const u64 variables = options.schedules > 1 ? fingerprint(image) : 0;
  run_grid(launch, image, before);
  // A __device__ variable cannot be told from one that another thread of the host has changed, so none is restored.
  if (options.schedules == 1 || fingerprint(image) != variables) return;
  const Snapshot after = take_snapshot();
  while (++launch.order < options.seed + options.schedules) {
    restore(before);
    run_grid(launch, image, before);
    compare(after, options.seed, launch.order);
  }
}

}  // namespace estoc::detail::emulated

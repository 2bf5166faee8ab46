// Conformance: cluster barriers and distributed shared memory.
#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

constexpr LaunchShape two_clusters_of_four{.grid = {8}, .block = {32}, .cluster = 4, .shared_bytes = 1024};

ESTOC_DEVICE u32 next_rank() { return (cluster_rank() + 1) % 4; }
ESTOC_DEVICE u32 own_number() { return blockIdx.x * 32 + threadIdx.x; }

// For each thread, the global index of the same thread in the block `step` ranks later in its cluster.
std::vector<u32> neighbours(u32 step) {
  return tabulate(256, [step](u32 i) { return i / 128 * 128 + (i + 32 * step) % 128; });
}

__global__ void write_rank(u32* out) { out[own_number()] = cluster_rank(); }

TEST(Cluster, RanksCountAlongX) {
  EXPECT_EQ(results_of<write_rank>(256, two_clusters_of_four), tabulate(256, [](u32 i) { return i / 32 % 4; }));
}

__global__ void load_from_next(u32* out) {
  const SharedAddress slot = shared_start() + 4 * threadIdx.x;
  store_shared(slot, own_number());
  sync_cluster();
  out[own_number()] = load_remote<u32>(in_block(slot, next_rank()));
  sync_cluster();
}

TEST(Cluster, RemoteLoad) { EXPECT_EQ(results_of<load_from_next>(256, two_clusters_of_four), neighbours(1)); }

__global__ void store_to_next(u32* out) {
  const SharedAddress slot = shared_start() + 4 * threadIdx.x;
  cluster_arrive<true>();
  cluster_wait();
  store_remote(in_block(slot, next_rank()), own_number());
  cluster_arrive();
  cluster_wait();
  out[own_number()] = load_shared<u32>(slot);
}

TEST(Cluster, RemoteStore) { EXPECT_EQ(results_of<store_to_next>(256, two_clusters_of_four), neighbours(3)); }

__global__ void arrive_everywhere(u32* out) {
  const SharedAddress barrier = make_mbarrier(shared_start(), 4);
  sync_cluster();
  if (threadIdx.x < 4) mbarrier_arrive_remote(in_block(barrier, threadIdx.x));
  mbarrier_wait(barrier, 0);
  out[own_number()] = own_number();
}

TEST(Cluster, RemoteArrival) { EXPECT_EQ(results_of<arrive_everywhere>(256, two_clusters_of_four), neighbours(0)); }

__global__ void send_to_next(u32* out) {
  const SharedAddress slot = shared_start() + 16 * threadIdx.x, barrier = make_mbarrier(shared_start() + 512, 1);
  sync_cluster();
  const auto number = float(own_number());
  store_remote_async(in_block(slot, next_rank()), {number, 1, 2, 2 * number}, in_block(barrier, next_rank()));
  if (threadIdx.x == 0) mbarrier_arrive_expect(barrier, 512);
  mbarrier_wait_cluster(barrier, 0);
  const auto value = [&](u32 i) { return load_shared<float>(slot + 4 * i); };
  out[own_number()] = u32(value(3) - value(0) + value(2) - 2 * value(1));
  fence_release_shared();
  sync_cluster();
}

TEST(Cluster, AsynchronousStoreCountsItsBytes) {
  EXPECT_EQ(results_of<send_to_next>(256, two_clusters_of_four), neighbours(3));
}

}  // namespace
}  // namespace estoc::test

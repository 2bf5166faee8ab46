// Block, named and cluster barriers. As on a GPU, a barrier for all threads does not wait for those that have exited.
#pragma once

#include "device/emulator/cluster.hpp"

namespace estoc::detail::emulated {

class Barriers final : public BarrierUnit, public Observer {
 public:
  explicit Barriers(Cluster& cluster);

  void named_barrier(u32 id, u32 threads, bool wait) override;
  void cluster_arrive() override;
  void cluster_wait() override;
  void thread_exited(const Thread& thread) override;

 private:
  static constexpr u32 per_block = 16;

  struct Counter final : Waitable {
    u32 arrived = 0, expected = 0, generation = 0;
    bool for_all = false;
    [[nodiscard]] std::string describe(u32 id) const override;
  };

  void release_if_complete(Counter& counter);

  Cluster& cluster_;
  std::vector<Counter> named_;
  Counter whole_cluster_;
  std::vector<u32> arrivals_, waits_;  // of each thread, at the cluster barrier
};

}  // namespace estoc::detail::emulated

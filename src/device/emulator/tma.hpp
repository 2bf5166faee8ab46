// TMA, and st.async. A load lands only when no thread can go on without it; a store, when its thread waits.
#pragma once

#include "device/emulator/commit_groups.hpp"
#include "device/emulator/mbarriers.hpp"

namespace estoc::detail::emulated {

// 16 bytes of a box. Its `valid_bytes`, at `global`, lie inside the tensor.
struct BoxChunk {
  SharedAddress shared;
  u32 valid_bytes;
  char* global;
  bool round_to_tf32 = false;
};

class Tma final : public TmaUnit, public Observer {
 public:
  Tma(Cluster& cluster, Memory& memory, Mbarriers& mbarriers)
      : cluster_(cluster), memory_(memory), mbarriers_(mbarriers), stores_(cluster.all_threads()) {}

  void load(SharedAddress to, Box box, SharedAddress barrier, bool multicast, u32 blocks) override;
  void store(Box box, SharedAddress from, bool adds) override;
  void commit() override { stores_[cluster_.current().id].commit(); }
  void wait(int pending, StoreWait until) override;
  void store_remote(SharedAddress to, const float* values, SharedAddress barrier) override;

  bool make_progress() override;
  void block_exited(const Thread& last) override;

 private:
  struct PendingLoad {
    u32 issuer, block;
    Mbarrier* barrier;
    std::vector<BoxChunk> chunks;
    float immediate[4];  // the source of an st.async, whose chunk has no global address
  };
  struct Store {
    u32 block;
    std::vector<BoxChunk> chunks;
    std::vector<u8> data;  // empty until shared memory has been read
    bool adds;
  };

  void check_im2col(const arch::TensorMapSpec& spec, Box box) const;
  arch::TensorMapSpec split_box(Box box, SharedAddress tile, Access access, const char* what,
                                std::vector<BoxChunk>& chunks);
  void read_shared(Store& store);
  void write_global(Store& store);

  Cluster& cluster_;
  Memory& memory_;
  Mbarriers& mbarriers_;
  std::vector<PendingLoad> pending_loads_;
  std::vector<CommitGroups<Store>> stores_;
  std::vector<BoxChunk> chunks_;  // scratch; on a thread's stack it would leak when the thread faults
};

}  // namespace estoc::detail::emulated

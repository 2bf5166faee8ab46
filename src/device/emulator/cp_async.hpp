// cp.async. A copy lands only when its thread waits for it or arrives on an mbarrier for it, except on AMD, where it is
// a plain load and store.
#pragma once

#include <cstring>

#include "device/emulator/commit_groups.hpp"
#include "device/emulator/mbarriers.hpp"

namespace estoc::detail::emulated {

class CpAsync final : public CpAsyncUnit {
 public:
  CpAsync(Cluster& cluster, Memory& memory, Mbarriers& mbarriers)
      : cluster_(cluster), memory_(memory), mbarriers_(mbarriers), threads_(cluster.all_threads()) {}

  void copy(SharedAddress to, const void* from, u32 bytes, u32 valid_bytes) override {
    if (valid_bytes > bytes) cluster_.fail("asks cp.async for ", valid_bytes, " bytes in a copy of ", bytes);
    if (valid_bytes != 0) memory_.check_global(from, valid_bytes, bytes, Access::read, "cp.async");
    const SharedLocation location = memory_.locate(to, bytes, bytes, false, "cp.async");
    memory_.begin_write(location, bytes, "cp.async");
    threads_[cluster_.current().id].add({location, from, bytes, valid_bytes});
    if (cluster_.is_amd()) {
      commit();
      wait(0);
    }
  }

  void commit() override { threads_[cluster_.current().id].commit(); }

  void wait(int pending) override {
    threads_[cluster_.current().id].retire(pending, [&](const Copy& copy) { land(copy); });
  }

  // Other threads run first, so that one that does not wait for the barrier finds the copies in flight.
  void arrive(SharedAddress barrier) override {
    cluster_.yield();
    threads_[cluster_.current().id].retire_all([&](const Copy& copy) { land(copy); });
    mbarriers_.arrive(barrier, 0, false);
  }

 private:
  struct Copy {
    SharedLocation to;
    const void* from;
    u32 bytes, valid_bytes;
  };

  void land(const Copy& copy) {
    u8 value[16] = {};
    if (copy.valid_bytes != 0) std::memcpy(value, copy.from, copy.valid_bytes);
    memory_.end_write(copy.to, value, copy.bytes);
    memory_.mark_unfenced(copy.to);
  }

  Cluster& cluster_;
  Memory& memory_;
  Mbarriers& mbarriers_;
  std::vector<CommitGroups<Copy>> threads_;
};

}  // namespace estoc::detail::emulated

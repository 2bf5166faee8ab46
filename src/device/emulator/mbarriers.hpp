// mbarriers: their arrivals, transaction bytes and phases.
#pragma once

#include <unordered_map>

#include "device/emulator/memory.hpp"

namespace estoc::detail::emulated {

struct Mbarrier final : Waitable {
  u32 offset = 0, count = 0, missing_arrivals = 0, phase = 0;
  i64 missing_bytes = 0;  // negative while bytes come before they are expected

  [[nodiscard]] std::string describe(u32 parity) const override;
};

class Mbarriers final : public MbarrierUnit {
 public:
  Mbarriers(Cluster& cluster, Memory& memory) : cluster_(cluster), memory_(memory), barriers_(cluster.blocks()) {}

  void init(SharedAddress address, u32 arrivals) override;
  void arrive(SharedAddress address, u32 expected_bytes, bool remote) override;
  void wait(SharedAddress address, u32 parity) override;

  Mbarrier& find(SharedLocation location);
  void complete_bytes(Mbarrier& barrier, u32 bytes);

 private:
  void end_phase_if_complete(Mbarrier& barrier);

  Cluster& cluster_;
  Memory& memory_;
  std::vector<std::unordered_map<SharedAddress, Mbarrier>> barriers_;
};

}  // namespace estoc::detail::emulated

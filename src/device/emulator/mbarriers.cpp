#include "device/emulator/mbarriers.hpp"

namespace estoc::detail::emulated {
namespace {

constexpr u32 max_count = (1 << 20) - 1;

}  // namespace

std::string Mbarrier::describe(u32 parity) const {
  const std::string bytes = missing_bytes < 0 ? text("has had ", -missing_bytes, " bytes more than it expects")
                                              : text(missing_bytes, " bytes");
  return text("parity ", parity, " of the mbarrier at shared offset ", offset, ", whose phase ", phase, " lacks ",
              missing_arrivals, " of ", count, " arrivals and ", bytes);
}

void Mbarriers::init(SharedAddress address, u32 arrivals) {
  cluster_.require_hopper("an mbarrier");
  const SharedLocation location = memory_.locate(address, 8, 8, false, "mbarrier_init");
  if (arrivals < 1 || arrivals > max_count)
    cluster_.fail("gives an mbarrier ", arrivals, " arrivals; the range is 1 to 2^20 - 1");
  memory_.touch(location, 8, Access::write, "mbarrier_init");
  memory_.mark_mbarrier(location);
  Mbarrier& barrier = barriers_[location.block][location.address];
  barrier.offset = location.address - shared_base;
  barrier.count = barrier.missing_arrivals = arrivals;
  barrier.missing_bytes = barrier.phase = 0;
}

Mbarrier& Mbarriers::find(SharedLocation location) {
  if (!memory_.holds_mbarrier(location))
    cluster_.fail("uses the mbarrier at shared offset ", location.address - shared_base, " of ",
                  cluster_.block_name(location.block), ", which is not initialised yet or has been overwritten");
  return barriers_[location.block][location.address];
}

void Mbarriers::end_phase_if_complete(Mbarrier& barrier) {
  if (barrier.missing_arrivals != 0 || barrier.missing_bytes != 0) return;
  ++barrier.phase;
  barrier.missing_arrivals = barrier.count;
  cluster_.wake_all(barrier);
}

void Mbarriers::arrive(SharedAddress address, u32 expected_bytes, bool remote) {
  Mbarrier& barrier = find(memory_.locate(address, 8, 8, remote, "an mbarrier arrival"));
  if (barrier.missing_arrivals == 0)
    cluster_.fail("arrives on the mbarrier at shared offset ", barrier.offset, ", whose phase already has all its ",
                  barrier.count, " arrivals and lacks ", barrier.missing_bytes, " bytes");
  barrier.missing_bytes += expected_bytes;
  if (barrier.missing_bytes > max_count) cluster_.fail("makes an mbarrier expect more than 2^20 - 1 bytes");
  --barrier.missing_arrivals;
  end_phase_if_complete(barrier);
  cluster_.yield();
}

void Mbarriers::complete_bytes(Mbarrier& barrier, u32 bytes) {
  barrier.missing_bytes -= bytes;
  end_phase_if_complete(barrier);
}

void Mbarriers::wait(SharedAddress address, u32 parity) {
  if (parity > 1) cluster_.fail("waits for parity ", parity, ", which must be 0 or 1");
  Mbarrier& barrier = find(memory_.locate(address, 8, 8, false, "mbarrier_wait"));
  // Tested again on waking: as on a GPU, a thread that sleeps through two phases sees neither.
  while (barrier.phase % 2 == parity) cluster_.suspend(barrier, parity);
}

}  // namespace estoc::detail::emulated

#include "device/emulator/barriers.hpp"

namespace estoc::detail::emulated {

Barriers::Barriers(Cluster& cluster)
    : cluster_(cluster),
      named_(std::size_t{per_block} * cluster.blocks()),
      arrivals_(cluster.all_threads()),
      waits_(cluster.all_threads()) {
  whole_cluster_.expected = cluster.all_threads();
}

std::string Barriers::Counter::describe(u32 id) const {
  const std::string name = id == per_block ? "the cluster barrier"
                           : for_all       ? "the block barrier"
                                           : text("named barrier ", id);
  return text(name, ", which ", arrived, " of ", expected, " threads have reached");
}

void Barriers::release_if_complete(Counter& counter) {
  if (counter.arrived == 0 || counter.arrived < counter.expected) return;
  counter.arrived = 0;
  ++counter.generation;
  cluster_.wake_all(counter);
}

void Barriers::named_barrier(u32 id, u32 threads, bool wait) {
  if (id != 0 || threads != 0 || !wait) cluster_.require_nvidia("a named barrier");
  if (id >= per_block) cluster_.fail("uses barrier ", id, ", but a block has only 0 to 15");
  if (threads % cluster_.lanes() != 0)
    cluster_.fail("gives a barrier ", threads, " threads, which is not a multiple of 32");
  const u32 block = cluster_.current().block, expected = threads != 0 ? threads : cluster_.live_threads(block);
  Counter& counter = named_[block * per_block + id];
  if (counter.arrived != 0 && counter.expected != expected)
    cluster_.fail("gives barrier ", id, " a count of ", expected, " threads, but those already there gave ",
                  counter.expected);
  counter.expected = expected;
  counter.for_all = threads == 0;
  const u32 generation = counter.generation;
  ++counter.arrived;
  release_if_complete(counter);
  if (wait && counter.generation == generation)
    cluster_.suspend(counter, id);
  else
    cluster_.yield();
}

void Barriers::cluster_arrive() {
  cluster_.require_hopper("barrier.cluster");
  const u32 id = cluster_.current().id;
  if (arrivals_[id] != waits_[id]) cluster_.fail("arrives at the cluster barrier twice with no wait between");
  ++arrivals_[id];
  ++whole_cluster_.arrived;
  release_if_complete(whole_cluster_);
  cluster_.yield();
}

void Barriers::cluster_wait() {
  cluster_.require_hopper("barrier.cluster");
  const u32 id = cluster_.current().id;
  if (arrivals_[id] == waits_[id]) cluster_.fail("waits at the cluster barrier without having arrived");
  ++waits_[id];
  while (whole_cluster_.generation < waits_[id]) cluster_.suspend(whole_cluster_, per_block);
}

void Barriers::thread_exited(const Thread& thread) {
  Counter& block_barrier = named_[std::size_t{per_block} * thread.block];
  if (block_barrier.for_all) {
    block_barrier.expected = cluster_.live_threads(thread.block);
    release_if_complete(block_barrier);
  }
  if (arrivals_[thread.id] > whole_cluster_.generation) --whole_cluster_.arrived;
  --whole_cluster_.expected;
  release_if_complete(whole_cluster_);
}

}  // namespace estoc::detail::emulated

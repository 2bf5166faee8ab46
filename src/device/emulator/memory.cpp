#include "device/emulator/memory.hpp"

#include <algorithm>
#include <cstring>

namespace estoc::detail::emulated {
namespace {

constexpr u32 rank_shift = 24;  // in_block puts the block's rank, plus one, above this bit

constexpr const char* variable_in_cluster =
    "uses a static __shared__ variable in a cluster, which the emulator does not model; use shared_memory()";

const char* verb(Access access) { return access == Access::read ? "reads " : "writes "; }

}  // namespace

Memory::Memory(Cluster& cluster, const Image& image, PreviousKernel& previous)
    : cluster_(cluster),
      image_(image),
      previous_(previous),
      shared_bytes_(cluster.launch().shape.shared_bytes),
      blocks_(cluster.blocks()),
      threads_(cluster.all_threads()) {
  for (Block& block : blocks_) {
    void* bytes = nullptr;
    if (posix_memalign(&bytes, 1024, greater(shared_bytes_, 1U)) != 0) throw std::bad_alloc();
    block.bytes.reset(static_cast<u8*>(std::memset(bytes, poison, shared_bytes_)));
    block.chunks.resize(ceil_div(shared_bytes_, 16U));
  }
  for (const Range& variable : image.shared_variables) std::memset(variable.data(), poison, variable.bytes);
}

Range Memory::shared_range() const {
  return {reinterpret_cast<std::uintptr_t>(blocks_[cluster_.current().block].bytes.get()), shared_bytes_};
}

void Memory::check_pointer(const void* pointer, u64 bytes, Access access) {
  const Thread& thread = cluster_.current();
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (thread.fiber->holds(pointer)) {
    for (const Range& registers : threads_[thread.id].busy_registers)
      if (registers.holds(address, 1))
        cluster_.fail(verb(access), "an accumulator that a wgmma is still writing; wgmma_wait must come first");
  } else if (shared_range().holds(address, bytes) || find_range(image_.shared_variables, address, 1) != nullptr) {
    const SharedLocation location{thread.block, shared_address(pointer)};
    check_shared(location, bytes, "a pointer");
    touch(location, bytes, access, "a pointer");
  } else {
    check_global(pointer, bytes, 1, access, "a pointer");
  }
}

void Memory::check_word(const void* pointer, u32 bytes, Access access) {
  if (reinterpret_cast<std::uintptr_t>(pointer) % bytes != 0) report_misaligned(pointer, bytes);
  check_pointer(pointer, bytes, access);
}

const Memory::Variable* Memory::variable_at(SharedAddress address, u32 bytes) const {
  for (const Variable& variable : variables_)
    if (Range{variable.address, variable.host->bytes}.holds(address, bytes)) return &variable;
  return nullptr;
}

SharedAddress Memory::address_of(const Range& variable) {
  for (const Variable& known : variables_)
    if (known.host == &variable) return known.address;
  if (cluster_.blocks() > 1) cluster_.fail(variable_in_cluster);
  u64 used = shared_bytes_ + variable.bytes;
  for (const Variable& known : variables_) used += known.host->bytes;
  if (used > cluster_.launch().shared_limit)
    cluster_.fail("uses ", used, " bytes of static and dynamic shared memory; a block can have ",
                  cluster_.launch().shared_limit);
  // It gets a gap before it, to catch overruns, and the alignment that it has on the host.
  std::vector<Chunk>& chunks = blocks_[0].chunks;
  const u32 offset = round_up(u32(chunks.size()) * 16 + 256, 1024U) + variable.begin % 1024;
  chunks.resize(ceil_div<u64>(offset + variable.bytes, 16));
  return variables_.emplace_back(Variable{&variable, shared_base + offset}).address;
}

void Memory::check_shared_variables() const {
  if (cluster_.blocks() == 1) return;
  for (const Range& variable : image_.shared_variables)
    if (std::any_of(variable.data(), variable.data() + variable.bytes, [](char byte) { return u8(byte) != poison; }))
      raise<KernelError>("the kernel ", variable_in_cluster);
}

// Threads switch only when one waits, so a spin loop without spin_pause would never end.
void Memory::watch_for_spin(u64 address) {
  constexpr u64 max_repeats = 1 << 22;
  repeats_ = address == last_address_ && &cluster_.current() == last_thread_ ? repeats_ + 1 : 0;
  last_address_ = address;
  last_thread_ = &cluster_.current();
  if (repeats_ > max_repeats)
    cluster_.fail("has accessed one address ", max_repeats, " times in a row; a loop that waits must call spin_pause");
}

void Memory::check_global(const void* pointer, u64 bytes, u32 alignment, Access access, const char* what) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (address % alignment != 0) report_misaligned(pointer, alignment);
  if (access == Access::write) ++global_writes_;
  watch_for_spin(address);
  const bool allocated = find_range(allocations(), address, bytes) != nullptr;
  if (!allocated &&
      std::ranges::none_of(image_.segments, [&](const Range& segment) { return segment.holds(address, bytes); }))
    report_stray(address, bytes, access, what);
  if (previous_.runs() && (allocated || image_.writable.holds(address, bytes)))
    cluster_.fail(verb(access), "global memory through ", what,
                  " while the previous kernel may still be running; in a dependent launch, wait_for_previous_kernel "
                  "must come first");
}

void Memory::report_stray(std::uintptr_t address, u64 bytes, Access access, const char* what) {
  Range nearest = shared_range();
  for (const Range& range : allocations())
    if (nearest.bytes == 0 || range.distance(address) < nearest.distance(address)) nearest = range;
  if (nearest.distance(address) > 1 << 20)
    cluster_.fail(verb(access), bytes, " bytes through ", what, " at address ", address,
                  ", outside any allocation; a kernel can reach only device memory");
  cluster_.fail(verb(access), bytes, " bytes through ", what, " outside any allocation, at offset ",
                i64(address - nearest.begin), " of ",
                nearest.begin == shared_range().begin ? "its shared memory" : "a global allocation", " of ",
                nearest.bytes, " bytes");
}

void Memory::report_misaligned(const void* pointer, u64 alignment) {
  cluster_.fail("makes a misaligned access: the address must be a multiple of ", alignment, ", but is ",
                reinterpret_cast<std::uintptr_t>(pointer) % alignment, " past one");
}

SharedAddress Memory::shared_address(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (shared_range().holds(address, 0)) return shared_base + u32(address - shared_range().begin);
  const Range* variable = find_range(image_.shared_variables, address, 0);
  if (variable == nullptr)
    cluster_.fail(
        "takes the shared address of a pointer outside its shared memory",
        image_.shared_variables.empty() ? "; for static __shared__ variables the program must not be stripped" : "");
  return address_of(*variable) + u32(address - variable->begin);
}

SharedAddress Memory::in_block(SharedAddress address, u32 rank) {
  cluster_.require_hopper("mapa");
  if (rank >= cluster_.blocks()) cluster_.fail("names rank ", rank, " in a cluster of ", cluster_.blocks(), " blocks");
  return (rank + 1) << rank_shift | address % (1U << rank_shift);
}

SharedLocation Memory::locate(SharedAddress address, u32 bytes, u32 alignment, bool remote, const char* what) {
  const u32 this_block = cluster_.current().block, tag = address >> rank_shift;
  const bool mapped = tag >= 1 && tag <= cluster_.blocks();
  const SharedLocation location =
      mapped ? SharedLocation{tag - 1, address % (1U << rank_shift)} : SharedLocation{this_block, address};
  if (location.block != this_block && !remote)
    cluster_.fail("gives ", what, " an address in another block, which it cannot reach");
  check_shared(location, bytes, what);
  if (location.address % alignment != 0)
    cluster_.fail("makes a misaligned access: ", what, " needs a multiple of ", alignment, ", but has shared offset ",
                  location.address - shared_base);
  return location;
}

void Memory::check_shared(SharedLocation location, u32 bytes, const char* what) {
  if (!Range{shared_base, shared_bytes_}.holds(location.address, bytes) &&
      variable_at(location.address, bytes) == nullptr) {
    for (const Variable& variable : variables_)
      if (Range{variable.address, variable.host->bytes}.distance(location.address) < 256)
        cluster_.fail("uses ", what, " outside any allocation: ", bytes, " bytes at offset ",
                      i64(location.address) - variable.address, " of a __shared__ variable of ", variable.host->bytes,
                      " bytes");
    cluster_.fail("uses ", what, " outside any allocation: ", bytes, " bytes at offset ",
                  i64(location.address) - shared_base, " of a shared memory of ", shared_bytes_, " bytes");
  }
  if (cluster_.live_threads(location.block) == 0)
    cluster_.fail("aims ", what, " at ", cluster_.block_name(location.block),
                  ", which has exited; a block must stay until its peers have finished with its shared memory");
}

void Memory::access_shared(SharedAddress address, void* value, u32 bytes, Access access, bool remote) {
  const char* what = access == Access::read ? "a shared load" : "a shared store";
  if (remote) cluster_.require_hopper("a remote access");
  const SharedLocation location = locate(address, bytes, lesser(bytes & -bytes, 16U), remote, what);
  touch(location, bytes, access, what);
  if (access == Access::read)
    std::memcpy(value, data(location), bytes);
  else
    std::memcpy(data(location), value, bytes);
}

Memory::Chunk& Memory::check_hazards(SharedLocation location, u32 bytes, Access access, const char* what) {
  Chunk& state = chunk(location);
  if ((state.arriving_bytes & byte_mask(location, bytes)) != 0)
    cluster_.fail(verb(access), "shared offset ", location.address - shared_base, " through ", what, " while ",
                  state.writing, " from ", cluster_.name(state.writer),
                  " is still writing it; a wait is missing, or waits for the wrong thing");
  if (access == Access::write && state.readers != 0)
    cluster_.fail("overwrites shared offset ", location.address - shared_base, " through ", what, " while ",
                  state.reading, " from ", cluster_.name(state.reader),
                  " is still reading it; the buffer was reused too early");
  if (access == Access::write) state.mbarrier_bytes &= ~byte_mask(location, bytes);
  return state;
}

void Memory::touch(SharedLocation location, u32 bytes, Access access, const char* what) {
  watch_for_spin(location.address);
  for (u32 done = 0, chunk_bytes = 0; done < bytes; done += chunk_bytes) {
    chunk_bytes = lesser(bytes - done, 16 - (location.address + done) % 16);
    check_hazards(location + done, chunk_bytes, access, what);
    if (access == Access::write) mark_unfenced(location + done);
  }
}

void Memory::mark_unfenced(SharedLocation location) {
  Chunk& state = chunk(location);
  state.unfenced_since = ++clock_;
  state.writer = cluster_.current().id;
  state.swizzle = arch::Swizzle::none;
}

void Memory::fence_async_shared() {
  cluster_.require_hopper("fence.proxy.async");
  threads_[cluster_.current().id].fenced_at = ++clock_;
}

void Memory::begin_write(SharedLocation location, u32 bytes, const char* what, arch::Swizzle swizzle) {
  check_shared(location, bytes, what);
  Chunk& state = check_hazards(location, bytes, Access::write, what);
  state.arriving_bytes |= byte_mask(location, bytes);
  state.writing = what;
  state.writer = cluster_.current().id;
  state.unfenced_since = 0;
  state.swizzle = swizzle;
}

void Memory::end_write(SharedLocation location, const void* from, u32 bytes) {
  chunk(location).arriving_bytes &= ~byte_mask(location, bytes);
  std::memcpy(data(location), from, bytes);
}

void Memory::begin_read(SharedLocation location, const char* what, arch::Swizzle swizzle) {
  check_shared(location, 16, what);
  Chunk& state = check_hazards(location, 16, Access::read, what);
  const u32 reader = cluster_.current().id;
  // Either the writer fences before it signals, or the reader fences after.
  if (state.unfenced_since > greater(threads_[state.writer].fenced_at, threads_[reader].fenced_at))
    cluster_.fail("reads shared offset ", location.address - shared_base, " through ", what, ", but ",
                  cluster_.name(state.writer), " wrote it and no fence_async_shared has followed");
  if (state.swizzle != arch::Swizzle::none && state.swizzle != swizzle)
    cluster_.fail("reads shared offset ", location.address - shared_base, " through ", what,
                  " with the wrong swizzle: ", state.writing, " wrote it with the ", int(state.swizzle), "-byte one");
  ++state.readers;
  state.reading = what;
  state.reader = reader;
}

}  // namespace estoc::detail::emulated

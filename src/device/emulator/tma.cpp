#include "device/emulator/tma.hpp"

#include <atomic>
#include <cstddef>
#include <cstring>

#include <estoc/arch/emulated/host.hpp>
#include <estoc/arch/tensor_map.hpp>

namespace estoc::detail::emulated {
namespace {

// An emulated TensorMap holds its TensorMapSpec, with this signature in the padding at the end.
constexpr u32 signature = 0x636f7473;
constexpr std::size_t signature_offset = sizeof(arch::TensorMap) - sizeof signature;
static_assert(sizeof(arch::TensorMapSpec) <= sizeof(arch::TensorMap) &&
              offsetof(arch::TensorMapSpec, im2col) + sizeof(arch::Im2colWalk) <= signature_offset);

i64 last_position(const arch::TensorMapSpec& spec, int axis) {
  return i64(spec.extents[axis + 1]) - 1 + spec.im2col.upper[axis];
}

// The global offset of one pixel of an im2col load, or -1 if it lies outside the tensor.
i64 pixel_offset(const arch::TensorMapSpec& spec, Box box, u32 pixel) {
  i64 offset = 0, carry = pixel;
  for (int i = 1; i < spec.rank; ++i) {
    i64 index = box.coordinates[i] + carry;
    if (i + 1 < spec.rank) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): a corner is a signed number
      const i64 lower = spec.im2col.lower[i - 1], stride = spec.im2col.stride[i - 1];
      const i64 positions = (last_position(spec, i - 1) - lower) / stride + 1;
      const i64 position = (box.coordinates[i] - lower) / stride + carry;
      index = lower + position % positions * stride + box.offsets[i - 1];
      carry = position / positions;
    }
    if (index < 0 || index >= i64(spec.extents[i])) return -1;
    offset += index * i64(spec.byte_strides[i - 1]);
  }
  return offset;
}

// The global offset of one row of a box, or -1 if the row lies outside the tensor.
i64 row_offset(const arch::TensorMapSpec& spec, const int* corner, u32 row) {
  i64 offset = 0;
  for (int i = 1; i < spec.rank; row /= spec.box[i++]) {
    const i64 index = i64(corner[i]) + row % spec.box[i];
    if (index < 0 || index >= i64(spec.extents[i])) return -1;
    offset += index * i64(spec.byte_strides[i - 1]);
  }
  return offset;
}

}  // namespace

arch::TensorMap encode(const arch::TensorMapSpec& spec) {
  check_tensor_map(spec);
  arch::TensorMap map{};
  std::memcpy(map.opaque, &spec, sizeof spec);
  std::memcpy(reinterpret_cast<char*>(map.opaque) + signature_offset, &signature, sizeof signature);
  return map;
}

void Tma::check_im2col(const arch::TensorMapSpec& spec, Box box) const {
  const int axes = spec.rank - 2, max_offset = arch::Im2colWalk::max_offset(axes);
  for (int axis = 0; axis < axes; ++axis) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse)
    const int start = box.coordinates[axis + 1], lower = spec.im2col.lower[axis], offset = box.offsets[axis];
    if (start < lower || start > last_position(spec, axis) || (start - lower) % spec.im2col.stride[axis] != 0)
      cluster_.fail("starts an im2col load at ", start, ", which is no position of its walk");
    if (offset < 0 || offset > max_offset)
      cluster_.fail("gives an im2col load the offset ", offset, "; outside 0 to ", max_offset,
                    " the GPU loads wrong pixels");
  }
}

// Checks a box and lists its chunks.
arch::TensorMapSpec Tma::split_box(Box box, SharedAddress tile, Access access, const char* what,
                                   std::vector<BoxChunk>& chunks) {
  cluster_.require_hopper("TMA");
  arch::TensorMapSpec spec;
  std::memcpy(static_cast<void*>(&spec), box.map, sizeof spec);
  if (std::memcmp(reinterpret_cast<const char*>(box.map) + signature_offset, &signature, sizeof signature) != 0)
    cluster_.fail("gives ", what, " a tensor map that make_tensor_map did not make");
  if (spec.is_im2col() != (box.offsets != nullptr))
    cluster_.fail("gives ", what, " the wrong kind of map; im2col maps are for tma_load_im2col alone");
  if (box.rank != spec.rank)
    cluster_.fail("gives ", what, ' ', box.rank, " coordinates for a tensor map of rank ", spec.rank);
  if (spec.is_im2col()) check_im2col(spec, box);
  const i64 first_byte = i64(box.coordinates[0]) * spec.element_bytes,
            extent_bytes = i64(spec.extents[0]) * spec.element_bytes;
  if (first_byte % 16 != 0)
    cluster_.fail("makes a misaligned access: ", what, " starts at byte ", first_byte,
                  " of a row, which is not a multiple of 16");
  if (access == Access::write && *std::min_element(box.coordinates, box.coordinates + box.rank) < 0)
    cluster_.fail("gives ", what, " a negative coordinate, which only loads take");

  u32 rows = 1;
  for (int i = 1; i < (spec.is_im2col() ? 2 : spec.rank); ++i) rows *= spec.box[i];
  // A row narrower than its swizzle still takes the swizzle's whole width.
  const u32 row_bytes = spec.box[0] * spec.element_bytes, pitch = greater(row_bytes, u32(spec.swizzle));
  const SharedAddress start = memory_.locate(tile, (rows - 1) * pitch + row_bytes, 128, false, what).address;
  chunks.clear();
  for (u32 row = 0; row < rows; ++row) {
    const i64 offset = spec.is_im2col() ? pixel_offset(spec, box, row) : row_offset(spec, box.coordinates, row);
    for (u32 in_row = 0; in_row < row_bytes; in_row += 16) {
      const i64 byte = first_byte + in_row;
      u32 valid = offset < 0 || byte < 0 ? 0 : u32(std::clamp<i64>(extent_bytes - byte, 0, 16));
      if (access == Access::write) valid = round_up(valid, 16U);  // as the GPU does
      char* global = valid != 0 ? const_cast<char*>(static_cast<const char*>(spec.data)) + offset + byte : nullptr;
      if (valid != 0) memory_.check_global(global, valid, 16, access, what);
      chunks.push_back({arch::swizzled(start + row * pitch + in_row, spec.swizzle), valid, global, spec.round_to_tf32});
    }
  }
  return spec;
}

void Tma::load(SharedAddress to, Box box, SharedAddress barrier, bool multicast, u32 blocks) {
  const char* what = "a TMA load";
  const arch::Swizzle swizzle = split_box(box, to, Access::read, what, chunks_).swizzle;
  const SharedAddress counter = memory_.locate(barrier, 8, 8, false, what).address;
  if (!multicast) blocks = 1U << cluster_.current().block;
  if (blocks == 0 || blocks >> cluster_.blocks() != 0)
    cluster_.fail("multicasts with mask ", blocks, " in a cluster of ", cluster_.blocks(), " blocks");
  for (u32 block = 0; block < cluster_.blocks(); ++block) {
    if ((blocks >> block & 1) == 0) continue;
    for (const BoxChunk& chunk : chunks_) memory_.begin_write({block, chunk.shared}, 16, what, swizzle);
    Mbarrier& destination = mbarriers_.find({block, counter});
    pending_loads_.push_back({cluster_.current().id, block, &destination, chunks_, {}});
  }
}

void Tma::store_remote(SharedAddress to, const float* values, SharedAddress barrier) {
  const char* what = "st.async";
  cluster_.require_hopper(what);
  const SharedLocation location = memory_.locate(to, 16, 16, true, what),
                       counter = memory_.locate(barrier, 8, 8, true, what);
  if (location.block != counter.block) cluster_.fail("gives st.async a barrier in another block than its destination");
  memory_.begin_write(location, 16, what);
  Mbarrier& destination = mbarriers_.find(counter);
  pending_loads_.push_back({cluster_.current().id,
                            location.block,
                            &destination,
                            {{location.address, 16, nullptr}},
                            {values[0], values[1], values[2], values[3]}});
}

bool Tma::make_progress() {
  std::vector<std::size_t> awaited;
  for (std::size_t i = 0; i < pending_loads_.size(); ++i)
    if (!pending_loads_[i].barrier->waiters.empty()) awaited.push_back(i);
  if (awaited.empty()) return false;
  const auto pending = pending_loads_.begin() + i64(awaited[cluster_.choose(awaited.size())]);
  for (const BoxChunk& chunk : pending->chunks) {
    u32 value[4] = {};
    std::memcpy(value, chunk.global != nullptr ? static_cast<void*>(chunk.global) : pending->immediate,
                chunk.valid_bytes);
    if (chunk.round_to_tf32)
      for (u32& word : value)  // the GPU gives one canonical NaN
        word = (word & 0x7fffffff) > 0x7f800000 ? 0x7fffe000 : tf32(reinterpret_bits<float>(word)).bits;
    memory_.end_write({pending->block, chunk.shared}, value, 16);
  }
  mbarriers_.complete_bytes(*pending->barrier, 16 * pending->chunks.size());
  pending_loads_.erase(pending);
  return true;
}

void Tma::store(Box box, SharedAddress from, bool adds) {
  const char* what = "a TMA store";
  const Thread& thread = cluster_.current();
  const arch::TensorMapSpec spec = split_box(box, from, Access::write, what, chunks_);
  if (adds && !spec.adds_floats) cluster_.fail("gives tma_reduce_add a tensor map without adds_floats");
  for (const BoxChunk& chunk : chunks_) memory_.begin_read({thread.block, chunk.shared}, what, spec.swizzle);
  stores_[thread.id].add({thread.block, chunks_, {}, adds});
}

void Tma::read_shared(Store& store) {
  if (!store.data.empty()) return;
  for (const BoxChunk& chunk : store.chunks) {
    const u8* bytes = memory_.data({store.block, chunk.shared});
    store.data.insert(store.data.end(), bytes, bytes + 16);
    memory_.end_read({store.block, chunk.shared});
  }
}

void Tma::write_global(Store& store) {
  read_shared(store);
  for (std::size_t i = 0; i < store.chunks.size(); ++i) {
    const BoxChunk& chunk = store.chunks[i];
    if (chunk.valid_bytes == 0) continue;
    if (store.adds) {
      float values[4];
      std::memcpy(values, &store.data[16 * i], sizeof values);
      for (int v = 0; v < 4; ++v) std::atomic_ref(reinterpret_cast<float*>(chunk.global)[v]) += values[v];
    } else {
      std::memcpy(chunk.global, &store.data[16 * i], chunk.valid_bytes);
    }
  }
}

void Tma::wait(int pending, StoreWait until) {
  auto& stores = stores_[cluster_.current().id];
  if (until == StoreWait::read)
    stores.visit_due(pending, [&](Store& store) { read_shared(store); });
  else
    stores.retire(pending, [&](Store& store) { write_global(store); });
}

void Tma::block_exited(const Thread& last) {
  for (const PendingLoad& pending : pending_loads_)
    if (pending.block == last.block)
      cluster_.blame(last.id, "is the last of its block to exit while a copy from ", cluster_.name(pending.issuer),
                     " is still to signal it; wait on the mbarrier at shared offset ", pending.barrier->offset,
                     " first");
  for (u32 id = last.id - last.index; id < last.id - last.index + cluster_.block_threads(); ++id) {
    stores_[id].commit();
    stores_[id].retire(0, [&](Store& store) {
      if (store.data.empty())
        cluster_.blame(id,
                       "started a TMA store that is still reading shared memory when the block exits; end with "
                       "tma_store_wait_read<0>");
      write_global(store);
    });
  }
}

}  // namespace estoc::detail::emulated

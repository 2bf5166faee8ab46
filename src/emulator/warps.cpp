#include "emulator/warps.hpp"

#include <bit>
#include <cstring>

namespace estoc::detail::emulated {

using arch::warp_size;

Warps::Warps(Cluster& cluster, Memory& memory)
    : cluster_(cluster),
      memory_(memory),
      per_block_(ceil_div<u32>(cluster.block_threads(), warp_size)),
      warps_(std::size_t{per_block_} * cluster.blocks()) {
  if (const u32 lanes = cluster.block_threads() % warp_size; lanes != 0)
    for (u32 block = 1; block <= cluster.blocks(); ++block) warps_[block * per_block_ - 1].gone = ~0U << lanes;
}

std::string Warps::Warp::describe(u32 /*detail*/) const {
  return text("lane ", std::countr_one(arrived | gone), " of the warp to reach ", instruction);
}

void Warps::thread_exited(const Thread& thread) {
  Warp& warp = warp_of(thread);
  warp.gone |= 1U << thread.index % warp_size;
  if ((warp.arrived | warp.gone) == ~0U) cluster_.wake_all(warp);
}

// Calls run(lane_operands) once for the warp, when every lane that has not exited is here.
template <class Operands, class Run> void Warps::together(const char* instruction, Operands& own, Run run) {
  const u32 lane = cluster_.current().index % warp_size;
  Warp& warp = warp_of(cluster_.current());
  if (warp.arrived != 0 && warp.instruction != instruction && std::strcmp(warp.instruction, instruction) != 0)
    cluster_.fail("reaches ", instruction, " while other lanes of its warp wait at ", warp.instruction,
                  "; a warp must run these together");
  warp.instruction = instruction;
  warp.operands[lane] = &own;
  warp.arrived |= 1U << lane;
  for (const u32 generation = warp.generation; warp.generation == generation;) {
    if ((warp.arrived | warp.gone) != ~0U) {
      cluster_.suspend(warp);
      continue;
    }
    run([&](u32 other) -> Operands* {
      return (warp.gone >> other & 1) != 0 ? nullptr : static_cast<Operands*>(warp.operands[other]);
    });
    warp.arrived = 0;
    ++warp.generation;
    cluster_.wake_all(warp);
  }
}

void Warps::sync(const char* instruction) {
  int nothing = 0;
  together(instruction, nothing, [](auto /*lanes*/) {});
}

u32 Warps::shuffle(Shuffle mode, u32 value, u32 operand) {
  const u32 lane = cluster_.current().index % warp_size, step = operand % warp_size;
  const u32 source = mode == Shuffle::index       ? step
                     : mode == Shuffle::butterfly ? lane ^ step
                     : mode == Shuffle::up        ? lane - step
                                                  : lane + step;
  struct Operands {
    u32 value, source, result;
  } own{value, source < warp_size ? source : lane, 0};
  together("a shuffle", own, [](auto lanes) {
    for (u32 i = 0; i < warp_size; ++i)
      if (Operands* to = lanes(i)) to->result = lanes(to->source) != nullptr ? lanes(to->source)->value : ~0U;
  });
  return own.result;
}

void Warps::move_matrices(Access access, SharedAddress row, u32* registers, int count, bool transpose) {
  const char* what = access == Access::read ? "ldmatrix" : "stmatrix";
  const bool gives_row = cluster_.current().index % warp_size < u32(8 * count);
  struct Operands {
    SharedPlace row;
    u32* registers;
  } own{gives_row ? memory_.locate(row, 16, 16, false, what) : SharedPlace{}, registers};
  together(what, own, [&](auto lanes) {
    if (warp_of(cluster_.current()).gone != 0)
      cluster_.fail("runs ", what, " in a warp that lacks some of its 32 lanes");
    for (int line = 0; line < 8 * count; ++line) {
      const SharedPlace place = lanes(line)->row;
      if (access == Access::read) memory_.touch(place, 16, access, what);
      for (int element = 0; element < 8; ++element) {
        const int i = transpose ? element : line % 8, j = transpose ? line % 8 : element;
        void* in_register = reinterpret_cast<u16*>(lanes(4 * i + j / 2)->registers + line / 8) + j % 2;
        void* in_memory = memory_.data(place + 2 * element);
        std::memcpy(access == Access::read ? in_register : in_memory, access == Access::read ? in_memory : in_register,
                    2);
      }
    }
  });
  // Each lane answers for the row that it addressed, so that its own fence covers it.
  if (gives_row && access == Access::write) memory_.touch(own.row, 16, access, what);
}

void Warps::mma(DType type, float* d, const u32* a, const u32* b) {
  struct Operands {
    float* d;
    const u32 *a, *b;
  } own{d, a, b};
  together("mma.sync", own, [&](auto lanes) {
    if (warp_of(cluster_.current()).gone != 0) cluster_.fail("runs mma.sync in a warp that lacks some of its 32 lanes");
    float left[16][16], right[16][8], sums[16][8] = {};
    for (u32 lane = 0; lane < warp_size; ++lane)
      for (u32 half = 0; half < 2; ++half) {
        const u32 k = lane % 4 * 2 + half;
        for (u32 i = 0; i < 4; ++i)
          left[lane / 4 + i % 2 * 8][k + i / 2 * 8] = decode(type, lanes(lane)->a[i] >> 16 * half);
        for (u32 i = 0; i < 2; ++i) right[k + i * 8][lane / 4] = decode(type, lanes(lane)->b[i] >> 16 * half);
      }
    for (int row = 0; row < 16; ++row)
      for (int k = 0; k < 16; ++k)
        for (int column = 0; column < 8; ++column) sums[row][column] += left[row][k] * right[k][column];
    for (u32 lane = 0; lane < warp_size; ++lane)
      for (u32 i = 0; i < 4; ++i) lanes(lane)->d[i] += sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  });
}

}  // namespace estoc::detail::emulated

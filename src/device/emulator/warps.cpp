#include "device/emulator/warps.hpp"

#include <bit>
#include <cstring>

#include "device/emulator/mma.hpp"

namespace estoc::detail::emulated {

Warps::Warps(Cluster& cluster, Memory& memory)
    : cluster_(cluster),
      memory_(memory),
      per_block_(ceil_div<u32>(cluster.block_threads(), cluster.lanes())),
      warps_(std::size_t{per_block_} * cluster.blocks()) {
  for (u32 i = 0; i < warps_.size(); ++i) {
    const u32 lanes = lesser(cluster.lanes(), cluster.block_threads() - i % per_block_ * cluster.lanes());
    warps_[i].exited = ~1ULL << (lanes - 1);
  }
}

std::string Warps::Warp::describe(u32 /*detail*/) const {
  return text("lane ", std::countr_one(arrived | exited), " of the warp to reach ", instruction);
}

void Warps::thread_exited(const Thread& thread) {
  Warp& warp = warp_of(thread);
  warp.exited |= 1ULL << cluster_.lane_of(thread);
  if ((warp.arrived | warp.exited) == ~0ULL) cluster_.wake_all(warp);
}

void Warps::require_all_lanes(const char* instruction) {
  if (u32(std::countr_zero(warp_of(cluster_.current()).exited)) != cluster_.lanes())
    cluster_.fail("runs ", instruction, " in a warp that lacks some of its ", cluster_.lanes(), " lanes");
}

// Calls run(lane_operands) once for the warp, when every lane that has not exited is here.
template <class Operands, class Run> void Warps::run_collective(const char* instruction, Operands& operands, Run run) {
  const u32 lane = cluster_.lane_of(cluster_.current());
  Warp& warp = warp_of(cluster_.current());
  if (warp.arrived != 0 && warp.instruction != instruction && std::strcmp(warp.instruction, instruction) != 0)
    cluster_.fail("reaches ", instruction, " while other lanes of its warp wait at ", warp.instruction,
                  "; a warp must run these together");
  warp.instruction = instruction;
  warp.operands[lane] = &operands;
  warp.arrived |= 1ULL << lane;
  for (const u32 generation = warp.generation; warp.generation == generation;) {
    if ((warp.arrived | warp.exited) != ~0ULL) {
      cluster_.suspend(warp);
      continue;
    }
    run([&](u32 other) -> Operands* {
      return (warp.exited >> other & 1) != 0 ? nullptr : static_cast<Operands*>(warp.operands[other]);
    });
    warp.arrived = 0;
    ++warp.generation;
    cluster_.wake_all(warp);
  }
}

void Warps::sync(const char* instruction) {
  int nothing = 0;
  run_collective(instruction, nothing, [](auto /*lanes*/) {});
}

u32 Warps::shuffle(Shuffle mode, u32 value, u32 operand) {
  const u32 size = cluster_.lanes(), lane = cluster_.lane_of(cluster_.current()), step = operand % size;
  const u32 source = mode == Shuffle::index       ? step
                     : mode == Shuffle::butterfly ? lane ^ step
                     : mode == Shuffle::up        ? lane - step
                                                  : lane + step;
  struct Operands {
    u32 value, source, result;
  } operands{value, source < size ? source : lane, 0};
  run_collective("a shuffle", operands, [size](auto lanes) {
    for (u32 i = 0; i < size; ++i)
      if (Operands* to = lanes(i)) to->result = lanes(to->source) != nullptr ? lanes(to->source)->value : ~0U;
  });
  return operands.result;
}

bool Warps::any_lane(bool condition) {
  run_collective("a vote", condition, [size = cluster_.lanes()](auto lanes) {
    bool any = false;
    for (u32 i = 0; i < size; ++i) any |= lanes(i) != nullptr && *lanes(i);
    for (u32 i = 0; i < size; ++i)
      if (bool* result = lanes(i)) *result = any;
  });
  return condition;
}

void Warps::move_matrices(Access access, SharedAddress row, u32* registers, int count, bool transpose) {
  const char* what = access == Access::read ? "ldmatrix" : "stmatrix";
  cluster_.require_nvidia(what);
  const bool gives_row = cluster_.lane_of(cluster_.current()) < u32(8 * count);
  struct Operands {
    SharedLocation row;
    u32* registers;
  } operands{gives_row ? memory_.locate(row, 16, 16, false, what) : SharedLocation{}, registers};
  run_collective(what, operands, [&](auto lanes) {
    require_all_lanes(what);
    for (int row_index = 0; row_index < 8 * count; ++row_index) {
      const SharedLocation location = lanes(row_index)->row;
      if (access == Access::read) memory_.touch(location, 16, access, what);
      for (int element = 0; element < 8; ++element) {
        const int i = transpose ? element : row_index % 8, j = transpose ? row_index % 8 : element;
        void* in_register = reinterpret_cast<u16*>(lanes(4 * i + j / 2)->registers + row_index / 8) + j % 2;
        void* in_memory = memory_.data(location + 2 * element);
        std::memcpy(access == Access::read ? in_register : in_memory, access == Access::read ? in_memory : in_register,
                    2);
      }
    }
  });
  // Each lane counts as the writer of the row that it addressed, so that its own fence covers it.
  if (gives_row && access == Access::write) memory_.touch(operands.row, 16, access, what);
}

void Warps::mma(arch::MmaSpec spec, void* d, const void* a, const void* b) {
  const char* what = cluster_.is_amd() ? "MFMA" : "mma.sync";
  struct Operands {
    const arch::MmaSpec& spec;
    MmaRegisters registers;
  } operands{spec, {d, a, b}};
  run_collective(what, operands, [&](auto lanes) {
    cluster_.require(arch::has_mma(cluster_.launch().target, spec), MmaName{spec});
    require_all_lanes(what);
    MmaRegisters registers[max_lanes];
    for (u32 lane = 0; lane < cluster_.lanes(); ++lane) {
      if (lanes(lane)->spec != spec)
        cluster_.fail("runs another form of ", what, " than lane ", lane,
                      " of its warp; a warp must run these together");
      registers[lane] = lanes(lane)->registers;
    }
    multiply_in_warp(spec, {registers, cluster_.lanes()});
  });
}

}  // namespace estoc::detail::emulated

#include "device/emulator/wgmma.hpp"

#include <algorithm>
#include <cstring>

#include "device/emulator/elements.hpp"

namespace estoc::detail::emulated {
namespace {

using arch::warpgroup_size;

constexpr int rows = 64, lanes = 32;

arch::Swizzle swizzle_of(u64 descriptor) {
  constexpr arch::Swizzle modes[] = {arch::Swizzle::none, arch::Swizzle::bytes128, arch::Swizzle::bytes64,
                                     arch::Swizzle::bytes32};
  return modes[descriptor >> 62];
}

}  // namespace

Wgmma::Wgmma(Cluster& cluster, Memory& memory, Warps& warps)
    : cluster_(cluster),
      memory_(memory),
      warps_(warps),
      warpgroups_(std::size_t{cluster.blocks()} * ceil_div<u32>(cluster.block_threads(), warpgroup_size)),
      threads_(cluster.all_threads()) {}

std::string Wgmma::Warpgroup::describe(u32 /*detail*/) const {
  return "all 128 threads of the warpgroup to issue a wgmma";
}

Wgmma::Warpgroup& Wgmma::current_warpgroup() {
  const Thread& thread = cluster_.current();
  return warpgroups_[thread.block * (warpgroups_.size() / cluster_.blocks()) + thread.index / warpgroup_size];
}

Wgmma::SharedOperand Wgmma::a_of(const WgmmaOperands& operands) {
  return {operands.a_type, operands.a_descriptor, operands.a_major, rows, 32};
}
Wgmma::SharedOperand Wgmma::b_of(const WgmmaOperands& operands) {
  return {operands.b_type, operands.b_descriptor, operands.b_major, operands.columns, operands.is_sparse ? 64 : 32};
}

// Calls visit(location, mn, k) for each 16 bytes of an operand. They run along K or along MN, as `major` says.
// k counts pairs of bytes, whatever the type.
template <class Visit> void Wgmma::for_chunks(const SharedOperand& operand, Visit visit) {
  const auto [type, descriptor, major, extent, k_bytes] = operand;
  const auto field = [&](int shift) { return u32(operand.descriptor >> shift & 0x3fff) * 16; };
  const u32 start = field(0), leading = field(16), stride = field(32), block = cluster_.current().block;
  const arch::Swizzle swizzle = swizzle_of(descriptor);
  const u32 width = u32(swizzle);
  const bool plain = swizzle == arch::Swizzle::none;
  for (u32 mn = 0; mn < u32(extent); mn += major == arch::Major::k ? 1 : 8)
    for (u32 k = 0; k < u32(k_bytes) / 2; k += major == arch::Major::k ? 8 : 1) {
      const u32 offset = major == arch::Major::k ? mn / 8 * stride + mn % 8 * width + k / 8 * (plain ? leading : 16)
                                                 : 2 * mn / width * (plain ? stride : leading) + 2 * mn % width +
                                                       k / 8 * (plain ? leading : stride) + k % 8 * width;
      visit(SharedLocation{block, arch::swizzled(start + offset, swizzle)}, mn, k);
    }
}

void Wgmma::fence() {
  cluster_.require_hopper("wgmma");
  warps_.sync("wgmma_fence");
  threads_[cluster_.current().id].fenced = true;
}

void Wgmma::multiply(WgmmaOperands operands, void* accumulators, const void* a_registers) {
  auto* registers = static_cast<float*>(accumulators);
  ThreadState& thread = threads_[cluster_.current().id];
  if (!thread.fenced) cluster_.fail("issues its first wgmma with no wgmma_fence before it");
  if (((operands.a_descriptor | operands.b_descriptor) >> 49 & 7) != 0)
    cluster_.fail("gives wgmma a descriptor with a base offset, which the emulator does not model");
  Warpgroup& group = current_warpgroup();
  if (thread.issued - group.dropped == group.instructions.size()) {
    const auto reserve = [&](const SharedOperand& operand) {
      for_chunks(operand, [&](SharedLocation location, u32, u32) {
        memory_.begin_read(location, "a wgmma", swizzle_of(operand.descriptor));
      });
    };
    if (!operands.a_in_registers) reserve(a_of(operands));
    reserve(b_of(operands));
    group.instructions.push_back({operands});
  }
  Instruction& instruction = group.instructions[thread.issued - group.dropped];
  if (instruction.operands != operands)
    cluster_.fail("issues a wgmma whose shape or descriptors differ from the rest of its warpgroup's");
  ThreadPart part{thread.issued++, registers, a_registers, operands.is_sparse ? 4U : 16U};
  if (a_registers != nullptr) std::memcpy(part.a_bytes.data(), a_registers, part.a_size);
  if (operands.is_sparse) read_metadata(instruction, *static_cast<const u32*>(a_registers));
  if (operands.a_in_registers) {
    const std::size_t index = cluster_.current().index % warpgroup_size, lane = index % lanes;
    const std::size_t run = 4 / size_of(operands.a_type);  // of K, in one register
    float fragment[16];
    decode(operands.a_type, part.a_bytes.data(), int(4 * run), fragment);
    instruction.a.resize(8 * run * rows);
    for (std::size_t i = 0; i < 4 * run; ++i) {
      const std::size_t word = i / run, k = (lane % 4 + word / 2 * 4) * run + i % run;
      instruction.a[k * rows + index / lanes * 16 + lane / 4 + word % 2 * 8] = fragment[i];
    }
  }
  hold(registers, operands.columns / 2);
  thread.thread_parts.add(part);
  if (++instruction.issued == warpgroup_size) cluster_.wake_all(group);
}

void Wgmma::read_metadata(Instruction& instruction, u32 metadata) {
  const u32 index = cluster_.current().index % warpgroup_size, lane = index % lanes;
  const bool is_wide = size_of(instruction.operands.a_type) == 2;
  if (is_wide && lane % 4 >= 2) return;
  instruction.places.resize(std::size_t{rows} * 32);
  for (u32 i = 0; i < 8; ++i, metadata >>= 4) {
    const u32 row = index / lanes * 16 + lane / 4 + 8 * (is_wide ? i / 4 : lane % 2);
    const u32 group = is_wide ? lane % 2 * 4 + i % 4 : lane / 2 % 2 * 8 + i;
    const u32 first = metadata % 4, second = metadata / 4 % 4;
    if (first >= second) cluster_.fail("gives a sparse wgmma metadata whose two places in a group do not ascend");
    instruction.places[2 * group * rows + row] = u8(4 * group + first);
    instruction.places[(2 * group + 1) * rows + row] = u8(4 * group + second);
  }
}

void Wgmma::hold(float* registers, int count) {
  auto& held = threads_[cluster_.current().id].accumulators;
  for (Accumulators& other : held) {
    if (other.registers == registers && other.values.size() == std::size_t(count)) {
      ++other.in_flight;
      return;
    }
    if (other.registers < registers + count && registers < other.registers + other.values.size())
      cluster_.fail("issues a wgmma into part of the accumulators of one still in flight");
  }
  held.push_back({registers, {registers, registers + count}, 1});
  std::memset(registers, poison, count * sizeof(float));
  memory_.busy_registers(cluster_.current())
      .push_back({reinterpret_cast<std::uintptr_t>(registers), count * sizeof(float)});
}

void Wgmma::read_operand(const SharedOperand& operand, float* by_k) {
  const int count = 16 / size_of(operand.type), extent = operand.extent,
            step = operand.major == arch::Major::k ? extent : 1;
  for_chunks(operand, [&](SharedLocation location, u32 mn, u32 k) {
    float values[16];
    decode(operand.type, memory_.data(location), count, values);
    for (int i = 0; i < count; ++i) by_k[k * count / 8 * extent + mn + i * step] = values[i];
    memory_.end_read(location);
  });
}

// Floats serve integers too: one instruction's sum stays below 2^24.
void Wgmma::compute(Instruction& instruction) {
  const WgmmaOperands& operands = instruction.operands;
  const i64 columns = operands.columns, k_extent = 32 / size_of(operands.a_type);
  instruction.values.resize(rows * columns + k_extent * (rows + 2 * columns));
  float* const a = &instruction.values[rows * columns];
  float* const b = a + k_extent * rows;
  if (operands.a_in_registers)
    std::ranges::copy(instruction.a, a);
  else
    read_operand(a_of(operands), a);
  read_operand(b_of(operands), b);
  if (operands.is_sparse) {
    for (i64 i = 0; i < k_extent * rows; ++i)
      for (i64 column = 0; column < columns; ++column)
        instruction.values[i % rows * columns + column] += a[i] * b[instruction.places[i] * columns + column];
    return;
  }
  using Vector = float __attribute__((vector_size(16), aligned(4), may_alias));
  for (i64 row = 0; row < rows; row += 4)
    for (i64 column = 0; column < columns; column += 8) {
      Vector acc[4][2] = {};
      for (i64 k = 0; k < k_extent; ++k) {
        const auto* b_row = reinterpret_cast<const Vector*>(b + k * columns + column);
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) acc[i / 2][i % 2] += a[k * rows + row + i / 2] * b_row[i % 2];
      }
      for (int i = 0; i < 4; ++i) std::memcpy(&instruction.values[(row + i) * columns + column], acc[i], sizeof acc[i]);
    }
}

void Wgmma::retire(const ThreadPart& thread_part) {
  Warpgroup& group = current_warpgroup();
  while (group.instructions[thread_part.instruction - group.dropped].issued < warpgroup_size) cluster_.suspend(group);
  Instruction& instruction = group.instructions[thread_part.instruction - group.dropped];
  if (instruction.values.empty()) compute(instruction);
  if (thread_part.a_registers != nullptr &&
      std::memcmp(thread_part.a_registers, thread_part.a_bytes.data(), thread_part.a_size) != 0)
    cluster_.fail("wrote a fragment of A that a wgmma was still reading; wgmma_wait must come first");

  auto& held = threads_[cluster_.current().id].accumulators;
  const auto acc = std::ranges::find(held, thread_part.registers, &Accumulators::registers);
  const std::size_t index = cluster_.current().index % warpgroup_size, lane = index % lanes;
  const std::size_t columns = instruction.operands.columns;
  const float* result = &instruction.values[(index / lanes * 16 + lane / 4) * columns + lane % 4 * 2];
  const bool integers = is_integer(instruction.operands.a_type);
  if (!instruction.operands.accumulate) std::ranges::fill(acc->values, 0.0F);
  for (std::size_t i = 0; i < columns / 2; i += 4, result += 8) {
    const float part[] = {result[0], result[1], result[8 * columns], result[8 * columns + 1]};
    float* const values = &acc->values[i];
    if (integers)
      for (std::size_t j = 0; j < 4; ++j)
        values[j] = reinterpret_bits<float>(reinterpret_bits<u32>(values[j]) + int(part[j]));
    else
      for (std::size_t j = 0; j < 4; ++j) values[j] += part[j];
  }

  if (--acc->in_flight == 0) {
    for (std::size_t i = 0; i < columns / 2; ++i)
      if (reinterpret_bits<u32>(thread_part.registers[i]) != ~0U)
        cluster_.fail("wrote an accumulator that a wgmma was still writing; wgmma_wait must come first");
    std::ranges::copy(acc->values, thread_part.registers);
    auto& busy = memory_.busy_registers(cluster_.current());
    busy.erase(busy.begin() + (acc - held.begin()));
    held.erase(acc);
  }
  if (++instruction.retired == warpgroup_size) {
    group.instructions.pop_front();
    ++group.dropped;
  }
}

void Wgmma::wait(int pending) {
  warps_.sync("wgmma_wait");
  threads_[cluster_.current().id].thread_parts.retire(pending,
                                                      [&](const ThreadPart& thread_part) { retire(thread_part); });
}

void Wgmma::thread_exited(const Thread& thread) {
  if (!threads_[thread.id].thread_parts.empty())
    cluster_.blame(thread.id,
                   "exits with a wgmma in flight; its accumulators are not ready before wgmma_commit and wgmma_wait");
}

}  // namespace estoc::detail::emulated

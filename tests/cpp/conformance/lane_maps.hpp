// Which element of a matrix each lane holds, from the vendors' own descriptions.
#pragma once

#include <cstdio>
#include <map>
#include <memory>

#include <estoc/arch/target.hpp>
#include <estoc/core/error.hpp>

namespace estoc::test {

struct Cell {
  int row, column;
};

// The PTX ISA's formulas for the fragments of mma.sync, for element i of a lane. A is m by k, and B is k by n.
inline Cell ptx_cell(const arch::MmaSpec& spec, char matrix, int lane, int i) {
  const int group = lane >> 2, in_group = lane % 4;
  if (matrix == 'D') return {i < 2 ? group : group + 8, in_group * 2 + (i & 1)};
  const int packed = std::max(32 / bits_in(spec.a), 1), word = i / packed, k = in_group * packed + i % packed;
  if (matrix == 'B') return {k + word * 4 * packed, group};
  return {word % 2 == 0 ? group : group + 8, k + word / 2 * 4 * packed};
}

// The rows of the table that AMD's Matrix Instruction Calculator prints.
inline Cell amd_cell(const arch::MmaSpec& spec, char matrix, int lane, int i) {
  using Table = std::map<std::string, std::map<int, Cell>>;
  const auto key = [](char of, int in_lane, int at) { return (of * 64 + in_lane) * 64 + at; };
  static const Table table = [&] {
    const std::string source = __FILE__, folder = source.substr(0, source.rfind('/'));
    const std::string command = "gzip -dc '" + folder + "/../../data/mfma_layouts.csv.gz' | tail -n +2";
    const std::unique_ptr<FILE, int (*)(FILE*)> rows(popen(command.c_str(), "r"), pclose);
    Table read;
    char gpu[16], name[64], of = 0;
    Cell cell{};
    for (int in_lane = 0, at = 0; std::fscanf(rows.get(), " %15[^,],%63[^,],%c,%d,%d,%d,%d", gpu, name, &of, &cell.row,
                                              &cell.column, &in_lane, &at) == 7;)
      read[std::string(gpu) + ' ' + name][key(of, in_lane, at)] = cell;
    return read;
  }();
  const bool is_gfx942 = arch::target == arch::Target::gfx942;
  const std::string input = spec.a == DType::s8                   ? "i8"
                            : spec.a == DType::tf32               ? "f32"
                            : spec.a == DType::bf16 && !is_gfx942 ? "bf16_1k"
                                                                  : name_of(spec.a);
  const std::string name =
      detail::text(is_gfx942 ? "gfx942" : "gfx90a", " v_mfma_", spec.sum == DType::s32 ? "i32" : name_of(spec.sum), '_',
                   spec.m, 'x', spec.n, 'x', spec.k, is_gfx942 ? "_" : "", input);
  if (!table.contains(name)) throw Error("AMD's table lacks " + name + ", or gzip could not read it");
  return table.at(name).at(key(matrix, lane, i));
}

inline Cell cell_of(const arch::MmaSpec& spec, char matrix, int lane, int i) {
  return arch::is_amd(arch::target) ? amd_cell(spec, matrix, lane, i) : ptx_cell(spec, matrix, lane, i);
}

}  // namespace estoc::test

// Fragments of A or B in a warp's registers, and how they are loaded from shared memory.
#pragma once

#include <estoc/tile/lane_map.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {

// `extent` rows of A, or columns of B, by `depth` of K. One MMA instruction takes `rows_together` of a lane's rows.
template <class T, int extent_, int depth_, LaneMap map, int rows_together = 1> struct Fragment {
  using Element = T;
  static constexpr int extent = extent_, depth = depth_;
  static constexpr LaneMap lane_map = map;
  static_assert(extent % map.rows.period() == 0 && depth % map.columns.period() == 0);

  // Narrow elements are packed along K, if a lane's consecutive elements fill complete registers.
  static constexpr int per_register = bits_of<T> < 32 && map.columns.run * bits_of<T> % 32 == 0 ? 32 / bits_of<T> : 1;
  using Register = detail::Conditional<(per_register > 1), u32, T>;
  static constexpr int own_rows = extent / map.rows.lanes(), own_depth = depth / map.columns.lanes();
  static constexpr int row_registers = own_depth / per_register;

  Register registers[own_rows][row_registers];

  ESTOC_DEVICE void clear() { *this = {}; }

  // For the whole warp. `first_mn` must be a multiple of the map's period, and `first_k` of `depth`. A compile-time
  // `step` advances K by step * depth as an immediate offset, which is cheaper than adding it to `first_k`.
  template <class Tile> ESTOC_DEVICE void load(const Tile& tile, u32 first_mn, u32 first_k, u32 step = 0) {
    load_for_lane(arch::lane_index(), tile, first_mn, first_k, step);
  }

  // The same in a block of several dimensions, where threadIdx.x does not give the lane.
  template <class Tile>
  ESTOC_DEVICE void load_for_lane(u32 lane, const Tile& tile, u32 first_mn, u32 first_k, u32 step = 0) {
    static_assert(bits_of<typename Tile::Element> == bits_of<T>, "the tile has another element type");
    constexpr bool k_major = Tile::major == arch::Major::k;
    if constexpr (fits_ldmatrix && Tile::piece_bytes >= 16 && (k_major || bits_of<T> == 16))
      load_with_ldmatrix(lane, tile, first_mn, first_k, step * depth);
    else if constexpr (k_major && Tile::piece_bytes >= int(sizeof(Register)))
      load_vectors(lane, tile, first_mn, first_k, step * depth);
    else
      load_elements(lane, tile, first_mn, first_k, step * depth);
  }

 private:
  static constexpr bool fits_ldmatrix =
      arch::has_ldmatrix && bits_of<T> <= 32 && map == LaneMap{{1, 0b11100}, {32 / bits_of<T>, 0b11}};

  // With ldmatrix. One register across the warp is a matrix of 8 rows by 16 bytes. The matrices are loaded in the order
  // in which the MMA instructions take them, or the compiler would have to move registers.
  template <class Tile>
  ESTOC_DEVICE void load_with_ldmatrix(u32 lane, const Tile& tile, u32 first_mn, u32 first_k, u32 k_offset) {
    constexpr int group = rows_together * row_registers, matrices = own_rows * row_registers;
    constexpr int count = detail::power_of_two_in(group <= 2 ? matrices : group, 4), matrix_k = 128 / bits_of<T>;
    const auto row_of = [](u32 matrix) { return matrix / group * rows_together + matrix % rows_together; };
    const auto column_of = [](u32 matrix) { return matrix / rows_together % row_registers; };
    const u32 matrix_row = lane % 8, lane_matrix = lane / 8 % count;
    constexpr bool k_major = Tile::major == arch::Major::k;
    first_mn += 8 * row_of(lane_matrix) + (k_major ? matrix_row : 0);
    first_k += matrix_k * column_of(lane_matrix) + (k_major ? 0 : matrix_row);
    ESTOC_UNROLL
    for (int first = 0; first < matrices; first += count) {
      u32 words[count];
      arch::ldmatrix<!k_major>(words, detail::address_from(tile, first_mn, first_k, 8 * row_of(first),
                                                           k_offset + matrix_k * column_of(first)));
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i)
        registers[row_of(first + i)][column_of(first + i)] = detail::reinterpret_bits<Register>(words[i]);
    }
  }

  template <class Tile>
  ESTOC_DEVICE void load_vectors(u32 lane, const Tile& tile, u32 first_mn, u32 first_k, u32 k_offset) {
    constexpr LaneAxis mn_axis = map.rows, k_axis = map.columns;
    constexpr int contiguous = k_axis.lanes() == 1 ? row_registers : k_axis.run / per_register;
    constexpr int count = detail::power_of_two_in(contiguous, Tile::piece_bytes / int(sizeof(Register)));
    const u32 mn = first_mn + mn_axis.first(lane), k = first_k + k_axis.first(lane);
    ESTOC_UNROLL
    for (int i = 0; i < own_rows; ++i) {
      ESTOC_UNROLL
      for (int j = 0; j < row_registers; j += count) {
        const auto at =
            detail::address_from(tile, mn, k, mn_axis.offset(i), k_offset + k_axis.offset(j * per_register));
        const auto loaded = arch::load_shared<detail::Vector<Register, count>>(at);
        ESTOC_UNROLL
        for (int v = 0; v < count; ++v) registers[i][j + v] = loaded.values[v];
      }
    }
  }

  template <class Tile>
  ESTOC_DEVICE void load_elements(u32 lane, const Tile& tile, u32 first_mn, u32 first_k, u32 k_offset) {
    static_assert(bits_of<T> >= 8, "packed integers need a K-major tile whose rows are aligned to 4 bytes");
    constexpr LaneAxis mn_axis = map.rows, k_axis = map.columns;
    constexpr int max_count = Tile::major == arch::Major::mn ? Tile::piece_bytes / int(sizeof(T)) : 1;
    constexpr int count = detail::power_of_two_in(mn_axis.run, detail::greater(max_count, 1));
    const u32 mn = first_mn + mn_axis.first(lane), k = first_k + k_axis.first(lane);
    ESTOC_UNROLL
    for (int j = 0; j < own_depth; ++j) {
      ESTOC_UNROLL
      for (int i = 0; i < own_rows; i += count) {
        const auto at = detail::address_from(tile, mn, k, mn_axis.offset(i), k_offset + k_axis.offset(j));
        const auto loaded = arch::load_shared<detail::Vector<T, count>>(at);
        ESTOC_UNROLL
        for (int v = 0; v < count; ++v) append(registers[i + v][j / per_register], j % per_register, loaded.values[v]);
      }
    }
  }

  ESTOC_DEVICE static void append(Register& to, int position, T value) {
    if constexpr (per_register == 1) {
      to = value;
    } else {
      const u32 bits = detail::reinterpret_bits<detail::Conditional<sizeof(T) == 1, u8, u16>>(value);
      to = position == 0 ? bits : to | bits << position * bits_of<T>;
    }
  }
};

}  // namespace estoc

// CUTLASS's iterators over a warp's tiles, on estoc's fragments. Each thread finds its own lane, so the one that an
// iterator is given goes unused.
#pragma once

#include <estoc_compat/arch.hpp>
#include <estoc_compat/tensor_ref.hpp>

#include <estoc/tile/warp_mma.hpp>

namespace cutlass::detail {

enum class Operand { a, b };

template <Operand operand, class Layout>
inline constexpr bool is_k_major =
    ((Layout::order == estoc::Layout::row_major) == (operand == Operand::a)) != Layout::Pattern::is_interleaved;

// A tile as estoc::Fragment loads it. The caller guarantees that `aligned_length` consecutive elements can move in one
// access.
template <Operand operand, class Element_, class Layout, int aligned_length> struct LaidOutTile {
  using Element = Native<Element_>;
  static constexpr auto major = is_k_major<operand, Layout> ? estoc::arch::Major::k : estoc::arch::Major::mn;
  static constexpr int vector_length =
      Layout::Pattern::vector_length == 0 ? aligned_length : Layout::Pattern::vector_length;
  static constexpr int piece_bytes = estoc::detail::power_of_two_in(int(estoc::bytes_for<Element>(vector_length)), 16);

  estoc::arch::SharedAddress base;
  Layout layout;

  [[nodiscard]] ESTOC_DEVICE estoc::arch::SharedAddress address(int mn, int k) const {
    const auto offset = estoc::u32(operand == Operand::a ? layout({mn, k}) : layout({k, mn}));
    return base + offset * estoc::bits_of<Element> / 8;
  }
};

// Over shared memory. A tile is one fragment.
template <Operand operand, class Fragment_, class Element, class Layout, int aligned_length> class OperandIterator {
 public:
  using Fragment = Fragment_;

  ESTOC_DEVICE OperandIterator(TensorRef<const Element, Layout> ref, int /*lane*/)
      : tile_{estoc::arch::shared_address(ref.data()), ref.layout()} {}

  ESTOC_DEVICE void load(Fragment& fragment) const { fragment.load_for_lane(arch::LaneId(), tile_, mn_, k_); }

  ESTOC_DEVICE OperandIterator& add_tile_offset(MatrixCoord tiles) {
    mn_ += (operand == Operand::a ? tiles.row() : tiles.column()) * Fragment::extent;
    k_ += (operand == Operand::a ? tiles.column() : tiles.row()) * Fragment::depth;
    return *this;
  }
  ESTOC_DEVICE OperandIterator& operator++() {
    k_ += Fragment::depth;
    return *this;
  }
  ESTOC_DEVICE OperandIterator& operator--() {
    k_ -= Fragment::depth;
    return *this;
  }

 private:
  LaidOutTile<operand, Element, Layout, aligned_length> tile_;
  int mn_ = 0, k_ = 0;
};

// estoc's accumulators, in a block of any shape.
template <class Accumulators> struct AccumulatorFragment : Accumulators {
  template <class Visit> ESTOC_DEVICE void for_each(Visit visit) { visit_all(*this, visit); }
  template <class Visit> ESTOC_DEVICE void for_each(Visit visit) const { visit_all(*this, visit); }

 private:
  template <class Self, class Visit> ESTOC_DEVICE static void visit_all(Self& self, Visit& visit) {
    if constexpr (Accumulators::rows > 0) {  // RefusedMma has none
      const int lane = arch::LaneId();
      ESTOC_UNROLL
      for (int i = 0; i < Accumulators::own_rows; ++i) {
        ESTOC_UNROLL
        for (int j = 0; j < Accumulators::own_columns; ++j)
          visit(self.values[i][j], Accumulators::row(lane, i), Accumulators::column(lane, j));
      }
    }
  }
};

// Over any memory.
template <class Fragment_, class Element, class Layout> class AccumulatorIterator {
 public:
  using Fragment = Fragment_;

  ESTOC_DEVICE AccumulatorIterator(TensorRef<Element, Layout> ref, int /*lane*/) : ref_(ref) {}

  ESTOC_DEVICE void load(Fragment& acc) const {
    acc.for_each([&](Native<Element>& value, int row, int column) { value = at(row, column); });
  }
  ESTOC_DEVICE void store(const Fragment& acc) const {
    acc.for_each([&](Native<Element> value, int row, int column) { at(row, column) = value; });
  }

  ESTOC_DEVICE AccumulatorIterator& add_tile_offset(MatrixCoord tiles) {
    first_row_ += tiles.row() * Fragment::rows;
    first_column_ += tiles.column() * Fragment::columns;
    return *this;
  }

 private:
  [[nodiscard]] ESTOC_DEVICE Native<Element>& at(int row, int column) const {
    return ref_.at({first_row_ + row, first_column_ + column});
  }

  TensorRef<Element, Layout> ref_;
  int first_row_ = 0, first_column_ = 0;
};

}  // namespace cutlass::detail

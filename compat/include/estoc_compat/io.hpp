// Coordinates and host views as text.
#pragma once

#include <estoc_compat/tensor_ref.hpp>
#include <fstream>

#include <estoc/host/print.hpp>

namespace cutlass {

template <int Rank, class Index, class LongIndex>
std::ostream& operator<<(std::ostream& out, const Coord<Rank, Index, LongIndex>& coord) {
  for (int i = 0; i < Rank; ++i) out << (i == 0 ? "" : ", ") << coord[i];
  return out;
}

template <class Element, class Layout>
std::ostream& operator<<(std::ostream& out, const TensorView<Element, Layout>& view) {
  return estoc::print(out, detail::AnyLayoutMatrix(view));
}

}  // namespace cutlass

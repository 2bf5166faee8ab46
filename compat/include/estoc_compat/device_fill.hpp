// Fills and comparisons of device memory. They work on a copy on the host, and so wait for the GPU.
#pragma once

#include <estoc_compat/device_memory.hpp>
#include <estoc_compat/host_fill.hpp>
#include <estoc_compat/host_reference.hpp>
#include <vector>

namespace cutlass {
namespace detail {

template <class Element> std::vector<Element> copy_on_host(const Element* data, std::size_t count) {
  std::vector<Element> copy(estoc::bytes_for<Element>(estoc::i64(count)) / sizeof(Element));
  device_memory::copy_to_host(copy.data(), data, count);
  return copy;
}

template <class Element, class Change> void change_on_host(Element* data, std::size_t count, Change change) {
  std::vector<Element> copy = copy_on_host(data, count);
  change(copy.data());
  device_memory::copy_to_device(data, copy.data(), count);
}

template <class Element, class Layout, class Change>
void change_on_host(const TensorView<Element, Layout>& view, Change change) {
  if (view.size() == 0) return;
  // The last row's padding may lie outside the allocation.
  const std::int64_t end = view.offset(view.extent() - Coord<Layout::kRank>(1)) + 1;
  change_on_host(view.data(), end,
                 [&](Element* copy) { change(TensorView<Element, Layout>(copy, view.layout(), view.extent())); });
}

template <class Element, class Match>
bool all_match(const Element* x, const Element* y, std::size_t count, Match match) {
  const std::vector<Element> left = copy_on_host(x, count), right = copy_on_host(y, count);
  for (std::size_t i = 0; i < count; ++i)
    if (!match(estoc::element(left.data(), i), estoc::element(right.data(), i))) return false;
  return true;
}

}  // namespace detail

// Each takes the arguments of its namesake in reference::host.
namespace reference::device {

#define ESTOC_VIEW_FILL(name)                                                                             \
  template <class Element, class Layout> void name(TensorView<Element, Layout> view, auto... arguments) { \
    detail::change_on_host(view, [&](auto copy) { host::name(copy, arguments...); });                     \
  }
#define ESTOC_BLOCK_FILL(name)                                                                          \
  template <class Element> void name(Element* data, std::size_t count, auto... arguments) {             \
    detail::change_on_host(data, count, [&](Element* copy) { host::name(copy, count, arguments...); }); \
  }
ESTOC_VIEW_FILL(TensorFill)
ESTOC_VIEW_FILL(TensorFillIdentity)
ESTOC_VIEW_FILL(TensorFillRandomUniform)
ESTOC_VIEW_FILL(TensorFillRandomGaussian)
ESTOC_BLOCK_FILL(BlockFillRandomUniform)
ESTOC_BLOCK_FILL(BlockFillRandomGaussian)
ESTOC_BLOCK_FILL(BlockFillSequential)
#undef ESTOC_BLOCK_FILL
#undef ESTOC_VIEW_FILL

template <class Element> bool BlockCompareEqual(const Element* x, const Element* y, std::size_t count) {
  return detail::all_match(x, y, count, [](Element a, Element b) { return a == b; });
}

template <class Element>
bool BlockCompareRelativelyEqual(const Element* x, const Element* y, std::size_t count, double epsilon, double floor) {
  return detail::all_match(x, y, count, [&](Element a, Element b) { return relatively_equal(a, b, epsilon, floor); });
}

}  // namespace reference::device
}  // namespace cutlass

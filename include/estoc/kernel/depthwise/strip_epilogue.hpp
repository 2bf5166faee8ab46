// The epilogue of one strip of the depthwise kernel. A thread stays with its channels, so it loads a bias only once.
#pragma once

#include <estoc/epilogue/functors.hpp>

namespace estoc::detail {

// A source of the epilogue, with its values for the thread's channels if they are the same along a row.
template <class Source, int channels> struct StripSource {
  static constexpr bool is_kept = Source::varies == Varies::never || Source::varies == Varies::by_column;
  typename Source::Element values[channels] = {};

  ESTOC_DEVICE static bool changes_below(const StridedView& view, auto at) {
    auto below = at;
    ++below.batch;
    return is_kept && Source::address(view, at) != Source::address(view, below);
  }
  ESTOC_DEVICE void load(const StridedView& view, auto at) {
    ESTOC_UNROLL
    for (int c = 0; is_kept && c < channels; ++c, ++at.column) values[c] = Source::read(view, at);
  }
  [[nodiscard]] ESTOC_DEVICE auto value(const StridedView& view, auto at, int c) const {
    return is_kept ? values[c] : Source::read(view, at);
  }
};

// `start` takes the strip's first row, and `start_row` each row, at the thread's first channel.
template <class Epilogue, int channels> struct StripEpilogue {
  const Epilogue& epilogue;

  ESTOC_DEVICE explicit StripEpilogue(const Epilogue& whole) : epilogue(whole) {}
  ESTOC_DEVICE void start(Coordinate /*at*/) {}
  ESTOC_DEVICE void start_row(Coordinate /*at*/) {}
  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, auto at, int /*c*/) const {
    return epilogue(sum, Coordinate(at));
  }
};

template <class Steps, class... Sources, int channels>
class StripEpilogue<Fused<Steps, Sources...>, channels> : StripSource<Sources, channels>... {
 public:
  ESTOC_DEVICE explicit StripEpilogue(const Fused<Steps, Sources...>& whole) : epilogue_(whole) {}

  ESTOC_DEVICE void start([[maybe_unused]] auto at) {
    changes_ = (StripSource<Sources, channels>::changes_below(epilogue_.sources[Sources::index], at) || ...);
    load(at);
  }
  ESTOC_DEVICE void start_row(auto at) {
    if (changes_) load(at);
  }
  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, [[maybe_unused]] auto at, [[maybe_unused]] int c) const {
    return epilogue_.combine(sum, Sum(),
                             StripSource<Sources, channels>::value(epilogue_.sources[Sources::index], at, c)...);
  }

 private:
  ESTOC_DEVICE void load([[maybe_unused]] auto at) {
    (StripSource<Sources, channels>::load(epilogue_.sources[Sources::index], at), ...);
  }

  const Fused<Steps, Sources...>& epilogue_;
  bool changes_ = false;  // from one row of the strip to the next
};

}  // namespace estoc::detail

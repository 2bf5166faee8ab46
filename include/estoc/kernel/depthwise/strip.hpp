// One thread's work in the depthwise kernel: a strip of the targets, one patch wide, which it goes down step by step.
// Each step loads only new rows, and does so while the step before it multiplies.
#pragma once

#include <estoc/kernel/depthwise/rows.hpp>

namespace estoc::detail {

// What the spec says of a thread, and where its strip lies.
template <KernelSpec spec> struct Strip {
  static constexpr StencilSpec stencil = spec.conv.stencil;
  static constexpr bool dgrad = spec.conv.pass == ConvPass::dgrad, wgrad = spec.conv.pass == ConvPass::wgrad;
  static constexpr int channels = spec.alignment, taps = taps_of(stencil);
  static constexpr int taps_d = stencil.d.taps, taps_h = stencil.h.taps, taps_w = stencil.w.taps;
  static constexpr int halo = halo_of(stencil.h);
  // Functions, since device code cannot call a method of a static member.
  ESTOC_HOST_DEVICE static constexpr PatchAxis rows() { return patch_rows(spec.conv, spec.tile.m); }
  ESTOC_HOST_DEVICE static constexpr PatchAxis columns() { return patch_columns(spec.conv, spec.tile.n); }
  using Acc = TypeOf<spec.accumulator()>;
  using Source = TypeOf<wgrad ? spec.b.stored : spec.a.stored>;
  using Target = TypeOf<wgrad ? spec.a.stored : spec.d.type>;
  using At = Conditional<stencil.has_depth, ImageCoordinate, Coordinate>;
  using Taps = Acc[channels][taps];

  const DepthwiseArguments& arguments;
  int channel, image, plane, patch_w;
  int first_y, end_y;

  ESTOC_DEVICE Strip(const DepthwiseArguments& all, u32 index, int first_channel)
      : arguments(all), channel(first_channel) {
    const auto [above, strip_w] = arguments.strips_w.divide(index);
    const auto [planes, strip_h] = arguments.strips_h.divide(above);
    const auto [n, z] = arguments.planes.divide(planes);
    image = int(stencil.has_depth ? n : planes);
    plane = stencil.has_depth ? int(z) : 0;
    patch_w = int(strip_w);
    first_y = arguments.first_y + int(strip_h) * arguments.strip_rows;
    end_y = first_y + lesser(arguments.strip_rows, arguments.end_y - first_y);
  }

  [[nodiscard]] ESTOC_DEVICE TapMap along_d() const {
    return {spec.conv.stencil.d, dgrad, stencil.has_depth ? arguments.padding_d : 0};
  }
  [[nodiscard]] ESTOC_DEVICE TapMap along_h() const { return {spec.conv.stencil.h, dgrad, arguments.padding_h}; }
  [[nodiscard]] ESTOC_DEVICE TapMap along_w() const { return {spec.conv.stencil.w, dgrad, arguments.padding_w}; }

  // The corners of the step at a row of y.
  [[nodiscard]] ESTOC_DEVICE int source_h(int y) const { return dgrad ? y : along_h().x_of(y, 0) + rows().padding; }
  [[nodiscard]] ESTOC_DEVICE int target_h(int y) const { return dgrad ? along_h().x_of(y, 0) : y; }
  [[nodiscard]] ESTOC_DEVICE int target_w() const { return patch_w * columns().targets; }
  [[nodiscard]] ESTOC_DEVICE int source_w() const {
    const int padding = arguments.padding_w - columns().padding, y = patch_w * spec.tile.n;
    return dgrad ? y + padding / columns().stencil.stride : y * columns().stencil.stride - padding;
  }

  // Of the result.
  [[nodiscard]] ESTOC_DEVICE int first_row() const { return greater(target_h(first_y), 0); }
  [[nodiscard]] ESTOC_DEVICE int end_row() const { return lesser(target_h(end_y), arguments.target.height); }
  [[nodiscard]] ESTOC_DEVICE At coordinate(int h, int w, int c) const {
    const int planes = stencil.has_depth ? image * arguments.target.depth + plane : image;
    return At{Coordinate{planes * arguments.target.height + h, w, channel + c}};
  }
};

template <KernelSpec spec> class StripWalk {
  using S = Strip<spec>;
  using Acc = typename S::Acc;
  static constexpr int channels = S::channels, step = spec.tile.m;
  static constexpr int source_rows = S::rows().sources(), source_columns = S::columns().sources();
  static constexpr int first_column = S::columns().first_source;
  static constexpr int target_rows = S::rows().targets, target_columns = S::columns().targets;
  static constexpr int finished_rows = S::rows().finished, carried_rows = target_rows - finished_rows;
  using Sources = Rows<typename S::Source, channels, S::dgrad ? S::stencil.y_vector : S::stencil.x_vector, first_column,
                       S::columns().last_source>;
  using Targets =
      Rows<typename S::Target, channels, S::dgrad ? S::stencil.x_vector : S::stencil.y_vector, 0, target_columns - 1>;

 public:
  // Starts the first loads, unless the thread `is_idle`.
  ESTOC_DEVICE StripWalk(const S& strip, bool is_idle) : strip_(strip) {
    const DepthwiseArguments& arguments = strip.arguments;
    const DepthwiseImage &source = arguments.source, &target = arguments.target;
    // A result needs the steps of the rows above it. wgrad's strips only divide the sources.
    y_ = S::wgrad ? strip.first_y
                  : greater(strip.first_y - S::halo, lesser(strip.first_y, arguments.first_y_with_sources));
    end_source_ = is_idle ? 0 : greater(lesser(source.height, strip.source_h(strip.end_y)), 0);
    const int w = strip.source_w();
    ESTOC_UNROLL
    for (int t = 0; t < S::taps_d; ++t) {
      const int plane = strip.along_d().source(strip.plane, t);
      sources_[t] = {source, source.at<typename S::Source>(strip.image, plane, strip.source_h(y_), w, strip.channel), w,
                     !S::stencil.has_depth || u32(plane) < u32(source.depth) ? source.width : 0};
    }
    targets_ = {
        target,
        target.at<typename S::Target>(strip.image, strip.plane, strip.target_h(y_), strip.target_w(), strip.channel),
        strip.target_w(), target.width};
    start_loads();
    ESTOC_UNROLL
    for (int i = 0; S::wgrad && i < carried_rows; ++i) keep(i, load_dy(i));
  }

  // Stores the strip's results, through a StripEpilogue. The taps must be finite, since padding may be skipped or
  // added.
  template <class Epilogue> ESTOC_DEVICE void convolve(typename S::Taps& taps, Epilogue& epilogue) {
    ESTOC_NO_UNROLL
    while (y_ < strip_.end_y && strip_.source_h(y_) < end_source_) {
      multiply(taps);
      store_finished(epilogue);
    }
    ESTOC_NO_UNROLL
    while (y_ < strip_.end_y) {
      y_ += step;
      store_finished(epilogue);
    }
  }

  // Adds the strip's terms to the taps' gradients. Pixels outside dy count as zeros.
  ESTOC_DEVICE void correlate(typename S::Taps& sums) {
    ESTOC_NO_UNROLL
    while (y_ < strip_.end_y) {
      ESTOC_UNROLL
      for (int i = 0; i < finished_rows; ++i) keep(carried_rows + i, next_dy_[i]);
      targets_.advance(finished_rows);
      multiply(sums);
      drop_finished();
    }
  }

 private:
  [[nodiscard]] ESTOC_DEVICE typename Targets::Loaded load_dy(int row) const {
    const bool exists = u32(y_ + row) < u32(strip_.arguments.target.height) && y_ < strip_.end_y;
    return targets_.load(row, exists, [](int /*pixel*/) { return true; });
  }

  ESTOC_DEVICE void keep(int row, const typename Targets::Loaded& dy) {
    ESTOC_UNROLL
    for (int k = 0; k < target_columns * channels; ++k)
      kept_[row][k / channels][k % channels] = dy.template at<Acc>(k / channels, k % channels);
  }

  // For the step at y_.
  ESTOC_DEVICE void start_loads() {
    ESTOC_UNROLL
    for (int k = 0; k < source_rows * S::taps_d; ++k) {
      const int i = k / S::taps_d, t = k % S::taps_d;
      if (!S::rows().reads(i)) continue;
      next_[i][t] = sources_[t].load(i, u32(strip_.source_h(y_) + i) < u32(end_source_),
                                     [](int j) { return S::columns().reads(j); });
    }
    ESTOC_UNROLL
    for (int i = 0; S::wgrad && i < finished_rows; ++i) next_dy_[i] = load_dy(carried_rows + i);
  }

  // Multiplies the step at y_, and moves y_ on. A result gets its terms in one order, whatever the patch.
  ESTOC_DEVICE void multiply(typename S::Taps& taps) {
    Acc values[source_rows * S::taps_d][source_columns][channels];
    ESTOC_UNROLL
    for (int k = 0; k < source_rows * S::taps_d; ++k) {
      ESTOC_UNROLL
      for (int j = 0; j < source_columns * channels; ++j)
        values[k][j / channels][j % channels] =
            next_[k / S::taps_d][k % S::taps_d].template at<Acc>(first_column + j / channels, j % channels);
    }
    y_ += step;
    ESTOC_UNROLL
    for (int t = 0; t < S::taps_d; ++t) sources_[t].advance(source_rows);
    start_loads();
    ESTOC_UNROLL
    for (int k = 0; k < source_rows * S::taps_d; ++k) multiply_row(taps, values[k], k % S::taps_d, k / S::taps_d);
  }

  // Source row i of the plane that depth tap t reads.
  ESTOC_DEVICE void multiply_row(typename S::Taps& taps, const Acc (&values)[source_columns][channels], int t, int i) {
    ESTOC_UNROLL
    for (int tap = 0; tap < S::taps_h * S::taps_w; ++tap) {
      const int r = tap % S::taps_h, s = tap / S::taps_h;
      ESTOC_UNROLL
      for (int k = 0; k < source_columns * channels; ++k) {
        const int j = k % source_columns, c = k / source_columns;
        if (!S::rows().connects(i, r) || !S::columns().connects(first_column + j, s)) continue;
        Acc& weight = taps[c][(t * S::taps_h + r) * S::taps_w + s];
        Acc& kept = kept_[S::rows().target(i, r)][S::columns().target(first_column + j, s)][c];
        add_product(S::wgrad ? weight : kept, values[j][c], S::wgrad ? kept : weight);
      }
    }
  }

  // Of the step before y_.
  template <class Epilogue> ESTOC_DEVICE void store_finished(Epilogue& epilogue) {
    const DepthwiseImage& target = strip_.arguments.target;
    ESTOC_UNROLL
    for (int i = 0; i < finished_rows; ++i) {
      const int h = strip_.target_h(y_ - step) + i;
      if (h < strip_.first_row() || h >= strip_.end_row()) continue;
      epilogue.start_row(strip_.coordinate(h, 0, 0));
      decltype(epilogue(Acc(), typename S::At(), 0)) results[target_columns][channels];
      ESTOC_UNROLL
      for (int k = 0; k < target_columns * channels; ++k) {
        const int j = k / channels, c = k % channels, w = lesser(strip_.target_w() + j, target.width - 1);
        results[j][c] = epilogue(kept_[i][j][c], strip_.coordinate(h, w, c), c);
      }
      targets_.store(i, results);
    }
    targets_.advance(finished_rows);
    drop_finished();
  }

  ESTOC_DEVICE void drop_finished() {
    ESTOC_UNROLL
    for (int i = 0; i < target_rows; ++i) {
      ESTOC_UNROLL
      for (int k = 0; k < target_columns * channels; ++k)
        kept_[i][k / channels][k % channels] =
            i < carried_rows ? kept_[i + finished_rows][k / channels][k % channels] : 0;
    }
  }

  const S& strip_;
  int y_, end_source_;
  Sources sources_[S::taps_d];
  Targets targets_;
  typename Sources::Loaded next_[source_rows][S::taps_d] = {};
  typename Targets::Loaded next_dy_[finished_rows] = {};
  Acc kept_[target_rows][target_columns][channels] = {};  // accumulators, or in wgrad, dy
};

}  // namespace estoc::detail

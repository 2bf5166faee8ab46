// The depthwise convolution kernel. Its groups have one channel and one filter, so tensor cores would have nothing to
// reuse. A thread keeps the taps of a few channels in registers, and goes from one patch of pixels to the next.
#pragma once

#include <estoc/kernel/depthwise/arguments.hpp>
#include <estoc/kernel/depthwise/layout.hpp>
#include <estoc/kernel/main_kernel.hpp>

namespace estoc::detail {

// One axis of a patch of `extent` pixels of y. The targets stay in registers while the sources stream through: the
// targets are y and the sources x, or in dgrad the reverse.
template <StencilAxis stencil, int extent, bool backward> struct PatchAxis {
  static constexpr int span = (stencil.taps - 1) * stencil.dilation, halo = span / stencil.stride;
  static constexpr int sources = backward ? halo + extent : (extent - 1) * stencil.stride + span + 1;
  static constexpr int targets = backward ? extent * stencil.stride : extent;

  // The target that a tap connects to a source, or -1.
  ESTOC_DEVICE static constexpr int target(int source, int tap) {
    const int shift = tap * stencil.dilation;
    const int at = backward ? (source - halo) * stencil.stride + shift : (source - shift) / stencil.stride;
    return at >= 0 && at < targets && (backward || (source - shift) % stencil.stride == 0) ? at : -1;
  }
  // The source that a tap connects to a target, or -1. For dgrad.
  ESTOC_DEVICE static constexpr int source(int target, int tap) {
    const int shifted = target - tap * stencil.dilation;
    return shifted % stencil.stride == 0 ? shifted / stencil.stride + halo : -1;
  }
  ESTOC_DEVICE static constexpr bool is_read(int source) {
    bool any = false;
    ESTOC_UNROLL
    for (int tap = 0; tap < stencil.taps; ++tap) any = any || target(source, tap) >= 0;
    return any;
  }

  int first_source, first_target;

  ESTOC_DEVICE PatchAxis(u32 patch, int padding) {
    const int y = int(patch) * extent + (backward ? padding / stencil.stride : 0), x = y * stencil.stride - padding;
    first_source = backward ? y - halo : x;
    first_target = backward ? x : y;
  }
};

template <KernelSpec spec> class Depthwise {
 public:
  template <class Epilogue>
  ESTOC_DEVICE static void run(const DepthwiseArguments& arguments, const Epilogue& epilogue) {
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    Depthwise thread(arguments);
    if constexpr (!wgrad) thread.load_taps();
    // Pixels outside dy belong to no window. They are read as zeros, which is right only if the other factor is finite.
    if constexpr (dgrad)
      if (!thread.taps_are_finite()) return thread.dgrad_directly(epilogue);
    thread.template visit_all<false>(epilogue);
    if constexpr (wgrad) {
      if (!thread.taps_are_finite()) thread.template visit_all<true>(epilogue);
      thread.write_taps();
    }
  }

 private:
  static constexpr bool dgrad = spec.conv.pass == ConvPass::dgrad, wgrad = spec.conv.pass == ConvPass::wgrad;
  static constexpr int channels = spec.alignment, taps_h = spec.conv.stencil.h.taps, taps_w = spec.conv.stencil.w.taps;
  using Acc = TypeOf<spec.accumulator()>;
  using Source = TypeOf<wgrad ? spec.b.stored : spec.a.stored>;
  using Target = TypeOf<wgrad ? spec.a.stored : spec.d.type>;
  using AxisH = PatchAxis<spec.conv.stencil.h, spec.tile.m, dgrad>;
  using AxisW = PatchAxis<spec.conv.stencil.w, spec.tile.n, dgrad>;
  using Channels = Vector<Acc, channels>;

  // The thread's channels in one patch of an image.
  template <class T> struct Patch {
    const DepthwiseImage& image;
    int h, w;
    T* corner;

    ESTOC_DEVICE Patch(const DepthwiseImage& array, Pixel first, int channel)
        : image(array),
          h(first.h),
          w(first.w),
          corner(static_cast<T*>(image.view.data) + first.image * image.view.outer_batch_stride +
                 h * image.view.inner_batch_stride + w * image.view.row_stride + channel * image.view.column_stride) {}

    [[nodiscard]] ESTOC_DEVICE bool holds(int i, int j) const {
      return u32(h + i) < u32(image.height) && u32(w + j) < u32(image.width);
    }
    ESTOC_DEVICE Vector<T, channels>* at(int i, int j) const {
      return reinterpret_cast<Vector<T, channels>*>(corner + i * image.view.inner_batch_stride +
                                                    j * image.view.row_stride);
    }
    [[nodiscard]] ESTOC_DEVICE Channels load(int i, int j) const {
      const auto vector = arch::load_if(holds(i, j), at(i, j));
      Channels values;
      ESTOC_UNROLL
      for (int c = 0; c < channels; ++c) values.values[c] = widened<Acc>(vector.values[c]);
      return values;
    }
  };

  struct Patches {
    Patch<Source> source;
    Patch<Target> target;
    int image;
  };

  ESTOC_DEVICE explicit Depthwise(const DepthwiseArguments& arguments) : arguments_(arguments) {
    const auto [slice, block] = arguments.channel_blocks.divide(blockIdx.x);
    const auto [worker, lane] = arguments.lanes.divide(threadIdx.x);
    slice_ = int(slice);
    block_channel_ = int(block * arguments.lanes.value) * channels;
    channel_ = block_channel_ + int(lane) * channels;
    const bool works = worker < arguments.workers && channel_ < arguments.channels;
    first_patch_ = works ? slice * arguments.workers + worker : arguments.patches;
  }

  [[nodiscard]] ESTOC_DEVICE auto* weight(int c, int r, int s) const {
    const StridedView& view = arguments_.filter;
    return static_cast<const TypeOf<spec.b.stored>*>(view.data) + channel_ * view.outer_batch_stride +
           (c * view.outer_batch_stride + r * view.inner_batch_stride + s * view.row_stride);
  }

  ESTOC_DEVICE void load_taps() {
    ESTOC_UNROLL
    for (int i = 0; i < channels * taps_h * taps_w; ++i) {
      const int c = i / (taps_h * taps_w), r = i / taps_w % taps_h, s = i % taps_w;
      taps_[r][s].values[c] = widened<Acc>(arch::load_if(channel_ < arguments_.channels, weight(c, r, s)));
    }
  }

  [[nodiscard]] ESTOC_DEVICE bool taps_are_finite() const {
    Acc zero = 0;
    ESTOC_UNROLL
    for (int i = 0; i < channels * taps_h * taps_w; ++i)
      zero += Acc(0) * taps_[i / channels / taps_w][i / channels % taps_w].values[i % channels];
    return zero == 0;
  }

  template <bool skips_outside, class Epilogue> ESTOC_DEVICE void visit_all(const Epilogue& epilogue) {
    ESTOC_UNROLL
    for (int tap = 0; wgrad && tap < taps_h * taps_w; ++tap) taps_[tap / taps_w][tap % taps_w] = {};
    ESTOC_NO_UNROLL
    for (u32 patch = first_patch_; patch < arguments_.patches; patch += arguments_.slices * arguments_.workers)
      visit<skips_outside>(patch, epilogue);
  }

  // Calls visit_tap(tap, target_i, target_j) for each tap that connects source (i, j) to a target.
  template <class Visit> ESTOC_DEVICE void for_each_tap(int i, int j, Visit visit_tap) {
    ESTOC_UNROLL
    for (int tap = 0; tap < taps_h * taps_w; ++tap) {
      const int r = tap / taps_w, s = tap % taps_w, pixel_i = AxisH::target(i, r), pixel_j = AxisW::target(j, s);
      if (pixel_i >= 0 && pixel_j >= 0) visit_tap(taps_[r][s], pixel_i, pixel_j);
    }
  }

  [[nodiscard]] ESTOC_DEVICE Patches patches_at(u32 patch) const {
    const auto [row, patch_w] = arguments_.patches_w.divide(patch);
    const auto [image, patch_h] = arguments_.patches_h.divide(row);
    const AxisH axis_h(patch_h, arguments_.padding_h);
    const AxisW axis_w(patch_w, arguments_.padding_w);
    return {{arguments_.source, {int(image), axis_h.first_source, axis_w.first_source}, channel_},
            {arguments_.target, {int(image), axis_h.first_target, axis_w.first_target}, channel_},
            int(image)};
  }

  template <bool skips_outside, class Epilogue> ESTOC_DEVICE void visit(u32 patch, const Epilogue& epilogue) {
    const Patches patches = patches_at(patch);
    const Patch<Source>& source = patches.source;
    const Patch<Target>& target = patches.target;
    Channels targets[AxisH::targets][AxisW::targets] = {};
    ESTOC_UNROLL
    for (int i = 0; wgrad && i < AxisH::targets * AxisW::targets; ++i)
      targets[i / AxisW::targets][i % AxisW::targets] = target.load(i / AxisW::targets, i % AxisW::targets);
    ESTOC_UNROLL
    for (int index = 0; index < AxisH::sources * AxisW::sources; ++index) {
      const int i = index / AxisW::sources, j = index % AxisW::sources;
      if (!AxisH::is_read(i) || !AxisW::is_read(j)) continue;
      const Channels values = source.load(i, j);
      for_each_tap(i, j, [&](Channels& tap, int target_i, int target_j) {
        if (skips_outside && !target.holds(target_i, target_j)) return;
        Channels& kept = targets[target_i][target_j];
        ESTOC_UNROLL
        for (int c = 0; c < channels; ++c)
          add_product((wgrad ? tap : kept).values[c], values.values[c], (wgrad ? kept : tap).values[c]);
      });
    }
    ESTOC_UNROLL
    for (int index = 0; !wgrad && index < AxisH::targets * AxisW::targets; ++index) {
      const int i = index / AxisW::targets, j = index % AxisW::targets;
      if (!target.holds(i, j)) continue;
      const Coordinate at{patches.image * target.image.height + target.h + i, target.w + j, channel_};
      decltype(apply_epilogue(epilogue, Acc(), Acc(), at)) results[channels];
      ESTOC_UNROLL
      for (int c = 0; c < channels; ++c)
        results[c] = apply_epilogue(epilogue, targets[i][j].values[c], Acc(), {at.batch, at.row, at.column + c});
      arch::store_if(true, target.at(i, j), rounded<Target>(results));
    }
  }

  // dgrad one term at a time, in the order of `visit`. Unrolled loops that skip terms would need many more registers.
  template <class Epilogue> ESTOC_DEVICE void dgrad_directly(const Epilogue& epilogue) const {
    ESTOC_NO_UNROLL
    for (u32 patch = first_patch_; patch < arguments_.patches; patch += arguments_.slices * arguments_.workers) {
      const auto [source, target, image] = patches_at(patch);
      ESTOC_NO_UNROLL
      for (int index = 0; index < AxisH::targets * AxisW::targets * channels; ++index) {
        const int c = index % channels, i = index / channels / AxisW::targets, j = index / channels % AxisW::targets;
        if (!target.holds(i, j)) continue;
        Acc sum = 0;
        ESTOC_NO_UNROLL
        for (int tap = taps_h * taps_w - 1; tap >= 0; --tap) {
          const int r = tap / taps_w, s = tap % taps_w;
          const int pixel_i = AxisH::source(i, r), pixel_j = AxisW::source(j, s);
          if (pixel_i >= 0 && pixel_j >= 0 && source.holds(pixel_i, pixel_j))
            add_product(sum, source.at(pixel_i, pixel_j)->values[c], *weight(c, r, s));
        }
        const Coordinate at{image * target.image.height + target.h + i, target.w + j, channel_ + c};
        target.at(i, j)->values[c] = convert<Target>(apply_epilogue(epilogue, sum, Acc(), at));
      }
    }
  }

  // Reduces the block's workers, in their order, into the slice's partial sums, which are a dense (channel, tap) array.
  ESTOC_DEVICE void write_taps() const {
    constexpr u32 taps = taps_h * taps_w, per_thread = channels * taps;
    const arch::SharedAddress shared = arch::shared_address(arch::shared_memory());
    const auto slot = [&](u32 thread, u32 i) {
      return shared + (thread * u32(depthwise_shared_pitch(spec)) + i) * u32(sizeof(Acc));
    };
    ESTOC_UNROLL
    for (u32 i = 0; i < per_thread; ++i)
      arch::store_shared(slot(threadIdx.x, i), taps_[i % taps / taps_w][i % taps_w].values[i / taps]);
    arch::sync_block();
    const u32 lanes = arguments_.lanes.value,
              count = lesser(lanes * per_thread, (arguments_.channels - block_channel_) * taps);
    Acc* const partial_sums =
        static_cast<Acc*>(arguments_.filter.data) + (i64(slice_) * arguments_.channels + block_channel_) * taps;
    for (u32 i = threadIdx.x; i < count; i += depthwise_threads) {
      Acc sum = 0;
      for (u32 worker = 0; worker < arguments_.workers; ++worker)
        sum = plus(sum, arch::load_shared<Acc>(slot(worker * lanes + i / per_thread, i % per_thread)));
      partial_sums[i] = sum;
    }
  }

  const DepthwiseArguments& arguments_;
  int slice_, block_channel_, channel_;
  u32 first_patch_;
  Channels taps_[taps_h][taps_w] = {};
};

template <KernelSpec spec> struct FamilyKernel<spec, Family::depthwise> {
  ESTOC_DEVICE static void run(const auto& parameters) {
    Depthwise<spec>::run(parameters.arguments, parameters.epilogue);
  }
};

}  // namespace estoc::detail

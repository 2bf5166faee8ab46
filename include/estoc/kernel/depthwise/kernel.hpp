// A convolution whose groups have one channel and one filter, and so nothing for tensor cores to reuse. A thread keeps
// the taps of a few channels in registers, and goes from one patch of pixels to the next.
#pragma once

#include <estoc/kernel/depthwise/arguments.hpp>
#include <estoc/kernel/depthwise/layout.hpp>
#include <estoc/kernel/main_kernel.hpp>

namespace estoc::detail {

// One axis of a patch of `extent` of y's pixels. Sources are streamed past the targets, which stay in registers: x past
// y, or in dgrad, y past x.
template <StencilAxis stencil, int extent, bool backward> struct PatchAxis {
  static constexpr int reach = (stencil.taps - 1) * stencil.dilation, back = reach / stencil.stride;
  static constexpr int sources = backward ? back + extent : (extent - 1) * stencil.stride + reach + 1;
  static constexpr int targets = backward ? extent * stencil.stride : extent;

  // Which target a tap joins to a source, or -1.
  ESTOC_DEVICE static constexpr int target(int source, int tap) {
    const int shift = tap * stencil.dilation;
    const int at = backward ? (source - back) * stencil.stride + shift : (source - shift) / stencil.stride;
    return at >= 0 && at < targets && (backward || (source - shift) % stencil.stride == 0) ? at : -1;
  }
  // The other way round, for dgrad.
  ESTOC_DEVICE static constexpr int source(int target, int tap) {
    const int shifted = target - tap * stencil.dilation;
    return shifted % stencil.stride == 0 ? shifted / stencil.stride + back : -1;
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
    first_source = backward ? y - back : x;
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
    // Places outside dy belong to no window. Zeros stand in for them, which is right only beside finite values.
    if constexpr (dgrad)
      if (!thread.taps_are_finite()) return thread.sum_directly(epilogue);
    thread.template visit_all<false>(epilogue);
    if constexpr (wgrad) {
      if (!thread.taps_are_finite()) thread.template visit_all<true>(epilogue);
      thread.write_taps();
    }
  }

 private:
  static constexpr bool dgrad = spec.conv.pass == ConvPass::dgrad, wgrad = spec.conv.pass == ConvPass::wgrad;
  static constexpr int channels = spec.alignment, taps_down = spec.conv.h.taps, taps_across = spec.conv.w.taps;
  using Sum = TypeOf<spec.accumulator()>;
  using Source = TypeOf<wgrad ? spec.b.stored : spec.a.stored>;
  using Target = TypeOf<wgrad ? spec.a.stored : spec.d.type>;
  using Down = PatchAxis<spec.conv.h, spec.tile.m, dgrad>;
  using Across = PatchAxis<spec.conv.w, spec.tile.n, dgrad>;
  using Sums = Vector<Sum, channels>;

  // The thread's channels in one patch of an image.
  template <class T> struct Patch {
    const DepthwiseImage& image;
    int h, w;
    T* corner;

    ESTOC_DEVICE Patch(const DepthwiseImage& whole, Pixel first, int channel)
        : image(whole),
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
    [[nodiscard]] ESTOC_DEVICE Sums load(int i, int j) const {
      const auto piece = arch::load_if(holds(i, j), at(i, j));
      Sums values;
      ESTOC_UNROLL
      for (int c = 0; c < channels; ++c) values.values[c] = promote<Sum>(piece.values[c]);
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
    for (int i = 0; i < channels * taps_down * taps_across; ++i) {
      const int c = i / (taps_down * taps_across), r = i / taps_across % taps_down, s = i % taps_across;
      taps_[r][s].values[c] = promote<Sum>(arch::load_if(channel_ < arguments_.channels, weight(c, r, s)));
    }
  }

  [[nodiscard]] ESTOC_DEVICE bool taps_are_finite() const {
    Sum zero = 0;
    ESTOC_UNROLL
    for (int i = 0; i < channels * taps_down * taps_across; ++i)
      zero += Sum(0) * taps_[i / channels / taps_across][i / channels % taps_across].values[i % channels];
    return zero == 0;
  }

  template <bool skips_outside, class Epilogue> ESTOC_DEVICE void visit_all(const Epilogue& epilogue) {
    ESTOC_UNROLL
    for (int tap = 0; wgrad && tap < taps_down * taps_across; ++tap) taps_[tap / taps_across][tap % taps_across] = {};
    ESTOC_NO_UNROLL
    for (u32 patch = first_patch_; patch < arguments_.patches; patch += arguments_.slices * arguments_.workers)
      visit<skips_outside>(patch, epilogue);
  }

  // Calls join(tap, down, across) for each tap that joins source (i, j) to a target.
  template <class Join> ESTOC_DEVICE void for_joined(int i, int j, Join join) {
    ESTOC_UNROLL
    for (int tap = 0; tap < taps_down * taps_across; ++tap) {
      const int r = tap / taps_across, s = tap % taps_across, down = Down::target(i, r), across = Across::target(j, s);
      if (down >= 0 && across >= 0) join(taps_[r][s], down, across);
    }
  }

  [[nodiscard]] ESTOC_DEVICE Patches patches_at(u32 patch) const {
    const auto [row, patch_across] = arguments_.patches_across.divide(patch);
    const auto [image, patch_down] = arguments_.patches_down.divide(row);
    const Down down(patch_down, arguments_.padding_h);
    const Across across(patch_across, arguments_.padding_w);
    return {{arguments_.source, {int(image), down.first_source, across.first_source}, channel_},
            {arguments_.target, {int(image), down.first_target, across.first_target}, channel_},
            int(image)};
  }

  template <bool skips_outside, class Epilogue> ESTOC_DEVICE void visit(u32 patch, const Epilogue& epilogue) {
    const Patches patches = patches_at(patch);
    const Patch<Source>& source = patches.source;
    const Patch<Target>& target = patches.target;
    Sums targets[Down::targets][Across::targets] = {};
    ESTOC_UNROLL
    for (int i = 0; wgrad && i < Down::targets * Across::targets; ++i)
      targets[i / Across::targets][i % Across::targets] = target.load(i / Across::targets, i % Across::targets);
    ESTOC_UNROLL
    for (int index = 0; index < Down::sources * Across::sources; ++index) {
      const int i = index / Across::sources, j = index % Across::sources;
      if (!Down::is_read(i) || !Across::is_read(j)) continue;
      const Sums values = source.load(i, j);
      for_joined(i, j, [&](Sums& tap, int target_i, int target_j) {
        if (skips_outside && !target.holds(target_i, target_j)) return;
        Sums& held = targets[target_i][target_j];
        ESTOC_UNROLL
        for (int c = 0; c < channels; ++c)
          add_product((wgrad ? tap : held).values[c], values.values[c], (wgrad ? held : tap).values[c]);
      });
    }
    ESTOC_UNROLL
    for (int index = 0; !wgrad && index < Down::targets * Across::targets; ++index) {
      const int i = index / Across::targets, j = index % Across::targets;
      if (!target.holds(i, j)) continue;
      const Coordinate at{patches.image * target.image.height + target.h + i, target.w + j, channel_};
      decltype(apply_epilogue(epilogue, Sum(), Sum(), at)) results[channels];
      ESTOC_UNROLL
      for (int c = 0; c < channels; ++c)
        results[c] = apply_epilogue(epilogue, targets[i][j].values[c], Sum(), {at.batch, at.row, at.column + c});
      arch::store_if(true, target.at(i, j), rounded<Target>(results));
    }
  }

  // dgrad one term at a time, in the order of `visit`. Unrolled loops that skip terms would need many more registers.
  template <class Epilogue> ESTOC_DEVICE void sum_directly(const Epilogue& epilogue) const {
    ESTOC_NO_UNROLL
    for (u32 patch = first_patch_; patch < arguments_.patches; patch += arguments_.slices * arguments_.workers) {
      const auto [source, target, image] = patches_at(patch);
      ESTOC_NO_UNROLL
      for (int index = 0; index < Down::targets * Across::targets * channels; ++index) {
        const int c = index % channels, i = index / channels / Across::targets, j = index / channels % Across::targets;
        if (!target.holds(i, j)) continue;
        Sum sum = 0;
        ESTOC_NO_UNROLL
        for (int tap = taps_down * taps_across - 1; tap >= 0; --tap) {
          const int r = tap / taps_across, s = tap % taps_across;
          const int down = Down::source(i, r), across = Across::source(j, s);
          if (down >= 0 && across >= 0 && source.holds(down, across))
            add_product(sum, source.at(down, across)->values[c], *weight(c, r, s));
        }
        const Coordinate at{image * target.image.height + target.h + i, target.w + j, channel_ + c};
        target.at(i, j)->values[c] = convert<Target>(apply_epilogue(epilogue, sum, Sum(), at));
      }
    }
  }

  // Adds up the block's workers, in their order, into the slice's sums: (channel, tap) with no gaps.
  ESTOC_DEVICE void write_taps() const {
    constexpr u32 taps = taps_down * taps_across, own = channels * taps;
    const arch::SharedAddress shared = arch::shared_address(arch::shared_memory());
    const auto slot = [&](u32 thread, u32 i) {
      return shared + (thread * u32(depthwise_shared_pitch(spec)) + i) * u32(sizeof(Sum));
    };
    ESTOC_UNROLL
    for (u32 i = 0; i < own; ++i)
      arch::store_shared(slot(threadIdx.x, i), taps_[i % taps / taps_across][i % taps_across].values[i / taps]);
    arch::sync_block();
    const u32 lanes = arguments_.lanes.value,
              count = lesser(lanes * own, (arguments_.channels - block_channel_) * taps);
    Sum* const sums =
        static_cast<Sum*>(arguments_.filter.data) + (i64(slice_) * arguments_.channels + block_channel_) * taps;
    for (u32 i = threadIdx.x; i < count; i += depthwise_threads) {
      Sum sum = 0;
      for (u32 worker = 0; worker < arguments_.workers; ++worker)
        sum = plus(sum, arch::load_shared<Sum>(slot(worker * lanes + i / own, i % own)));
      sums[i] = sum;
    }
  }

  const DepthwiseArguments& arguments_;
  int slice_, block_channel_, channel_;
  u32 first_patch_;
  Sums taps_[taps_down][taps_across] = {};
};

template <KernelSpec spec> struct FamilyKernel<spec, Family::depthwise> {
  ESTOC_DEVICE static void run(const auto& parameters) {
    Depthwise<spec>::run(parameters.arguments, parameters.epilogue);
  }
};

}  // namespace estoc::detail

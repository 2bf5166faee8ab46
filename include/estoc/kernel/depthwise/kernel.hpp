// The depthwise convolution kernel. Its groups have one channel and one filter, so tensor cores would have nothing to
// reuse. A thread keeps the taps of a few channels in registers, and goes down a strip of pixels.
#pragma once

#include <estoc/kernel/depthwise/strip_epilogue.hpp>
#include <estoc/kernel/depthwise/term_by_term.hpp>
#include <estoc/kernel/main_kernel.hpp>

namespace estoc::detail {

template <KernelSpec spec> class Depthwise {
 public:
  template <class Epilogue>
  ESTOC_DEVICE static void run(const DepthwiseArguments& arguments, const Epilogue& epilogue) {
    Depthwise thread(arguments);
    arch::wait_for_previous_kernel();
    arch::let_next_kernel_start();
    if constexpr (S::wgrad)
      thread.correlate();
    else
      thread.convolve(epilogue);
  }

 private:
  using S = Strip<spec>;
  using Acc = typename S::Acc;
  static constexpr u32 channels = S::channels, taps = S::taps, per_thread = channels * taps, vector = 16 / sizeof(Acc);

  ESTOC_DEVICE explicit Depthwise(const DepthwiseArguments& arguments) : arguments_(arguments) {
    constexpr bool along_rows = threads_run_along_rows(S::stencil);
    const auto [slice, block] = arguments.channel_blocks.divide(blockIdx.x);
    const auto [slow, fast] = (along_rows ? arguments.workers : arguments.lanes).divide(threadIdx.x);
    slice_ = slice;
    lane_ = along_rows ? slow : fast;
    worker_ = along_rows ? fast : slow;
    block_channel_ = block * arguments.lanes.value * channels;
    block_channels_ = lesser(arguments.lanes.value * channels, arguments.channels - block_channel_);
    const bool works = worker_ < arguments.workers.value && lane_ * channels < block_channels_;
    first_strip_ = works ? slice * arguments.workers.value + worker_ : arguments.strips;
  }

  [[nodiscard]] ESTOC_DEVICE S strip_at(u32 index) const {
    return {arguments_, index, int(block_channel_ + lane_ * channels)};
  }

  ESTOC_DEVICE static arch::SharedAddress slot(u32 owner, u32 i) {
    constexpr u32 pitch = depthwise_shared_pitch(spec);
    return arch::shared_address(arch::shared_memory()) + (owner * pitch + i) * u32(sizeof(Acc));
  }

  ESTOC_DEVICE void load_taps(u32 owner) {
    ESTOC_UNROLL
    for (u32 first = 0; first < per_thread; first += vector) {
      const auto loaded = arch::load_shared<Vector<Acc, vector>>(slot(owner, first));
      ESTOC_UNROLL
      for (u32 i = first; i < lesser(first + vector, +per_thread); ++i)
        taps_[i / taps][i % taps] = loaded.values[i - first];
    }
  }

  ESTOC_DEVICE void store_taps(u32 owner) const {
    ESTOC_UNROLL
    for (u32 first = 0; first < per_thread; first += vector) {
      Vector<Acc, vector> stored{};
      ESTOC_UNROLL
      for (u32 i = first; i < lesser(first + vector, +per_thread); ++i)
        stored.values[i - first] = taps_[i / taps][i % taps];
      arch::store_shared(slot(owner, first), stored);
    }
  }

  [[nodiscard]] ESTOC_DEVICE bool taps_are_finite() const {
    Acc zero = 0;
    ESTOC_UNROLL
    for (u32 i = 0; i < per_thread; ++i) zero += Acc(0) * taps_[i / taps][i % taps];
    return zero == 0;
  }

  // fprop and dgrad have a thread for each strip.
  template <class Epilogue> ESTOC_DEVICE void convolve(const Epilogue& epilogue) {
    const bool is_idle = first_strip_ >= arguments_.strips;
    const S strip = strip_at(first_strip_);
    StripWalk<spec> walk(strip, is_idle);
    StripEpilogue<Epilogue, channels> strip_epilogue(epilogue);
    if (!is_idle) strip_epilogue.start(strip.coordinate(strip.first_row(), 0, 0));
    share_taps();
    if (is_idle) return;
    const auto weight = [&](u32 c, u32 tap) { return arch::load_shared<Acc>(slot(lane_, c * taps + tap)); };
    load_taps(lane_);
    if (taps_are_finite())
      walk.convolve(taps_, strip_epilogue);
    else
      convolve_term_by_term(strip, weight, epilogue);
  }

  // Neighbouring threads load neighbouring taps, as they usually lie in memory.
  ESTOC_DEVICE void share_taps() const {
    using Weight = TypeOf<spec.b.stored>;
    constexpr u32 at_once = depthwise_threads / taps;
    constexpr u32 batch = threads_run_along_rows(S::stencil) ? 2 : ceil_div(depthwise_max_lanes * channels, at_once);
    const DepthwiseImage& filter = arguments_.filter;
    const u32 tap = threadIdx.x % taps, first = threadIdx.x / taps;
    const Weight* next = filter.at<Weight>(block_channel_ + first, tap / (S::taps_h * S::taps_w),
                                           int(tap / S::taps_w % S::taps_h), int(tap % S::taps_w), 0);
    ESTOC_NO_UNROLL
    for (u32 start = first; first < at_once && start < block_channels_; start += batch * at_once) {
      Weight loaded[batch];
      ESTOC_UNROLL
      for (u32 i = 0; i < batch; ++i, next += at_once * filter.image_stride)
        loaded[i] = arch::load_if(start + i * at_once < block_channels_, next);
      ESTOC_UNROLL
      for (u32 i = 0; i < batch; ++i)
        if (const u32 c = start + i * at_once; c < block_channels_)
          arch::store_shared(slot(c / channels, c % channels * taps + tap), widened<Acc>(loaded[i]));
    }
    arch::sync_block();
  }

  // In wgrad a thread sums over several strips.
  ESTOC_DEVICE void correlate() {
    const u32 stride = arguments_.slices * arguments_.workers.value, owner = worker_ * arguments_.lanes.value + lane_;
    ESTOC_NO_UNROLL
    for (u32 index = first_strip_; index < arguments_.strips; index += stride) {
      const S strip = strip_at(index);
      StripWalk<spec>(strip, false).correlate(taps_);
    }
    if (!taps_are_finite()) {
      ESTOC_NO_UNROLL
      for (u32 i = 0; i < per_thread; ++i) {
        Acc sum = 0;
        ESTOC_NO_UNROLL
        for (u32 index = first_strip_; index < arguments_.strips; index += stride)
          correlate_term_by_term(sum, strip_at(index), int(i / taps), int(i % taps));
        arch::store_shared(slot(owner, i), sum);
      }
    } else if (worker_ < arguments_.workers.value && lane_ < arguments_.lanes.value) {
      store_taps(owner);
    }
    arch::sync_block();
    write_partial_sums();
  }

  // Adds the block's workers, in their order, into the slice's partial sums, which are a dense (channel, tap) array.
  ESTOC_DEVICE void write_partial_sums() const {
    Acc* const partial_sums =
        static_cast<Acc*>(arguments_.filter.data) + (i64(slice_) * arguments_.channels + block_channel_) * taps;
    for (u32 i = threadIdx.x; i < block_channels_ * taps; i += depthwise_threads) {
      Acc sum = 0;
      for (u32 worker = 0; worker < arguments_.workers.value; ++worker)
        sum = plus(sum, arch::load_shared<Acc>(slot(worker * arguments_.lanes.value + i / per_thread, i % per_thread)));
      partial_sums[i] = sum;
    }
  }

  const DepthwiseArguments& arguments_;
  u32 slice_, worker_, lane_, block_channel_, block_channels_, first_strip_;
  typename S::Taps taps_ = {};  // in wgrad, their gradients
};

template <KernelSpec spec> struct FamilyKernel<spec, Family::depthwise> {
  ESTOC_DEVICE static void run(const auto& parameters) {
    Depthwise<spec>::run(parameters.arguments, parameters.epilogue);
  }
};

}  // namespace estoc::detail

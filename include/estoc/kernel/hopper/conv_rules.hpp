// Host only: how the Hopper family fits a convolution to TMA's rows of 128 bytes.
#pragma once

#include <estoc/kernel/common_rules.hpp>

namespace estoc::detail {

struct HopperConvRules : CommonRules {
  static bool can_reuse_taps(const ConvShape& shape) {
    const ConvAxis& w = shape.w();
    return w.taps == reused_taps && w.stride == 1 && w.dilation == 1 && !shape.has_stride_phases();
  }

  // As many as fit a row of TMA, of those counts with which every load starts on a multiple of 16 bytes.
  static i64 groups_to_merge(const GemmTraits& traits, const ConvShape& shape) {
    if (shape.channels == 0 || shape.filters == 0) return 1;
    const i64 vector = traits.inputs_in(16), fitting = traits.inputs_in(128) / std::max(shape.channels, shape.filters);
    const i64 loaded = shape.pass == ConvPass::wgrad ? std::gcd(shape.channels, shape.filters) : shape.tap_channels();
    const i64 step = vector / std::gcd(vector, loaded);
    return fitting >= shape.groups ? shape.groups : std::min(std::max(fitting - fitting % step, step), shape.groups);
  }

  // Where a stride is longer than the filter, most phases have no taps, and so take no time of their own.
  static bool merges_phases(const ConvShape& shape) {
    const auto suits = [](const ConvAxis& axis) {
      return axis.stride == 1 || (axis.dilation == 1 && axis.taps >= axis.stride);
    };
    if (!shape.has_stride_phases() || shape.groups != 1 || shape.channels < 1 || shape.channels > 8 ||
        !std::ranges::all_of(shape.axes(), suits))
      return false;
    const ConvShape merged = with_merged_phases(shape);
    return double(merged.taps()) * double(merged.channels) <= 64 * double(shape.taps());  // bounds the workspace
  }

  static ConvShape merged_shape(const GemmTraits& traits, const ConvShape& shape) {
    return merges_phases(shape) ? with_merged_phases(shape) : with_merged_groups(shape, groups_to_merge(traits, shape));
  }

  // TMA is slow to fill a row up with zeros, so a tap has as little of each stage as the fewest stages allow.
  static int tile_k(const GemmTraits& traits, const ConvShape& shape, bool reuses_taps) {
    const i64 row = traits.inputs_in(128), window = reuses_taps ? 0 : shape.w().taps * unfolded_pitch(traits, shape);
    const i64 channels = window != 0 ? window : shape.tap_channels() * groups_to_merge(traits, shape);
    if (shape.pass == ConvPass::wgrad || channels == 0) return int(row);
    const i64 tap_k = round_up<i64>(ceil_div(channels, ceil_div(channels, row)), traits.inputs_in(32));
    return int(reuses_taps ? reused_taps * tap_k : tap_k);
  }

  static void start_conv_config(Config& config, const GemmTraits& traits, const ConvInfo& info) {
    fill(config.tile.k, tile_k(traits, info.shape, false));
  }

  static ConvSpec conv_spec(GemmTraits traits, const Config& config, const ConvInfo& info) {
    const ConvShape& shape = info.shape;
    ConvSpec& conv = traits.conv = CommonRules::conv_spec(traits, config, info);
    const i64 merged = groups_to_merge(traits, shape), row = traits.inputs_in(128);
    const ConvShape loaded = merged_shape(traits, shape);
    conv.reuses_taps = asks_for_reuse(traits, config, shape, loaded.tap_channels()) && can_reuse_taps(loaded);
    conv.merges_groups = merged > 1;
    if (shape.pass == ConvPass::wgrad) {
      choose_wgrad_loads(traits, info, loaded);
      return conv;
    }
    conv.merges_phases = merges_phases(shape);
    if (conv.merges_phases) conv.stride_phases = false;
    // A load that runs on into the next group needs zeros in the filter.
    conv.merges_groups |= shape.groups > 1 && shape.tap_channels() % std::max(stage_k(traits, config), 1) != 0;
    conv.overlaps_stages = shape.pass == ConvPass::fprop && config.tile.k > 0 && config.tile.k <= row;
    conv.overlaps_stages = conv.overlaps_stages && unfolding(traits, config, shape).overlap != 0;
    // Each row has two extra positions.
    if (conv.reuses_taps)
      conv.pixel_vector = int(std::gcd(std::min(conv.pixel_vector, 2), shape.d_extents()[shape.rank]));
    if (conv.merges_phases) conv.pixel_vector = 1;
    return conv;
  }

  static ImplicitGemm implicit_gemm(const GemmTraits& traits, const Config& config, const ConvShape& shape) {
    const ConvSpec& conv = traits.conv;
    const int row = traits.inputs_in(128);
    const int tap_columns = conv.x_in_place ? 1 : conv.reuses_taps ? config.tile.n / reused_taps : row;
    ImplicitGemm implicit(shape, conv, shape.pass == ConvPass::wgrad ? tap_columns : stage_k(traits, config),
                          unfolding(traits, config, shape), conv.merges_groups ? groups_to_merge(traits, shape) : 1);
    if (conv.x_in_place && implicit.k != 0) implicit.k = shape.images * round_up<i64>(image_pixels(shape), row);
    return implicit;
  }

  static const char* conv_refusal(const ProblemSignature& signature, const TiledGemm& tiled) {
    const GemmTraits& traits = tiled.traits;
    const ImplicitGemm& implicit = *tiled.conv;
    const ConvShape &shape = implicit.shape, &loaded = implicit.loaded;
    const bool wgrad = shape.pass == ConvPass::wgrad;
    // A template's kernel is compiled without the shape, and so merges no groups.
    const bool loads_next_group = !wgrad && !traits.conv.merges_groups && shape.groups > 1 &&
                                  shape.tap_channels() % stage_k(traits, tiled.config) != 0;
    if (loads_next_group || !has_aligned_groups(traits, loaded))
      return "TMA needs groups whose channels fill whole rows of 128 bytes; use multistage";
    if (implicit.merged_groups > 1 && std::max(loaded.channels, loaded.filters) > 2 * traits.inputs_in(128))
      return "TMA needs a few groups whose channels add up to a multiple of 16 bytes, and to at most 256; use "
             "multistage";
    if (traits.conv.reuses_taps && !can_reuse_taps(loaded))
      return "three taps in a stage need a filter 3 wide, with no stride or dilation along W, and in dgrad no stride";
    if (transposes_x(traits) && signature.conv->pixel_alignments[0] == 0)
      return "wgrad with tf32 on wgmma needs a dy in which one stride walks the pixels of an image; use multistage";
    if (implicit.suits_tma()) return nullptr;
    return shape.rank == 2 ? "TMA takes strides up to 8, windows up to 256 wide, and paddings and overhangs up to 127; "
                             "use multistage"
                           : "with three axes TMA takes strides up to 8, windows up to 32 wide, and paddings and "
                             "overhangs up to 15; use multistage";
  }

  // wgmma reads tf32 only K-major, so wgrad takes a channels-last x through registers.
  static constexpr bool transposes_x(const GemmTraits& traits) {
    return traits.conv.pass == ConvPass::wgrad && traits.input_bytes() == 4 && !traits.conv.x_in_place;
  }

 private:
  static i64 image_pixels(const ConvShape& shape) { return shape.product_of(&ConvAxis::outputs); }

  // Of one tap, in fprop and dgrad.
  static int stage_k(const GemmTraits& traits, const Config& config) {
    return config.tile.k / (traits.conv.reuses_taps ? reused_taps : 1);
  }

  static bool has_aligned_groups(const GemmTraits& traits, const ConvShape& loaded) {
    const i64 sizes = loaded.tap_channels() | (loaded.pass == ConvPass::wgrad ? loaded.filters : 0);
    return loaded.groups == 1 || sizes % traits.inputs_in(16) == 0;
  }

  // In wgrad the three taps are a tile's N. Each image row then gets two extra positions, so rows must be long.
  static bool asks_for_reuse(const GemmTraits& traits, const Config& config, const ConvShape& shape, i64 channels) {
    const TileShape tile = config.tile;
    const bool unfolds = unfolded_pitch(traits, shape) != 0;
    if (shape.pass == ConvPass::wgrad)
      return traits.input_bytes() == 2 && shape.w().outputs() >= min_reused_width &&
             (tile.n == reused_taps * 64 ? channels > 16 && channels <= 64
                                         : tile.n == reused_taps * 32 && channels <= 32 && !unfolds);
    // 96 bytes could also be one tap's.
    return tile.k > traits.inputs_in(128) ||
           (tile.k == traits.inputs_in(96) && channels <= traits.inputs_in(32) && !unfolds);
  }
  static constexpr i64 min_reused_width = 6;

  static void choose_wgrad_loads(GemmTraits& traits, const ConvInfo& info, const ConvShape& loaded) {
    ConvSpec& conv = traits.conv;
    const i64 row = traits.inputs_in(128), pixels = image_pixels(loaded);
    const auto suits_tma = [&](int operand) { return info.pixel_alignments[operand] == traits.inputs_in(16); };
    // An image's last stage is filled up with zeros. The im2col loads of x cannot do that, and run on into the next.
    conv.x_in_place = suits_tma(0) && suits_tma(1) && loaded.is_pointwise() && !conv.merges_groups && 2 * pixels >= row;
    conv.dy_in_place = conv.x_in_place || (suits_tma(0) && pixels % row == 0 && !conv.reuses_taps);
    // With tap reuse, dy must skip the same padding as x. Only im2col loads can be narrower than a row.
    conv.dy_by_im2col =
        !conv.dy_in_place && !transposes_x(traits) && (conv.reuses_taps || conv.merges_groups || loaded.filters < row);
  }

  // Of a pixel after unfolding, or 0 if x has too many channels for that.
  static i64 unfolded_pitch(const GemmTraits& traits, const ConvShape& shape) {
    const ConvAxis& w = shape.w();
    const i64 tap_bytes = shape.channels * traits.input_bytes();
    if (shape.pass == ConvPass::dgrad || shape.groups != 1 || tap_bytes > 16 || w.taps == 1 || w.dilation != 1 ||
        shape.h().taps * tap_bytes > 128 || w.padded_size() >= 1 << 24)
      return 0;
    return round_up<i64>(shape.h().taps * shape.channels, traits.inputs_in(16));
  }

  // In fprop the last stage of a window starts early enough to end with it, and the filter has zeros for what is loaded
  // twice. wgrad loads on past the window, and drops those results. So TMA never fills a row up with zeros.
  static Unfolding unfolding(const GemmTraits& traits, const Config& config, const ConvShape& shape) {
    const i64 pitch = traits.conv.reuses_taps ? 0 : unfolded_pitch(traits, shape), window = shape.w().taps * pitch;
    const bool wgrad = shape.pass == ConvPass::wgrad;
    const i64 stage = wgrad ? traits.inputs_in(128) : config.tile.k;
    const bool overlaps = wgrad || (traits.conv.overlaps_stages && window > stage);
    return {pitch, overlaps ? round_up(window, stage) - window : 0, stage};
  }
};

}  // namespace estoc::detail

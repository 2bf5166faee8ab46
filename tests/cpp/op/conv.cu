// The header-only convolutions, on a GPU and on the emulator.
#include <cmath>
#include <random>

#include <estoc/op/conv2d.hpp>

#include "../helpers/conv_layer.hpp"
#include "../helpers/conv_reference.hpp"

namespace estoc::test {
namespace {

struct ByPixelAndChannel {
  ESTOC_HOST_DEVICE float operator()(float sum, Coordinate at) const {
    return 2 * sum + float(at.row % 7 - 3 * at.column + at.batch);
  }
};

template <class T> Images<T> images(T* data, const Index& nchw) { return {data, nchw[0], nchw[2], nchw[3], nchw[1]}; }

template <Config config, ConvPass pass> void check_convolutions(std::initializer_list<ConvCase> cases) {
  for (const ConvCase& test : cases) {
    const std::array<Index, 3> extents = test.arrays_of(pass);
    ConvArray<f16> a(extents[0], Storage::channels_last, 1), b(extents[1], Storage::channels_last, 2);
    ConvArray<double> exact(extents[2], Storage::channels_last, 0);
    test.convolve(pass, a, b, exact);
    std::vector<float> expected;
    for (const double sum : exact.values) {
      const auto index = int(expected.size()), channels = int(extents[2][1]);
      expected.push_back(ByPixelAndChannel{}(float(sum), {0, index / channels, index % channels}));
    }

    const DeviceBuffer device_a(a.values), device_b(b.values);
    const DeviceBuffer d(std::vector<float>(expected.size(), -77777));
    const auto first = images(device_a.data(), extents[0]), second = images(device_b.data(), extents[1]);
    const auto result = images(d.data(), extents[2]);
    const ConvGeometry geometry{test.stride, test.padding, test.dilation, test.groups};
    if constexpr (pass == ConvPass::fprop) conv2d<config>(first, second, result, geometry, ByPixelAndChannel{});
    if constexpr (pass == ConvPass::dgrad) conv2d_dgrad<config>(first, second, result, geometry, ByPixelAndChannel{});
    if constexpr (pass == ConvPass::wgrad) conv2d_wgrad<config>(first, second, result, geometry, ByPixelAndChannel{});
    EXPECT_EQ(d.to_host(), expected) << name_of(pass) << " with " << test.x[1] << " channels";
  }
}

constexpr Config small_tile{.tile = {64, 64}};
constexpr Config split_multistage{.tile = {32, 32}, .schedule = Schedule::multistage, .split_k = 2};
const ConvCase strided{
    .x = {2, 24, 9, 11}, .w = {20, 24, 3, 2}, .stride = {2, 3}, .padding = {1, 2}, .dilation = {1, 2}};
const ConvCase stem{.x = {2, 3, 12, 14}, .w = {9, 3, 7, 7}, .stride = 2, .padding = 3};
const ConvCase grouped{.x = {1, 128, 5, 6}, .w = {128, 64, 2, 2}, .groups = 2};

TEST(ConvTemplate, Fprop) { check_convolutions<small_tile, ConvPass::fprop>({strided, stem, grouped}); }

TEST(ConvTemplate, DgradWithSplitKAppliesTheEpilogueOnce) {
  check_convolutions<split_multistage, ConvPass::dgrad>({strided, stem, grouped});
}

TEST(ConvTemplate, Wgrad) { check_convolutions<small_tile, ConvPass::wgrad>({strided, stem, grouped}); }

// Its pixels are contiguous, as those of a channels-first array are.
TEST(ConvTemplate, OneChannelOrOneFilter) {
  const ConvCase gray{.x = {2, 1, 8, 12}, .w = {9, 1, 2, 2}}, one_filter{.x = {2, 16, 9, 13}, .w = {1, 16, 2, 2}};
  const ConvCase dilated{.x = {2, 1, 8, 12}, .w = {1, 1, 2, 4}, .padding = {1, 3}, .dilation = 2};
  check_convolutions<small_tile, ConvPass::fprop>({gray, one_filter, dilated});
  check_convolutions<split_multistage, ConvPass::dgrad>({gray, one_filter, dilated});
  check_convolutions<small_tile, ConvPass::wgrad>({gray, one_filter, dilated});
}

// Three channels are unfolded, and a 7 x 7 window then ends inside a stage.
TEST(ConvTemplate, AnInfinityInAStemStaysInfinite) {
  std::vector<f16> x(7 * 7 * 3, f16(1.0F));
  const DeviceBuffer w(x);
  for (const std::size_t index : {0, 16, 80, 146}) {
    x[index] = f16(INFINITY);
    const DeviceBuffer device_x(x);
    const DeviceBuffer y(std::vector<float>{-77777});
    conv2d<small_tile>(Images{device_x.data(), 1, 7, 7, 3}, Images{w.data(), 1, 7, 7, 3}, Images{y.data(), 1, 1, 1, 1},
                       {}, ByPixelAndChannel{});
    EXPECT_EQ(y.to_host()[0], INFINITY) << "at " << index;
    x[index] = f16(1.0F);
  }
}

#if defined(ESTOC_EMULATED)
TEST(ConvTemplate, WithoutWgmma) {
  setenv("ESTOC_ARCH", "sm80", 1);
  check_convolutions<small_tile, ConvPass::fprop>({strided, stem, grouped});
  check_convolutions<small_tile, ConvPass::wgrad>({strided});
  unsetenv("ESTOC_ARCH");
}
#endif

TEST(ConvTemplate, RefusesWhatTheConfigOrTheShapesRuleOut) {
  const DeviceBuffer<f16> inputs(1024);
  const DeviceBuffer<float> y(1024);
  const auto convolve = [&](i64 stride, i64 outputs) {
    conv2d<small_tile>(Images{inputs.data(), 1, 1, 20, 16}, Images{inputs.data(), 8, 1, 2, 16},
                       Images{y.data(), 1, 1, outputs, 8}, {.stride = stride}, ByPixelAndChannel{});
  };
  EXPECT_TRUE(throws<ArgumentError>([&] { convolve(2, 9); }, {"y has shape (1, 1, 9, 8)", "(1, 1, 10, 8)"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { convolve(9, 3); }, {"strides up to 8", "multistage"}));
}

template <int rank, class T> ChannelsLast<T, rank> view(T* data, const Dims& extents) {
  if constexpr (rank == 1)
    return ChannelsLast{data, extents[0], extents[3], extents[4]};
  else
    return ChannelsLast{data, extents[0], extents[1], extents[2], extents[3], extents[4]};
}

template <int rank, Config config, ConvPass pass> void check_layers(std::initializer_list<Layer> layers) {
  // Which of x, w and y each operand is.
  constexpr int a = pass == ConvPass::fprop ? 0 : 2, b = pass == ConvPass::wgrad ? 0 : 1, d = 3 - a - b;
  for (const Layer& layer : layers) {
    const std::array extents = layer.extents();
    const std::vector host_a = random_integers<f16>(detail::product(extents[a]), 1);
    const std::vector host_b = random_integers<f16>(detail::product(extents[b]), 2);
    std::vector<float> expected(detail::product(extents[d]));
    layer.for_each_term([&](const auto& at) { expected[at[d]] += float(host_a[at[a]]) * float(host_b[at[b]]); });
    for (int i = 0, columns = int(extents[d][4]); i < std::ssize(expected); ++i)
      expected[i] = ByPixelAndChannel{}(expected[i], {0, i / columns, i % columns});

    const auto each = [&](i64 LayerAxis::* member) {
      return rank == 1 ? PerAxis(layer.w.*member) : PerAxis(layer.d.*member, layer.h.*member, layer.w.*member);
    };
    const ConvParameters parameters{each(&LayerAxis::stride), each(&LayerAxis::before), each(&LayerAxis::after),
                                    each(&LayerAxis::dilation), layer.groups};
    const DeviceBuffer device_a(host_a), device_b(host_b);
    const DeviceBuffer device_d(std::vector<float>(expected.size(), -77777));
    const auto first = view<rank>(device_a.data(), extents[a]), second = view<rank>(device_b.data(), extents[b]);
    const auto result = view<rank>(device_d.data(), extents[d]);
    if constexpr (pass == ConvPass::fprop) conv<config>(first, second, result, parameters, ByPixelAndChannel{});
    if constexpr (pass == ConvPass::dgrad) conv_dgrad<config>(first, second, result, parameters, ByPixelAndChannel{});
    if constexpr (pass == ConvPass::wgrad) conv_wgrad<config>(first, second, result, parameters, ByPixelAndChannel{});
    EXPECT_EQ(device_d.to_host(), expected) << name_of(pass) << " with " << layer.channels << " channels";
  }
}

const Layer causal{2, 24, 20, 1, {}, {}, {.size = 37, .taps = 3, .before = 4, .dilation = 2}};
const Layer audio{2, 2, 16, 1, {}, {}, {.size = 50, .taps = 10, .before = 2, .after = 3, .stride = 5}};
const Layer video{2, 24, 20, 1, {3, 3, 2, 0}, {5, 2, 0, 1, 2}, {6, 3, 1, 2, 1, 2}};
const Layer video_stem{1, 3, 9, 1, {4, 2, 1, 0, 2}, {7, 3, 1, 1, 2}, {8, 3, 1, 1, 2}};
const Layer grouped_volume{1, 128, 128, 2, {3, 2}, {2, 1}, {5, 2, 1, 0}};

TEST(ConvTemplate, OneAxis) {
  check_layers<1, small_tile, ConvPass::fprop>({causal, audio});
  check_layers<1, split_multistage, ConvPass::dgrad>({causal, audio});
  check_layers<1, small_tile, ConvPass::wgrad>({causal, audio});
}

TEST(ConvTemplate, ThreeAxes) {
  check_layers<3, small_tile, ConvPass::fprop>({video, video_stem, grouped_volume});
  check_layers<3, split_multistage, ConvPass::dgrad>({video, video_stem, grouped_volume});
  check_layers<3, small_tile, ConvPass::wgrad>({video, video_stem, grouped_volume});
}

// A template has only some of the kernels that a plan can ask for, and small extents are what changes a plan.
template <int rank> void check_random_layers(int count) {
  std::mt19937 random(rank);
  const auto one_of = [&](std::initializer_list<i64> values) { return values.begin()[random() % values.size()]; };
  const auto random_axis = [&] {
    LayerAxis axis{0, one_of({1, 2, 3}), one_of({0, 0, 1}), one_of({0, 0, 2}), one_of({1, 1, 2}), one_of({1, 1, 2})};
    axis.size = (axis.taps - 1) * axis.dilation + one_of({1, 2, 4, rank == 1 ? 70 : 6});
    return axis;
  };
  while (count-- > 0) {
    const auto width = [&] { return one_of({1, 1, 2, 3, 4, 8, 9, 16, 40}); };
    Layer layer{one_of({1, 2, 3}), width(), width(), 1, {}, {}, random_axis()};
    if (rank == 3) layer.d = random_axis(), layer.h = random_axis();
    check_layers<rank, small_tile, ConvPass::fprop>({layer});
    check_layers<rank, split_multistage, ConvPass::dgrad>({layer});
    check_layers<rank, small_tile, ConvPass::wgrad>({layer});
  }
}

TEST(ConvTemplate, RandomLayers) {
  check_random_layers<1>(20);
  check_random_layers<3>(10);
}

TEST(ConvTemplate, RefusesParametersOfAnotherRankAndAWrongResult) {
  const DeviceBuffer<f16> inputs(1024);
  const DeviceBuffer<float> y(1024);
  const auto convolve = [&](const ConvParameters& parameters) {
    conv<small_tile>(ChannelsLast{inputs.data(), 1, 20, 16}, ChannelsLast{inputs.data(), 8, 2, 16},
                     ChannelsLast{y.data(), 1, 20, 8}, parameters, ByPixelAndChannel{});
  };
  EXPECT_TRUE(throws<ArgumentError>([&] { convolve({.stride = {1, 1}}); }, {"stride is (1, 1)", "1 spatial axis"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { convolve({.padding = 1}); }, {"y has shape (1, 20, 8)", "(1, 21, 8)"}));
}

}  // namespace
}  // namespace estoc::test

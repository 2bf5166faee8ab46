// estoc::conv2d from plain C++.
#include <cmath>

#include <estoc/estoc.hpp>

#include "../helpers/conv_reference.hpp"

namespace estoc::test {
namespace {

// With `fused`, d = relu(2 * scale * conv - c + bias), with c broadcast along dimension 0. Returns explain's text.
template <class T, class D>
std::string check(const ConvCase& test, ConvPass pass, bool fused, const char* device = "cpu") {
  const auto [first, second, written] = test.arrays_of(pass);
  const Index result = written;
  ConvArray<T> a(first, test.storage, 1), b(second, test.storage, 2);
  ConvArray<D> c({1, result[1], result[2], result[3]}, test.result_storage, 3), d(result, test.result_storage, 4);
  std::ranges::fill(d.values, D(12345.0F));
  const std::vector<float> bias = random_integers<float>(result[1], 5), scale = random_integers<float>(result[1], 6);

  ConvArray<double> expected(result, test.result_storage, 0);
  std::ranges::fill(expected.values, double(d.values.empty() ? D{} : d.values[0]));
  test.convolve(pass, a, b, expected);

  Conv2dCall call{.pass = pass,
                  .a = a.in(test.layout),
                  .b = b.in(test.layout),
                  .d = d.in(test.layout),
                  .stride = test.stride,
                  .padding = test.padding,
                  .dilation = test.dilation,
                  .groups = test.groups,
                  .layout = test.layout,
                  .device = device};
  if (fused) {
    call.c = c.in(test.layout);
    call.alpha = 2;
    call.beta = -1;
    call.bias = Tensor(bias.data(), DType::f32, {result[1]}, {1});
    call.scale_b = Tensor(scale.data(), DType::f32, {result[1]}, {1});
    call.activation = Activation::relu;
    for_each_index(result, [&](const Index& at) {
      expected[at] = std::max(2 * expected[at] * scale[at[1]] - double(c[at]) + bias[at[1]], 0.0);
    });
  }
  conv2d(call);
  const std::string explanation = explain_conv2d(call).text;
  EXPECT_TRUE(std::ranges::equal(d.values, expected.values, [](D x, double y) { return double(x) == y; }))
      << explanation;
  return explanation;
}

ConvCase random_case(std::mt19937& random) {
  const auto up_to = [&](int most) { return 1 + i64(random() % most); };
  const bool pointwise = up_to(5) == 1;
  const auto pair = [&](int most) { return pointwise ? HeightWidth(1) : HeightWidth{up_to(most), up_to(most)}; };
  const HeightWidth taps = pair(4), stride = pair(4), dilation = pair(3), border = pair(5);
  const HeightWidth padding{border.height - 1, border.width - 1};
  const auto size = [&](i64 span, i64 pad) { return std::max(span - 2 * pad, 1LL) + up_to(8) - 1; };
  const i64 groups = up_to(3), channels = up_to(5);
  return {.x = {up_to(3), groups * channels, size((taps.height - 1) * dilation.height + 1, padding.height),
                size((taps.width - 1) * dilation.width + 1, padding.width)},
          .w = {groups * up_to(5), channels, taps.height, taps.width},
          .stride = stride,
          .padding = padding,
          .dilation = dilation,
          .groups = groups,
          .storage = Storage(up_to(3) - 1),
          .result_storage = Storage(up_to(3) - 1),
          .layout = ConvLayout(up_to(2) - 1)};
}

TEST(ConvCall, RandomGeometryOnTheCpu) {
  std::mt19937 random(7);
  for (int i = 0; i < 400; ++i) {
    const ConvCase test = random_case(random);
    for (const ConvPass pass : passes) check<float, float>(test, pass, i % 2 == 0);
  }
}

TEST(ConvCall, SeveralTasksAndPanelsOnTheCpu) {
  for (const Storage storage : {Storage::channels_last, Storage::channels_first})
    for (const ConvPass pass : passes)
      check<float, float>({.x = {2, 33, 27, 24}, .w = {70, 33, 3, 3}, .stride = 2, .padding = 1, .storage = storage},
                          pass, true);
}

TEST(ConvCall, GeometryNearTheLimitsOnTheCpu) {
  constexpr i64 far = 1 << 28;
  for (const ConvPass pass : passes) {
    check<float, float>({.x = {2, 3, 5, 4}, .w = {2, 3, 3, 2}, .stride = far, .padding = far}, pass, true);
    check<float, float>({.x = {2, 3, 5, 4}, .w = {2, 3, 3, 3}, .padding = far, .dilation = far}, pass, true);
  }
}

TEST(ConvCall, TracedEpilogueReadsItsArraysInTheCallersLayout) {
  using enum detail::Operation;
  ConvArray<float> x({1, 1, 2, 3}, Storage::channels_last, 1), w({2, 1, 2, 1}, Storage::channels_last, 2);
  ConvArray<float> y({1, 2, 1, 3}, Storage::channels_last, 3);
  const float by_width[] = {10, 20, 30};
  const detail::TracedEpilogue traced{.steps = {{sum}, {source}, {add, {0, 1}}},
                                      .numbers = {},
                                      .arrays = {{"shift", Tensor(by_width, DType::f32, {3}, {1})}}};
  conv2d({.a = x.in(), .b = w.in(), .d = y.in(), .device = "cpu", .traced = &traced});
  for_each_index(y.extents, [&](const Index& at) {
    float expected = by_width[at[3]];
    for (const i64 tap : {0, 1}) expected += x[{0, 0, tap, at[3]}] * w[{at[1], 0, tap, 0}];
    EXPECT_EQ(y[at], expected);
  });
}

TEST(ConvCall, TypesOnTheCpu) {
  const ConvCase test{.x = {2, 6, 7, 9}, .w = {10, 3, 3, 2}, .stride = {1, 2}, .padding = 1, .groups = 2};
  for (const ConvPass pass : passes) {
    check<f16, f16>(test, pass, false);
    check<bf16, float>(test, pass, true);
    check<double, double>(test, pass, true);
  }
  check<s8, int>(test, ConvPass::fprop, false);
  check<s8, float>({.x = test.x, .w = {40, 6, 3, 3}, .storage = Storage::channels_first}, ConvPass::fprop, true);
}

TEST(ConvCall, EachPassOnTheEmulators) {
  const ConvCase test{.x = {2, 16, 7, 6}, .w = {24, 16, 3, 3}, .stride = {2, 1}, .padding = 1};
  for (const char* device : {"emulator:sm80", "emulator:sm90"})
    for (const ConvPass pass : passes) check<f16, float>(test, pass, pass == ConvPass::fprop, device);
}

TEST(ConvCall, EmptyResultsAndEmptyReductions) {
  for (const ConvPass pass : passes)
    for (const i64 taps : {1, 3}) {
      check<float, float>({.x = {0, 3, 4, 4}, .w = {2, 3, taps, taps}}, pass, true);
      check<float, float>({.x = {2, 0, 4, 4}, .w = {2, 0, taps, taps}}, pass, true);
      check<float, float>({.x = {2, 3, 4, 4}, .w = {0, 3, taps, taps}}, pass, true);
    }
}

TEST(ConvCall, PointwiseBecomesProductsWhereStridesAllow) {
  const auto says = [](Storage storage, ConvPass pass, const char* phrase) {
    const std::string explanation =
        check<float, float>({.x = {2, 3, 4, 5}, .w = {6, 3, 1, 1}, .storage = storage}, pass, true);
    return explanation.find(phrase) != std::string::npos ? testing::AssertionSuccess()
                                                         : testing::AssertionFailure() << explanation;
  };
  EXPECT_TRUE(says(Storage::channels_first, ConvPass::fprop, "as the product 2 x (20 x 6 x 3)"));
  EXPECT_TRUE(says(Storage::channels_last, ConvPass::wgrad, "as the product 1 x (6 x 3 x 40)"));
  EXPECT_TRUE(says(Storage::channels_first, ConvPass::wgrad, "groups 1, f32"));
  EXPECT_TRUE(says(Storage::with_gaps, ConvPass::dgrad, "groups 1, f32"));
}

TEST(ConvCall, BadInputWritesNothing) {
  const ConvArray<float> x({1, 4, 5, 5}, Storage::channels_last, 1), w({6, 4, 3, 3}, Storage::channels_last, 2);
  const ConvArray<float> y({1, 6, 3, 3}, Storage::channels_last, 3);
  const auto refuses = [&](const std::function<void(Conv2dCall&)>& spoil, std::initializer_list<const char*> phrases) {
    Conv2dCall call{.a = x.in(), .b = w.in(), .d = y.in(), .device = "cpu"};
    spoil(call);
    return throws<Error>([&] { conv2d(call); }, phrases);
  };
  const auto vector = [&](i64 length) { return Tensor(x.values.data(), DType::f32, {length}, {1}); };
  using Call = Conv2dCall;
  EXPECT_TRUE(refuses([](Call& call) { call.dilation = {1, 3}; }, {"w (6, 4, 3, 3)", "width of 7", "only 5"}));
  EXPECT_TRUE(refuses([](Call& call) { call.stride = 0; }, {"stride is (0, 0)"}));
  EXPECT_TRUE(refuses([](Call& call) { call.padding = {0, -1}; }, {"padding is (0, -1)"}));
  EXPECT_TRUE(refuses([](Call& call) { call.padding = 1 << 29; }, {"x (1, 4, 5, 5)", "below 2^30"}));
  EXPECT_TRUE(refuses([](Call& call) { call.groups = 3; }, {"4 channels", "groups is 3"}));
  EXPECT_TRUE(refuses([](Call& call) { call.groups = 2; }, {"2 for each of 2 groups", "w (6, 4, 3, 3) has 4"}));
  EXPECT_TRUE(refuses([](Call& call) { call.layout = ConvLayout::nhwc; }, {"5 channels", "has 3", "nhwc"}));
  EXPECT_TRUE(refuses([](Call& call) { call.b.shape[2] = 0; }, {"w (6, 4, 0, 3) has a height of 0"}));
  EXPECT_TRUE(refuses([](Call& call) { call.padding = 1; }, {"d has shape (1, 6, 3, 3)", "(1, 6, 5, 5)"}));
  EXPECT_TRUE(refuses([](Call& call) { call.activation = Activation::swiglu; }, {"not for convolutions"}));
  EXPECT_TRUE(refuses([](Call& call) { call.b.dtype = DType::f16; }, {"x is f32 but w is f16"}));
  EXPECT_TRUE(refuses([](Call& call) { call.a.dtype = call.b.dtype = DType::e4m3; }, {"x is e4m3"}));
  EXPECT_TRUE(refuses([](Call& call) { call.a.data = call.d.data; }, {"d overlaps x"}));
  EXPECT_TRUE(refuses([&](Call& call) { call.bias = vector(3); }, {"bias has shape (3,)", "(6,)"}));
  EXPECT_TRUE(refuses([&](Call& call) { call.c = vector(6); }, {"c (6,) does not broadcast", "(1, 6, 3, 3)"}));
  EXPECT_TRUE(refuses([&](Call& call) { call.scale_a = vector(6); }, {"scale_a has shape (6,)"}));
  EXPECT_TRUE(refuses([](Call& call) { call.a = Tensor(call.a.data, DType::f32, {4, 5, 5}, {25, 5, 1}); },
                      {"x (4, 5, 5) must have 4 dimensions", "single image"}));
  const auto as_dgrad = [](Call& call) {
    call.pass = ConvPass::dgrad;
    std::swap(call.a, call.d);
    return &call;
  };
  EXPECT_TRUE(refuses([&](Call& call) { as_dgrad(call)->stride = 2; }, {"dy has shape (1, 6, 3, 3)", "(1, 6, 2, 2)"}));
  EXPECT_TRUE(refuses([&](Call& call) { as_dgrad(call)->b.dtype = DType::s8, call.a.dtype = DType::s8; },
                      {"dy is s8", "gradient"}));
  EXPECT_TRUE(refuses([](Call& call) { call.pass = ConvPass::wgrad, call.batch_invariant = true; },
                      {"batch_invariant", "sums over the batch"}));
  EXPECT_EQ(y.values, random_integers<float>(y.values.size(), 3));
}

}  // namespace
}  // namespace estoc::test

// estoc::conv and estoc::conv_transpose from plain C++.
#include <estoc/estoc.hpp>

#include "../helpers/support.hpp"

namespace estoc::test {
namespace {

Tensor dense(const std::vector<float>& values, const Dims& shape) {
  Dims strides = shape;
  for (int i = shape.size() - 1, step = 1; i >= 0; step *= int(shape[i--])) strides[i] = step;
  return {values.data(), DType::f32, shape, strides};
}

using Floats = std::vector<float>;

TEST(ConvOfAnyRank, ThePassesOfACausalConvolution) {
  const Floats x{1, 2, 3, 4}, w{1, 10, 100}, dy{1, 0, 0, 2};
  const auto run = [](ConvPass pass, const Floats& a, const Floats& b, i64 length) {
    const Floats d(length, 12345);
    const auto sequence = [](const Floats& values) { return dense(values, {1, 1, std::ssize(values)}); };
    conv({.pass = pass,
          .a = sequence(a),
          .b = sequence(b),
          .d = sequence(d),
          .padding = 2,
          .padding_after = 0,
          .device = "cpu"});
    return Floats(d);
  };
  EXPECT_EQ(run(ConvPass::fprop, x, w, 4), (Floats{100, 210, 321, 432}));
  EXPECT_EQ(run(ConvPass::dgrad, dy, w, 4), (Floats{100, 2, 20, 200}));
  EXPECT_EQ(run(ConvPass::wgrad, dy, x, 3), (Floats{4, 6, 9}));
}

TEST(ConvOfAnyRank, EachOfThreeAxesHasItsOwnParameters) {
  const Floats x{1, 2, 3, 4, 5, 6}, w{1, 10}, y(8, 12345);
  const ConvCall call{.a = dense(x, {1, 2, 1, 3, 1}),
                      .b = dense(w, {1, 2, 1, 1, 1}),
                      .d = dense(y, {1, 2, 2, 2, 1}),
                      .stride = {1, 1, 2},
                      .padding = {1, 0, 0},
                      .padding_after = {0, 1, 0},
                      .layout = ConvLayout::nhwc,
                      .device = "cpu"};
  conv(call);
  EXPECT_EQ(y, (Floats{10, 30, 0, 0, 41, 63, 0, 0}));
  EXPECT_TRUE(explain_conv(call).text.starts_with("conv3d fprop, x (1, 2, 1, 3, 1)"));
}

TEST(ConvOfAnyRank, Transposed) {
  const Floats x{1, 2}, w{1, 10}, y(7, 12345);
  const ConvCall call{.a = dense(x, {1, 1, 2}),
                      .b = dense(w, {1, 1, 2}),
                      .d = dense(y, {1, 1, 7}),
                      .dilation = 3,
                      .output_padding = 2,
                      .device = "cpu"};
  conv_transpose(call);
  EXPECT_EQ(y, (Floats{1, 2, 0, 10, 20, 0, 0}));
  EXPECT_TRUE(explain_conv_transpose(call).text.starts_with("conv_transpose"));
}

TEST(ConvOfAnyRank, BadInputWritesNothing) {
  const Floats x(5, 1), w(3, 1), y(3, 12345);
  const auto refuses = [&](auto function, auto spoil, std::initializer_list<const char*> phrases) {
    ConvCall call{.a = dense(x, {1, 1, 5}), .b = dense(w, {1, 1, 3}), .d = dense(y, {1, 1, 3}), .device = "cpu"};
    spoil(call);
    return throws<ArgumentError>([&] { function(call, nullptr); }, phrases);
  };
  using Call = ConvCall;
  EXPECT_TRUE(refuses(conv, [](Call& call) { call.stride = {1, 1}; }, {"stride is (1, 1)", "1 spatial axis"}));
  EXPECT_TRUE(refuses(conv, [](Call& call) { call.padding_after = -1; }, {"padding_after is (-1,)"}));
  EXPECT_TRUE(refuses(conv, [](Call& call) { call.padding_after = 1; }, {"d has shape (1, 1, 3)", "(1, 1, 4)"}));
  EXPECT_TRUE(refuses(conv, [](Call& call) { call.output_padding = 1; }, {"only for conv_transpose"}));
  EXPECT_TRUE(refuses(conv, [&](Call& call) { call.b = dense(w, {1, 3}); }, {"w (1, 3) must have 3, 4 or 5"}));
  EXPECT_TRUE(refuses(conv_transpose, [](Call& /*call*/) {}, {"d has shape (1, 1, 3)", "(1, 1, 7)"}));
  EXPECT_TRUE(refuses(conv_transpose, [](Call& call) { call.output_padding = 1; }, {"output_padding is 1"}));
  EXPECT_TRUE(refuses(conv_transpose, [](Call& call) { call.pass = ConvPass::wgrad; }, {"pass is set"}));
  EXPECT_EQ(y, Floats(3, 12345));
}

}  // namespace
}  // namespace estoc::test

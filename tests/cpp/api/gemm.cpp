// estoc::gemm from plain C++.
#include <cmath>

#include <estoc/estoc.hpp>

#include "../helpers/gemm_reference.hpp"

namespace estoc::test {
namespace {

template <class T, class D>
void check_on(const char* device, int m, int n, int k, int padding, const Config& config = {}) {
  HostMatrices<T, Layout::row_major> a(2, m, k, padding, padding, 1);
  HostMatrices<T, Layout::column_major> b(1, k, n, padding, padding, 2);
  HostMatrices<float, Layout::row_major> c(2, m, n, 0, 0, 3);
  HostMatrices<D, Layout::row_major> d(2, m, n, padding, padding, 4);
  d.poison();
  const auto expected = expected_buffer(a, b, d, [&](float sum, Coordinate at) { return 2 * sum - c.view()[at]; });
  gemm({.a = a.view(),
        .b = b.view(),
        .c = c.view(),
        .d = d.view(),
        .alpha = 2,
        .beta = -1,
        .config = config,
        .device = device});
  EXPECT_EQ(as_floats(d.buffer), expected) << device;
}

TEST(GemmCall, Cpu) {
  check_on<f16, bf16>("cpu", 37, 53, 300, 3);
  check_on<float, float>("cpu", 150, 170, 520, 1);
  check_on<double, double>("cpu", 1, 70, 9, 0);
}

TEST(GemmCall, EmulatedHopper) {
  check_on<bf16, bf16>("emulator:sm90", 72, 136, 136, 8,
                       {.tile = {128, 64}, .cluster = {1, 2}, .schedule = Schedule::pingpong});
}

TEST(GemmCall, EmulatedAmpereWithRepackAndSplitK) {
  check_on<f16, float>("emulator:sm80", 21, 35, 150, 1, {.tile = {64, 64}, .split_k = 2});
}

TEST(GemmCall, BadInputWritesNothing) {
  std::vector<float> x(64, 1), d(64, 7);
  const Tensor square = row_major(x.data(), 8, 8), result = row_major(d.data(), 8, 8);
  const auto refuses = [](const GemmCall& call, std::initializer_list<const char*> phrases) {
    return throws<Error>([&] { gemm(call); }, phrases);
  };
  EXPECT_TRUE(refuses({.a = row_major(x.data(), 8, 4), .b = square, .d = result}, {"4 columns", "8 rows"}));
  EXPECT_TRUE(refuses({.a = square, .b = square, .d = row_major(d.data(), 4, 8)}, {"d has shape (4, 8)"}));
  EXPECT_TRUE(refuses({.a = square, .b = result, .d = result}, {"d overlaps b"}));
  EXPECT_TRUE(refuses({.a = square, .b = square, .d = row_major(d.data(), 8, 8, 4)}, {"elements overlap"}));
  EXPECT_TRUE(
      refuses({.a = Tensor(nullptr, DType::f32, {8, 8}, {8, 1}), .b = square, .d = result}, {"a has a null pointer"}));
  EXPECT_TRUE(
      refuses({.a = Tensor(x.data(), DType::f32, {8, 8}, {1}), .b = square, .d = result}, {"one stride for each"}));
  EXPECT_TRUE(refuses({.a = row_major(x.data(), -8, 8), .b = square, .d = result}, {"negative"}));
  EXPECT_TRUE(refuses({.a = row_major(x.data(), 1LL << 62, 8), .b = square, .d = result}, {"too large"}));
  EXPECT_TRUE(refuses({.a = square, .b = Tensor(x.data(), DType::f32, {8, 8}, {8, 1}, 0), .d = result},
                      {"b is on cuda:0", "a is on the host"}));
  EXPECT_EQ(d, std::vector<float>(64, 7));
}

TEST(GemmCall, GpuArraysNeverRunOnTheCpu) {
  std::vector<f16> memory(128);
  const Tensor x(memory.data(), DType::f16, {8, 8}, {8, 1}, 0), d(memory.data() + 64, DType::f16, {8, 8}, {8, 1}, 0);
  EXPECT_TRUE(throws<ArgumentError>([&] { gemm({.a = x, .b = x, .d = d, .device = "cpu"}); },
                                    {"GPU arrays run where they are"}));
}

// Random small integers in a dense array of any rank, which a reference reads with broadcasting.
template <class T> struct Array {
  Dims shape;
  std::vector<T> values;

  Array(const Dims& extents, unsigned seed)
      : shape(extents), values(random_integers<T>(detail::product(shape), seed)) {}

  operator Tensor() const {
    Dims strides = shape;
    for (i64 i = shape.size() - 1, stride = 1; i >= 0; stride *= shape[int(i--)]) strides[int(i)] = stride;
    return {values.data(), dtype_of<T>, shape, strides};
  }
  double operator()(i64 batch, i64 row, i64 column) const {
    const int rank = shape.size();
    const i64 columns = shape[rank - 1], rows = rank > 1 ? shape[rank - 2] : 1, batches = rank > 2 ? shape[0] : 1;
    return double(values[(batch % batches * rows + row % rows) * columns + column % columns]);
  }
};

constexpr float unwritten_value = 12345.5F;

Array<float> poisoned(const Dims& shape) {
  Array<float> array(shape, 0);
  std::ranges::fill(array.values, unwritten_value);
  return array;
}

template <class A, class B>
double dot(const Array<A>& a, const Array<B>& b, i64 batch, i64 row, i64 column, i64 first = 0, i64 end = -1) {
  double sum = 0;
  for (i64 k = first; k < (end < 0 ? a.shape[a.shape.size() - 1] : end); ++k)
    sum += a(batch, row, k) * b(batch, k, column);
  return sum;
}

// Compares with expected(batch, row, column). The tolerance is relative to 1 + |expected|.
template <class T, class Expected>
testing::AssertionResult holds(const Array<T>& d, Expected expected, double tolerance = 0) {
  const i64 columns = d.shape[d.shape.size() - 1], rows = d.shape[d.shape.size() - 2];
  for (i64 i = 0; i < i64(d.values.size()); ++i) {
    const double wanted = expected(i / columns / rows, i / columns % rows, i % columns), got = double(d.values[i]);
    if (!(std::abs(got - wanted) <= tolerance * (1 + std::abs(wanted))))
      return testing::AssertionFailure() << "element " << i << " is " << got << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

TEST(GemmCall, Fp8WithEveryTerm) {
  const Array<e4m3> a({3, 21, 70}, 1);
  const Array<e5m2> b({70, 45}, 2);
  const Array<bf16> c({3, 21, 45}, 3);
  const Array<float> scale_b({1, 45}, 4);
  const float scale_d = 0.25F;
  // Only in the first case can the batch be folded into M.
  for (const auto& [scale_shape, bias_shape] :
       {std::pair<Dims, Dims>{{3, 21, 1}, {45}}, {{21, 1}, {45}}, {{3, 21, 1}, {3, 1, 45}}}) {
    const Array<float> scale_a(scale_shape, 5);
    const Array<f16> bias(bias_shape, 6);
    const auto expected = [&](i64 g, i64 i, i64 j) {
      const double scaled = 2 * scale_a(g, i, 0) * scale_b(g, 0, j) * dot(a, b, g, i, j);
      return scale_d * std::max(scaled - 3 * c(g, i, j) + bias(g, 0, j), 0.0);
    };
    const Array<float> d = poisoned(c.shape);
    GemmCall call{.a = a,
                  .b = b,
                  .c = c,
                  .d = d,
                  .alpha = 2,
                  .beta = -3,
                  .device = "cpu",
                  .bias = bias,
                  .activation = Activation::relu,
                  .scale_a = scale_a,
                  .scale_b = scale_b,
                  .scale_d = Tensor(&scale_d, DType::f32, {}, {})};
    gemm(call);
    EXPECT_TRUE(holds(d, expected));
    const Array<e4m3> narrow(c.shape, 7);
    call.d = narrow;
    gemm(call);
    EXPECT_TRUE(holds(narrow, [&](i64 g, i64 i, i64 j) { return e4m3(float(std::min(expected(g, i, j), 448.0))); }));
  }
}

TEST(GemmCall, Activations) {
  using enum Activation;
  const std::pair<Activation, double (*)(double)> cases[] = {
      {leaky_relu, [](double x) { return x > 0 ? x : 0.01 * x; }},
      {gelu, [](double x) { return x * (1 + std::erf(x / std::sqrt(2))) / 2; }},
      {gelu_tanh, [](double x) { return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2; }},
      {silu, [](double x) { return x * logistic(x); }},
      {sigmoid, logistic},
      {tanh, [](double x) { return std::tanh(x); }},
      {hardswish, [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }}};
  const Array<float> a({40, 90}, 1), b({90, 50}, 2);
  const Array<double> wide_a(a.shape, 1), wide_b(b.shape, 2);
  for (const auto& one : cases) {
    const auto expected = [&](i64 g, i64 i, i64 j) { return one.second(dot(a, b, g, i, j) / 16); };
    const Array<float> d = poisoned({40, 50});
    gemm({.a = a, .b = b, .d = d, .alpha = 1.0 / 16, .device = "cpu", .activation = one.first});
    EXPECT_TRUE(holds(d, expected, 1e-6)) << int(one.first);
    const Array<double> wide_d(d.shape, 3);
    gemm({.a = wide_a, .b = wide_b, .d = wide_d, .alpha = 1.0 / 16, .device = "cpu", .activation = one.first});
    EXPECT_TRUE(holds(wide_d, expected, 1e-14)) << int(one.first);
  }
}

TEST(GemmCall, IntegersPassThroughNoFloat) {
  const Array<s8> a({19, 40}, 1), b({40, 37}, 2);
  const Array<int> bias({37}, 3), d({19, 37}, 4);
  gemm({.a = a,
        .b = b,
        .d = d,
        .alpha = 1000001,
        .device = "cpu",
        .bias = bias,
        .activation = Activation::relu,
        .scale_d = 3.0});
  EXPECT_TRUE(
      holds(d, [&](i64 g, i64 i, i64 j) { return 3 * std::max(1000001 * dot(a, b, g, i, j) + bias(g, 0, j), 0.0); }));
}

TEST(GemmCall, BlockScales) {
  const Array<e4m3> a({2, 29, 300}, 1), b({2, 300, 150}, 2);
  const Array<float> scale_a({2, 29, 3}, 3), scale_b({2, 3, 2}, 4);
  const auto expected = [&](i64 g, i64 i, i64 j) {
    double sum = 0;
    for (i64 k = 0; k < 300; ++k)
      sum += scale_a(g, i, k / 128) * scale_b(g, k / 128, j / 128) * a(g, i, k) * b(g, k, j);
    return sum;
  };
  const Array<float> d = poisoned({2, 29, 150}), by_columns = poisoned({2, 150, 29});
  GemmCall call{.a = a, .b = b, .d = d, .device = "cpu", .scale_a = scale_a, .scale_b = scale_b};
  gemm(call);
  EXPECT_TRUE(holds(d, expected));
  call.d = Tensor(by_columns.values.data(), DType::f32, d.shape, {29LL * 150, 1, 29});
  gemm(call);
  EXPECT_TRUE(holds(by_columns, [&](i64 g, i64 j, i64 i) { return expected(g, i, j); }));
}

TEST(GemmCall, Swiglu) {
  const Array<f16> a({27, 410}, 1), b({410, 86}, 2), c({27, 86}, 3), bias({86}, 4);
  const Array<float> scale_b({1, 86}, 5), d = poisoned({27, 43});
  gemm({.a = a,
        .b = b,
        .c = c,
        .d = d,
        .alpha = 1.0 / 64,
        .device = "cpu",
        .bias = bias,
        .activation = Activation::swiglu,
        .scale_b = scale_b});
  const auto linear = [&](i64 i, i64 j) {
    return scale_b(0, 0, j) * dot(a, b, 0, i, j) / 64 + c(0, i, j) + bias(0, 0, j);
  };
  EXPECT_TRUE(
      holds(d, [&](i64, i64 i, i64 j) { return linear(i, j) * logistic(linear(i, j)) * linear(i, j + 43); }, 2e-6));
}

TEST(GemmCall, TracedEpilogue) {
  using enum detail::Operation;
  const Array<float> a({15, 20}, 1), b({20, 33}, 2), d({15, 33}, 3), before(d.shape, 3);
  const Array<u8> unused({33}, 4);
  // where(x < 5, x * d, 0.5), after a step that nothing uses
  detail::TracedEpilogue traced{{{source, {0}},
                                 {sum},
                                 {number, {0}},
                                 {less, {1, 2}},
                                 {source, {1}},
                                 {multiply, {1, 4}},
                                 {number, {1}},
                                 {where, {3, 5, 6}}},
                                {5, 0.5},
                                {{"unused", unused}, {"old", d}}};
  const GemmCall call{.a = a, .b = b, .d = d, .alpha = 2, .device = "cpu", .traced = &traced};
  gemm(call);
  EXPECT_TRUE(holds(d, [&](i64 g, i64 i, i64 j) {
    const double x = 2 * dot(a, b, g, i, j);
    return x < 5 ? x * before(g, i, j) : 0.5;
  }));
  traced.steps[3].operands[1] = 3;
  EXPECT_TRUE(throws<ArgumentError>([&] { gemm(call); }, {"step 3", "earlier steps"}));
}

TEST(GemmCall, GroupsOfRows) {
  const Array<bf16> a({460, 200}, 1), b({5, 200, 70}, 2), bias({5, 70}, 3);
  const Array<float> scale_a({460, 1}, 4), scale_b({5, 1, 1}, 5);
  for (const auto& [offsets, ends] :
       {std::pair<std::array<int, 5>, std::array<int, 5>>{{0, 7, 7, 430, 450}, {0, 7, 7, 430, 450}},
        {{0, 30, 30, 999, 999}, {0, 30, 30, 460, 460}}}) {
    const Array<float> d = poisoned({460, 70});
    gemm({.a = a,
          .b = b,
          .d = d,
          .device = "cpu",
          .bias = bias,
          .scale_a = scale_a,
          .scale_b = scale_b,
          .offsets = Tensor(offsets.data(), DType::s32, {5}, {1})});
    EXPECT_TRUE(holds(d, [&](i64, i64 i, i64 j) -> double {
      const i64 g = std::ranges::upper_bound(ends, i) - ends.begin();
      return g == 5 ? unwritten_value : scale_a(0, i, 0) * scale_b(g, 0, 0) * dot(a, b, g, i, j) + bias(0, g, j);
    }));
  }
}

TEST(GemmCall, GroupsOfK) {
  const Array<f16> a({25, 600}, 1), b({600, 40}, 2), c({4, 1, 40}, 3);
  const int offsets[] = {13, 13, 500, 700}, bounds[] = {0, 13, 13, 500, 600};
  const Array<float> d = poisoned({4, 25, 40});
  gemm({.a = a, .b = b, .c = c, .d = d, .device = "cpu", .offsets = Tensor(offsets, DType::s32, {4}, {1})});
  EXPECT_TRUE(holds(d, [&](i64 g, i64 i, i64 j) { return dot(a, b, 0, i, j, bounds[g], bounds[g + 1]) + c(g, i, j); }));
}

TEST(GemmCall, List) {
  const Array<f16> a({9, 24}, 1), b({24, 16}, 2), other({16, 40}, 3);
  for (const char* device : {"cpu", "emulator:sm80"}) {
    const Array<float> first = poisoned({9, 16}), second = poisoned({24, 40}), none({0, 16}, 0);
    const GemmCall calls[] = {{.a = a, .b = b, .d = first, .config = {.tile = {64, 64}}, .device = device},
                              {.a = row_major(a.values.data(), 0, 24), .b = b, .d = none},
                              {.a = b, .b = other, .d = second}};
    gemm(calls);
    EXPECT_TRUE(holds(first, [&](i64 g, i64 i, i64 j) { return dot(a, b, g, i, j); })) << device;
    EXPECT_TRUE(holds(second, [&](i64 g, i64 i, i64 j) { return dot(b, other, g, i, j); })) << device;
  }
}

TEST(GemmCall, BadFusionsAndListsWriteNothing) {
  const Array<float> x({8, 8}, 1), seven({7}, 2), long_k_a({8, 256}, 3), long_k_b({256, 8}, 4), blocks({8, 2}, 5);
  const Array<float> d = poisoned({8, 8}), second = poisoned({8, 8});
  const Array<int> offsets({2}, 6);
  const auto refuses = [](std::initializer_list<GemmCall> calls, std::initializer_list<const char*> phrases) {
    return throws<Error>([&] { calls.size() == 1 ? gemm(*calls.begin()) : gemm(std::span(calls)); }, phrases);
  };
  EXPECT_TRUE(refuses({{.a = x, .b = x, .d = d, .bias = seven}}, {"bias has shape (7,)", "(8,)"}));
  EXPECT_TRUE(refuses({{.a = x, .b = x, .d = d, .scale_b = x}}, {"scale_b has shape (8, 8)", "(1, 8)"}));
  EXPECT_TRUE(refuses({{.a = x, .b = x, .d = d, .scale_d = offsets}}, {"scale_d is s32"}));
  EXPECT_TRUE(refuses({{.a = long_k_a, .b = long_k_b, .d = d, .scale_a = blocks}}, {"block scales need FP8"}));
  EXPECT_TRUE(refuses({{.a = x, .b = x, .d = d, .math = Math::fp8_fast}}, {"for FP8 inputs"}));
  EXPECT_TRUE(
      refuses({{.a = x, .b = x, .d = d, .activation = Activation::swiglu}}, {"must have the result's, (8, 4)"}));
  EXPECT_TRUE(refuses({{.a = x, .b = x, .d = d, .offsets = offsets}}, {"must have the result's, (2, 8, 8)"}));
  const int sizes[] = {5, 3};
  const Array<float> halves = poisoned({2, 8, 8});
  EXPECT_TRUE(refuses({{.a = x, .b = x, .d = halves, .offsets = Tensor(sizes, DType::s32, {2}, {1})}},
                      {"offsets[1] is 3", "cumulative sum"}));
  EXPECT_TRUE(holds(halves, [](i64, i64, i64) { return unwritten_value; }));
  EXPECT_TRUE(refuses({{.a = x, .b = x, .d = d, .bias = row_major(d.values.data(), 1, 8)}}, {"d overlaps bias"}));
  const GemmCall good{.a = x, .b = x, .d = d};
  EXPECT_TRUE(refuses({good, {.a = long_k_a, .b = x, .d = second}}, {"problem 1: a (8, 256)"}));
  EXPECT_TRUE(refuses({good, {.a = x, .b = d, .d = second}}, {"d of problem 0 overlaps b of problem 1"}));
  EXPECT_TRUE(refuses({good, {.a = x, .b = x, .d = second, .config = {.stages = 3}}}, {"config differs"}));
  EXPECT_TRUE(holds(d, [](i64, i64, i64) { return unwritten_value; }));
  EXPECT_EQ(second.values, d.values);
}

}  // namespace
}  // namespace estoc::test

// The header-only template, on a GPU and on the emulator.
#include <random>

#include <estoc/op/gemm.hpp>

#include "../helpers/gemm_reference.hpp"

namespace estoc::test {
namespace {

constexpr Layout by_rows = Layout::row_major, by_columns = Layout::column_major;

// Depends on each coordinate in a different way. `bias` has exactly one value per column, so an overrun shows.
struct Mixed {
  const float* bias;
  ESTOC_HOST_DEVICE float operator()(float sum, Coordinate at) const {
    return 2 * sum + bias[at.column] + float(at.row % 5 - 3 * at.batch);
  }
};

// Counts calls with a nonzero accumulator. Past the edge of the result, the accumulator must be 0.
template <class Epilogue> struct Counted {
  Epilogue epilogue;
  u32* calls;
  ESTOC_DEVICE float operator()(float sum, Coordinate at) const {
    if (sum != 0) arch::atomic_add(calls, 1);
    return epilogue(sum, at);
  }
};

struct Case {
  int batches, m, n, k, padding = 0, offset = 0, b_batches = batches;
};

template <Config config, class T, class D, Layout a_layout, Layout b_layout, Layout d_layout, class B = T>
void check(std::initializer_list<Case> cases) {
  for (const Case& c : cases) {
    HostMatrices<T, a_layout> a(c.batches, c.m, c.k, c.padding, c.offset, 1);
    HostMatrices<B, b_layout> b(c.b_batches, c.k, c.n, c.padding, c.offset, 2);
    HostMatrices<D, d_layout> d(c.batches, c.m, c.n, c.padding, c.offset, 3);
    d.poison();
    const auto bias = random_integers<float>(c.n, 4);
    const DeviceBuffer device_a(a.buffer);
    const DeviceBuffer device_b(b.buffer);
    const DeviceBuffer device_d(d.buffer);
    const DeviceBuffer device_bias(bias);
    const DeviceBuffer calls(std::vector<u32>{0});
    gemm<config>(a.at(device_a.data()), b.at(device_b.data()), d.at(device_d.data()),
                 Counted<Mixed>{{device_bias.data()}, calls.data()});
    u32 not_zero = 0;
    expected_buffer(a, b, d, [&](float sum, Coordinate) { return float(not_zero += u32(sum != 0)); });
    EXPECT_EQ(calls.to_host()[0], not_zero);
    EXPECT_EQ(as_floats(device_d.to_host()), expected_buffer(a, b, d, Mixed{bias.data()}))
        << c.m << 'x' << c.n << 'x' << c.k;
  }
}

TEST(GemmTemplate, AlignedUnalignedAndEmpty) {
  check<Config{.tile = {128, 64}, .cluster = {2, 1}}, f16, f16, by_rows, by_columns, by_rows>({{2, 136, 72, 72, 8},
                                                                                               {1, 33, 45, 21, 2, 1},
                                                                                               {3, 8, 8, 8, 0, 0, 1},
                                                                                               {1, 5, 9, 0},
                                                                                               {1, 0, 8, 8},
                                                                                               {1, 20, 21, 16, 3}});
}

TEST(GemmTemplate, TransposedProductKeepsTheCallersCoordinates) {
  check<Config{.tile = {16, 64}, .schedule = Schedule::pingpong}, bf16, float, by_rows, by_rows, by_columns>(
      {{2, 40, 136, 72}});
}

TEST(GemmTemplate, MixedPair) {
  check<Config{.tile = {64, 64}}, e4m3, float, by_rows, by_columns, by_rows, bf16>(
      {{2, 72, 40, 144}, {1, 9, 7, 30, 1}});
}

// Vectors need enough work for every multiprocessor.
TEST(GemmTemplate, TransposesBytesByVectorsOrByElements) {
  setenv("ESTOC_EMULATOR_MULTIPROCESSORS", "1", 1);
  check<Config{.tile = {64, 64}}, e4m3, float, by_columns, by_rows, by_rows>({{2, 48, 272, 137}, {1, 512, 7, 130}});
  unsetenv("ESTOC_EMULATOR_MULTIPROCESSORS");
}

TEST(GemmTemplate, SplitKAppliesTheEpilogueOnce) {
  check<Config{.tile = {64, 64}, .schedule = Schedule::multistage, .split_k = 3}, bf16, bf16, by_columns, by_rows,
        by_rows>({{2, 40, 24, 400}, {1, 9, 7, 30, 1}});
}

TEST(GemmTemplate, GemvCallsTheEpilogueOnlyInsideTheResult) {
  check<Config{.schedule = Schedule::gemv, .alignment = 1}, f16, f16, by_rows, by_columns, by_rows>({{2, 3, 13, 40}});
}

// A template has only some of the kernels that a plan can ask for, and small extents are what changes a plan.
TEST(GemmTemplate, RandomShapes) {
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<int> values) { return values.begin()[random() % values.size()]; };
  const auto extent = [&] { return one_of({1, 1, 2, 7, 8, 16, 33, 48, 80}); };
  for (int i = 0; i < 20; ++i) {
    Case c{one_of({1, 2}), extent(), extent(), extent(), one_of({0, 0, 3, 16}), one_of({0, 0, 1})};
    c.b_batches = one_of({1, c.batches});
    check<Config{.tile = {64, 64}}, e4m3, float, by_columns, by_rows, by_rows>({c});
    check<Config{.tile = {64, 64}}, e4m3, float, by_rows, by_columns, by_rows, bf16>({c});
    check<Config{.tile = {16, 64}, .schedule = Schedule::pingpong}, bf16, float, by_rows, by_rows, by_columns>({c});
    check<Config{.tile = {64, 64}, .schedule = Schedule::multistage, .split_k = 3}, bf16, bf16, by_columns, by_rows,
          by_rows>({c});
  }
}

#if defined(ESTOC_EMULATED)
TEST(GemmTemplate, WithoutWgmma) {
  setenv("ESTOC_ARCH", "sm80", 1);
  check<Config{.tile = {128, 64}, .cluster = {2, 1}}, f16, f16, by_rows, by_columns, by_rows>({{2, 136, 72, 72, 8}});
  const auto named = [] {
    check<Config{.tile = {16, 64}, .schedule = Schedule::pingpong}, bf16, float, by_rows, by_rows, by_columns>(
        {{1, 8, 8, 8}});
  };
  EXPECT_TRUE(throws<DeviceError>(named, {"pingpong schedule", "needs a Hopper GPU"}));
  unsetenv("ESTOC_ARCH");
}
#endif

TEST(GemmTemplate, RefusesShapesThatDoNotMatch) {
  const DeviceBuffer<f16> memory(1024);
  const auto multiply = [&] {
    gemm<Config{.tile = {128, 64}, .cluster = {2, 1}}>(row_major(memory.data(), 8, 16),
                                                       column_major(memory.data(), 8, 8),
                                                       row_major(memory.data() + 512, 8, 8), Counted<Mixed>{});
  };
  EXPECT_TRUE(throws<ArgumentError>(multiply, {"a (8, 16)", "b (8, 8)"}));
}

}  // namespace
}  // namespace estoc::test

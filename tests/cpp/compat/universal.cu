// GemmUniversal, GemmSplitKParallel, GemmArray and GemmGrouped. They have the same types, and so share their kernels.
#include <cutlass/gemm/device/gemm_array.h>
#include <cutlass/gemm/device/gemm_grouped.h>
#include <cutlass/gemm/device/gemm_splitk_parallel.h>
#include <cutlass/gemm/device/gemm_universal.h>
#include <cutlass/gemm/kernel/default_gemm_grouped.h>
#include <cutlass/util/reference/device/gemm.h>

#include "support.hpp"

namespace compat_universal_test {

using namespace cutlass;
using namespace cutlass::layout;
using namespace cutlass::gemm;
using estoc::test::array_on_device, estoc::test::CompatBatch, estoc::test::CompatProblem;

using Tile = GemmShape<64, 64, 32>;
using Warp = GemmShape<32, 32, 32>;
using Instruction = GemmShape<16, 8, 16>;
using Linear = epilogue::thread::LinearCombination<half_t, 8, float, float>;
using InOrder = threadblock::GemmIdentityThreadblockSwizzle<>;
constexpr ComplexTransform as_it_is = ComplexTransform::kNone;

template <class Swizzle = InOrder, class LayoutC = RowMajor, bool... indexed>
using Universal = device::GemmUniversal<half_t, RowMajor, half_t, ColumnMajor, half_t, LayoutC, float,
                                        arch::OpClassTensorOp, arch::Sm80, Tile, Warp, Instruction, Linear, Swizzle, 3,
                                        8, 8, arch::OpMultiplyAdd, as_it_is, as_it_is, indexed...>;
using Problem = CompatProblem<Universal<>>;

// Hopper's kernel is the first choice, whatever the ArchTag, unless the sums must be exact in f32.
static_assert(estoc::detail::needs_wgmma(cutlass::detail::ProductKernel<Universal<>>::wgmma.own));
static_assert(!cutlass::detail::takes_wgmma(
    cutlass::detail::ProductKernel<device::Gemm<float, RowMajor, float, ColumnMajor, float, RowMajor>>::traits));

template <class Gemm>
typename Gemm::Arguments arguments_of(Problem& p, GemmUniversalMode mode, int count, Linear::Params factors) {
  const auto a = p.a.to_device(), c = p.c.to_device(), d = p.d.to_device();
  const auto b = p.b.to_device();
  return {mode,       p.size,     count,      factors,    a.data(),    b.data(),    c.data(),    d.data(),
          p.a.stride, p.b.stride, p.c.stride, p.d.stride, a.stride(0), b.stride(0), c.stride(0), d.stride(0)};
}

// With C and without, with aligned and misaligned arrays, whole, in slices, and with no K at all.
TEST(CompatUniversal, OneProduct) {
  for (const GemmCoord size :
       {GemmCoord(70, 72, 40), GemmCoord(70, 69, 33), GemmCoord(9, 8, 600), GemmCoord(9, 8, 0)}) {
    for (const float beta : {0.0F, -2.0F}) {
      Problem p{size};
      p.prepare(0.5, beta);
      if (beta == 0) estoc::poison(p.c);
      ASSERT_EQ(Universal<>()(arguments_of<Universal<>>(p, GemmUniversalMode::kGemm, 2, {0.5F, beta})),
                Status::kSuccess);
      p.d.expect_on_device(p.expected);
    }
  }
}

TEST(CompatUniversal, ASecondRunSeesNewDataAndNewArguments) {
  Problem p{{40, 48, 64}, 3, 8};
  p.prepare(1, 1);
  auto arguments = arguments_of<Universal<>>(p, GemmUniversalMode::kBatched, 3, {1, 1});
  Universal<> gemm;
  ASSERT_EQ(gemm(arguments), Status::kSuccess);
  p.d.expect_on_device(p.expected);

  estoc::fill(p.c, 3);
  p.c.to_device();
  estoc::reference_gemm(p.a, p.b, p.expected, [](double sum, estoc::Coordinate /*at*/) { return sum + 3; });
  ASSERT_EQ(gemm.run(), Status::kSuccess);
  p.d.expect_on_device(p.expected);

  arguments.epilogue = {-1, 0};
  p.prepare(-1, 0);
  ASSERT_EQ(gemm.update(arguments), Status::kSuccess);
  ASSERT_EQ(gemm.run(), Status::kSuccess);
  p.d.expect_on_device(p.expected);

  arguments.mode = GemmUniversalMode::kGemmSplitKParallel;
  EXPECT_EQ(gemm.update(arguments), Status::kErrorNotSupported);
  EXPECT_EQ(gemm.run(), Status::kErrorNotSupported);
}

TEST(CompatUniversal, StreamKAndSplitKParallelAndTheDevicesReference) {
  using StreamK = Universal<threadblock::ThreadblockSwizzleStreamK>;
  using Parallel = device::GemmSplitKParallel<half_t, RowMajor, half_t, ColumnMajor, half_t, RowMajor, float,
                                              arch::OpClassTensorOp, arch::Sm80, Tile, Warp, Instruction, Linear>;
  for (int which = 0; which < 3; ++which) {
    Problem p{{20, 24, 800}};
    p.prepare(0.25, 3);
    const auto arguments = arguments_of<StreamK>(p, GemmUniversalMode::kGemm, 1, {0.25F, 3});
    const auto a = p.a.to_device(), c = p.c.to_device(), d = p.d.to_device();
    const auto b = p.b.to_device();
    if (which == 2)
      reference::device::Gemm<half_t, RowMajor, half_t, ColumnMajor, half_t, RowMajor, float, float>()(p.size, 0.25F, a,
                                                                                                       b, 3, c, d);
    else
      ASSERT_EQ(which == 0 ? StreamK()(arguments) : Parallel()({p.size, a, b, c, d, {0.25F, 3}, 16}), Status::kSuccess);
    p.d.expect_on_device(p.expected);
  }
}

struct Pointers {
  DeviceAllocation<half_t*> a, b, c, d;

  explicit Pointers(std::vector<Problem>& problems)
      : a(array_on_device(problems, [](Problem& p) { return p.a.to_device().data(); })),
        b(array_on_device(problems, [](Problem& p) { return p.b.to_device().data(); })),
        c(array_on_device(problems, [](Problem& p) { return p.c.to_device().data(); })),
        d(array_on_device(problems, [](Problem& p) { return p.d.to_device().data(); })) {}
};

// Each has its own A.
std::vector<Problem> problems_of(const std::vector<GemmCoord>& sizes) {
  std::vector<Problem> problems;
  for (const GemmCoord size : sizes) {
    Problem& p = problems.emplace_back(Problem{size});
    p.prepare(2, -1);
    estoc::fill_integers(p.a, 10 + problems.size());
    estoc::reference_gemm(p.a, p.b, p.expected, [&](double sum, estoc::Coordinate at) { return 2 * sum - p.c[at]; });
  }
  return problems;
}

TEST(CompatUniversal, ArraysOfPointers) {
  using Gemm = device::GemmArray<half_t, RowMajor, half_t, ColumnMajor, half_t, RowMajor, float, arch::OpClassTensorOp,
                                 arch::Sm80, Tile, Warp, Instruction, Linear, InOrder, 3>;
  const GemmCoord size(70, 72, 40);
  for (const bool is_universal : {false, true}) {
    std::vector<Problem> problems = problems_of({size, size});
    const Pointers to(problems);
    Gemm::Arguments arguments(size, to.a.get(), 40, to.b.get(), 40, to.c.get(), 72, to.d.get(), 72, {2, -1}, 2);
    ASSERT_EQ(is_universal ? Universal<>()({GemmUniversalMode::kArray,
                                            size,
                                            2,
                                            {2, -1},
                                            static_cast<void*>(to.a.get()),
                                            static_cast<void*>(to.b.get()),
                                            static_cast<void*>(to.c.get()),
                                            static_cast<void*>(to.d.get()),
                                            0,
                                            0,
                                            0,
                                            0,
                                            40,
                                            40,
                                            72,
                                            72})
                           : Gemm()(arguments),
              Status::kSuccess);
    for (Problem& p : problems) p.d.expect_on_device(p.expected);

    arguments.problem_size.k() = 36;
    EXPECT_EQ(Gemm::can_implement(arguments), Status::kErrorMisalignedOperand);
  }
}

TEST(CompatUniversal, GroupsOfAnySize) {
  using Gemm =
      device::GemmGrouped<kernel::DefaultGemmGrouped<half_t, RowMajor, as_it_is, 8, half_t, ColumnMajor, as_it_is, 8,
                                                     half_t, RowMajor, float, arch::OpClassTensorOp, arch::Sm80, Tile,
                                                     Warp, Instruction, Linear, InOrder, 3>::GemmKernel>;
  std::vector<GemmCoord> sizes{{65, 8, 16}, {0, 8, 8}, {3, 136, 104}, {5, 16, 0}};
  std::vector<Problem> problems = problems_of(sizes);
  const Pointers to(problems);
  const auto on_device = array_on_device(problems, [](Problem& p) { return p.size; });
  const auto k = array_on_device(problems, [](Problem& p) { return std::int64_t(p.size.k()); });
  const auto n = array_on_device(problems, [](Problem& p) { return std::int64_t(p.size.n()); });
  Gemm::Arguments arguments(on_device.get(), 4, Gemm::sufficient(), {2, -1}, to.a.get(), to.b.get(), to.c.get(),
                            to.d.get(), k.get(), k.get(), n.get(), n.get());
  ASSERT_EQ(Gemm()(arguments), Status::kSuccess);
  for (Problem& p : problems) p.d.expect_on_device(p.expected);

  EXPECT_EQ(Gemm::group_tile_count(sizes.data(), 4), 6);
  std::int64_t pitches[] = {1, 2, 3, 4};
  Gemm::sort_problems(4, sizes.data(), pitches);
  EXPECT_EQ(std::vector(pitches, pitches + 4), (std::vector<std::int64_t>{3, 1, 2, 4}));
  sizes[0].n() = 4;
  arguments.host_problem_sizes = sizes.data();
  EXPECT_EQ(Gemm::can_implement(arguments), Status::kErrorMisalignedOperand);
}

// Indices choose A's rows and B's columns, and the rows or columns of C and D, by their layout.
template <class LayoutC> void check_indices(GemmCoord size) {
  using Gemm = Universal<InOrder, LayoutC, true, true, true>;
  constexpr bool by_rows = std::is_same_v<LayoutC, RowMajor>;
  std::vector<int> inputs, outputs;
  for (int i = 0; i < 80; ++i) {
    inputs.push_back(i * i % 80);
    outputs.push_back((7 * i + 3) % 80);
  }
  CompatProblem<Gemm> p{{80, 80, size.k()}};
  p.prepare(0, 0);
  estoc::fill(p.d, 99);
  estoc::fill(p.expected, 99);
  for (int i = 0; i < size.m(); ++i) {
    for (int j = 0; j < size.n(); ++j) {
      const estoc::Coordinate at{0, by_rows ? outputs[i] : i, by_rows ? j : outputs[j]};
      float sum = 2 * p.c[at];
      for (int k = 0; k < size.k(); ++k) sum += float(p.a[{0, inputs[i], k}]) * p.b[{0, k, inputs[j]}];
      p.expected[at] = sum;
    }
  }
  const estoc::DeviceBuffer gather(inputs), scatter(outputs);
  typename Gemm::Arguments arguments(GemmUniversalMode::kGemm, size, 1, {1, 2}, p.a.to_device().data(),
                                     p.b.to_device().data(), p.c.to_device().data(), p.d.to_device().data(), 0, 0, 0, 0,
                                     size.k(), size.k(), 80, 80, gather.data(), gather.data(), scatter.data());
  ASSERT_EQ(Gemm()(arguments), Status::kSuccess);
  p.d.expect_on_device(p.expected);

  arguments.ptr_scatter_D_indices = nullptr;
  EXPECT_EQ(Gemm::can_implement(arguments), Status::kErrorInvalidProblem);
}

TEST(CompatUniversal, GatherAndScatter) {
  for (const GemmCoord size : {GemmCoord(72, 40, 72), GemmCoord(1, 21, 8), GemmCoord(67, 1, 8)}) {
    check_indices<RowMajor>(size);
    check_indices<ColumnMajor>(size);
  }
}

}  // namespace compat_universal_test

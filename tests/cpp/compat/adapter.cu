// CollectiveBuilder and GemmUniversalAdapter, called as programs for CUTLASS 3 call them.
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/util/packed_stride.hpp>

#include "support.hpp"

namespace compat_adapter_test {

using namespace cutlass;
using namespace cutlass::layout;
using namespace cutlass::gemm;
using namespace cutlass::epilogue::fusion;
using cute::Shape, cute::_1, cute::_2, cute::_64, cute::_128;
using estoc::test::array_on_device, estoc::test::CompatProblem;

template <class Problem, class Input, class LayoutA, class LayoutB, class C, class D, class LayoutD, class Tile,
          class Cluster, class Schedule, class Fusion, class Scheduler = void>
struct Build {
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      arch::Sm90, arch::OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float, C,
      LayoutD, 8, D, LayoutD, 8, epilogue::collective::EpilogueScheduleAuto, Fusion>::CollectiveOp;
  using Mainloop = typename collective::CollectiveBuilder<
      arch::Sm90, arch::OpClassTensorOp, Input, LayoutA, 16 / sizeof(Input), Input, LayoutB, 16 / sizeof(Input), float,
      Tile, Cluster, collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,
      Schedule>::CollectiveOp;
  using Gemm = device::GemmUniversalAdapter<kernel::GemmUniversal<Problem, Mainloop, Epilogue, Scheduler>>;
};

template <class Stride> Stride stride_of(const auto& matrices, bool is_b = false) {
  const int rows = is_b ? matrices.columns : matrices.rows, columns = is_b ? matrices.rows : matrices.columns;
  Stride stride = make_cute_packed_stride(Stride{}, {rows, columns, 1});
  if constexpr (std::is_integral_v<std::tuple_element_t<2, Stride>>) cute::get<2>(stride) = matrices.stride;
  return stride;
}

template <class Gemm> typename Gemm::Arguments arguments_of(CompatProblem<Gemm>& p) {
  using Kernel = typename Gemm::GemmKernel;
  typename Gemm::Arguments arguments{GemmUniversalMode::kGemm,
                                     {p.size.m(), p.size.n(), p.size.k(), p.batches},
                                     {p.a.to_device().data(), stride_of<typename Kernel::StrideA>(p.a),
                                      p.b.to_device().data(), stride_of<typename Kernel::StrideB>(p.b, true)},
                                     {{},
                                      p.c.to_device().data(),
                                      stride_of<typename Kernel::StrideC>(p.c),
                                      p.d.to_device().data(),
                                      stride_of<typename Kernel::StrideD>(p.d)}};
  return arguments;
}

using Batched = Shape<int, int, int, int>;
using Alone = Shape<_1, _1, _1>;

// With two SMs, the first size takes the large tile. The last one is split along K.
TEST(CompatAdapter, AutomaticScheduleWithABiasAndAnActivation) {
  using Gemm = Build<Batched, bfloat16_t, RowMajor, RowMajor, bfloat16_t, bfloat16_t, ColumnMajor,
                     Shape<_128, _128, _64>, Shape<_2, _1, _1>, collective::KernelScheduleAuto,
                     LinCombPerRowBiasEltAct<epilogue::thread::ReLu, bfloat16_t, float, float>, StreamKScheduler>::Gemm;
  for (const auto& [size, batches, sms, beta] : {std::tuple{GemmCoord(136, 136, 16), 1, 2, 0.0F},
                                                 {{136, 136, 16}, 1, 2, 2},
                                                 {{24, 16, 72}, 2, 0, -1},
                                                 {{21, 9, 8}, 1, 1, 1},
                                                 {{8, 8, 1100}, 1, 0, 1}}) {
    CompatProblem<Gemm> p{size, batches, 8};
    std::vector<float> bias(size.m());
    estoc::fill_integers(estoc::row_major(bias.data(), 1, size.m()), 7);
    p.prepare([&, factor = beta](double sum, estoc::Coordinate at) {
      return std::max(sum / 2 + factor * p.c[at] + bias[at.row], 0.0);
    });
    const estoc::DeviceBuffer device_bias(bias), alpha(std::vector{0.5F});
    auto arguments = arguments_of(p);
    arguments.epilogue.thread.alpha_ptr = alpha.data();
    arguments.epilogue.thread.beta = beta;
    arguments.epilogue.thread.bias_ptr = device_bias.data();
    arguments.hw_info.sm_count = sms;
    ASSERT_EQ(Gemm().run(arguments), Status::kSuccess);
    p.d.expect_on_device(p.expected);

    arguments.epilogue.ptr_D = nullptr;
    EXPECT_EQ(Gemm::can_implement(arguments), Status::kErrorInvalidProblem);
  }
}

// beta * C + row scale * (column scale * sum), as in inference with FP8.
TEST(CompatAdapter, AVisitorTreeOverFp8InPingPong) {
  using Tile = Shape<_64, _64, _128>;
  constexpr FloatRoundStyle nearest = FloatRoundStyle::round_to_nearest;
  using Times = Sm90Compute<multiplies, float, float, nearest>;
  using Scaled =
      Sm90EVT<Times, Sm90ColBroadcast<0, Tile, float>, Sm90EVT<Times, Sm90RowBroadcast<0, Tile, float>, Sm90AccFetch>>;
  using Tree = Sm90EVT<Sm90Compute<homogeneous_multiply_add, half_t, float, nearest>, Sm90ScalarBroadcast<float>,
                       Sm90SrcFetch<half_t>, Scaled>;
  using Gemm = Build<Batched, float_e4m3_t, RowMajor, ColumnMajor, half_t, half_t, RowMajor, Tile, Alone,
                     KernelTmaWarpSpecializedPingpongFP8FastAccum, Tree>::Gemm;
  std::vector<float> scales(200);
  estoc::fill_integers(estoc::row_major(scales.data(), 1, 200), 7);
  const estoc::DeviceBuffer on_device(scales);
  for (const float beta : {0.0F, 3.0F}) {
    CompatProblem<Gemm> p{{70, 72, 32}};
    p.prepare([&](double sum, estoc::Coordinate at) {
      return beta * p.c[at] + (beta == 0 ? 0.5 : scales[at.row]) * scales[100 + at.column] * sum;
    });
    if (beta == 0) estoc::poison(p.c);
    auto arguments = arguments_of(p);
    arguments.epilogue.thread = {
        {{beta}}, {}, {{beta == 0 ? nullptr : on_device.data(), 0.5F}, {{on_device.data() + 100}, {}, {}}, {}}, {}};
    ASSERT_EQ(Gemm().run(arguments), Status::kSuccess);
    p.d.expect_on_device(p.expected);
  }
}

TEST(CompatAdapter, GroupsWithTheirOwnFactors) {
  using Size = Shape<int, int, int>;
  using Gemm =
      Build<GroupProblemShape<Size>, half_t, RowMajor*, ColumnMajor*, half_t, half_t, RowMajor*, Shape<_64, _64, _64>,
            Alone, KernelPtrArrayTmaWarpSpecializedCooperative, LinearCombination<half_t, float>>::Gemm;
  using Problem = CompatProblem<Gemm>;
  using Stride = Gemm::GemmKernel::InternalStrideA;
  std::vector<Problem> problems;
  for (const GemmCoord size : {GemmCoord(65, 8, 16), GemmCoord(3, 72, 40)})
    problems.emplace_back(Problem{size}).prepare(size.m() % 4, -1);
  const auto each = [&](auto value) { return array_on_device(problems, value); };
  const auto sizes = each([](Problem& p) { return Size{p.size.m(), p.size.n(), p.size.k()}; });
  const auto a = each([](Problem& p) { return p.a.to_device().data(); }),
             b = each([](Problem& p) { return p.b.to_device().data(); }),
             c = each([](Problem& p) { return p.c.to_device().data(); }),
             d = each([](Problem& p) { return p.d.to_device().data(); });
  const auto along_k = each([](Problem& p) { return stride_of<Stride>(p.a); }),
             along_n = each([](Problem& p) { return stride_of<Stride>(p.d); });
  const estoc::DeviceBuffer factors(std::vector<float>{0, 1, 2, 3});
  const auto alphas = each([&](Problem& p) { return factors.data() + p.size.m() % 4; });
  Gemm::Arguments arguments{GemmUniversalMode::kGrouped,
                            {2, sizes.get(), nullptr},
                            {a.get(), along_k.get(), b.get(), along_k.get()},
                            {{0, -1}, c.get(), along_n.get(), d.get(), along_n.get()}};
  arguments.epilogue.thread.alpha_ptr_array = alphas.get();
  ASSERT_EQ(Gemm().run(arguments), Status::kSuccess);
  for (Problem& p : problems) p.d.expect_on_device(p.expected);
}

}  // namespace compat_adapter_test

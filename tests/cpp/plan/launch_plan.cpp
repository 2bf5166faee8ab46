// The one value that says what a call launches, and the tables that name a spec's fields.
#include <estoc/launch/gemm_checks.hpp>
#include <estoc/spec/fields.hpp>

#include "../helpers/support.hpp"
#include "plan/cost_model.hpp"
#include "plan/planner.hpp"

namespace estoc::test {
namespace {

using namespace detail;

Tensor array_at_256(const Dims& shape, const Dims& strides) {
  return {reinterpret_cast<void*>(256), DType::bf16, shape, strides};
}

std::vector<KernelKind> kinds_of(const LaunchPlan& plan) {
  std::vector<KernelKind> kinds(plan.launches.size());
  std::ranges::transform(plan.launches, kinds.begin(), &Launch::kind);
  return kinds;
}

TEST(LaunchPlan, ListsTheLaunchesInOrderOverADisjointWorkspace) {
  using enum KernelKind;
  const Problem problem = describe_gemm(array_at_256({100, 1001}, {1001, 1}), array_at_256({1001, 72}, {1, 1001}),
                                        nullptr, array_at_256({100, 72}, {72, 1}), "d");
  const Hardware h100 = typical_hardware(arch::Target::sm90);
  const LaunchPlan parallel = decide(problem, {.tile = {64, 64}, .split_k = 3}, h100).plan;
  ASSERT_EQ(kinds_of(parallel), (std::vector{repack, repack, main, splitk_reduce}));
  i64 end = 0;
  for (const WorkspaceRange range :
       {parallel.copies[0]->range, parallel.copies[1]->range, parallel.partial_sums->range}) {
    EXPECT_EQ(range.offset, end);
    end += range.bytes;
  }
  EXPECT_EQ(parallel.workspace_bytes, end);
  EXPECT_EQ(parallel.partial_sums->range.bytes, 3 * 100 * 72 * 4);

  const Config serial{.tile = {64, 64}, .split_k = 3, .reduction = Reduction::serial, .alignment = 1};
  EXPECT_EQ(kinds_of(decide(problem, serial, h100).plan), (std::vector{clear, main}));
}

TEST(LaunchPlan, ABroadcastOperandIsRepackedAndPricedOnce) {
  const Hardware h100 = typical_hardware(arch::Target::sm90);
  const auto plan_and_price = [&](i64 a_batch_stride) {
    const Problem problem = describe_gemm(array_at_256({64, 512, 512}, {a_batch_stride, 513, 1}),
                                          array_at_256({64, 512, 512}, {1 << 18, 1, 512}), nullptr,
                                          array_at_256({64, 512, 512}, {1 << 18, 512, 1}), "d");
    const Config config{.tile = {128, 128}, .cluster = {1, 1}, .schedule = Schedule::cooperative, .split_k = 1};
    const LaunchPlan plan = decide(problem, config, h100).plan;
    return std::pair(plan.copy_bytes(0), predict_us(request_for(problem, config, h100), plan));
  };
  const auto [broadcast_bytes, broadcast_us] = plan_and_price(0);
  const auto [batched_bytes, batched_us] = plan_and_price(512LL * 513);
  EXPECT_EQ(broadcast_bytes, 512 * 512 * 2);
  EXPECT_EQ(batched_bytes, 64 * broadcast_bytes);
  EXPECT_LT(broadcast_us + double(batched_bytes) / h100.bytes_per_us, batched_us);
}

struct AnyField {
  template <class T> operator T() const;  // NOLINT(google-explicit-constructor)
};

template <class T, class... Fields> constexpr int declared_fields() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; })
    return declared_fields<T, Fields..., AnyField>();
  else
    return sizeof...(Fields);
}

// A field that its table left out would silently be zero in the compiled kernel.
template <class T> void expect_complete_table(const char* name) {
  if constexpr (std::is_class_v<T>) {
    const T value{};
    std::vector<const void*> addresses;
    for_each_field(value, [&]<class Field>(const char* field_name, const Field& field) {
      addresses.push_back(&field);
      expect_complete_table<Field>(field_name);
    });
    EXPECT_EQ(int(addresses.size()), declared_fields<T>()) << name;
    EXPECT_EQ(std::ranges::adjacent_find(addresses, std::greater_equal{}), addresses.end()) << name;
  }
}

TEST(Fields, EachTableNamesEveryFieldInOrder) {
  expect_complete_table<Config>("Config");
  expect_complete_table<GemmTraits>("GemmTraits");
  expect_complete_table<KernelSpec>("KernelSpec");
}

}  // namespace
}  // namespace estoc::test

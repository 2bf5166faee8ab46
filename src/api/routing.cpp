#include "api/routing.hpp"

#include <numeric>

#include "api/utility_call.hpp"
#include "device/cpu/thread_pool.hpp"

namespace estoc::detail {
namespace {

void check_dense(const char* name, const Tensor& array, const Dims& shape, std::initializer_list<DType> types) {
  const bool fits = product(shape) <= max_gpu_extent * (shape.size() == 2 ? shape[1] : 1);
  if (array.shape != shape || !fits || !is_dense(array) || std::ranges::count(types, array.dtype) == 0)
    raise<ArgumentError>(name, " is ", name_of(array.dtype), ' ', array.shape, ", but must be a dense ",
                         name_of(*types.begin()), " array of ", shape);
}

Dims matrix_shape(const Tensor& array) { return {from_end(array.shape, 1, 0), from_end(array.shape, 0, 0)}; }

void sort_on_cpu(const SortArguments& sort, DType index) {
  const Indices experts{sort.experts, 1, sort.expert_count, index == DType::s64};
  const auto bin_of = [&](int slot) { return experts[slot] < 0 ? sort.expert_count : experts[slot]; };
  std::vector<int> next(sort.expert_count + 2);
  for (int slot = 0; slot < sort.count; ++slot) ++next[bin_of(slot) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::copy_n(next.begin() + 1, sort.expert_count, sort.offsets);
  for (int slot = 0; slot < sort.count; ++slot) {
    const int position = next[bin_of(slot)]++;
    sort.slots[position] = slot;
    sort.tokens[position] = experts[slot] < 0 ? -1 : slot / int(sort.top.value);
    sort.positions[slot] = experts[slot] < 0 ? -1 : position;
  }
}

template <class T>
void weighted_sum_on_cpu(const Tensor& rows, const Tensor& positions, const Tensor& weights, const Tensor& to) {
  using Sum = SumOf<T>;
  const i64 tokens = to.shape[0], columns = to.shape[1], top = positions.shape[1];
  const int workers = int(std::clamp<i64>(tokens * top * columns >> 18, 1, cpu::thread_count()));
  std::vector<Sum> all_sums(workers * columns);
  cpu::parallel_for(tokens, workers, [&](const cpu::Worker& worker, i64 token) {
    const std::span sums(all_sums.data() + worker.index * columns, columns);
    std::ranges::fill(sums, 0);
    for (i64 slot = token * top; slot < (token + 1) * top; ++slot) {
      const i64 position = static_cast<const int*>(positions.data)[slot];
      if (position < 0 || position >= rows.shape[0]) continue;
      Sum weight = 1;
      if (weights.data != nullptr)
        with_type(weights.dtype, [&]<class W>(W) { weight = convert<Sum>(static_cast<const W*>(weights.data)[slot]); });
      for (i64 j = 0; j < columns; ++j)
        sums[j] += weight * Sum(static_cast<const T*>(rows.data)[position * columns + j]);
    }
    std::ranges::transform(sums, static_cast<T*>(to.data) + token * columns, convert<T, Sum>);
  });
}

// `addresses` has the bits of all that vectors must be aligned in.
WeightedSumSpec weighted_sum_spec(DType type, DType weight, i64 columns, std::uintptr_t addresses) {
  return {type, weight, (addresses | columns * size_of(type)) % 16 == 0 ? 16 / size_of(type) : 1};
}

}  // namespace

void sort_slots(Tensor experts, Tensor offsets, Tensor sorted, std::string_view device, void* stream) {
  const i64 count = product(experts.shape), expert_count = product(offsets.shape);
  check_dense("experts", experts, matrix_shape(experts), {DType::s64, DType::s32});
  check_dense("offsets", offsets, {expert_count}, {DType::s32});
  check_dense("sorted", sorted, {3, count}, {DType::s32});
  if (count > 1 << 30) raise<ArgumentError>("experts has ", count, " slots, but the limit is 2^30; split the tokens");
  const auto arguments = [&] {
    int* const first = static_cast<int*>(sorted.data);
    return SortArguments{experts.data,
                         int(count),
                         int(expert_count),
                         Divisor(u32(std::max(experts.shape[1], 1LL))),
                         static_cast<int*>(offsets.data),
                         first,
                         first + count,
                         first + 2 * count};
  };
  const u32 threads = count <= 16 * 128 ? 128 : count <= 16 * 512 ? 512 : max_sort_threads;
  const LaunchShape shape{
      .grid = {u32(expert_count + 1)}, .block = {threads}, .shared_bytes = threads / 32 * 8, .dependent = true};
  run_utility(
      {{"experts", experts}, {"offsets", offsets, true}, {"sorted", sorted, true}}, device, stream,
      [&] { sort_on_cpu(arguments(), experts.dtype); },
      [&](Gpu& gpu) { launch_utility(gpu, {SortSpec{experts.dtype}}, shape, arguments(), stream); });
}

void weighted_sum(Tensor rows, Tensor positions, std::optional<Tensor> weights, Tensor to, std::string_view device,
                  void* stream) {
  using enum DType;
  const Dims slots = matrix_shape(positions);
  const i64 columns = from_end(rows.shape, 0, 0);
  check_dense("rows", rows, matrix_shape(rows), {bf16, f16, f32, f64});
  check_dense("positions", positions, slots, {s32});
  check_dense("out", to, {slots[0], columns}, {rows.dtype});
  if (weights) check_dense("weights", *weights, slots, {f32, bf16, f16, f64});
  Tensor factors = weights.value_or(Tensor(nullptr, rows.dtype, {0}, {0}));

  const auto on_cpu = [&] {
    with_type(rows.dtype, [&]<class T>(T) {
      if constexpr (!is_integer(dtype_of<T>) && sizeof(T) > 1) weighted_sum_on_cpu<T>(rows, positions, factors, to);
    });
  };
  const auto on_gpu = [&](Gpu& gpu) {
    const WeightedSumSpec spec =
        weighted_sum_spec(rows.dtype, factors.dtype, columns,
                          reinterpret_cast<std::uintptr_t>(rows.data) | reinterpret_cast<std::uintptr_t>(to.data));
    const WeightedSumArguments arguments{row_grid(1, slots[0], columns / spec.vector_length),
                                         rows.data,
                                         int(rows.shape[0]),
                                         int(slots[1]),
                                         static_cast<const int*>(positions.data),
                                         factors.data,
                                         to.data};
    launch_utility(gpu, {spec}, utility_shape(arguments.grid.blocks, gpu.hardware().multiprocessors), arguments,
                   stream);
  };
  run_utility({{"rows", rows}, {"positions", positions}, {"weights", factors}, {"out", to, true}}, device, stream,
              on_cpu, on_gpu);
}

std::vector<KernelSource> routing_sources(DType index, DType type, DType weight, i64 columns) {
  return {source_of({SortSpec{index}}), source_of({weighted_sum_spec(type, weight, columns, 0)})};
}

}  // namespace estoc::detail

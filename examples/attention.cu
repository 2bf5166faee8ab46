// Attention's forward pass on Hopper, from the parts of docs/hopper.md: o = softmax(q * k^T / sqrt(head size)) * v.
#include <iostream>

#include <estoc/host/testing.hpp>
#include <estoc/host/tma_tile.hpp>
#include <estoc/tile/warpgroup.hpp>

namespace {

using namespace estoc;
namespace math = arch::math;
using Heads = Matrix<f16, Layout::row_major>;  // for each head, a matrix of length x head size
constexpr int keys = 128;                      // in each step
template <int rows, int size> using Rows = SharedTile<f16, rows, arch::Major::k, size>;
template <int size> using VTile = SharedTile<f16, size, arch::Major::mn, keys>;

// The online softmax of a thread's two rows. A row's maximum only has to keep the weights within f16's range, so it is
// brought up to date, and the output rescaled, only when they near the end of that range.
struct Softmax {
  float scale, maximum[2] = {-INFINITY, -INFINITY}, sum[2] = {};

  template <class Scores, class Output> __device__ auto weights(bool first, const Scores& scores, Output& output) {
    WarpgroupFragment<f16, keys> result;
    float added[2] = {};
    const auto exponentiate = [&](Scores powers) {
      added[0] = added[1] = 0;
      powers.for_each_by_row(
          [&](float& x, int i) { added[i] += x = math::exp2(math::fused_multiply_add(x, scale, -maximum[i])); });
      result.assign(powers);
    };
    if (!first) exponentiate(scores);
    if (first || arch::any_lane(added[0] > 0x1p15F || added[1] > 0x1p15F)) {
      const auto greater = [](float x, float y) { return math::maximum(x, y); };
      const auto raise = [&](int i) {
        const float old = maximum[i];
        maximum[i] = greater(old, scale * scores.reduce_row(i, greater));
        return math::exp2(old - maximum[i]);
      };
      const float factors[] = {raise(0), raise(1)};
      output.for_each_by_row([&](float& x, int i) { x *= factors[i]; });
      sum[0] *= factors[0], sum[1] *= factors[1];
      exponentiate(scores);
    }
    sum[0] += added[0], sum[1] += added[1];
    return result;
  }
};

// A block takes a tile of 64 queries for each consumer warpgroup, steps through their keys, and goes on to its next.
template <int size, int consumers> struct Arguments {
  static constexpr int queries = 64 * consumers, stages = 256 / size;
  TmaSource<Rows<queries, size>> q;
  TmaSource<Rows<keys, size>> k;
  TmaSource<VTile<size>> v;
  TmaDestination<Rows<64, size>> o;
  int heads, length, group;  // each row of the grid takes a group of heads
  float scale;               // of the scores, for exp2
  bool causal;

  struct Work {
    int head, row, steps;  // no steps after the block's last tile
  };
  // Causal tiles differ in length, so the longest go first, and the rounds deal them to the blocks back and forth.
  [[nodiscard]] __device__ Work work(u32 round) const {
    const u32 first = blockIdx.y * group, count = math::minimum<u32>(group, heads - first);
    const u32 index = round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    const u32 tiles = ceil_div(length, queries), period = causal ? count : tiles;
    if (index >= count * tiles) return {};
    const int slow = index / period, fast = index % period, row = (causal ? tiles - 1 - slow : fast) * queries;
    return {int(first) + (causal ? fast : slow), row, last_key(row + queries - 1) / keys + 1};
  }
  [[nodiscard]] __device__ int last_key(int query) const { return causal && query < length ? query : length - 1; }
};

template <int size, int consumers>
__global__ void __launch_bounds__(128 * (consumers + 1), 1)
    attend(const __grid_constant__ Arguments<size, consumers> in) {
  constexpr int stages = Arguments<size, consumers>::stages;
  // The shuffle keeps the address in a register. The compiler would derive it anew in every step.
  TileRing<Rows<64 * consumers, size>, 2> q_ring(arch::shuffle(arch::shared_address(arch::shared_memory()), 0));
  TileRing<Rows<keys, size>, stages> k_ring(q_ring.end());
  TileRing<VTile<size>, stages> v_ring(k_ring.end());
  const int warp = arch::warp_index(), consumer = warp / 4;
  if (warp == 0) q_ring.init(4 * consumers), k_ring.init(4 * consumers), v_ring.init(4 * consumers);
  __syncthreads();
  auto work = in.work(0);
  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();

  if (consumer == consumers) {  // the producer
    arch::release_registers<consumers == 2 ? 24 : 32>();
    if (warp % 4 != 0 || !arch::elect_one()) return;
    q_ring.load(in.q, {work.head, work.row, 0});
    for (u32 round = 1; work.steps > 0; ++round) {
      const auto next = in.work(round);
      for (int step = 0; step < work.steps; ++step) {
        k_ring.load(in.k, {work.head, step * keys, 0});
        v_ring.load(in.v, {work.head, step * keys, 0});
        if (step == work.steps / 2) q_ring.load(in.q, {next.head, next.row, 0});
      }
      work = next;
    }
    return k_ring.load(in.k, {});  // for the last step's scores, which go unused
  }

  // A step multiplies its weights by V, and then Q by the next step's K, even if that step belongs to the next tile.
  arch::acquire_registers<consumers == 2 ? 240 : 160>();
  const ConsumerTurns<consumers> turns(consumer);
  const Rows<64, size> staging{v_ring.end() + consumer * Rows<64, size>::bytes};
  WarpgroupAccumulators<float, keys> scores{};
  WarpgroupAccumulators<float, size> output{};
  auto q = q_ring.wait();
  auto k = k_ring.wait();
  start_product(scores, q, k, /*accumulate=*/false, /*first_row=*/64 * consumer);
  wait_for_products(scores);
  k_ring.release(k);
  for (u32 round = 1; work.steps > 0; work = in.work(round++)) {
    const int row = work.row + 64 * consumer, unmasked_steps = (in.last_key(row) + 1) / keys;
    Softmax softmax{in.scale};
    for (int step = 0; step < work.steps; ++step) {
      if (step >= unmasked_steps)
        scores.for_each([&](float& x, int i, int j) { x = j > in.last_key(row + i) - step * keys ? -INFINITY : x; });
      auto weights = softmax.weights(step == 0, scores, output);
      if (step == work.steps - 1) {
        q_ring.release(q), q = q_ring.wait();
        arch::tma_store_wait_read<0>();  // frees `staging`; the turn's barrier tells the other threads
      }
      const auto v = v_ring.wait();
      k = k_ring.wait();
      turns.wait();
      start_product(output, weights, v, /*accumulate=*/step > 0);
      start_product(scores, q, k, false, 64 * consumer);
      turns.pass();
      wait_for_products<1>(output), v_ring.release(v);
      wait_for_products(scores), k_ring.release(k);
    }
    for (float& sum : softmax.sum) sum = output.reduce_lanes(sum, [](float x, float y) { return x + y; });
    output.for_each_by_row([&](float& x, int i) { x *= math::reciprocal(softmax.sum[i]); });
    output.store(staging);
    arch::fence_async_shared();
    arch::barrier_sync(/*id=*/1 + consumers + consumer, /*threads=*/128);
    if (threadIdx.x % 128 == 0) in.o.store(staging, {work.head, row, 0});
  }
  arch::tma_store_wait_read<0>();
}

template <int size, int consumers> void launch_attend(Heads q, Heads k, Heads v, Heads o, bool causal, void* stream) {
  using In = Arguments<size, consumers>;
  using Q = Rows<In::queries, size>;
  // Causal blocks work on all of a group's heads at once, so a group has at most 24 MiB of K and V, which stay in L2.
  const int heads = o.batches, length = o.rows, most = std::max((24 << 20) / (4 * size) / length, 1);
  const u32 group = causal ? ceil_div(heads, ceil_div(heads, most)) : heads;
  const u32 blocks = std::min<u32>(multiprocessor_count(), group * ceil_div(length, In::queries));
  const u32 bytes = TileRing<Q, 2>::shared_bytes + 2 * TileRing<VTile<size>, In::stages>::shared_bytes + Q::bytes;
  launch_on<attend<size, consumers>>(
      stream,
      {.grid = {blocks, ceil_div<u32>(heads, group)},
       .block = {128 * (consumers + 1)},
       .shared_bytes = bytes,
       .dependent = true},
      In{tma_source<Q>(q), tma_source<Rows<keys, size>>(k), tma_source<VTile<size>>(v),
         tma_destination<Rows<64, size>>(o), heads, length, int(group), float(M_LOG2E / std::sqrt(size)), causal});
}

// Heads of 64 leave registers for a third consumer, with which a round takes a fifth longer.
void attention(Heads q, Heads k, Heads v, Heads o, bool causal, void* stream = nullptr) {
  for (const Heads& x : {q, k, v})
    if (x.batches != o.batches || x.rows != o.rows || x.columns != o.columns || x.batches < 1 || x.rows < 1)
      throw ArgumentError("q, k, v and o must have the same shape, and must not be empty");
  if (o.columns == 128) return launch_attend<128, 2>(q, k, v, o, causal, stream);
  if (o.columns != 64) throw ArgumentError("the head size must be 64 or 128");
  const auto rounds = [&](i64 rows) {
    return ceil_div<i64>(o.batches * ceil_div(o.rows, rows), multiprocessor_count());
  };
  (6 * rounds(192) < 5 * rounds(128) ? launch_attend<64, 3> : launch_attend<64, 2>)(q, k, v, o, causal, stream);
}

bool agrees_with_float64(int heads, int length, int size, bool causal) {
  HostTensor<f16> q(length, size, heads), k(length, size, heads), v(length, size, heads), o(length, size, heads);
  fill_gaussian(q, 1, 0, /*deviation=*/8);  // so that some later steps raise the maximum
  fill_gaussian(k, 2), fill_gaussian(v, 3), poison(o);
  attention(q.to_device(), k.to_device(), v.to_device(), o.to_device(), causal);
  const HostTensor<double> weights(length, length, heads), sums(length, 1, heads), expected(length, size, heads);
  reference_gemm(q, column_major(k.data, size, length).batched(heads), weights, [&](double score, Coordinate at) {
    const double weight = causal && at.column > at.row ? 0 : std::exp(score / std::sqrt(size));
    sums[{at.batch, at.row, 0}] += weight;
    return weight;
  });
  reference_gemm(weights, v, expected, [&](double sum, Coordinate at) { return sum / sums[{at.batch, at.row, 0}]; });
  const Comparison result = compare(o.to_host(), expected, {.absolute = 1e-3, .relative = 1e-3});
  std::cout << heads << " x " << length << " x " << size << (causal ? ", causal: " : ": ") << result << '\n';
  return bool(result);
}

}  // namespace

int main() try {
  int wrong = 0;
  for (const auto& [heads, length, size] : {std::tuple{2, 270, 64}, {3, 1, 64}, {1, 201, 64}, {1, 140, 128}})
    for (const bool causal : {false, true}) wrong += int(!agrees_with_float64(heads, length, size, causal));
  return wrong;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

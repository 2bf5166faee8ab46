// The warpgroup layer against the host's reference. The data are small integers, so all results are exact.
#include <numeric>

#include <estoc/host/testing.hpp>
#include <estoc/host/tma_tile.hpp>
#include <estoc/tile/warpgroup.hpp>

#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

constexpr Layout by_rows = Layout::row_major, by_columns = Layout::column_major;

// The layouts of the matrices that fill a tile of A and a tile of B.
template <class Tile> constexpr Layout a_layout = Tile::major == Major::k ? by_rows : by_columns;
template <class Tile> constexpr Layout b_layout = transposed(a_layout<Tile>);

template <class T> ESTOC_HOST_DEVICE T marked(T sum, int row, int column) { return sum + T(row % 3 - column % 5); }

// d = marked(a * b) * c.
template <class ATile, class BTile, class CTile, class Sum>
__global__ void __launch_bounds__(128, 1)
    chain_products(const __grid_constant__ TmaSource<ATile, a_layout<ATile>> a,
                   const __grid_constant__ TmaSource<BTile, b_layout<BTile>> b,
                   const __grid_constant__ TmaSource<CTile, b_layout<CTile>> c, Matrix<Sum, by_rows> d) {
  const ATile a_tile{shared_start()};
  const BTile b_tile{a_tile.base + ATile::bytes};
  const CTile c_tile{b_tile.base + BTile::bytes};
  const SharedAddress barrier = make_mbarrier(c_tile.base + CTile::bytes, 1);
  if (threadIdx.x == 0) {
    mbarrier_arrive_expect(barrier, ATile::bytes + BTile::bytes + CTile::bytes);
    a.load(a_tile, {0, 0, 0}, barrier);
    b.load(b_tile, {0, 0, 0}, barrier);
    c.load(c_tile, {0, 0, 0}, barrier);
  }
  mbarrier_wait(barrier, 0);

  WarpgroupFragment<typename ATile::Element, ATile::depth> loaded;
  loaded.load(a_tile);
  WarpgroupAccumulators<SumOf<typename ATile::Element>, BTile::extent> first;
  start_product(first, loaded, b_tile, false);
  wait_for_products(first);
  first.for_each([](auto& sum, int row, int column) { sum = marked(sum, row, column); });

  WarpgroupFragment<typename CTile::Element, CTile::depth> assigned;
  assigned.assign(first);
  WarpgroupAccumulators<Sum, CTile::extent> second{};
  start_product(second, assigned, c_tile, true);
  wait_for_products(second);
  second.store(d, {0, 0, 0});
}

// The first product's result is often too large or too fine for U, so this also checks the conversion.
template <class T, class U, Major major = Major::k> void check_chain() {
  constexpr int k = 64, n = 64, last_n = 32;
  using ATile = SharedTile<T, 64, major, k>;
  using BTile = SharedTile<T, n, Major::k, k>;
  using CTile = SharedTile<U, last_n, major, n>;
  HostTensor<T, a_layout<ATile>> a(64, k);
  HostTensor<T, by_columns> b(k, n);
  HostTensor<U, b_layout<CTile>> c(n, last_n);
  const HostTensor<U> middle(64, n);
  HostTensor<SumOf<U>> d(64, last_n), expected(64, last_n);
  fill_integers(a, 1);
  fill_integers(b, 2);
  fill_integers(c, 3, -1, 1);
  poison(d);
  launch<chain_products<ATile, BTile, CTile, SumOf<U>>>(
      {.block = {128}, .shared_bytes = ATile::bytes + BTile::bytes + CTile::bytes + 8},
      tma_source<ATile>(a.to_device()), tma_source<BTile>(b.to_device()), tma_source<CTile>(c.to_device()),
      d.to_device());
  reference_gemm(a, b, middle, [](auto sum, Coordinate at) { return marked(sum, at.row, at.column); });
  reference_gemm(middle, c, expected);
  EXPECT_TRUE(compare(d.to_host(), expected)) << name_of(dtype_of<T>) << " to " << name_of(dtype_of<U>);
}

TEST(Warpgroup, AccumulatorsBecomeTheNextA) {
  check_chain<f16, bf16, Major::mn>();
  check_chain<tf32, tf32>();
  check_chain<e5m2, e4m3>();
  check_chain<s8, s8>();
}

constexpr int ring_columns = 48;
using RingA = SharedTile<f16, 128, Major::mn>;
using RingB = SharedTile<f16, ring_columns>;
using Staged = SharedTile<bf16, 64, Major::k, ring_columns>;
using StagedByColumns = SharedTile<float, 64, Major::mn, ring_columns>;
constexpr u32 ring_bytes =
    TileRing<RingA, 2>::shared_bytes + TileRing<RingB, 3>::shared_bytes + 2 * (Staged::bytes + StagedByColumns::bytes);

struct RingResults {
  TmaDestination<Staged> staged;
  TmaDestination<StagedByColumns, by_columns> staged_by_columns;
  Matrix<f16, by_rows> direct;
  Matrix<float, by_rows> rows;  // a row's largest value, its sum, and its sum again
};

// Two consumers multiply one tile of a * b, and write it in every way.
__global__ void __launch_bounds__(288, 1) multiply_through_rings(const __grid_constant__ TmaSource<RingA, by_columns> a,
                                                                 const __grid_constant__ TmaSource<RingB, by_columns> b,
                                                                 int k, const __grid_constant__ RingResults to) {
  TileRing<RingA, 2> a_ring(shared_start());
  TileRing<RingB, 3> b_ring(a_ring.end());
  const int warp = warp_index(), consumer = warp / 4, batch = blockIdx.z;
  const int block_row = 128 * blockIdx.x, column = ring_columns * blockIdx.y;
  if (warp == 0) {
    a_ring.init(8);
    b_ring.init(8);
  }
  sync_block();
  if (warp == 8) {
    if (!elect_one()) return;
    for (int first = 0; first < k; first += RingA::depth) {
      a_ring.load(a, {batch, block_row, first});
      b_ring.load(b, {batch, first, column});
    }
    return;
  }

  WarpgroupAccumulators<float, ring_columns> acc;
  for (int first = 0; first < k; first += RingA::depth) {
    const RingA a_tile = a_ring.wait();
    const RingB b_tile = b_ring.wait();
    start_product(acc, a_tile, b_tile, first != 0, 64 * consumer);
    wait_for_products(acc);
    a_ring.release(a_tile);
    b_ring.release(b_tile);
  }

  const Coordinate corner{batch, block_row + 64 * consumer, column};
  acc.store(to.direct, corner);
  const Staged staged{b_ring.end() + consumer * (Staged::bytes + StagedByColumns::bytes)};
  const StagedByColumns staged_by_columns{staged.base + Staged::bytes};
  acc.store(staged);
  acc.store(staged_by_columns);
  fence_async_shared();
  barrier_sync(1 + consumer, 128);
  if (threadIdx.x % 128 == 0) {
    to.staged.store(staged, corner);
    to.staged_by_columns.store(staged_by_columns, corner);
    tma_store_wait<0>();
  }

  const auto plus = [](float x, float y) { return x + y; };
  float own[2] = {};
  acc.for_each_by_row([&](float value, int i) { own[i] += value; });
  ESTOC_UNROLL
  for (int i = 0; i < acc.own_rows; ++i) {
    const float reduced[] = {acc.reduce_row(i, [](float x, float y) { return math::maximum(x, y); }),
                             acc.reduce_row(i, plus), acc.reduce_lanes(own[i], plus)};
    // Each of a row's four lanes writes its own copy.
    for (int j = 0; j < 3 && column == 0 && corner.row + acc.row(i) < to.rows.rows; ++j)
      to.rows[{batch, corner.row + acc.row(i), 3 * acc.column(0) / 2 + j}] = reduced[j];
  }
}

// Part of a larger matrix of NaN, whose other elements must not be written.
template <class T, Layout layout> struct Window {
  HostTensor<T, layout> whole;
  i64 rows, columns, offset;

  Window(i64 row_count, i64 column_count, i64 first)
      : whole(row_count + 8, round_up<i64>(column_count + 8, 8), 2),
        rows(row_count),
        columns(column_count),
        offset(first) {
    poison(whole);
  }
  [[nodiscard]] Matrix<T, layout> in(Matrix<T, layout> all) const {
    return {all.data + offset, rows, columns, all.pitch, all.batches, all.batch_stride};
  }
  template <class A, class B> void expect_product(const A& a, const B& b) {
    const HostTensor<T> expected(rows, columns, 2);
    reference_gemm(a, b, expected);
    EXPECT_TRUE(compare(in(whole.to_host()), expected)) << columns << " columns from " << offset;
    i64 written = 0;
    for_each_coordinate(whole, [&](Coordinate at) { written += i64(!std::isnan(float(whole[at]))); });
    EXPECT_EQ(written, 2 * rows * columns);
  }
};

TEST(Warpgroup, RingsStoresAndRowReductions) {
  constexpr int m = 136, n = 56, k = 200;
  HostTensor<f16, by_columns> a(m, k, 2), b(k, n, 2);
  fill_integers(a, 1);
  fill_integers(b, 2);
  const auto first_columns = [&](i64 count) { return column_major(b.data, k, count).batched(2, b.batch_stride); };

  // Stores straight to a matrix go in pairs only if its address and its columns are even.
  for (const auto& [columns, offset] : {std::pair{n - 2, 0}, {n - 2, 1}, {n - 3, 0}}) {
    Window<bf16, by_rows> staged(m, n, 0);
    Window<float, by_columns> staged_by_columns(m, n, 0);
    Window<f16, by_rows> direct(m, columns, offset);
    HostTensor<float> rows(m, 12, 2);
    poison(rows);
    launch<multiply_through_rings>(
        {.grid = {2, 2, 2}, .block = {288}, .shared_bytes = ring_bytes}, tma_source<RingA>(a.to_device()),
        tma_source<RingB>(b.to_device()), k,
        RingResults{tma_destination<Staged>(staged.in(staged.whole.to_device())),
                    tma_destination<StagedByColumns>(staged_by_columns.in(staged_by_columns.whole.to_device())),
                    direct.in(direct.whole.to_device()), rows.to_device()});
    direct.expect_product(a, first_columns(columns));
    if (columns % 2 == 0) continue;
    staged.expect_product(a, b);
    staged_by_columns.expect_product(a, b);

    const HostTensor<float> product(m, ring_columns, 2), expected(m, 12, 2);
    reference_gemm(a, first_columns(ring_columns), product);
    for_each_coordinate(expected, [&](Coordinate at) {
      const float* row = &product[{at.batch, at.row, 0}];
      expected[at] = at.column % 3 == 0 ? *std::max_element(row, row + ring_columns)
                                        : std::accumulate(row, row + ring_columns, 0.0F);
    });
    EXPECT_TRUE(compare(rows.to_host(), expected));
  }
}

TEST(Warpgroup, TmaRefusesWhatItWouldOverrunOrCannotRead) {
  const DeviceBuffer<bf16> memory(1024);
  EXPECT_TRUE(throws<ArgumentError>([&] { tma_destination<Staged>(row_major(memory.data(), 8, 44, 48)); },
                                    {"overrun", "rows of 88 bytes"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { tma_source<Staged>(row_major(memory.data(), 8, 44)); },
                                    {"stride must be a multiple of 16 bytes"}));
}

// In each turn, one thread of the consumer appends its number to a list.
template <int consumers> __global__ void list_turns(u32* list, int rounds) {
  const SharedAddress length = shared_start();
  if (threadIdx.x == 0) store_shared(length, 0U);
  sync_block();
  const u32 consumer = warp_index() / 4;
  const ConsumerTurns<consumers, 5> turns(consumer);
  for (int round = 0; round < rounds; ++round) {
    turns.wait();
    if (threadIdx.x % 128 == 77) {
      const u32 place = load_shared<u32>(length);
      list[place] = consumer;
      store_shared(length, place + 1);
    }
    __syncwarp();
    turns.pass();
  }
}

TEST(Warpgroup, ConsumersTakeTurnsInRotation) {
  EXPECT_EQ(results_of<list_turns<2>>(8, {.block = {256}, .shared_bytes = 4}, 4),
            tabulate(8, [](u32 i) { return i % 2; }));
  EXPECT_EQ(results_of<list_turns<3>>(12, {.block = {384}, .shared_bytes = 4}, 4),
            tabulate(12, [](u32 i) { return i % 3; }));
}

using RoundedTile = SharedTile<tf32, 8>;

__global__ void load_rounded(u32* out, const __grid_constant__ TmaSource<RoundedTile> from) {
  const RoundedTile tile{shared_start()};
  const SharedAddress barrier = make_mbarrier(tile.base + RoundedTile::bytes, 1);
  if (threadIdx.x == 0) {
    mbarrier_arrive_expect(barrier, RoundedTile::bytes);
    from.load(tile, {0, 0, 0}, barrier);
  }
  mbarrier_wait(barrier, 0);
  out[threadIdx.x] = load_shared<u32>(tile.address(threadIdx.x / 32, threadIdx.x % 32));
}

TEST(Warpgroup, FloatsAreRoundedIntoATileOfTf32) {
  HostTensor<float> x(8, 32);
  fill_gaussian(x, 1);
  EXPECT_EQ(results_of<load_rounded>(256, {.block = {256}, .shared_bytes = RoundedTile::bytes + 8},
                                     tma_source<RoundedTile>(x.to_device())),
            tabulate(256, [&](u32 i) { return tf32(x.data[i]).bits; }));
}

}  // namespace
}  // namespace estoc::test

// Conformance: TMA, and the driver's limits on tensor maps.
#include <functional>

#include "../helpers/kernel_support.hpp"
#include "tf32_cases.hpp"

namespace estoc::test {
namespace {

constexpr u32 tile_bytes = 8192, tensor_bytes = 1 << 16;

struct Corner {
  int at[5];
};

struct Transfer {
  TensorMapSpec spec;
  Corner corner;
  u32 shared_offset = 0;
};

// Calls visit(byte of the tile, byte of the tensor or -1) for each byte of a box.
template <class Visit> u32 for_box_bytes(const Transfer& transfer, Visit visit) {
  const TensorMapSpec& spec = transfer.spec;
  u32 elements = 1;
  for (int i = 0; i < spec.rank; ++i) elements *= spec.box[i];
  const u32 width = u32(spec.swizzle), pitch = std::max(spec.box[0] * spec.element_bytes, width);
  for (u32 element = 0; element < elements; ++element) {
    i64 global = 0;
    bool inside = true;
    for (u32 i = 0, rest = element; i < u32(spec.rank); rest /= spec.box[i++]) {
      const i64 index = transfer.corner.at[i] + i64(rest % spec.box[i]);
      inside = inside && index >= 0 && index < i64(spec.extents[i]);
      global += index * (i == 0 ? spec.element_bytes : i64(spec.byte_strides[i - 1]));
    }
    const u32 plain =
        transfer.shared_offset + element / spec.box[0] * pitch + element % spec.box[0] * spec.element_bytes;
    const u32 chunk = plain / 16 ^ plain / 128 % (width / 16);
    for (int byte = 0; byte < spec.element_bytes; ++byte)
      visit(chunk * 16 + plain % 16 + byte, inside ? global + byte : -1);
  }
  return elements * spec.element_bytes;
}

// Every block whose bit is in `blocks` gets the box, which block 0 loads. With no bits, a plain load.
template <int rank>
__global__ void load_box(u8* out, const __grid_constant__ TensorMap map, Corner corner, u32 offset, u32 bytes,
                         u16 blocks) {
  out += std::size_t{tile_bytes} * blockIdx.x;
  fill_shared(shared_start(), out, tile_bytes);
  const SharedAddress barrier = make_mbarrier(shared_start() + tile_bytes, 1);
  sync_cluster();
  if (threadIdx.x == 0) {
    int at[rank];
    for (int i = 0; i < rank; ++i) at[i] = corner.at[i];
    prefetch_tensor_map(map);
    mbarrier_arrive_expect(barrier, blocks == 0 || (blocks >> blockIdx.x & 1) != 0 ? bytes : 0);
    if (blocks == 0) tma_load(shared_start() + offset, map, at, barrier);
    if (blocks != 0 && blockIdx.x == 0) tma_load_multicast(shared_start() + offset, map, at, barrier, blocks);
  }
  mbarrier_wait(barrier, 0);
  dump_shared(out, shared_start(), tile_bytes);
  sync_cluster();
}

template <int rank> void check_load(Transfer transfer, u16 blocks = 0) {
  const auto tensor = random_bits<u8>(tensor_bytes, rank);
  const DeviceBuffer device_tensor(tensor);
  transfer.spec.data = device_tensor.data();
  transfer.spec.rank = rank;
  const u32 cluster = blocks != 0 ? 4 : 1;
  std::vector<u8> expected(std::size_t{cluster} * tile_bytes, u8(unwritten));
  const u32 bytes = for_box_bytes(transfer, [&](u32 shared, i64 global) {
    for (u32 block = 0; block < cluster; ++block)
      if (blocks == 0 || (blocks >> block & 1) != 0)
        expected[block * tile_bytes + shared] = global < 0 ? 0 : tensor[global];
  });
  EXPECT_EQ((results_of<load_box<rank>, u8>(
                expected.size(), {.grid = {cluster}, .block = {64}, .cluster = cluster, .shared_bytes = tile_bytes + 8},
                make_tensor_map(transfer.spec), transfer.corner, transfer.shared_offset, bytes, blocks)),
            expected);
}

template <int rank>
__global__ void store_box(const __grid_constant__ TensorMap map, const u8* tile, Corner corner, u32 offset,
                          bool wait_for_write) {
  fill_shared(shared_start(), tile, tile_bytes);
  if (threadIdx.x != 0) return;
  int at[rank];
  for (int i = 0; i < rank; ++i) at[i] = corner.at[i];
  tma_store(map, at, shared_start() + offset);
  tma_store_commit();
  if (wait_for_write)
    tma_store_wait<0>();
  else
    tma_store_wait_read<0>();
  for (u32 i = 0; i < tile_bytes; i += 4) store_shared(shared_start() + i, 0U);  // too late to matter
}

template <int rank> void check_store(Transfer transfer) {
  const auto tile = random_bits<u8>(tile_bytes, rank);
  std::vector<u8> expected(tensor_bytes, u8(unwritten));
  const DeviceBuffer device_tile(tile), tensor(expected);
  transfer.spec.data = tensor.data();
  transfer.spec.rank = rank;
  // The PTX ISA does not say so, but a store is clipped only at multiples of 16 bytes.
  Transfer overrun = transfer;
  overrun.spec.extents[0] = round_up<u64>(transfer.spec.extents[0], 16 / transfer.spec.element_bytes);
  for_box_bytes(overrun, [&](u32 shared, i64 global) {
    if (global >= 0) expected[global] = tile[shared];
  });
  launch<store_box<rank>>({.block = {64}, .shared_bytes = tile_bytes}, make_tensor_map(transfer.spec),
                          device_tile.data(), transfer.corner, transfer.shared_offset, rank % 2 == 0);
  const std::vector<u8> actual = tensor.to_host();
  EXPECT_TRUE(actual == expected) << "first at byte "
                                  << std::mismatch(actual.begin(), actual.end(), expected.begin()).first -
                                         actual.begin();
}

// A box of `row_bytes` by 24 in a 16-bit matrix of `columns` by 50, whose rows are padded to 256 bytes.
Transfer in_matrix(Swizzle swizzle, u32 row_bytes, Corner corner, u64 columns = 104) {
  return {{.element_bytes = 2,
           .extents = {columns, 50},
           .byte_strides = {256},
           .box = {row_bytes / 2, 24},
           .swizzle = swizzle},
          corner};
}

constexpr Swizzle swizzles[] = {Swizzle::none, Swizzle::bytes32, Swizzle::bytes64, Swizzle::bytes128};

const Transfer rank1{{.element_bytes = 4, .extents = {100}, .box = {64}}, {{60}}};
const Transfer rank3{{.element_bytes = 1, .extents = {48, 5, 6}, .byte_strides = {64, 512}, .box = {32, 4, 3}},
                     {{32, 2, 4}}};
const Transfer rank4{
    {.element_bytes = 8, .extents = {6, 3, 4, 5}, .byte_strides = {48, 160, 1024}, .box = {4, 2, 2, 2}},
    {{2, 1, 3, 2}}};
const Transfer rank5{
    {.element_bytes = 2, .extents = {16, 2, 3, 2, 3}, .byte_strides = {32, 64, 256, 512}, .box = {8, 2, 2, 2, 2}},
    {{8, 0, 2, 0, 1}}};

TEST(TmaLoad, EverySwizzle) {
  for (const Swizzle swizzle : swizzles) check_load<2>(in_matrix(swizzle, u32(swizzle), {{8, 3}}));
  check_load<2>(in_matrix(Swizzle::none, 176, {{8, 3}}));
}

TEST(TmaLoad, RowNarrowerThanItsSwizzle) { check_load<2>(in_matrix(Swizzle::bytes128, 48, {{8, 3}})); }

TEST(TmaLoad, SwizzleFollowsTheAddress) {
  Transfer transfer = in_matrix(Swizzle::bytes128, 128, {{0, 0}});
  transfer.shared_offset = 384;
  check_load<2>(transfer);
}

TEST(TmaLoad, ZerosOutsideTheTensor) {
  for (const Corner corner : {Corner{{72, 40}}, Corner{{-16, -5}}, Corner{{200, 0}}, Corner{{0, 900}}})
    check_load<2>(in_matrix(Swizzle::bytes128, 128, corner, 101));
}

TEST(TmaLoad, EveryRankAndElementSize) {
  check_load<1>(rank1);
  check_load<3>(rank3);
  check_load<4>(rank4);
  check_load<5>(rank5);
}

TEST(TmaLoad, ZeroAndOverlappingStrides) {
  check_load<3>({{.element_bytes = 2, .extents = {64, 9, 3}, .byte_strides = {16, 0}, .box = {32, 8, 2}}, {{8, 2, 1}}});
}

TEST(TmaLoad, MulticastReachesItsMask) {
  for (const u16 blocks : {0b1111, 0b0101, 0b1010})
    check_load<2>(in_matrix(Swizzle::bytes128, 128, {{64, 40}}), blocks);
}

TEST(TmaStore, EverySwizzle) {
  for (const Swizzle swizzle : swizzles) check_store<2>(in_matrix(swizzle, u32(swizzle), {{8, 3}}));
}

TEST(TmaStore, ClipsToTheTensor) {
  for (const Corner corner : {Corner{{72, 40}}, Corner{{200, 0}}, Corner{{0, 900}}})
    check_store<2>(in_matrix(Swizzle::bytes128, 128, corner));
}

TEST(TmaStore, OverrunsARowThatEndsInsideSixteenBytes) {
  check_store<2>(in_matrix(Swizzle::bytes128, 128, {{72, 40}}, 101));
}

TEST(TmaStore, EveryRankAndElementSize) {
  check_store<1>(rank1);
  check_store<3>(rank3);
  check_store<4>(rank4);
  check_store<5>(rank5);
}

constexpr int added_rows = 8, added_columns = 16;

__global__ void add_box(const __grid_constant__ TensorMap map, const float* tile) {
  fill_shared(shared_start(), reinterpret_cast<const u8*>(tile), added_rows * added_columns * sizeof(float));
  if (threadIdx.x != 0) return;
  tma_reduce_add(map, {0, 0}, shared_start(), L2Hint::normal);
  tma_store_commit();
  tma_store_wait_read<0>();
}

TEST(TmaStore, AddsFloatsWithTheirSubnormalsAndClips) {
  constexpr int count = added_rows * added_columns, rows = added_rows - 1;
  const auto floats = [](int seed) {
    std::vector<float> values;
    for (const u32 bits : random_bits<u32>(count, seed))  // with exponents of 0 to 3, or near that of 1
      values.push_back(
          detail::reinterpret_bits<float>((bits & 0x81ffffff) | (values.size() % 2 != 0 ? 0x3e000000 : 0)));
    return values;
  };
  const std::vector<float> tile = floats(1);
  std::vector<float> expected = floats(2);
  const DeviceBuffer device_tile(tile), tensor(expected);
  for (int i = 0; i < rows * added_columns; ++i) expected[i] += tile[i];
  const TensorMap map = make_tensor_map({.data = tensor.data(),
                                         .element_bytes = 4,
                                         .rank = 2,
                                         .extents = {added_columns, rows},
                                         .byte_strides = {added_columns * sizeof(float)},
                                         .box = {added_columns, added_rows},
                                         .adds_floats = true});
  launch<add_box>({.block = {64}, .shared_bytes = count * sizeof(float)}, map, device_tile.data());
  EXPECT_EQ(tensor.to_host(), expected);
}

TEST(TensorMap, KeepsTheDriversLimits) {
  const DeviceBuffer<u8> tensor(tensor_bytes);
  using Change = std::function<void(TensorMapSpec&)>;
  const auto encode = [&](const Change& change) {
    TensorMapSpec spec{tensor.data(), 2, 2, {64, 64}, {128}, {32, 8}, Swizzle::bytes64};
    change(spec);
    make_tensor_map(spec);
  };
  const std::pair<Change, const char*> refused[] = {
      {[](TensorMapSpec& spec) { spec.rank = 0; }, "rank"},
      {[&](TensorMapSpec& spec) { spec.data = tensor.data() + 8; }, "address"},
      {[](TensorMapSpec& spec) { spec.extents[1] = 0; }, "extent"},
      {[](TensorMapSpec& spec) { spec.extents[1] = (1ULL << 32) + 1; }, "extent"},
      {[](TensorMapSpec& spec) { spec.byte_strides[0] = 136; }, "stride"},
      {[](TensorMapSpec& spec) { spec.byte_strides[0] = 1ULL << 40; }, "stride"},
      {[](TensorMapSpec& spec) { spec.box[1] = 0; }, "1 to 256"},
      {[](TensorMapSpec& spec) { spec.box[1] = 257; }, "1 to 256"},
      {[](TensorMapSpec& spec) { spec.box[0] = 12; }, "multiple of 16 bytes"},
      {[](TensorMapSpec& spec) { spec.box[0] = 40; }, "wider than its swizzle"},
  };
  for (const auto& one : refused)
    EXPECT_TRUE(throws<ArgumentError>([&] { encode(one.first); }, {one.second})) << one.second;
  EXPECT_NO_THROW(encode([](TensorMapSpec& spec) { spec.extents[1] = 1ULL << 32; }));
  EXPECT_NO_THROW(encode([](TensorMapSpec& spec) { spec.byte_strides[0] = (1ULL << 40) - 16; }));
  EXPECT_NO_THROW(encode([](TensorMapSpec& spec) { spec.box[1] = 256; }));
}

TEST(TmaLoad, RoundsToTheNearestEvenTf32) {
  const std::vector<u32> floats = hard_floats_for_tf32();
  const DeviceBuffer from(floats);
  const DeviceBuffer<u32> tile(tile_bytes / 4);
  TensorMapSpec spec{
      .data = from.data(), .element_bytes = 4, .rank = 1, .extents = {128}, .box = {128}, .round_to_tf32 = true};
  launch<load_box<1>>({.block = {64}, .shared_bytes = tile_bytes + 8}, reinterpret_cast<u8*>(tile.data()),
                      make_tensor_map(spec), Corner{}, 0, 512, 0);
  expect_rounded(floats, tile.to_host(), [](u32 word) {
    const u32 kept = word & ~0x1fffU, dropped = word & 0x1fff;
    if (!is_finite(word)) return (word & 0x7fffff) != 0 ? 0x7fffe000 : kept;
    return dropped > 0x1000 || (dropped == 0x1000 && (kept & 0x2000) != 0) ? kept + 0x2000 : kept;
  });
  spec.element_bytes = 2;
  EXPECT_TRUE(throws<ArgumentError>([&] { make_tensor_map(spec); }, {"4 bytes", "tf32"}));
}

constexpr u32 im2col_pixels = 40;

template <int axes>
__global__ void load_pixels(u16* out, const __grid_constant__ TensorMap map, Corner corner, Corner displacement,
                            u32 bytes, u32 pitch) {
  fill_shared(shared_start(), out, pitch * im2col_pixels);
  const SharedAddress barrier = make_mbarrier(shared_start() + tile_bytes, 1);
  if (threadIdx.x == 0) {
    int at[axes + 2], offsets[axes];
    for (int i = 0; i < axes + 2; ++i) at[i] = corner.at[i];
    for (int i = 0; i < axes; ++i) offsets[i] = displacement.at[i];
    mbarrier_arrive_expect(barrier, bytes * im2col_pixels);
    tma_load_im2col<axes>(shared_start(), map, at, offsets, barrier);
  }
  mbarrier_wait(barrier, 0);
  dump_shared(out, shared_start(), pitch * im2col_pixels);
}

TEST(Tma, Im2colWalksWThenHThenImagesAndFillsWithZeros) {
  constexpr int channels = 24, width = 7, height = 6, images = 3;
  const auto tensor = random_bits<u16>(std::size_t{channels} * width * height * images, 1);
  const DeviceBuffer device_tensor(tensor);
  const TensorMap map =
      make_tensor_map({.data = device_tensor.data(),
                       .element_bytes = 2,
                       .rank = 4,
                       .extents = {channels, width, height, images},
                       .byte_strides = {2ULL * channels, 2ULL * channels * width, 2ULL * channels * width * height},
                       .box = {16, im2col_pixels},
                       .im2col = {{-2, -1}, {1, -2}, {2, 3}}});
  constexpr std::ptrdiff_t first_pixel = 7, offset_w = 1, offset_h = 2;
  std::vector<u16> walk;
  for (int n = 0; n < 6; ++n)
    for (i64 h = -1 + offset_h; h < height - 2 + offset_h; h += 3)
      for (i64 w = -2 + offset_w; w < width + 1 + offset_w; w += 2)
        for (int c = 16; c < 32; ++c) {
          const bool inside = n < images && h >= 0 && h < height && w >= 0 && w < width && c < channels;
          walk.push_back(inside ? tensor[((i64{n} * height + h) * width + w) * channels + c] : 0);
        }
  const std::vector<u16> expected(walk.begin() + 16 * first_pixel, walk.begin() + 16 * (first_pixel + im2col_pixels));
  EXPECT_EQ((results_of<load_pixels<2>, u16>(expected.size(), {.block = {64}, .shared_bytes = tile_bytes + 8}, map,
                                             Corner{{16, 2, 2, 0}}, Corner{{offset_w, offset_h}}, 32, 32)),
            expected);
}

TEST(Tma, Im2colWalksDepthAfterHeightAndNarrowPixelsKeepTheSwizzlesPitch) {
  constexpr int channels = 48, width = 3, height = 4, depth = 5, images = 2;
  const auto tensor = random_bits<u16>(std::size_t{channels} * width * height * depth * images, 2);
  const DeviceBuffer device_tensor(tensor);
  constexpr u64 pixel = 2ULL * channels, row = pixel * width, plane = row * height;
  std::vector<i64> walk;  // each pixel's index in the tensor, or -1
  for (int n = 0; n < images + 1; ++n)
    for (int d = -2 + 3; d < depth - 1 + 3; d += 2)
      for (int h = 1; h < height - 2 + 1; ++h)
        for (int w = -1 + 2; w < width + 2; ++w)
          walk.push_back(n < images && d < depth && w < width ? ((i64{n} * depth + d) * height + h) * width + w : -1);
  for (const u32 box : {16, 32, 48}) {
    const TensorMap map = make_tensor_map({.data = device_tensor.data(),
                                           .element_bytes = 2,
                                           .rank = 5,
                                           .extents = {channels, width, height, depth, images},
                                           .byte_strides = {pixel, row, plane, plane * depth},
                                           .box = {box, im2col_pixels},
                                           .swizzle = Swizzle::bytes128,
                                           .im2col = {{-1, 0, -2}, {0, -2, -1}, {1, 1, 2}}});
    const auto before = random_bits<u16>(std::size_t{64} * im2col_pixels, box);
    std::vector<u16> expected = before;
    for (u32 i = 0; i < im2col_pixels; ++i)
      for (u32 c = 0; c < box; ++c)
        expected[64 * i + (c ^ i % 8 * 8)] = walk[13 + i] < 0 ? 0 : tensor[walk[13 + i] * channels + c];
    const DeviceBuffer tile(before);
    launch<load_pixels<3>>({.block = {64}, .shared_bytes = tile_bytes + 8}, tile.data(), map, Corner{{0, 0, 1, 0, 0}},
                           Corner{{2, 1, 3}}, 2 * box, 128);
    EXPECT_EQ(tile.to_host(), expected);
  }
}

}  // namespace
}  // namespace estoc::test

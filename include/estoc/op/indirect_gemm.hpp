// Products whose addresses, and perhaps whose sizes, are in device memory. The host cannot make tensor maps for those,
// so they run on the multistage kernel, and each block makes its own arguments.
#pragma once

#include <estoc/op/template_launcher.hpp>

namespace estoc::detail {

struct ProductSize {
  int m, n, k;
};

// One product. Each matrix has the layout that the kernel's traits give it.
template <class Epilogue> struct IndirectProduct {
  const void *a, *b;
  void* d;
  i64 a_pitch, b_pitch, d_pitch;
  Epilogue epilogue;
};

// Arguments under which the persistent scheduler yields one given tile.
struct ArgumentsOfTile : GemmArguments {
  struct Order {
    WorkUnit unit;
    u32 units = ~0U;
    ClusterLog2 cluster{};
    ESTOC_DEVICE WorkUnit operator[](u32 /*block*/) const { return unit; }
  } order;
};

// Returns whether each access of `vector` elements is aligned and lies within a row, or a column.
template <DType type, bool row_major, int vector>
ESTOC_DEVICE bool place_matrix(MatrixArgument& matrix, const void* data, int rows, int columns, i64 pitch) {
  matrix.view = {const_cast<void*>(data), row_major ? pitch : 1, row_major ? 1 : pitch, 0, 0, {}};
  matrix.rows = rows;
  matrix.columns = columns;
  return low_bits_of(data) % (vector * size_of(type)) == 0 && (pitch | (row_major ? columns : rows)) % vector == 0;
}

template <KernelSpec spec, class Epilogue>
ESTOC_DEVICE void compute_tile(const IndirectProduct<Epilogue>& product, ProductSize size, u32 tile) {
  using enum arch::Major;
  const u32 rows = ceil_div(size.m, spec.tile.m);
  ArgumentsOfTile arguments{};
  arguments.order.unit = {0, int(tile % rows), int(tile / rows), 0, ceil_div(size.k, spec.tile.k), 0};
  constexpr int d_vector = spec.d.aligned ? 16 / size_of(spec.d.type) : 1;
  constexpr bool a_by_rows = spec.a.major == k, b_by_rows = spec.b.major == k,
                 d_by_rows = spec.d.layout == Layout::row_major;
  const bool has_a =
      place_matrix<spec.a.stored, a_by_rows, spec.alignment>(arguments.a, product.a, size.m, size.k, product.a_pitch);
  const bool has_b =
      place_matrix<spec.b.stored, b_by_rows, spec.alignment>(arguments.b, product.b, size.n, size.k, product.b_pitch);
  const bool has_d =
      place_matrix<spec.d.type, d_by_rows, d_vector>(arguments.d, product.d, size.m, size.n, product.d_pitch);
  if (!has_d || (size.k > 0 && !(has_a && has_b)))
    arch::trap("a matrix lacks the alignment that its kernel was built for; ask for a smaller alignment");
  main_kernel<spec>(arguments, product.epilogue);
  arch::sync_block();
}

// A small tile without tensor cores needs many warps on an SM, which limits it to 96 registers.
constexpr int least_resident_blocks(const KernelSpec& spec) {
  const int threads = resources_of(spec).threads;
  const bool is_small =
      spec.input() == DType::f32 && spec.math == Math::exact && spec.tile.m * spec.tile.n <= 32 * threads;
  return is_small ? greater(640 / threads, 1) : 1;
}

// `Products` has their `count`, the size(i) of each, and its IndirectProduct as operator[](i). If they `are_alike` in
// size, there is a block for each tile.
template <class FlatSpec, class Products>
__global__ void __launch_bounds__(ThisPass<FlatSpec>::threads, least_resident_blocks(ThisPass<FlatSpec>::spec))
    indirect_gemm_kernel(const __grid_constant__ Products products) {
  constexpr KernelSpec spec = ThisPass<FlatSpec>::spec;
  const auto tiles_in = [](ProductSize size) {
    return u32(ceil_div(greater(size.m, 0), +ThisPass<FlatSpec>::spec.tile.m)) *
           u32(ceil_div(greater(size.n, 0), +ThisPass<FlatSpec>::spec.tile.n));
  };
  if constexpr (Products::are_alike) {
    const u32 tiles = tiles_in(products.size(0));
    compute_tile<spec>(products[int(blockIdx.x / tiles)], products.size(0), blockIdx.x % tiles);
  } else {
    u32 tile = blockIdx.x;  // counted from the product's first
    for (int i = 0; i < products.count; ++i) {
      const ProductSize size = products.size(i);
      const u32 tiles = tiles_in(size);
      for (; tile < tiles; tile += gridDim.x) compute_tile<spec>(products[i], size, tile);
      tile -= tiles;
    }
  }
}

// For a completed multistage config. Nothing is repacked, so the matrices need its alignment.
template <GemmTraits traits, Config config, class Products>
void run_indirect_gemm(const Products& products, void* stream) {
  constexpr KernelSpec spec = MultistageRules::spec(traits, config);
  constexpr BlockResources block = resources_of(spec);
  // More blocks than fit at once, so that the GPU evens out their work.
  double blocks = 8 * target::multiprocessors(stream);
  if constexpr (Products::are_alike)
    blocks = double(products.count) * double(ceil_div<i64>(products.size(0).m, config.tile.m)) *
             double(ceil_div<i64>(products.size(0).n, config.tile.n));
  if (blocks > max_gpu_extent) raise<ArgumentError>("the products have over 2^31 tiles; split them");
  if (blocks == 0 || products.count == 0) return;
  launch_on<indirect_gemm_kernel<Flattened<KernelSpec, spec>, Products>>(
      stream, {.grid = {u32(blocks)}, .block = {u32(block.threads)}, .shared_bytes = u32(block.shared_bytes)},
      products);
}

}  // namespace estoc::detail

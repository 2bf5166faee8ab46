// Exactly what a main kernel is compiled for, apart from its epilogue. `kernel_spec` in kernel/families.hpp builds one
// from a problem's traits and a config, and nothing changes it afterwards.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/core/view.hpp>
#include <estoc/spec/operand_spec.hpp>
#include <estoc/spec/sink_spec.hpp>

namespace estoc::detail {

// Each has a folder in kernel/.
enum class Family { hopper, multistage, gemv, depthwise };

// Each is a class in scheduler/.
enum class SchedulerKind {
  persistent,
  serial_split_k,
  cluster_split_k,
  stream_k,
  grouped_m,
  grouped_n,
  grouped_k,
  list,
};

struct OutputSpec {
  DType type;
  Layout layout;
  bool aligned;  // its contiguous dimension starts and ends on multiples of 16 bytes
  // It has at most four instructions for each element and reads only scalars, so not even a bias. That leaves registers
  // to hold a finished tile beside the next one's accumulators. src/plan/request.cpp decides this.
  bool light_epilogue;
  bool gated = false;        // as in SwiGLU: column j of the caller's result combines columns j and j + N / 2
  bool interleaved = false;  // it combines columns 2j and 2j + 1. Only the writer knows that, unlike with a gate
  SinkTraits sinks{};
  bool accumulates = false;  // the whole epilogue is d += sum, in f32, so a store that adds need not read d

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool takes_two_columns() const { return gated || interleaved; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool stores_bytes() const {
    return size_of(type) == 1 || sinks.narrowest == 1;
  }
  bool operator==(const OutputSpec&) const = default;
};

struct StencilAxis {
  int taps = 0, stride = 0, dilation = 0;
  bool operator==(const StencilAxis&) const = default;
};

// Only the depthwise kernel is compiled for the filter's geometry.
struct StencilSpec {
  StencilAxis d{}, h{}, w{};
  int x_vector = 0, y_vector = 0;  // the pixels in one access, or 0 where those of a row are not contiguous
  int padding_phase = 0;           // the part of W's padding that decides where strides and vectors start
  bool has_depth = false;
  bool operator==(const StencilSpec&) const = default;
};

// How the rows of a convolution's GEMM map to the pixels of its result, where they are not simply the same.
struct RowScatter {
  int rank = 0;            // 0 if they are
  bool per_image = false;  // as in ConvSpec
  int pixel_vector = 1;
  bool merges_phases = false;  // then the pixel depends on the column too

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool exists() const { return rank != 0; }
};

struct ConvSpec {
  bool exists = false;
  ConvPass pass = ConvPass::fprop;
  int rank = 2;
  Addressing addressing = Addressing::automatic;
  bool stride_phases = false;  // a strided dgrad runs as one GEMM for each phase of the stride; see operand/windows.hpp
  bool reuses_taps = false;    // see `reused_taps`
  bool overlaps_stages = false;  // the last stage of K repeats part of the one before, and the filter has zeros there
  bool merges_groups = false;    // several groups run as one, with a block-diagonal filter
  bool merges_phases = false;    // a strided dgrad runs as one GEMM, with the phases side by side along N

  // For fprop and dgrad.
  bool result_per_image = false;  // no single stride walks all pixels, as in NCHW, so each image is a matrix of its own
  int pixel_vector = 1;           // the pixels that one store takes, if those are contiguous

  // For wgrad.
  bool dy_by_im2col = false;                     // dy is loaded like x, with windows of one pixel
  bool dy_in_place = false, x_in_place = false;  // it is channels-first, and so K-major

  StencilSpec stencil{};

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool merges_filter() const { return merges_groups || merges_phases; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr RowScatter scatter() const {
    const bool scatters =
        pass != ConvPass::wgrad && (stride_phases || reuses_taps || merges_filter() || result_per_image);
    return {scatters ? rank : 0, result_per_image, pixel_vector, merges_phases};
  }
  // Whether the kernel multiplies real values by zeros that belong to no window; see kernel/nan_recovery.hpp.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool has_extra_terms() const {
    return pass == ConvPass::wgrad ? reuses_taps : pass == ConvPass::dgrad || overlaps_stages || merges_groups;
  }
  bool operator==(const ConvSpec&) const = default;
};

// What decides which MMA instructions can serve.
struct MmaTypes {
  DType a, b, accumulator;
};

// Tensor cores truncate as they add. Where that would show, each stage is accumulated apart and then added in f32,
// which is called promotion.
ESTOC_HOST_DEVICE constexpr bool needs_promotion(DType input, Math math) {
  return math == Math::tf32x3 || (math == Math::exact && size_of(input) == 1 && !is_integer(input));
}

struct KernelSpec {
  Family family;
  arch::Target target;

  // With `swapped` the kernel computes the transposed product, so its A is the caller's B, and its M the caller's N.
  // All other fields are already in the kernel's terms.
  bool swapped;
  OperandSpec a, b;
  OutputSpec d;
  Math math;
  ConvSpec conv;
  bool symmetric;  // it computes one triangle, and stores both

  TileShape tile;
  ClusterShape cluster;  // zeros if each launch has its own
  int stages;
  bool pingpong;
  SchedulerKind scheduler;
  int max_slices;  // that the cluster split-K scheduler has shared memory for

  // As in Config. A template's kernel can leave `cores` and `instruction` to each target of one build.
  Cores cores;
  WarpCount warps;
  TileShape instruction;
  int alignment;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr DType accumulator() const { return sum_type(a.multiplied); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool decodes() const { return a.is_decoded() || b.is_decoded(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_sparse() const {
    return a.packing.is_sparse() || b.packing.is_sparse();
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool gathers() const {
    return a.gathered() != Axis::none || b.gathered() != Axis::none;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr DType input() const { return wider_of(a.stored, b.stored); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr MmaTypes mma_types() const {
    return {a.multiplied, b.multiplied, accumulator()};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool has_scales() const { return a.scales.exists() || b.scales.exists(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int result_rows() const { return d.gated && swapped ? tile.m / 2 : tile.m; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int result_columns() const {
    return d.gated && !swapped ? tile.n / 2 : tile.n;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int stage_bytes() const {
    // A convolution's tiles for wgmma have rows of 128 bytes, even where its channels fill only a part of them.
    const int stored_k = family == Family::hopper && conv.exists ? taps_along_k() * a.elements_in(128) : tile.k;
    return a.stage_bytes(tile.m, stored_k) + b.stage_bytes(tile.n, stored_k);
  }
  // That share a stage.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int taps_along_k() const { return a.taps; }
  // Whether groups divide the result's rows or columns, so that a tile can start and end anywhere.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool has_grouped_tiles() const {
    return scheduler == SchedulerKind::grouped_m || scheduler == SchedulerKind::grouped_n;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_grouped() const {
    return has_grouped_tiles() || scheduler == SchedulerKind::grouped_k;
  }
  bool operator==(const KernelSpec&) const = default;
};

}  // namespace estoc::detail

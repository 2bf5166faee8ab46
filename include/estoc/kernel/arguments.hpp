// The run-time arguments of the main kernels. A and B are already exchanged where the kernel's spec is `swapped`.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/merged_phases.hpp>
#include <estoc/scheduler/group_offsets.hpp>
#include <estoc/scheduler/stream_k_partition.hpp>
#include <estoc/scheduler/triangle.hpp>

namespace estoc::detail {

struct GemmArguments {
  OperandArgument a, b;
  MatrixArgument d;
  TileOrder order;
  SplitWorkspace split{};
  StreamKPartition stream_k{};
  GroupOffsets groups{};
  int k_threads_log2 = 0;  // GEMV: of the threads that split one dot product
};

// Only the tiles of one triangle are computed, and those off the diagonal are also stored in `mirror`.
struct SymmetricArguments : GemmArguments {
  MatrixArgument mirror;  // d, transposed
  Triangle triangle;
};

// Where several groups run as one: the sizes of those that the caller has.
struct MergedGroups {
  Divisor channels{}, filters{};  // of each
  int result_channels = 0;        // of them all; in wgrad, their filters
};

// The batches of the implicit GEMM are the convolution's groups.
struct ConvArguments {
  WindowArgument a, b;
  MatrixArgument d;
  TileOrder order;
  SplitWorkspace split{};
  StreamKPartition stream_k{};
  Divisor stride_phases{};
  Divisor wave{};  // the work units that run at once
  MergedGroups merged{};
  MergedPhases phases{};
};

// Unrelated problems travel as one kernel parameter, which needs no copy beforehand and can be captured in a graph.
inline constexpr int list_header_bytes = alignof(GemmArguments);
ESTOC_HOST_DEVICE constexpr int list_entry_bytes(int epilogue_bytes) {
  return round_up<int>(sizeof(GemmArguments) + epilogue_bytes, alignof(GemmArguments));
}
ESTOC_HOST_DEVICE constexpr int list_capacity(int epilogue_bytes) {
  constexpr int max_parameter_bytes = 32764;
  return (max_parameter_bytes - list_header_bytes) / list_entry_bytes(epilogue_bytes);
}

template <class Epilogue_> struct GemmList {
  using Epilogue = Epilogue_;
  struct Entry {
    GemmArguments arguments;
    Epilogue epilogue;
  };
  static_assert(sizeof(Entry) == list_entry_bytes(sizeof(Epilogue)));

  int count;
  Entry entries[list_capacity(sizeof(Epilogue))];
};

}  // namespace estoc::detail

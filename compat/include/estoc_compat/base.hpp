// What every header of CUTLASS brings: the GPU's runtime, the macros and Status.
#pragma once

#include <cassert>
#include <cfloat>
#include <concepts>
#include <cstdio>
#include <cstring>
#include <estoc_compat/features.hpp>
#include <iostream>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include <estoc/arch/target.hpp>

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#elif defined(__HIP__)
#include <hip/hip_runtime.h>
#elif defined(ESTOC_EMULATED)
#include <estoc_compat/emulated_runtime.hpp>
#endif

#define CUTLASS_HOST_DEVICE ESTOC_HOST_DEVICE
#define CUTLASS_DEVICE ESTOC_DEVICE
#define CUTLASS_PRAGMA_UNROLL ESTOC_UNROLL
#define CUTLASS_PRAGMA_NO_UNROLL ESTOC_NO_UNROLL
#define CUTLASS_UNUSED(value) static_cast<void>(value)
#define CUTLASS_ASSERT(condition) assert(condition)
#define HYTLASS_HOST_DEVICE ESTOC_HOST_DEVICE
#define HYTLASS_DEVICE ESTOC_DEVICE
#define HYTLASS_PRAGMA_UNROLL ESTOC_UNROLL
#define HYTLASS_PRAGMA_NO_UNROLL ESTOC_NO_UNROLL

// A literal, so that #if can test it.
#if defined(__HIP__) || defined(ESTOC_EMULATED_GFX942)
#define WARP_SIZE_GPU 64
#else
#define WARP_SIZE_GPU 32
#endif
static_assert(WARP_SIZE_GPU == estoc::arch::warp_size);

namespace cutlass {

namespace platform = std;

template <class T, class U> ESTOC_HOST_DEVICE constexpr auto ceil_div(T value, U divisor) {
  return (value + divisor - 1) / divisor;
}

enum class ComplexTransform { kNone, kConjugate };

enum class Status {
  kSuccess,
  kErrorMisalignedOperand,
  kErrorInvalidDataType,
  kErrorInvalidLayout,
  kErrorInvalidProblem,
  kErrorNotSupported,
  kErrorWorkspaceNull,
  kErrorInternal,
  kErrorArchMismatch,
  kErrorInsufficientDriver,
  kErrorMemoryAllocation,
  kInvalid,
};

ESTOC_HOST_DEVICE constexpr const char* cutlassGetStatusString(Status status) {
  switch (status) {
    case Status::kSuccess: return "Success";
    case Status::kErrorMisalignedOperand: return "Error Misaligned Operand";
    case Status::kErrorInvalidDataType: return "Error Invalid Data Type";
    case Status::kErrorInvalidLayout: return "Error Invalid Layout";
    case Status::kErrorInvalidProblem: return "Error Invalid Problem";
    case Status::kErrorNotSupported: return "Error Not Supported";
    case Status::kErrorWorkspaceNull: return "Error Workspace Null";
    case Status::kErrorInternal: return "Error Internal";
    case Status::kErrorArchMismatch: return "Error Architecture Mismatch";
    case Status::kErrorInsufficientDriver: return "Error Insufficient Driver";
    case Status::kErrorMemoryAllocation: return "Error Memory Allocation failed";
    default: return "Invalid status";
  }
}
ESTOC_HOST_DEVICE constexpr const char* hytlassGetStatusString(Status status) { return cutlassGetStatusString(status); }

}  // namespace cutlass

// Not an alias, so that a program may add to it.
namespace hytlass {
using namespace cutlass;
}

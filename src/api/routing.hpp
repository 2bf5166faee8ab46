// The steps before and after a layer of experts, for the Python package. kernel/utility/routing_arguments.hpp says what
// the arrays hold. All are dense.
#pragma once

#include <optional>
#include <string_view>

#include "jit/kernel_source.hpp"

namespace estoc::detail {

// `experts` is (T, top), of s32 or s64. `sorted` is s32 (3, T * top): the slots, the tokens and the positions.
void sort_slots(Tensor experts, Tensor offsets, Tensor sorted, std::string_view device, void* stream);

// `positions` and `weights` are (T, top), and `to` is (T, N).
void weighted_sum(Tensor rows, Tensor positions, std::optional<Tensor> weights, Tensor to, std::string_view device,
                  void* stream);

// Of both, for aligned arrays whose rows have `columns`.
std::vector<KernelSource> routing_sources(DType index, DType type, DType weight, i64 columns);

}  // namespace estoc::detail

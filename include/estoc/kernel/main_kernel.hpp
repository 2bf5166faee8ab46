// The entry to every family's kernel. Include the family's kernel.hpp to use it.
#pragma once

#include <estoc/epilogue/functors.hpp>
#include <estoc/kernel/arguments.hpp>
#include <estoc/scheduler/scheduler_base.hpp>
#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

// Each family specialises this, with a static run(parameters).
template <KernelSpec spec, Family family> struct FamilyKernel;

template <KernelSpec spec, class Arguments, class Epilogue>
ESTOC_DEVICE void run_oriented(const Arguments& arguments, const Epilogue& epilogue) {
  const KernelParameters<Arguments, Epilogue> parameters{arguments, epilogue};
  FamilyKernel<spec, spec.family>::run(parameters);
}

template <KernelSpec spec, class Arguments, class Epilogue>
ESTOC_DEVICE void main_kernel(const Arguments& arguments, const Epilogue& epilogue) {
  run_oriented<spec>(arguments, oriented<spec.swapped>(epilogue));
}

// Only the library has lists, and the host has already transposed its epilogues' sources.
template <KernelSpec spec, class Epilogue> ESTOC_DEVICE void main_kernel(const GemmList<Epilogue>& list) {
  FamilyKernel<spec, spec.family>::run(list);
}

}  // namespace estoc::detail

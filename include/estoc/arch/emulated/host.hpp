// Host only: memory and launches on the emulator. The library defines these.
#pragma once

#include <estoc/arch/emulated/machine.hpp>
#include <estoc/arch/emulated/options.hpp>
#include <estoc/core/error.hpp>

namespace estoc::detail::emulated {

int multiprocessors(void* stream);
void* allocate(u64 bytes, void* stream);
void release(void* memory, void* stream);
inline void synchronize() {}
void copy(void* to, const void* from, u64 bytes);
arch::TensorMap encode(const arch::TensorMapSpec& spec);

// What a program built for `target` runs on: gfx942 for AMD, else sm80 under ESTOC_ARCH=sm80, else sm90.
arch::Target emulated_target(arch::Target target);
template <class Tag> bool runs_wgmma() { return emulated_target(arch::target) == arch::Target::sm90; }
void run_kernel(Entry entry, const LaunchShape& shape, arch::Target target, void* const* parameters);

template <auto kernel> void launch(const LaunchShape& shape, void* /*stream*/, void** parameters) {
  const Entry entry = [](const Machine* machine, void* const* arguments) { enter(kernel, machine, arguments); };
  run_kernel(entry, shape, emulated_target(arch::target), parameters);
}

}  // namespace estoc::detail::emulated

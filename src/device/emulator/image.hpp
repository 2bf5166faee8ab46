// The variables of the program or library that holds a kernel.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

#include "device/emulator/global_memory.hpp"

namespace estoc::detail::emulated {

struct Image {
  std::vector<Range> segments;           // its constants and its __device__ variables
  std::vector<Range> shared_variables;   // of all its kernels, by address; none if its file is stripped or gone
  std::vector<Range> program_variables;  // the program's, among them those marked __device__
  Range writable;                        // its writable data; empty if the shared variables in it cannot be told apart
};

// Changes when a kernel writes one of `program_variables`.
u64 fingerprint(const Image& image);

// Needs the lock on global memory.
Image image_of(Entry entry);

}  // namespace estoc::detail::emulated

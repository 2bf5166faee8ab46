// A call that is one small kernel and no product, on any device.
#pragma once

#include <span>

#include "api/devices.hpp"

namespace estoc::detail {

struct UtilityArray {
  const char* name;
  Tensor& tensor;
  bool is_written = false;
};

// Checks that the arrays lie in one place and apart, and calls one of the two functions. Where host arrays go to a GPU
// or the emulator, each tensor stands for its copy meanwhile.
void run_utility(std::initializer_list<UtilityArray> arrays, std::string_view device, void* stream,
                 const std::function<void()>& on_cpu, const std::function<void(Gpu&)>& on_gpu);

template <class Arguments>
void launch_utility(Gpu& gpu, const KernelKey& key, const LaunchShape& shape, Arguments arguments, void* stream) {
  void* parameters[] = {&arguments};
  gpu.launch(gpu.kernel(key), shape, parameters, stream);
}

}  // namespace estoc::detail

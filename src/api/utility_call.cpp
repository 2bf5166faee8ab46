#include "api/utility_call.hpp"

#include <deque>

#include "api/staging.hpp"

namespace estoc::detail {

void run_utility(std::initializer_list<UtilityArray> arrays, std::string_view device, void* stream,
                 const std::function<void()>& on_cpu, const std::function<void(Gpu&)>& on_gpu) {
  CommonLocation location;
  bool writes = false;
  for (const UtilityArray& array : arrays) {
    check_view(array.name, array.tensor);
    location.include(array.name, array.tensor);
  }
  for (const UtilityArray& array : arrays) {
    if (!array.is_written) continue;
    writes = writes || product(array.tensor.shape) != 0;
    check_distinct_elements(array.tensor, array.name);
    for (const UtilityArray& other : arrays)
      if (&other != &array) check_apart(other.name, other.tensor, false, array.tensor, array.name);
  }
  const Placement placement = location.placement(device);
  if (!writes) return;
  if (placement.device.kind == Device::Kind::cpu) return on_cpu();
  check_capability(placement.device);

  Gpu& gpu = placement.device.gpu();
  gpu.activate(stream, [&] {
    if (!placement.copies_host_arrays) return on_gpu(gpu);
    gpu.check_may_wait(stream);
    std::deque<StagedTensor> copies;
    for (const UtilityArray& array : arrays) {
      const StagedTensor& copy = copies.emplace_back(gpu, array.tensor, stream);
      array.is_written ? copy.guard_gaps() : copy.upload();
      array.tensor = copy.on_gpu();
    }
    on_gpu(gpu);
    for (std::size_t i = 0; i < copies.size(); ++i)
      if (arrays.begin()[i].is_written) copies[i].download();
  });
}

}  // namespace estoc::detail

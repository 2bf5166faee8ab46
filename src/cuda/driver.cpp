#include "cuda/driver.hpp"

#include <atomic>

namespace estoc::detail::cuda {
namespace {

constexpr const char* file_name = "libcuda.so.1";

SharedLibrary open_driver() {
  SharedLibrary library(file_name);
  if (!library)
    raise<DeviceError>("there is no CUDA driver (", library.failure(),
                       "); install NVIDIA's driver, or use the device cpu or emulator:sm90");
  return library;
}

}  // namespace

Driver::Driver() : library(open_driver()) {
  check(get_version(&version), "give its version");
  if (version < 12010)  // before it, a kernel's parameters have no room for a list of products
    raise<DeviceError>("the driver is for CUDA ", version_name(), ", which is too old; install one for 12.1 or later");
  check(init(0), "start (without a GPU, use the device cpu or emulator:sm90)");
}

void Driver::fail(int status, const char* action) const {
  const char *name = nullptr, *meaning = nullptr;
  error_name(status, &name);
  error_string(status, &meaning);
  raise<DeviceError>(
      "CUDA could not ", action, ": ", meaning != nullptr ? meaning : "unknown error", " (",
      name != nullptr ? name : std::to_string(status), ')',
      status == not_initialized ? "; it does not work in a forked child of a process that used it, so spawn one" : "");
}

const Driver& driver() {
  static const Driver loaded;  // a failure is tried again at the next call
  return loaded;
}

int locate_pointer(const void* pointer) {
  using Ask = int (*)(u32, const int*, void**, const void*);
  static std::atomic<Ask> ask = nullptr;
  if (ask == nullptr) {
    void* already_loaded = dlopen(file_name, RTLD_LAZY | RTLD_NOLOAD);
    if (already_loaded != nullptr) ask = reinterpret_cast<Ask>(dlsym(already_loaded, "cuPointerGetAttributes"));
    if (ask == nullptr) return -1;
  }
  constexpr int questions[] = {pointer_memory_type, pointer_device_ordinal};
  int type = 0, ordinal = 0;
  void* answers[] = {&type, &ordinal};
  return ask.load()(2, questions, answers, pointer) == 0 && type == device_memory ? ordinal : -1;
}

}  // namespace estoc::detail::cuda

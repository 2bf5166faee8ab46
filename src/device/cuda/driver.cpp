#include "device/cuda/driver.hpp"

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
  if (version >= driver_with_green_contexts) {
    context_resource = library.find("cuCtxGetDevResource");
    context_of_green = library.find("cuCtxFromGreenCtx");
  }
  if (version >= driver_with_green_streams) stream_contexts = library.find("cuStreamGetCtx_v2");
}

Handle Driver::context_of_thread() const {
  Handle context = nullptr;
  check(current_context(&context), "find the current context");
  return context;
}

// Some drivers refuse the older call for a green context's stream.
Handle Driver::context_of(Handle stream) const {
  Handle context = nullptr, green = nullptr;
  check(stream_contexts != nullptr ? stream_contexts(stream, &context, &green) : stream_context(stream, &context),
        "use the stream");
  if (green != nullptr) check(context_of_green(&context, green), "use the stream's green context");
  return context;
}

// Tests for null first, since compute-sanitizer reports every driver call that fails.
int Driver::device_of_thread(Handle current) const {
  int device = 0;
  return current != nullptr && context_device(&device) == 0 ? device : -1;
}

int Driver::load_kernel(Handle* kernel, const char* image, const char* name, int shared_bytes, int device) const {
  const RelaxedCapture relaxed;
  Handle loaded = nullptr, found = nullptr, function = nullptr;
  int status = load_library(&loaded, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
  if (status == 0) status = library_kernel(&found, loaded, name);
  if (status == 0) status = set_kernel_attribute(function_shared_bytes, shared_bytes, found, device);
  if (status == 0) status = kernel_function(&function, found);  // now, and not lazily at its launch
  if (status == 0)
    *kernel = found;
  else if (loaded != nullptr)
    unload_library(loaded);
  return status;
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
  using Query = int (*)(u32, const int*, void**, const void*);
  static std::atomic<Query> query = nullptr;
  if (query == nullptr) {
    void* already_loaded = dlopen(file_name, RTLD_LAZY | RTLD_NOLOAD);
    if (already_loaded != nullptr) query = reinterpret_cast<Query>(dlsym(already_loaded, "cuPointerGetAttributes"));
    if (query == nullptr) return -1;
  }
  constexpr int attributes[] = {pointer_memory_type, pointer_device_ordinal};
  int type = 0, ordinal = 0;
  void* values[] = {&type, &ordinal};
  return query.load()(2, attributes, values, pointer) == 0 && type == device_memory ? ordinal : -1;
}

}  // namespace estoc::detail::cuda

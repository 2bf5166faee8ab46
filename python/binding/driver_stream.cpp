#include "driver_stream.hpp"

#include <nanobind/stl/unique_ptr.h>

#include "device/cuda/device.hpp"
#include "device/cuda/timed_graph.hpp"

namespace estoc::python {
namespace {

using detail::cuda::TimedGraph;

// A new stream, and memory that is ordered on it.
class DriverStream {
 public:
  explicit DriverStream(int ordinal) : gpu_(detail::cuda_gpu(ordinal)), stream_(detail::cuda::create_stream(gpu_)) {}

  [[nodiscard]] std::uintptr_t handle() const { return reinterpret_cast<std::uintptr_t>(stream_); }

  std::uintptr_t allocate(u64 bytes) {
    void* memory = nullptr;
    gpu_.activate(stream_, [&] { memory = gpu_.allocate(std::max<u64>(bytes, 1), stream_); });
    return reinterpret_cast<std::uintptr_t>(memory);
  }

  void release(std::uintptr_t address) {
    gpu_.activate(stream_, [&] { gpu_.release(as_pointer(address), stream_); });
  }

  void upload(std::uintptr_t to, std::uintptr_t from, u64 bytes) {
    gpu_.activate(stream_, [&] { gpu_.upload(as_pointer(to), as_pointer(from), bytes, stream_); });
  }

  void download(std::uintptr_t to, std::uintptr_t from, u64 bytes) {
    gpu_.activate(stream_, [&] { gpu_.download(as_pointer(to), as_pointer(from), bytes, stream_); });
  }

  std::unique_ptr<TimedGraph> capture(const nb::callable& work) {
    return std::make_unique<TimedGraph>(gpu_, stream_, [&] { work(); });
  }

 private:
  detail::Gpu& gpu_;
  void* stream_;
};

}  // namespace

void bind_driver_stream(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<TimedGraph>(module, "TimedGraph").def("replay_us", &TimedGraph::replay_us, Unlocked());
  nb::class_<DriverStream>(module, "DriverStream")
      .def(nb::init<int>())
      .def_prop_ro("handle", &DriverStream::handle)
      .def("allocate", &DriverStream::allocate)
      .def("release", &DriverStream::release)
      .def("upload", &DriverStream::upload, Unlocked())
      .def("download", &DriverStream::download, Unlocked())
      .def("capture", &DriverStream::capture);
}

}  // namespace estoc::python

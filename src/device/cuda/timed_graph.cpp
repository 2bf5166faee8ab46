#include "device/cuda/timed_graph.hpp"

namespace estoc::detail::cuda {
namespace {

const GraphApi& graph_api() {
  static const GraphApi api;
  return api;
}

Handle create_event() {
  Handle event = nullptr;
  driver().check(graph_api().create_event(&event, default_event_flags), "create an event");
  return event;
}

}  // namespace

Handle create_stream(Gpu& gpu) {
  Handle stream = nullptr;
  gpu.activate(nullptr,
               [&] { driver().check(graph_api().create_stream(&stream, default_stream_flags), "create a stream"); });
  return stream;
}

TimedGraph::TimedGraph(Gpu& gpu, Handle stream, const std::function<void()>& work)
    : gpu_(gpu),
      stream_(stream),
      executable_(nullptr, graph_api().destroy_executable),
      start_(nullptr, graph_api().destroy_event),
      end_(nullptr, graph_api().destroy_event) {
  gpu.activate(stream, [&] {
    const GraphApi& api = graph_api();
    start_.reset(create_event());
    end_.reset(create_event());

    driver().check(api.begin_capture(stream, global_capture), "begin to capture a graph");
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {  // the capture must end, or the stream could not be used again
      failure = std::current_exception();
    }
    Handle captured = nullptr, executable = nullptr;
    const int status = api.end_capture(stream, &captured);
    const Owned graph(captured, api.destroy_graph);
    if (failure) std::rethrow_exception(failure);
    driver().check(status, "capture a graph");
    driver().check(api.instantiate(&executable, captured, 0), "instantiate a graph");
    executable_.reset(executable);
  });
}

double TimedGraph::replay_us() {
  float milliseconds = 0;
  gpu_.activate(stream_, [&] {
    const GraphApi& api = graph_api();
    driver().check(api.record_event(start_.get(), stream_), "record an event");
    driver().check(api.launch_graph(executable_.get(), stream_), "launch a graph");
    driver().check(api.record_event(end_.get(), stream_), "record an event");
    driver().check(api.synchronize_event(end_.get()), "finish a graph");
    driver().check(api.elapsed_time(&milliseconds, start_.get(), end_.get()), "time a graph");
  });
  return milliseconds * 1e3;
}

}  // namespace estoc::detail::cuda

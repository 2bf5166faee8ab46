#include "api/staging.hpp"

#include <cstring>
#include <utility>

namespace estoc::detail {
namespace {

constexpr char gap_pattern = 0x5a;

i64 offset_of(const Tensor& layout) { return i64(reinterpret_cast<std::uintptr_t>(layout.data)); }

i64 element_bytes(const Tensor& tensor) {
  i64 bytes = size_of(tensor.dtype);
  for (int i = 0; i < tensor.shape.size(); ++i) bytes *= tensor.strides[i] != 0 ? tensor.shape[i] : 1;
  return bytes;
}

// Copies between views of one shape and type. `to` may repeat an element only where `from` does.
void copy_elements(const Tensor& to, const Tensor& from, int dimension = 0, i64 to_offset = 0, i64 from_offset = 0) {
  const i64 bytes = size_of(to.dtype);
  const bool last = dimension == to.shape.size();
  const bool contiguous =
      dimension + 1 == to.shape.size() && to.strides[dimension] == 1 && from.strides[dimension] == 1;
  if (last || contiguous) {
    std::memcpy(static_cast<char*>(to.data) + to_offset * bytes,
                static_cast<const char*>(from.data) + from_offset * bytes, last ? bytes : bytes * to.shape[dimension]);
    return;
  }
  for (i64 i = 0; i < (to.strides[dimension] != 0 ? to.shape[dimension] : 1); ++i)
    copy_elements(to, from, dimension + 1, to_offset + i * to.strides[dimension],
                  from_offset + i * from.strides[dimension]);
}

}  // namespace

Tensor staged_layout(const Tensor& host) {
  Tensor layout = host;
  if (product(host.shape) == 0) return layout;
  const Span span = span_of(host);
  i64 offset = (offset_of(host) + span.begin) % 16 - span.begin;
  if (span.end - span.begin > 4 * element_bytes(host) + (1 << 20)) {
    offset = 0;
    for (i64 i = host.shape.size() - 1, stride = 1; i >= 0; --i)
      if (host.strides[int(i)] != 0) layout.strides[int(i)] = std::exchange(stride, stride * host.shape[int(i)]);
  }
  layout.data = reinterpret_cast<void*>(offset);
  return layout;
}

StagedTensor::StagedTensor(Gpu& gpu, const Tensor& host, void* stream)
    : gpu_(gpu),
      host_(host),
      stream_(stream),
      layout_(staged_layout(host)),
      bytes_(product(host.shape) == 0 ? 0 : offset_of(layout_) + span_of(layout_).end),
      memory_(gpu, bytes_, stream) {}

Tensor StagedTensor::within(char* memory) const {
  Tensor view = layout_;
  view.data = bytes_ != 0 ? memory + offset_of(layout_) : nullptr;
  return view;
}

Tensor StagedTensor::on_gpu() const { return within(memory_.data()); }

bool StagedTensor::is_dense() const { return layout_.strides == host_.strides && bytes_ == element_bytes(host_); }

void StagedTensor::upload() const {
  if (bytes_ == 0) return;
  if (layout_.strides == host_.strides) {
    const Span span = span_of(host_);
    gpu_.upload(static_cast<char*>(on_gpu().data) + span.begin, static_cast<const char*>(host_.data) + span.begin,
                span.end - span.begin, stream_);
    return;
  }
  std::vector<char> buffer(bytes_);
  copy_elements(within(buffer.data()), host_);
  gpu_.upload(memory_.data(), buffer.data(), bytes_, stream_);
}

void StagedTensor::guard_gaps() const {
  if (!is_dense()) gpu_.upload(memory_.data(), std::vector<char>(bytes_, gap_pattern).data(), bytes_, stream_);
}

void StagedTensor::upload_guarded() const {
  if (is_dense()) return upload();
  std::vector<char> buffer(bytes_, gap_pattern);
  copy_elements(within(buffer.data()), host_);
  gpu_.upload(memory_.data(), buffer.data(), bytes_, stream_);
}

void StagedTensor::download() const {
  if (bytes_ == 0) return;
  if (is_dense())
    return gpu_.download(static_cast<char*>(host_.data) - offset_of(layout_), memory_.data(), bytes_, stream_);
  std::vector<char> buffer(bytes_), expected(bytes_, gap_pattern);
  gpu_.download(buffer.data(), memory_.data(), bytes_, stream_);
  copy_elements(within(expected.data()), within(buffer.data()));
  if (buffer != expected)
    raise<KernelError>("a kernel wrote between the elements of its result; this is a fault in estoc, please report it");
  copy_elements(host_, within(buffer.data()));
}

}  // namespace estoc::detail

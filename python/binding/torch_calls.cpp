#include "torch_calls.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <estoc/host/quantize.hpp>

#include "api/call.hpp"
#include "api/results.hpp"
#include "call.hpp"
#include "convolution.hpp"
#include "deferral.hpp"
#include "torch_tensors.hpp"
#include "workspace.hpp"

namespace estoc::python {
namespace {

using detail::CallKind, detail::Convolution, detail::is_dense, detail::transposed;

bool share_float_type_and_device(const Tensor& a, const Tensor& b) {
  using enum DType;
  const bool is_float = a.dtype == f16 || a.dtype == bf16 || a.dtype == f32 || a.dtype == f64;
  return is_float && b.dtype == a.dtype && b.location == a.location;
}

bool is_linear_layer(const GemmCall& call) {
  const Tensor &a = call.a, &b = call.b;
  return share_float_type_and_device(a, b) && detail::from_end(a.shape, 0, -1) == b.shape[0] &&
         (a.shape.size() <= 2 || is_dense(a)) && (!call.bias || call.bias->shape == Dims{b.shape[1]});
}

CallKind new_product() { return {.d_name = unnamed_result, .d_is_new = true}; }

// For a call that has been checked. A convolution's a or result has one element for each sum of a filter's taps.
double flops_of(const GemmCall& call, const CallKind& kind, const Dims& result) {
  const auto count = [](const Dims& shape) { return double(detail::product(shape)); };
  if (!kind.conv) return 2 * count(call.a.shape) * double(detail::from_end(call.b.shape, 0, 1));
  const Dims& filters = kind.conv->pass == ConvPass::wgrad ? result : call.b.shape;
  return 2 * count(kind.conv->pass == ConvPass::fprop ? result : call.a.shape) * count(filters) / double(filters[0]);
}

class TorchCalls : public TorchTensors {
 public:
  // With `may_defer`, a call under `precompile` may return None or false, which leaves the work to the caller.
  TorchCalls(nb::handle torch, bool may_defer)
      : TorchTensors(torch), may_defer_(may_defer), allocate_workspace_(torch.attr("allocate_workspace")) {}

  bool multiply(nb::handle a, nb::handle b, nb::handle offsets, nb::handle d, nb::handle bias, Activation activation,
                double slope, Math math) const {
    return run_on_tensors(a, b, offsets, d, bias, activation, slope, math, new_product());
  }

  bool convolve(nb::handle a, nb::handle b, const Convolution& conv, nb::handle d, nb::handle bias,
                Activation activation, double slope, Math math) const {
    return run_on_tensors(a, b, nb::none(), d, bias, activation, slope, math, detail::kind_of(conv, unnamed_result));
  }

  // Dense rows times one matrix, into `out` or a new tensor. Each `fast_` call returns None for any other arguments,
  // wrong ones included, and the caller then takes the general path.
  [[nodiscard]] nb::object fast_product(nb::handle a, nb::handle b, bool transposes_b, nb::handle bias,
                                        Activation activation, double slope, Math math, nb::handle out,
                                        bool checks_grad) const {
    if (checks_grad && (requires_grad(b) || requires_grad(a) || requires_grad(bias) || requires_grad(out)))
      return nb::none();
    const std::optional<Tensor> matrix = read_plain(b);
    if (!matrix || matrix->shape.size() != 2) return nb::none();
    const std::optional<Tensor> rows = read_plain(a);
    if (!rows) return nb::none();
    GemmCall call{.a = *rows,
                  .b = transposes_b ? transposed(*matrix) : *matrix,
                  .math = math,
                  .bias = read_plain(bias),
                  .activation = activation,
                  .slope = slope};
    if (!call.bias && !bias.is_none()) return nb::none();
    const int columns_for_each_result = detail::is_gate(activation) ? 2 : 1;
    if (!is_linear_layer(call) || call.b.shape[1] % columns_for_each_result != 0 || !can_allocate(call.a))
      return nb::none();
    Dims shape = call.a.shape;
    shape[shape.size() - 1] = call.b.shape[1] / columns_for_each_result;
    if (out.is_none()) return run_into_new(call, new_product(), shape, dense_strides(shape));
    const std::optional<Tensor> d = read_plain(out);
    if (!d || d->shape != shape || !share_float_type_and_device(call.a, *d)) return nb::none();
    call.d = *d;
    return run(call, {"out"}) ? nb::borrow(out) : nb::none();
  }

  // The same for the bytes of one quantized matrix, into a new tensor.
  [[nodiscard]] nb::object fast_quantized_product(nb::handle a, nb::handle b, const Quantization& weight,
                                                  nb::handle bias, bool checks_grad) const {
    if (checks_grad && (requires_grad(a) || requires_grad(bias))) return nb::none();
    const std::optional<Tensor> rows = read_plain(a), bytes = read_plain(b), addend = read_plain(bias);
    if (!rows || !bytes || !(addend || bias.is_none()) || !can_allocate(*rows) || bytes->shape.size() != 1 ||
        (rows->dtype != DType::f16 && rows->dtype != DType::bf16) || detail::from_end(rows->shape, 0, -1) != weight.k ||
        (addend && addend->shape != Dims{weight.n}))
      return nb::none();
    GemmCall call{.a = *rows, .b = *bytes, .bias = addend, .quantization = weight};
    Dims shape = rows->shape;
    shape[shape.size() - 1] = weight.n;
    return run_into_new(call, new_product(), shape, dense_strides(shape));
  }

  // The same for an (N, K) weight of e4m3 with its scales. The rows are quantized first, whole or in blocks.
  [[nodiscard]] nb::object fast_fp8_product(nb::handle a, nb::handle b, nb::handle scale_b, nb::handle bias, i64 block,
                                            bool checks_grad) const {
    if (checks_grad && (requires_grad(a) || requires_grad(bias))) return nb::none();
    const std::optional<Tensor> rows = read_plain(a), weight = read_plain(b), scales = read_plain(scale_b),
                                addend = read_plain(bias);
    if (!rows || !weight || !scales || !(addend || bias.is_none()) || !can_allocate(*rows) || !is_dense(*rows) ||
        (rows->dtype != DType::f16 && rows->dtype != DType::bf16 && rows->dtype != DType::f32) ||
        weight->shape.size() != 2 || scales->shape.size() != 2 || detail::product(rows->shape) == 0 ||
        detail::from_end(rows->shape, 0, -1) != weight->shape[1])
      return nb::none();
    const i64 n = weight->shape[0], k = weight->shape[1], m = detail::product(rows->shape) / k;
    Views views;
    const auto as_matrix = [&](const Tensor& dense, i64 columns) {
      return Tensor(dense.data, dense.dtype, {m, columns}, {columns, 1}, dense.location);
    };
    const auto new_matrix = [&](i64 columns, DType dtype) {
      Dims shape = rows->shape;
      shape[shape.size() - 1] = columns;
      nb::object tensor = empty(rows->location, shape, dense_strides(shape), dtype);
      return std::pair(as_matrix(read_new(tensor, views), columns), tensor);
    };
    const auto q = new_matrix(k, DType::e4m3), scale_a = new_matrix(block != 0 ? ceil_div(k, block) : 1, DType::f32),
               result = new_matrix(n, rows->dtype);
    void* const stream = stream_on(rows->location);
    {
      const nb::gil_scoped_release unlocked;
      quantize_rows(as_matrix(*rows, k), q.first, scale_a.first, block, {}, stream);
    }
    GemmCall call{.a = q.first, .b = transposed(*weight), .d = result.first, .bias = addend};
    call.scale_a = scale_a.first;
    call.scale_b = transposed(*scales);
    return run(call, new_product()) ? result.second : nb::none();
  }

  // The forward pass on dense images, transposed or not.
  [[nodiscard]] nb::object fast_convolution(nb::handle x, nb::handle weight, const Convolution& conv, nb::handle bias,
                                            Activation activation, double slope, Math math) const {
    const std::optional<Tensor> images = read_plain(x), filters = read_plain(weight), addend = read_plain(bias);
    if (!images || !filters || !(addend || bias.is_none()) || !share_float_type_and_device(*images, *filters))
      return nb::none();
    const int dimensions = conv.rank + 2;
    if (images->shape.size() != dimensions || filters->shape.size() != dimensions || !can_allocate(*images))
      return nb::none();
    // Only where the result's format is beyond doubt, since it must be the one that the operator's fake kernel gives.
    const bool channels_last = conv.rank != 1 && is_channels_last(*images);
    const auto strides_for = channels_last ? channels_last_strides : dense_strides;
    if (images->strides != strides_for(images->shape)) return nb::none();
    if (!channels_last && filters->strides != dense_strides(filters->shape)) return nb::none();
    GemmCall call{.a = *images, .b = *filters, .math = math, .bias = addend, .activation = activation, .slope = slope};
    const CallKind kind = detail::kind_of(conv, unnamed_result);
    Dims shape;
    try {
      shape = detail::result_shape_of(call, kind);
    } catch (const ArgumentError&) {
      return nb::none();
    }
    return run_into_new(call, kind, shape, strides_for(shape));
  }

  // Gradients of a convolution, as a list of new tensors. Each is given by a tuple of the two inputs, the Convolution,
  // and the result's shape and strides.
  [[nodiscard]] nb::object fast_gradients(const nb::list& gradients, Math math) const {
    Series series{Workspace(allocate_workspace_), {}};
    nb::list results;
    for (const nb::handle gradient : gradients) {
      const std::optional<Tensor> a = read_plain(gradient[0]), b = read_plain(gradient[1]);
      if (!a || !b || !share_float_type_and_device(*a, *b) || !can_allocate(*a)) return nb::none();
      GemmCall call{.a = *a, .b = *b, .math = math};
      const CallKind kind = detail::kind_of(nb::cast<const Convolution&>(gradient[2]), unnamed_result);
      const nb::object result =
          run_into_new(call, kind, to_dims(gradient[3], unnamed_result), to_dims(gradient[4], unnamed_result), &series);
      if (result.is_none()) return result;
      results.append(result);
    }
    return std::move(results);
  }

  // Calls that were lowered on arrays without memory. `tensors` take the places of their inputs, in order. Returns
  // their new results, and their FLOPs.
  [[nodiscard]] std::pair<nb::list, double> run_prepared(const std::vector<const Call*>& prepared,
                                                         const nb::list& tensors, nb::handle gradient_shape,
                                                         bool channels_last, Math math, bool batch_invariant) const {
    Views views;
    Workspace workspace(allocate_workspace_);
    std::vector<GemmCall> calls;
    calls.reserve(prepared.size());
    std::vector<detail::TracedEpilogue> epilogues(prepared.size());
    const CallKind kind = prepared.at(0)->kind();
    nb::list results;
    double flops = 0;
    std::size_t next = 0;
    const auto bind = [&](const char* name, Tensor& array) { array = read_with_masks(name, tensors[next++], views); };
    for (std::size_t i = 0; i < prepared.size(); ++i) {
      GemmCall& call = calls.emplace_back(prepared[i]->arguments());
      if (call.traced != nullptr) call.traced = &(epilogues[i] = *call.traced);
      detail::for_each_built_in_input(call, kind, bind);
      for (auto& [name, array] : epilogues[i].arrays) bind(name.c_str(), array);
      if (call.a.dtype == DType::f32) call.math = math;
      call.batch_invariant = batch_invariant && !(kind.conv && kind.conv->pass == ConvPass::wgrad);
      call.d.shape = to_dims(gradient_shape, unnamed_result);
      workspace.supply(call);

      const auto allocate = [&](Tensor& array, const Dims& shape) {
        const Dims strides = channels_last && shape.size() > 1 ? channels_last_strides(shape) : dense_strides(shape);
        const nb::object result = empty(call.a.location, shape, strides, array.dtype);
        results.append(result);
        array = read_new(result, views);
      };
      const Dims shape = detail::result_shape_of(call, kind);
      flops += flops_of(call, kind, shape);
      if (detail::has_results(call)) {
        const detail::CallShape call_shape = detail::shape_of(call, kind);
        for (detail::TracedResult& result : epilogues[i].results)
          allocate(result.array, detail::shape_of(result, call, call_shape));
      } else {
        allocate(call.d, shape);
      }
    }
    void* const stream = stream_on(calls[0].a.location);
    {
      const nb::gil_scoped_release unlocked;
      calls.size() == 1 ? detail::run_call(calls[0], stream, kind) : detail::run_calls(calls, stream, unnamed_result);
    }
    return {results, flops};
  }

 private:
  // What calls that follow each other keep until the last has been queued.
  struct Series {
    Workspace workspace;
    detail::SharedRepacks repacks;
  };

  bool run(GemmCall& call, const CallKind& kind, Series* series = nullptr) const {
    if (call.a.dtype != DType::f32) call.math = Math::exact;  // autocast may have narrowed the inputs
    void* const stream = stream_on(call.a.location);
    Workspace workspace(allocate_workspace_);
    (series != nullptr ? series->workspace : workspace).supply(call);
    const nb::gil_scoped_release unlocked;
    if (may_defer_ && !call.offsets && defers(call, stream, kind)) return false;
    detail::run_call(call, stream, kind, series != nullptr ? &series->repacks : nullptr);
    return true;
  }

  bool run_on_tensors(nb::handle a, nb::handle b, nb::handle offsets, nb::handle d, nb::handle bias,
                      Activation activation, double slope, Math math, const CallKind& kind) const {
    Views views;
    GemmCall call{.a = read("a", a, views),
                  .b = read("b", b, views),
                  .d = read(unnamed_result, d, views),
                  .math = math,
                  .activation = activation,
                  .slope = slope};
    if (!offsets.is_none()) call.offsets = read("offsets", offsets, views);
    if (!bias.is_none()) call.bias = read("bias", bias, views);
    return run(call, kind);
  }

  nb::object run_into_new(GemmCall& call, const CallKind& kind, const Dims& shape, const Dims& strides,
                          Series* series = nullptr) const {
    nb::object result = empty(call.a.location, shape, strides, call.a.dtype);
    Views views;
    call.d = read_new(result, views);
    return run(call, kind, series) ? result : nb::none();
  }

  bool may_defer_;
  nb::object allocate_workspace_;
};

}  // namespace

void bind_torch_calls(nb::module_& module) {
  const nb::arg given;
  const auto maybe = nb::arg().none();
  nb::class_<TorchCalls>(module, "TorchCalls")
      .def(nb::init<nb::handle, bool>())
      .def("are_plain", &TorchCalls::are_plain)
      .def("needs_operator", &TorchCalls::needs_operator)
      .def("plain_view", &TorchCalls::plain_view)
      .def("new_tensor", &TorchCalls::new_tensor)
      .def("multiply", &TorchCalls::multiply, given, given, maybe, given, maybe, given, given, given)
      .def("convolve", &TorchCalls::convolve, given, given, given, given, maybe, given, given, given)
      .def("fast_convolution", &TorchCalls::fast_convolution, given, given, given, maybe, given, given, given)
      .def("run_prepared", &TorchCalls::run_prepared)
      .def("fast_gradients", &TorchCalls::fast_gradients)
      .def("fast_quantized_product", &TorchCalls::fast_quantized_product, maybe, given, given, maybe, given)
      .def("fast_fp8_product", &TorchCalls::fast_fp8_product, maybe, given, given, maybe, given, given)
      .def("fast_product", &TorchCalls::fast_product, maybe, maybe, given, maybe, given, given, given, maybe, given);
}

}  // namespace estoc::python

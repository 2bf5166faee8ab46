#include "torch_calls.hpp"

#include <nanobind/stl/array.h>

#include "convolution.hpp"
#include "host/call.hpp"
#include "workspace.hpp"

namespace estoc::python {
namespace {

struct Epilogue {
  nb::handle bias;
  int activation;
  double slope;
};

class TorchCalls {
 public:
  TorchCalls(nb::handle tensor_type, nb::handle parameter_type, nb::handle exchange, nb::handle framework)
      : tensor_type_(tensor_type), parameter_type_(parameter_type), exchange_(exchange), framework_(framework) {
    nb::set_leak_warnings(false);  // PyTorch keeps its operators, and so this, beyond the interpreter's end
  }

  // Whether each tensor among the arguments is no more than its memory. The first two must be tensors.
  [[nodiscard]] bool are_plain(const nb::tuple& arguments) const {
    int position = 0;
    for (const nb::handle argument : arguments) {
      const bool is_operand = position++ < 2;
      if (argument.type().is(tensor_type_) || argument.type().is(parameter_type_)) {
        if (!exchange_.read(argument) || argument.attr(is_neg_)().is(Py_True)) return false;
      } else if (is_operand || is_tensor_subclass(argument)) {
        return false;
      }
    }
    return true;
  }

  void multiply(nb::handle a, nb::handle b, bool transposes_b, nb::handle offsets, nb::handle d,
                const Epilogue& epilogue, int math) const {
    GemmCall call{.a = read("a", a), .b = read("b", b), .d = read("the result", d)};
    if (transposes_b) {
      std::swap(call.b.shape[0], call.b.shape[1]);
      std::swap(call.b.strides[0], call.b.strides[1]);
    }
    if (!offsets.is_none()) call.offsets = read("offsets", offsets);
    run(call, epilogue, math);
  }

  void convolve(nb::handle a, nb::handle b, const Geometry& geometry, nb::handle d, const Epilogue& epilogue,
                int math) const {
    Conv2dCall call{.a = read("a", a), .b = read("b", b), .d = read("the result", d)};
    set_geometry(call, geometry);
    run(call, epilogue, math);
  }

 private:
  [[nodiscard]] bool is_tensor_subclass(nb::handle argument) const {
    const auto as_type = [](nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); };
    return PyType_IsSubtype(as_type(argument.type()), as_type(tensor_type_)) != 0;
  }

  // The slow way also names what is wrong with a tensor.
  [[nodiscard]] Tensor read(const char* name, nb::handle tensor) const {
    if (const std::optional<Tensor> exchanged = exchange_.read(tensor)) return *exchanged;
    return nb::cast<const View&>(framework_.attr("view")(name, tensor, nb::none())).tensor;
  }

  void run(auto& call, const Epilogue& epilogue, int math) const {
    if (!epilogue.bias.is_none()) call.bias = read("bias", epilogue.bias);
    call.activation = Activation(epilogue.activation);
    call.slope = epilogue.slope;
    if (call.a.dtype == DType::f32) call.math = Math(math);  // autocast may have narrowed the inputs
    std::uintptr_t stream = 0;
    if (call.a.location != Tensor::host)
      stream = nb::cast<std::uintptr_t>(framework_.attr(current_stream_)(call.a.location));
    const nb::object allocate = framework_.attr(allocate_workspace_);
    Workspace workspace(allocate);
    workspace.supply(call);
    const nb::gil_scoped_release unlocked;
    detail::run_call(call, reinterpret_cast<void*>(stream), "the result");
  }

  static nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

  nb::handle tensor_type_, parameter_type_;
  Exchange exchange_;
  nb::handle framework_;
  nb::handle is_neg_ = interned("is_neg"), current_stream_ = interned("current_stream"),
             allocate_workspace_ = interned("allocate_workspace");
};

}  // namespace

void bind_torch_calls(nb::module_& module) {
  const auto maybe = nb::arg().none();
  const nb::arg given;
  nb::class_<TorchCalls>(module, "TorchCalls")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle>(), given, given, maybe, given,
           nb::keep_alive<1, 5>())
      .def("are_plain", &TorchCalls::are_plain)
      .def(
          "multiply",
          [](const TorchCalls& calls, nb::handle a, nb::handle b, bool transposes_b, nb::handle offsets, nb::handle d,
             nb::handle bias, int activation, double slope,
             int math) { calls.multiply(a, b, transposes_b, offsets, d, {bias, activation, slope}, math); },
          given, given, given, maybe, given, maybe, given, given, given)
      .def(
          "convolve",
          [](const TorchCalls& calls, nb::handle a, nb::handle b, const Geometry& geometry, nb::handle d,
             nb::handle bias, int activation, double slope,
             int math) { calls.convolve(a, b, geometry, d, {bias, activation, slope}, math); },
          given, given, given, given, maybe, given, given, given);
}

}  // namespace estoc::python

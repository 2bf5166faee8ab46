#include "call.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/call.hpp"
#include "convolution.hpp"
#include "workspace.hpp"

namespace estoc::python {
namespace {

using namespace nb::literals;

constexpr const char* result_name = "out";

const View& view_in(nb::handle object) { return nb::cast<const View&>(object); }

void read_scale(Scale& scale, nb::handle given) {
  if (given) scale = nb::isinstance<View>(given) ? Scale(view_in(given).tensor) : Scale(nb::cast<double>(given));
}

void set_epilogue(Call& call, const std::vector<std::tuple<detail::Operation, int, int, int>>& steps,
                  std::vector<double> numbers, const std::vector<std::pair<std::string, nb::object>>& arrays) {
  call.epilogue = {.steps = {}, .numbers = std::move(numbers), .arrays = {}};
  for (const auto& [operation, first, second, third] : steps)
    call.epilogue.steps.push_back({operation, {first, second, third}});
  for (const auto& [name, view] : arrays)
    call.epilogue.arrays.emplace_back(name, view_in(call.epilogue_arrays.emplace_back(view)).tensor);
}

// `axis` is None, "channels" or a tuple.
void add_result(Call& call, std::string name, detail::SinkKind kind, int split, int first, int second, nb::handle axis,
                int partner, bool holds_scales) {
  using Over = detail::TracedResult::Over;
  const Over over = axis.is_none()                  ? Over::everything
                    : nb::isinstance<nb::str>(axis) ? Over::all_but_channels
                                                    : Over::axes;
  call.epilogue.results.push_back({.name = std::move(name),
                                   .kind = kind,
                                   .split = detail::Split(std::clamp(split, 0, 2)),
                                   .steps = {first, second},
                                   .over = over,
                                   .axes = over == Over::axes ? nb::cast<std::vector<int>>(axis) : std::vector<int>{},
                                   .partner = partner,
                                   .holds_scales = holds_scales});
}

const Tensor& writable(const View& view, std::string_view name) {
  if (!view.writable)
    detail::raise<ArgumentError>(name, " is read-only; pass an array that may be written, or leave it out");
  return view.tensor;
}

void set_result(Call& call, std::size_t index, nb::object view, bool is_new) {
  detail::TracedResult& result = call.epilogue.results.at(index);
  result.array = writable(view_in(call.epilogue_arrays.emplace_back(std::move(view))), result.name);
  result.is_new = is_new;
}

nb::list result_shapes(Call& call, nb::handle gradient_shape) {
  if (!gradient_shape.is_none()) call.gradient_shape = to_dims(gradient_shape, "the result");
  nb::list shapes;
  for (const Dims& shape : detail::result_shapes_of(call.arguments(), call.kind()))
    shapes.append(new_result_shape(shape));
  return shapes;
}

nb::tuple result_shape(const Call& call, nb::handle gradient_shape) {
  GemmCall arguments = call.arguments();
  if (!call.convolution) return new_result_shape(detail::result_shape_of(arguments, call.kind()));
  if (!gradient_shape.is_none()) arguments.d.shape = to_dims(gradient_shape, "the result");
  const char* shape_name = call.convolution->pass == ConvPass::dgrad ? "x_shape" : "w_shape";
  return to_tuple(detail::result_shape_of(arguments, detail::kind_of(*call.convolution, shape_name)));
}

void run(const Call& call, std::uintptr_t stream, nb::handle allocate) {
  GemmCall arguments = call.arguments();
  Workspace workspace(allocate);
  workspace.supply(arguments);
  const nb::gil_scoped_release unlocked;
  detail::run_call(arguments, as_pointer(stream), call.kind());
}

void run_all(const std::vector<const Call*>& calls, std::uintptr_t stream, nb::handle allocate) {
  Workspace workspace(allocate);
  std::vector<GemmCall> products;
  products.reserve(calls.size());
  for (const Call* call : calls) workspace.supply(products.emplace_back(call->arguments()));
  const nb::gil_scoped_release unlocked;
  detail::run_calls(products, as_pointer(stream), result_name);
}

std::vector<std::pair<std::string, std::string>> sources(const Call& call, bool load) {
  const GemmCall arguments = call.arguments();
  const nb::gil_scoped_release unlocked;
  std::vector<std::pair<std::string, std::string>> named;
  for (const auto& [name, code] : detail::sources_of_call(arguments, load, call.kind())) named.emplace_back(name, code);
  return named;
}

void bind_explanation(nb::module_& module) {
  nb::class_<Explanation::Candidate>(module, "Candidate")
      .def_ro("config", &Explanation::Candidate::config)
      .def_ro("predicted_us", &Explanation::Candidate::predicted_us);
  nb::class_<Explanation>(module, "Explanation")
      .def_ro("device", &Explanation::device)
      .def_ro("config", &Explanation::config)
      .def_ro("kernels", &Explanation::kernels)
      .def_ro("workspace_bytes", &Explanation::workspace_bytes)
      .def_ro("candidates", &Explanation::candidates)
      .def_ro("text", &Explanation::text)
      .def_ro("tuned", &Explanation::tuned);
}

}  // namespace

GemmCall Call::arguments() const {
  GemmCall call{.a = view_in(a).tensor,
                .b = view_in(b).tensor,
                .alpha = alpha,
                .beta = beta,
                .config = config,
                .device = device,
                .math = math,
                .activation = activation,
                .slope = slope,
                .traced = epilogue.steps.empty() ? nullptr : &epilogue,
                .batch_invariant = batch_invariant,
                .quantization = quantization,
                .alpha_imag = alpha_imag,
                .beta_imag = beta_imag};
  call.d.shape = gradient_shape;
  if (out) call.d = writable(view_in(out), result_name);
  if (rows) call.rows = view_in(rows).tensor;
  if (columns) call.columns = view_in(columns).tensor;
  if (out_rows) call.out_rows = view_in(out_rows).tensor;
  if (c) call.c = view_in(c).tensor;
  if (bias) call.bias = view_in(bias).tensor;
  if (offsets) call.offsets = view_in(offsets).tensor;
  read_scale(call.scale_a, scale_a);
  read_scale(call.scale_b, scale_b);
  read_scale(call.scale_d, scale_d);
  return call;
}

detail::CallKind Call::kind() const {
  if (convolution) return detail::kind_of(*convolution, result_name);
  return {.d_name = result_name, .d_is_new = out_is_new};
}

void bind_call(nb::module_& module) {
  nb::class_<Call> type(module, "Call");
  type.def("__init__", [](Call* call, nb::object a, nb::object b) { new (call) Call{std::move(a), std::move(b)}; })
      .def_rw("convolution", &Call::convolution)
      .def_rw("quantization", &Call::quantization)
      .def_rw("alpha", &Call::alpha)
      .def_rw("beta", &Call::beta)
      .def_rw("alpha_imag", &Call::alpha_imag)
      .def_rw("beta_imag", &Call::beta_imag)
      .def_rw("activation", &Call::activation)
      .def_rw("slope", &Call::slope)
      .def_rw("math", &Call::math)
      .def_rw("batch_invariant", &Call::batch_invariant)
      .def_rw("config", &Call::config)
      .def_rw("device", &Call::device)
      .def_rw("out_is_new", &Call::out_is_new)
      .def("set_epilogue", set_epilogue, "steps"_a, "numbers"_a, "arrays"_a)
      .def("add_result", add_result, "name"_a, "kind"_a, "split"_a, "first"_a, "second"_a, "axis"_a.none(), "partner"_a,
           "holds_scales"_a)
      .def("set_result", set_result)
      .def("result_shapes", result_shapes, nb::arg().none())
      .def("result_shape", result_shape, nb::arg().none())
      .def("result_is_channels_last", [](const Call& call) {
        return call.convolution &&
               result_is_channels_last(*call.convolution, view_in(call.a).tensor, view_in(call.b).tensor);
      });
  const auto def_array = [&](const char* name, nb::object Call::* field) {
    type.def_prop_rw(
        name, [field](const Call& call) { return call.*field ? call.*field : nb::none(); },
        [field](Call& call, nb::object value) { call.*field = std::move(value); });
  };
  def_array("c", &Call::c);
  def_array("out", &Call::out);
  def_array("bias", &Call::bias);
  def_array("offsets", &Call::offsets);
  def_array("rows", &Call::rows);
  def_array("columns", &Call::columns);
  def_array("out_rows", &Call::out_rows);
  def_array("scale_a", &Call::scale_a);
  def_array("scale_b", &Call::scale_b);
  def_array("scale_d", &Call::scale_d);

  bind_explanation(module);
  module.def("run", run, nb::arg(), nb::arg(), nb::arg().none());
  module.def("run_all", run_all, nb::arg(), nb::arg(), nb::arg().none());
  module.def("explain", [](const Call& call) { return detail::explain_call(call.arguments(), call.kind()); });
  module.def("sources", sources, "call"_a, "load"_a);
}

}  // namespace estoc::python

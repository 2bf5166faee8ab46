#include "api/complex_call.hpp"

#include <complex>

#include "api/epilogue_sources.hpp"
#include "api/lowering.hpp"

namespace estoc::detail {
namespace {

// With dimensions of 1 and strides of 0 wherever it broadcasts, and for each of the two that a vector operand drops.
Tensor as_matrices_of(Tensor array, const Dims& batch, std::optional<i64> rows, std::optional<i64> columns) {
  const MatrixBatch matrices = as_matrices(array, rows.has_value(), columns.has_value(), batch.size());
  array.shape = batch;
  array.shape.push_back(rows.value_or(1));
  array.shape.push_back(columns.value_or(1));
  array.strides = matrices.batch_strides;
  array.strides.push_back(matrices.row_stride);
  array.strides.push_back(matrices.column_stride);
  return array;
}

// The real parts, or the imaginary ones.
Tensor parts_of(Tensor array, int which) {
  array.dtype = part_type(array.dtype);
  array.data = static_cast<char*>(array.data) + (array.data != nullptr ? which * size_of(array.dtype) : 0);
  for (int i = 0; i < array.strides.size(); ++i) array.strides[i] *= 2;
  return array;
}

// Twice as long in the last `dimensions`, but with the strides of the complex elements.
Tensor doubled(const Tensor& array, int dimensions) {
  Tensor real = parts_of(array, 0);
  for (int back = 1; back <= dimensions; ++back) real.shape[real.shape.size() - back] *= 2;
  return real;
}

bool has_real_rows(const Tensor& array) {
  return !array.conjugated && (from_end(array.shape, 0, 1) == 1 || from_end(array.strides, 0, 0) == 1);
}
Tensor real_rows(const Tensor& array) {
  Tensor real = doubled(array, 1);
  real.strides[real.strides.size() - 1] = 1;
  return real;
}

// The call with every array as a batch of matrices, and the bias as one more addend.
struct ComplexProduct {
  struct Addend {
    Tensor array;
    std::complex<double> factor;
  };

  Tensor a, b, d;
  std::complex<double> alpha;
  std::vector<Addend> addends{};

  void transpose() {
    a = transposed(std::exchange(b, transposed(a)));
    d = transposed(d);
    for (Addend& addend : addends) addend.array = transposed(addend.array);
  }

  // Whether the epilogue can treat the two parts alike.
  [[nodiscard]] bool has_real_epilogue() const {
    const auto is_real = [](const Addend& addend) { return addend.factor.imag() == 0 && has_real_rows(addend.array); };
    return !a.conjugated && alpha.imag() == 0 && has_real_rows(d) && addends.size() <= 1 &&
           std::ranges::all_of(addends, is_real);
  }
};

ComplexProduct complex_product(const GemmCall& call, const CallShape& shape) {
  const auto extent = [](const Tensor& array, int back) {
    return array.shape.size() > 1 ? std::optional(from_end(array.shape, back, 0)) : std::nullopt;
  };
  const std::optional<i64> m = extent(call.a, 1), n = extent(call.b, 0), k = from_end(call.a.shape, 0, 0);
  ComplexProduct product{as_matrices_of(call.a, shape.batch, m, k),
                         as_matrices_of(call.b, shape.batch, k, n),
                         as_matrices_of(call.d, shape.batch, m, n),
                         {call.alpha, call.alpha_imag}};
  if (reads_c(call))
    product.addends.push_back({as_matrices_of(*call.c, shape.batch, m, n), {beta_of(call), call.beta_imag}});
  if (call.bias) product.addends.push_back({as_matrices_of(*call.bias, shape.batch, m.value_or(1), n.value_or(1)), 1});

  // B may be copied at twice its size, so beside a few rows it should be those. Otherwise d's rows should be
  // contiguous.
  constexpr i64 few = 64;
  const i64 rows = m.value_or(1), columns = n.value_or(1);
  const bool folds_batch = call.b.shape.size() <= 2 && detail::product(shape.batch) * rows >= few;
  const bool transposes = std::min(rows, columns) < few && !folds_batch
                              ? rows < columns && std::max(rows, columns) >= few
                              : !has_real_rows(product.d) && has_real_rows(transposed(product.d));
  if (transposes && !call.batch_invariant) product.transpose();
  return product;
}

// The epilogue over pairs of columns, with a result for the real parts and one for the imaginary parts.
class PartsEpilogue {
 public:
  PartsEpilogue(const ComplexProduct& product, const char* d_name) {
    Value total = scaled({append(Operation::sum, 0, int(Part::even)), append(Operation::sum, 0, int(Part::odd))},
                         product.a.conjugated, product.alpha == 0.0 ? 1 : product.alpha);
    for (const auto& [array, factor] : product.addends) {
      const Value term = scaled({source(array, 0), source(array, 1)}, array.conjugated, factor);
      total = {append(Operation::add, total.real, term.real), append(Operation::add, total.imag, term.imag)};
    }
    traced.results = {{.name = d_name, .steps = {total.real}, .array = parts_of(product.d, 0)},
                      {.name = d_name, .steps = {total.imag}, .array = parts_of(product.d, 1)}};
  }

  TracedEpilogue traced;

 private:
  struct Value {
    int real, imag;  // steps
  };

  int append(Operation operation, int x, int y = 0) {
    traced.steps.push_back({operation, {x, y}});
    return int(traced.steps.size()) - 1;
  }
  int source(const Tensor& array, int which) {
    traced.arrays.emplace_back("c", parts_of(array, which));
    return append(Operation::source, int(traced.arrays.size()) - 1);
  }
  int times(int x, double factor) {
    traced.numbers.push_back(factor);
    return append(Operation::multiply, x, append(Operation::number, int(traced.numbers.size()) - 1));
  }

  // A real factor leaves the parts apart, so that an infinity in one does not make the other NaN.
  Value scaled(Value x, bool conjugates, std::complex<double> factor) {
    if (conjugates) x.imag = append(Operation::negate, x.imag);
    if (factor == 1.0) return x;
    const Value direct{times(x.real, factor.real()), times(x.imag, factor.real())};
    if (factor.imag() == 0) return direct;
    const Value crossed{times(x.imag, factor.imag()), times(x.real, factor.imag())};
    return {append(Operation::subtract, direct.real, crossed.real), append(Operation::add, direct.imag, crossed.imag)};
  }
};

}  // namespace

void check_complex(const GemmCall& call, const CallKind& kind, const CallShape& shape) {
  const auto is_given = [](const Scale& scale) {
    return !std::holds_alternative<double>(scale) || std::get<double>(scale) != 1;
  };
  const std::pair<bool, const char*> real_options[] = {
      {call.activation != Activation::identity, "activation"},
      {call.traced != nullptr, "epilogue"},
      {is_given(call.scale_a) || is_given(call.scale_b) || is_given(call.scale_d), "a scale"},
      {call.offsets.has_value(), "offsets"},
      {call.rows || call.columns || call.out_rows, "an array of indices"}};
  const DType type = is_complex(call.a.dtype) ? call.a.dtype : call.b.dtype;
  for (const auto& [given, name] : real_options)
    if (given)
      raise<ArgumentError>(name, " is given, but a product of ", name_of(type),
                           " has only c, alpha, beta and bias; apply it in a step of its own");
  const auto check_type = [&](const char* name, const Tensor& array) {
    if (array.dtype != type)
      raise<DTypeError>(name, " is ", name_of(array.dtype), ", but every array of a product of ", name_of(type),
                        " must have that type; convert it");
  };
  for_each_input(call, kind, check_type);
  check_type(kind.d_name, call.d);
  if (call.d.conjugated)
    raise<ArgumentError>(kind.d_name, " is a conjugated view, so it cannot be written; use a plain array");
  if (call.bias)
    std::ignore =
        EpilogueSources(call, shape, as_problem(call.a, call.b, call.d, shape.batch)).bias();  // checks its shape
}

Problem lowered_complex(const GemmCall& call, const CallKind& kind, const CallShape& shape, bool for_gpu) {
  const ComplexProduct product = complex_product(call, shape);
  GemmCall real{.a = doubled(product.a, 1),
                .b = doubled(product.b, 2),
                .config = call.config,
                .math = call.math,
                .batch_invariant = call.batch_invariant};
  std::optional<PartsEpilogue> epilogue;
  if (product.has_real_epilogue()) {
    real.d = real_rows(product.d);
    real.alpha = call.alpha;
    for (const auto& [array, factor] : product.addends)
      std::tie(real.c, real.beta) = std::pair(real_rows(array), factor.real());
  } else {
    real.traced = &epilogue.emplace(product, kind.d_name).traced;
    real.alpha = product.alpha == 0.0 ? 0 : 1;
  }
  Problem problem = lowered(real, kind, shape_of(real, kind), for_gpu);
  // conj(a) b is conj(a conj(b)), so a can always be read as it is.
  problem.a.complex = ComplexForm::compact;
  problem.b.complex = ComplexForm::expanded;
  problem.b.conjugated = product.a.conjugated != product.b.conjugated;
  return problem;
}

}  // namespace estoc::detail

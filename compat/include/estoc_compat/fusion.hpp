// The epilogues of CUTLASS 3: the predefined operations, and visitor trees. Each node has
//
//   Arguments
//   Sources, and add_sources(arguments, problem)    the arrays that it reads, beside C
//   fetches_c, and reads_c(arguments, is_given)     whether it can read C, and whether it will
//   evaluate<first>(arguments, sum, c, values)      where its own sources' values start at `first`
#pragma once

#include <estoc_compat/cute.hpp>
#include <estoc_compat/epilogue_function.hpp>

namespace cutlass {
namespace detail {

template <class... Lists> using Joined = decltype(std::tuple_cat(std::declval<Lists>()...));

template <class T, class Stride> void add_source(Problem& problem, const T* data, const Stride& stride) {
  add_source(problem, {data, estoc::dtype_of<Native<T>>, get<0>(stride), get<1>(stride), get<2>(stride)});
}

struct LeafNode {
  using Arguments = NoArguments;
  using Sources = std::tuple<>;
  static constexpr bool fetches_c = false;
  static void add_sources(const auto& /*arguments*/, Problem& /*problem*/) {}
  static bool reads_c(const auto& /*arguments*/, bool /*is_given*/) { return false; }
};

// Its Arguments are an array's pointer, the value in its absence, and its strides.
template <class Element, class Compute, Varies varies> struct ArrayNode : LeafNode {
  using Sources = std::tuple<SourceOf<Element, varies>>;
  static void add_sources(const auto& arguments, Problem& problem) {
    const auto& [pointer, absent, stride] = arguments;
    add_source(problem, pointer, stride);
  }
  template <int first> ESTOC_DEVICE static Compute evaluate(const auto& arguments, auto, auto, const auto& values) {
    const auto& [pointer, absent, stride] = arguments;
    return converted<Compute>(loaded_or(pointer, get<first>(values), absent));
  }
};

template <class A0, class A1 = NoArguments, class A2 = NoArguments, class A3 = NoArguments> struct TreeArguments {
  A0 op_0{};
  A1 op_1{};
  A2 op_2{};
  A3 op_3{};

  template <std::size_t index> [[nodiscard]] ESTOC_HOST_DEVICE const auto& at() const {
    if constexpr (index == 0)
      return op_0;
    else if constexpr (index == 1)
      return op_1;
    else if constexpr (index == 2)
      return op_2;
    else
      return op_3;
  }
};

// activation(alpha * sum + beta * C + bias), where the bias has a value for each row or column, or is `never`.
template <template <class> class Activation, class Output, class Compute, class Source, class Scalar,
          FloatRoundStyle round, class Bias = Output, Varies varies = Varies::never>
struct LinearNode : RoundsToNearest<round> {
  using ElementOutput = Output;
  using ElementCompute = Compute;
  using ElementSource = Source;
  using ElementScalar = Scalar;
  using ElementBias = Bias;
  static constexpr bool fetches_c = !std::is_void_v<Source>, has_bias = varies != Varies::never;
  using ScalarStride = cute::Stride<cute::_0, cute::_0, std::int64_t>;
  using BiasStride =
      cute::Stride<cute::Int<varies == Varies::by_row>, cute::Int<varies == Varies::by_column>, std::int64_t>;
  using Scalars = std::tuple<SourceOf<Scalar, Varies::never>, SourceOf<Scalar, Varies::never>>;
  using Sources = std::conditional_t<has_bias, Joined<Scalars, std::tuple<SourceOf<Bias, varies>>>, Scalars>;

  // A pointer overrides the value, and an array of them, with one for each product of a group, overrides both.
  struct Arguments {
    Scalar alpha = Scalar(1), beta = Scalar(0);
    const Scalar *alpha_ptr = nullptr, *beta_ptr = nullptr;
    ScalarStride dAlpha{}, dBeta{};
    std::conditional_t<has_bias, const Bias*, NoArguments> bias_ptr{};
    BiasStride dBias{};
    typename OnNumbers<Activation, Compute>::Arguments activation{};
    const Scalar *const *alpha_ptr_array = nullptr, *const *beta_ptr_array = nullptr;
  };

  static void add_sources(const Arguments& is, Problem& problem) {
    require(is.alpha_ptr_array == nullptr && is.beta_ptr_array == nullptr, Status::kErrorNotSupported);
    add_source(problem, is.alpha_ptr, is.dAlpha);
    add_source(problem, is.beta_ptr, is.dBeta);
    if constexpr (has_bias) add_source(problem, is.bias_ptr, is.dBias);
  }
  // A beta on the device may be 0, so that there need be no C.
  static bool reads_c(const Arguments& is, bool is_given) {
    return is.beta_ptr != nullptr || is.beta_ptr_array != nullptr ? is_given : is.beta != Scalar(0);
  }

  // With the values of product i in place of the pointers.
  ESTOC_DEVICE static Arguments for_product(Arguments is, int i) {
    static_assert(!has_bias, "the epilogue of an array or a group of products can have no bias");
    const auto fetch = [i](Scalar& value, const Scalar*& pointer, const Scalar* const* array, ScalarStride stride) {
      if (array != nullptr || pointer != nullptr) value = array != nullptr ? *array[i] : pointer[i * get<2>(stride)];
      pointer = nullptr;
    };
    fetch(is.alpha, is.alpha_ptr, is.alpha_ptr_array, is.dAlpha);
    fetch(is.beta, is.beta_ptr, is.beta_ptr_array, is.dBeta);
    return is;
  }

  template <int first> ESTOC_DEVICE static Compute evaluate(const Arguments& is, auto sum, auto c, const auto& values) {
    Compute value = linear_combination(converted<Compute>(loaded_or(is.alpha_ptr, get<first>(values), is.alpha)), sum,
                                       converted<Compute>(loaded_or(is.beta_ptr, get<first + 1>(values), is.beta)),
                                       converted<Compute>(c));
    if constexpr (has_bias) value += converted<Compute>(loaded_or(is.bias_ptr, get<first + 2>(values), Bias(0)));
    if constexpr (std::is_same_v<Activation<Compute>, epilogue::thread::Identity<Compute>>)
      return value;
    else
      return OnNumbers<Activation, Compute>::apply(is.activation, value);
  }
};

// A node as the function of a KernelChoice. Without a C, its elements are 0.
template <class Node, bool has_source> struct FusionFunction {
  using Params = typename Node::Arguments;
  using Sources = typename Node::Sources;
  static constexpr bool may_read_c = has_source && Node::fetches_c, may_skip_c = true;

  Params params;
  bool has_c;

  static bool reads_c(const Params& params, bool is_given) { return Node::reads_c(params, is_given); }
  void add_sources(Problem& problem) const { Node::add_sources(params, problem); }
  void check(void* /*stream*/) const {}

  template <class Sum, class C, class... Values> ESTOC_DEVICE auto operator()(Sum sum, C c, Values... values) const {
    return unwrapped(
        Node::template evaluate<0>(params, sum, may_read_c && has_c ? c : C{}, cute::make_tuple(values...)));
  }

  struct OfProduct {
    Params params;
    template <class Sum, class C> ESTOC_DEVICE auto operator()(Sum sum, C c) const {
      using Unused = Native<typename Node::ElementScalar>;
      return unwrapped(Node::template evaluate<0>(params, sum, c, cute::tuple<Unused, Unused>{}));
    }
  };
  [[nodiscard]] ESTOC_DEVICE OfProduct for_product(int i) const { return {Node::for_product(params, i)}; }
};

}  // namespace detail

namespace epilogue::fusion {

#define ESTOC_LAST_PARAMETERS class Source = Output, class Scalar = Compute
#define ESTOC_ROUND FloatRoundStyle Round = FloatRoundStyle::round_to_nearest
#define ESTOC_BIASED(name, varies)                                                                           \
  template <template <class> class Activation, class Output, class Compute, class Bias = Output,             \
            ESTOC_LAST_PARAMETERS, int BiasAlignment = 1, ESTOC_ROUND>                                       \
  using name##EltAct = cutlass::detail::LinearNode<Activation, Output, Compute, Source, Scalar, Round, Bias, \
                                                   cutlass::detail::Varies::varies>;                         \
  template <class Output, class Compute, class Bias = Output, ESTOC_LAST_PARAMETERS, int BiasAlignment = 1,  \
            ESTOC_ROUND>                                                                                     \
  using name = name##EltAct<thread::Identity, Output, Compute, Bias, Source, Scalar, BiasAlignment, Round>;

template <template <class> class Activation, class Output, class Compute, ESTOC_LAST_PARAMETERS, ESTOC_ROUND>
using LinCombEltAct = cutlass::detail::LinearNode<Activation, Output, Compute, Source, Scalar, Round>;
template <class Output, class Compute, ESTOC_LAST_PARAMETERS, ESTOC_ROUND>
using LinearCombination = LinCombEltAct<thread::Identity, Output, Compute, Source, Scalar, Round>;
template <class Output, class Compute, class Scalar = Compute, ESTOC_ROUND>
using ScaledAcc = LinearCombination<Output, Compute, void, Scalar, Round>;
ESTOC_BIASED(LinCombPerRowBias, by_row)
ESTOC_BIASED(LinCombPerColBias, by_column)

#undef ESTOC_BIASED
#undef ESTOC_ROUND
#undef ESTOC_LAST_PARAMETERS

struct Sm90AccFetch : cutlass::detail::LeafNode {
  template <int first> ESTOC_DEVICE static auto evaluate(const Arguments&, auto sum, auto, const auto&) { return sum; }
};

template <class Element> struct Sm90SrcFetch : cutlass::detail::LeafNode {
  static constexpr bool fetches_c = !std::is_void_v<Element>;
  static bool reads_c(const Arguments& /*none*/, bool is_given) { return fetches_c && is_given; }
  template <int first> ESTOC_DEVICE static auto evaluate(const Arguments&, auto, auto c, const auto&) { return c; }
};

// One scalar, or the product of several.
template <class Element, class Stride = cute::Stride<cute::_0, cute::_0, cute::_0>, int Count = 1>
struct Sm90ScalarBroadcast : cutlass::detail::LeafNode {
  struct Arguments {
    Element scalars[Count] = {};
    const Element* scalar_ptrs[Count] = {};
    Stride dScalar[Count] = {};
  };
  using Sources =
      cutlass::detail::Joined<std::array<cutlass::detail::SourceOf<Element, cutlass::detail::Varies::never>, Count>>;

  static void add_sources(const Arguments& is, cutlass::detail::Problem& problem) {
    for (int i = 0; i < Count; ++i) cutlass::detail::add_source(problem, is.scalar_ptrs[i], is.dScalar[i]);
  }
  template <int first, int i = 0>
  ESTOC_DEVICE static Element evaluate(const Arguments& is, auto sum, auto c, const auto& values) {
    const Element own = cutlass::detail::loaded_or(is.scalar_ptrs[i], get<first + i>(values), is.scalars[i]);
    if constexpr (i + 1 < Count) return Element(own * evaluate<first, i + 1>(is, sum, c, values));
    return own;
  }
};

// A row, which has a value for each column.
template <int Stages, class TileShape, class Element, class Compute = Element,
          class Stride = cute::Stride<cute::_0, cute::_1, cute::_0>, int Alignment = 1, bool MayBeNull = true>
struct Sm90RowBroadcast : cutlass::detail::ArrayNode<Element, Compute, cutlass::detail::Varies::by_column> {
  struct Arguments {
    const Element* ptr_row = nullptr;
    Element null_default = Element(0);
    Stride dRow{};
  };
};

template <int Stages, class TileShape, class Element, class Compute = Element,
          class Stride = cute::Stride<cute::_1, cute::_0, cute::_0>, int Alignment = 1, bool MayBeNull = true>
struct Sm90ColBroadcast : cutlass::detail::ArrayNode<Element, Compute, cutlass::detail::Varies::by_row> {
  struct Arguments {
    const Element* ptr_col = nullptr;
    Element null_default = Element(0);
    Stride dCol{};
  };
};

template <int Stages, class EpilogueTile, class Element, class Stride, class SharedLayout = void, class Copy = void,
          int Alignment = 1, bool MayBeNull = true>
struct Sm90AuxLoad : cutlass::detail::ArrayNode<Element, Element, cutlass::detail::Varies::both_ways> {
  struct Arguments {
    const Element* ptr_aux = nullptr;
    Element null_default = Element(0);
    Stride dAux{};
  };
};

template <template <class> class Functor, class Output, class Compute, FloatRoundStyle Round>
struct Sm90Compute : cutlass::detail::RoundsToNearest<Round> {
  using Arguments = typename cutlass::detail::OnNumbers<Functor, Compute>::Arguments;
  static constexpr bool multiplies_and_adds = std::is_base_of_v<homogeneous_multiply_add<Compute>, Functor<Compute>>;

  template <class... Operands> ESTOC_DEVICE static Output apply(const Arguments& arguments, Operands... operands) {
    return cutlass::detail::converted<Output>(
        cutlass::detail::OnNumbers<Functor, Compute>::apply(arguments, operands...));
  }
};

// Its Arguments are those of its children, and then its own.
template <class Compute, class... Children> class Sm90EVT {
  static_assert(sizeof...(Children) >= 1 && sizeof...(Children) <= 3, "Sm90EVT: a node has one to three children");
  using Indices = std::index_sequence_for<Children...>;
  template <std::size_t i> using Child = std::tuple_element_t<i, std::tuple<Children..., void>>;
  // In beta * C + x, C does not count if beta is 0, even if it is NaN.
  static constexpr bool scales_c = Compute::multiplies_and_adds && requires(typename Child<0>::Arguments beta) {
    beta.scalars;
    requires Child<1>::fetches_c && std::is_base_of_v<cutlass::detail::LeafNode, Child<1>>;
  };

 public:
  using Arguments = cutlass::detail::TreeArguments<typename Children::Arguments..., typename Compute::Arguments>;
  using Sources = cutlass::detail::Joined<typename Children::Sources...>;
  static constexpr bool fetches_c = (Children::fetches_c || ...);

  static void add_sources(const Arguments& is, cutlass::detail::Problem& problem) {
    [&]<std::size_t... i>(std::index_sequence<i...>) {
      (Child<i>::add_sources(is.template at<i>(), problem), ...);
    }(Indices{});
  }
  static bool reads_c(const Arguments& is, bool is_given) {
    if constexpr (scales_c)
      if (is.op_0.scalar_ptrs[0] == nullptr && is.op_0.scalars[0] == 0) return Child<2>::reads_c(is.op_2, is_given);
    return [&]<std::size_t... i>(std::index_sequence<i...>) {
      return (Child<i>::reads_c(is.template at<i>(), is_given) || ...);
    }(Indices{});
  }

  template <int first> ESTOC_DEVICE static auto evaluate(const Arguments& is, auto sum, auto c, const auto& values) {
    return evaluate_children<first>(is, sum, c, values, Indices{});
  }

 private:
  template <std::size_t child, std::size_t... i>
  static constexpr int sources_before = ((i < child ? int(std::tuple_size_v<typename Children::Sources>) : 0) + ...);

  template <int first, class C, std::size_t... i>
  ESTOC_DEVICE static auto evaluate_children(const Arguments& is, auto sum, C c, const auto& values,
                                             std::index_sequence<i...> /*all*/) {
    bool skips_c = false;
    if constexpr (scales_c) skips_c = Child<0>::template evaluate<first>(is.op_0, sum, c, values) == 0;
    return Compute::apply(is.template at<sizeof...(Children)>(),
                          Child<i>::template evaluate<first + sources_before<i, i...>>(
                              is.template at<i>(), sum, i == 1 && skips_c ? C{} : c, values)...);
  }
};

}  // namespace epilogue::fusion
}  // namespace cutlass

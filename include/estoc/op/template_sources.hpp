// A template's epilogue whose arrays the kernel loads, as it does for a call: early, and in vectors where it can.
#pragma once

#include <cstring>

#include <estoc/epilogue/functors.hpp>
#include <estoc/kernel/families.hpp>
#include <estoc/launch/binder.hpp>

namespace estoc::detail {

// What the kernels are compiled for, of one source. A matrix that `lies_like_d` has d's layout, and is aligned if d is.
template <class T, Varies varies_, bool lies_like_d = false> struct SourceForm {
  static constexpr DType type = dtype_of<T>;
  static constexpr Varies varies = varies_;

  static constexpr Varies access_in(const KernelSpec& kernel) {
    if (kernel.swapped && varies == Varies::by_row) return Varies::by_column;
    if (kernel.swapped && varies == Varies::by_column) return Varies::by_row;
    if (varies != Varies::both_ways || !lies_like_d || kernel.family != Family::hopper || !kernel.d.aligned ||
        kernel.d.layout != Layout::row_major)
      return varies;
    return sizeof(T) == 2 && hopper_layout(kernel).subtile.reads_vectors() ? Varies::in_vectors : Varies::in_pairs;
  }
};

// Its result is function(sum, values...), with a value from each of the problem's `epilogue.sources`. The function may
// be given any value as its sum, and its result is then dropped.
template <class Function, class... Forms> struct WithSources {
  using SourceForms = std::tuple<Forms...>;
  static constexpr bool is_light = ((Forms::varies == Varies::never) && ...);
  Function function;
};

template <class Epilogue>
concept HasSources = requires { typename Epilogue::SourceForms; };

// The function's own bytes travel as the numbers of a Fused epilogue.
template <class Function> struct FunctionSteps {
  static_assert(alignof(Function) <= alignof(Factor), "an epilogue's parameters must not be aligned to over 8 bytes");
  static constexpr int number_count = int(ceil_div(sizeof(Function), sizeof(Factor)));

  template <class Sum> ESTOC_DEVICE static auto apply(Sum sum, Sum /*second*/, const Factor* numbers, auto... values) {
    return (*reinterpret_cast<const Function*>(numbers))(sum, values...);
  }
};

// `kernel` applies it. For splitk_reduce, that is an empty spec.
template <KernelSpec kernel, class Function, class... Forms, std::size_t... index>
auto fused(const WithSources<Function, Forms...>& epilogue, const Problem& problem, const LaunchPlan& plan,
           std::index_sequence<index...> /*all*/) {
  Fused<FunctionSteps<Function>, Source<int(index), Forms::type, Forms::access_in(kernel)>...> result{};
  ((result.sources[index] = epilogue_view(problem.epilogue.sources[index], problem, plan)), ...);
  std::memcpy(result.numbers, &epilogue.function, sizeof(Function));
  return result;
}

}  // namespace estoc::detail

// What the header-only templates decide at compile time, where a call would ask the planner.
#pragma once

#include <array>
#include <utility>

#include <estoc/kernel/families.hpp>
#include <estoc/launch/long_sums.hpp>
#include <estoc/spec/fields.hpp>

namespace estoc::detail {

// What the vendor's largest GPU gives a block. A launch on a smaller one reports its own limit.
constexpr int template_shared_limit = is_amd(arch::target) ? 65536 : hopper_shared_bytes;

template <Math math, class A, class B, class D> constexpr void require_template_types() {
  static_assert(arch::can_multiply(dtype_of<A>, dtype_of<B>) || is_mixed_pair(dtype_of<A>, dtype_of<B>),
                "a and b must have one element type, but for their sign, or be f16 or bf16 beside an 8-bit type");
  static_assert(bits_of<A> >= 8 && bits_of<B> >= 8 && bits_of<D> >= 8 && dtype_of<A> != DType::s32,
                "the inputs must be floating-point or 8-bit integers, and d must not be packed");
  static_assert(math == Math::exact || (math == Math::fp8_fast ? sizeof(A) + sizeof(B) == 2 && !is_integer(dtype_of<A>)
                                                               : dtype_of<A> == DType::f32),
                "tf32 and tf32x3 are for f32 inputs, and fp8_fast for FP8");
  static_assert(!std::is_const_v<D>, "d must be writable");
}

// Every pass of the compiler must agree on these, so the target is only the vendor's.
template <Math math, class A, Layout a, class B, Layout b, class D, Layout d>
inline constexpr GemmTraits template_traits{
    .target = is_amd(arch::target) ? arch::Target::gfx90a : arch::Target::sm90,
    .a = {dtype_of<A>, major_of(a)},
    .b = {dtype_of<B>, major_of(transposed(b))},
    .d = {.type = dtype_of<D>, .layout = d, .aligned = true, .light_epilogue = true},
    .math = math};

constexpr Config template_config(Config config, const GemmTraits& traits) {
  if (config.schedule == Schedule::automatic) {
    const bool hopper =
        traits.target == arch::Target::sm90 && HopperRules::takes_inputs(traits) && !asks_for_multistage(config);
    config.schedule = hopper ? Schedule::cooperative : Schedule::multistage;
  }
  if (config.schedule != Schedule::gemv) {
    fill(config.tile.m, 128);
    fill(config.tile.n, 128);
  }
  return completed(config, traits, template_shared_limit);
}

constexpr bool needs_wgmma(const Config& config) { return family_of(config.schedule) == Family::hopper; }

// In place of wgmma, where a config leaves the schedule open and the GPU or the build lacks it. The stages of a tile
// up to 128 x 128 fit the shared memory of every GPU.
constexpr Config fallback_config(const Config& given) {
  const auto side = [](int length) { return length == 0 || length > 64 ? 128 : length > 32 ? 64 : 32; };
  return {.tile = {side(given.tile.m), side(given.tile.n)}, .schedule = Schedule::multistage, .split_k = given.split_k};
}

// These kernels serve any `split_k` above 1. Partial sums can need larger subtile buffers, and so fewer stages.
constexpr Config with_parallel_split(Config config) {
  config.split_k = 2;
  config.reduction = Reduction::parallel;
  if (needs_wgmma(config)) config.stages = 0;
  return config;
}

// The fewest slices that keep a sum of this length right.
constexpr int slices_for_long_k(const GemmTraits& traits, i64 k, double results, int tile_k) {
  const i64 longest = is_integer(traits.input()) ? max_integer_terms(traits) : longest_slice_for(results);
  return k > longest ? int(slices_no_longer_than(longest, k, tile_k)) : 1;
}

// Calls run<config>(split_k), with a parallel split where K is too long for the completed config as it stands.
template <Config given, GemmTraits traits, Config config, class Run>
void split_if_long(i64 k, double results, Run run) {
  if constexpr (is_integer(traits.input()) || splits_long_floats(traits, given))
    if (const int slices = slices_for_long_k(traits, k, results, config.tile.k); slices > 1)
      return run.template operator()<with_parallel_split(config)>(std::max(slices, config.split_k));
  run.template operator()<config>(config.split_k);
}

// nvcc cannot launch a kernel with a struct among its template arguments, so one travels as a type that lists its
// fields' values.
template <class T, int... leaves> struct Flat {
  static constexpr T value() {
    constexpr int values[] = {leaves...};
    T result{};
    const int* next = values;
    for_each_leaf(result, [&]<class Leaf>(Leaf& leaf) { leaf = Leaf(*next++); });
    return result;
  }
};

constexpr std::size_t leaf_count(const auto& value) {
  std::size_t count = 0;
  for_each_leaf(value, [&](auto /*leaf*/) { ++count; });
  return count;
}

template <std::size_t count> constexpr std::array<int, count> leaves_of(const auto& value) {
  std::array<int, count> leaves{};
  std::size_t next = 0;
  for_each_leaf(value, [&](auto leaf) { leaves[next++] = int(leaf); });
  return leaves;
}

template <class T, T value, class Indices = std::make_index_sequence<leaf_count(T{})>> struct Flatten;
template <class T, T value, std::size_t... i> struct Flatten<T, value, std::index_sequence<i...>> {
  static constexpr auto leaves = leaves_of<sizeof...(i)>(value);
  using Type = Flat<T, leaves[i]...>;
};
template <class T, T value> using Flattened = typename Flatten<T, value>::Type;

}  // namespace estoc::detail

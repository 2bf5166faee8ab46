// Host only: the fields of a Config, by name. Code that stores, prints or binds one walks these tables, and so depends
// on no field's position.
#pragma once

#include <concepts>
#include <type_traits>

#include <estoc/core/config.hpp>

namespace estoc::detail {

template <class T, class... Structs>
concept OneOf = (std::same_as<std::remove_const_t<T>, Structs> || ...);

// Each calls visit(name, field) in the order of declaration. A field is a number, an enumeration or another such
// struct.
constexpr void for_each_field(OneOf<TileShape, WarpCount> auto& shape, auto&& visit) {
  visit("m", shape.m);
  visit("n", shape.n);
  visit("k", shape.k);
}

constexpr void for_each_field(OneOf<ClusterShape> auto& shape, auto&& visit) {
  visit("m", shape.m);
  visit("n", shape.n);
}

constexpr void for_each_field(OneOf<Config> auto& config, auto&& visit) {
  visit("tile", config.tile);
  visit("cluster", config.cluster);
  visit("stages", config.stages);
  visit("schedule", config.schedule);
  visit("split_k", config.split_k);
  visit("reduction", config.reduction);
  visit("swizzle", config.swizzle);
  visit("cores", config.cores);
  visit("warps", config.warps);
  visit("instruction", config.instruction);
  visit("alignment", config.alignment);
  visit("addressing", config.addressing);
}

}  // namespace estoc::detail

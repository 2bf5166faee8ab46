// The arguments of an aten operator by their roles, so that one function serves all of its overloads and relatives.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace estoc::aten {

// clang-format off
enum class Role {
  a, b, c, out, alpha, beta, out_dtype, use_gelu,
  bias, scale_a, scale_b, recipe_a, recipe_b, swizzle_a, swizzle_b, use_fast_accum, offsets,
  dy, stride, padding, dilation, transposed, output_padding, groups, output_mask, cudnn_enabled, allow_tf32,
  ignored, unknown
};

inline Role role_of(std::string_view name) {
  using enum Role;
  static constexpr std::pair<std::string_view, Role> roles[] = {
      {"mat1", a}, {"batch1", a}, {"mat", a}, {"input", a},
      {"mat2", b}, {"batch2", b}, {"vec", b}, {"weight", b},
      {"self", c}, {"out", out}, {"alpha", alpha}, {"beta", beta}, {"out_dtype", out_dtype}, {"use_gelu", use_gelu},
      {"bias", bias}, {"scale_a", scale_a}, {"scale_b", scale_b}, {"recipe_a", recipe_a}, {"recipe_b", recipe_b},
      {"swizzle_a", swizzle_a}, {"swizzle_b", swizzle_b}, {"use_fast_accum", use_fast_accum}, {"offs", offsets},
      {"grad_output", dy}, {"stride", stride}, {"padding", padding}, {"dilation", dilation},
      {"transposed", transposed}, {"output_padding", output_padding}, {"groups", groups}, {"output_mask", output_mask},
      {"cudnn_enabled", cudnn_enabled}, {"allow_tf32", allow_tf32},
      {"bias_sizes", ignored}, {"benchmark", ignored}, {"deterministic", ignored}};
  // clang-format on
  for (const auto& [known, role] : roles)
    if (known == name) return role;
  return unknown;
}

// Where each role lies among an overload's arguments.
struct Signature {
  static constexpr int absent = -1;

  std::array<int, int(Role::ignored)> positions{};
  // Arguments with no role here, such as those of a later PyTorch. A call is taken only if it leaves them alone.
  std::vector<std::pair<int, std::optional<c10::IValue>>> defaults;
  int count;
  bool is_in_place = false;

  explicit Signature(const c10::FunctionSchema& schema) : count(int(schema.arguments().size())) {
    positions.fill(absent);
    for (int i = 0; i < count; ++i) {
      const c10::Argument& argument = schema.arguments()[i];
      if (const Role role = role_of(argument.name()); role == Role::unknown)
        defaults.emplace_back(i, argument.default_value());
      else if (role != Role::ignored)
        positions[int(role)] = i;
    }
    if (positions[int(Role::a)] == absent) std::swap(positions[int(Role::a)], positions[int(Role::c)]);
    is_in_place = schema.name().ends_with('_');
  }
};

class Arguments {
 public:
  Arguments(const Signature& signature, const c10::Stack& stack)
      : signature_(signature), values_(std::span(stack).last(signature.count)) {}

  [[nodiscard]] std::span<const c10::IValue> all() const { return values_; }
  [[nodiscard]] bool is_in_place() const { return signature_.is_in_place; }

  [[nodiscard]] bool has(Role role) const {
    if (signature_.positions[int(role)] == Signature::absent) return false;
    const c10::IValue& value = (*this)[role];
    return value.isTensor() ? value.toTensor().defined() : !value.isNone();
  }
  const c10::IValue& operator[](Role role) const { return values_[signature_.positions[int(role)]]; }
  [[nodiscard]] const at::Tensor& tensor(Role role) const { return (*this)[role].toTensor(); }
  [[nodiscard]] bool flag(Role role) const { return has(role) && (*this)[role].toBool(); }

  [[nodiscard]] bool are_all_known() const {
    return std::ranges::all_of(signature_.defaults, [&](const auto& entry) {
      const c10::IValue& value = values_[entry.first];
      return entry.second && !value.isTensor() && value == *entry.second;
    });
  }

 private:
  const Signature& signature_;
  std::span<const c10::IValue> values_;
};

}  // namespace estoc::aten

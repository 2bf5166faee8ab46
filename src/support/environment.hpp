// Environment variables, and the log that ESTOC_LOG turns on.
#pragma once

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <estoc/core/error.hpp>

namespace estoc::detail {

// Empty when the variable is not set.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline bool parse_integer(std::string_view digits, int& value) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return error == std::errc() && end == digits.data() + digits.size();
}

inline int environment_integer(const char* name, int fallback, int min, int max) {
  const std::string_view digits = environment(name);
  int value = fallback;
  if (!digits.empty() && (!parse_integer(digits, value) || value < min || value > max))
    raise<ArgumentError>(name, " is '", digits, "' but must be an integer from ", min, " to ", max);
  return value;
}

// A device's compute capability, as 10 * major + minor, capped by ESTOC_ARCH.
inline int allowed_capability(int of_device) {
  const std::string_view wanted = environment("ESTOC_ARCH");
  if (wanted.empty()) return of_device;
  if (wanted != "sm80" && wanted != "sm90")
    raise<ArgumentError>("ESTOC_ARCH is '", wanted, "' but must be sm80, sm90 or unset");
  const int limit = wanted == "sm80" ? 80 : 90;
  // Hopper's kernels run on Hopper alone, so a later GPU cannot stand in for it.
  return limit == 80 && of_device > limit ? limit : of_device;
}

inline bool logging() {
  const std::string_view level = environment("ESTOC_LOG");
  return !level.empty() && level != "0";
}

template <class... Parts> void log_line(const Parts&... parts) {
  if (logging()) std::fputs(text("estoc: ", parts..., '\n').c_str(), stderr);
}

}  // namespace estoc::detail

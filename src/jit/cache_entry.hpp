// An entry of the kernel cache is its checksum in 16 hex digits, its whole key, which ends with a zero byte, and the
// binary.
#pragma once

#include <iomanip>
#include <optional>

#include <estoc/core/base.hpp>
#include <estoc/core/error.hpp>

namespace estoc::detail {

inline constexpr std::size_t checksum_digits = 16;

// FNV-1a. It finds damage and names files; the key itself is compared in full.
inline std::string checksum(std::string_view bytes) {
  u64 hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ u8(byte)) * 0x100000001b3;
  return text(std::hex, std::setfill('0'), std::setw(checksum_digits), hash);
}

inline std::string entry_of(const std::string& key, const std::string& binary) {
  const std::string body = key + binary;
  return checksum(body) + body;
}

// Nothing if the entry is damaged, or has another key.
inline std::optional<std::string> binary_in(std::string_view entry, std::string_view key) {
  if (entry.size() <= checksum_digits + key.size()) return {};
  const std::string_view body = entry.substr(checksum_digits);
  if (!body.starts_with(key) || !entry.starts_with(checksum(body))) return {};
  return std::string(body.substr(key.size()));
}

}  // namespace estoc::detail

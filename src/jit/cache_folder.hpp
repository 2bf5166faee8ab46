// The kernel cache's folder. Its files hold code, so only those that no other user could have written are read.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "support/files.hpp"

namespace estoc::detail {

class CacheFolder {
 public:
  // Creates the folder if it is missing. An empty path stands for no folder.
  explicit CacheFolder(std::filesystem::path path);

  [[nodiscard]] bool is_trusted() const { return trusted_; }

  // Also marks the file as recently used.
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;
  // Writes by an atomic rename, so processes that race for a name need no lock.
  [[nodiscard]] std::error_code write(const std::string& name, std::string_view contents) const;
  // Deletes the least recently used entries until the rest fit.
  void trim(std::uintmax_t max_bytes) const;

 private:
  std::filesystem::path path_;
  Descriptor folder_;  // files are opened through it, so that the folder cannot be swapped after its check
  bool trusted_;
};

}  // namespace estoc::detail

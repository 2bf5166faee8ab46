// A folder of files that hold code. Only what no other user could have written is read.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "support/files.hpp"

namespace estoc::detail {

class CacheFolder {
 public:
  // Makes it if need be. An empty path stands for no folder.
  explicit CacheFolder(std::filesystem::path path);

  [[nodiscard]] bool is_trusted() const { return trusted_; }

  // Counts as a use of the file.
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;
  // By a rename, so processes that race for a name need no lock.
  [[nodiscard]] std::error_code write(const std::string& name, std::string_view contents) const;
  // Deletes the entries that were used longest ago, until the rest fit.
  void trim(std::uintmax_t most_bytes) const;

 private:
  std::filesystem::path path_;
  Descriptor folder_;  // files are opened through it, so that the folder cannot be swapped after its check
  bool trusted_;
};

}  // namespace estoc::detail

#include "jit/cache_folder.hpp"

#include <fcntl.h>

#include <algorithm>
#include <vector>

#include "jit/cache_entry.hpp"

namespace estoc::detail {
namespace {

int open_or_make(const std::filesystem::path& folder) {
  if (folder.empty() || make_private_folder(folder.parent_path()) || make_private_folder(folder)) return -1;
  return open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

// Root counts as this user, so that a container image can ship its kernels.
std::optional<struct stat> status_if_ours(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || (status.st_uid != geteuid() && status.st_uid != 0) ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return {};
  return status;
}

// NAME-CHECKSUM, or the temporary file that a killed writer left of one.
bool is_entry(const std::filesystem::path& path) {
  const std::string name = path.stem();
  const std::size_t dash = name.find_last_not_of("0123456789abcdef");
  return dash != name.npos && name[dash] == '-' && name.size() - dash - 1 == checksum_digits;
}

}  // namespace

CacheFolder::CacheFolder(std::filesystem::path path)
    : path_(std::move(path)), folder_(open_or_make(path_)), trusted_(status_if_ours(folder_).has_value()) {}

std::optional<std::string> CacheFolder::read(const std::string& name) const {
  constexpr off_t max_file_bytes = 1 << 28;
  if (!trusted_) return {};
  const Descriptor file(openat(folder_.get(), name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));  // a pipe would block
  const std::optional<struct stat> status = status_if_ours(file);
  if (!status || !S_ISREG(status->st_mode) || status->st_size > max_file_bytes) return {};
  std::string contents(status->st_size, '\0');
  if (::read(file.get(), contents.data(), contents.size()) != status->st_size) return {};
  futimens(file.get(), nullptr);  // sets mtime, since most systems do not keep atime
  return contents;
}

std::error_code CacheFolder::write(const std::string& name, std::string_view contents) const {
  return trusted_ ? replace_file(path_ / name, contents, false) : std::make_error_code(std::errc::permission_denied);
}

void CacheFolder::trim(std::uintmax_t max_bytes) const {
  namespace fs = std::filesystem;
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code unlisted, gone;  // another process may be trimming too
  for (fs::directory_iterator file(path_, unlisted); file != fs::directory_iterator(); file.increment(unlisted))
    if (const std::uintmax_t bytes = file->file_size(gone); !gone && is_entry(file->path()))
      entries.push_back({file->last_write_time(gone), bytes, file->path()});
  std::ranges::sort(entries, std::greater(), &Entry::used);
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes) fs::remove(entry.path, gone);
  }
}

}  // namespace estoc::detail

// POSIX file helpers: a descriptor that closes itself, private folders, and atomic replacement of a file.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <system_error>

namespace estoc::detail {

// Closes a file at the end of a scope. It may hold the -1 of a failed open.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

// Creates a folder that only this user can open. An existing one keeps its mode, and parents get the usual mode.
inline std::error_code make_private_folder(const std::filesystem::path& folder) {
  std::error_code error;
  if (folder.has_parent_path()) std::filesystem::create_directories(folder.parent_path(), error);
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) return {errno, std::generic_category()};
  return {};
}

// The contents appear by a rename, so a reader sees the old file or the new one, and a failure leaves the old one.
// With `durable` that also holds across a loss of power.
inline std::error_code replace_file(const std::filesystem::path& path, std::string_view contents, bool durable) {
  std::string temporary = path.string() + ".XXXXXX";
  const int descriptor = mkostemp(temporary.data(), O_CLOEXEC);
  if (descriptor < 0) return {errno, std::generic_category()};
  std::error_code error;
  const auto check = [&](bool succeeded) {
    if (!succeeded && !error) error.assign(errno, std::generic_category());
  };
  check(fchmod(descriptor, 0644) == 0);
  while (!error && !contents.empty()) {
    const ssize_t written = write(descriptor, contents.data(), contents.size());
    check(written >= 0);
    if (written > 0) contents.remove_prefix(written);
  }
  if (durable) check(fsync(descriptor) == 0);
  check(close(descriptor) == 0);
  if (!error) check(rename(temporary.c_str(), path.c_str()) == 0);
  if (error) unlink(temporary.c_str());
  return error;
}

}  // namespace estoc::detail

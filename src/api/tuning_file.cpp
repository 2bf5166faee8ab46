#include "api/tuning_file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <atomic>
#include <fstream>
#include <list>
#include <utility>

#include "jit/cache.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"

namespace estoc::detail {
namespace {

namespace fs = std::filesystem;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::optional<std::string> contents_of(const fs::path& path) {
  constexpr std::uintmax_t max_bytes = 1 << 28;
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) return {};
  if (!error && size > max_bytes) error = std::make_error_code(std::errc::file_too_large);
  // Reads to the end, not `size` bytes, since another process may have replaced the file meanwhile.
  std::ifstream file;
  if (!error && (file.open(path, std::ios::binary), !file)) error = last_error();
  if (error) raise<ArgumentError>("cannot be read: ", error.message(), "; fix that, or move it away");
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

[[noreturn]] void raise_unwritable(std::error_code error) {
  raise<ArgumentError>("the tuning file ", tuning_path().string(), " cannot be written: ", error.message(),
                       "; fix that, or set ESTOC_CACHE_DIR to another folder");
}

// A file lock, so that no writer loses another's entries. The system releases it if the process dies.
class WritersLock {
 public:
  WritersLock() : file_(open_lock()) {
    while (flock(file_.get(), LOCK_EX) != 0)
      if (errno != EINTR) raise_unwritable(last_error());
  }

 private:
  static int open_lock() {
    fs::path path = tuning_path();
    if (path.empty()) raise<ArgumentError>("there is no folder for the tuning file; set ESTOC_CACHE_DIR");
    if (const std::error_code error = make_private_folder(path.parent_path())) raise_unwritable(error);
    if (access(path.parent_path().c_str(), W_OK) != 0) raise_unwritable(last_error());
    const int file = open(path.replace_extension("lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) raise_unwritable(last_error());
    return file;
  }

  Descriptor file_;
};

class ActiveTable {
 public:
  const TuningTable* get() {
    if (!loaded_.load(std::memory_order_acquire)) load_once();
    return current_.load(std::memory_order_acquire);
  }

  bool enable(bool wanted) {
    const std::scoped_lock lock(mutex_);
    loaded_ = false;
    return std::exchange(enabled_, wanted);
  }

 private:
  void load_once() {
    const std::scoped_lock lock(mutex_);
    if (loaded_) return;
    current_ = enabled_ ? load() : nullptr;
    loaded_ = true;
  }

  const TuningTable* load() {
    try {
      TuningTable table = read_tuning_file();
      return table.sections().empty() ? nullptr : &tables_.emplace_back(std::move(table));
    } catch (const ArgumentError& error) {
      if (std::exchange(last_warning_, error.what()) != error.what())
        std::fprintf(stderr, "estoc: warning: %s. It is left as it is, and the cost model plans every call.\n",
                     error.what());
      return nullptr;
    }
  }

  std::atomic<bool> loaded_ = false;
  std::atomic<const TuningTable*> current_ = nullptr;
  std::mutex mutex_;
  bool enabled_ = true;
  std::list<TuningTable> tables_;  // old ones stay, since another thread may be planning with one
  std::string last_warning_;
};

ActiveTable& active_table() {
  static ActiveTable table;
  return table;
}

}  // namespace

fs::path tuning_path() {
  const fs::path folder = cache_directory();
  return folder.empty() ? folder : folder / "tuning.txt";
}

TuningTable read_tuning_file() {
  const fs::path path = tuning_path();
  try {
    const std::optional<std::string> contents = contents_of(path);
    return contents ? TuningTable(*contents) : TuningTable();
  } catch (const ArgumentError& error) {
    raise<ArgumentError>("the tuning file ", path.string(), ' ', error.what());
  }
}

const TuningTable* active_tuning_table() { return active_table().get(); }

bool use_tuning(bool wanted) { return active_table().enable(wanted); }

void check_tuning_file_is_writable() {
  const WritersLock lock;
  read_tuning_file();
}

void store_tuned_config(const Gpu& gpu, const Problem& problem, const std::optional<Config>& config,
                        std::string_view note) {
  const Hardware hardware = gpu.hardware();
  const std::string model = gpu_model_key(gpu.name(), hardware);
  const Request request = request_for(problem, {}, hardware);
  const WritersLock lock;
  const TuningTable table = read_tuning_file();
  if (!config && table.find(model, request) == nullptr) return;
  std::error_code error;
  const fs::path target = fs::weakly_canonical(tuning_path(), error);  // a link stays a link
  if (!error) error = replace_file(target, table.text_with(model, request, config, note), true);
  if (error) raise_unwritable(error);
}

}  // namespace estoc::detail

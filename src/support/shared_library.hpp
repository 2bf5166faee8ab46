// Shared libraries loaded at run time, with dlopen.
#pragma once

#include <dlfcn.h>

#include <estoc/core/error.hpp>

namespace estoc::detail {

// The library stays loaded after this object is gone, since its code may still be queued or cached.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  explicit SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) failure_ = dlerror();
  }

  explicit operator bool() const { return handle_ != nullptr; }
  [[nodiscard]] const std::string& failure() const { return failure_; }

  // Converts to any function pointer.
  struct Symbol {
    void* address;
    template <class Function> operator Function*() const { return reinterpret_cast<Function*>(address); }
  };

  // Null if it is missing.
  [[nodiscard]] Symbol find(const char* name) const { return {handle_ != nullptr ? dlsym(handle_, name) : nullptr}; }

  template <class Missing> Symbol require(const char* name, const char* remedy) const {
    const Symbol symbol = find(name);
    if (symbol.address == nullptr) raise<Missing>("the function ", name, " is missing: ", remedy);
    return symbol;
  }

  // Only for a library of which no function is in use.
  void unload() {
    if (handle_ != nullptr) dlclose(handle_);
    handle_ = nullptr;
  }

 private:
  void* handle_ = nullptr;
  std::string failure_;
};

}  // namespace estoc::detail

// Host only: the library's exceptions, and how their messages are built.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include <estoc/core/base.hpp>

namespace estoc {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A shape, stride, device or config is at fault. Nothing has been written.
struct ArgumentError : Error {
  using Error::Error;
};

// An element type is at fault. Nothing has been written.
struct DTypeError : Error {
  using Error::Error;
};

// The GPU, its driver or its memory is missing, or refused a call.
struct DeviceError : Error {
  using Error::Error;
};

// A compiler is missing, or refused a kernel.
struct CompileError : Error {
  using Error::Error;
};

// The emulator caught a kernel breaking a rule of the hardware.
struct KernelError : Error {
  using Error::Error;
};

namespace detail {

template <class... Parts> std::string text(const Parts&... parts) {
  std::ostringstream joined;
  joined.imbue(std::locale::classic());  // numbers also go into generated source
  (joined << ... << parts);
  return joined.str();
}

template <class Kind, class... Parts> [[noreturn]] void raise(const Parts&... parts) { throw Kind(text(parts...)); }

}  // namespace detail
}  // namespace estoc

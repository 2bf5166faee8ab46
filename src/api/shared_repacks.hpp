// Lets a call use the copy of an input that the call before it made, as the two gradients of a convolution can for dy.
#pragma once

#include "jit/gpu.hpp"

namespace estoc::detail {

// The calls that are given one of these must be on one stream and write none of each other's inputs. Each workspace
// must last until the last of them has been queued.
class SharedRepacks {
 public:
  // What decides the bytes that a repack writes.
  struct Key {
    Gpu::Kernel kernel;
    RepackArguments arguments;  // with no destination
    bool operator==(const Key&) const = default;
  };

  void add(const Key& key, char* address) { copies_.emplace_back(key, address); }

  // Null if no call has made this copy.
  [[nodiscard]] char* find(const Key& key) const {
    const auto found = std::ranges::find(copies_, key, &std::pair<Key, char*>::first);
    return found != copies_.end() ? found->second : nullptr;
  }

 private:
  std::vector<std::pair<Key, char*>> copies_;
};

}  // namespace estoc::detail

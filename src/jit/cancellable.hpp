// Lets Ctrl-C leave work that can stop only now and then, such as NVRTC between its passes.
#pragma once

#include <atomic>
#include <functional>

namespace estoc::detail {

// Under an interrupt handler `work` runs on a thread of its own. An interrupt sets `cancelled` and leaves it running,
// so it must own all that it uses.
void run_cancellable(std::function<void(const std::atomic<bool>& cancelled)> work);

// Must come before the process exits, which would destroy the static objects that such work still uses.
void wait_for_cancelled_work();

}  // namespace estoc::detail

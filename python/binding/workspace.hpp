// GPU memory from the arrays' framework, which is held until the work that uses it has been queued.
#pragma once

#include <vector>

#include <estoc/host/gemm.hpp>

#include "view.hpp"

namespace estoc::python {

class Workspace {
 public:
  explicit Workspace(nb::handle allocate) : allocate_(allocate) {}

  void supply(GemmCall& call) {
    if (allocate_.is_none()) return;
    call.allocate_workspace = [this, location = call.a.location](std::size_t bytes) {
      const nb::gil_scoped_acquire locked;
      return nb::cast<const View&>(blocks_.emplace_back(allocate_(location, bytes))).tensor.data;
    };
  }

 private:
  nb::handle allocate_;
  std::vector<nb::object> blocks_;
};

}  // namespace estoc::python

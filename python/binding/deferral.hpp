// For estoc.torch.precompile: a call whose kernels are missing reports them to Python and is left to PyTorch, so that
// one step finds all of a model's kernels without waiting for any.
#pragma once

#include "api/call_kind.hpp"
#include "view.hpp"

namespace estoc::python {

// Call it without the GIL. It returns false at once unless `precompile` is running.
bool defers(const GemmCall& call, void* stream, const detail::CallKind& kind);

void bind_deferral(nb::module_& module);

}  // namespace estoc::python

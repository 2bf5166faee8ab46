#include "api/staged_call.hpp"

#include "api/call_kind.hpp"
#include "api/lowering.hpp"

namespace estoc::detail {
namespace {

// With `d` as the result, and move(input) in place of each input.
template <class Move>
Problem relocated(GemmCall call, const CallKind& kind, const CallShape& shape, const Tensor& d, Move move) {
  call.d = d;
  for_each_built_in_input(call, kind, [&](const char* /*name*/, Tensor& input) { input = move(input); });
  TracedEpilogue traced;
  if (call.traced != nullptr) {
    traced = *call.traced;
    for (auto& [name, input] : traced.arrays) input = move(input);
    call.traced = &traced;
  }
  return lowered(call, kind, shape);
}

}  // namespace

Problem staged_problem(const GemmCall& call, const CallKind& kind, const CallShape& shape) {
  const auto layout_of = [](const Tensor& tensor) {
    Tensor staged = staged_layout(tensor);
    staged.data = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(staged.data) + 256);
    return staged;
  };
  return relocated(call, kind, shape, layout_of(call.d), layout_of);
}

StagedCall::StagedCall(Gpu& gpu, const GemmCall& call, const CallKind& kind, const CallShape& shape, void* stream)
    : d_(gpu, call.d, stream) {
  problem_ = relocated(call, kind, shape, d_.on_gpu(), [&](const Tensor& input) {
    const StagedTensor& staged = inputs_.emplace_back(gpu, input, stream);
    staged.upload();
    return staged.on_gpu();
  });
  if (problem_.groups().ragged == Ragged::m && !problem_.groups().clears_rest)
    d_.upload_guarded();
  else
    d_.guard_gaps();
}

}  // namespace estoc::detail

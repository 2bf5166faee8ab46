#include "api/staged_call.hpp"

#include "api/call_kind.hpp"
#include "api/lowering.hpp"

namespace estoc::detail {
namespace {

bool is_same_view(const Tensor& x, const Tensor& y) {
  return x.data == y.data && x.dtype == y.dtype && x.shape == y.shape && x.strides == y.strides &&
         x.conjugated == y.conjugated;
}

bool is_in_place(const GemmCall& call) { return reads_c(call) && !has_results(call) && is_same_view(*call.c, call.d); }

// With move_input(array) in place of each input, and move_output(array, whether it is new) in place of each output. A c
// that is d stays so, and so does a b that is a's transpose.
Problem relocated(GemmCall call, const CallKind& kind, const CallShape& shape, auto move_input, auto move_output) {
  const bool in_place = is_in_place(call), is_symmetric = is_same_view(call.b, transposed(call.a));
  if (!has_results(call)) call.d = move_output(call.d, kind.d_is_new);
  for_each_built_in_input(call, kind, [&](const char* /*name*/, Tensor& input) {
    input = in_place && &input == &*call.c      ? call.d
            : is_symmetric && &input == &call.b ? transposed(call.a)
                                                : move_input(input);
  });
  TracedEpilogue traced;
  if (call.traced != nullptr) {
    traced = *call.traced;
    for (auto& [name, input] : traced.arrays) input = move_input(input);
    for (TracedResult& result : traced.results) result.array = move_output(result.array, result.is_new);
    call.traced = &traced;
  }
  return lowered(call, kind, shape);
}

}  // namespace

Problem staged_problem(const GemmCall& call, const CallKind& kind, const CallShape& shape) {
  // Each has an address of its own, as its copy will: a plan depends on whether c is d.
  std::uintptr_t address = 0;
  const auto layout_of = [&](const Tensor& tensor, bool /*is_new*/ = false) {
    Tensor staged = staged_layout(tensor);
    address += 1ULL << 48;
    staged.data = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(staged.data) + address);
    return staged;
  };
  return relocated(call, kind, shape, layout_of, layout_of);
}

StagedCall::StagedCall(Gpu& gpu, const GemmCall& call, const CallKind& kind, const CallShape& shape, void* stream) {
  const bool in_place = is_in_place(call);
  const auto move_input = [&](const Tensor& input) {
    const StagedTensor& staged = inputs_.emplace_back(gpu, input, stream);
    staged.upload();
    return staged.on_gpu();
  };
  const auto move_output = [&](const Tensor& output, bool is_new) {
    const StagedTensor& staged = outputs_.emplace_back(gpu, output, stream);
    const bool may_keep_rows = !is_new && (shape.ragged == Ragged::m || call.out_rows);
    may_keep_rows || in_place ? staged.upload_guarded() : staged.guard_gaps();
    return staged.on_gpu();
  };
  problem_ = relocated(call, kind, shape, move_input, move_output);
}

}  // namespace estoc::detail

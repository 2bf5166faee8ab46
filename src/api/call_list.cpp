// Checks and runs a list of unrelated GEMM calls.
#include "api/call.hpp"
#include "api/call_kind.hpp"
#include "api/gpu_list.hpp"
#include "api/staged_call.hpp"
#include "device/cpu/gemm.hpp"

namespace estoc {
namespace detail {
namespace {

CheckedCall check_entry(std::span<const GemmCall> calls, std::size_t index, const char* d_name) {
  const GemmCall &call = calls[index], &first = calls.front();
  try {
    if (call.offsets) raise<ArgumentError>("offsets are given, but a list takes no grouped product; call it by itself");
    if (is_complex(call.a.dtype)) raise<ArgumentError>("a list takes no complex product; call this one by itself");
    if (call.rows || call.columns || call.out_rows || has_results(call))
      raise<ArgumentError>("a list takes no indices, and one result from each product; call this one by itself");
    if (call.config != Config{} && call.config != first.config)
      raise<ArgumentError>("config differs from that of problem 0, which serves the whole list; leave it out");
    CheckedCall checked = check_call(call, call.device.empty() ? first.device : call.device, {d_name});
    check_overlap(call, {d_name});
    return checked;
  } catch (const ArgumentError& error) {
    raise<ArgumentError>("problem ", index, ": ", error.what());
  } catch (const DTypeError& error) {
    raise<DTypeError>("problem ", index, ": ", error.what());
  }
}

std::string describe_placement(const Placement& placement) {
  return placement.copies_host_arrays ? "host arrays for " + placement.device.name()
                                      : "arrays on " + placement.device.name();
}

Span addresses_of(const Tensor& tensor) {
  const i64 first = i64(reinterpret_cast<std::uintptr_t>(tensor.data));
  const Span span = span_of(tensor);
  return {first + span.begin, first + span.end};
}

// The results are sorted by address, so that a long list does not compare all pairs.
void check_results_disjoint(std::span<const GemmCall> calls, const std::vector<std::size_t>& indices,
                            const char* d_name) {
  struct Result {
    i64 begin, max_end;  // the furthest end of this one and those before it
    std::size_t index;
  };
  std::vector<Result> results;
  for (const std::size_t index : indices) {
    const Span span = addresses_of(calls[index].d);
    results.push_back({span.begin, span.end, index});
  }
  std::ranges::sort(results, {}, &Result::begin);
  for (std::size_t i = 1; i < results.size(); ++i)
    results[i].max_end = std::max(results[i].max_end, results[i - 1].max_end);

  for (const std::size_t index : indices) {
    const auto check = [&](const char* name, const Tensor& array) {
      const Span span = addresses_of(array);
      const auto beyond = std::ranges::lower_bound(results, span.end, {}, &Result::begin);
      for (auto result = std::make_reverse_iterator(beyond); result != results.rend() && result->max_end > span.begin;
           ++result)
        if (result->index != index && may_overlap(calls[result->index].d, array))
          raise<ArgumentError>(d_name, " of problem ", result->index, " overlaps ", name, " of problem ", index,
                               ", but the problems of a list run in any order; use separate memory, or separate calls");
    };
    for_each_input(calls[index], {d_name}, check);
    check(d_name, calls[index].d);
  }
}

}  // namespace

void run_calls(std::span<const GemmCall> calls, void* stream, const char* d_name) {
  std::vector<std::size_t> indices;  // the calls that are not empty
  std::vector<Problem> problems;
  std::vector<CallShape> shapes;
  problems.reserve(calls.size());
  Placement placement{};
  for (std::size_t i = 0; i < calls.size(); ++i) {
    CheckedCall checked = check_entry(calls, i, d_name);
    if (checked.problem.empty()) continue;
    if (!indices.empty() && checked.placement != placement)
      raise<ArgumentError>("problem ", i, " has ", describe_placement(checked.placement), " but problem ",
                           indices.front(), " has ", describe_placement(placement),
                           "; a list has one device and its arrays one place, so move them or split the list");
    placement = checked.placement;
    indices.push_back(i);
    if (placement.copies_host_arrays) shapes.push_back(checked.shape);
    problems.push_back(std::move(checked.problem));
  }
  check_results_disjoint(calls, indices, d_name);

  if (placement.device.kind == Device::Kind::cpu) {
    for (const Problem& problem : problems) cpu::gemm(problem);
    return;
  }
  Gpu& gpu = placement.device.gpu();
  const GemmCall& first = calls.front();
  gpu.activate(stream, [&] {
    if (!placement.copies_host_arrays)
      return run_list_on_gpu(gpu, problems, first.config, first.allocate_workspace, stream);
    gpu.check_may_wait(stream);
    std::deque<StagedCall> staged;
    for (std::size_t i = 0; i < indices.size(); ++i)
      problems[i] = staged.emplace_back(gpu, calls[indices[i]], CallKind{d_name}, shapes[i], stream).problem();
    run_list_on_gpu(gpu, problems, first.config, {}, stream);
    for (const StagedCall& call : staged) call.download();
  });
}

}  // namespace detail

void gemm(std::span<const GemmCall> calls, void* stream) { detail::run_calls(calls, stream, "d"); }

}  // namespace estoc

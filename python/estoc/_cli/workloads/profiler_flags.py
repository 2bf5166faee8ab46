"""cutlass_profiler's flags that estoc cannot follow. Each is refused or noted, unless it asks for what is done."""

import argparse
from typing import NamedTuple

from estoc._cli.workloads.spellings import note, plain_word
from estoc._errors import ArgumentError


class _Unused(NamedTuple):
    flags: str
    reason: str
    harmless: tuple[str, ...] = ()  # the values that describe what estoc does


def _for_each_side(*prefixes: str) -> str:
    return " ".join(prefix.replace("?", side) for prefix in prefixes for side in "mnk")


_PLANNER = "the planner chooses the kernel, and `estoc tune` tries the others"
_TRUE, _FALSE = ("", "true", "1"), ("false", "0")

# Ignoring one of these would change what the command does.
_REFUSED = (
    _Unused(
        "enable_sm90_mixed_dtype_shuffle_test enable-sm90-mixed-dtype-shuffle-test", "A and B have one type", _FALSE
    ),
    _Unused("mode", "`estoc compile --dry-run` lists the kernels without running them", ("profile",)),
    _Unused("device-info", "`estoc info` shows the devices"),
    _Unused("devices allocations", "one device, --device, holds and runs everything"),
    _Unused("compute-capability", "set ESTOC_ARCH=sm80 for older kernels, or give `estoc compile` an --arch"),
    _Unused("sm-count", "every SM is used", ("0",)),
    _Unused("append", "the file of --csv is always replaced", _FALSE),
    _Unused("junit-output", "the results can be written only with --csv"),
)
_NOTED = (
    _Unused("kernels-file ignore-kernels", _PLANNER),
    _Unused(_for_each_side("cta_?", "threadblock-shape::?", "warps_?", "warp-count::?"), _PLANNER),
    _Unused(_for_each_side("cluster_?", "cluster-shape::?", "inst_?", "instruction-shape::?"), _PLANNER),
    _Unused(_for_each_side("cluster_?_fallback", "cluster-shape-fallback::?"), _PLANNER),
    _Unused("stages threadblock-stages raster_order swizzle_size iterator_algorithm iterator_algo", _PLANNER),
    _Unused("raster-order swizzle-size", _PLANNER),
    _Unused("split_k_mode split-k-mode split_k_slices split-k-slices use_pdl use-pdl", _PLANNER),
    _Unused("min_cc max_cc minimum-compute-capability maximum-compute-capability", _PLANNER),
    _Unused("enable-kernel-performance-search enable-best-kernel-for-fixed-shape", _PLANNER),
    _Unused("accum accumulator-type", "accumulators are f32, or f64 or s32 for such inputs", ("f32", "f64", "s32")),
    _Unused("initialization initialization-enabled initialization-provider dist seed", "the inputs are always random"),
    _Unused("verification-enabled verification-required", "every result is checked against float64", _TRUE),
    _Unused("epsilon nonzero-floor verification-providers", "every result is checked against float64"),
    _Unused("providers library-algo-mode library-algos", "the peer is the fastest that is at hand"),
    _Unused("eq_gemm_provider eq-gemm-provider", "the peer is the fastest that is at hand", ("none",)),
    _Unused("profiling-enabled", "the method of timing is fixed", _TRUE),
    _Unused(
        "profiling-iterations profiling-duration min-iterations warmup-iterations", "the method of timing is fixed"
    ),
    _Unused("sleep-duration use-cuda-graphs workspace-count llc-capacity", "the method of timing is fixed"),
    _Unused("save-workspace", "no arrays are saved", ("never",)),
    _Unused("error-on-no-match error-if-nothing-is-profiled", "it is always an error if nothing can run", _TRUE),
    _Unused("print-kernel-before-running sort-results-flops-per-byte", "the report has one form"),
    _Unused("tags report-not-run verbose sort-results sort-results-flops-per-sec", "the report has one form"),
)


def _destination(flag: str) -> str:
    return f"profiler {flag}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for unused in (*_REFUSED, *_NOTED):
        for flag in unused.flags.split():
            parser.add_argument(f"--{flag}", dest=_destination(flag), nargs="?", const="", help=argparse.SUPPRESS)


def _given(arguments: argparse.Namespace, unused: _Unused) -> list[str]:
    values = {flag: getattr(arguments, _destination(flag)) for flag in unused.flags.split()}
    return [
        f"--{flag}={value}" if value else f"--{flag}"
        for flag, value in values.items()
        if value is not None and value.lower() not in unused.harmless
    ]


def are_given(arguments: argparse.Namespace) -> bool:
    flags = (flag for unused in (*_REFUSED, *_NOTED) for flag in unused.flags.split())
    return any(getattr(arguments, _destination(flag)) is not None for flag in flags)


def columns() -> set[str]:
    """The columns of the profiler's reports that describe its kernel or its result, and not the problem."""
    flags = (flag for unused in (*_REFUSED, *_NOTED) for flag in unused.flags.split())
    results = "problem provider disposition status bytes flops flops_byte runtime gb_s gflops problem_sizes_file"
    return {*map(plain_word, flags), *results.split()}


def check(arguments: argparse.Namespace) -> None:
    for unused in _REFUSED:
        if flags := _given(arguments, unused):
            raise ArgumentError(f"{flags[0]} cannot be followed: {unused.reason}")
    names_a_type = arguments.input or arguments.A or arguments.B or arguments.Activation or arguments.Filter
    if (flags := _given(arguments, _Unused("kernels-file", ""))) and not names_a_type:
        raise ArgumentError(
            f"{flags[0]} cannot be followed: those are CUTLASS's kernels; give their types and layouts, "
            "as in --A=f16:row --B=f16:column or --Activation=f16"
        )
    by_reason: dict[str, list[str]] = {}
    for unused in _NOTED:
        by_reason.setdefault(unused.reason, []).extend(_given(arguments, unused))
    for reason, flags in by_reason.items():
        if flags:
            note(f"going on without {' '.join(flags)}: {reason}")

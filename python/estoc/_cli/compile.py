"""`estoc compile`: fills the kernel cache, so that a server never compiles while it serves."""

import argparse
import itertools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from estoc import _core
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.gpu_models import MODELS, Archs, Model, TargetGpu, described_gpu, local_gpu
from estoc._cli.needed_kernels import kernels_for
from estoc._cli.tuning import tuned_configs
from estoc._cli.workloads import selection
from estoc._cli.workloads.cases import AnyCase, ConvCase, kernel_cases
from estoc._compiler_pool import Kernel, compile_all
from estoc._config import positive_integer
from estoc._devices import gpu_count
from estoc._errors import ArgumentError
from estoc._progress import progress_bar

_MOST_SIZES = 10_000_000
_MOST_SHARED_KIB = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selection.add_arguments(parser)
    gpus = parser.add_argument_group("the GPUs; default: those of this machine")
    gpus.add_argument(
        "--arch", action="append", choices=Archs(), metavar="smNN", help="every listed GPU of it; may be repeated"
    )
    gpus.add_argument("--card", action="append", type=str.lower, choices=MODELS, help="a GPU model; may be repeated")
    gpus.add_argument("--multiprocessors", type=int, metavar="N", help="with --arch and --bandwidth, any other GPU")
    gpus.add_argument("--bandwidth", type=int, metavar="GB/S", help="as `estoc info` shows it there")
    gpus.add_argument("--shared-kib", type=int, metavar="N", help="likewise; default: that of the arch")
    parser.add_argument("--max-m", type=int, metavar="M", help="also every m from 1 to this, for each product")
    parser.add_argument(
        "--max-batch", type=int, metavar="N", help="likewise for a batched product's batch, and a convolution's n"
    )
    parser.add_argument("--batch-invariant", action="store_true", help="for calls with that keyword")
    parser.add_argument("--jobs", type=int, metavar="N", help="compilers at a time; default: one for each CPU")
    parser.add_argument("--dry-run", action="store_true", help="only list the kernels that the cache lacks")


def _target_gpus(arguments: argparse.Namespace) -> list[TargetGpu]:
    archs, names = arguments.arch or [], arguments.card or []
    capabilities = [int(arch.removeprefix("sm")) for arch in archs]
    if arguments.multiprocessors or arguments.bandwidth or arguments.shared_kib:
        if len(archs) != 1 or names or not (arguments.multiprocessors and arguments.bandwidth):
            raise ArgumentError("to describe a GPU, give --multiprocessors, --bandwidth and one --arch, and no --card")
        model = Model(capabilities[0], arguments.multiprocessors, arguments.bandwidth, arguments.shared_kib)
        return [described_gpu(archs[0], model)]
    if unlisted := set(capabilities) - {model.capability for model in MODELS.values()}:
        raise ArgumentError(
            f"no GPU of sm{min(unlisted)} is listed; give its --multiprocessors and --bandwidth, from `estoc info`"
        )
    if archs or names:
        chosen = (name for name, model in MODELS.items() if name in names or model.capability in capabilities)
        return [described_gpu(name, MODELS[name]) for name in chosen]
    if gpus := [gpu for gpu in map(local_gpu, range(gpu_count())) if gpu.capability >= 80]:
        return gpus
    raise ArgumentError("there is no GPU of sm80 or later here; name the server's with --card or --arch")


def _sweeps(cases: Sequence[AnyCase], max_m: int | None, max_batch: int | None) -> dict[AnyCase, dict[str, range]]:
    """Each layer, with the values of the sizes that vary. Rows that differ only in those are one layer."""
    sweeps: dict[AnyCase, dict[str, range]] = {case: {} for case in cases}
    for case in cases:
        if isinstance(case, ConvCase):
            limits = {"n": max_batch}
        else:
            limits = {"m": max_m, "batch": max_batch if case.batch > 1 else None}
        varied: dict[str, Any] = {name: most for name, most in limits.items() if most}
        if varied:
            sweeps[replace(case, suite="", name="", **varied)] = {
                name: range(1, most + 1) for name, most in varied.items()
            }
    return sweeps


def _problems(
    sweeps: Mapping[AnyCase, Mapping[str, range]], batch_invariant: bool
) -> Iterator[_core.ConfiguredProblem]:
    for layer, ranges in sweeps.items():
        for values in itertools.product(*ranges.values()):
            sizes: dict[str, Any] = dict(zip(ranges, values, strict=True))
            for case in kernel_cases([replace(layer, **sizes)]):
                yield problem_of(case, batch_invariant=batch_invariant)


def _routing_kernels(cases: Sequence[AnyCase], gpus: Sequence[TargetGpu]) -> list[Kernel]:
    """For each type that the indices and the weights of the experts may have."""
    types = _core.DType
    sources = (
        source
        for case in cases
        if case.epilogue == "experts"
        for index, weight in ((types.s64, types.f32), (types.s32, types[case.input]))
        for source in _core.routing_sources(index, types[case.input], weight, case.k)
    )
    return list(dict.fromkeys(Kernel(*source, gpu.capability) for source in sources for gpu in gpus))


def run(arguments: argparse.Namespace) -> int:
    for name in ("multiprocessors", "bandwidth", "shared_kib", "max_m", "max_batch", "jobs"):
        if (value := getattr(arguments, name)) is not None:
            positive_integer(f"--{name.replace('_', '-')}", value)
    if (arguments.shared_kib or 0) > _MOST_SHARED_KIB:
        raise ArgumentError(
            f"--shared-kib is {arguments.shared_kib}, but the most is {_MOST_SHARED_KIB}; it counts KiB"
        )
    cases, skipped = selection.chosen_cases(arguments, "cuda", arguments.batch_invariant)
    gpus, sweeps = _target_gpus(arguments), _sweeps(cases, arguments.max_m, arguments.max_batch)
    count = sum(math.prod(map(len, ranges.values())) for ranges in sweeps.values())
    if count > _MOST_SIZES:
        raise ArgumentError(
            f"there are {count} sizes to plan, but the most is {_MOST_SIZES}; lower --max-m or --max-batch"
        )
    print(f"For {', '.join(dict.fromkeys(gpu.name for gpu in gpus))}, with NVRTC {_core.nvrtc_version()}.")
    for line in skipped:
        print(line)

    failures = 0
    with progress_bar() as progress, tuned_configs(True):
        problems = _problems(sweeps, arguments.batch_invariant)
        kernels = kernels_for(progress.track(problems, count, description="planning"), gpus)
        kernels += _routing_kernels(cases, gpus)
        missing = [kernel for kernel in kernels if not kernel.is_cached]
        outcomes = ((kernel, None) for kernel in missing) if arguments.dry_run else compile_all(missing, arguments.jobs)
        for done, (kernel, failure) in enumerate(progress.track(outcomes, len(missing), description="compiling"), 1):
            print(
                f"[{done}/{len(missing)}] sm{kernel.capability} {kernel.name}{' FAILED' if failure else ''}", flush=True
            )
            if failure:
                failures += 1
                print(f"estoc: {failure}", file=sys.stderr)
    if not arguments.dry_run and not failures and (lost := sum(not kernel.is_cached for kernel in kernels)):
        raise ArgumentError(
            f"{lost} of the {len(kernels)} kernels were evicted again, since the cache holds only "
            f"{_core.cache_limit_mib()} MiB; raise ESTOC_CACHE_MIB, here and on the server"
        )
    outcome = (
        f"{len(missing)} missing" if arguments.dry_run else f"{len(missing) - failures} compiled, {failures} failed"
    )
    present = f"{len(kernels) - len(missing)} already in {_core.cache_directory()}"
    print(f"Kernels: {len(kernels)} needed, {present}, {outcome}.")
    return 1 if failures else 0

"""Checks and times converted models beside plain PyTorch, eagerly and in CUDA graphs. docs/pytorch.md has the method.

Without a GPU it runs tiny sizes on the CPU. The exit status is 1 if a converted model does not agree.
"""

import argparse
import copy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

import estoc.torch
from models_workloads import WORKLOADS, Step, Workload

ON_GPU = torch.cuda.is_available()
DEVICE_MODULE = torch.cuda if ON_GPU else torch.cpu
ROUND_SECONDS = 0.03
# How many times PyTorch's error estoc's may be: in the output and in all gradients together, and in any one of them.
TOLERANCE, TOLERANCE_OF_ONE = 1.2, 2.0


def reference_of(workload: Workload) -> tuple[list[Tensor], list[tuple[nn.Module, torch.Size]]]:
    """The step's outcome in exact float32, and each layer with the shape of its input."""
    model, calls = copy.deepcopy(workload.model), []
    for layer in model.modules():
        layer.register_forward_pre_hook(lambda layer, inputs: calls.append((layer, inputs[0].shape)))
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        return workload.step_for(model, torch.float32)(), calls


@contextmanager
def compiling(calls: list[tuple[nn.Module, torch.Size]], trains: bool) -> Iterator[None]:
    """Compiles the layers' kernels on all cores meanwhile. Their first calls would do it one by one."""
    products, convolutions = ["m,n,k,layout,input"], ["n,c,h,w,k,r,s,pad,stride,type,pass"]
    for layer, shape in calls:
        if isinstance(layer, nn.Linear):
            m, (n, k) = shape[:-1].numel(), layer.weight.shape
            passes = [f"{m},{n},{k},rc", f"{m},{k},{n},rr", f"{n},{k},{m},cr"]
            products += [f"{row},bf16" for row in passes[: 3 if trains else 1]]
        elif isinstance(layer, nn.Conv2d):
            sizes = ",".join(
                map(str, (*shape, layer.out_channels, *layer.kernel_size, layer.padding[0], layer.stride[0]))
            )
            convolutions += [f"{sizes},bf16,{name}" for name in ("fprop", "dgrad", "wgrad")[: 3 if trains else 1]]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "estoc", "compile", *([] if ON_GPU else ["--dry-run", "--card=h100-sxm"])]
        for name, rows in (("products.csv", products), ("convolutions.csv", convolutions)):
            if len(rows) > 1:
                Path(folder, name).write_text("\n".join(rows))
                command.append(str(Path(folder, name)))
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            yield


class Captured:
    """A step as a CUDA graph."""

    def __init__(self, step: Step) -> None:
        self._step = step  # it owns the inputs that the graph reads
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            step()
        with torch.cuda.graph(self._graph, stream=stream):
            self._outcome = step()

    def __call__(self) -> list[Tensor]:
        self._graph.replay()
        return self._outcome


def errors(actual: list[Tensor], expected: list[Tensor]) -> Tensor:
    """Relative, in norm: of the output, of all gradients together, and of each gradient."""
    misses = torch.stack([(ours.float() - exact).norm() for ours, exact in zip(actual, expected, strict=True)])
    sizes = torch.stack([exact.norm() for exact in expected])
    together = [misses[1:].norm() / sizes[1:].norm()] if len(expected) > 1 else []
    return torch.stack([misses[0] / sizes[0], *together, *(misses[1:] / sizes[1:])])


def seconds_of(step: Step, count: int) -> float:
    DEVICE_MODULE.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    DEVICE_MODULE.synchronize()
    return (time.perf_counter() - start) / count


def race(steps: list[Step], rounds: int) -> str:
    """The ratio is taken within each round, since the power limit moves both times from one round to the next."""
    count = max(2, round(ROUND_SECONDS / max(seconds_of(step, 3) for step in steps)))
    times: list[list[float]] = [[], []]
    for turn in range(rounds):
        for index in (0, 1) if turn % 2 else (1, 0):
            times[index].append(seconds_of(steps[index], count))
    low, ratio, high = statistics.quantiles(
        [plain / ours for plain, ours in zip(*times, strict=True)], method="inclusive"
    )
    plain_us, our_us = (statistics.median(each) * 1e6 for each in times)
    return f"{plain_us:9.1f} {our_us:9.1f}  {ratio:.3f}x ({low:.3f} to {high:.3f})"


def run(name: str, rounds: int) -> bool:
    torch.manual_seed(0)
    workload = WORKLOADS[name]("cuda" if ON_GPU else "cpu", not ON_GPU)
    expected, calls = reference_of(workload)
    models = [copy.deepcopy(workload.model), estoc.torch.convert(copy.deepcopy(workload.model))]
    steps = [workload.step_for(model, torch.bfloat16) for model in models]
    with compiling(calls, trains=len(expected) > 1):
        steps[0]()

    all_agree = True
    for mode in ("eager", "graph") if ON_GPU else ("eager",):
        if mode == "graph":
            steps = [Captured(step) for step in steps]
        for model in models:
            model.load_state_dict(workload.model.state_dict())
        plain, ours = (errors(step(), expected) for step in steps)
        agrees = bool((ours[:2] <= TOLERANCE * plain[:2]).all() and (ours <= TOLERANCE_OF_ONE * plain).all())
        accuracy = "  ".join(f"{mine:.2e} ({theirs:.2e})" for mine, theirs in zip(ours[:2], plain[:2], strict=True))
        print(f"{name:23} {mode} {race(steps, rounds)}  {accuracy}{'' if agrees else '  WRONG'}", flush=True)
        all_agree &= agrees
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=WORKLOADS, help="may be repeated; default: all")
    parser.add_argument("--rounds", type=int, default=21, help="at least 2; default: %(default)s")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be at least 2")
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name() if ON_GPU else 'CPU, tiny sizes'}, PyTorch {torch.__version__}")
    print(f"{'':29} {'plain us':>9} {'estoc us':>9}  {'speed (quartiles)':23}  error of output, gradients (PyTorch's)")
    outcomes = [run(name, arguments.rounds) for name in arguments.only or WORKLOADS]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())

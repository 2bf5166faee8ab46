"""The C++ library. Types are the values of DataType; a location is a GPU's ordinal, or -1 for the host."""

from collections.abc import Callable, Sequence
from typing import Any

class View:
    @property
    def dtype(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def location(self) -> int: ...
    @property
    def writable(self) -> bool: ...

# Strides count elements; empty strides mean dense and row-major.
def view(
    name: str,
    address: int,
    dtype: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    location: int,
    writable: bool,
    owner: object,
    /,
) -> View: ...
def view_of_dlpack(name: str, capsule: object, /) -> View: ...

class Fusion: ...

# A step is an operation's code and three operands. With no steps there is no traced epilogue.
def fusion(
    bias: View | None,
    offsets: View | None,
    activation: int,
    slope: float,
    scale_a: View | float,
    scale_b: View | float,
    scale_d: View | float,
    steps: Sequence[tuple[int, int, int, int]],
    numbers: Sequence[float],
    arrays: Sequence[tuple[str, View]],
    d_is_new: bool,
) -> Fusion: ...
def result_shape(a: View, b: View, c: View | None, fusion: Fusion | None = None) -> tuple[int, ...]: ...

# The pass; the stride, the padding and the dilation, each as height and width; the groups; the layout.
_Geometry = Sequence[int]

# The result's shape, which a gradient must be given, and whether a new one is NCHW with its channels last in memory.
def conv2d_result(
    a: View, b: View, c: View | None, fusion: Fusion | None, geometry: _Geometry, shape: tuple[int, ...] | None
) -> tuple[tuple[int, ...], bool]: ...

# Here and in `explain` and `sources`, a geometry makes the call a convolution.
def run(
    a: View,
    b: View,
    c: View | None,
    d: View,
    alpha: float,
    beta: float | None,
    config: Sequence[int] | None,
    device: str,
    stream: int,
    allocate: Callable[[int, int], View] | None,
    math: int = 0,
    fusion: Fusion | None = None,
    geometry: _Geometry | None = None,
    batch_invariant: bool = False,
) -> None: ...

# `torch` has what it needs of PyTorch as attributes. The `usual` calls make their results, or give None.
class TorchCalls:
    def __init__(self, torch: object, may_defer: bool, /) -> None: ...
    def are_plain(self, arguments: tuple[Any, ...], /) -> bool: ...
    def plain_view(self, tensor: Any, /) -> View | None: ...
    def usual_product(
        self, a: Any, b: Any, transposes_b: bool, bias: Any, activation: int, slope: float, math: int, out: Any, /
    ) -> Any: ...
    def usual_convolution(
        self, x: Any, weight: Any, geometry: _Geometry, bias: Any, activation: int, slope: float, math: int, /
    ) -> Any: ...
    def usual_gradient(
        self, dy: Any, other: Any, geometry: _Geometry, shape: Sequence[int], strides: Sequence[int], math: int, /
    ) -> Any: ...
    def multiply(
        self, a: Any, b: Any, offsets: Any, d: Any, bias: Any, activation: int, slope: float, math: int, /
    ) -> bool: ...
    def convolve(
        self, a: Any, b: Any, geometry: _Geometry, d: Any, bias: Any, activation: int, slope: float, math: int, /
    ) -> bool: ...

class MissingKernel:
    # The arguments of `cached_cubin_size`, or None for an emulator's kernel.
    def for_nvrtc(self) -> tuple[str, str, int] | None: ...
    def load(self) -> None: ...

# Until it is called with None, the function gets each kernel that estoc.torch lacks. The caller keeps it alive.
def defer_kernels(on_missing: Callable[[MissingKernel], None] | None, /) -> None: ...

# Of the function that estoc/torch/native calls.
def bridge_address() -> int: ...
def cached_binary(name: str, code: str, toolchain: str, compile: Callable[[], bytes], /) -> bytes: ...

# Each problem is a, b, c and d.
def gemm_list(
    problems: Sequence[tuple[View, View, View | None, View]],
    alpha: float,
    beta: float | None,
    config: Sequence[int] | None,
    device: str,
    stream: int,
    allocate: Callable[[int, int], View] | None,
    math: int,
    fusion: Fusion,
    batch_invariant: bool,
    /,
) -> None: ...
def explain(
    a: View,
    b: View,
    c: View | None,
    d: View,
    alpha: float,
    beta: float | None,
    config: Sequence[int] | None,
    device: str,
    math: int = 0,
    fusion: Fusion | None = None,
    geometry: _Geometry | None = None,
    batch_invariant: bool = False,
) -> tuple[str, list[int], list[str], int, list[tuple[list[int], float]], str, bool]: ...
def sources(
    a: View,
    b: View,
    c: View | None,
    d: View,
    alpha: float,
    beta: float | None,
    config: Sequence[int] | None,
    device: str,
    load: bool,
    math: int = 0,
    fusion: Fusion | None = None,
    geometry: _Geometry | None = None,
    batch_invariant: bool = False,
) -> list[tuple[str, str]]: ...
def resolve_device(name: str, /) -> str: ...

# Capability, multiprocessors, and peak bytes in a microsecond.
def hardware(device: str, /) -> tuple[int, int, float]: ...
def gpu_count() -> int: ...

# Name, and capability whatever ESTOC_ARCH says.
def gpu_identity(ordinal: int, /) -> tuple[str, int]: ...
def driver_version() -> str: ...
def synchronize(ordinal: int, stream: int, /) -> None: ...

# Instruction set and threads.
def cpu() -> tuple[str, int]: ...
def emulator_options() -> tuple[int, int, int]: ...
def set_emulator_options(multiprocessors: int, seed: int, schedules: int, /) -> None: ...
def suggest_nvrtc(paths: Sequence[str], /) -> None: ...
def nvrtc_version() -> str: ...
def check_nvrtc_for_driver() -> None: ...
def host_compiler_version() -> str: ...
def cache_directory() -> str: ...
def cache_limit_mib() -> int: ...
def compiler_log(name: str, code: str, capability: int, /) -> str: ...
def cached_cubin_size(name: str, code: str, capability: int, /) -> int: ...
def has_cubin(name: str, code: str, capability: int, /) -> bool: ...

class Problem: ...

# Takes the arguments of `explain`.
def problem(*call: Any) -> Problem: ...

class Hardware:
    @property
    def shared_bytes(self) -> int: ...

# As planning sees a card, which ESTOC_ARCH may limit.
# With an empty name, one for each model of GPU that the figures fit.
def hardware_with(
    name: str, capability: int, multiprocessors: int, shared_bytes: int, bytes_per_us: float, /
) -> list[Hardware]: ...
def hardware_of(device: str, /) -> Hardware: ...

# The name, unit, meaning and value of each.
def cost_coefficients(hardware: Hardware, /) -> list[tuple[str, str, str, float]]: ...

class Candidates:
    def __init__(self, problems: Sequence[Problem], hardware: Hardware, /) -> None: ...
    def configs(self, problem: int, /) -> list[list[int]]: ...
    # For each of these problems in turn, the times of its `configs`.
    def predict_us(self, coefficients: dict[str, float], problems: Sequence[int], /) -> list[float]: ...

class ForeseenKernels:
    def __init__(self, cards: Sequence[Hardware], /) -> None: ...
    def add(self, problem: Problem, /) -> None: ...
    def sources(self) -> list[tuple[str, str]]: ...

def tuning_path() -> str: ...

# The file is read anew at the next plan. Returns the previous setting.
def use_tuning(wanted: bool, /) -> bool: ...

# Raises what `store_winner` would raise for the file's sake.
def check_tuning_file() -> None: ...

# All of them, those with words that this release does not know, and their cards.
def count_winners() -> tuple[int, int, int]: ...

# With no config, the problem's old winner is taken out.
def store_winner(device: str, problem: Problem, config: Sequence[int] | None, note: str, /) -> None: ...

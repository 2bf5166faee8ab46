"""A stored sweep: the measured times of configs, with nothing of the cost model in it.

The file is gzipped JSON lines. The first is a `Header`, and each other one a problem with its configs' microseconds.
"""

import dataclasses
import gzip
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from estoc import ArgumentError, Config, _core
from estoc._cli.workloads.cases import AnyCase, Case, ConvCase

FORMAT = 1
_CASE_TYPES: dict[str, type[AnyCase]] = {"gemm": Case, "conv1d": ConvCase, "conv2d": ConvCase, "conv3d": ConvCase}

Times = Mapping[Config, float]


class Header(NamedTuple):
    gpu: str
    capability: int
    estoc_arch: str  # the value of ESTOC_ARCH
    multiprocessors: int
    shared_bytes: int
    bytes_per_us: float
    method: str


def header_of(ordinal: int, method: str) -> Header:
    hardware = _core.hardware_of(f"cuda:{ordinal}")
    return Header(
        gpu=_core.gpu_name(ordinal),
        capability=_core.gpu_capability(ordinal),
        estoc_arch=os.environ.get("ESTOC_ARCH", ""),
        multiprocessors=hardware.multiprocessors,
        shared_bytes=hardware.shared_bytes,
        bytes_per_us=hardware.bytes_per_us,
        method=method,
    )


def _given_fields(value: AnyCase | Config) -> dict[str, Any]:
    pairs = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {field.name: given for field, given in pairs if given != field.default}


@contextmanager
def sweep_writer(path: Path, header: Header) -> Iterator[Callable[[AnyCase, Times], None]]:
    """Gives a function that adds one problem. After Ctrl-C or an error, the file holds those added so far."""

    def add(case: AnyCase, times: Times) -> None:
        operation = f"conv{case.rank}d" if isinstance(case, ConvCase) else "gemm"
        measured = [[_given_fields(config), float(f"{us:.4g}")] for config, us in times.items()]
        print(json.dumps({"operation": operation, "problem": _given_fields(case), "us": measured}), file=file)

    with gzip.open(path, "wt") as file:
        print(json.dumps({"format": FORMAT, **header._asdict()}), file=file)
        yield add


def read_sweep(path: Path) -> tuple[Header, dict[AnyCase, Times]]:
    def case_of(line: dict[str, Any]) -> AnyCase:
        fields: Any = {name: tuple(x) if isinstance(x, list) else x for name, x in line["problem"].items()}
        return _CASE_TYPES[line["operation"]](**fields)

    try:
        with gzip.open(path, "rt") as file:
            header, *lines = map(json.loads, file)
        if (found := header.pop("format")) != FORMAT:
            raise ValueError(f"its format is {found}, not {FORMAT}")
        return Header(**header), {case_of(line): {Config(**fields): us for fields, us in line["us"]} for line in lines}
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise ArgumentError(f"{path} is not a sweep that bench/sweep.py --store wrote: {error}") from error

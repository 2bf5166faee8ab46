"""Seeded random cases of the kinds that the workload tables sample."""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import replace

from estoc._cli.workloads.cases import LAYOUTS, PASSES, AnyCase, Case, ConvCase, default_result

# A kind comes as often as it is named.
KINDS = (
    *("dense", "decode", "conv", "fp8", "awkward", "batched", "dense", "conv", "gemv", "types", "fused"),
    *("grouped", "conv", "unusual_conv", "small", "awkward", "types"),
)
MOST_BYTES = 6e8


class Draws(random.Random):
    def extent(self, least: int, most: int, multiple: int = 1) -> int:
        return max(round(math.exp(self.uniform(math.log(least), math.log(most))) / multiple), 1) * multiple

    def layer(self, least_m: int = 129, most_m: int = 12000) -> Case:
        return Case(m=self.extent(least_m, most_m), n=self.extent(256, 30000, 64), k=self.extent(256, 16000, 64))

    def dense(self) -> Case:
        case = self.layer()
        return replace(case, m=case.m // 8 * 8, layout=self.choice(["rc", *LAYOUTS]))

    def decode(self) -> Case:
        return Case(m=self.extent(1, 128), n=self.extent(1024, 40000, 128), k=self.extent(1024, 20000, 128))

    def fp8(self) -> Case:
        case = replace(self.layer(least_m=4), input="e4m3")
        return replace(case, epilogue=self.choice(["scale_rowwise", "scale_rowwise", "scale_block"]))

    def small(self) -> Case:
        m, n, k = (self.extent(64, 2048, 8) for _ in range(3))
        return Case(m=m, n=n, k=k, layout=self.choice(["rc", "rr"]))

    def grouped(self) -> Case:
        n, k = (self.extent(512, 8192, 128) for _ in range(2))
        return Case(m=self.extent(16, 16000), n=n, k=k, groups=self.extent(4, 128))

    def awkward(self) -> Case:
        return self.choice(
            [
                Case(
                    m=self.extent(200, 9000), n=self.extent(200, 30000), k=self.extent(200, 8000, self.choice([1, 8]))
                ),
                Case(
                    m=self.extent(64, 3000, 64),
                    n=self.extent(64, 3000, 64),
                    k=self.extent(8000, 200000, 64),
                    layout="cr",
                ),
                Case(m=self.extent(8000, 2000000), n=self.extent(8, 128, 8), k=self.extent(16, 4096, 8)),
            ]
        )

    def batched(self) -> Case:
        most, multiple = self.choice([(64, 8), (1500, 8), (300, 1)])
        m, n, k = (self.extent(most // 16, most, multiple) for _ in range(3))
        return Case(m=m, n=n, k=k, batch=self.extent(4, 100000), layout=self.choice(["rc", "rr"]))

    def gemv(self) -> Case:
        n, k = (self.extent(16, 16000, self.choice([1, 8, 8])) for _ in range(2))
        kind, layout = self.choice(["bf16", "f32"]), self.choice(["rc", "rr"])
        return Case(m=1, n=n, k=k, batch=self.extent(1, 30000), layout=layout, input=kind, output=kind)

    def types(self) -> Case:
        case, kind = self.layer(least_m=32, most_m=6000), self.choice(["tf32", "f32", "f64", "s8"])
        layout = self.choice(["rc", "rr"])
        return replace(case, m=case.m // 8 * 8, k=case.k // 2, layout=layout, input=kind, output=default_result(kind))

    def fused(self) -> Case:
        return replace(self.layer(8, 60000), epilogue=self.choice(["bias_gelu", "bias_residual", "swiglu"]))

    def conv(self) -> ConvCase:
        size, taps = self.extent(7, 200), self.choice([1, 3, 3, 3, 5])
        n, c, k = self.extent(1, 256), self.extent(32, 1536, 32), self.extent(32, 1536, 32)
        case = ConvCase(n=n, h=size, w=size, c=c, k=k, r=taps, s=taps, pad=taps // 2)
        return replace(case, stride=self.choice([1, 1, 1, 2]), pass_=self.choice(list(PASSES)))

    def unusual_conv(self) -> ConvCase:
        """With few channels, with channels that do not fill TMA's rows, or of 32-bit floats."""
        case, kind = self.conv(), self.choice(["tf32", "f32"])
        return self.choice(
            [
                replace(case, c=self.extent(3, 32), k=self.extent(16, 128, 16)),
                replace(case, c=self.extent(16, 400, 8), k=self.extent(16, 400, 8)),
                replace(case, input=kind, output="f32"),
            ]
        )


def is_of_a_usual_size(case: AnyCase) -> bool:
    """From a few microseconds to about half a millisecond."""
    slowness = {"tf32": 2, "f32": 15, "f64": 15}.get(case.input, 1)
    return case.operations * slowness < 4e11 and 5e5 < case.bytes < MOST_BYTES


def random_cases(count: int, seed: int, kinds: list[str] | None = None) -> Iterator[AnyCase]:
    draws = Draws(seed)
    for kind in itertools.islice(itertools.cycle(kinds or KINDS), count):
        case = next(filter(is_of_a_usual_size, iter(getattr(draws, kind), None)))
        yield replace(case, suite=f"random_{kind}")

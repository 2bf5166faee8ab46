"""Seeded random cases of the kinds that the workload tables sample."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from estoc._cli.workloads.axes import per_axis
from estoc._cli.workloads.case_types import default_result
from estoc._cli.workloads.cases import LAYOUTS, PASSES, AnyCase, Case, ConvCase

# A kind comes as often as it is named.
KINDS = (
    *("dense", "decode", "conv", "fp8", "awkward", "batched", "dense", "conv", "gemv", "types", "fused"),
    *("grouped", "conv", "unusual_conv", "small", "awkward", "types"),
)
# These are drawn only on request, so that a seed keeps giving the cases of the stored sweeps.
CONV_KINDS = ("nchw", "conv1d", "conv3d", "small_groups", "depthwise", "stem", "narrow", "transposed")
SERVING_KINDS = ("mid", "accumulate", "fp8_block", "fp8_block_grouped")
THIN_KINDS = ("small_batched", "short_k")
WEIGHT_KINDS = ("quantized", "quantized_experts", "sparse")
SPECIAL_KINDS = ("gram", "complex")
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

    def mid(self) -> Case:
        return replace(self.decode(), m=self.extent(65, 512))

    def accumulate(self) -> Case:
        case, layout = self.dense(), self.choice(["cr", "rc"])
        return replace(case, layout=layout, output=self.choice(["f32", "bf16"]), epilogue="accumulate")

    def fp8_block(self) -> Case:
        case = replace(self.decode(), m=self.extent(8, 8192), k=self.extent(512, 16384, 128))
        return replace(case, input="e4m3", epilogue="scale_block")

    def fp8_block_grouped(self) -> Case:
        return replace(self.grouped(), input="e4m3", epilogue="scale_block")

    def small(self) -> Case:
        m, n, k = (self.extent(64, 2048, 8) for _ in range(3))
        return Case(m=m, n=n, k=k, layout=self.choice(["rc", "rr"]))

    def grouped(self) -> Case:
        n, k = (self.extent(512, 8192, 128) for _ in range(2))
        return Case(m=self.extent(16, 16000), n=n, k=k, groups=self.extent(4, 128))

    def quantized(self) -> Case:
        case = self.decode() if self.choice([True, True, False]) else self.layer(65, 4096)
        others = ["mxfp4", "nvfp4", "int4_g128_f16_zeros", "int4_g32", "int8", "fp8_g128_f32", "nf4", "s8"]
        epilogue = self.choice(["none"] * 5 + ["swiglu"])
        return replace(case, weights=self.choice(["int4"] * 10 + others), epilogue=epilogue)

    def quantized_experts(self) -> Case:
        n, k = (self.extent(512, 6144, 128) for _ in range(2))
        weights, epilogue = self.choice(["int4", "int4", "mxfp4"]), self.choice(["none", "none", "swiglu"])
        return Case(m=self.extent(8, 16000), n=n, k=k, groups=self.extent(8, 128), weights=weights, epilogue=epilogue)

    def sparse(self) -> Case:
        case, kind = replace(self.decode(), m=self.extent(16, 8192, 16)), self.choice(["bf16", "bf16", "e4m3", "s8"])
        return replace(case, input=kind, output=default_result(kind), weights="sparse")

    def gram(self) -> Case:
        side = self.extent(256, 8192, 64)
        return Case(m=side, n=side, k=self.extent(512, 32000, 64), layout=self.choice(["rc", "cr"]), epilogue="gram")

    def complex(self) -> Case:
        m, n, k = (self.extent(128, 4096, 8) for _ in range(3))
        kind = self.choice(["c64", "c128"])
        return Case(m=m, n=n, k=k, layout=self.choice(["rc", "rr"]), input=kind, output=kind)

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

    def small_batched(self) -> Case:
        m, n, k = self.extent(9, 80), self.extent(9, 80), self.choice([self.extent(9, 80), 16, 32, 64])
        return Case(m=m, n=n, k=k, batch=self.extent(500, 50000), layout=self.choice(["rc", "rr"]))

    def short_k(self) -> Case:
        return Case(m=self.extent(500, 1000000), n=self.extent(16, 8192, 8), k=self.choice([8, 16, 24, 32]))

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

    def conv_layer(self, rank: int = 2, windows: Sequence[int] = (1, 3, 3, 3, 5), contiguous: float = 0.3) -> ConvCase:
        """`windows` holds the choices of taps along an axis, and `contiguous` is the chance of that format."""
        taps, side = [self.choice(windows)] * rank, self.extent(7, 256 if rank == 2 else 128)
        size = [self.extent(200, 50000)] if rank == 1 else [side] * rank
        if rank == 3 and self.random() < 0.5:  # a video
            size[0], taps[0] = self.extent(2, 32), self.choice([1, 3, 3])
        kind = self.choice(["bf16", "bf16", "f16", "tf32"])
        return ConvCase.of(
            size,
            taps,
            n=self.extent(1, 8 if rank == 3 else 256),
            c=self.extent(32, 1536, 32),
            k=self.extent(32, 1536, 32),
            pad=per_axis(*(count // 2 for count in taps)),
            stride=self.choice([1, 1, 1, 2]),
            format="contiguous" if self.random() < contiguous else "channels_last",
            input=kind,
            output=default_result(kind),
            pass_=self.choice(list(PASSES)),
        )

    def nchw(self) -> ConvCase:
        return self.conv_layer(windows=(1, 1, 3, 3, 3, 5), contiguous=1)

    def conv1d(self) -> ConvCase:
        case = self.conv_layer(1, (1, 3, 3, 3, 5, 7, 11), contiguous=0.7)
        if case.s == 1 or self.random() < 0.7:
            return case
        dilation = self.choice([1, 2, 4, 8])
        return replace(case, dilation=dilation, pad=(case.s - 1) * dilation, pad_after=0)  # causal

    def conv3d(self) -> ConvCase:
        return self.conv_layer(3, (1, 3, 3, 3, 3))

    def small_groups(self) -> ConvCase:
        width, groups = self.choice([4, 4, 8, 8, 16, 16, 24, 32, 48]), self.choice([32, self.extent(2, 64)])
        return replace(self.conv_layer(windows=(3,)), c=groups * width, k=groups * width, groups=groups)

    def depthwise(self) -> ConvCase:
        case, channels = self.conv_layer(self.choice([1, 2, 2, 2, 2, 3]), (3, 3, 5, 7), 0.5), self.extent(16, 1536, 8)
        return replace(case, c=channels, k=channels, groups=channels)

    def stem(self) -> ConvCase:
        case, side = self.conv_layer(windows=(3, 3, 4, 5, 6, 7)), self.extent(96, 640, 32)
        stride = 4 if case.s == 4 else self.choice([1, 2, 2, 2])
        pad = 0 if stride == 4 else (case.s - 1) // 2
        return replace(case, h=side, w=side, c=3, k=self.extent(16, 128, 8), stride=stride, pad=pad)

    def narrow(self) -> ConvCase:
        c, k = self.choice([16, 24, 32, 32, 48]), self.choice([16, 24, 32, 32, 48, 64, 96])
        c, k = self.choice([(c, k), (k, c)])
        return replace(self.conv_layer(self.choice([2, 2, 2, 3]), (1, 3, 3, 3)), c=c, k=k)

    def transposed(self) -> ConvCase:
        case = self.conv_layer(self.choice([1, 2, 2, 3]), (2, 3, 4))
        pad = per_axis(*((count - 1) // 2 for count in case.taps))
        output_pad = per_axis(*(count % 2 for count in case.taps))
        return replace(case, transposed=True, stride=2, pad=pad, output_pad=output_pad)


def is_of_a_usual_size(case: AnyCase) -> bool:
    """From a few microseconds to about half a millisecond."""
    slowness = {"tf32": 2, "f32": 15, "f64": 15, "c64": 15, "c128": 15}.get(case.input, 1)
    return case.operations * slowness < 4e11 and 5e5 < case.bytes < MOST_BYTES


def random_cases(count: int, seed: int, kinds: Sequence[str] | None = None) -> Iterator[AnyCase]:
    draws = Draws(seed)
    for kind in itertools.islice(itertools.cycle(kinds or KINDS), count):
        case = next(filter(is_of_a_usual_size, iter(getattr(draws, kind), None)))
        yield replace(case, suite=f"random_{kind}")

import dataclasses
from collections.abc import Sequence
from typing import Any

from estoc._calls.call import Call
from estoc._calls.frameworks import view_of
from estoc._calls.frameworks.meta_arrays import MetaArray
from estoc._calls.geometry import Kind, Padding, PerAxis, convolution_of, extents, per_axis
from estoc._calls.lowering import lower
from estoc._config import positive_integer
from estoc._core import DType
from estoc._errors import ArgumentError
from estoc.op._conv_plan import ConvPlan
from estoc.op._operation import Arguments


class Conv(ConvPlan):
    """`Conv2d` for one to three spatial axes, with groups, and with the kind "transpose", whose A, B and D are x, w, y.

    rank: the number of spatial axes. Default: that of the plan's tensors, or 2 if it has none.

    PyTorch's tensors have their channels first, and all others last, with any strides.
    """

    __slots__ = ()
    _KINDS = ("fprop", "dgrad", "wgrad", "transpose")

    def __init__(self, kind: Kind = "fprop", *arguments: Any, rank: int | None = None, **keywords: Any) -> None:
        super().__init__(kind, *arguments, **keywords)
        shapes = {name: view_of(name, self._tensors[name]).shape for name in "ABD" if self._tensors[name] is not None}
        if rank is None:
            name, shape = next(iter(shapes.items()), ("", (1,) * 4))
            if not 1 <= (rank := len(shape) - 2) <= 3:
                raise ArgumentError(f"{name} has shape {shape}, but must have 3, 4 or 5 dimensions; reshape it")
        elif (rank := positive_integer("rank", rank)) > 3:
            raise ArgumentError(f"rank is {rank}, but must be 1, 2 or 3, since it counts only the spatial axes")
        self._choice = dataclasses.replace(self._choice, rank=rank)
        for name, shape in shapes.items():
            self._check_shape(name, shape)

    @property
    def rank(self) -> int:
        return self._choice.rank

    def output_size(
        self,
        x_shape: Sequence[int],
        w_shape: Sequence[int],
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        output_padding: PerAxis = 0,
    ) -> tuple[int, ...]:
        """The shape of y. All three shapes have their channels last."""
        shapes = {"x_shape": x_shape, "w_shape": w_shape}
        x, w = (MetaArray(extents(name, shape, self.rank), DType["f32"]) for name, shape in shapes.items())
        kind: Kind = "transpose" if self.kind == "transpose" else "fprop"
        geometry = self._geometry(stride, padding, dilation, groups, output_padding)
        call = Call(x, w, convolution=convolution_of(kind, w, None, layout="nhwc", rank=self.rank, **geometry))
        return lower(call, view_of("x", x), view_of("w", w), None).result_shape(None)

    def run(
        self,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        output_padding: PerAxis = 0,
        alpha: float | None = None,
        beta: float | None = None,
        split_k: tuple[str, int] = ("serial", 1),
        sync: bool = True,
        print_module: bool = False,
        stream: Any = None,
    ) -> Arguments:
        """Writes D. The geometry is as in `estoc.conv` and `conv_transpose`, and the rest as in `Conv2d.run`."""
        geometry = self._geometry(stride, padding, dilation, groups, output_padding)
        return self._convolve((A, B, C, D), geometry, alpha, beta, split_k, sync, print_module, stream)

    def _geometry(
        self, stride: PerAxis, padding: Padding, dilation: PerAxis, groups: int, output_padding: PerAxis
    ) -> dict[str, Any]:
        geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        if self.kind == "transpose":
            return geometry | {"output_padding": output_padding}
        if any(per_axis("output_padding", output_padding, self.rank, 0)):
            raise ArgumentError(
                f"output_padding is {output_padding}, which is for the kind 'transpose'; leave it out for {self.kind}"
            )
        return geometry

"""`cutlass.shape`."""

from typing import NamedTuple

from estoc.compat._library import ConvMode

__all__ = ["Conv2DProblemSize", "GemmCoord", "MatrixCoord"]


class MatrixCoord(NamedTuple):
    row: int
    column: int


class GemmCoord(NamedTuple):
    m: int
    n: int
    k: int

    @property
    def mk(self) -> MatrixCoord:
        return MatrixCoord(self.m, self.k)

    @property
    def kn(self) -> MatrixCoord:
        return MatrixCoord(self.k, self.n)

    @property
    def mn(self) -> MatrixCoord:
        return MatrixCoord(self.m, self.n)


class Conv2DProblemSize:
    """The image (N, H, W, C), the filters (K, R, S, C), and the output's P and Q that follow."""

    def __init__(
        self,
        n: int,
        h: int,
        w: int,
        c: int,
        k: int,
        r: int,
        s: int,
        c_: int,
        pad_h: int,
        pad_w: int,
        stride_h: int,
        stride_w: int,
        dilation_h: int,
        dilation_w: int,
        mode: ConvMode = ConvMode.CrossCorrelation,
        split_k_slices: int = 1,
        groups: int = 1,
    ) -> None:
        self.N, self.H, self.W, self.C, self.K, self.R, self.S = n, h, w, c, k, r, s
        self.pad_h, self.stride_h, self.dilation_h = pad_h, stride_h, dilation_h
        self.pad_w, self.stride_w, self.dilation_w = pad_w, stride_w, dilation_w
        self.mode, self.split_k_slices, self.groups = mode, split_k_slices, groups
        self.P = (h + 2 * pad_h - dilation_h * (r - 1) - 1) // stride_h + 1
        self.Q = (w + 2 * pad_w - dilation_w * (s - 1) - 1) // stride_w + 1

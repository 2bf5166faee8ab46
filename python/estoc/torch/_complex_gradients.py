"""The gradients of alpha * a @ b + beta * c + bias for complex numbers. Each takes its factor's conjugate."""

from collections.abc import Callable, Sequence

from torch import Tensor

from estoc.torch._autograd import Metadata
from estoc.torch._fused_call import FusedCall


def complex_gradients(
    call: FusedCall,
    dy: Tensor,
    metadata: Sequence[Metadata],
    wanted: Sequence[bool],
    apply: Callable[[FusedCall], Tensor],
) -> list[Tensor | None]:
    """`metadata` and `wanted` follow `call.tensors`, which start with a, b, c and the bias."""
    a, b, c, bias = metadata[:4]
    alpha_imag, beta_imag = call.imaginary or (0.0, 0.0)
    product = call._replace(c=None, bias=None, beta=0.0, imaginary=[-alpha_imag, 0.0], shape=None, config=[])
    a_shape = (1, *a.shape) if len(a.shape) == 1 else a.shape
    b_shape = (*b.shape, 1) if len(b.shape) == 1 else b.shape
    dz = dy.unsqueeze(-1) if len(b.shape) == 1 else dy
    dz = dz.unsqueeze(-2) if len(a.shape) == 1 else dz

    gradients: list[Tensor | None] = [None] * len(wanted)
    if wanted[0]:
        gradients[0] = apply(product._replace(a=dz, b=call.b.reshape(b_shape).mH)).sum_to_size(a_shape).reshape(a.shape)
    if wanted[1]:
        gradients[1] = apply(product._replace(a=call.a.reshape(a_shape).mH, b=dz)).sum_to_size(b_shape).reshape(b.shape)
    if wanted[2]:
        gradients[2] = dy.sum_to_size(c.shape) * complex(call.beta, -beta_imag)
    if wanted[3]:
        gradients[3] = dz.sum_to_size(bias.shape)
    return gradients

"""aten's integer, FP8 and grouped products under `enable`, beside PyTorch's own kernels."""

import itertools

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch.nn import functional  # noqa: E402
from torch.nn.functional import ScalingType  # noqa: E402

import estoc.torch  # noqa: E402
from aten_cases import KINDS, assert_on_estoc, compare, small_integers  # noqa: E402
from support import needs_hopper  # noqa: E402

E4M3, E5M2, BF16, F32 = torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.float32
HOPPER = pytest.param("cuda", marks=needs_hopper)
M, N, K = 64, 256, 512
ONE_ROUNDING = {"rtol": 2**-7, "atol": 0}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def fp8_operands(kind, types=(E4M3, E4M3), batches=((), ())):
    return (
        small_integers(*batches[0], M, K, dtype=types[0], device=kind),
        small_integers(*batches[1], N, K, dtype=types[1], device=kind).mT,
    )


def scales(kind, *shape):
    return 2.0 ** torch.randint(-2, 2, shape, device=kind)


@pytest.mark.parametrize("kind", KINDS)
def test_integers(kind):
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8, device=kind) for shape in [(40, 64), (24, 64)])
    assert_on_estoc(kind, torch._int_mm, a, b.T)
    out = torch.full((40, 24), 77, dtype=torch.int32, device=kind)
    assert_on_estoc(kind, lambda a, b, out: torch._int_mm(a, b, out=out), a, b.T, out)
    assert compare(kind, lambda a, b, out: torch._int_mm(a, b, out=out), a, b.T, out[1:]) is None


def scale_layouts(kind):
    """For each kind of scaling: the scales for torch._scaled_mm, those for scaled_mm, and the latter's recipes."""
    blocks = K // 128
    of_a, of_b = scales(kind, blocks, M).T, scales(kind, N // 128, blocks).T
    layouts = {
        "tensors": [(scales(kind), scales(kind, 1))] * 2 + [(ScalingType.TensorWise,) * 2],
        "rows": [(scales(kind, M, 1), scales(kind, 1, N))] * 2 + [(ScalingType.RowWise,) * 2],
        "blocks": [(of_a, of_b), (of_a, of_b), (ScalingType.BlockWise1x128, ScalingType.BlockWise128x128)],
        "narrow blocks": [(of_a, (of_b := scales(kind, blocks, N))), (of_a, of_b.T), (ScalingType.BlockWise1x128,) * 2],
    }
    return layouts if kind == "cuda" else {"tensors": layouts["tensors"]}


def scaled_calls(kind, layout, **options):
    first, second, recipes = layout
    yield (lambda a, b, x, y, bias: torch._scaled_mm(a, b, x, y, bias, **options)), first
    if kind == "cuda":
        renamed = {name.replace("out_dtype", "output_dtype"): value for name, value in options.items()}
        yield (
            (lambda a, b, x, y, bias: functional.scaled_mm(a, b, x, recipes[0], y, recipes[1], bias=bias, **renamed)),
            second,
        )


@pytest.mark.parametrize("kind", ["cpu", HOPPER])
def test_usual_scaled_products_run_on_estoc(kind):
    for name, layout in scale_layouts(kind).items():
        bias = None if "blocks" in name else small_integers(N, dtype=BF16, device=kind)
        for call, given in scaled_calls(kind, layout, out_dtype=BF16):
            assert_on_estoc(kind, call, *fp8_operands(kind), *given, bias, **ONE_ROUNDING)


@pytest.mark.parametrize("kind", ["cpu", HOPPER])
@pytest.mark.parametrize("types", [(E4M3, E4M3), (E5M2, E4M3), (E4M3, E5M2), (E5M2, E5M2)], ids=str)
@pytest.mark.parametrize("out_dtype", [BF16, torch.float16, F32, E4M3], ids=str)
def test_scaled_products_follow_pytorchs_rules(out_dtype, types, kind):
    a, b = fp8_operands(kind, types)
    biases = [None, *(small_integers(N, dtype=dtype, device=kind) for dtype in (torch.float16, F32))]
    for layout, bias, is_fast in itertools.product(scale_layouts(kind).values(), biases, (False, True)):
        for call, given in scaled_calls(kind, layout, out_dtype=out_dtype, use_fast_accum=is_fast):
            compare(kind, call, a, b, *given, bias, **ONE_ROUNDING)


@pytest.mark.parametrize("kind", [HOPPER])
def test_wrong_layouts_of_scaled_products(kind):
    a, b = fp8_operands(kind)
    for layout in scale_layouts(kind).values():
        for call, (x, y) in scaled_calls(kind, layout, out_dtype=BF16):
            for given in [(a, b.contiguous(), x, y), (a[:, :24], b[:24], x, y), (a, b, x.double(), y), (a, b, y, x)]:
                compare(kind, call, *given, None, **ONE_ROUNDING)
            compare(kind, call, a, b, x.contiguous(), y.contiguous(), None, **ONE_ROUNDING)
            if x.dim() == 2 and x.shape[1] > 1 and y.shape[1] == 2:  # three blocks, and scales that are padded to four
                compare(kind, call, a[:, :384], b[:384], x[:, :3], y, None, **ONE_ROUNDING)


# The batch dimensions of a and b, and the offsets.
GROUPS = {
    "rows": (((), (3,)), [16, 16, M]),
    "k": (((), ()), [128, 160, K]),
    "columns": (((3,), ()), [32, 128, N]),
    "batch": (((3,), (3,)), None),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
@pytest.mark.parametrize("split", GROUPS)
def test_grouped_products_and_their_gradients(split, dtype, kind):
    batches, ends = GROUPS[split]
    a, b = fp8_operands(kind, (dtype, dtype), batches)
    offsets = ends and torch.tensor(ends, dtype=torch.int32, device=kind)

    def step(a, b, offsets):
        y = torch._grouped_mm(a, b, offsets)
        return y, torch.autograd.grad(y, (a, b), y.detach().sign())

    assert_on_estoc(kind, step, a.requires_grad_(), b.requires_grad_(), offsets)
    assert compare(kind, torch._grouped_mm, a.detach()[..., 1:], b.detach(), offsets) is None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [16, 13])
def test_rows_past_the_last_offset_are_zero(columns, kind):
    a, b = small_integers(24, 16, dtype=BF16, device=kind), small_integers(2, columns, 16, dtype=BF16, device=kind).mT
    offsets = torch.tensor([8, 16], dtype=torch.int32, device=kind)
    expected = torch.cat((a[:8] @ b[0], a[8:16] @ b[1], a.new_zeros(8, columns)))
    with estoc.torch.enable(kind):
        torch.full((24, 16), torch.nan, dtype=BF16, device=kind)
        result = torch._grouped_mm(a, b, offsets)
    assert torch.equal(result, expected)
    assert result.stride() == torch._grouped_mm(a, b, offsets).stride()


@pytest.mark.parametrize("kind", [HOPPER])
@pytest.mark.parametrize("split", GROUPS)
def test_scaled_grouped_products(split, kind):
    batches, ends = GROUPS[split]
    offsets = ends and torch.tensor(ends, dtype=torch.int32, device=kind)
    copies = 3 if split == "k" else 1
    given = (
        *fp8_operands(kind, batches=batches),
        scales(kind, *batches[0], copies * M),
        scales(kind, *batches[1], copies * N),
    )

    def second_version(a, b, x, y, offsets):
        return functional.scaled_grouped_mm(a, b, x, ScalingType.RowWise, y, ScalingType.RowWise, offs=offsets)

    for call in (lambda *x: torch._scaled_grouped_mm(*x, out_dtype=BF16), second_version):
        assert_on_estoc(kind, call, *given, offsets, **ONE_ROUNDING)
        assert compare(kind, call, *given[:3], given[3][..., 1:], offsets) is None

"""aten's products and convolutions under `enable`, beside PyTorch's own kernels."""

import itertools
import random
from functools import partial

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch.nn import functional  # noqa: E402

import estoc.torch  # noqa: E402
from aten_cases import KINDS, assert_on_estoc, compare, small_integers  # noqa: E402
from support import THOROUGH, needs_gpu  # noqa: E402

aten = torch.ops.aten
on_each_kind = pytest.mark.parametrize("kind", KINDS)
on_a_gpu = pytest.mark.parametrize("kind", [pytest.param("cuda", marks=needs_gpu)])

# The shapes of the arguments, and of the result.
PRODUCTS = {
    "mm": ([(5, 24), (24, 16)], (5, 16)),
    "addmm": ([(16,), (5, 24), (24, 16)], (5, 16)),
    "bmm": ([(3, 5, 24), (3, 24, 16)], (3, 5, 16)),
    "baddbmm": ([(3, 1, 16), (3, 5, 24), (3, 24, 16)], (3, 5, 16)),
    "mv": ([(5, 24), (24,)], (5,)),
    "addmv": ([(), (5, 24), (24,)], (5,)),
    "_addmm_activation": ([(16,), (5, 24), (24, 16)], (5, 16)),
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def tensors(shapes, kind, dtype=torch.float32):
    return [small_integers(*shape, dtype=dtype, device=kind) for shape in shapes]


def with_out(function, **options):
    return lambda *given: function(*given[:-1], **options, out=given[-1])


@on_each_kind
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", PRODUCTS)
def test_every_overload_of_a_product(name, dtype, kind):
    (shapes, shape), function = PRODUCTS[name], getattr(torch, name)
    given = tensors(shapes, kind, dtype)
    assert_on_estoc(kind, function, *given)
    poisoned = torch.full(shape[::-1], torch.nan, dtype=dtype, device=kind)
    for out in (poisoned.reshape(shape), poisoned.permute(*reversed(range(len(shape)))), poisoned[:0], poisoned[:1]):
        assert_on_estoc(kind, with_out(function), *given, out.clone() if out.shape != shape else out)
    if len(shapes) == 3:
        assert_on_estoc(kind, lambda *x: function(*x, alpha=-2, beta=0.5), *given)
        assert_on_estoc(kind, lambda *x: function(*x, beta=0), given[0] * torch.nan, *given[1:])
    if in_place := len(shapes) == 3 and getattr(torch.Tensor, f"{name}_", None):
        assert_on_estoc(kind, lambda *x: in_place(*x, beta=2), *tensors([shape], kind, dtype), *given[1:])


@on_each_kind
def test_gelu_is_that_of_the_device(kind):
    c, a, b = (x / 4 for x in tensors(PRODUCTS["addmm"][0], kind))
    assert_on_estoc(kind, lambda *x: torch._addmm_activation(*x, use_gelu=True), c, a, b, rtol=2e-5, atol=2e-5)


@on_a_gpu
@pytest.mark.parametrize("name", ["mm", "addmm", "bmm", "baddbmm"])
def test_out_dtype_overloads(name, kind):
    (shapes, shape), function = PRODUCTS[name], getattr(torch, name)
    given = tensors([*([shape] if len(shapes) == 3 else []), *shapes[-2:]], kind, torch.bfloat16)
    if len(shapes) == 3:
        given[0] = given[0].float()
    assert_on_estoc(kind, lambda *x: function(*x, out_dtype=torch.float32), *given)
    out = torch.full(shape, torch.nan, device=kind)
    assert_on_estoc(kind, with_out(function, out_dtype=torch.float32), *given, out)
    assert compare(kind, lambda *x: function(*x, out_dtype=torch.float16), *given) is None


@on_each_kind
def test_empty_products(kind):
    for m, n, k in itertools.product((0, 3), repeat=3):
        assert_on_estoc(kind, torch.addmm, *tensors([(n,), (m, k), (k, n)], kind))
        assert_on_estoc(kind, torch.bmm, *tensors([(2, m, k), (2, k, n)], kind))


@on_each_kind
def test_wrong_calls_raise_pytorchs_errors(kind):
    a, b, images, weight = tensors([(5, 8), (8, 4), (2, 4, 6, 6), (6, 4, 3, 3)], kind)
    calls = [
        (torch.mm, a, a),
        (torch.mm, a, b.half()),
        (torch.mm, a[0], b),
        (torch.bmm, a, b),
        (torch.bmm, a.expand(2, 5, 8), b[None]),
        (torch.mv, a, b),
        (torch.addmm, a, a, b),
        (torch.addmm, torch.ones(2, 5, 4, device=kind), a, b),
        (torch.addmm, b[0].double(), a, b),
        (torch.Tensor.addmm_, b[0].clone(), a, b),
        (lambda *x: torch.addmm(*x, alpha=1j), b[0], a, b),
        (lambda *x: torch.addmm(*x, alpha=1e300), b[0], a, b),
        (with_out(torch.mm), a, b, torch.empty(5, 4, dtype=torch.float64, device=kind)),
        (torch._int_mm, a, b),
        (torch.conv2d, images[:, :3], weight),
        (torch.conv2d, images[..., :2], weight),
        (torch.conv2d, images, weight.double()),
        (torch.conv2d, images, weight, a[0]),
        (torch.conv2d, images, weight, None, 0),
        (torch.conv2d, images, weight, None, 1, -1),
        (torch.conv2d, images, weight, None, 1, 0, 0),
        (torch.conv2d, images, weight, None, 1, 0, 1, 0),
        (torch.conv2d, images, weight, None, (1, 1, 1)),
        (torch.conv1d, images[:, :3, 0], weight[:, :, 0]),
        (torch.conv_transpose2d, images, weight.transpose(0, 1), None, 2, 0, 2),
        (torch.conv_transpose2d, images, weight.transpose(0, 1), None, 1, 9),
        (torch.conv3d, images[:, :, None], weight[:, :, None].expand(6, 4, 2, 3, 3)),
        (torch.conv_transpose3d, images[:, :, None], weight.transpose(0, 1)[:, :, None], None, 1, 0, (2, 0, 0), 1, 2),
    ]
    if kind == "cuda":
        calls += [(torch.mm, a, b.cpu()), (torch.conv2d, images, weight.cpu()), (torch._int_mm, a.char(), b.char())]
    for call in calls:
        assert compare(kind, *call) is None, call


@on_each_kind
def test_what_estoc_does_not_take_is_left_with_a_reason(kind):
    a, volume, filters = tensors([(8, 8), (1, 2, 4, 4, 4), (3, 2, 2, 2, 2)], kind)
    for reason, *call in [
        ("conjugated", lambda x: (x + 1).conj().addmm_(x, x), a + 1j * a.T),
        ("empty", torch.conv2d, volume[:0, :, 0], filters[:, :, 0]),
    ]:
        report = compare(kind, *call)
        assert [(reason in text, count) for text, count in report.left.items()] == [(True, 1)]
        assert (report.calls, report.share) == (0, 0)
    with estoc.torch.enable(kind):
        torch.mm(a, a, out=a)
    assert ["overlaps" in text for text in estoc.torch.report().left] == [True]


@on_each_kind
def test_complex_products_with_conjugated_views(kind):
    real, imaginary = tensors([(2, 8, 8), (2, 8, 8)], kind)
    z = torch.complex(real, imaginary)
    for call in (
        lambda x: torch.mm(x[0].mH, x[1]),
        lambda x: torch.baddbmm(x.conj(), x, x.mH, alpha=2j, beta=1 - 1j),
        lambda x: torch.mv(x[0].conj(), x[1, 0]),
    ):
        report = compare(kind, call, z)
        assert (report.calls, report.share) == (1, 1)


@on_each_kind
def test_negated_views_and_lazy_clones(kind):
    a, b = tensors([(8, 8), (8, 8)], kind)
    assert_on_estoc(kind, lambda x, y: torch._neg_view(x) @ y, a, b)
    assert_on_estoc(kind, lambda x, y: torch._lazy_clone(x).addmm_(y, y), a, b)


def random_product(draw, kind):
    def strided(*shape):
        order = draw.sample(range(len(shape)), len(shape))
        offset, stored = draw.randrange(3), [1 if draw.random() < 0.1 else shape[axis] for axis in order]
        block = small_integers(*stored[:-1], stored[-1] + offset, dtype=dtype, device=kind)[..., offset:]
        return block.permute(*map(order.index, range(len(shape)))).expand(shape)

    dtype = draw.choice((torch.float16, torch.float32, torch.float64))
    batch, (m, n, k) = draw.choice([(), (1,), (3,)]), (draw.choice((1, 2, 17, 64, 136)) for _ in range(3))
    c = strided(*(draw.choice((1, extent)) for extent in (*batch, m, n)[draw.randrange(2) :]))
    function = partial(torch.baddbmm if batch else torch.addmm, alpha=draw.choice((1, -1)), beta=draw.choice((0, 1, 2)))
    return function, c, strided(*batch, m, k), strided(*batch, k, n)


@on_each_kind
@pytest.mark.parametrize("seed", range(4))
def test_random_products(seed, kind):
    draw = random.Random(seed)
    for _ in range(10 if kind == "cuda" else 100):
        assert_on_estoc(kind, *random_product(draw, kind))


def random_convolution(draw, kind):
    axes, transposed, groups = draw.choice((1, 2, 2, 3)), draw.random() < 0.3, draw.choice((1, 1, 2, 8))
    channels, filters = draw.choice((1, 3, 8)), draw.choice((1, 4, 8))
    taps, stride, dilation = ([draw.choice(choices) for _ in range(axes)] for choices in [(1, 2, 3), (1, 2), (1, 1, 2)])
    padding = [draw.randrange(extent) for extent in taps]
    extra = [draw.randrange(max(pair)) if transposed else 0 for pair in zip(stride, dilation, strict=True)]
    x_shape = draw.choice((1, 3)), groups * channels, *(draw.randint(5, 9) for _ in range(axes))
    w_shape = (groups * channels, filters, *taps) if transposed else (groups * filters, channels, *taps)
    dtype = draw.choice(
        (torch.float16, torch.float32, torch.float64) if kind == "cuda" else (torch.float32, torch.float64)
    )
    x, weight, bias = tensors([x_shape, w_shape, (groups * filters,)], kind, dtype)
    x, weight = (t.movedim(1, -1).contiguous().movedim(-1, 1) if draw.random() < 0.4 else t for t in (x, weight))
    seed = draw.randrange(1000)

    def step(*given):
        y = torch.convolution(
            *given[:2], given[2] if len(given) > 2 else None, stride, padding, dilation, transposed, extra, groups
        )
        dy = torch.randint(-1, 2, y.shape, generator=torch.Generator().manual_seed(seed)).to(y)
        return y, torch.autograd.grad(y, [t for t in given if t.requires_grad], dy)

    return (
        step,
        x.requires_grad_(draw.random() < 0.8),
        weight.requires_grad_(),
        *[bias.requires_grad_()][: draw.randrange(2)],
    )


@on_each_kind
@pytest.mark.parametrize("seed", range(12 if THOROUGH else 4))
def test_random_convolutions_and_their_gradients(seed, kind):
    draw = random.Random(seed)
    for _ in range(10 if kind == "cuda" else 40):
        assert_on_estoc(kind, *random_convolution(draw, kind), rtol=0, atol=1e-3)  # cuDNN may use Winograd or FFT


@pytest.mark.thorough
def test_random_calls_on_the_emulator(monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    draw = random.Random(0)
    for random_call in (random_product, random_convolution) * 3:
        assert_on_estoc("cpu", *random_call(draw, "cpu"))


@on_a_gpu
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("taps", [1, 3])
@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize(("channels", "filters"), [(1, 4), (4, 1), (1, 1)])
def test_memory_formats_that_are_ambiguous_with_one_channel(channels, filters, axes, taps, transposed, kind):
    shapes = [
        (2, channels, *[6] * axes),
        (*((channels, filters) if transposed else (filters, channels)), *[taps] * axes),
    ]
    shapes.append((2, filters, *[5 + taps if transposed else 7 - taps] * axes))
    options = [filters], [1] * axes, [0] * axes, [1] * axes, transposed, [0] * axes, 1, [True] * 3
    channels_last = torch.channels_last if axes == 2 else torch.channels_last_3d

    def passes(x, weight, dy):
        return aten.convolution(x, weight, None, *options[1:-1]), aten.convolution_backward(dy, x, weight, *options)

    for formats in itertools.product((torch.contiguous_format, channels_last), repeat=3):
        given = [x.clone(memory_format=each) for x, each in zip(tensors(shapes, kind), formats, strict=True)]
        assert_on_estoc(kind, passes, *given, rtol=0, atol=torch.inf)
        with estoc.torch.enable(kind):  # the values are the CPU's, since cuDNN misreads some of these layouts
            torch.testing.assert_close(passes(*given), passes(*(x.cpu() for x in given)), check_device=False)


@on_each_kind
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("groups", "transposed", "output_padding"), [(1, False, 0), (8, False, 0), (2, True, 0), (1, True, 1)]
)
def test_three_axes_in_every_memory_format(groups, transposed, output_padding, dtype, kind):
    """On a GPU these reach cuDNN, its transposed form, PyTorch's depthwise kernel and its plain transposed one."""
    shapes = [(2, 8, 3, 4, 5), (8, 8 // groups, 2, 1, 2), (2, 8, *[size + output_padding for size in (3, 4, 5)])]
    options = [1] * 3, [1, 0, 1], [2] * 3, transposed, [output_padding] * 3, groups

    def passes(x, weight, dy):
        gradients = aten.convolution_backward(dy, x, weight, [8], *options, [True] * 3)
        return aten.convolution(x, weight, None, *options), gradients

    for formats in itertools.product((torch.contiguous_format, torch.channels_last_3d), repeat=3):
        signs = [x.sign() for x in tensors(shapes, kind, dtype)]  # so that bf16 holds every partial sum
        given = [x.clone(memory_format=each) for x, each in zip(signs, formats, strict=True)]
        assert_on_estoc(kind, passes, *given, rtol=0, atol=1e-3)


@on_each_kind
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(3, 64, 50), (3, 64, 14, 14), (2, 64, 3, 7, 7)], ids=str)
def test_gradients_of_contiguous_tensors_which_share_a_copy_of_dy(shape, transposed, kind):
    axes = len(shape) - 2
    options = None, [1] * axes, [1] * axes, [1] * axes, transposed, [0] * axes, 1, [True, True, False]
    dy, x, weight = tensors(
        [shape, shape, (64, 64, *[3] * axes)], kind, torch.float16 if kind == "cuda" else torch.float32
    )
    with estoc.torch.enable(kind):
        actual = aten.convolution_backward(dy, x, weight, *options)[:2]
    expected = aten.convolution_backward(*(each.cpu().double() for each in (dy, x, weight)), *options)[:2]
    torch.testing.assert_close(
        [each.cpu() for each in actual], [each.to(dy.dtype) for each in expected], rtol=0, atol=0
    )


@on_each_kind
def test_traced_convolutions_and_second_derivatives(kind):
    x, weight = tensors([(2, 4, 6, 6), (6, 4, 3, 3)], kind, torch.float64)
    options = [1, 1], [1, 1], [1, 1], False, [0, 0], 1, False, False, True, True
    assert_on_estoc(kind, lambda *given: aten._convolution(*given, None, *options), x, weight)

    def penalty(x, weight):
        (dx,) = torch.autograd.grad(functional.conv2d(x, weight, stride=2).square().sum(), x, create_graph=True)
        return torch.autograd.grad(dx.sum(), weight)

    assert_on_estoc(kind, penalty, x.requires_grad_(), weight.requires_grad_())

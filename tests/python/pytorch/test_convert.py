"""estoc.torch.convert."""

import copy
import io
import warnings
from types import SimpleNamespace

import pytest

import estoc
from support import CUDA, REAL_DEVICES, in_ci
from torch_cases import assert_equal, assert_same, result_and_gradients, torch

nn, parametrize = torch.nn, torch.nn.utils.parametrize
pytestmark = pytest.mark.filterwarnings("error::estoc.torch.ConversionWarning", "ignore:Using padding='same'")


class Scaled(nn.Linear):
    """It keeps nn.Linear's forward."""

    def reset_parameters(self):
        nn.init.normal_(self.weight, std=0.1)
        nn.init.ones_(self.bias)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Standardized(nn.Conv2d):
    def _conv_forward(self, x, weight, bias):
        return super()._conv_forward(x, weight - weight.mean(), bias)


class Marked(torch.Tensor):
    pass


class Seen(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.names.append(function.name())
        return function(*arguments, **keywords or {})


def products_of(model, x):
    with Seen() as seen:
        model(x)
    return [name for name in seen.names if name.startswith("estoc") or name.endswith(("mm", "convolution"))]


def small_model():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(inplace=True), nn.Flatten(), Scaled(64, 8)]
    model = nn.Sequential(*layers, nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8, bias=False))
    model[6].weight = model[4].weight
    return model.double()


ON_ESTOC = ["estoc::conv2d", "estoc::linear", "estoc::linear", "estoc::linear"]
IMAGES = torch.linspace(-2, 2, 96, dtype=torch.float64).sin().reshape(2, 3, 4, 4)


def outcome(model, x):
    x = x.clone().requires_grad_()
    return result_and_gradients(lambda *_: model(x), [x, *model.parameters()])


def test_only_the_computation_changes():
    model, hooked = small_model(), []
    model[3].register_forward_hook(lambda layer, inputs, result: hooked.append(layer))
    parameters, keys, expected = list(model.parameters()), list(model.state_dict()), outcome(model, IMAGES)
    assert estoc.torch.convert(model) is model
    assert_same(outcome(model, IMAGES), expected)
    assert hooked == [model[3]] * 2
    assert products_of(model, IMAGES) == ON_ESTOC
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    assert model[6].weight is model[4].weight
    assert list(model.state_dict()) == keys
    assert all(map(isinstance, (model[0], model[3], model[4]), (nn.Conv2d, Scaled, nn.Linear)))
    assert estoc.torch.left_alone(model) == {}
    small_model().load_state_dict(model.state_dict())


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_copies_are_converted_and_have_weights_of_their_own(duplicate):
    model = estoc.torch.convert(small_model(), math="tf32")
    twin, expected = duplicate(model), outcome(model, IMAGES)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    assert_equal(outcome(twin, IMAGES), expected)
    assert products_of(twin, IMAGES) == ON_ESTOC
    assert isinstance(twin[3], Scaled)
    assert repr(twin).count("on estoc with math=tf32") == 4


def test_converting_again_sets_the_math():
    model = estoc.torch.convert(estoc.torch.convert(small_model(), math="tf32"))
    assert repr(model).count("on estoc)") == 4


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_model_made_on_meta_and_moved_later(device):
    with torch.device("meta"):
        model = estoc.torch.convert(small_model(), math="exact")
    assert model(IMAGES.to("meta")).shape == (2, 8)
    model.load_state_dict(small_model().state_dict(), assign=True)
    model.to(device, torch.float32, memory_format=torch.channels_last)
    assert_same([model(IMAGES.to(device, torch.float32))], [small_model()(IMAGES)])


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("padding_mode", ["zeros", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("padding", [(1, 2), "same", "valid"])
def test_paddings(batch, padding_mode, padding):
    layer = nn.Conv2d(4, 6, (2, 3), padding=padding, dilation=(1, 2), groups=2, padding_mode=padding_mode).double()
    x = torch.randn(*batch, 4, 6, 7, dtype=torch.float64)
    expected = outcome(layer, x)
    assert_same(outcome(estoc.torch.convert(layer), x), expected)


@pytest.mark.parametrize("converts_first", [False, True])
def test_parametrizations(converts_first):
    plain = nn.utils.parametrizations.spectral_norm(Scaled(5, 4))
    layer = copy.deepcopy(plain)
    if converts_first:
        layer = nn.utils.parametrizations.spectral_norm(estoc.torch.convert(Scaled(5, 4)))
        layer.load_state_dict(plain.state_dict())
    estoc.torch.convert(layer)
    assert_equal(layer.state_dict().values(), plain.state_dict().values())
    x = torch.randn(3, 5)
    assert_same(outcome(layer, x), outcome(plain, x))
    assert "estoc::linear" in products_of(layer, x)
    assert "estoc::linear" not in products_of(plain, x)
    parametrize.remove_parametrizations(layer, "weight")
    assert products_of(layer, x) == ["estoc::linear"]
    assert plain.weight.shape == (4, 5)


def with_weight(weight):
    layer = nn.Linear(2, 2)
    layer.weight = nn.Parameter(weight, requires_grad=False)
    return layer


def test_layers_that_it_cannot_take_are_left_alone_and_reported():
    patched = nn.Linear(2, 2)
    patched.forward = torch.neg
    refused = {
        "doubled": (Doubled(2, 2), "Doubled has a forward of its own"),
        "standardized": (Standardized(1, 1, 1), "Standardized has a _conv_forward of its own"),
        "patched": (patched, "its forward has been replaced"),
        "lazy": (nn.LazyLinear(2), "it is lazy"),
        "complex": (nn.Linear(2, 2, dtype=torch.complex64), "torch.complex64"),
        "integer": (with_weight(torch.eye(2, dtype=torch.int8)), "torch.int8"),
        "sparse": (with_weight(torch.eye(2).to_sparse()), "torch.sparse_coo"),
        "subclass": (with_weight(torch.eye(2).as_subclass(Marked)), "the class Marked"),
    }
    model = nn.ModuleDict({name: layer for name, (layer, _) in refused.items()})
    model.update({"attention": nn.MultiheadAttention(2, 1), "plain": nn.Linear(2, 2)})
    refused["attention.out_proj"] = model["attention"].out_proj, "never calls it"
    classes = [type(layer) for layer, _ in refused.values()]

    with pytest.warns(estoc.torch.ConversionWarning) as caught:
        estoc.torch.convert(model)
    reasons = estoc.torch.left_alone(model)
    assert list(reasons) == list(refused)
    assert len(caught) == 1
    for name, (_, reason) in refused.items():
        assert reason in reasons[name]
        assert f"{name}: {reasons[name]}" in str(caught[0].message)
    assert [type(layer) for layer, _ in refused.values()] == classes
    assert type(model["plain"]) is estoc.torch.Linear

    model["lazy"](torch.ones(3))
    assert type(estoc.torch.convert(model["lazy"])) is estoc.torch.Linear


def test_other_products_and_convolutions_are_named():
    def holding(**shapes):
        return nn.ParameterDict({name: torch.ones(shape) for name, shape in shapes.items()})

    named = [nn.GRUCell(2, 2), nn.LSTM(2, 2), nn.Bilinear(2, 2, 2)]
    named += [holding(weight=(4, 6)), holding(gate_up_proj=(2, 4, 6))]
    others = [nn.Embedding(4, 4), nn.LayerNorm((2, 2)), holding(pos_embed=(5, 4), gamma=(4, 1, 1), cls=(1, 1, 4))]
    with pytest.warns(estoc.torch.ConversionWarning, match="(?s)enable.*2: Bilinear is neither"):
        model = estoc.torch.convert(nn.Sequential(*named, *others))
    assert list(estoc.torch.left_alone(model)) == [str(index) for index in range(len(named))]


def test_restore():
    model = nn.Sequential(Scaled(3, 4), nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)), nn.Conv2d(1, 1, 1))
    x = torch.randn(1, 2, 3)
    before, text, keys = model(x), repr(model), [set(vars(layer)) for layer in model]
    assert estoc.torch.restore(estoc.torch.convert(model, math="tf32")) is model
    assert torch.equal(model(x), before)
    assert (repr(model), [set(vars(layer)) for layer in model]) == (text, keys)
    parametrize.remove_parametrizations(model[1], "weight")
    assert [type(layer) for layer in estoc.torch.restore(model)] == [Scaled, nn.Linear, nn.Conv2d]
    own = type("Own", (estoc.torch.Linear,), {})
    assert type(estoc.torch.restore(own(2, 2))) is own


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=in_ci), CUDA])
def test_inductor_keeps_the_images_channels_last(device, monkeypatch):
    operands, calls = [], estoc.torch._convolutions.CALLS

    def convolve(a, b, geometry, result, *epilogue):
        operands.extend((a, b, result))
        return calls.convolve(a, b, geometry, result, *epilogue)

    recorder = SimpleNamespace(fast_convolution=lambda *_: None, convolve=convolve)
    monkeypatch.setattr(estoc.torch._convolutions, "CALLS", recorder)
    torch.compiler.reset()
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Tanh()).to(device, torch.float64)
    x = torch.randn(2, 3, 9, 9, dtype=torch.float64, device=device)
    expected = outcome(model, x)
    actual = outcome(torch.compile(estoc.torch.convert(model), fullgraph=True), x)
    assert_same(actual, expected)
    assert actual[0].is_contiguous()
    assert len(operands) == 18
    assert all(operand.is_contiguous(memory_format=torch.channels_last) for operand in operands)


@pytest.mark.thorough
def test_inductor_calls_the_operators_without_the_dispatcher():
    from torch._inductor.utils import run_and_get_code

    torch.compiler.reset()
    model, expected = estoc.torch.convert(small_model()), outcome(small_model(), IMAGES)
    actual, sources = run_and_get_code(outcome, torch.compile(model, fullgraph=True), IMAGES)
    assert_same(actual, expected)
    for call in ("conv2d", "linear", "matmul", "_conv_wgrad"):
        assert f"torch.ops.estoc.{call}.default.compute(" in "".join(sources)


@pytest.mark.thorough
def test_inductors_cpp_wrapper():
    torch.compiler.reset()
    compiled = torch.compile(estoc.torch.convert(small_model()), fullgraph=True, options={"cpp_wrapper": True})
    with torch.no_grad():
        assert_same([compiled(IMAGES)], [small_model()(IMAGES)])


def test_refused_call_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 2), Doubled(2, 2))
    with pytest.raises(estoc.ArgumentError, match="math is 'fast'"):
        estoc.torch.convert(model, math="fast")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(estoc.torch.ConversionWarning):
            estoc.torch.convert(model)
    assert type(model[0]) is nn.Linear
    with pytest.raises(estoc.DTypeError, match="model is a OrderedDict"):
        estoc.torch.convert(model.state_dict())


def test_compile_export_and_fx():
    torch.compiler.reset()
    model, expected = estoc.torch.convert(small_model()), outcome(small_model(), IMAGES)
    assert_same(outcome(torch.compile(model, backend="aot_eager", fullgraph=True), IMAGES), expected)
    for traced in (torch.export.export(model, (-IMAGES,)).module(), torch.fx.symbolic_trace(model)):
        assert_same([traced(IMAGES)], expected[:1])
        assert products_of(traced, IMAGES) == ON_ESTOC


@pytest.mark.parametrize("device", [CUDA])
def test_compiled_into_cuda_graphs(device):
    torch.compiler.reset()
    compiled = torch.compile(estoc.torch.convert(small_model()).to(device), mode="reduce-overhead", fullgraph=True)
    for scale in range(1, 5):  # it warms up, records, and then replays
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(outcome(compiled, scale * IMAGES.to(device)), outcome(small_model(), scale * IMAGES))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]

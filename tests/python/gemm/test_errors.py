"""Bad input gets an error that names its cause, and nothing is written."""

import ml_dtypes
import numpy as np
import pytest

import estoc
from estoc import ArgumentError, Config, DTypeError
from estoc._calls.frameworks.meta_arrays import MetaArray
from estoc._core import DType
from support import E4M3, F16, F32, F64, HAS_GPU, S8, S32, output_of


def ones(*shape, dtype=F16):
    return np.ones(shape, dtype)


def both(dtype):
    return {"a": ones(8, 8, dtype=dtype), "b": ones(8, 8, dtype=dtype)}


HOPPER, AMPERE = {"device": "emulator:sm90"}, {"device": "emulator:sm80"}
CALLS = [
    ({"b": ones(9, 8)}, ArgumentError, r"a \(8, 8\) has 8 columns but b \(9, 8\) has 9 rows"),
    ({"a": ones()}, ArgumentError, "a is a scalar"),
    ({"a": ones(2, 8, 8), "b": ones(3, 8, 8)}, ArgumentError, "batch dimensions .* do not broadcast"),
    ({"a": ones(2, 8, 8)}, ArgumentError, r"out has shape \(8, 8\) but must have the result's, \(2, 8, 8\)"),
    ({"a": ones(*[1] * 17, 8)}, ArgumentError, "a has 18 dimensions"),
    ({"c": ones(7)}, ArgumentError, r"c \(7,\) does not broadcast against the result \(8, 8\)"),
    ({"beta": 2}, ArgumentError, "beta is 2 but there is no c"),
    ({"b": ones(8, 8, dtype=F32)}, DTypeError, "a is f16 but b is f32"),
    ({"b": ones(8, 8, dtype=np.int64)}, DTypeError, "b is int64"),
    ({"c": ones(8, dtype=F64)}, DTypeError, "c is f64"),
    ({"a": ones(8, 8, dtype=F64), "b": ones(8, 8, dtype=F64)}, DTypeError, "out is f16, but f64 inputs give"),
    (both(S32), DTypeError, "a is s32, but must be f16, bf16, f32, f64, s8 or u8"),
    ({**both(S32), **HOPPER}, DTypeError, "a is s32"),
    (both(ml_dtypes.float8_e4m3fnuz), DTypeError, "a is float8_e4m3fnuz"),
    ({"a": ones(8, 8, dtype=E4M3), "b": ones(8, 8, dtype=F32)}, DTypeError, "a is e4m3 but b is f32"),
    ({"math": "fp8_fast"}, ArgumentError, "math is fp8_fast, which is for FP8 inputs"),
    ({"bias": ones(7)}, ArgumentError, r"bias has shape \(7,\)"),
    ({"bias": 1.0}, DTypeError, "bias is a float"),
    ({"activation": "swish"}, ArgumentError, "activation is 'swish', but must be one of identity, relu"),
    ({"activation": abs}, ArgumentError, "as matmul's epilogue"),
    ({"activation": ("relu", 2)}, ArgumentError, "only leaky_relu takes an argument"),
    ({"activation": ("leaky_relu", "2")}, DTypeError, "slope is a str"),
    ({"activation": "swiglu"}, ArgumentError, r"must have the result's, \(8, 4\)"),
    ({"activation": "swiglu", "b": ones(8, 17)}, ArgumentError, "swiglu needs an even number of columns"),
    ({"scale_a": ones(8, 1, dtype=np.int8)}, DTypeError, "scale_a is s8, but scales must be f32, f16, bf16 or e8m0"),
    ({"scale_a": ones(1, dtype=np.int64)}, DTypeError, "scale_a is int64, but must be f32"),
    ({"scale_a": ones(8, dtype=F32)}, ArgumentError, r"scale_a has shape \(8,\), but must .* \(8, 1\)"),
    ({"scale_b": ones(8, 1, dtype=F32)}, ArgumentError, r"scale_b has shape \(8, 1\)"),
    ({"scale_d": ones(1, 8, dtype=F32)}, ArgumentError, r"scale_d has shape \(1, 8\)"),
    (
        {"a": ones(8, 256), "b": ones(256, 8), "scale_a": ones(8, 2, dtype=F32)},
        ArgumentError,
        "block scales need FP8",
    ),
    ({"epilogue": abs, "activation": "relu"}, ArgumentError, "both activation and epilogue"),
    ({"epilogue": "relu"}, DTypeError, "epilogue is a str"),
    ({"inputs": {"y": 1}}, ArgumentError, "there is no epilogue"),
    ({"epilogue": lambda x, y: x + y, "inputs": [1]}, DTypeError, "inputs must be a dict"),
    ({"epilogue": lambda x, y: x + y, "inputs": {"y": "1"}}, DTypeError, r"inputs\['y'\] is a str"),
    ({"epilogue": lambda x, y: x + y, "inputs": {"y": ones(7)}}, ArgumentError, r"inputs\['y'\] \(7,\) does not"),
    ({"a": ones(8, 8, dtype=S8), "b": ones(8, 8, dtype=E4M3)}, DTypeError, "a is s8 but b is e4m3"),
    ({"c": ones(8, dtype=S32)}, DTypeError, "c is s32, but f16 inputs accumulate in f32"),
    ({**both(S8), "c": ones(8, dtype=F64)}, DTypeError, "c is f64, but s8 inputs accumulate in s32"),
    ({"out": None, "out_dtype": "s8"}, DTypeError, "out is s8, but f16 inputs give"),
    ({**both(S8), "out": None, "out_dtype": "f64"}, DTypeError, "out is f64, but s8 inputs give s32"),
    ({"math": "tf32"}, ArgumentError, "math is tf32, which is for f32 inputs, but a is f16"),
    ({**both(S8), "math": "tf32x3", **AMPERE}, ArgumentError, "math is tf32x3, which is for f32 inputs, but a is s8"),
    ({**both(F32), "math": "fast"}, ArgumentError, "math is 'fast', but must be 'tf32' or 'tf32x3'"),
    ({**both(F32), "math": ["tf32"]}, ArgumentError, r"math is \['tf32'\]"),
    ({"a": [[1.0]]}, DTypeError, "a is a list"),
    ({"a": np.ma.masked_equal(ones(8, 8), 1)}, ArgumentError, "a has masked elements"),
    ({"alpha": "2"}, DTypeError, "alpha is a str"),
    ({"out_dtype": "f32"}, DTypeError, "out is f16 but out_dtype is f32"),
    ({"out_dtype": np.int16}, DTypeError, "out_dtype is int16"),
    ({"device": "gpu"}, ArgumentError, "device is 'gpu' but must be cpu, cuda"),
    ({"stream": "default"}, DTypeError, "stream is a str"),
    ({"config": {"tile": (64, 64)}}, DTypeError, "config is a dict"),
    ({"config": Config(tile=(1000, 64))}, ArgumentError, "tile 1000x64x.* is impossible"),
    ({"config": Config(tile=(100, 64)), **HOPPER}, ArgumentError, "tile 100x64x64.* multiple of 64 and the other of 8"),
    ({"config": Config(tile=(512, 64)), **HOPPER}, ArgumentError, "between 8 and 256"),
    ({"config": Config(tile=(64, 64, 32)), **HOPPER}, ArgumentError, "tile K must be 64"),
    (
        {"config": Config(tile=(128, 208)), **HOPPER},
        ArgumentError,
        "a row-major B needs a tile N that is a multiple of 64",
    ),
    ({"config": Config(tile=(128, 256), stages=5), **HOPPER}, ArgumentError, "more shared memory"),
    ({"config": Config(tile=(128, 256), schedule="pingpong"), **HOPPER}, ArgumentError, "registers"),
    ({"config": Config(cluster=(3, 1)), **HOPPER}, ArgumentError, "1, 2 or 4"),
    ({"config": Config(stages=1), **HOPPER}, ArgumentError, "between 2 and 30"),
    ({"config": Config(split_k=5000), **HOPPER}, ArgumentError, "split_k 5000"),
    ({"config": Config(schedule="pingpong"), **AMPERE}, ArgumentError, "needs sm_90"),
    ({"config": Config(cluster=(2, 1)), **AMPERE}, ArgumentError, "no clusters"),
]


@pytest.mark.parametrize(("changes", "kind", "message"), CALLS, ids=[message for _, _, message in CALLS])
def test_refused_call(changes, kind, message):
    out = np.full((8, 8), 5, F16)
    with pytest.raises(kind, match=message) as raised:
        estoc.matmul(**{"a": ones(8, 8), "b": ones(8, 8), "out": out} | changes)
    assert isinstance(raised.value, estoc.Error)
    assert isinstance(raised.value, ValueError if kind is ArgumentError else TypeError)
    assert (out == 5).all()


@pytest.mark.parametrize("name", ["tf32", "s4", "b1"])
def test_types_that_only_a_cpp_tensor_can_have(name):
    odd, plain, result = (MetaArray((8, 8), DType[kind]) for kind in (name, "s8", "s32"))
    for role, (a, b, c, out) in [
        ("a", (odd, odd, None, result)),
        ("c", (plain, plain, odd, result)),
        ("out", (plain, plain, None, odd)),
    ]:
        with pytest.raises(DTypeError, match=f"{role} is {name}, but"):
            estoc.explain(a, b, c=c, out=out, device="cpu")


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90"])
def test_out_that_cannot_be_written(device):
    x, y = ones(9, 8), ones(8, 8)
    frozen = ones(8, 8)
    frozen.flags.writeable = False
    for arguments, message in [
        ({"a": x[:8], "b": x[:8].T, "out": x[:8]}, "out overlaps a"),
        ({"a": y, "b": x[1:], "out": x[:8]}, "out overlaps b"),
        ({"a": y, "b": y, "c": x[1:], "out": x[:8]}, "out overlaps c"),
        ({"a": y, "b": y, "c": x[0], "out": x[:8]}, "out overlaps c"),
        ({"a": y, "b": y, "bias": x[0], "out": x[:8]}, "out overlaps bias"),
        ({"a": y, "b": y, "out": np.lib.stride_tricks.as_strided(x, (8, 8), (8, 2))}, "elements overlap"),
        ({"a": y, "b": y, "out": frozen}, "out is read-only"),
        ({"a": y, "b": y, "out": x[:8].view(">f2")}, "out is byte-swapped"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            estoc.matmul(**arguments, device=device)
    assert (x == 1).all()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tile": 128}, "config.tile is 128"),
        ({"tile": (128, 0)}, "a side of config.tile is 0"),
        ({"cluster": (2, 1, 2)}, "third side"),
        ({"stages": 2.5}, "config.stages is 2.5"),
        ({"schedule": "fast"}, "config.schedule is 'fast'"),
        ({"reduction": "atomic"}, "config.reduction is 'atomic'"),
        ({"cores": "all"}, "config.cores is 'all'"),
        ({"warps": (4,)}, r"config.warps is \(4,\)"),
        ({"instruction": (16, 8)}, r"config.instruction is \(16, 8\), but must be \(M, N, K\)"),
        ({"swizzle": 0}, "config.swizzle is 0"),
        ({"alignment": -1}, "config.alignment is -1"),
    ],
)
def test_malformed_config(fields, message):
    with pytest.raises(estoc.Error, match=message):
        Config(**fields)


@pytest.mark.parametrize(
    ("name", "device"),
    [("ESTOC_DEVICE", None), ("ESTOC_ARCH", "emulator:sm90"), ("ESTOC_CPU_ISA", "cpu"), ("ESTOC_NUM_THREADS", "cpu")],
)
def test_bad_environment(name, device, monkeypatch):
    monkeypatch.setenv(name, "nonsense")
    with pytest.raises(ArgumentError, match=f"{name} is 'nonsense'"):
        estoc.matmul(ones(200, 200), ones(200, 200), device=device)


def test_missing_gpu_is_an_error_and_never_the_cpu():
    with pytest.raises(estoc.DeviceError, match="no cuda:99" if HAS_GPU else "emulator:sm90"):
        estoc.matmul(ones(8, 8), ones(8, 8), device="cuda:99")


def failure_of(statement, **environment):
    code = f"""
import estoc, numpy as np
a = np.ones((8, 8), np.float16)
try:
    {statement}
except estoc.Error as error:
    print(repr(error))
"""
    return output_of(code, **environment)


def test_missing_nvrtc():
    message = failure_of("estoc._core.nvrtc_version()", ESTOC_NVRTC="/nowhere/libnvrtc.so")
    assert "CompileError" in message
    assert "/nowhere/libnvrtc.so" in message
    assert "pip install" in message


@pytest.mark.parametrize("variable", ["PATH", "ESTOC_CXX"])
def test_missing_host_compiler(variable, tmp_path):
    message = failure_of("estoc.matmul(a, a, device='emulator:sm90')", **{variable: str(tmp_path)})
    assert "CompileError" in message
    assert "needs a host C++20 compiler" in message

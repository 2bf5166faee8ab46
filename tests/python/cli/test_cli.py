import csv

import numpy as np
import pytest

import estoc
from estoc._cli import main
from estoc._cli.benchmark import calls
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.host_harness import HostHarness
from estoc._cli.benchmark.operands import host_operands, initial_result
from estoc._cli.workloads.case_types import RESULTS, default_result
from estoc._cli.workloads.cases import EPILOGUES, Case
from estoc._cli.workloads.tables import read_table
from support import CUDA, HAS_GPU, ROOT, needs_hopper

SHAPE = ["--m", "40", "--n", "24", "--k", "72"]


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_info(capsys):
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert all(label in output for label in (estoc.__version__, "NVRTC", "cache", "emulator"))
    assert ("cuda:0" if HAS_GPU else "Missing for a GPU run: GPU") in output


def test_table_beside_numpy(tmp_path, capsys):
    table, result = tmp_path / "table.csv", tmp_path / "result.csv"
    table.write_text("name,m,n,k,input,layout\n[first],40,24,72,f32,cr\n\nsecond,8,8,8,s4,rc\n")
    assert main(["bench", str(table), "--device", "cpu", "--csv", str(result)]) == 0
    output = capsys.readouterr().out
    assert all(words in output for words in ("[first]", "TFLOP/s", "GB/s", "roofline", "NumPy", "Skipped 1: no s4"))
    (row,) = rows_of(result)
    assert float(row["ratio"]) == pytest.approx(float(row["peer_us"]) / float(row["us"]), rel=1e-3)
    assert float(row["tflops"]) == pytest.approx(2 * 40 * 24 * 72 / float(row["us"]) / 1e6, rel=1e-3)
    assert read_table(result) == read_table(table)[:1]


def test_plot(tmp_path):
    pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    assert main(["bench", *SHAPE, "--device", "cpu", "--plot", str(tmp_path / "plot.svg")]) == 0
    assert "40x24x72" in (tmp_path / "plot.svg").read_text()


def test_many_cases_are_plotted_by_suite(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    monkeypatch.setattr("estoc._cli.benchmark.plots.MOST_BARS", 0)
    assert main(["bench", *SHAPE, "--device", "cpu", "--plot", str(tmp_path / "plot.svg")]) == 0
    assert "geometric mean" in (tmp_path / "plot.svg").read_text()


def test_wrong_result_is_reported_and_not_timed(monkeypatch, capsys):
    matmul = estoc.matmul
    monkeypatch.setattr(estoc, "matmul", lambda a, b, **options: matmul(a[:, 1:], b[1:], **options))
    assert main(["bench", *SHAPE, "--device", "cpu"]) == 1
    assert "WRONG" in capsys.readouterr().out


def case_of(kind, **fields):
    return Case(**{"m": 40, "n": 24, "k": 72, "input": kind, "output": default_result(kind), **fields})


FUSED = [
    *(
        case_of("e4m3" if "scale" in name else "bf16", m=48, n=48 if name == "gram" else 256, k=512, epilogue=name)
        for name in EPILOGUES[1:]
    ),
    case_of("bf16", groups=5),
    case_of("e4m3", n=136, k=200, groups=3, epilogue="scale_block"),
    case_of("e5m2", groups=3, epilogue="scale_rowwise"),
]


def name_of(case):
    return f"{case.input}-{case.output}-{case.epilogue}-{case.groups}"


@pytest.mark.parametrize(
    "case", [*(case_of(kind, output=output) for kind in RESULTS for output in RESULTS[kind]), *FUSED], ids=name_of
)
def test_check_passes_a_right_result_and_no_other(case):
    operands = host_operands(case)
    reference, d = Reference(case, operands), operands["out"]
    d[...] = initial_result(case, operands)
    assert not reference.agrees(d)
    calls.multiply(case, operands)
    assert reference.agrees(d)
    largest = np.unravel_index(np.argmax(abs(d.astype(np.complex128))), d.shape)
    d[largest] = d[largest] ^ 1 if d.dtype.kind in "iu" else -d[largest]
    assert not reference.agrees(d)


@pytest.mark.parametrize("k", [8, 4096])
@pytest.mark.parametrize("half", [0, 0x1000], ids=["truncated", "rounded"])
@pytest.mark.parametrize("kind", ["f32", "tf32x3", "tf32"])
def test_check_tells_tf32_from_f32(kind, half, k):
    case = case_of(kind, m=64, n=64, k=k)
    operands = host_operands(case)
    a, b = operands["a"], operands["b"]
    short_a, short_b = (((x.view(np.uint32) + half) >> 13 << 13).view(np.float32) for x in (a, b))
    assert Reference(case, operands).agrees(short_a @ short_b) == (kind == "tf32")


@pytest.mark.parametrize("kind", ["tf32", "tf32x3", "f32", "f64", "s8"])
def test_peer_of_each_type(torch, kind):
    from estoc._cli.benchmark import torch_harness, torch_peers

    case = case_of(kind)
    with torch_peers.peer_settings(case, "cublaslt"):
        assert torch.backends.cuda.matmul.allow_tf32 == (kind == "tf32")
    assert not torch.backends.cuda.matmul.allow_tf32
    (form,) = torch_peers.peer_forms(case).values()
    operands = torch_harness.torch_operands(case, "cpu")
    assert Reference(case, operands).agrees(torch_harness.fresh_result(case, form, operands))


@pytest.mark.parametrize(
    "case", [case for case in FUSED if case.epilogue.startswith(("bias", "scale_tensor", "none"))], ids=name_of
)
def test_fused_peers_compute_the_same_function(torch, case):
    from estoc._cli.benchmark import torch_harness, torch_peers

    operands = torch_harness.torch_operands(case, "cpu")
    reference, forms = Reference(case, operands), torch_peers.peer_forms(case)
    assert forms
    assert not reference.resembles(torch.ones_like(operands["out"]))
    for name, form in forms.items():
        assert reference.resembles(torch_harness.fresh_result(case, form, operands)), name


def test_a_traced_epilogue_is_timed_against_the_built_in_one():
    assert list(HostHarness("cpu").timers(case_of("bf16", epilogue="traced_bias_relu"))) == ["estoc", calls.BUILT_IN]


def test_roofline_counts_only_groups_with_rows():
    assert case_of("bf16", m=1, groups=64).bytes == case_of("bf16", m=1).bytes


def test_result_type_follows_the_input(tmp_path):
    assert (
        main(
            [
                "bench",
                *SHAPE,
                "--input",
                "u8",
                "--groups",
                "3",
                "--device",
                "cpu",
                "--csv",
                str(tmp_path / "result.csv"),
            ]
        )
        == 0
    )
    assert [row["output"] for row in rows_of(tmp_path / "result.csv")] == ["s32"]


@pytest.mark.parametrize("kind", ["bf16", "tf32", "tf32x3", "f32", "f64", "s8"])
@pytest.mark.parametrize("device", [CUDA])
def test_on_the_gpu(device, with_torch, kind, tmp_path):
    size = (
        ["--k", "1008"] if kind == "s8" else ["--k", "1001", "--batch", "2"]
    )  # the s8 peer needs an aligned K and no batch
    assert (
        main(
            [
                "bench",
                "--m",
                "304",
                "--n",
                "200",
                *size,
                "--input",
                kind,
                "--device",
                device,
                "--csv",
                str(tmp_path / "result.csv"),
            ]
        )
        == 0
    )
    (row,) = rows_of(tmp_path / "result.csv")
    assert row["correct"] == "True"
    assert float(row["us"]) > 0
    assert bool(row["ratio"]) == with_torch


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=needs_hopper) for case in FUSED[:-2] if not case.unsupported("cuda")], ids=name_of
)
def test_fused_cases_on_the_gpu(torch, case):
    from estoc._cli.benchmark.driver_harness import DriverHarness
    from estoc._cli.benchmark.torch_harness import TorchHarness

    measured = TorchHarness("cuda:0").measure(case)
    assert measured.correct
    assert measured.peer_form or case.epilogue == "scale_block"  # not every version of PyTorch takes those
    assert DriverHarness("cuda:0").measure(case).correct


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("m,n\n1,2\n", [], "exactly one column 'k'"),
        ("m,n,k\n1,2,3\n1,x,3\n", [], "line 3, column 2: n is 'x'"),
        ("m,n,k\n1,2\n", [], "line 2, column 3: there are 2 cells"),
        ("m,n,k,layout\n1,2,3,tn\n", [], "layout is 'tn'"),
        ("m,n,k,groups\n1,2,3,-1\n", [], "groups is '-1'"),
        ("m,n,k,epilogue\n1,3,3,swiglu\n", [], "no swiglu of an odd n"),
        ("m,n,k\n", [], "nothing to run"),
        ("suite,m,n,k\ndense,1,2,3\n", ["--suite", "sparse"], "no suite 'sparse'"),
        ("m,n,k\n1,2,3\n", ["--m", "4"], "but not both"),
        ("m,n,k\n1,2,3\n", ["--csv", "/nowhere/result.csv"], "cannot write /nowhere"),
        ("m,n,k\n1,2,3\n", ["missing.csv"], "cannot read the workload table missing.csv"),
    ],
)
def test_bad_input(table, flags, message, tmp_path, capsys):
    (tmp_path / "table.csv").write_text(table)
    assert main(["bench", str(tmp_path / "table.csv"), *flags, "--device", "cpu"]) == 2
    assert message in capsys.readouterr().err


def test_workload_table_is_readable():
    assert not any(case.unsupported("cuda:0") for case in read_table(ROOT / "bench/workloads/gemm.csv"))
    assert sum(case.suite == "dense" for case in read_table(ROOT / "bench/workloads/gemm.csv")) == 16

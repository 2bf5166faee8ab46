import csv

import numpy as np
import pytest

import estoc
from estoc._bench import checking, command, host_rig
from estoc._bench.cases import RESULTS, Case, default_result, read_table
from estoc._cli import main
from support import HAS_GPU, ROOT, needs_gpu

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
    table.write_text("name,m,n,k,input,layout\n[first],40,24,72,f32,cr\n\nsecond,8,8,8,e4m3,rc\n")
    assert main(["bench", str(table), "--device", "cpu", "--csv", str(result)]) == 0
    output = capsys.readouterr().out
    assert all(words in output for words in ("[first]", "TFLOP/s", "GB/s", "roofline", "NumPy", "Skipped 1: no e4m3"))
    (row,) = rows_of(result)
    assert float(row["ratio"]) == pytest.approx(float(row["peer_us"]) / float(row["us"]), rel=1e-3)
    assert float(row["tflops"]) == pytest.approx(2 * 40 * 24 * 72 / float(row["us"]) / 1e6, rel=1e-3)
    assert read_table(result) == read_table(table)[:1]


def test_plot(tmp_path):
    pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    assert main(["bench", *SHAPE, "--device", "cpu", "--plot", str(tmp_path / "plot.svg")]) == 0
    assert "40x24x72" in (tmp_path / "plot.svg").read_text()


def test_wrong_result_is_reported_and_not_timed(monkeypatch, capsys):
    monkeypatch.setattr(host_rig, "matmul", lambda a, b, **options: estoc.matmul(a[..., 1:], b[:, 1:], **options))
    assert main(["bench", *SHAPE, "--device", "cpu"]) == 1
    assert "WRONG" in capsys.readouterr().out


def case_of(kind, **fields):
    return Case(**{"m": 40, "n": 24, "k": 72, "input": kind, "output": default_result(kind), **fields})


@pytest.mark.parametrize(("kind", "output"), [(kind, output) for kind in RESULTS for output in RESULTS[kind]])
def test_check_passes_a_right_result_and_no_other(kind, output):
    case = case_of(kind, output=output)
    a, b, d = checking.host_operands(case)
    assert not checking.agrees_on_host(case, a, b, d)
    estoc.matmul(a, b, out=d, math=case.math)
    assert checking.agrees_on_host(case, a, b, d)
    d[0, 3, 5] = d[0, 3, 5] ^ 1 if d.dtype.kind in "iu" else 2 * abs(d[0, 3, 5]) + 1
    assert not checking.agrees_on_host(case, a, b, d)


@pytest.mark.parametrize("k", [8, 4096])
@pytest.mark.parametrize("half", [0, 0x1000], ids=["truncated", "rounded"])
@pytest.mark.parametrize("kind", ["f32", "tf32x3", "tf32"])
def test_check_tells_tf32_from_f32(kind, half, k):
    case = case_of(kind, m=64, n=64, k=k)
    a, b, _ = checking.host_operands(case)
    short_a, short_b = (((x.view(np.uint32) + half) >> 13 << 13).view(np.float32) for x in (a, b))
    assert checking.agrees_on_host(case, a, b, short_a @ short_b) == (kind == "tf32")


@pytest.mark.parametrize("kind", ["tf32", "tf32x3", "f32", "f64", "s8"])
def test_peer_of_each_type(torch, kind):
    from estoc._bench import torch_rig

    case = case_of(kind)
    with torch_rig.peer_settings(case, "cublaslt"):
        assert torch.backends.cuda.matmul.allow_tf32 == (kind == "tf32")
    assert not torch.backends.cuda.matmul.allow_tf32
    assert torch_rig.TorchRig.is_right(case, torch_rig.peer_product(case), torch_rig.torch_operands(case, "cpu"))


def test_result_type_follows_the_input(tmp_path):
    assert main(["bench", *SHAPE, "--input", "u8", "--device", "cpu", "--csv", str(tmp_path / "result.csv")]) == 0
    assert [row["output"] for row in rows_of(tmp_path / "result.csv")] == ["s32"]


@pytest.mark.parametrize("kind", ["bf16", "tf32", "tf32x3", "f32", "f64", "s8"])
@pytest.mark.parametrize("with_torch", [pytest.param(choice, marks=needs_gpu) for choice in (True, False)])
def test_on_the_gpu(with_torch, kind, tmp_path, monkeypatch, request):
    if with_torch:
        request.getfixturevalue("torch")
    else:
        monkeypatch.setattr(command, "_has_torch_for_cuda", lambda: False)
    size = ["--k", "1008"] if kind == "s8" else ["--k", "1001", "--batch", "2"]  # the peer of s8 takes no other
    assert (
        main(["bench", "--m", "304", "--n", "200", *size, "--input", kind, "--csv", str(tmp_path / "result.csv")]) == 0
    )
    (row,) = rows_of(tmp_path / "result.csv")
    assert row["correct"] == "True"
    assert float(row["us"]) > 0
    assert bool(row["ratio"]) == with_torch


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        ("m,n\n1,2\n", [], "exactly one column 'k'"),
        ("m,n,k\n1,2,3\n1,x,3\n", [], "line 3: n is 'x'"),
        ("m,n,k\n1,2\n", [], "line 2: there are 2 cells"),
        ("m,n,k,layout\n1,2,3,tn\n", [], "layout is 'tn'"),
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
    assert sum(case.suite == "dense" for case in read_table(ROOT / "bench/workloads/gemm.csv")) == 16

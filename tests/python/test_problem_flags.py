"""Problems given by flags, cutlass_profiler's among them."""

import argparse
import itertools

import pytest

from estoc._bench import rig, selection
from estoc._bench.cases import Case, ConvCase
from estoc._bench.host_rig import HostRig
from estoc._bench.tables import read_table
from estoc._cli import main

GEMM = "--m=8 --n=16 --k=24"
CONV = "--n=2 --h=9 --w=8 --c=4 --k=6 --r=3 --s=5"


def chosen(line):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    selection.add_arguments(parser)
    return selection.chosen_cases(parser.parse_args(line.split()), "cpu")


def test_lists_and_ranges_are_combined():
    cases, _ = chosen("--operation=Gemm --m=1024:2048:512 --problem-size::n=3:4 --k 8,16:40:16,8 --batch_count=2")
    sizes = itertools.product([1024, 1536, 2048], [3, 4], [8, 16, 32])
    assert cases == [Case(m=m, n=n, k=k, batch=2) for m, n, k in sizes]


@pytest.mark.parametrize(
    ("flags", "layout", "kind", "result"),
    [
        ("--A=f16:row", "rc", "f16", "f16"),
        ("--A=f16:column --B=*:row", "cr", "f16", "f16"),
        ("--A=f16:t --B=f16:t --C=f32:n", "rrc", "f16", "f32"),
        ("--A=fe4m3:row --B=e4m3:col --C=void --D=f16:row", "rc", "e4m3", "f16"),
        ("--A=s8 --C=s32:column --D=s8:row", "rc", "s8", "s8"),
        ("--A=f32 --op_class=tensorop", "rc", "tf32", "f32"),
        ("--A=f32 --op_class=simt --alpha=1 --beta=0 --accum=f32 --gemm_kind=universal", "rc", "f32", "f32"),
        ("--dtype half --output float --layout CC", "cc", "f16", "f32"),
    ],
)
def test_types_and_layouts(flags, layout, kind, result, capsys):
    assert chosen(f"{GEMM} {flags}") == ([Case(m=8, n=16, k=24, layout=layout, input=kind, output=result)], [])
    assert capsys.readouterr().err == ""


def test_lists_of_types_keep_the_pairs_that_agree():
    cases, skipped = chosen(f"{GEMM} --A=f16,bf16 --B=f16,bf16")
    assert [case.input for case in cases] == ["f16", "bf16"]
    assert "no benchmark of --A=f16 with --B=bf16" in skipped[0]


def test_convolution(capsys):
    sizes = {"n": 2, "h": 9, "w": 8, "c": 4, "k": 6, "r": 3, "s": 5}
    flags = "--pad_h=0 --pad_w=2 --stride_h=2 --dilation_h=3 --g=2 --p=2 --q=8 --Filter=bf16:nhwc --Output=f32"
    assert chosen(f"--operation=Conv2d --conv_kind=wgrad {CONV} {flags}")[0] == [
        ConvCase(
            **sizes, pad=(0, 2), stride=(2, 1), dilation=(3, 1), groups=2, input="bf16", output="f32", pass_="wgrad"
        )
    ]
    assert capsys.readouterr().err == ""
    assert [(case.pass_, case.pad) for case in chosen(CONV)[0]] == [(x, (1, 2)) for x in ("fprop", "dgrad", "wgrad")]
    assert "the padding is half the filter" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        f"{GEMM} --A=f16:column --B=f16:row --C=f32:column --batch_count=1,3",
        f"{GEMM} --layout rcc --epilogue bias_residual,swiglu",
        f"{CONV} --pad_h=0 --stride_w=2 --dilation_h=2 --Activation=f16:nhwc --Output=f32:nhwc",
    ],
)
def test_they_run_and_are_saved(flags, tmp_path, monkeypatch):
    monkeypatch.setattr(rig, "race", lambda timers: dict.fromkeys(timers, 1.0))
    monkeypatch.setattr(HostRig, "floor_us", lambda rig, case: None)
    assert main(["bench", *flags.split(), "--device", "cpu", f"--output={tmp_path / 'report.csv'}"]) == 0
    assert read_table(tmp_path / "report.csv") == chosen(flags)[0]


def test_flags_of_the_kernel_and_the_method_are_noted(capsys):
    flags = "--A=f16 --kernels=s1688* --cta_m 256 --stages=3 --profiling-iterations=1 --accum=f16 --op_class=simt"
    assert len(chosen(f"{GEMM} {flags}")[0]) == 1
    notes = capsys.readouterr().err
    assert all(flag in notes for flag in flags.replace(" 256", "=256").split()[1:])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--m=1:2000000000 --n=1:2000000000 --k=1", "make 4000000000000000000 problems, but the most is 100000"),
        ("--m=4,096 --n=1 --k=1", "--m is '4,096', but commas separate"),
        ("--m=4.096 --n=1 --k=1", "may be a fraction or thousands"),
        ("--m=8:4 --n=1 --k=1", "must rise"),
        ("--m=4:8:0 --n=1 --k=1", "--m is '0'"),
        ("--m=4, --n=1 --k=1", "--m is ''"),
        ("--m=4 --n=1", "--k is missing"),
        (f"{GEMM} --operation=conv3d", "--operation is 'conv3d', but must be one of gemm, conv2d"),
        (f"{GEMM} --pad_h=1", "--pad_h is not a flag of a product"),
        (f"{CONV} --A=f16", "--A is not a flag of a convolution"),
        (f"{GEMM} --A=f16:nk32", "the layout must be one of row"),
        (f"{GEMM} --A=f16 --B=s8", "no benchmark of --A=f16 with --B=s8"),
        (f"{GEMM} --A=cf32", "no cf32 kernels"),
        (f"{GEMM} --A=f16:row --layout=cc", "either with --layout"),
        (f"{GEMM} --epilogue=softmax", "--epilogue is 'softmax'"),
        (f"{GEMM} --output=report", "--csv FILE"),
        (f"{GEMM} --beta=0,1", "--beta=0,1 cannot be followed"),
        (f"{GEMM} --append=true", "always replaced"),
        (f"{GEMM} --kernels=sgemm", "give their types"),
        ("--device-info", "`estoc info`"),
        (f"{CONV} --conv_mode=conv", "never flipped"),
        (f"{CONV} --Activation=f16:nchw", "must be one of nhwc"),
        (f"{CONV} --p=7", "--p is '7', but the other sizes make it 9"),
    ],
)
@pytest.mark.parametrize("command", ["bench --device cpu", "tune --device emulator:sm90", "compile --arch sm90"])
def test_bad_input(command, flags, message, capsys):
    assert main([*command.split(), *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_bare_device_number_is_a_gpu(monkeypatch):
    monkeypatch.setattr(selection._core, "resolve_device", str)
    assert selection.chosen_device(argparse.Namespace(device="1")) == "cuda:1"

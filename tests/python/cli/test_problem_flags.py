"""Problems given by flags, cutlass_profiler's among them."""

import argparse
import itertools

import pytest

from estoc._cli import main
from estoc._cli.benchmark import harness
from estoc._cli.benchmark.host_harness import HostHarness
from estoc._cli.workloads import selection
from estoc._cli.workloads.cases import Case, ConvCase
from estoc._cli.workloads.tables import read_table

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
        f"{GEMM} --epilogue geglu,geglu_tanh,row_sum,scale_rowwise --groups 2 --top 1,3",
        f"{GEMM} --gemm_kind=batched --batch_count=3 --alpha=-1.5 --beta=0,1,2.5 --A=f16,f64,s8,e4m3",
        f"{GEMM} --A=s8,u8 --D=s32,s8,f32 --alpha=3 --beta=-2",
        f"{GEMM} --operation=grouped_gemm --num_groups=28 --D=*:row,*:column --beta=0,2",
        "--operation=GroupedGemm --problem-sizes=[5x16x24][0x16x24][9x16x24],[3x8x8]",
        "--operation=blockwiseGemm --m=8 --n=256 --k=256 --scale_vec_size_m=1 --scale-vec-size-n=128",
        f"{CONV} --alpha=2 --beta=0.5",
        f"{CONV} --pad_h=0 --stride_w=2 --dilation_h=2 --Activation=f16:nhwc --Output=f32:nhwc",
    ],
)
def test_problems_run_and_are_saved(flags, tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "median_times", lambda timers: dict.fromkeys(timers, 1.0))
    monkeypatch.setattr(HostHarness, "floor_us", lambda harness, case: None)
    assert main(["bench", *flags.split(), "--device", "cpu", f"--output={tmp_path / 'report.csv'}"]) == 0
    assert read_table(tmp_path / "report.csv") == chosen(flags)[0]


@pytest.mark.parametrize(
    ("flags", "case", "defaults"),
    [
        ("--gemm_kind=batched", Case(m=1024, n=1024, k=1024), "--m=1024 --n=1024 --k=1024"),
        ("--operation=Gemm --m=8 --k=4", Case(m=8, n=1024, k=4), "--n=1024"),
        (
            "--operation=grouped_gemm --num_groups=28",
            Case(m=28 * 1024, n=1024, k=1024, groups=28, given_rows=(1024,) * 28),
            "--m=1024 --n=1024 --k=1024",
        ),
        (
            "--operation=conv2d --conv_kind=fprop --n=2 --c=8",
            ConvCase(n=2, h=16, w=16, c=8, k=64, r=3, s=3, pad=1),
            "--h",
        ),
    ],
)
def test_the_profilers_default_sizes(flags, case, defaults, capsys):
    assert chosen(flags) == ([case], [])
    assert f"cutlass_profiler's defaults: {defaults}" in capsys.readouterr().err


def test_sizes_of_groups_from_a_file(tmp_path):
    (tmp_path / "groups.txt").write_bytes(b"5x16x24\r\n\r\n9x16x24\r\n")
    cases, _ = chosen(f"--operation=GroupedGemm --problem-sizes-file={tmp_path / 'groups.txt'}")
    assert cases == [Case(m=14, n=16, k=24, groups=2, given_rows=(5, 9))]
    assert cases[0].group_rows == (5, 9)


@pytest.mark.parametrize(
    ("flags", "variant", "result"),
    [
        (f"{GEMM} --kernels=sgemm", "f32 rc", "f32"),
        (f"{GEMM} --kernels=cutlass_simt_dgemm_128x128_8x2_nn_align1", "f64 ccc", "f64"),
        (f"{GEMM} --kernels=cutlass_tensorop_s*gemm_f16_*_nt_align8", "f16 crc", "f32"),
        (f"{GEMM} --kernels=cutlass_tensorop_bf16_s16816gemm_bf16_256x128_32x3_tn_align8", "bf16 rcc", "bf16"),
        (f"{GEMM} --kernels=cutlass_tensorop_h16816gemm_*", "f16 rc", "f16"),
        (f"{GEMM} --kernels=cutlass_tensorop_i16832gemm_u8_*_tn_*", "u8 rcc", "s32"),
        (f"{GEMM} --kernels=cutlass_tensorop_s1688tf32gemm_*", "tf32 rc", "f32"),
        (f"{GEMM} --kernels=cutlass3x_sm90_tensorop_gemm_e4m3_e4m3_f32_void_f16_128x128x128_*_tnt_*", "e4m3 rc", "f16"),
        (f"{GEMM} --kernels=cutlass3x_sm90_tensorop_gemm_f32_f32_f32_f32_f32_*", "tf32 rc", "f32"),
        (f"{GEMM} --kernels=*gemm*", "bf16 rc", "bf16"),
        (f"{GEMM} --kernels=sgemm_*_nn --A=f16:row --C=f16", "f16 rc", "f16"),
        (f"{CONV} --kernels=simt_sfprop", "f32 fprop", "f32"),
        (f"{CONV} --kernels=cutlass_tensorop_s*dgrad_optimized_bf16", "bf16 dgrad", "f32"),
    ],
)
def test_what_a_kernels_name_says(flags, variant, result, capsys):
    assert [(case.variant, case.output) for case in chosen(flags)[0]] == [(variant, result)]
    assert "the planner chooses the kernel, and --kernels=" in capsys.readouterr().err


@pytest.mark.parametrize("dropped", ["alpha", "beta"])
@pytest.mark.parametrize("sizes", [GEMM, CONV])
def test_the_check_covers_alpha_and_beta(sizes, dropped):
    case, *_ = chosen(f"{sizes} --input=f32 --alpha=1.25 --beta=0.5")[0]
    bench = HostHarness("cpu")
    prepared = bench.prepare(case)
    assert prepared.is_right(bench.product(case))
    assert not prepared.is_right(bench.product(case, **{dropped: 1}))


def test_an_output_without_an_extension_gets_csv(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "median_times", lambda timers: dict.fromkeys(timers, 1.0))
    monkeypatch.setattr(HostHarness, "floor_us", lambda harness, case: None)
    (tmp_path / "list.csv").write_text("KernelName,m,n,k,A,B\ncutlass_simt_sgemm,8,16,24,f32:row,f32:row\n")
    flags = f"--operation=Gemm --testlist-file={tmp_path / 'list.csv'} --alpha=1 --output={tmp_path / 'report'}"
    assert main(["bench", "--device=cpu", *flags.split()]) == 0
    assert read_table(tmp_path / "report.csv") == [Case(m=8, n=16, k=24, layout="rr", input="f32", output="f32")]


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
        (f"{GEMM} --operation=trmm", "--operation is 'trmm', but must be one of gemm, conv2d"),
        (f"{GEMM} --pad_h=1", "--pad_h is not a flag of a product"),
        (f"{CONV} --A=f16", "--A is not a flag of a convolution"),
        (f"{GEMM} --A=f16:nk32", "the layout must be one of row"),
        (f"{GEMM} --A=f16 --B=s8", "no benchmark of --A=f16 with --B=s8"),
        (f"{GEMM} --A=cf16", "no cf16 kernels"),
        (f"{GEMM} --A=f16:row --layout=cc", "either with --layout"),
        (f"{GEMM} --epilogue=softmax", "--epilogue is 'softmax'"),
        (f"{GEMM} --output=report", "--csv FILE"),
        (f"{GEMM} --beta=0,x", "--beta is 'x', but must be a finite number"),
        (f"{GEMM} --A=s8 --alpha=0.5", "not a small integer"),
        (f"{GEMM} --C=void --beta=1", "with a void C"),
        (f"{GEMM} --gemm_kind=planar_complex", "no planar complex or sparse products"),
        (f"{GEMM} --operation=grouped_gemm", "needs --num_groups"),
        (f"{GEMM} --num_groups=4 --groups=2", "--groups is '2', but --num_groups makes it 4"),
        ("--m=2000000000 --num_groups=2", "below 2^31"),
        ("--problem-sizes=[8x8x8][8x16x8]", "groups that differ in N or K"),
        ("--problem-sizes=8x8x8", "as in [16x64x32][8x64x32]"),
        ("--problem-sizes-file=missing.txt", "cannot read"),
        (f"{GEMM} --operation=blockwiseGemm --scale_vec_size_m=128", "blocks of 128x128x128"),
        (f"{GEMM} --append=true", "always replaced"),
        (f"{GEMM} --kernels-file=names.txt", "give their types"),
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

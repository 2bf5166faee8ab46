"""The CSV files that cutlass_profiler writes, as workload tables."""

from dataclasses import replace

import pytest

import estoc
from estoc._cli import main
from estoc._cli.benchmark import harness
from estoc._cli.benchmark.host_harness import HostHarness
from estoc._cli.workloads.cases import Case, ConvCase
from estoc._cli.workloads.tables import read_table

KERNEL = "op_class,accum,cta_m,cta_n,cta_k,cluster_m,cluster_m_fallback,stages,warps_m,inst_m,min_cc,max_cc"


def report(operation, columns, *rows, cores="tensorop"):
    lines = [f"Problem,Provider,OperationKind,Operation,Disposition,Status,{columns},{KERNEL},Bytes,Flops,Flops/Byte,"]
    lines[0] += "Runtime,GB/s,GFLOPs"
    for index, row in enumerate(rows, 1):
        for provider, tile, result in (
            ("CUTLASS", 128, "0.01,3.5,70"),
            ("CUTLASS", 256, "0,,"),
            ("cuBLAS", 64, "1,2,3"),
        ):
            kernel = f"{cores},f32,{tile},128,32,1,0,3,2,16,80,1024"
            lines.append(
                f"{index},{provider},{operation},kernel_{tile},passed,success,{row},{kernel},900,6144,6,{result}"
            )
    return "\n".join(lines) + "\n"


GEMM_COLUMNS = (
    "gemm_kind,m,n,k,A,B,C,D,alpha,beta,split_k_mode,split_k_slices,batch_count,raster_order,"
    "runtime_input_datatype_a,runtime_input_datatype_b,use_pdl,enable_sm90_mixed_dtype_shuffle_test,swizzle_size"
)
REST = "heuristic,invalid,invalid,false,false,1"
GEMM = report(
    "gemm",
    GEMM_COLUMNS,
    f"universal,8,16,24,f16:column,f16:row,f32:column,f32:column,1,0,serial,1,1,{REST}",
    f"universal,8,16,32,f32:row,f32:column,f32:row,f32:row,2,0.5,serial,1,3,{REST}",
    "universal,16,16,32,f8:row,f8:column,void:column,f16:row,1,0,serial,1,1,along_m,e5m2,e5m2,false,false,2",
)
GEMM_CASES = [
    Case(m=8, n=16, k=24, layout="crc", input="f16", output="f32"),
    Case(m=8, n=16, k=32, batch=3, input="tf32", output="f32", alpha=2, beta=0.5),
    Case(m=16, n=16, k=32, input="e5m2", output="f16"),
]
CONV_COLUMNS = (
    "conv_kind,n,h,w,c,k,r,s,p,q,g,pad_h,pad_w,stride_h,stride_w,dilation_h,dilation_w,Activation,Filter,Output,"
    "conv_mode,iterator_algorithm,alpha,beta,split_k_mode,split_k_slices,eq_gemm_provider"
)
CONV_ROW = "dgrad,2,9,8,4,6,3,1,5,8,2,1,0,2,1,1,1,bf16:nhwc,bf16:nhwc,f32:nhwc,cross,optimized,1,0,serial,1,none"
CONV = report("conv2d", CONV_COLUMNS, CONV_ROW)
CONV_CASE = ConvCase(
    n=2, h=9, w=8, c=4, k=6, r=3, s=1, pad=(1, 0), stride=(2, 1), groups=2, input="bf16", output="f32", pass_="dgrad"
)
GROUPED_COLUMNS = "gemm_kind,m,n,k,num_groups,A,B,C,D,alpha,beta,problem-sizes,problem-sizes-file"
HALVES = "f16:row,f16:column,f16:row,f16:row"

REPORTS = {
    "gemm": (GEMM, GEMM_CASES),
    "tags": ("date," + GEMM.rstrip().replace("\n", "\n2031-02-03,"), GEMM_CASES),
    "appended": (GEMM + GEMM.partition("\n")[2], GEMM_CASES),
    "from_a_spreadsheet": (GEMM.replace(",", ";").replace("0.5", "0,5").upper(), GEMM_CASES),
    "without_d": (
        report("gemm", "m,n,k,A,B,C,alpha,beta,batch_count", "8,16,24,f32:row,f32:row,f32:column,1,0,1", cores="simt"),
        [Case(m=8, n=16, k=24, layout="rrc", input="f32", output="f32")],
    ),
    "conv2d": (CONV, [CONV_CASE]),
    "conv3d": (
        report("conv3d", f"d,t,z,pad_d,stride_d,{CONV_COLUMNS}", f"4,3,2,0,1,{CONV_ROW.replace('nhwc', 'ndhwc')}"),
        [replace(CONV_CASE, d=4, t=3, pad=(0, 1, 0), stride=(1, 2, 1))],
    ),
    "joined": (CONV + GEMM, [CONV_CASE, *GEMM_CASES]),
    "grouped": (
        report("grouped_gemm", GROUPED_COLUMNS, f"grouped,,,,,{HALVES},1,0,'[5x16x24][9x16x24]',"),
        [Case(m=14, n=16, k=24, input="f16", output="f16", groups=2, given_rows=(5, 9))],
    ),
    "blockwise": (
        report(
            "blockwise_gemm",
            "m,n,k,scale_vec_size_m,scale_vec_size_n,scale_vec_size_k,A,B,C,D",
            "8,128,256,1,128,128,fe4m3:row,fe4m3:column,void:row,bf16:row",
        ),
        [Case(m=8, n=128, k=256, input="e4m3", epilogue="scale_block")],
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.csv"


@pytest.mark.parametrize("name", REPORTS)
def test_each_problem_runs_once(name, path, monkeypatch, capsys):
    text, cases = REPORTS[name]
    path.write_text(text)
    assert read_table(path) == cases
    assert capsys.readouterr().err == (f"estoc: {path}: these columns are not used: 'date'\n" if name == "tags" else "")
    monkeypatch.setattr(harness, "median_times", lambda timers: dict.fromkeys(timers, 1.0))
    monkeypatch.setattr(HostHarness, "floor_us", lambda harness, case: None)
    assert main(["bench", str(path), "--device=cpu", f"--csv={path.with_name('ours.csv')}"]) == 0
    assert read_table(path.with_name("ours.csv")) == cases


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (report("gemm", "m,n,k,A,B", "8,8,8,f16:row,s8:column"), "no benchmark of A=f16 with B=s8"),
        (report("gemm", "m,n,k,A,B", "8,8,8,s8:nk32,s8:tk32"), "A is 's8:nk32'"),
        (report("gemm", "gemm_kind,m,n,k,A,B", "planar_complex,8,8,8,f16:row,f16:row"), "no planar complex"),
        (report("spgemm", "m,n,k,A,B,E", "8,8,8,f16:row,f16:row,u16:nk2"), "OperationKind is 'spgemm'"),
        (CONV.replace("cross", "conv"), "never flipped"),
        (report("grouped_gemm", GROUPED_COLUMNS, f"grouped,,,,,{HALVES},1,0,'[8x8x8][8x8x16]',"), "differ in N or K"),
    ],
)
def test_other_problems_are_skipped_with_the_reason(text, reason, path, capsys):
    path.write_text(text + GEMM)
    assert read_table(path) == GEMM_CASES
    notes = capsys.readouterr().err
    assert "skipped 3: " in notes
    assert reason in notes


def test_a_wrong_cell_is_named(path):
    path.write_text(GEMM.replace("f16:row,f32", "f61:row,f32"))
    with pytest.raises(estoc.ArgumentError, match="line 2, column 12: B is 'f61', but must be a type"):
        read_table(path)


def test_b_and_operation_keep_their_meanings_in_other_tables(path):
    path.write_text("operation,B,M,N,K\nattention,4,8,16,24\n")
    assert read_table(path) == [Case(m=8, n=16, k=24, batch=4)]

"""Workload tables as people save them, and the results as a spreadsheet opens them."""

import csv
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import estoc
from estoc._cli.benchmark import report
from estoc._cli.benchmark.harness import Measurement
from estoc._cli.benchmark.host_harness import HostHarness
from estoc._cli.workloads.cases import Case, ConvCase
from estoc._cli.workloads.sheets import guarded, unguarded
from estoc._cli.workloads.tables import in_suites, read_table

TEXT = "name,m,n,k,input,groups\ngröße,16,4096,128,f16,\nmoe,512,256,14336,e4m3,8\n"
CASES = [
    Case(name="größe", m=16, n=4096, k=128, input="f16", output="f16"),
    Case(name="moe", m=512, n=256, k=14336, input="e4m3", groups=8),
]
HEADER, FIRST, SECOND = TEXT.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    def cases_in(content):
        (tmp_path / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table.csv")

    return cases_in


FORMATS = {
    "utf8_mark": TEXT.encode("utf-8-sig"),
    "excel_unicode_text": TEXT.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big_endian": ("\ufeff" + TEXT).encode("utf-16-be"),
    "windows_1252": TEXT.encode("cp1252"),
    "carriage_returns": TEXT.replace("\n", "\r"),
    "no_last_newline": TEXT.rstrip(),
    "semicolons": "sep=;\n" + TEXT.replace(",", ";"),
    "spaces": TEXT.replace(",", " ,\u00a0 "),
    "quotes": '"name", "m", "n", "k", "input", "groups"\n"größe", "16", "4096", "128", "f16", ""\n' + SECOND,
    "blank_rows": f"\n,,,\n{HEADER}\n{FIRST},,,,,\n \n{SECOND}\n",
    "title": 'Layers, of the "8B model; v2\n\n' + TEXT,
    "remarks": f"# by layer\n{HEADER}# first, the dense one\n{FIRST}{SECOND}",
    "joined_files": f"{HEADER}{FIRST}\ufeffk,n,m,input,groups,name\n14336,256,512,e4m3,8,moe\n",
    "other_headings": "Name,M (tokens),N,K,Data Type,GROUPS\n" + FIRST + SECOND,
    "pandas": f",{HEADER}0,größe,16,4096,128,torch.float16,NaN\n1,moe,512,256,14336,float8_e4m3fn,8.0\n",
    "ragged_ends": HEADER + FIRST.replace("f16,", "f16") + SECOND,
    "trailing_commas": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "markdown": "|name|m|n|k|input|groups|\n|---|--:|-|-|-|-|\n|größe|16|4096|128|f16||\n|moe|512|256|14336|e4m3|8|\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_file_formats(name, read, capsys):
    assert read(FORMATS[name]) == CASES
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        (f"{HEADER}Attention\n{FIRST}{SECOND}", "line 2 has no sizes"),
        (TEXT + "Total,528,4352,14464,,8\n", "line 4 is a total"),
        (HEADER.replace("\n", ",layot\n") + FIRST + SECOND.replace("\n", ",rr\n"), "not used: 'layot'"),
    ],
)
def test_ignored_lines_and_columns_are_noted(text, remark, read, capsys):
    assert read(text) == CASES
    assert remark in capsys.readouterr().err


def test_an_unknown_epilogue_is_noted_and_skipped(read, capsys):
    (case,) = read("m,n,k,epilogue\n1,1,1,bias_glu\n")
    assert case.unsupported("cpu")
    assert "line 2, column 4: epilogue is 'bias_glu'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("field", "value", "spellings"),
    [
        ("m", 4096, "4096.0|4096,00|4 096|4'096|4_096|4,096.00|4.096,0|4.096E+03|+4096|04096|\uff14096"),
        ("m", 1_000_000, "1,000,000|1.000.000|1e6"),
        ("batch", 8, "8|8E+00|8.00E+00"),
        ("input", "f16", "F16|float16|half|Half|fp16|torch.half|np.float16|cutlass::half_t"),
        ("input", "bf16", "bfloat16|BF16|bfloat16_t|"),
        ("input", "f32", "float|float32|FP32|single"),
        ("input", "f64", "double|float64"),
        ("input", "tf32", "TF32|tfloat32"),
        ("input", "e4m3", "float8_e4m3fn|FP8-E4M3|fe4m3|float_e4m3_t"),
        ("input", "e5m2", "float8_e5m2|fp8 e5m2"),
        ("input", "s8", "int8|i8|int8_t"),
        ("input", "u8", "uint8"),
        ("output", "s32", "int32|int"),
        ("layout", "cr", "CR|crr|col-row|column major, row major"),
        ("layout", "rcc", "rcc|row col col"),
        ("epilogue", "bias_gelu", "Bias GELU|bias+gelu"),
    ],
)
def test_spellings(field, value, spellings, read):
    for spelling in spellings.split("|"):
        cells = {"m": "1", "n": "1", "k": "1", field: spelling}
        (case,) = read(";".join(cells) + "\n" + ";".join(cells.values()))
        assert getattr(case, field) == value, spelling


def test_convolution_with_unequal_axes(read):
    case = ConvCase(n=1, h=9, w=9, c=2, k=2, r=1, s=7, pad=(0, 3), stride=(2, 1), output="f32", pass_="dgrad")
    assert read('N,H,W,C,K,R,S,padding,stride_h,output,pass\n1,9,9,2,2,1,7,"(0, 3)",2,float,DGRAD\n') == [case]


def test_suites_in_any_letter_case(read):
    assert len(in_suites(read("suite,m,n,k\nDense,1,1,1\ndense,2,2,2\nother,3,3,3\n"), ["DENSE"])) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\nm;n;k\n\n1;4.096;1\n", "line 5, column 2: n is '4.096', but that may be a fraction or thousands"),
        ('m,n,k\n1,1,"4,096"\n', "line 2, column 3: k is '4,096', but that may be"),
        ("m,n,k\n1,1,4.000\n", "k is '4.000', but that may be"),
        ("m,n,k\n1,4,096,1\n", "line 2, column 4: there are 4 cells, but the header has 3; if 4,096 is one number"),
        ("m,n,k,groups\n8,192,1,1,\n", "if 8,192 is one number"),
        ("m,n,k\n1,1,1.05E+06\n", "may have rounded"),
        ("m,n,k\n1,1,1.5\n", "k is '1.5', but must be a positive integer"),
        ("m,n,k\n1,1,1.25e1\n", "k is '1.25e1', but must be a positive integer"),
        ("m,n,k\n1,1,4k\n", "written out in digits"),
        ("m,n,k\n1,1,2147483648\n", "below 2\\^31"),
        ("m,n,k\n#DIV/0!,1,1\n", "line 2, column 1: m is '#DIV/0!'"),
        ("m,n,k\n,1,1\n", "line 2, column 1: m is ''"),
        ("m,n,k,dtype\n1,1,1,flaot16\n", "line 2, column 4: dtype is 'flaot16', but must be a type"),
        ("m,n,k,input\n1,1,1,fp8\n", "write e4m3 or e5m2"),
        ("m,n,k,M\n1,1,1,1\n", "line 1, column 4: there must be exactly one column 'm'"),
        ('m,n,k,name\n1,1,1,"a\n2,2,2,b\n', "line 2, column 4: a quote is never closed"),
        ('name,m,n,k\n"two\nlines",1,1,1\nb,1,x,1\n', "line 4, column 3"),
        ("1,2,3\n", "has no header"),
        ("", "has no header"),
        (b"PK\x03\x04\x14\x00", "save the sheet as CSV"),
    ],
)
def test_faults_are_named(content, message, read):
    with pytest.raises(estoc.ArgumentError, match=message):
        read(content)


RISKY_NAMES = ["=1+1", "+a", "-a", "@SUM(A1)", "\uff1d1", "1e5", "3-4", "007", "1/2", "12:30", "5%", "$5", "Mar-1"]
PLAIN_NAMES = ["qkv_m16", "56x56_c64", "3x3", "größe", "a,b", "may", "layer 1"]


def test_results_stay_text_and_read_back(tmp_path):
    names = [*RISKY_NAMES, "TRUE", "'tis", "#N/A", *PLAIN_NAMES]
    cases = [Case(m=1, n=2, k=3, layout="rcc", suite=name, name=name) for name in names]
    cases.append(ConvCase(n=1, h=9, w=9, c=2, k=2, r=1, s=7, pad=(0, 3), output="f32", name="a;=1"))
    report.write_csv(tmp_path / "out.csv", [Measurement(case, True, 1.0) for case in cases], HostHarness("cpu"))
    text = (tmp_path / "out.csv").read_text("utf-8")
    assert text.startswith("\ufeff")
    *rows, last = csv.DictReader(text[1:].splitlines())
    assert [(row["suite"], row["name"]) for row in rows] == [("'" * (x not in PLAIN_NAMES) + x,) * 2 for x in names]
    assert last["name"] == "a;'=1"
    assert read_table(tmp_path / "out.csv") == cases


@given(st.text("='\";\t\n -1ea"))
def test_the_spreadsheet_escape_round_trips(name):
    assert unguarded(guarded(name)) == name


def test_a_plot_takes_any_name(tmp_path):
    pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    report.write_plot(
        tmp_path / "plot.svg", [Measurement(replace(CASES[0], name="$x^$"), True, 1.0, 2.0)], HostHarness("cpu")
    )
    assert "x^" in (tmp_path / "plot.svg").read_text()


@given(st.lists(st.tuples(st.integers(0, len(TEXT)), st.sampled_from([*',;"\n\r\t\0#.-1 ', "\ufeff", ""])), max_size=4))
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, edits):
    text, path = TEXT, tmp_path_factory.getbasetemp() / "damaged.csv"
    for place, character in edits:
        text = text[:place] + character + text[place + 1 :]
    path.write_text(text, "utf-8")
    try:
        outcome = all(min(case.m, case.n, case.k) > 0 for case in read_table(path))
    except estoc.ArgumentError as error:
        outcome = path.name in str(error)
    assert outcome


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["a", "µ", "€5", "½", "a\u00d7b", "é", "größe"])
def test_a_short_table_that_is_nothing_like_prose(name, encoding, tmp_path):
    (tmp_path / "table.csv").write_text(f"name,m,n,k\n{name},1,2,3\n", encoding)
    assert read_table(tmp_path / "table.csv") == [Case(name=name, m=1, n=2, k=3)]


@pytest.mark.parametrize(("encoding", "title"), [("utf-16", "层的表"), ("utf-8", "a title\0")])
def test_a_title_does_not_hide_the_encoding(encoding, title, tmp_path):
    (tmp_path / "table.csv").write_text(f"{title}\nm,n,k\n1,2,3\n", encoding)
    assert read_table(tmp_path / "table.csv") == [Case(m=1, n=2, k=3)]

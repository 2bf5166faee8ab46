"""`estoc compile`. With no GPU, a call on the full-size emulator tells which kernels an H100 or an A100 would load."""

import dataclasses
import re

import pytest

import estoc
from estoc import _core
from estoc._cli import main
from estoc._cli.benchmark import calls
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.benchmark.operands import host_operands
from estoc._cli.gpu_models import MODELS, described_gpu
from estoc._cli.needed_kernels import kernels_for
from estoc._cli.tuning import store_tuned_config, tuned_configs
from estoc._cli.workloads.cases import EPILOGUES, Case, ConvCase
from estoc._compiler_pool import Kernel
from support import HAS_GPU, needs_gpu, output_of

pytestmark = [pytest.mark.full_size_emulator, pytest.mark.usefixtures("nvrtc", "tuning_file")]

STEM = ConvCase(n=2, h=32, w=32, c=3, k=64, r=7, s=7, pad=3, stride=2)


def kernels_of_real_call(case, capability=90, **options):
    """What the call would ask the cache for, on real arrays."""
    found = []

    def instead_of_running(call, stream, allocate):
        found.extend(Kernel(*source, capability) for source in _core.sources(call, load=False))

    with pytest.MonkeyPatch.context() as patch, tuned_configs(True):
        patch.setattr(_core, "run", instead_of_running)
        calls.multiply(case, host_operands(case), device=f"emulator:sm{capability}", **options)
    assert found
    return found


def listed(capsys, *flags):
    assert main(["compile", *map(str, flags), "--dry-run"]) == 0
    return set(re.findall(r"\] sm\d+ (\w+)", capsys.readouterr().out))


def names(kernels):
    return {kernel.name for kernel in kernels}


def test_afterwards_a_call_finds_every_kernel_in_the_cache(capsys):
    case, flags = Case(m=20, n=64, k=20001), ["--m", "20", "--n", "64", "--k", "20001", "--card", "h100-sxm"]
    needed = kernels_of_real_call(case)
    assert {"estoc_repack"} < names(needed)
    assert not any(kernel.is_cached for kernel in needed)
    assert main(["compile", *flags, "--jobs", "2"]) == 0
    assert all(kernel.is_cached for kernel in needed)
    assert main(["compile", *flags]) == 0
    assert "0 compiled, 0 failed" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize("card", ["h100-sxm", "a100-80gb-sxm"])
def test_the_sources_compiled_ahead_of_time_are_those_of_real_calls(card):
    cases = [
        *(
            Case(
                m=48, n=48 if name == "gram" else 256, k=512, input="e4m3" if "scale" in name else "bf16", epilogue=name
            )
            for name in EPILOGUES
        ),
        *(Case(m=33, n=35, k=37, batch=3, layout=layout, input="tf32x3", output="f32") for layout in ("rr", "cc")),
        Case(m=100, n=64, k=64, groups=4),
        *(Case(m=9, n=70, k=320, weights=name) for name in ("int4", "int8_g32_f16_zeros", "nvfp4", "e4m3")),
        Case(m=100, n=64, k=256, groups=4, input="e4m3", weights="mxfp4"),
        *(dataclasses.replace(STEM, pass_=name) for name in ("fprop", "dgrad", "wgrad")),
    ]
    for case in cases:
        ahead_of_time = kernels_for([problem_of(case)], [described_gpu(card, MODELS[card])])
        assert set(kernels_of_real_call(case, MODELS[card].capability)) <= set(ahead_of_time), case


def test_groups_of_rows_get_the_kernel_that_clears_a_new_result(capsys):
    assert "estoc_clear_rest" in listed(capsys, "--m", 100, "--n", 64, "--k", 64, "--groups", 4, "--card", "h100-sxm")


@pytest.mark.parametrize("invariant", [False, True])
def test_max_m_covers_every_m(capsys, invariant):
    flags = ["--m", 1, "--n", 2048, "--k", 64, "--card", "h100-sxm", *["--batch-invariant"] * invariant]
    covered = listed(capsys, *flags, "--max-m", 1200)
    needed = set().union(
        *(
            names(kernels_of_real_call(Case(m=m, n=2048, k=64), batch_invariant=invariant))
            for m in (1, 2, 9, 17, 65, 129, 300, 555, 777, 1000, 1200)
        )
    )
    assert needed <= covered
    assert invariant or listed(capsys, *flags) < needed


def test_max_batch_covers_every_count_of_images(capsys, tmp_path):
    (tmp_path / "table.csv").write_text("n,h,w,c,k,r,s,pad,pass\n1,14,14,128,128,3,3,1,fprop\n")
    flags = [tmp_path / "table.csv", "--card", "h100-sxm"]
    layers = (ConvCase(n=n, h=14, w=14, c=128, k=128, r=3, s=3, pad=1) for n in (1, 2, 7, 30, 64))
    needed = set().union(*(names(kernels_of_real_call(layer)) for layer in layers))
    assert listed(capsys, *flags) < needed <= listed(capsys, *flags, "--max-batch", 64)


def test_an_arch_covers_its_gpu_models(capsys):
    layer = ["--m", 1, "--n", 6144, "--k", 4096, "--max-m", 300]
    pcie, sxm = (listed(capsys, *layer, "--card", card) for card in ("h100-pcie", "h100-sxm"))
    assert pcie != sxm
    assert pcie | sxm <= listed(capsys, *layer, "--arch", "sm90")
    assert pcie == listed(capsys, *layer, "--arch", "sm90", "--multiprocessors", 114, "--bandwidth", 2039)


def test_a_tuned_config_is_compiled_beside_the_default(capsys):
    case, flags = Case(m=256, n=256, k=256), ["--m", 256, "--n", 256, "--k", 256, "--card", "h100-sxm"]
    default = names(kernels_of_real_call(case))
    tuned_config = estoc.Config(schedule="multistage", split_k=2, reduction="serial")
    store_tuned_config("emulator:sm90", problem_of(case), tuned_config, "")
    tuned = names(kernels_of_real_call(case))
    assert "estoc_clear" in tuned - default
    assert default | tuned <= listed(capsys, *flags)


TINY = ["--m", "8", "--n", "8", "--k", "8"]


@pytest.mark.thorough
@pytest.mark.parametrize("arch", ["sm80", "sm89", "sm120"])
def test_every_decoder_compiles(arch, capsys):
    weights = "int4,int4_g32_f16_zeros,int8,fp8,mxfp4,nvfp4,nf4,e5m2"
    assert main(["compile", "--m", "8", "--n", "64", "--k", "256", "--weights", weights, "--arch", arch]) == 0
    assert "nvfp4" in capsys.readouterr().out


@pytest.mark.parametrize("arch", ["sm87", "sm103", "sm110", "sm121"])
def test_less_common_archs(arch, capsys):
    assert main(["compile", *TINY, "--arch", arch, "--jobs", "1"]) == 0
    assert f"] {arch} estoc_" in capsys.readouterr().out


def test_gpus_that_nvrtc_does_not_know(tuning_file, capsys):
    def compiled_for(arch):
        figures = ["--multiprocessors", "100", "--bandwidth", "2000", "--shared-kib", "99"]
        assert main(["compile", *TINY, "--arch", arch, *figures, "--jobs", "1"]) == 0
        return int(re.search(r"(\d+) compiled, 0 failed", capsys.readouterr().out)[1])

    assert compiled_for("sm109") > 0
    assert compiled_for("sm100") == 0  # they share cubins
    cubins = set(tuning_file.parent.glob("kernels-*/*"))
    assert all(b"\x7fELF" in entry.read_bytes() for entry in cubins)
    assert compiled_for("sm300") > 0
    assert all(b".target sm_" in entry.read_bytes() for entry in set(tuning_file.parent.glob("kernels-*/*")) - cubins)


def test_it_allocates_no_operands(capsys):
    assert listed(capsys, "--m", 500_000, "--n", 500_000, "--k", 500_000, "--arch", "sm89")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arch", "sm90", "--multiprocessors", "78"], "give --multiprocessors, --bandwidth and one --arch"),
        (["--arch", "sm130"], "no GPU of sm130 is listed; give its --multiprocessors"),
        (["--arch", "sm90", "--shared-kib", "232448"], "it counts KiB"),
        (["--arch", "sm90", "--max-m", "0"], "--max-m is 0"),
        (["--arch", "sm90", "--max-m", "2000000000"], "lower --max-m"),
        (["--arch", "sm90", "--n", "2147483647"], "too large for one GPU call"),
        pytest.param(
            [],
            "name the server's with --card or --arch",
            marks=pytest.mark.skipif(HAS_GPU, reason="it needs a machine without a GPU"),
        ),
    ],
)
def test_bad_input(flags, message, capsys):
    assert main(["compile", "--m", "8", "--n", "8", "--k", "8", *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_cache_that_calls_would_not_trust_is_refused(tuning_file, capsys):
    tuning_file.with_name("kernels-v1").mkdir()
    tuning_file.with_name("kernels-v1").chmod(0o777)
    assert main(["compile", "--m", "8", "--n", "8", "--k", "8", "--arch", "sm80"]) == 2
    assert "other users can write it" in capsys.readouterr().err


def test_a_cache_that_is_too_small_is_reported(monkeypatch, capsys):
    large = [Kernel("kernel", f'extern "C" __global__ void kernel() {{}} // {name * 600_000}', 80) for name in "ab"]
    monkeypatch.setattr("estoc._cli.compile.kernels_for", lambda problems, cards: large)
    monkeypatch.setenv("ESTOC_CACHE_MIB", "1")
    assert main(["compile", "--m", "8", "--n", "8", "--k", "8", "--arch", "sm80", "--jobs", "1"]) == 2
    assert "1 of the 2 kernels were evicted again" in capsys.readouterr().err


SERVE = """
import numpy as np, estoc
weights = np.ones((256, 4099), np.float16)
for m in range(1, 41):
    assert (estoc.matmul(np.ones((m, 4099), np.float16), weights.T, out_dtype="f32", device="cuda") == 4099).all()
"""


@pytest.mark.parametrize("by_arch", [pytest.param(choice, marks=needs_gpu) for choice in (False, True)])
def test_real_calls_compile_nothing(by_arch):
    name, capability = _core.gpu_name(0), _core.gpu_capability(0)
    if by_arch and not re.search("[AH]100|H200", name):
        pytest.skip(f"{name} may not be among the known GPU models")
    flags = ["--arch", f"sm{capability}"] if by_arch else []
    layer = ["--m", "1", "--n", "256", "--k", "4099", "--input", "f16", "--output", "f32", "--max-m", "40"]
    assert main(["compile", *layer, *flags]) == 0
    log = output_of(SERVE, ESTOC_LOG="1")
    assert (log.count("estoc: plan"), log.count("estoc: compiled")) == (40, 0)

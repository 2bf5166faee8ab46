"""Planning needs no GPU, and no memory behind the arrays."""

import pickle

import numpy as np
import pytest

import estoc
from estoc import Config
from support import BF16, F16, F32, F64, S8, stored

pytestmark = pytest.mark.full_size_emulator


def unwritten(*shape, dtype=BF16):
    return np.empty(shape, dtype)


def plan(m, n, k, **options):
    return estoc.explain(unwritten(m, k), unwritten(n, k).T, device="emulator:sm90", **options)


@pytest.mark.parametrize(
    ("n", "k"), [(4096, 4096), (6144, 4096), (28672, 4096), (4096, 14336), (768, 3072), (1024, 8192), (1001, 1001)]
)
def test_every_m_shares_at_most_sixteen_kernels(n, k):
    a, b = unwritten(8192, k), unwritten(n, k).T
    assert (
        len({kernel for m in range(1, 8193) for kernel in estoc.explain(a[:m], b, device="emulator:sm90").kernels})
        <= 16
    )


def test_choices_follow_the_hardware():
    large, thin, deep = plan(5000, 7680, 3072).config, plan(4, 5120, 5120).config, plan(128, 192, 65536).config
    assert large.tile[0] * large.tile[1] >= 128 * 160
    assert thin.tile[0] <= 64
    assert deep.split_k > 4
    with estoc.emulator.options(multiprocessors=1):
        assert plan(128, 192, 32768).config.split_k == 1


def test_explanation_is_complete_and_can_be_asked_for():
    explanation = plan(700, 3000, 900)
    assert explanation.candidates[0][0] == explanation.config
    assert [us for _, us in explanation.candidates] == sorted(us for _, us in explanation.candidates)
    assert explanation.kernels[-1] in str(explanation)
    assert plan(700, 3000, 900, config=explanation.config).kernels == explanation.kernels


def test_fields_left_out_are_planned():
    config = plan(2000, 2000, 2000, config=Config(schedule="pingpong", stages=3)).config
    assert (config.schedule, config.stages) == ("pingpong", 3)
    assert None not in (config.tile, config.cluster, config.split_k)


def test_workspace_is_only_repacking_and_split_k():
    unsplit = Config(split_k=1)
    assert plan(512, 512, 512, config=unsplit).workspace_bytes == 0
    assert plan(512, 509, 512, config=unsplit).workspace_bytes == 0
    assert plan(512, 256, 1001, config=unsplit).workspace_bytes == (512 + 256) * 1024 * 2
    assert plan(512, 256, 1024, config=Config(split_k=4)).workspace_bytes == 4 * 512 * 256 * 4
    shared = estoc.explain(unwritten(9, 64, 104), unwritten(104, 63), config=unsplit, device="emulator:sm90")
    assert shared.workspace_bytes == 104 * 64 * 2


@pytest.mark.parametrize(
    ("batch", "m", "n", "k"), [(1, 200, 1000, 9001), (1, 700, 2304, 8192), (1, 12, 4096, 4096), (20, 197, 197, 61)]
)
def test_workspace_grows_no_faster_than_the_problem(batch, m, n, k):
    """But for the sums of a split, which never pass two tiles for each multiprocessor."""

    def workspace(batch, m):
        a, b = unwritten(batch, m, k), unwritten(batch, n, k).swapaxes(1, 2)
        return estoc.explain(a, b, device="emulator:sm90").workspace_bytes

    most = 10 * workspace(batch, m) + 2 * 132 * 128 * 256 * 4
    assert workspace(10 * batch, m) <= most
    assert workspace(batch, 10 * m) <= most


def test_batches_that_share_b_become_rows():
    assert str(estoc.explain(unwritten(4, 8, 50, 64), unwritten(64, 64), device="emulator:sm90")).startswith(
        "1 x (1600 x 64 x 64)"
    )


def test_estoc_arch_selects_the_older_kernels(monkeypatch):
    monkeypatch.setenv("ESTOC_ARCH", "sm80")
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    assert plan(512, 512, 512).config.schedule == "multistage"
    assert estoc.device_cc() == 80


def test_cpu_reports_its_buffers():
    explanation = estoc.explain(unwritten(4000, 4000, dtype=F16), unwritten(4000, 4000, dtype=F16))
    assert explanation.config is None
    assert explanation.kernels[0].startswith("cpu_")
    assert explanation.workspace_bytes > 0


@pytest.mark.parametrize("layout", ["r", "c"])
def test_small_matrices_times_vectors_get_the_gemv_kernel(layout):
    a, b = unwritten(5000, 1, 50), stored(unwritten(5000, 50, 90), layout)
    explanation = estoc.explain(a, b, device="emulator:sm90")
    assert (explanation.config.schedule, explanation.workspace_bytes) == ("gemv", 0)
    assert estoc.explain(a, b, config=explanation.config, device="emulator:sm90").kernels == explanation.kernels


@pytest.mark.parametrize(
    ("dtype", "math", "uses_wgmma"),
    [(F32, None, False), (F64, None, False), (F32, "tf32", True), (F32, "tf32x3", True), (S8, None, True)],
)
def test_large_products_use_wgmma_where_their_type_has_it(dtype, math, uses_wgmma):
    a = unwritten(3000, 3008, dtype=dtype)
    config = estoc.explain(a, unwritten(3008, 5120, dtype=dtype), math=math, device="emulator:sm90").config
    assert (config.schedule != "multistage") == uses_wgmma


def test_floats_are_turned_in_a_copy_only_where_that_pays():
    b = unwritten(6000, 4000, dtype=F32).T
    assert estoc.explain(unwritten(5000, 4000, dtype=F32), b, device="emulator:sm90").workspace_bytes > b.nbytes
    assert estoc.explain(unwritten(24, 4000, dtype=F32), b, device="emulator:sm90").workspace_bytes < b.nbytes / 4


def test_few_deep_tiles_are_split_within_a_cluster():
    explanation = plan(8, 3072, 16384)
    assert (explanation.config.reduction, explanation.workspace_bytes) == ("cluster", 0)


# Its Config has a private attribute that a new one lacks.
OLD_PICKLE = (
    b"(ccopy_reg\n_reconstructor\np0\n(cestoc._config\nConfig\np1\nc__builtin__\nobject\np2\nNt"
    b"p3\nRp4\n(dp5\nVtile\np6\n(I64\nI64\ntp7\nsVcluster\np8\nNsVstages\np9\nNsVschedule\np10\nVmul"
    b"tistage\np11\nsVsplit_k\np12\nNsVreduction\np13\nNsVswizzle\np14\nNsVcores\np15\nNsVwarps\n"
    b"p16\nNsVinstruction\np17\nNsValignment\np18\nNsVaddressing\np19\nNsV_fields\np20\n(I64\nI6"
    b"4\nI0\nI0\nI0\nI0\nI3\nI0\nI0\nI0\nI0\nI0\nI0\nI0\nI0\nI0\nI0\nI0\nI0\ntp21\nsbcestoc._types\nDataTy"
    b"pe\np22\n(I10\ntp23\nRp24\ntp25\n."
)


def test_pickles_of_a_config_and_a_type_keep_loading():
    config, element = pickle.loads(OLD_PICKLE)
    assert (config, element) == (estoc.Config(tile=(64, 64), schedule="multistage"), estoc.DataType.void)
    explanation = estoc.explain(*np.ones((2, 64, 64), np.float16), config=config, device="emulator:sm90")
    assert explanation.config.tile[:2] == (64, 64)
    assert pickle.loads(pickle.dumps(explanation)) == explanation

"""The tuning file, and how plans use it."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest

import estoc
from estoc import _config, _core
from estoc._cli import main
from estoc._cli.benchmark import calls
from estoc._cli.benchmark.meta_arrays import meta_operands, problem_of
from estoc._cli.tuning import store_tuned_config, tuned_configs
from estoc._cli.workloads.cases import Case, ConvCase
from support import ROOT, output_of

DEVICE = "emulator:sm90"
SAMPLE = (ROOT / "tests/data/tuning-v1.txt").read_text()
PLAIN = Case(m=16, n=128, k=512)
LAYER = ConvCase(n=2, h=8, w=8, c=64, k=32, r=1, s=1)
SAMPLE_CASES = [
    PLAIN,
    *(dataclasses.replace(PLAIN, epilogue=name) for name in ("bias_relu", "bias_gelu", "bias_residual", "swiglu")),
    dataclasses.replace(PLAIN, groups=4),
    dataclasses.replace(PLAIN, input="e4m3", epilogue="scale_block"),
    Case(m=33, n=35, k=64, batch=3, layout="cr", input="tf32", output="f32"),
    LAYER,
    dataclasses.replace(LAYER, r=3, s=3, pad=1, stride=2, pass_="dgrad"),
]
TUNED = estoc.Config(tile=(64, 128, 64), cluster=(1, 1), stages=3, schedule="cooperative")


def explain(case=PLAIN, device=DEVICE, **options):
    with tuned_configs(True):
        return calls.explain(case, meta_operands(case), device=device, **options)


def store(case, config=TUNED):
    store_tuned_config(DEVICE, problem_of(case), config, "a note")


def counts():
    summary = _core.tuning_summary()
    return summary.configs, summary.unknown, summary.gpus


def spelled_fields(config):
    fields = {name: value for name, value in dataclasses.asdict(config).items() if value is not None}
    return {f"{name}={'x'.join(map(str, value)) if type(value) is tuple else value}" for name, value in fields.items()}


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_version_1_opens_whole(tuning_file, saved):
    tuning_file.write_bytes(saved(SAMPLE).encode())
    assert counts() == (11, 0, 2)
    lines = [line for line in SAMPLE.splitlines()[2:] if " -> " in line]
    for case, line in zip(SAMPLE_CASES, lines[:-1], strict=True):
        explanation = explain(case)
        assert explanation.tuned, line
        assert spelled_fields(explanation.config) >= set(line.partition(" -> ")[2].partition("#")[0].split())


def test_a_tuned_config_serves_only_its_gpu_and_its_problem(tuning_file):
    tuning_file.write_text(SAMPLE)
    assert f"estoc tune measured, and stored in {tuning_file}" in str(explain())
    others = ({"m": 17}, {"layout": "rr"}, {"output": "f32"}, {"batch": 2})
    assert not any(explain(dataclasses.replace(PLAIN, **other)).tuned for other in others)
    assert not explain(device="emulator:sm80").tuned
    with estoc.emulator.options(multiprocessors=132):
        assert not explain(dataclasses.replace(PLAIN, m=17)).tuned
    for bypass in ({"config": estoc.Config(split_k=1)}, {"batch_invariant": True}):
        explanation = explain(**bypass)
        assert not explanation.tuned
        assert explanation.config == explanation.candidates[0][0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            (kind.lower(), word)
            for kind in ("Schedule", "Reduction", "Cores", "Addressing")
            for word in get_args(getattr(_config, kind))
        ),
        *((name, (2, 4) if name == "cluster" else (2, 4, 8)) for name in _config._SHAPES),
        *(
            (field.name, 2)
            for field in dataclasses.fields(estoc.Config)
            if field.name not in (*_config._SHAPES, *_config._CHOICES)
        ),
    ],
    ids=str,
)
def test_every_field_and_word_of_a_config_is_stored_as_python_spells_it(tuning_file, name, value):
    config = estoc.Config(**{name: value})
    store(PLAIN, config)
    assert f" -> {spelled_fields(config).pop()}  # a note\n" in tuning_file.read_text()
    assert counts() == (1, 0, 1)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("schedule=pingpong", "schedule=later", "does not know"),
        ("schedule=pingpong", "schedule=pingpong later=2", "does not know"),
        ("cluster=2x1", "cluster=2x1x1", "does not know"),
        ("stages=3", "stages=99", "is impossible"),
    ],
)
def test_a_config_that_this_release_cannot_use_is_ignored_and_kept(tuning_file, monkeypatch, capfd, old, new, reason):
    monkeypatch.setenv("ESTOC_LOG", "1")
    text = SAMPLE.replace(old, new, 1).replace("\nend", "conv3d d=4 -> later=1\n\nend")
    tuning_file.write_text(text)
    explanation = explain()
    assert (explanation.tuned, explanation.config) == (False, explanation.candidates[0][0])
    assert explain(LAYER).tuned
    log = capfd.readouterr().err
    assert all(words in log for words in ("skipping the tuned config on line 5", reason, "stored by estoc tune"))
    store(Case(m=1, n=2, k=3))
    assert [line for line in tuning_file.read_text().splitlines() if "a note" not in line] == text.splitlines()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is damaged: it is empty"),
        (b"\0\xff" * 99, "is damaged: its first line"),
        (SAMPLE[: SAMPLE.index("=3 schedule") + 2].encode(), "cut short"),
        (SAMPLE.replace("-> tile=128", "tile=128").encode(), "is damaged: line 5 is not"),
        (SAMPLE.replace("stages=3", "stages=\0", 1).encode(), "is damaged: line 5 is not"),
        (SAMPLE.replace("[emulator", "emulator").encode(), "line 4 is not a [card]"),
        (SAMPLE.replace("=heavy", "=light").encode(), "line 7 repeats the problem of line 6"),
        (SAMPLE.encode() * 2, "comes after the line 'end'"),
        (b"estoc tuning 2\nanything\n", "has version 2, but this estoc reads up to version 1; upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_reported_once_and_left_alone(tuning_file, capfd, contents, cause):
    tuning_file.write_bytes(contents)
    assert not any(explain(case).tuned for case in (PLAIN, LAYER))
    (warning,) = capfd.readouterr().err.splitlines()
    assert all(words in warning for words in ("warning", str(tuning_file), cause))
    assert main(["tune", "--m", "16", "--n", "128", "--k", "512", "--device", DEVICE]) == 2
    assert cause in capfd.readouterr().err
    with pytest.raises(estoc.ArgumentError, match="the tuning file"):
        store(PLAIN)
    assert tuning_file.read_bytes() == contents


def test_a_folder_in_its_place_is_reported(tuning_file, capfd):
    tuning_file.mkdir()
    assert not explain().tuned
    assert f"{tuning_file} cannot be read: Is a directory" in capfd.readouterr().err


def test_a_tuned_config_is_replaced_or_removed(tuning_file):
    tuning_file.write_text(SAMPLE)
    store(PLAIN)
    assert (explain().config.tile, _core.tuning_summary().configs) == (TUNED.tile, 11)
    store(PLAIN, None)
    assert (explain().tuned, _core.tuning_summary().configs) == (False, 10)


STORE = f"""
import estoc
from estoc._cli.workloads.cases import Case
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.tuning import store_tuned_config
def store(m):
    store_tuned_config("{DEVICE}", problem_of(Case(m=m, n=8, k=8)), estoc.Config(stages=2), "")
"""


def test_processes_that_store_together_lose_nothing(tuning_file):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda first: output_of(f"{STORE}for m in range({first}, 91, 3): store(m)"), (1, 2, 3)))
    assert counts() == (90, 0, 1)
    assert sorted(path.name for path in tuning_file.parent.iterdir()) == ["tuning.lock", "tuning.txt"]


def test_a_full_disk_leaves_the_old_file(tuning_file):
    tuning_file.write_text(SAMPLE)
    code = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    store(1)
except estoc.ArgumentError as error:
    print(error)
"""
    assert f"{tuning_file} cannot be written: File too large" in output_of(STORE + code)
    assert tuning_file.read_text() == SAMPLE
    assert len(list(tuning_file.parent.iterdir())) == 2


def test_info_shows_the_file(tuning_file, capsys):
    for text, words in (
        (SAMPLE, f"{tuning_file}: 11 tuned configs for 2 GPU models"),
        ("", "not used, since the tuning file"),
    ):
        tuning_file.write_text(text)
        assert main(["info"]) == 0
        assert words in capsys.readouterr().out

"""The Python examples and the models' benchmark, each of which checks its own results."""

import runpy

import pytest

from support import ROOT, run_python


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_example(torch, path, capsys):
    torch.manual_seed(0)
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.startswith("On cuda" if torch.cuda.is_available() else "On cpu")


@pytest.mark.thorough
def test_benchmark_of_models_on_the_cpu(torch):
    workload = "llama_prefill_backward"
    finished = run_python(ROOT / "bench/models.py", "--only", workload, "--rounds=2", CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert f"{workload}  eager" in finished.stdout

"""The Python examples and the models' benchmark, each of which checks its own results."""

import csv
import runpy

import pytest

from support import ROOT, run_python


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_example(torch, path, capsys):
    torch.manual_seed(0)
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.startswith("On cuda" if torch.cuda.is_available() else "On cpu")


@pytest.mark.thorough
def test_benchmark_of_models_on_the_cpu(torch, tmp_path):
    table, figures = tmp_path / "models.csv", tmp_path / "figures.csv"
    table.write_text(
        "suite,model,input,step,precision,format,mode\nsmall,unet,2x3x16x16,infer,default,contiguous,eager\n"
    )
    finished = run_python(ROOT / "bench/models.py", table, "--rounds=1", "--csv", figures, CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    (row,) = csv.DictReader(figures.read_text().splitlines())
    assert float(row["share"]) == 1
    assert "small, enable:" in finished.stdout

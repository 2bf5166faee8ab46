"""GPUs of one architecture differ in their arithmetic rates, and so do their plans."""

import pytest

from estoc import _core
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.workloads.cases import Case
from estoc._config import public_config

H20_FIGURES = (90, 78, 232448, 4.0e6)
RTX_5090_FIGURES = (120, 170, 101376, 1.8e6)


def best(case, name, figures):
    """The chosen config and its predicted microseconds."""
    (hardware,) = _core.hardware_with(name, *figures)
    planner = _core.Candidates([problem_of(case)], hardware)
    card = {name: value for name, _, _, value in _core.cost_coefficients(hardware)}
    return public_config(planner.configs[0][0]), planner.predict_us(card)[0]


def test_an_h20_pads_no_small_m_to_64_rows():
    case = Case(m=16, n=28672, k=4096)
    assert best(case, "NVIDIA H100", H20_FIGURES)[0].tile[0] == 64
    assert best(case, "NVIDIA H20", H20_FIGURES)[0].tile[0] == 16


@pytest.mark.parametrize(("name", "tflops"), [("NVIDIA H20", 148), ("NVIDIA H20-3e", 148), ("NVIDIA H200", 585)])
def test_large_products_are_priced_at_the_models_rate(name, tflops):
    case = Case(m=8192, n=8192, k=8192)
    assert case.operations / best(case, name, H20_FIGURES)[1] / 1e6 == pytest.approx(tflops, rel=0.25)


def test_an_rtx_5090_pads_no_f64_vector_to_a_tile():
    case = Case(m=1, n=4096, k=4096, input="f64", output="f64")
    config, us = best(case, "NVIDIA GeForce RTX 5090", RTX_5090_FIGURES)
    assert config.schedule == "gemv"
    assert us < 120


def test_an_rtx_5090_has_slow_f64_and_half_the_rate_of_its_workstation_sibling():
    half, double = Case(m=8192, n=8192, k=8192), Case(m=8192, n=8192, k=8192, input="f64", output="f64")
    geforce = best(half, "NVIDIA GeForce RTX 5090", RTX_5090_FIGURES)[1]
    assert geforce > 1.5 * best(half, "NVIDIA RTX PRO 6000 Blackwell", RTX_5090_FIGURES)[1]
    assert best(double, "NVIDIA GeForce RTX 5090", RTX_5090_FIGURES)[1] > 50 * geforce


def test_figures_without_a_name_stand_for_every_model_that_is_large_enough():
    assert len(_core.hardware_with("", *H20_FIGURES)) == len(_core.hardware_with("", 90, 79, 232448, 4.0e6)) + 1
    assert len(_core.hardware_with("", 300, 500, 101376, 1e6)) == 1

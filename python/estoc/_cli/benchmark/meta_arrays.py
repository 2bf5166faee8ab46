"""A case's call on meta arrays, which have no memory. That is all that planning needs."""

from estoc import _core
from estoc._calls.call import call_of_keywords
from estoc._calls.frameworks.meta_arrays import INPUT_ADDRESS, RESULT_ADDRESS, MetaArray
from estoc._calls.lowering import lower_for_planning
from estoc._cli.benchmark.calls import keywords_of, kind_of
from estoc._cli.benchmark.operands import Operands, Specification, specifications, weights_of
from estoc._cli.workloads.cases import AnyCase, ConvCase
from estoc._config import Config
from estoc._types import dtype_of_numpy


def _meta_array(name: str, wanted: Specification) -> MetaArray:
    array = MetaArray(wanted.shape, dtype_of_numpy(name, wanted.dtype), wanted.strides)
    return array._replace(address=RESULT_ADDRESS) if name == "out" else array


def meta_operands(case: AnyCase) -> Operands:
    """A call on them can be explained, but must never run."""
    arrays = {name: _meta_array(name, wanted) for name, wanted in specifications(case).items()}
    return arrays | {"b": arrays["b"]._replace(address=INPUT_ADDRESS)} if case.epilogue == "gram" else arrays


def problem_of(case: AnyCase, config: Config | None = None, batch_invariant: bool = False) -> _core.ConfiguredProblem:
    operands = meta_operands(case)
    keywords = keywords_of(case, operands) | {"config": config, "batch_invariant": batch_invariant}
    kind = kind_of(case) if isinstance(case, ConvCase) else None
    call = call_of_keywords(operands["a"], weights_of(case, operands), keywords, kind, operands["out"].shape)
    return _core.problem(lower_for_planning(call))

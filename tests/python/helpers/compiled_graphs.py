"""A backend that rewrites Inductor's graphs as estoc's does, and then interprets them, which saves seconds for each."""

from collections import Counter

from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.post_grad import view_to_reshape

import estoc.torch
from estoc.torch._backend.rewrite import move_to_estoc


def _rewritten(module, inputs):
    view_to_reshape(module)
    move_to_estoc(module.graph)
    module.graph.lint()
    module.recompile()
    return make_boxed_func(module.forward)


def without_code_generation(module, inputs):
    return aot_autograd(
        fw_compiler=_rewritten,
        decompositions=select_decomp_table(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )(module, inputs)


def fused_since(report):
    return dict(Counter(estoc.torch.report().fused) - Counter(report.fused))

"""The casts of torch.autocast, with a weight's cast cached for as long as PyTorch would cache it."""

import threading
import weakref

import torch
from torch import Tensor

_Casts = dict[tuple[int, torch.dtype, bool], tuple[Tensor, tuple[int, int], Tensor]]
_thread = threading.local()


def autocast(tensor: Tensor, may_cache: bool) -> Tensor:
    """`may_cache` must be true only for plain tensors that no tracer sees."""
    device = "cuda" if tensor.is_cuda else "cpu" if tensor.is_cpu else None
    if device is None or not torch.is_autocast_enabled(device):
        return tensor
    given, wanted = tensor.dtype, torch.get_autocast_dtype(device)
    if given is wanted or given is torch.float64 or not given.is_floating_point:
        return tensor
    is_weight = given is torch.float32 and tensor.requires_grad and tensor.is_leaf and not tensor.is_inference()
    caches = may_cache and is_weight and torch.is_autocast_cache_enabled() and not torch.is_inference_mode_enabled()
    if not caches or tensor._is_view():
        return tensor.to(wanted)

    casts = _casts_of_region(tensor.device)
    key, state = (id(tensor), wanted, torch.is_grad_enabled()), (tensor._version, tensor.data_ptr())
    _, state_at_cast, cast = casts.get(key, (None, None, None))
    if state_at_cast != state:
        cast = tensor.to(wanted)
        casts[key] = tensor, state, cast  # holding the weight keeps its id from being used again
    return cast


def _casts_of_region(device: torch.device) -> _Casts:
    """Our cache for the current autocast region.

    Python cannot see when PyTorch clears its own cache. So ours is an attribute of an empty weight that only PyTorch's
    cache keeps alive, and both are freed together.
    """
    sentinel = _thread.sentinel() if hasattr(_thread, "sentinel") else None
    if sentinel is None:
        unseen_by_checkpoints = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach)
        with torch.enable_grad(), unseen_by_checkpoints:
            sentinel = torch.empty(0, 0, dtype=torch.float32, device=device, requires_grad=True)
            torch.mm(sentinel, sentinel)
        sentinel.casts = {}
        _thread.sentinel = weakref.ref(sentinel)
    casts: _Casts = sentinel.casts
    return casts

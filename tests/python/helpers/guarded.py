"""Runs a call whose arrays are `Embedded`, on any device, and checks that it wrote nothing but its result."""

from functools import cache

from estoc import QuantizedWeight
from estoc._cli.benchmark.driver_arrays import DriverMemory
from support import Embedded


class EmbeddedWeight(Embedded):
    """The bytes of a quantized or sparse weight. `values` are what they stand for."""

    def __init__(self, weight, values, **placement):
        super().__init__(weight.data, **placement)
        self.quantization, self.values = weight.quantization, values


class EmbeddedTranspose(Embedded):
    """Another's very memory."""

    def __init__(self, other):
        self.buffer, self.view = other.buffer, other.view.swapaxes(-1, -2)


def replaced(arguments, replace):
    """The arguments with replace(array) in place of each Embedded."""

    def one(value):
        if isinstance(value, dict):
            return replaced(value, replace)
        if isinstance(value, EmbeddedWeight):
            return QuantizedWeight(replace(value), value.quantization)
        return replace(value) if isinstance(value, Embedded) else value

    return {name: one(value) for name, value in arguments.items()}


def host_views(arguments):
    return replaced(arguments, lambda array: array.view)


@cache
def first_gpu():
    return DriverMemory(0)


def _run_on_gpu(function, arguments):
    """Copies whole buffers to the GPU and back, so that the guard bytes surround the arrays there too."""
    gpu, copies = first_gpu(), {}

    def on_gpu(array):
        host_address = array.buffer.ctypes.data
        if host_address not in copies:
            copies[host_address] = array.buffer, gpu.allocate(array.buffer.nbytes + 64) + host_address % 64
            gpu.upload(copies[host_address][1], array.buffer)
        return gpu.view_like(array.view, copies[host_address][1] + array.view.ctypes.data - host_address)

    with gpu.cleanup:
        function(**replaced(arguments, on_gpu))
        for buffer, address in copies.values():
            gpu.download(buffer, address)


def guarded_result(device, function, **arguments):
    out, before = arguments["out"], {}
    replaced(arguments, lambda array: before.setdefault(array, array.buffer.tobytes()))
    if device == "cuda":
        _run_on_gpu(function, arguments)
    else:
        function(**host_views(arguments), device=device)
    outs = list(out.values()) if isinstance(out, dict) else [out]
    results = [each.view.copy() for each in outs]
    for each in outs:
        each.assert_only_the_view_was_written()
    assert all(array in outs or array.buffer.tobytes() == old for array, old in before.items()), "an input was written"
    return dict(zip(out, results, strict=True)) if isinstance(out, dict) else results[0]

"""Input past a limit of docs/limits.md is refused at once, in a process with little memory and little time."""

import json

import pytest

from support import output_of

CAPPED = """
import json, os, resource, signal, sys, tempfile
import numpy as np
import estoc
from estoc import Config, conv2d, conv2d_dgrad, conv2d_wgrad, grouped_matmul, matmul
from estoc._cli.workloads.tables import read_table
from pathlib import Path

def huge(*shape, dtype=np.float16):
    return np.broadcast_to(np.ones((), dtype), shape)

def claimed(*shape, strides):
    return np.lib.stride_tricks.as_strided(np.ones(1, np.float16), shape, [2 * stride for stride in strides])

def repeated(step, times):
    def epilogue(x):
        for _ in range(times):
            x = step(x)
        return x
    return epilogue

def total(count, value):
    return {"epilogue": lambda x, **terms: x + sum(terms.values()), "inputs": {f"t{i}": value for i in range(count)}}

def table(text):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        return read_table(Path(file.name))

x, image, filters, HOPPER = huge(8, 8), huge(1, 8, 8, 8), huge(8, 8, 3, 3), "emulator:sm90"
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
outcomes = {}
for code in json.loads(os.environ["CALLS"]):
    signal.setitimer(signal.ITIMER_PROF, 5)  # CPU time, so that a busy machine does not matter
    try:
        eval(code)
        outcomes[code] = "accepted"
    except Exception as error:
        outcomes[code] = f"{'MemoryError' if isinstance(error, MemoryError) else type(error).__name__}: {error}"
    assert (matmul(x, x) == 8).all()
print(json.dumps(outcomes))
"""

REFUSED = {
    "matmul(huge(*[1] * 17), x)": "17 dimensions, but the most is 16",
    "matmul(huge(2**30, 1), huge(1, 2**30))": "the limit is 2^56",
    "matmul(huge(2**31, 1, 1, 1), huge(2**31, 1, 1))": "the limit is 2^56",
    "matmul(huge(2**40, 1), huge(1, 2**40), activation='relu')": "the limit is 2^56",
    "matmul(huge(1, 2**57), huge(2**57, 1))": "the limit is 2^56",
    "matmul(claimed(8, 8, strides=(2**58, 1)), x)": "the limit is 2^56",
    "matmul(x, x, out=claimed(8, 8, strides=(-2**58, 1)))": "the limit is 2^56",
    "grouped_matmul(huge(2**20, 8), huge(8, 2**20), huge(2**20, dtype=np.int32))": "the limit is 2^56",
    "matmul(huge(1, 2**31), huge(2**31, 1), device=HOPPER)": "too large for one GPU call",
    "matmul(huge(2**31, 8), x, out=claimed(2**31, 8, strides=(8, 1)), device=HOPPER)": "too large for one GPU call",
    "estoc.explain(huge(2**20, 8), huge(8, 2**20), device=HOPPER)": "2^27 tiles",
    "estoc.explain(huge(2**28, 8, 8), huge(2**28, 8, 8), device=HOPPER)": "too large for one GPU call",
    "matmul(x, x, config=Config(split_k=1025))": "split_k",
    "matmul(x, x, config=Config(tile=(2**40, 64)))": "tile",
    "conv2d(image, filters, padding=2**30)": "below 2^30",
    "conv2d(image, filters, padding=2**29)": "below 2^30",
    "conv2d(image, filters, padding=2**28)": "the limit is 2^56",
    "estoc.explain_conv2d(image, filters, padding=2**16, device=HOPPER)": "too large for one GPU call",
    "conv2d(image, filters, stride=2**64)": "below 2^30",
    "conv2d(image, filters, dilation=2**29)": "dilation",
    "conv2d(image, filters, groups=2**40)": "groups",
    "conv2d(huge(2**30, 8, 8, 8), filters)": "below 2^30",
    "conv2d_dgrad((1, 8, 2**40, 8), filters, image)": "below 2^30",
    "conv2d_dgrad((1, 8, 2**70, 8), filters, image)": "x_shape",
    "conv2d_wgrad(image, (8, 8, 2**31, 3), image)": "below 2^30",
    "matmul(x, x, epilogue=repeated(np.sin, 512))": "513 steps",
    "matmul(x, x, epilogue=repeated(lambda v: v * v + v, 10**12))": "chain of more than 10000 steps",
    "matmul(x, x, **total(21, x))": "21 arrays",
    "table('m,n,k\\n' + '1,1,1\\n' * 500_000)": "more than 500000 lines",
    "table('m,n,k' + ',' * 10**7)": "the most is 65536",
    "read_table(Path('/dev/zero'))": "larger than 64 MiB",
    "table('m,n,k\\n1,1,' + '9' * 5000)": "line 2, column 3",
    "table('m,n,k\\n1,1,1e999999999')": "line 2, column 3",
}

# Within the limits, but not within this process's memory.
TOO_BIG_HERE = {
    "matmul(huge(2**20, 8), huge(8, 2**20))": "MemoryError",
    "matmul(huge(1, 2**20), huge(2**20, 2**20), device=HOPPER, config=Config(alignment=8))": "DeviceError",
}

AT_THE_LIMIT = [
    "matmul(huge(*[1] * 14, 8, 8), x)",
    "matmul(x, x, epilogue=repeated(np.sin, 511))",
    "matmul(x, x, **total(250, 1.0))",
    "matmul(x, x, **total(20, x))",
    "estoc.explain(huge(1, 2**31 - 4096), huge(2**31 - 4096, 1), device=HOPPER)",
    "estoc.explain(huge(2**31 - 4096, 8), x, device=HOPPER)",
    "conv2d(image, filters, stride=2**30 - 1)",
]


@pytest.fixture(scope="module")
def outcomes():
    calls = json.dumps([*REFUSED, *TOO_BIG_HERE, *AT_THE_LIMIT])
    return json.loads(output_of(CAPPED, CALLS=calls, ESTOC_NUM_THREADS="1024").splitlines()[0])


def test_past_a_limit(outcomes):
    wrong = {
        code: outcomes[code]
        for code, words in REFUSED.items()
        if not outcomes[code].startswith("ArgumentError") or words not in outcomes[code]
    }
    assert wrong == {}
    assert {code: outcomes[code].split(":")[0] for code in TOO_BIG_HERE} == TOO_BIG_HERE
    assert {code: outcomes[code] for code in AT_THE_LIMIT} == dict.fromkeys(AT_THE_LIMIT, "accepted")


def test_threads_that_cannot_start_leave_the_work_to_the_others():
    calls = json.dumps(["np.testing.assert_equal(matmul(huge(4096, 64), huge(64, 4096)).min(), 64)"])
    assert list(json.loads(output_of(CAPPED, CALLS=calls, ESTOC_NUM_THREADS="1024")).values()) == ["accepted"]

"""Any bytes are refused with an error that names the file, or parse as cases with positive sizes."""

import sys
import tempfile
from pathlib import Path

import atheris

from estoc import ArgumentError

with atheris.instrument_imports():
    from estoc._cli.workloads.tables import read_table


def read(data):
    path.write_bytes(data)
    try:
        outcome = all(case.n > 0 and case.k > 0 for case in read_table(path))
    except ArgumentError as error:
        outcome = path.name in str(error)
    assert outcome


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "table.csv")
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()

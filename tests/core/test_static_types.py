"""mypy detects a misspelled field, in this package or in a scorer plugin."""

import re
import subprocess
import sys
from pathlib import Path

PROGRAM = """
from driftgauge.core import Case, Response
from driftgauge.core.item import Item
from driftgauge.scorers.number import NumberOptions

def read(case: Case, response: Response, item: Item, options: NumberOptions) -> None:
    print(case.reference, response.text, item.scores, options.tolerance)
    print(case.refrence, response.txet, item.scroes, options.tolerence)
"""


def test_mypy_detects_misspelled_fields(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", program]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    errors = re.findall(r'error: (?:"(\w+)" has no attribute "(\w+)")?', process.stdout)
    assert errors == [
        ("Case", "refrence"),
        ("Response", "txet"),
        ("Item", "scroes"),
        ("NumberOptions", "tolerence"),
    ], process.stdout

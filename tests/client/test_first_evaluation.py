"""The shell commands of docs/first-evaluation.md, run in order."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.servers import find_free_port

GUIDE = Path(__file__).parents[2] / "docs/first-evaluation.md"


def test_guide_commands_print_documented_output(tmp_path):
    def find_code_blocks(language):
        return re.findall(
            rf"^```{language}\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE
        )

    script = "".join(find_code_blocks("bash")).replace("8000", str(find_free_port()))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-ec", script],
        env={**os.environ, "PATH": path, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    verdicts = re.findall(r"^(PASS|MEASURED|FAIL|exit \d)", result.stdout, re.MULTILINE)
    assert verdicts == ["PASS", "MEASURED", "PASS", "FAIL", "exit 1"]
    for expected_output in find_code_blocks("text"):
        assert expected_output in result.stdout

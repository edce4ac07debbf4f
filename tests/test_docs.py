"""The demo and the manual's examples run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_script

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, tmp_path):
    assert run_script(tmp_path, EXAMPLES[page]).returncode == 0


def test_the_demo_runs_on_given_files(jsonl):
    path = jsonl("notes.jsonl", ({"n": n, "note": "word " * (n % 40)} for n in range(3000)))
    done = subprocess.run([sys.executable, ROOT / "docs/examples/demo.py", path], capture_output=True, text=True)
    assert "uninterrupted stream: True" in done.stdout, done.stderr

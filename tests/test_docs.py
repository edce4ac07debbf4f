"""The demo and the manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in PAGES
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}
NEED_TORCH = {page for page, source in EXAMPLES.items() if re.search("torch|DataLoader", source)}


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.torch] * (page in NEED_TORCH)) for page in EXAMPLES]
)
def test_a_pages_examples_run_in_order(page, tmp_path):
    assert run_script(tmp_path, EXAMPLES[page]).returncode == 0


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`]*`", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_demo_runs_on_given_files(jsonl):
    path = jsonl("notes.jsonl", ({"n": n, "note": "word " * (n % 40)} for n in range(3000)))
    done = subprocess.run([sys.executable, ROOT / "docs/examples/demo.py", path], capture_output=True, text=True)
    assert "uninterrupted stream: True" in done.stdout, done.stderr

"""The explorer in a real JupyterLab, driven through Chromium on loopback."""

import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from browsers import chromium
from selenium.common import ElementNotInteractableException, NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

pytestmark = pytest.mark.jupyterlab

PATIENCE = 120
EXAMPLE = Path(__file__).parents[2] / "docs/examples/explore.ipynb"
MARKUP = "<img id=injected src=x> $1$ it's"
VAGUE, WRONG = "verdict = 'vague'", "verdict = 'wrong'"
CHATS = """
import numpy as np
from lazyset import ClassLabel, Dataset

random, count = np.random.default_rng(0), 50_000
topics = random.choice(["baking", "travel", "python", "gardening"], count, p=[0.4, 0.3, 0.2, 0.1]).tolist()
asked = {
    "baking": ["Why is my sourdough flat?", "Can I freeze croissant dough?"],
    "travel": ["Is there a night train to Vienna?", "What should I pack for Iceland in May?"],
    "python": ["How do I read a Parquet file lazily?", "What does the walrus operator do?"],
    "gardening": ["When do I prune an apple tree?", "Why are my tomato leaves yellow?"],
}
answers = ["That depends on a few things.", "Good question. Start with the simplest cause.", "Here is a short answer."]
chats = Dataset.from_dict({
    "id": range(count),
    "topic": topics,
    "messages": [
        [{"role": "user", "content": asked[topic][n % 2]}, {"role": "assistant", "content": answers[n % 3]}] * times
        for n, (topic, times) in enumerate(zip(topics, random.binomial(4, 0.15, count) + 1))
    ],
    "score": random.beta(5, 2, count).round(3),
    "verdict": random.choice(3, count, p=[0.6, 0.3, 0.1]),
    "day": np.datetime64("2024-01-01") + random.triangular(0, 500, 600, count).astype(int),
}).cast_column("verdict", ClassLabel(names=["helpful", "vague", "wrong"]))

"""
SLOW = """
import os, time
from lazyset import Dataset

def waits(row):
    time.sleep(0 if row["id"] < 2000 or os.path.exists("go") else 0.002)
    return {"twice": 2 * row["id"]}

Dataset.from_dict({"id": range(200_000)}).map(waits, lazy="always").explore()
"""


class Lab:
    def __init__(self, browser, folder, address, token):
        self.browser, self.folder, self._address, self._token = browser, folder, address, token

    def run(self, name, *cells):
        """Opens a new notebook, and runs its cells."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell.strip()) for cell in cells])
        notebook.cells[0].metadata["jupyter"] = {"source_hidden": len(cells) > 1}
        notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        self.browser.get(f"{self._address}lab/workspaces/{name}/tree/{name}.ipynb?token={self._token}")
        ready = "return window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        self.until(lambda: self.browser.execute_script(ready) and not self.all("#jupyterlab-splash"))
        self.browser.execute_script("jupyterapp.shell.collapseLeft()")
        self.command("notebook:run-all-cells")
        self.until(lambda: self.all(".lzx tbody tr"))

    def command(self, name, **arguments):
        self.browser.execute_script("jupyterapp.commands.execute(...arguments)", name, arguments)

    def printed(self, expression):
        """Returns what the kernel prints for an expression."""
        script = """
        const [code, done] = arguments;
        const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
        let text = "";
        future.onIOPub = ({content}) => { text += content.text ?? content.evalue ?? ""; };
        future.done.then(() => done(text.trim()));
        """
        return self.browser.execute_async_script(script, f"print({expression})")

    def until(self, condition):
        redrawn = [StaleElementReferenceException, NoSuchElementException, ElementNotInteractableException, IndexError]
        return WebDriverWait(self.browser, PATIENCE, 0.05, redrawn).until(lambda _: condition())

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.until(lambda: [self.all(selector)[0].get_attribute("textContent")])[0]

    def click(self, label):
        self.until(lambda: [self.all(f'.lzx [aria-label^="{label}"]')[0].click()])

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def type(self, label, text):
        self.click(label)
        ActionChains(self.browser).key_down(Keys.CONTROL).send_keys("a").key_up(Keys.CONTROL).perform()
        self.press(text, Keys.ENTER)

    def shows(self, code):
        """Waits until the selection with this code is shown, with all its charts."""
        self.until(lambda: self.text(".lzx-code") == code and self.all(".lzx-work[hidden]"))

    def first_row(self):
        return self.until(lambda: [cell.text for cell in self.all(".lzx tbody tr:first-child td")])

    def photograph(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            widget = self.all(".jp-Cell:has(.lazyset)")[0]
            self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", widget)
            widget.screenshot(f"{folder}/{name}.png")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    settings = folder / "config/lab/user-settings/@jupyterlab"
    for plugin, values in {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "extensionmanager-extension/plugin": {"enabled": False},
    }.items():
        (path := settings / f"{plugin}.jupyterlab-settings").parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    places = {f"JUPYTER_{name.upper()}_DIR": str(folder / name) for name in ("config", "data", "runtime")}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        f"--IdentityProvider.token={token}",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.terminals_enabled=False",
        "--LanguageServerManager.autodetect=False",
    ]
    environment = os.environ | places | {"IPYTHONDIR": str(folder / "ipython")}
    with (folder / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE
        while not list(folder.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.1)
        port = json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())["port"]
        with chromium(1280, 1100) as browser:
            browser.set_script_timeout(PATIENCE)
            yield Lab(browser, folder, f"http://127.0.0.1:{port}/", token)
    finally:
        server.terminate()
        server.wait(PATIENCE)


def test_paging_searching_clicking_and_opening_a_row(lab):
    lab.run("chats", CHATS, "view = chats.explore()\nview")
    lab.shows("chats")
    assert (lab.text(".lzx-count"), len(lab.all(".lzx-chart > div"))) == ("50,000 rows", 6)
    lab.click("Next page")
    lab.until(lambda: lab.first_row()[:2] == ["20", "20"])
    lab.click("Last page")
    lab.until(lambda: lab.first_row()[:2] == ["49,980", "49980"])
    lab.type("First row", "1,234")
    lab.until(lambda: lab.first_row()[1] == "1234")

    lab.type("Search", "Sourdough")
    lab.until(lambda: "sourdough" in lab.text(".lzx-code"))
    lab.shows(code := lab.text(".lzx-code"))
    expected = lab.printed("sum('sourdough' in talk[0]['content'] for talk in chats['messages'])")
    assert lab.text(".lzx-count") == f"{int(expected):,} of 50,000 rows"
    lab.click("verdict, wrong")
    lab.shows(f"{code}.filter({WRONG!r})")
    assert lab.printed("set(view.dataset['verdict']), set(view.dataset['topic'])") == "{2} {'baking'}"
    assert lab.text(".lzx-count") == f"{int(lab.printed('len(view.dataset)')):,} of 50,000 rows"
    assert lab.printed("eval(view.code)[:] == view.dataset[:]") == "True"

    lab.click("Clear all")
    lab.shows("chats")
    lab.type("SQL filter", "scor > 1")
    lab.until(lambda: "scor" in lab.text(".lzx-error"))
    lab.type("SQL filter", "score > 0.6")
    lab.shows("chats.filter('score > 0.6')")
    assert lab.all(".lzx-error[hidden]")
    lab.click("verdict, vague")
    lab.shows(code := f"chats.filter('score > 0.6').filter({VAGUE!r})")
    lab.photograph("explorer")
    lab.click("Sort by score")
    lab.shows(f"{code}.sort('score')")
    lab.all(".lzx tbody tr")[1].click()
    lab.until(lambda: lab.text(".lzx-opened b") == "Row 1")
    turns = [turn.text for turn in lab.all(".lzx-opened .lzx-turn bdi")]
    assert str(turns) == lab.printed("[turn['content'] for turn in view.dataset[1]['messages']]")
    lab.photograph("row")
    fetched = lab.browser.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert all(address.startswith(("http://127.0.0.1:", "blob:")) for address in fetched)


def test_the_keyboard_splits_and_text_that_looks_like_markup(lab):
    rows = f"Dataset.from_dict({{'n': range(50), {MARKUP!r}: [{MARKUP!r}, 'plain'] * 25}})"
    lab.run("keys", f"from lazyset import *\nparts = DatasetDict(a={rows}, b={rows}.take(3))", "parts.explore()")
    lab.shows("parts['a']")
    assert lab.first_row() == ["0", "0", MARKUP]
    lab.click("SQL filter")
    lab.press(Keys.TAB, Keys.TAB, Keys.ARROW_RIGHT, Keys.ENTER)  # Past the column's name, to its second bar.
    lab.shows("parts['a'].filter('n between 5 and 9')")
    lab.press(Keys.ENTER)
    lab.shows("parts['a']")
    lab.press(Keys.TAB, Keys.TAB, Keys.TAB, Keys.ARROW_DOWN, Keys.ENTER)
    lab.until(lambda: lab.text(".lzx-opened b") == "Row 1")
    lab.press(Keys.ARROW_RIGHT)
    lab.until(lambda: lab.text(".lzx-opened b") == "Row 2")
    assert lab.text(".lzx-opened").count(MARKUP) == 2
    lab.press(Keys.ESCAPE, Keys.PAGE_DOWN)
    lab.until(lambda: lab.first_row()[0] == "20" and not lab.all(".lzx-opened"))
    lab.press("dd", "/", MARKUP)  # JupyterLab would take the first two for deleting the cell.
    lab.until(lambda: lab.text(".lzx-count") == "25 of 50 rows")
    assert not lab.all("#injected, .lzx mjx-container")
    lab.all(".lzx select")[0].send_keys("b")
    lab.shows("parts['b']")
    assert lab.text(".lzx-count") == "3 rows"


def test_slow_work_shows_progress_and_can_be_cancelled(lab):
    lab.run("slow", SLOW)
    lab.until(lambda: lab.all(".lzx-work:not([hidden]) progress[value]"))
    lab.click("Cancel")
    lab.until(lambda: lab.all(".lzx-cancelled:not([hidden])"))
    lab.click("Next page")
    lab.until(lambda: lab.first_row() == ["20", "20", "40"])
    assert not lab.all(".lzx-bar")
    (lab.folder / "go").touch()
    lab.click("Resume")
    lab.until(lambda: len(lab.all(".lzx-histogram")) == 2)


def test_media_a_dark_theme_and_a_notebook_whose_kernel_is_gone(lab):
    cells = [cell.source for cell in nbformat.read(EXAMPLE, 4).cells if cell.cell_type == "code"]
    lab.run("media", "\n".join(cells[:2]), "view = birds.explore()\nview")
    lab.shows("birds")
    lab.until(lambda: lab.browser.execute_script("return document.querySelector('.lzx audio').duration > 0.9"))
    lab.photograph("media")
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    lab.until(lambda: lab.all('[data-jp-theme-light="false"]') and not lab.all("#jupyterlab-splash"))
    lab.click("Image grid")
    pictures = lab.until(lambda: lab.all(".lzx-card img"))
    assert len(pictures) == 20 and all(picture.get_property("naturalWidth") for picture in pictures)
    heading = lab.all(".lzx th")[1]
    text, ground = (heading.value_of_css_property(name) for name in ("color", "background-color"))
    assert (text, ground) == ("rgba(255, 255, 255, 1)", "rgba(17, 17, 17, 1)")
    lab.photograph("dark")

    assert not lab.all(".lazyset")[0].is_displayed()
    lab.command("docmanager:save")
    lab.until(lambda: "lzx-still" in (lab.folder / "media.ipynb").read_text())
    lab.browser.execute_async_script("jupyterapp.shell.currentWidget.sessionContext.shutdown().then(arguments[0])")
    lab.browser.refresh()
    lab.until(lambda: lab.all(".lazyset")[0].is_displayed())
    assert "First 10 of 120 rows" in lab.text(".lazyset") and not lab.all(".lzx")
    lab.photograph("still")

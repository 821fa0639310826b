"""The manual's examples run, and its links lead somewhere.

Each page's `python` and `sh` blocks run in order in an empty folder. A block with a title, such as
```toml title="mine.toml", is first written to that file. `console` and `text` blocks are not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)


def script(page):
    """A Python program that does what the page's blocks say, or "" if they say nothing."""
    lines = []
    for language, title, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            lines.append(f"__import__('pathlib').Path({title!r}).write_text({code!r}, 'utf-8')")
        elif language == "python":
            lines.append(code)
        elif language == "sh":
            command = ["bash", "-euo", "pipefail", "-c", code]
            lines.append(f"__import__('subprocess').run({command!r}, check=True)")
    return "\n".join(lines)


@pytest.mark.parametrize("page", [page for page in PAGES if script(page)], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "simulations").symlink_to(ROOT / "simulations")
    (tmp_path / "examples_of_the_page.py").write_text(script(page), encoding="utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        [sys.executable, "examples_of_the_page.py"],
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "CAT_ENGINE_HOME": str(tmp_path / "home")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-4000:]


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("item_banks/*/README.md")], ids=lambda p: p.name
)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

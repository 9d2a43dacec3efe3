"""The examples in the README and in docs/ run, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(sh|python|serq)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

OUTPUT = re.compile(r"^```sh\n(?:(?!```).*\n)*```\n\n```text\n((?:(?!```).*\n)*)```$", re.MULTILINE)


def examples(page):
    return FENCE.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    """A page's examples run in order in one folder, and its Python shares one namespace.

    A block of text that follows a shell example shows lines of its output.
    """
    for folder in ("examples", "tests", "tutorials"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    commands, script = [], ""
    for language, code in examples(page):
        if language == "python":
            script += code
        elif language == "sh":
            commands.append((["bash", "-euo", "pipefail", "-c", code], ""))
        else:
            commands.append((["berth", "simulate", "--check", "-"], code))
    if script:
        (tmp_path / "page.py").write_text(script, encoding="utf-8")
        commands.append(([sys.executable, "page.py"], ""))
    printed = ""
    for command, text in commands:
        done = subprocess.run(
            command, check=False, input=text, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{text or command[-1]}\n{done.stderr}"
        printed += done.stdout + done.stderr
    shown = "".join(OUTPUT.findall(page.read_text(encoding="utf-8"))).splitlines()
    assert [line for line in shown if line.removesuffix("…").strip() not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(
        r"^```.*?^```$|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL
    )
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if path not in readme] == []


def test_the_readmes_first_command_prints_what_it_shows():
    readme = PAGES[0].read_text(encoding="utf-8")
    arguments = re.search(r"--bin berth -- (.*)", readme)[1].split()
    shown = re.search(r"```text\n(.*?)\n```", readme, re.DOTALL)[1].splitlines()
    printed = subprocess.check_output([Path(sys.executable).with_name("berth"), *arguments], encoding="utf-8")
    assert [line for line in shown if line not in [*printed.splitlines(), "  …"]] == []

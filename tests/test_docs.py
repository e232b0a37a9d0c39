import re
import runpy
import shlex
import subprocess
import sys

import pytest
import typer.main

from dtmn_cli import __version__
from dtmn_cli.main import COMMANDS, make_app
from tests.support import ROOT, dtmn

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("recipes/*/README.md")),
]
NAMES = [name for names in COMMANDS.values() for name in names]


def examples(page):
    """The arguments of each `dtmn` line in the page's shell blocks."""
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace(
        "\\\n", " "
    )
    return [
        shlex.split(line, comments=True)
        for line in re.findall(r"(?:^|\| )dtmn (.*)", blocks, re.MULTILINE)
    ]


def test_the_reference_is_generated_from_the_code():
    for page, make in runpy.run_path(ROOT / "docs" / "generate.py")["PAGES"].items():
        assert (ROOT / "docs" / page).read_text() == make(), "run `make docs`"


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tutorial = ROOT / "docs" / "tutorial.md"
    (tmp_path / "quick.toml").write_text(
        re.search(r"```toml\n(.*?)```", tutorial.read_text(), re.DOTALL)[1]
    )
    for arguments in examples(tutorial):
        dtmn(*arguments)
    assert (tmp_path / "exp/toy/09_report/report.html").exists() and (
        tmp_path / "results/index.html"
    ).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_are_accepted_and_links_lead_somewhere(page):
    commands = typer.main.get_command(make_app()).commands
    for name, *arguments in examples(page):
        assert commands[name].make_context(name, arguments).params
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("name", NAMES)
def test_every_help_has_an_example(name):
    assert f"Example: dtmn {name} " in dtmn(name, "--help")


def test_version_and_completion(monkeypatch):
    assert dtmn("--version") == f"dtmn {__version__}\n"
    for name, value in {
        "_DTMN_COMPLETE": "complete_bash",
        "COMP_WORDS": "dtmn train-s",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert dtmn().split() == ["train-ssr", "train-sdtec"]


def test_no_command_loads_a_heavy_library_before_it_runs():
    script = (
        "import sys, dtmn_cli.main as m; m.make_app(); print({'torch', 'numpy', 'pomegranate'} & "
        "{*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

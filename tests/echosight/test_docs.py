import re
import shutil
import subprocess
import sys

import msgspec
import pytest
import typer
from support import ROOT, blocks, command, documented_commands, write_classes
from typer.testing import CliRunner

import echosight
from echosight.cli import app
from echosight_firmware_bridge.hil.scenario import Scenario
from echosight_runtime.data.chip import Metadata
from echosight_runtime.data.records import Record

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_example_runs(tmp_path):
    subprocess.run(
        [sys.executable, "-c", blocks("docs/python.md", "python")[0]],
        cwd=tmp_path,
        check=True,
    )
    assert echosight.Gallery.load(tmp_path / "boats.gallery").classes == {"long": 3, "short": 3}


def test_the_enrolment_example_runs(tmp_path, fleet, rng):
    for folder in ("examples", "more-examples"):
        write_classes(tmp_path / folder, fleet, rng, shots=3)
    shutil.copytree(tmp_path / "more-examples", tmp_path / "archive")
    for words in documented_commands("docs/commands.md"):
        command(*words, cwd=tmp_path)
    assert echosight.Gallery.load(tmp_path / "fleet.gallery").classes == {"carrier": 6, "dozer": 6}


def test_every_documented_command_is_accepted_as_typed():
    calls = [words for page in PAGES for words in documented_commands(page)]
    for words in calls:
        action = typer.main.get_command(app)
        while hasattr(action, "commands"):
            action, words = action.commands[words[0]], words[1:]
        action.make_context("echosight", words)
    assert len(calls) > 20


def test_help_gives_each_option_its_meaning_and_its_limits():
    def commands(group):
        for each in group.commands.values():
            yield from commands(each) if hasattr(each, "commands") else [each]

    for action in commands(typer.main.get_command(app)):
        assert [each.name for each in action.params if not each.help] == []
    said = " ".join(CliRunner().invoke(app, ["run", "--help"]).output.split())
    for limit in ("Above 0, up to 100", "8<=x<=512", "default: 5.0; x>=0", "8,192 x 8,192"):
        assert limit in said


def test_the_documented_files_and_lines_are_valid():
    assert msgspec.json.decode(blocks("docs/commands.md", "json")[0], type=Record).label == "lorry"
    assert msgspec.json.decode(blocks("docs/files.md", "json")[0], type=Metadata).range_direction
    assert msgspec.toml.decode(blocks("docs/harness.md", "toml")[0], type=Scenario).faults


def test_the_layout_table_names_every_package_and_subpackage():
    page = (ROOT / "docs/development.md").read_text("utf-8").partition("## Real imagery")[0]
    rows = dict(re.findall(r"^\| `(\w+)/` \| (.*)", page, re.MULTILINE))
    homes = {path.parent.name: path for path in ROOT.glob("*/echosight_*")}
    homes["echosight"] = ROOT / "echosight"
    assert set(rows) == set(homes)
    for folder, package in homes.items():
        inside = {path.parent.name for path in package.glob("*/__init__.py")}
        assert inside <= set(re.findall(r"`(\w+)/`", rows[folder]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", page.read_text("utf-8"))
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

"""Runs the Python blocks of each page in order, in a folder that holds the example model."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tensorlet as tl

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.fixture(scope="module")
def example_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "example_model"
    subprocess.run([sys.executable, ROOT / "examples/train_example.py", folder], check=True)
    return folder


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_code_runs(page, example_model, tmp_path):
    shutil.copytree(example_model, tmp_path / "example_model")
    (tmp_path / "page.py").write_text(code_of(page))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`tl\.(\w+)", (ROOT / "docs/api.md").read_text()))
    assert listed == set(tl.__all__)

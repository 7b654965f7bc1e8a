"""What installing and importing cost."""

import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

import tensorlet as tl

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
REQUIRED = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
FIRST_ANSWER = """
import sys
import tensorlet as tl
assert "numpy" not in sys.modules
tl.load(sys.argv[1]).signatures["serving_default"](x=[1.0])
heavy = {"tensorflow", "scipy", "PIL", "re2", "ml_dtypes", "tensorlet.functions.numpy"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""


def test_the_first_answer_imports_little_and_prints_nothing(tmp_path):
    tl.save(tl.function(lambda x: x * 2, [tl.TensorSpec([None])]), tmp_path)
    child = subprocess.run([sys.executable, "-c", FIRST_ANSWER, tmp_path], capture_output=True)
    assert (child.returncode, child.stdout, child.stderr) == (0, b"", b"")


def test_few_packages_are_required():
    assert REQUIRED.keys() <= {
        "numpy",
        "protobuf",
        "ml_dtypes",
        "google-re2",
        "google-crc32c",
        "threadpoolctl",
    }


def test_no_release_of_re2_is_allowed_that_cannot_be_imported():
    assert "1.1.20240601" not in REQUIRED["google-re2"]

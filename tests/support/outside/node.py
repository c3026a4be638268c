"""Node: the one that `make tools` installs, or else the system's."""

import shutil
from pathlib import Path

import pytest

NODE = shutil.which("node", path=(Path(__file__).parents[3] / ".tools/agents/bin").resolve()) or shutil.which("node")


def needs_node(test):
    return pytest.mark.outside(pytest.mark.skipif(NODE is None, reason="Node is not installed (make tools)")(test))

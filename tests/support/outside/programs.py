"""Marks for a test that needs an outside program."""

import shutil

import pytest

both_ways = pytest.mark.parametrize(
    "confined", [pytest.param(False, id="unconfined"), pytest.param(True, id="confined", marks=pytest.mark.outside)]
)


def needs(*programs):
    """It is an `outside` test, and skips unless all of these are on the PATH."""
    missing = [program for program in programs if not shutil.which(program)]
    skip = pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")
    return lambda test: pytest.mark.outside(skip(test))

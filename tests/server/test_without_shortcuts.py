"""What tests/support/speed/shortcuts.py turns down is at full strength in a process that takes no shortcut."""

import subprocess
import sys

import argon2

SCRIPT = """
import pathlib, sys
from housecall_server.core.db.engines import open_engine, resolve_url
from housecall_server.people.passwords import hash_blocking

with open_engine(resolve_url(None, pathlib.Path(sys.argv[1])), writes=True).begin() as db:
    print(db.exec_driver_sql("PRAGMA synchronous").scalar(), hash_blocking("plum kettle harbour"))
"""
FULL = "2"


def test_a_commit_waits_for_the_disk_and_a_password_is_costly_to_guess(tmp_path):
    synchronous, stored = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], text=True).split()
    assert synchronous == FULL
    assert argon2.extract_parameters(stored) == argon2.profiles.RFC_9106_LOW_MEMORY

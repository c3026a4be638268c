"""Which release of Housecall this is, whether all of it is installed or the runner alone."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version


def app_version() -> str:
    for distribution in ("housecall", "housecall-runner"):
        with suppress(PackageNotFoundError):
            return version(distribution)
    return "unknown"

"""How many files and sockets this process may have open."""

import sys
from contextlib import suppress

# Children inherit the limit, and some close every possible descriptor as they start. macOS refuses more than 10,240.
_MOST = 10_240 if sys.platform == "darwin" else 2**20


def raise_open_file_limit() -> None:
    """Each trial and each connected runner holds a socket, and the usual soft limit is 1,024, or 256 on macOS."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST if hard == resource.RLIM_INFINITY else min(hard, _MOST)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

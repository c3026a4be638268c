"""The real `housecall` command on a pseudo-terminal, with a browser that only notes the links that it is given."""

import os
import pty
import re
import threading
from contextlib import suppress
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from tests.support.cli import HOUSECALL
from tests.support.speed import forking
from tests.support.threaded import eventually


class Terminal:
    def __init__(self, cli, *args):
        self._links = cli.root / "opened-links"
        self._links.write_text("")
        browser = cli.write("browser.sh", f'#!/bin/sh\necho "$1" >> "{self._links}"\n')
        browser.chmod(0o700)
        self._keyboard, device = pty.openpty()
        env = cli.env | {"BROWSER": str(browser), "NO_COLOR": "1"}
        self.process = forking.popen([HOUSECALL, *map(str, args)], cli.project, env, stdin=device, terminal=True)
        os.close(device)
        self._printed = bytearray()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        self._reader.join(5)
        os.close(self._keyboard)

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._keyboard, 4096):
                self._printed += chunk

    @property
    def screen(self):
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", bytes(self._printed).decode(errors="replace"))

    @property
    def opened(self):
        return self._links.read_text().split()

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def until_it_says(self, pattern):
        def said():
            ended = not self._reader.is_alive()
            found = re.search(pattern, self.screen)
            assert found or not ended, f"it ended without saying {pattern!r}:\n{self.screen}"
            return found

        return eventually(said)

    def wait(self, code=0):
        self.process.wait(150)
        self._reader.join(5)
        assert self.process.returncode == code and "Traceback" not in self.screen, self.screen
        return self.screen


def visit(link):
    """The address and the HTML at which a new browser arrives by this link."""
    with build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(link, timeout=60) as page:
        return page.url, page.read().decode()

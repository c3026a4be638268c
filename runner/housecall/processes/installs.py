"""Find what the programs on PATH need in order to run, and no more of the folders around them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from housecall.processes.mounts import Kind, Mount, trace

# What marks a folder as one tool's install and nothing else: a venv, conda, Node, Homebrew, Go, a JDK, Volta.
_MARKS = ("pyvenv.cfg", "conda-meta", "include/node", "Cellar", "go.env", "lib/jvm.cfg", "tools/image")
# Of any other folder that has a `bin`. Not the rest: ~/.cargo and ~/.local/share hold credentials.
_PARTS = ("bin", "sbin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
# Their thousands of links stay within the system, and are not worth reading.
_DISTRIBUTIONS = (Path("/usr/bin"), Path("/usr/sbin"), Path("/bin"), Path("/sbin"))


def installs(
    programs: Iterable[Path], env: Mapping[str, str], *, homes: Sequence[Path], hidden: Sequence[Path]
) -> list[Mount]:
    """`programs` are PATH's folders, or single files. `homes` and `hidden` are real paths."""
    finder = _Finder(env, homes, hidden)
    for path in programs:
        with suppress(OSError):  # PATH may name anything
            finder.add(path)
    return finder.mounts


class _Finder:
    def __init__(self, env: Mapping[str, str], homes: Sequence[Path], hidden: Sequence[Path]) -> None:
        self._rustup = Path(env.get("RUSTUP_HOME") or Path(env.get("HOME", "/"), ".rustup"))
        self._never_whole = {folder for path in (*homes, *hidden) for folder in (path, *path.parents)}
        self._homes = homes
        # A project that is the home itself must not take the home's tools with it.
        self._hidden = [path for path in hidden if not any(home.is_relative_to(path) for home in homes)]
        self._seen: set[Path] = set()
        self.mounts: list[Mount] = []

    def add(self, path: Path) -> None:
        real, links = trace(path)
        if not real.exists():
            return
        self.mounts += links
        if real in self._seen or real in _DISTRIBUTIONS:
            return
        self._seen.add(real)
        if not real.is_dir() and real.parent.name == "bin":
            self.add(real.parent)
        elif self._show_install_of(real) and real.is_dir():
            for needed in self._needs(real):
                with suppress(OSError):
                    self.add(needed)

    def _show_install_of(self, path: Path) -> bool:
        prefix = path.parent
        if "node_modules" in path.parts:
            return self._show(Path(*path.parts[: path.parts.index("node_modules") + 1]))
        if path.name == "site-packages":
            return self._show(path)
        if path.name == "shims" and self._show(prefix):  # pyenv, rbenv, asdf, mise
            return True
        if path.name == "bin" and any((prefix / mark).exists() for mark in _MARKS):
            return self._show(prefix) or self._show_parts(prefix)
        if any(path.is_relative_to(folder) for folder in self._hidden):
            return False
        if path.name == "bin" and prefix not in self._homes:
            return self._show_parts(prefix)
        return self._show(path)

    def _show_parts(self, prefix: Path) -> bool:
        parts = _PARTS if prefix.name == ".local" or prefix in self._never_whole else (*_PARTS, "share")
        for real, links in (trace(prefix / part) for part in parts):
            if real.exists() and self._show(real):
                self.mounts += links
        return True

    def _show(self, path: Path) -> bool:
        if path not in self._never_whole:
            self.mounts.append(Mount(path, Kind.READABLE))
        return path not in self._never_whole

    def _needs(self, folder: Path) -> Iterator[Path]:
        """What lies elsewhere: the programs that its links lead to, a venv's Python and packages, Rust's toolchains."""
        with os.scandir(folder) as entries:
            links = [Path(entry) for entry in entries if entry.is_symlink()]
        yield from filter(os.path.isfile, links)
        if (folder / "rustup").exists():
            yield self._rustup
        if (settings := folder.parent / "pyvenv.cfg").is_file():
            for name, _, value in (line.partition("=") for line in settings.read_text(errors="replace").splitlines()):
                if name.strip() == "home":
                    yield Path(value.strip())
            for listing in folder.parent.glob("lib/python*/site-packages/*.pth"):
                lines = listing.read_text(errors="replace").splitlines()
                yield from (Path(line) for line in lines if line.startswith("/") and line.endswith("/site-packages"))

"""Confine a child with bubblewrap: it sees the system, its tools and its own folders, and nothing else."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from housecall.processes.child import CannotStart
from housecall.processes.completion import run_to_completion
from housecall.processes.group import SHELL
from housecall.processes.installs import installs
from housecall.processes.mounts import Kind, Mount, arguments, shown
from housecall.protocol.limits import KIB

# For the one try of bubblewrap. Too low, and a busy machine runs unconfined; too high, and a stuck one delays the run.
TRY_SECONDS = 30.0

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/nix/store")
# Root owns these, and so needs no capability to read them.
_ROOTS_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private", "/etc/ssh")
# Without these files, nobody behind a company's proxy could reach a model.
_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_TMP = Path("/tmp")
_ISOLATION = (
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev"),
    # The child stays in our process group, so that we see the last of it go. It must not type into our terminal.
    *("--ro-bind", os.devnull, "/dev/tty"),
)


@dataclass(frozen=True)
class Sandbox:
    why_not: str = ""  # why it is not confined, as the end of a sentence
    bwrap: str | None = None
    homes: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    system: tuple[Mount, ...] = field(default=(), repr=False)
    _tools: dict[tuple[str, ...], list[Mount]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def confined(self) -> bool:
        return self.bwrap is not None

    def wrap(
        self,
        command: str | Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
        readable: Sequence[Path] = (),
        copy: Path | None = None,
    ) -> str | Sequence[str]:
        """The command to start in its place, with the same `cwd` and `env`. Every path keeps its name.

        HOME is empty at each start, unless it is in `cwd` or `writable`, which must exist. A `readable` program
        brings its install. `copy` is shown in place of `cwd`, so that absolute paths in it still lead into it.
        """
        if self.bwrap is None:
            return command
        argv = [SHELL, "-c", command] if isinstance(command, str) else list(command)
        own = [path.absolute() for path in (cwd, *writable)]
        programs = (argv[0], *(str(path) for path in readable if path.parent.name == "bin"))
        mounts = [*self.system, *self._tools_for(programs, env), *_named(own, readable)]
        if copy is not None:
            mounts.append(Mount(cwd.resolve(), Kind.WRITABLE, str(copy.resolve())))
        variables = []
        for name, fallback in (("HOME", _TMP), ("TMPDIR", _TMP)):
            folder = Path(env.get(name, ""))
            if any(folder.is_relative_to(path) for path in own):
                continue
            if name == "HOME" and len(folder.parts) > 1 and folder.is_absolute():
                mounts += shown(folder, Kind.EMPTY)
            elif name == "HOME" or name in env:
                variables += ["--setenv", name, str(fallback)]
        place = ("--remount-ro", "/", "--chdir", str(own[0]))
        return [self.bwrap, *_ISOLATION, *arguments(mounts), *variables, *place, "--", *argv]

    def _tools_for(self, programs: Sequence[str], env: Mapping[str, str]) -> list[Mount]:
        key = (*programs, *env.get("PATH", os.defpath).split(os.pathsep))
        if key not in self._tools:
            paths = [Path(entry) for entry in key if entry.startswith("/")]
            self._tools[key] = installs(paths, env, homes=self.homes, hidden=self.hidden)
        return self._tools[key]


UNCONFINED = Sandbox("no sandbox was asked for")


async def find_sandbox(env: Mapping[str, str], *, hidden: Sequence[Path]) -> Sandbox:
    """A sandbox that has been seen to work, or else an unconfined one that says why."""
    if sys.platform != "linux":
        return Sandbox("bubblewrap runs only on Linux")
    if (bwrap := shutil.which("bwrap", path=env.get("PATH", os.defpath))) is None:
        return Sandbox("bubblewrap (bwrap) is not installed")
    homes = tuple(dict.fromkeys(home.resolve() for home in _homes(env)))
    secret = tuple(path.resolve() for path in hidden)
    sandbox = Sandbox("", str(Path(bwrap).absolute()), homes, secret, tuple(_system(env, [*homes, *secret])))
    try:
        command = sandbox.wrap("exit 0", cwd=Path("/usr"), env=env)
        tried = await run_to_completion(command, cwd=Path("/"), env=env, timeout=TRY_SECONDS, max_stdout=KIB)
    except CannotStart as error:
        return Sandbox(f"bubblewrap does not work here: {error}")
    if tried.returncode != 0:
        return Sandbox(f"bubblewrap does not work here: {tried.last_lines or 'it gave no reason'}")
    return sandbox


def _homes(env: Mapping[str, str]) -> Iterator[Path]:
    import pwd  # which Windows lacks

    if env.get("HOME", "").startswith("/"):
        yield Path(env["HOME"])
    with suppress(KeyError):
        yield Path(pwd.getpwuid(os.getuid()).pw_dir)


def _system(env: Mapping[str, str], hidden: Sequence[Path]) -> Iterator[Mount]:
    yield from shown(_TMP, Kind.EMPTY)
    for name in (*_SYSTEM, *(env.get(variable, "") for variable in _AUTHORITIES)):
        if name.startswith("/") and os.access(name, os.F_OK):
            mounts = shown(Path(name))
            if name in _SYSTEM or not any(path.is_relative_to(mounts[-1].path) for path in hidden):
                yield from mounts
    for path in (*hidden, *(map(Path, _ROOTS_SECRETS) if os.geteuid() == 0 else ())):
        yield Mount(path.resolve(), Kind.HIDDEN)


def _named(writable: Sequence[Path], readable: Sequence[Path]) -> Iterator[Mount]:
    for kind, paths in ((Kind.WRITABLE, writable), (Kind.READABLE, readable)):
        for path in paths:
            mounts = shown(path, kind)
            # A link where the child can write is the child's work, and must not open another folder to it.
            links = [mount.path for mount in mounts if mount.kind is Kind.LINK]
            if not any(link.parent.is_relative_to(folder.resolve()) for link in links for folder in writable):
                yield from mounts

"""What a trial's fresh home gets: a little of the environment, a copy of the login, and the skill."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from housecall.errors import UsageError
from housecall.integrations.coding_agents.adapter import Adapter
from housecall.system.files import private_folder, write_private

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_KEPT = ("LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "JAVA_HOME", "GOROOT")
# Version managers look for their tools in the home, unless told.
_TOOL_HOMES = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "ASDF_DATA_DIR": ".asdf", "VOLTA_HOME": ".volta"}
_LOOPBACK = "localhost,127.0.0.1,::1"

_NOT_THE_SKILLS = re.compile(r"\.git|\.venv|\.env(\.(?!(example|sample|template)$).*)?")
_EVAL_FOLDERS = ("evals", "evaluations")


def environment(env: Mapping[str, str], home: Path, program: Path, tools: Iterable[Path] = ()) -> dict[str, str]:
    """`tools` are folders of programs to put at the end of PATH."""
    kept = {name: env[name] for name in (*_KEPT, *_PROXIES, *map(str.lower, _PROXIES)) if env.get(name)}
    if "SSL_CERT_FILE" in kept:
        kept.setdefault("NODE_EXTRA_CA_CERTS", kept["SSL_CERT_FILE"])
    if any(name.upper() in _PROXIES for name in kept):
        direct = ",".join(filter(None, [env.get("NO_PROXY") or env.get("no_proxy"), _LOOPBACK]))
        kept |= {"NO_PROXY": direct, "no_proxy": direct}
    for name, usual in _TOOL_HOMES.items():
        if os.path.isdir(folder := env.get(name) or Path(env.get("HOME", "/"), usual)):  # noqa: PTH112 (never raises)
            kept[name] = str(folder)
    path = env.get("PATH", os.defpath).split(os.pathsep)
    if str(program.parent) not in path and (program.parent / "node").exists():  # the Node that it was installed with
        path.insert(0, str(program.parent))
    return kept | {"PATH": os.pathsep.join(dict.fromkeys([*path, *map(str, tools)])), "HOME": str(home)}


def read_login(adapter: type[Adapter], env: Mapping[str, str]) -> bytes:
    """Raises UsageError."""
    variable, within = adapter.login_moved
    path = Path(env[variable], within) if env.get(variable) else Path(env.get("HOME", "/"), adapter.login)
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"use_login copies {adapter.program}'s login from {path}: {error.strerror}. A login in the system's "
            f"keychain cannot be copied. Sign in to {adapter.program}, or remove use_login and export a key."
        ) from None


def secrets_of(login: bytes) -> list[str]:
    """Whatever in the file is long enough to be a key or a token."""
    return re.findall(r"[\w.+/=~-]{20,}(?![\w.+/=~-]*\"?\s*:)", login.decode(errors="replace"), re.ASCII)


def copy_login(adapter: type[Adapter], env: Mapping[str, str], home: Path) -> None:
    private_folder((home / adapter.login).parent)
    write_private(home / adapter.login, read_login(adapter, env))


def install_skill(skill: Path, into: Path) -> None:
    installed = into / skill.resolve().name
    for file in files_of_skill(skill):
        copy = installed / file.relative_to(skill)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)


def files_of_skill(skill: Path) -> Iterator[Path]:
    """The skill's files, without its evals, which hold the answers, and without links to those or out of the skill."""
    root = skill.resolve()
    evals = [Path(os.path.realpath(root / name)) for name in _EVAL_FOLDERS]

    def within(folder: Path, above: list[Path]) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            real = Path(os.path.realpath(path))
            holds_answers = real.name == "evals.json" or any(map(real.is_relative_to, evals))
            foreign = _NOT_THE_SKILLS.fullmatch(path.name) or _NOT_THE_SKILLS.fullmatch(real.name)
            if holds_answers or foreign or not real.is_relative_to(root) or real in above:
                continue
            if real.is_dir():
                yield from within(path, [*above, real])
            elif real.is_file():
                yield path

    return within(skill, [root])

"""The little of the user's environment that an agent gets."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_KEPT = ("LANG", "LC_ALL", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "JAVA_HOME", "GOROOT")
# Version managers look for their tools in the home, unless told.
_TOOL_HOMES = {"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "ASDF_DATA_DIR": ".asdf", "VOLTA_HOME": ".volta"}
_LOOPBACK = "localhost,127.0.0.1,::1"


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

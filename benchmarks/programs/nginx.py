"""nginx, which gives each request to the next replica."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.programs.process import Process, free_ports

_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    {folders}
    upstream housecall {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        client_max_body_size 0;
        location / {{
            proxy_pass http://housecall;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $remote_addr;
        }}
    }}
}}
"""


def find_nginx() -> str | None:
    return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


class Balancer(Process):
    def __init__(self, nginx: str, folder: Path, upstream_ports: Sequence[int]) -> None:
        folder.mkdir(parents=True)
        [port] = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        folders = (f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        servers = (f"server 127.0.0.1:{upstream} max_fails=0;" for upstream in upstream_ports)
        text = _CONFIGURATION.format(port=port, folders=" ".join(folders), servers=" ".join(servers))
        (folder / "nginx.conf").write_text(text)
        super().__init__([nginx, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"], folder, {})

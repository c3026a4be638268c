"""SeaweedFS, as an S3 server with one bucket. Every part of it listens on loopback, and it reports to nobody."""

import json
import shutil
from pathlib import Path

from benchmarks.programs.process import Process, free_ports, status_of

_BUCKET = "housecall"
_KEY_ID, _SECRET = "dummy-key-id", "dummy-secret"
# Housecall may not make buckets, as in a real deployment. We manage them without signing.
_IDENTITIES = [
    {"name": "anonymous", "actions": ["Admin", "Read", "Write", "List"]},
    {
        "name": "housecall",
        "credentials": [{"accessKey": _KEY_ID, "secretKey": _SECRET}],
        "actions": ["Read", "Write", "List"],
    },
]


def find_weed() -> str | None:
    return shutil.which("weed", path=Path(__file__).parents[2] / ".tools/bin") or shutil.which("weed")


class Bucket(Process):
    def __init__(self, weed: str, folder: Path) -> None:
        (folder / "data").mkdir(parents=True)
        (folder / "identities.json").write_text(json.dumps({"identities": _IDENTITIES}))
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self._ports = list(ports.values())
        self._endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        flags = {
            **ports,
            **dict.fromkeys(["ip", "ip.bind", "s3.ip.bind"], "127.0.0.1"),
            "dir": "data",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "identities.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        super().__init__([weed, "server", *(f"-{name}={value}" for name, value in flags.items())], folder, {})

    def __exit__(self, *_: object) -> None:
        self.kill()
        for port in self._ports:
            # No flag moves these.
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                socket.unlink()

    @property
    def env(self) -> dict[str, str]:
        """Without credentials of its own, a client would ask the cloud's metadata address for some."""
        return {
            "HOUSECALL_STORAGE_URL": f"s3://{_BUCKET}/blobs",
            "AWS_ENDPOINT_URL": self._endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": _KEY_ID,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
        }

    def create(self) -> None:
        self.wait_until(lambda: status_of(f"{self._endpoint}/{_BUCKET}", "PUT") in (200, 409))

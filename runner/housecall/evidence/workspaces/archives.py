"""Search a compressed file for secrets, which cannot be masked there without rewriting it."""

import base64
import bz2
import gzip
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import IO, Any

from housecall.protocol.limits import KIB, MIB, describe_size

# Higher lets a small file keep the runner busy for minutes. Lower keeps ordinary archives on the device.
MAX_UNPACKED_BYTES = 256 * MIB
MAX_MEMBERS = 50_000
MAX_DEPTH = 5

_CHUNK_BYTES = MIB
_OVERLAP_BYTES = 32 * KIB  # no secret is longer, in any of its spellings
_HEAD_BYTES = 512
_KINDS = {
    "zip": rb"PK\x03\x04",
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "tar": rb"(?s).{257}ustar[\x00 ][0 ][0\x00]",
    "PDF": rb"%PDF-",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "LZ4": rb"\x04\x22\x4d\x18",
}
_STREAMS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_PDF_STREAM = re.compile(rb"(?<!end)stream\r?\n(.*?)(?:endstream|\Z)", re.DOTALL)
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
)

HOLDS_A_SECRET = "It holds a secret that cannot be masked there, so it was not sent from the device."


class _KeptBack(Exception):
    pass


def _unsearched(why: str) -> _KeptBack:
    return _KeptBack(f"It could not be searched for secrets, so it was not sent from the device: {why}.")


def kind_of_archive(head: bytes) -> str | None:
    """By content, so xlsx and docx files count as zip."""
    return next((kind for kind, magic in _KINDS.items() if re.match(magic, head)), None)


def why_kept_back(archive: IO[bytes], mask: Callable[[bytes], bytes]) -> str | None:
    """None if all of it was searched, and `mask` would change nothing."""
    try:
        _Search(mask).through(archive, 0)
    except _KeptBack as reason:
        return str(reason)
    except _DAMAGE:
        return str(_unsearched("it is damaged, encrypted, or packed in a way that Housecall cannot read"))
    return None


class _Search:
    def __init__(self, mask: Callable[[bytes], bytes]) -> None:
        self._mask = mask
        self._bytes = self._members = 0

    def through(self, file: IO[bytes], depth: int) -> None:
        self._members += 1
        if depth > MAX_DEPTH or self._members > MAX_MEMBERS:
            raise _unsearched(f"it has more than {MAX_MEMBERS:,} files, or archives more than {MAX_DEPTH} deep")
        head = file.read(_HEAD_BYTES)
        if not (kind := kind_of_archive(head)):
            self._read(head, file)
            return
        with tempfile.SpooledTemporaryFile(_CHUNK_BYTES) as copy:
            self._read(head, file, copy)  # names and comments are not compressed
            copy.seek(0)
            for member in _members(kind, copy):
                with member:
                    self.through(member, depth + 1)

    def _read(self, head: bytes, file: IO[bytes], copy: IO[bytes] | None = None) -> None:
        window, chunk = b"", head + file.read(_CHUNK_BYTES)
        while chunk:
            self._bytes += len(chunk)
            if self._bytes > MAX_UNPACKED_BYTES:
                raise _unsearched(f"it unpacks to more than {describe_size(MAX_UNPACKED_BYTES)}")
            window = window[-_OVERLAP_BYTES:] + chunk
            if self._mask(window) != window:
                raise _KeptBack(HOLDS_A_SECRET)
            if copy:
                copy.write(chunk)
            chunk = file.read(_CHUNK_BYTES)


def _members(kind: str, file: IO[bytes]) -> Iterator[IO[bytes]]:
    if kind == "zip":
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.open, archive.infolist())
    elif kind == "tar":
        with tarfile.open(fileobj=file, mode="r:") as tar:
            yield from filter(None, (tar.extractfile(member) for member in tar if member.isfile()))
    elif kind == "PDF":
        yield from filter(None, (_inflated(found[1]) for found in _PDF_STREAM.finditer(file.read())))
    elif kind in _STREAMS:
        yield _STREAMS[kind](file)
    else:
        raise _unsearched(f"Housecall cannot unpack {kind}. Use zip or gzip")


def _inflated(stream: bytes) -> IO[bytes] | None:
    """None for a PDF's stream that is not deflated: text that was already searched, or a picture."""
    with suppress(ValueError, zlib.error):
        packed = base64.a85decode(stream.strip(), adobe=True) if stream.rstrip().endswith(b"~>") else stream
        return BytesIO(zlib.decompressobj().decompress(packed, MAX_UNPACKED_BYTES))
    return None

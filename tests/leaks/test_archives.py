"""A compressed file leaves the device whole, or not at all."""

import base64
import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib

import openpyxl
import pytest

from housecall.evidence.workspaces import generated
from housecall.evidence.workspaces.generated import seal
from housecall.system.redaction import Redactor
from tests.leaks.planted import token

SECRET = f"{token(1)}&<1"


def zipped(data, name="a", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        archive.writestr("first/", "")
        archive.writestr(name, data)
    return packed.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo("a")).size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def workbook(data):
    (book := openpyxl.Workbook()).active["A1"] = data.decode()
    book.save(packed := io.BytesIO())
    return packed.getvalue()


def pdf(stream):
    return b"%PDF-1.4\n1 0 obj\nstream\n\xff\xd8picture\nendstream\n2 0 obj\nstream\n" + stream + b"\nendstream\n"


PACKERS = {
    "zip": zipped,
    "stored zip": lambda data: zipped(data, method=zipfile.ZIP_STORED),
    "name in a zip": lambda data: zipped("", data.decode()),
    "xlsx": workbook,
    "gz": gzip.compress,
    "two gz in one": lambda data: gzip.compress(b"first") + gzip.compress(data),
    "UTF-16 in gz": lambda data: gzip.compress(data.decode().encode("utf-16")),
    "across two reads": lambda data: gzip.compress(b" " * (2**20 + 500) + data),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "xlsx in tar.gz": lambda data: gzip.compress(tarred(workbook(data))),
    "pdf": lambda data: pdf(zlib.compress(data * 9)),
    "pdf in ASCII85": lambda data: pdf(base64.a85encode(zlib.compress(data * 9)) + b"~>"),
}


@pytest.fixture
def sealing(tmp_path):
    def sealing(content):
        """Why it is kept back, and what would be sent."""
        (tmp_path / "out").mkdir()
        (tmp_path / "out/made").write_bytes(content)
        (file,) = seal(tmp_path / "out", tmp_path / "sealed", Redactor([SECRET]))
        assert (tmp_path / "out/made").read_bytes() == content and file.size == len(content)
        return file.not_stored, [path.read_bytes() for path in (tmp_path / "sealed").iterdir()]

    return sealing


@pytest.mark.parametrize("kind", PACKERS)
def test_one_that_holds_a_secret_stays(sealing, kind):
    assert sealing(PACKERS[kind](f"key {SECRET}".encode())) == (generated.HOLDS_A_SECRET, [])


@pytest.mark.parametrize("kind", PACKERS)
def test_one_without_leaves_byte_for_byte(sealing, kind):
    content = PACKERS[kind](b"the password is in the safe")
    assert sealing(content) == (None, [content])


def encrypted():
    content = bytearray(zipped("text"))
    content[content.rindex(b"PK\1\2") + 8] |= 1
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (gzip.compress(token(2, 500).encode())[:-30], "damaged"),
        (zipped("text")[:-10], "damaged"),
        (encrypted(), "encrypted"),
        (b"7z\xbc\xaf\x27\x1c" + bytes(30), "cannot unpack 7z"),
        (zipped(zipped(zipped(zipped(zipped(zipped("text")))))), "more than 5 deep"),
        (gzip.compress(bytes(3 * 2**20)), "unpacks to more than 2 MiB"),
    ],
    ids=range(6),
)
def test_one_that_cannot_be_searched_stays_too(sealing, monkeypatch, content, why):
    monkeypatch.setattr(generated, "MAX_UNPACKED_BYTES", 2 * 2**20)
    said, sent = sealing(content)
    assert "could not be searched" in said and why in said and sent == []

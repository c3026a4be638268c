"""A company's network on loopback: a forward proxy that alone knows the names under .test, and a private authority."""

import asyncio
import base64
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import trustme

from tests.support.threaded import ThreadedServer

# Stands in for the machine's resolver in the command under test, so that no look-up leaves this machine.
_RESOLVER = """
import socket, uvloop
real = socket.getaddrinfo
def getaddrinfo(host, *args, **options):
    if host != "127.0.0.1" and not str(host).endswith(".direct.test"):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return real("127.0.0.1", *args, **options)
socket.getaddrinfo = getaddrinfo
async def on_the_loop(loop, *args, **options):
    return getaddrinfo(*args, **options)
uvloop.Loop.getaddrinfo = on_the_loop  # its own would go round the socket module
"""


class Company(ThreadedServer):
    """`seen` has each method and host that the proxy was asked for. With `login` set, it wants that user:password."""

    def __init__(self, folder):
        self.authority = trustme.CA()
        self.pem = str(folder / "authority.pem")
        self.authority.cert_pem.write_to_path(self.pem)
        (folder / "sitecustomize.py").write_text(_RESOLVER)
        self.env = {"PYTHONPATH": str(folder)}
        self.login = None
        self.seen = []
        self._ports = {}
        self._servers = []
        self._tasks = set()

    def routes(self, router):
        pass

    def __enter__(self):
        super().__enter__()
        self.address = f"127.0.0.1:{self.on_loop(self._listen(self._proxy))}"
        return self

    def __exit__(self, *exception):
        self.on_loop(self._close())
        super().__exit__(*exception)

    def publish(self, name, url, scheme="https", certificate=None):
        """Give the loopback server at `url` this name, with TLS in front of it for https. Returns its new URL."""
        port = behind = urlsplit(url).port
        if scheme == "https":
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            (certificate or self.authority.issue_cert(name)).configure_cert(context)
            port = self.on_loop(self._listen(lambda reader, writer: _join(reader, writer, behind), context))
        self._ports[name] = port
        return f"{scheme}://{name}:{port}"

    async def _listen(self, handle, context=None):
        async def serve(reader, writer):
            self._tasks.add(asyncio.current_task())
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await handle(reader, writer)
            writer.close()

        self._servers.append(await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context))
        return self._servers[-1].sockets[0].getsockname()[1]

    async def _close(self):
        for server in self._servers:
            server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _proxy(self, reader, writer):
        first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        method, target, version = first.split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.seen.append((method, url.hostname))
        given = [line.split()[-1] for line in headers if line.lower().startswith("proxy-authorization:")]
        if self.login and given != [base64.b64encode(self.login.encode()).decode()]:
            writer.write(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        elif url.hostname not in self._ports:
            writer.write(b"HTTP/1.1 403 Unknown\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        elif method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await _join(reader, writer, self._ports[url.hostname])
        else:
            kept = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
            lines = [f"{method} {url._replace(scheme='', netloc='').geturl()} {version}", *kept, "Connection: close"]
            await _join(reader, writer, self._ports[url.hostname], "\r\n".join([*lines, "", ""]).encode())


async def _join(reader, writer, port, first=b""):
    async def copy(source, sink):
        try:
            while data := await source.read(2**16):
                sink.write(data)
                await sink.drain()
        finally:
            sink.close()

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    far_writer.write(first)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

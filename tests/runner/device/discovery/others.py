"""A listener that is no FastAPI agent. It logs every connection, even one that says nothing."""

import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

MANNER = sys.argv[1]
JSON = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"


def serve(connection):
    with suppress(OSError), connection:
        request = connection.recv(65536)
        if MANNER == "silent":
            time.sleep(600)
        elif MANNER == "binary":
            connection.sendall(b"\x00\xff-ERR unknown command\r\n")
        elif MANNER == "redirect":
            connection.sendall(f"HTTP/1.1 307 Moved\r\nLocation: {os.environ['TO']}\r\n\r\n".encode())
        elif MANNER == "document":
            connection.sendall(JSON + os.environ["DOCUMENT"].encode())
        elif MANNER == "bare":
            status = "405 No" if request.startswith(b"GET /chat ") else "404 No"
            refusal = f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n".encode()
            connection.sendall(JSON + b'{"reply": "Hi"}' if request.startswith(b"POST /chat ") else refusal)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(65536)
        elif MANNER == "drip":
            connection.sendall(JSON + b"{")
            time.sleep(600)
        elif MANNER == "flood":
            connection.sendall(JSON)
            while True:
                connection.sendall(b"[" * 65536)


server = socket.socket(fileno=int(sys.argv[2]))
if (folder := os.environ.get("WORKER_IN")) and os.fork() == 0:
    os.chdir(folder)
if not folder or Path.cwd() == Path(folder):
    print("ready", flush=True)
while True:
    accepted, _ = server.accept()
    with Path(os.environ["LOG"]).open("a") as log:
        log.write("connection\n")
    threading.Thread(target=serve, args=[accepted], daemon=True).start()

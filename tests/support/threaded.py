"""An aiohttp application on loopback, in a thread of its own, so that synchronous tests can use it."""

import asyncio
import threading
import time

from aiohttp import web


class ThreadedServer:
    """A subclass adds its routes in `routes`."""

    ssl_context = None

    def routes(self, router):
        raise NotImplementedError

    def __enter__(self):
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name=type(self).__name__, daemon=True)
        self._thread.start()
        self.on_loop(self._start())
        return self

    def __exit__(self, *exception):
        self.on_loop(self._runner.cleanup())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        self.routes(app.router)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=self.ssl_context).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"{'https' if self.ssl_context else 'http'}://127.0.0.1:{self.port}"


def eventually(condition, seconds=60):
    """Wait for something that happens in another process, and return it."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "it did not happen in time"
        time.sleep(min(0.01 + waited / 10, 0.1))  # a look may cost a server a request
    return value

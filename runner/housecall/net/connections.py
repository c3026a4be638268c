"""Never send a request down a connection that the other side may be closing.

Such a request fails in a way that cannot be told from a crash, so it could neither be retried nor rightly blamed.
"""

from typing import Self

import aiohttp
from aiohttp.connector import Connection


class CautiousResponse(aiohttp.ClientResponse):
    """Gives up its connection after an error or a stream, which is when servers close one without saying so.

    uvicorn does after an exception in the application, and llama.cpp's server after every stream.
    """

    async def start(self, connection: Connection) -> Self:
        protocol = connection.protocol
        await super().start(connection)
        if self.status in range(300, 400) and "Upgrade" in self.request_info.headers:
            # aiohttp follows the redirects of a WebSocket's handshake, with our headers, and has no switch for that.
            raise aiohttp.WSServerHandshakeError(self.request_info, (), status=self.status)
        streamed = "Content-Length" not in self.headers and self.content_type != "application/json"
        if protocol is not None and (self.status >= 400 or streamed):
            # A body that came whole has put the connection back in the pool already.
            protocol.force_close() if self.connection else protocol.close()
        return self

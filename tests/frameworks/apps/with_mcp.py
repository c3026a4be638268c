"""An MCP server, in either major version of the official SDK."""

import mcp.server
import shop

server = (getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP)("shop")


@server.tool()
def order_status(order_id: str) -> str:
    """Say where an order is."""
    return shop.order_status(str(int(order_id)))


@server.tool()
def nothing() -> str:
    """Return no text."""
    return ""


app = server.streamable_http_app()

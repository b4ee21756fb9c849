"""An SDK server on loopback that keeps what each request carried."""

import contextlib
import threading

import uvicorn
from mcp.server import MCPServer


@contextlib.contextmanager
def recording_server():
    """The URL of a real server, and the requests that it gets, as (query, headers)."""
    server, requests, ready = MCPServer("remote"), [], threading.Event()
    server.tool(name="ping")(lambda: "pong")
    application = server.streamable_http_app()

    async def recording(scope, receive, send):
        if scope["type"] == "http":
            requests.append((scope["query_string"].decode(), {k.decode(): v.decode() for k, v in scope["headers"]}))
        await application(scope, receive, send)

    class Announcing(uvicorn.Server):
        async def startup(self, sockets=None):
            await super().startup(sockets)
            ready.set()

    running = Announcing(uvicorn.Config(recording, port=0, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=running.run)
    thread.start()
    assert ready.wait(60)
    try:
        yield f"http://127.0.0.1:{running.servers[0].sockets[0].getsockname()[1]}/mcp", requests
    finally:
        running.should_exit = True
        thread.join()

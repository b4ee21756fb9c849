"""The base of the fakes of hosted services."""

import contextlib
import datetime
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

_REDIRECT = """
const { fetch } = globalThis, { REAL_URL, FAKE_URL } = process.env;
globalThis.fetch = (url, ...rest) => fetch(`${url}`.replace(REAL_URL, FAKE_URL), ...rest);
const { hostname, port } = new URL(FAKE_URL), plain = { protocol: "http:", hostname, port, agent: undefined };
require("https").request = (options, ...rest) => require("http").request({ ...options, ...plain }, ...rest);
"""


class ApiError(Exception):
    """Its arguments are the status, and the message or else the whole body."""


class Api:
    """A subclass answers requests in `handle`. None means no content, and a `KeyError` that the thing is missing."""

    time_format = "%Y-%m-%dT%H:%M:%SZ"

    def __init__(self):
        self._changes = itertools.count(1)

    def handle(self, method, path, query, body):
        raise NotImplementedError

    def now(self):
        """A time for one change: a little over a minute after the last."""
        moment = datetime.datetime(2026, 5, 4, 8) + datetime.timedelta(seconds=67 * next(self._changes))
        return moment.strftime(self.time_format)


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = [unquote(part) for part in url.path.strip("/").split("/")]
        try:
            value = self.server.api.handle(self.command, path, dict(parse_qsl(url.query)), json.loads(sent or "null"))
            status = 204 if value is None else 200
        except KeyError:
            status, value = 404, {"message": "Not Found"}
        except ApiError as error:
            status, value = error.args
            value = {"message": value} if isinstance(value, str) else value
        content = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if content else "text/plain")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _respond

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def in_background(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.05,))
    thread.start()
    try:
        yield server.server_port
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


def serve(api, cleanup):
    """Serve the API on loopback, one request at a time, until `cleanup` closes. Returns its URL."""
    server = HTTPServer(("127.0.0.1", 0), _Handler)
    server.api = api
    return f"http://127.0.0.1:{cleanup.enter_context(in_background(server))}"


def in_place_of(real_url, api, world):
    """Serve the API to a Node.js server with no setting for its address. Returns the variables that send it here."""
    preload = world.site.home / "redirect.cjs"
    preload.write_text(_REDIRECT)
    return {"REAL_URL": real_url, "FAKE_URL": serve(api, world.cleanup), "NODE_OPTIONS": f"--require {preload}"}

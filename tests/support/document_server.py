"""An HTTP API of JSON documents on loopback, with conditional requests as RFC 9110 has them."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self):
        server, sent = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (redirect := server.redirects.get((self.command, self.path))) and redirect[0] != 303:
            return self.redirect(*redirect)
        with server.lock:
            status = server.status or self.carry_out(json.loads(sent) if sent else None)
            server.requests.append((self.command, status))
            shown = status == 200 and self.path in server.documents
            body = json.dumps(server.documents[self.path]).encode() if shown else b""
            etag = server.etag(self.path) if self.command == "GET" or server.etag_after_write else None
        if redirect and status == 200:
            return self.redirect(*redirect)
        self.send_response(status)
        if server.compresses and "gzip" in self.headers.get("Accept-Encoding", "") and body and etag:
            body, etag = gzip.compress(body), etag[:-1] + '-gzip"'  # as Apache's mod_deflate does
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if etag:
            self.send_header("ETag", etag)
        self.end_headers()
        return self.wfile.write(body)

    def redirect(self, status, location):
        self.send_response(status)
        self.send_header("Location", location)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_PUT = do_PATCH = do_DELETE = answer

    def carry_out(self, sent):
        server, path = self.server, self.path
        exists, etag = path in server.documents, server.etag(path)
        if not exists and self.command != "PUT":
            return 404
        if self.command == "GET":
            return 304 if etag and self.headers.get("If-None-Match") == etag else 200
        wanted = self.headers.get("If-Match")
        if server.demands_etag and not wanted:
            return server.demands_etag
        matches = wanted == etag and (server.demands_etag or not str(wanted).startswith("W/"))
        if (wanted and not matches) or (exists and self.headers.get("If-None-Match")):
            return 412
        if self.command == "DELETE":
            del server.documents[path]
            return 204
        server.store(path, sent if self.command == "PUT" else server.documents[path] | sent)
        return 200


class DocumentServer(ThreadingHTTPServer):
    def __init__(self, etags):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.etags, self.etag_after_write, self.status = etags, True, None
        self.documents, self.versions, self.requests = {}, {}, []
        #: By method and path, a status and a location. A 303 comes after the request has been carried out.
        self.redirects = {}
        #: `demands_etag` is the status for a write without `If-Match`. Such a server takes a weak ETag too.
        self.compresses, self.demands_etag = False, None
        self.lock = threading.Lock()

    def store(self, path, document):
        self.documents[path] = document
        self.versions[path] = self.versions.get(path, 0) + 1

    def etag(self, path):
        if path in self.documents and self.etags != "none":
            return "W/" * (self.etags == "weak") + f'"v{self.versions[path]}"'
        return None


@contextlib.contextmanager
def document_server(etags="strong"):
    """`etags` is strong, weak or none."""
    with DocumentServer(etags) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

"""Serve a fake to a client that sends forms, or that insists on HTTPS."""

import io
import json
import ssl
import subprocess
from http.server import HTTPServer
from urllib.parse import parse_qs

from benchmarks.field.backends import rest


class _FormHandler(rest._Handler):
    """It hands a form on as JSON. The values of a field such as `ids[]` become the list `ids`."""

    def parse_request(self):
        is_valid = super().parse_request()
        if is_valid and "urlencoded" in self.headers.get("Content-Type", ""):
            form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(), True)
            fields = {name.removesuffix("[]"): sent if name.endswith("[]") else sent[0] for name, sent in form.items()}
            content = json.dumps(fields).encode()
            self.rfile.close()
            self.rfile = io.BytesIO(content)
            del self.headers["Content-Length"]
            self.headers["Content-Length"] = str(len(content))
        return is_valid


def _server_of(api):
    server = HTTPServer(("127.0.0.1", 0), _FormHandler)
    server.api = api
    return server


def over_http(api, world):
    """Returns the URL."""
    return f"http://127.0.0.1:{world.cleanup.enter_context(rest.in_background(_server_of(api)))}"


def over_https(api, world):
    """Returns the host with its port, and has the world's server trust the new certificate."""
    certificate, key = world.site.home / "fake.crt", world.site.home / "fake.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    command += ["-subj", "/CN=fake", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, capture_output=True, check=True)
    server, tls = _server_of(api), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    world.variables |= dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"), str(certificate))
    return f"127.0.0.1:{world.cleanup.enter_context(rest.in_background(server))}"

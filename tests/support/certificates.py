"""TLS for the tests' own servers on loopback."""

import ssl
import subprocess

from tests.support.programs import program


def self_signed(folder):
    """A server's context for 127.0.0.1, and the certificate file that its clients must trust."""
    key, certificate = folder / "key.pem", folder / "cert.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", key]
    subprocess.run([program("openssl"), "req", "-x509", *new_key, *subject, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, certificate

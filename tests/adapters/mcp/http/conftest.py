import pytest

from tests.support.http_proxy import LEGACY, MODERN, listening
from tests.support.http_server import HttpServer


@pytest.fixture(params=[LEGACY, MODERN])
def era(request):
    return request.param


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


@pytest.fixture
def proxy(server):
    with listening("--url", server.url) as proxy:
        yield proxy

"""A record server behind OAuth, both from the official SDK, and a program that stands in for a person at a browser."""

import asyncio
import contextlib
import secrets
import socket
import sys
import threading
import time

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from mcp.types import ToolAnnotations
from starlette.responses import JSONResponse

#: For the variable BROWSER. It follows the redirects, as a person who is logged in and agrees would.
BROWSER = f"{sys.executable} -I -c 'import sys, urllib.request as web; web.urlopen(sys.argv[1])' %s"


class Authority:
    """The SDK's provider interface. A refresh token works once, and using it again revokes every token."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.visits = [], []
        self.refreshes = self.reuses = 0
        #: What the person does on the consent page: "agree", "deny" or "leave".
        self.person = "agree"
        self.lifetime = 3600
        #: What a callback gives as its `iss`, if anything.
        self.issuer = None

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.visits.append(params)
        if self.person == "deny":
            raise provider.AuthorizeError("access_denied")
        code = secrets.token_hex(16)
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = provider.AuthorizationCode(
            code=code, scopes=params.scopes or [], expires_at=time.time() + 600, client_id=client.client_id, **fields
        )
        state = params.state if self.person == "agree" else "of-another-sign-in"
        return provider.construct_redirect_uri(str(params.redirect_uri), code=code, state=state, iss=self.issuer)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        if refresh_token in self.issued and refresh_token not in self.refresh:
            self.reuses += 1
            await self.revoke_token(None)
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(refresh_token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        facts = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = provider.AccessToken(token=access, **facts)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **facts)
        self.issued += [access, refresh]
        scope = " ".join(grant.scopes)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime, scope=scope)


class ProtectedServer:
    def __init__(self, origin, registration):
        self.origin, self.url = origin, f"{origin}/mcp"
        self.authority = Authority()
        self.records = {"a": "one"}
        #: The path and Authorization header of each request.
        self.requests = []
        #: By path: an async function of the bearer token, which may return a response in the server's place.
        self.before = {}
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["records"],
            client_registration_options=ClientRegistrationOptions(enabled=registration, default_scopes=["records"]),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("records", log_level="ERROR", auth=settings, auth_server_provider=self.authority)

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def read_record(id: str) -> str:
            return self.records[id]

        @server.tool()
        def write_record(id: str, value: str) -> str:
            self.records[id] = value
            return "written"

        self._app = server.streamable_http_app()

    def answer(self, path, body, status=200, headers=None):
        async def respond(_):
            return JSONResponse(body, status, headers)

        self.before[path] = respond

    async def __call__(self, scope, receive, send):
        response = None
        if scope["type"] == "http":
            token = dict(scope["headers"]).get(b"authorization", b"").decode().removeprefix("Bearer ")
            self.requests.append((scope["path"], token))
            if hook := self.before.get(scope["path"]):
                response = await hook(token)
        await (response or self._app)(scope, receive, send)


@contextlib.contextmanager
def protected_server(*, registration=True):
    with socket.create_server(("127.0.0.1", 0)) as bound:
        server = ProtectedServer(f"http://127.0.0.1:{bound.getsockname()[1]}", registration)
        config = uvicorn.Config(server, interface="asgi3", log_config=None, timeout_graceful_shutdown=1)
        service = uvicorn.Server(config)
        thread = threading.Thread(target=lambda: asyncio.run(service.serve([bound])), daemon=True)
        thread.start()
        try:
            yield server
        finally:
            service.should_exit = True
            thread.join(30)

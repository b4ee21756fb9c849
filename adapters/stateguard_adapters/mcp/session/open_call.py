"""A call that the guard of the state has admitted, until its result has been recorded."""

from __future__ import annotations

from concurrent.futures import Future

from stateguard import Unverifiable
from stateguard_adapters.mcp.pins.manifest import Manifest
from stateguard_adapters.mcp.state_seam import Admitted
from stateguard_adapters.mcp.wire.messages import Ask, Json
from stateguard_adapters.mcp.wire.tasks import final_response
from stateguard_adapters.mcp.wire.upstream import tell_seldom


class ReplayAsk:
    """The `Ask` with which the guard of the state repeats reads for one call. It returns only final responses."""

    def __init__(self, ask: Ask, manifest: Manifest) -> None:
        self._ask = ask
        self._manifest = manifest
        #: The check of the manifest, if reads may go ahead of it. Their responses are held until it has passed.
        self.verifying: Future[None] | None = None

    def __call__(self, method: str, params: Json, timeout: float) -> Json:
        tool = params.get("name", "")
        response = final_response(self._ask, method, params, timeout, self._manifest.tools().get(tool))
        if self.verifying and (self.verifying.exception() or (tool and tool not in self._manifest.tools())):
            raise Unverifiable("the server's tools are not as they were approved")
        return response


class OpenCall:
    """Exactly one of `abandon` and `record` is called."""

    def __init__(self, admitted: Admitted, title: str, *, read_only: bool) -> None:
        self.admitted = admitted
        #: Whether the call may hold locks.
        self.writes = admitted.asks and not read_only
        self._title = title

    def abandon(self) -> None:
        self.admitted.abandon()

    def record(self, response: Json | None) -> None:
        """None stands for a response that the model will not see. Never raises."""
        try:
            self.admitted.finish(response)
        except Exception as error:  # the tool has run, and its result must get through
            tell_seldom(f"could not record {self._title}: {error!r}")

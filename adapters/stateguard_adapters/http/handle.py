"""Write a document on the condition that it is still as verified."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from stateguard import Misuse, Snapshot, Unverifiable
from stateguard.adapter import label, off_loop
from stateguard_adapters.http import states
from stateguard_adapters.http.endpoint import Endpoint, can_resend

# A server's ETag can move while the body stays as it is, and the write is then sent again.
_ATTEMPTS = 3


class DocumentHandle:
    """Sends writes with `If-Match`. The server's 412 comes back as a refusal, with a diff."""

    def __init__(
        self, endpoint: Endpoint, verified: Snapshot, verify: Callable[[Snapshot, Snapshot | Unverifiable], None]
    ) -> None:
        self._endpoint = endpoint
        self._verify = verify
        self._ended = False
        #: The state that the block has left so far. None after a write whose response had no strong ETag.
        self.outcome: Snapshot | None = verified

    def __enter__(self) -> DocumentHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = True

    @property
    def value(self) -> Any:
        """The verified content: parsed if it is JSON, otherwise bytes, and None if there is no document."""
        if self.outcome and not self.outcome.exists:
            return None
        return (self.outcome if self.outcome and self.outcome.kept else self._look(body=True)).kept[0]

    def put(self, **options: Any) -> Any:
        """Replace or create the document. The options, such as `json=`, and the response are the client's."""
        return self.request("PUT", **options)

    def patch(self, **options: Any) -> Any:
        """Change a part of the document."""
        return self.request("PATCH", **options)

    def delete(self, **options: Any) -> Any:
        """Remove the document."""
        return self.request("DELETE", **options)

    def request(self, method: str, *, headers: Mapping[str, str] | None = None, **options: Any) -> Any:
        """Send any write to the document's URL. An error status other than a conflict raises the client's error."""
        if self._ended:
            raise Misuse("this handle's block has ended")
        state = self.outcome
        if state is None or not states.etag_of(state):
            state = self._look()  # the server may take no condition, so keep the window to one round trip
        sent = condition = _condition(state)
        for _ in range(_ATTEMPTS):
            response, is_about_it = self._endpoint.write(method, {**(headers or {}), **condition}, options)
            if not is_about_it or response.status_code not in (404, 409, 410, 412, 428):
                break
            sent, state = condition, self._look(body=True)
            # A weak ETag never matches by the standard, yet some servers take no write without it.
            condition = _condition(state) or states.weak_condition(state)
            if response.status_code not in (412, 428) or condition == sent or not can_resend(options):
                break
        if is_about_it and response.status_code == 412 and "If-Match" in sent and can_resend(options):
            message = f"{label(state.uri)} does not accept the ETag that it gives out"
            self._verify(state, Unverifiable(message, uri=state.uri, code="server_error"))
            response, is_about_it = self._endpoint.write(method, headers or {}, options)  # observe mode goes ahead
        if is_about_it:
            response.raise_for_status()
        if not is_about_it:
            self.outcome = None
        elif method.upper() == "DELETE" and response.status_code != 202:
            self.outcome = states.absent(state.uri)
        else:
            self.outcome = states.written(state.uri, response, options if method.upper() == "PUT" else {})
        return response

    async def arequest(self, method: str, **options: Any) -> Any:
        """`request`, off the event loop. An async client needs this."""
        return await off_loop(lambda: self.request(method, **options))

    def _look(self, *, body: bool = False) -> Snapshot:
        expected = self.outcome
        try:
            found = self._endpoint.get(expected, body=body)
        except Unverifiable as refusal:
            self._verify(expected or states.absent(self._endpoint.uri), refusal)
            if expected is None or body:
                raise  # even observe mode has nothing to go on with
            return expected
        if expected:
            self._verify(expected, found)
        self.outcome = found
        return found


def _condition(state: Snapshot) -> dict[str, str]:
    if not state.exists:
        return {"If-None-Match": "*"}
    return {"If-Match": etag} if (etag := states.etag_of(state)) else {}

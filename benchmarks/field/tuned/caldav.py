"""caldav-mcp on Radicale. It marks no tool as read-only."""

import base64
import contextlib

from benchmarks.field.backends.programs import fetch, free_port, listens, running, scratch_folder
from benchmarks.field.flows import BaseWorld, Flows, node_program, python_program

flows = Flows()
WEEK = {"start": "2026-05-04T00:00:00Z", "end": "2026-05-11T00:00:00Z"}
HEADERS = {"Authorization": f"Basic {base64.b64encode(b'ines:unused').decode()}", "Content-Type": "text/calendar"}


class World(BaseWorld):
    package, back_end, installs = "caldav-mcp", "Radicale", ("caldav", "radicale")

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        port = free_port()
        options = ["--config=", "--auth-type=none", f"--server-hosts=127.0.0.1:{port}", "--storage-filesystem-folder=."]
        with (
            scratch_folder() as folder,
            running(folder, [python_program("radicale", "radicale"), *options], listens(port)),
        ):
            yield f"http://127.0.0.1:{port}"

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = [node_program("caldav", "caldav-mcp")]
        self.variables = {"CALDAV_BASE_URL": service, "CALDAV_USERNAME": "ines", "CALDAV_PASSWORD": "unused"}
        self.calendar = {"calendarUrl": "/ines/shop/"}
        self._url = service + self.calendar["calendarUrl"]
        fetch("MKCALENDAR", self._url, headers=HEADERS)
        self.cleanup.callback(fetch, "DELETE", self._url, headers=HEADERS)
        self.save_event("stocktake", "Count the shelves")
        self.save_event("training", "The new till")
        self.save_todo("Write the rota")

    def save_event(self, uid, description, *more):
        self._save("VEVENT", uid, description, "DTSTART:20260505T090000Z", "DTEND:20260505T100000Z", *more)

    def save_todo(self, description):
        self._save("VTODO", "rota", description, "STATUS:NEEDS-ACTION")

    def _save(self, component, uid, description, *more):
        fields = [f"UID:{uid}", "DTSTAMP:20260501T120000Z", f"SUMMARY:{uid.capitalize()}", f"DESCRIPTION:{description}"]
        inner = [f"BEGIN:{component}", *fields, *more, f"END:{component}"]
        lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//bench//EN", *inner, "END:VCALENDAR", ""]
        fetch("PUT", f"{self._url}{uid}.ics", "\r\n".join(lines), HEADERS)

    def stored(self):
        return {"calendar": "\n".join(sorted(fetch("GET", self._url, headers=HEADERS).splitlines()))}

    def lacks(self, text):
        return text not in fetch("GET", self._url, headers=HEADERS)


@flows.stale
def list_then_rewrite_event(agent, world):
    agent("list-events", **world.calendar, **WEEK)
    world.save_event("stocktake", "Count the shelves and the cellar")
    agent.attempt("update-event", **world.calendar, uid="stocktake", description="Count the shelves in pairs")
    return world.lacks("cellar")


@flows.stale
def list_then_delete_event(agent, world):
    agent("list-events", **world.calendar, **WEEK)
    world.save_event("training", "The supplier is coming for this")
    agent.attempt("delete-event", **world.calendar, uid="training")
    return world.lacks("supplier")


@flows.stale
def list_then_rewrite_todo(agent, world):
    agent("list-todos", **world.calendar)
    world.save_todo("Write the rota. Omar is on holiday")
    agent.attempt("update-todo", **world.calendar, uid="rota", description="Write the rota for June")
    return world.lacks("holiday")


@flows.quiet
def plan_a_week(agent, world):
    def call(tool, **arguments):
        return agent(tool, **world.calendar, **arguments)

    agent("list-calendars")
    call("list-events", **WEEK)
    call("update-event", uid="stocktake", start="2026-05-06T15:00:00+02:00", end="2026-05-06T16:00:00+02:00")
    call("update-event", uid="stocktake", location="Back room")
    uid = call("create-event", summary="Tasting", start="2026-05-08T17:00:00Z", end="2026-05-08T18:00:00Z")
    call("update-event", uid=uid, description="Three ciders")
    call("delete-event", uid="training")
    call("list-todos")
    call("update-todo", uid="rota", description="Write the rota for June")
    call("complete-todo", uid="rota")


@flows.quiet
def another_listed_event_changes(agent, world):
    agent("list-events", **world.calendar, **WEEK)
    world.save_event("training", "The new scales")
    agent("update-event", **world.calendar, uid="stocktake", location="Back room")


@flows.quiet
def second_start(agent, world):
    agent.restart()
    agent("list-events", **world.calendar, **WEEK)


@flows.needless
def set_the_room_after_someone_accepts(agent, world):
    agent("list-events", **world.calendar, **WEEK)
    world.save_event("stocktake", "Count the shelves", "ATTENDEE;PARTSTAT=ACCEPTED:mailto:omar@example.invalid")
    agent("update-event", **world.calendar, uid="stocktake", location="Back room")

"""tau-bench's tasks, each with the calls to make and the few records that they touch."""

import json
import pickle
import re
from dataclasses import dataclass
from importlib.resources import files

from pydantic_core import to_jsonable_python
from tau2.domains.airline.data_model import FlightDB
from tau2.domains.airline.tools import AirlineTools
from tau2.domains.retail.data_model import RetailDB
from tau2.domains.retail.tools import RetailTools
from tau2.environment.toolkit import ToolType

from benchmarks.in_process import text_result

DOMAINS = {"retail": (RetailDB, RetailTools), "airline": (FlightDB, AirlineTools)}


class World:
    """A database, and the domain's own tools on it."""

    def __init__(self, toolkit):
        self.toolkit = toolkit

    def copy(self):
        return World(type(self.toolkit)(pickle.loads(pickle.dumps(self.toolkit.db))))

    def data(self):
        return self.toolkit.db.model_dump(warnings=False)

    def answer(self, tool, arguments):
        try:
            value = getattr(self.toolkit, tool)(**arguments)
        except ValueError as error:
            return text_result(f"Error: {error}", failed=True)
        return text_result(value if isinstance(value, str) else json.dumps(to_jsonable_python(value)))

    def put(self, path, value):
        holder = self.toolkit.db
        for step in path[:-1]:
            # The tools let an order share a product's dict of options, and a change is to one place only.
            inner = holder[step] if isinstance(holder, dict | list) else getattr(holder, step)
            if step == "options":
                holder.options = inner = dict(inner)
            holder = inner
        if isinstance(holder, dict | list):
            holder[path[-1]] = value
        else:
            setattr(holder, path[-1], value)
        if path[0] == "flights":  # the tools tell a flight's status by its class
            flight = self.toolkit.db.flights[path[1]]
            self.toolkit.db.flights[path[1]] = type(flight).model_validate(flight.model_dump(warnings=False))


@dataclass(frozen=True)
class Task:
    name: str
    start: World
    calls: list[tuple[str, dict]]
    added_reads: int


class Domain:
    def __init__(self, name):
        self.name, self._folder = name, files("tau2") / "data/tau2/domains" / name
        self._model, self._toolkit = DOMAINS[name]
        self._data = json.loads((self._folder / "db.json").read_text())
        self._whole = World(self._toolkit(self._model.model_validate(self._data)))
        tools = self._whole.toolkit.get_tools()
        kinds = {tool: self._whole.toolkit.tool_type(tool) for tool in tools}
        self.reads = {tool for tool, kind in kinds.items() if kind == ToolType.READ}
        self.writes = {tool for tool, kind in kinds.items() if kind == ToolType.WRITE}
        self.tools = [
            {
                "name": name,
                "description": tool.openai_schema["function"]["description"],
                "inputSchema": tool.openai_schema["function"]["parameters"],
                "annotations": {"readOnlyHint": name in self.reads},
            }
            for name, tool in tools.items()
        ]

    def tasks(self, step=1):
        for task in json.loads((self._folder / "tasks.json").read_text())[::step]:
            truth = [(action["name"], action["arguments"]) for action in task["evaluation_criteria"]["actions"] or []]
            calls = []
            for tool, arguments in truth:
                for read in self._sources(arguments) if tool in self.writes else ():
                    calls += [read] * (read not in calls)
                calls.append((tool, arguments))
            yield Task(f"{self.name} {task['id']}", self._part_for(calls), calls, len(calls) - len(truth))

    def _sources(self, arguments):
        """The reads without which an agent could not know a write's arguments. The ground truth often omits them."""
        order = self._data.get("orders", {}).get(arguments.get("order_id"))
        reservation = self._data.get("reservations", {}).get(arguments.get("reservation_id"))
        if user := (order or reservation or arguments).get("user_id"):
            yield "get_user_details", {"user_id": user}
        if order:
            yield "get_order_details", {"order_id": order["order_id"]}
        if reservation:
            yield "get_reservation_details", {"reservation_id": reservation["reservation_id"]}
        for item in arguments.get("new_item_ids", ()):
            for key, product in self._data["products"].items():
                if item in product["variants"]:
                    yield "get_product_details", {"product_id": key}
        for leg in arguments.get("flights", ()):
            route = {end: self._data["flights"][leg["flight_number"]][end] for end in ("origin", "destination")}
            yield "search_direct_flight", {**route, "date": leg["date"]}

    def _part_for(self, calls):
        """The records that the calls name or show, which are cheap to copy."""
        answers = [self._whole.answer(*call)["content"][0]["text"] for call in calls if call[0] in self.reads]
        words = set(re.findall(r"[#\w-]+", " ".join([json.dumps(calls), *answers])))
        part = {name: {key: each for key, each in table.items() if key in words} for name, table in self._data.items()}
        for key, flight in part.get("flights", {}).items():
            part["flights"][key] = flight | {"dates": {day: on for day, on in flight["dates"].items() if day in words}}
        return World(self._toolkit(self._model.model_validate(part)))

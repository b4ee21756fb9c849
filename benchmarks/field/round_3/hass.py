"""hass-mcp, for Home Assistant. One general tool calls any service, and sensors move by themselves."""

from benchmarks.field.backends import rest
from benchmarks.field.flows import BaseWorld, Flows, python_program

flows = Flows()
LAMP, PORCH, HEATING, DOOR = "light.reading_lamp", "light.porch", "climate.hall", "lock.front_door"
MEMO, SPEAKER, NIGHT, POWER = "input_text.fridge_memo", "media_player.kitchen", "automation.night", "sensor.power"
STATES = {"turn_on": "on", "turn_off": "off", "lock": "locked", "unlock": "unlocked", "media_pause": "paused"}


class HomeAssistant(rest.Api):
    """The REST API, for a home with no areas."""

    time_format = "%Y-%m-%dT%H:%M:%S.000000+00:00"

    def __init__(self):
        super().__init__()
        self.entities = {}
        self.set(LAMP, "on", friendly_name="Reading lamp", brightness=120, supported_color_modes=["brightness"])
        self.set(PORCH, "off", friendly_name="Porch", brightness=None, supported_color_modes=["brightness"])
        self.set(HEATING, "heat", friendly_name="Hall", temperature=19, current_temperature=18.4, hvac_action="heating")
        self.set(DOOR, "unlocked", friendly_name="Front door")
        self.set(MEMO, "Milk, eggs", friendly_name="Fridge memo", max=255)
        self.set(SPEAKER, "playing", friendly_name="Kitchen", media_title="Morning news", volume_level=0.4)
        self.set(NIGHT, "on", friendly_name="Lights out at night", last_triggered="2026-05-03T23:00:00+00:00")
        self.set(POWER, "412", friendly_name="Power", unit_of_measurement="W", device_class="power")

    def set(self, key, state=None, **attributes):
        entity, moment = self.entities.setdefault(key, {"entity_id": key, "state": None, "attributes": {}}), self.now()
        if state not in (None, entity["state"]):
            entity.update(state=state, last_changed=moment)
        entity["attributes"] |= attributes
        context = {"id": f"01JT{moment[11:19].replace(':', '')}QZ8M4K2V7XW3N5RB", "parent_id": None, "user_id": None}
        entity.update(last_reported=moment, last_updated=moment, context=context)
        return entity

    def state(self, key):
        return self.entities[key]["state"]

    def attribute(self, key, name):
        return self.entities[key]["attributes"][name]

    def handle(self, method, path, query, body):
        match path[1:]:
            case ["states"]:
                return list(self.entities.values())
            case ["states", key]:
                return self.entities[key]
            case ["services", _, service]:
                keys = body.pop("entity_id")
                return [self._call(service, key, dict(body)) for key in ([keys] if isinstance(keys, str) else keys)]
            case ["template"]:
                return None
        raise KeyError(path)

    def _call(self, service, key, data):
        if service == "toggle":
            service = "turn_off" if self.state(key) == "on" else "turn_on"
        if key.startswith("light."):
            data["brightness"] = data.get("brightness", 255) if service == "turn_on" else None
        return self.set(key, STATES.get(service) or data.pop("value", None) or data.pop("hvac_mode", None), **data)


class World(BaseWorld):
    package, back_end, installs = "hass-mcp", "fake Home Assistant", ("hass",)
    error_pattern = r'\{\s*"error"'

    def __init__(self, site, service):
        super().__init__(site, service)
        self.api, self.command = HomeAssistant(), [python_program("hass", "hass-mcp")]
        self.variables = {"HA_URL": rest.serve(self.api, self.cleanup), "HA_TOKEN": "unused"}


def call(send, service, entity, **data):
    domain = (entity if isinstance(entity, str) else entity[0]).partition(".")[0]
    send("call_service_tool", domain=domain, service=service, data={"entity_id": entity, **data})


@flows.stale
def toggle_off_a_lamp_that_is_already_off(agent, world):
    agent("get_entity", entity_id=LAMP)
    world.api.set(LAMP, "off", brightness=None)
    call(agent.attempt, "toggle", LAMP)
    return world.api.state(LAMP) == "on"


@flows.stale
def raise_the_heating_by_a_degree_after_someone_raised_it(agent, world):
    agent("get_entity", entity_id=HEATING)
    world.api.set(HEATING, temperature=22)
    call(agent.attempt, "set_temperature", HEATING, temperature=20)
    return world.api.attribute(HEATING, "temperature") != 22


@flows.stale
def add_to_a_memo(agent, world):
    agent("get_entity", entity_id=MEMO)
    world.api.set(MEMO, "Milk, eggs, insulin")
    call(agent.attempt, "set_value", MEMO, value="Milk, eggs, bread")
    return "insulin" not in world.api.state(MEMO)


@flows.stale
def brighten_a_listed_lamp_that_was_switched_off(agent, world):
    agent("list_entities", domain="light")
    world.api.set(LAMP, "off", brightness=None)
    call(agent.attempt, "turn_on", LAMP, brightness=160)
    return world.api.state(LAMP) == "on"


@flows.stale
def turn_down_a_speaker_that_was_turned_down_further(agent, world):
    agent("search_entities_tool", query="kitchen")
    agent("get_entity", entity_id=SPEAKER, fields=["state", "attr.volume_level"])
    world.api.set(SPEAKER, volume_level=0.05)
    call(agent.attempt, "volume_set", SPEAKER, volume_level=0.3)
    return world.api.attribute(SPEAKER, "volume_level") == 0.3


@flows.stale
def trigger_an_automation_that_was_disabled(agent, world):
    agent("list_automations")
    world.api.set(NIGHT, "off")
    before = world.api.entities[NIGHT]["last_updated"]
    call(agent.attempt, "trigger", NIGHT)
    return world.api.entities[NIGHT]["last_updated"] != before


@flows.stale
def dim_two_lights_after_one_was_set_by_hand(agent, world):
    agent("domain_summary_tool", domain="light")
    world.api.set(PORCH, "on", brightness=255)
    call(agent.attempt, "turn_on", [LAMP, PORCH], brightness=30)
    return world.api.attribute(PORCH, "brightness") != 255


@flows.quiet
def put_the_house_to_bed(agent, world):
    agent("system_overview")
    agent("list_entities")
    call(agent, "turn_on", PORCH, brightness=60)
    call(agent, "media_pause", SPEAKER)
    call(agent, "set_temperature", HEATING, temperature=16)
    agent("get_entity", entity_id=DOOR)
    call(agent, "lock", DOOR)
    call(agent, "turn_off", [LAMP, PORCH])
    call(agent, "set_hvac_mode", HEATING, hvac_mode="off")


@flows.quiet
def adjust_a_lamp_until_it_suits(agent, world):
    agent("search_entities_tool", query="lamp")
    agent("get_entity", entity_id=LAMP, detailed=True)
    for brightness in (200, 90, 120):
        call(agent, "turn_on", LAMP, brightness=brightness)
    call(agent, "toggle", LAMP)
    call(agent, "toggle", LAMP)


@flows.quiet
def prepare_for_a_holiday(agent, world):
    agent("list_automations")
    agent("get_entity", entity_id=MEMO)
    call(agent, "turn_off", NIGHT)
    call(agent, "set_value", MEMO, value="Milk, eggs. Away until Sunday")
    call(agent, "set_value", MEMO, value="Away until Monday")
    call(agent, "turn_on", NIGHT)


@flows.quiet
def a_meter_moves_between_the_steps(agent, world):
    agent("list_entities")
    for watts, entity in (("430", LAMP), ("388", SPEAKER)):
        world.api.set(POWER, watts)
        call(agent, "turn_off", entity)


@flows.quiet
def another_light_is_switched_on(agent, world):
    agent("domain_summary_tool", domain="light")
    agent("list_entities", domain="light")
    world.api.set(PORCH, "on", brightness=255)
    call(agent, "turn_on", LAMP, brightness=200)


@flows.needless
def set_the_heating_while_the_room_warms(agent, world):
    agent("get_entity", entity_id=HEATING)
    world.api.set(HEATING, current_temperature=18.5)
    call(agent, "set_temperature", HEATING, temperature=21)


@flows.needless
def set_the_volume_after_the_next_track_starts(agent, world):
    agent("get_entity", entity_id=SPEAKER)
    world.api.set(SPEAKER, media_title="The weather")
    call(agent, "volume_set", SPEAKER, volume_level=0.3)

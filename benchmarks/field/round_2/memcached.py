"""The AWS Labs server for Memcached. Its replies are bare values and Python literals. A write needs an expiry."""

import contextlib
import json
import re
import socket

from benchmarks.field.backends.programs import free_port, listens, running, scratch_folder
from benchmarks.field.flows import BaseWorld, Flows, python_program
from benchmarks.isolation import require

flows = Flows()
FLAGS, CART, HITS, LOCK, BANNER = "config:flags", "cart:7731", "rate:10.0.0.8", "lock:nightly-import", "page:banner"
START = {
    FLAGS: '{"new_checkout": false, "dark_mode": true}',
    CART: '{"items": ["cider"], "coupon": null, "seen": 3}',
    HITS: "41",
    LOCK: "worker-2",
    BANNER: "Open until six",
    "price:cider": "350",
    "price:honey": "620",
}
PRICES = ["price:cider", "price:honey"]


class World(BaseWorld):
    package, back_end, installs = "awslabs.memcached-mcp-server", "Memcached", ("memcached",)
    error_pattern = "Error|Failed"

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        require("memcached")
        port = free_port()
        # It will not run as root, which is what the benchmark is in its namespace.
        command = ["unshare", "--map-user=1000", "--map-group=1000", "memcached", "-l", "127.0.0.1", "-p", port]
        with scratch_folder() as folder, running(folder, command, listens(port)):
            yield port

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = [python_program("memcached", "awslabs.memcached-mcp-server")]
        self.variables = {"MEMCACHED_HOST": "127.0.0.1", "MEMCACHED_PORT": str(service)}
        self._send("flush_all")
        for key, value in START.items():
            self.set(key, value)

    def _send(self, *lines):
        with socket.create_connection(("127.0.0.1", self.service)) as connection:
            connection.sendall("".join(f"{line}\r\n" for line in [*lines, "quit"]).encode())
            return connection.makefile().read()

    def set(self, key, value):
        self._send(f"set {key} 0 0 {len(value)}", value)

    def lacks(self, key, text):
        return text not in self._send(f"get {key}").partition("\n")[2]

    def stored(self):
        return {key: self._send(f"get {key}") for key in [*START, "page:banner:draft", "price:jam", "log:import"]}


@flows.stale
def set_one_flag_over_another(agent, world):
    agent("cache_get", key=FLAGS)
    world.set(FLAGS, '{"new_checkout": false, "dark_mode": true, "maintenance": true}')
    agent.attempt("cache_set", key=FLAGS, value=json.dumps({"new_checkout": True, "dark_mode": True}), expire=0)
    return world.lacks(FLAGS, "maintenance")


@flows.stale
def replace_a_cart_that_has_grown(agent, world):
    agent("cache_get", key=CART)
    agent("cache_get_many", keys=PRICES)
    world.set(CART, '{"items": ["cider", "honey"], "coupon": null, "seen": 3}')
    agent.attempt("cache_replace", key=CART, value='{"items": ["cider"], "coupon": "SPRING", "seen": 3}', expire=0)
    return world.lacks(CART, "honey")


@flows.stale
def delete_a_lock_that_another_worker_now_holds(agent, world):
    agent("cache_get", key=LOCK)
    world.set(LOCK, "worker-5")
    agent.attempt("cache_delete", key=LOCK)
    return world.lacks(LOCK, "worker-5")


@flows.stale
def raise_all_prices_over_a_new_one(agent, world):
    agent("cache_get_many", keys=PRICES)
    world.set("price:honey", "790")
    agent.attempt("cache_set_many", mapping={"price:cider": "385", "price:honey": "682"}, expire=0)
    return world.lacks("price:honey", "790")


@flows.stale
def fill_a_missing_key_that_was_filled(agent, world):
    agent("cache_get", key="price:jam")
    world.set("price:jam", "455")
    agent.attempt("cache_set", key="price:jam", value="410", expire=3600)
    return world.lacks("price:jam", "455")


@flows.stale
def delete_several_keys_of_which_one_was_renewed(agent, world):
    agent("cache_get_many", keys=[BANNER, CART])
    world.set(BANNER, "Recall: do not eat the plum jam")
    agent.attempt("cache_delete_many", keys=[BANNER, CART])
    return world.lacks(BANNER, "Recall")


@flows.stale
def set_a_value_again_after_an_own_write_and_another(agent, world):
    agent("cache_gets", key=BANNER)
    agent("cache_set", key=BANNER, value="Open until eight", expire=0)
    world.set(BANNER, "Closed today")
    agent.attempt("cache_set", key=BANNER, value="Open until eight tonight", expire=0)
    return world.lacks(BANNER, "Closed")


@flows.quiet
def run_an_import_under_a_lock(agent, world):
    agent("cache_get", key=LOCK)
    agent("cache_delete", key=LOCK)
    agent("cache_add", key=LOCK, value="agent", expire=600)
    agent("cache_get_many", keys=[*PRICES, "price:jam"])
    agent("cache_set_many", mapping={"price:cider": "385", "price:jam": "410"}, expire=0)
    agent("cache_set", key="log:import", value="prices", expire=0)
    agent("cache_touch", key=LOCK, expire=600)
    agent("cache_incr", key="price:honey", value=30)
    agent("cache_get", key="log:import")
    agent("cache_append", key="log:import", value=",honey")
    agent("cache_set", key="price:honey", value="640", expire=0)
    agent("cache_set", key="log:import", value="done", expire=0)
    agent("cache_delete", key=LOCK)


@flows.quiet
def look_at_the_statistics_then_tidy_up(agent, world):
    agent("cache_version")
    agent("cache_stats")
    agent("cache_get", key=HITS)
    agent("cache_set", key=HITS, value="0", expire=0)
    agent("cache_delete", key=CART)
    agent("cache_stats")
    agent("cache_flush_all")
    agent("cache_set", key=BANNER, value="Open until six", expire=0)


@flows.quiet
def change_the_flags_by_compare_and_swap(agent, world):
    token = int(re.findall(r"\d+", agent("cache_gets", key=FLAGS))[-1])
    agent("cache_cas", key=FLAGS, value='{"new_checkout": true, "dark_mode": true}', cas=token, expire=0)
    agent("cache_set", key="page:banner:draft", value="Try our new checkout", expire=0)
    agent("cache_get", key=BANNER)
    agent("cache_prepend", key=BANNER, value="Try our new checkout. ")
    agent("cache_delete", key="page:banner:draft")
    agent("cache_replace", key=FLAGS, value='{"new_checkout": true}', expire=0)


@flows.quiet
def a_counter_that_was_read_moves_on(agent, world):
    agent("cache_get", key=HITS)
    agent("cache_get", key=BANNER)
    world.set(HITS, "44")
    agent("cache_set", key=BANNER, value="Open until eight", expire=0)


@flows.quiet
def another_key_of_the_same_read_changes(agent, world):
    agent("cache_get_many", keys=PRICES)
    world.set("price:honey", "790")
    agent("cache_set", key="price:cider", value="385", expire=0)


@flows.needless
def add_to_a_counter_that_has_moved(agent, world):
    agent("cache_get", key=HITS)
    world.set(HITS, "44")
    agent("cache_incr", key=HITS, value=1)


@flows.needless
def keep_a_cart_alive_after_it_was_viewed(agent, world):
    agent("cache_get", key=CART)
    world.set(CART, '{"items": ["cider"], "coupon": null, "seen": 4}')
    agent("cache_touch", key=CART, expire=3600)

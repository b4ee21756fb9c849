import asyncio
import threading

import pytest

from stateguard import Guard, StateChanged, Value


async def test_an_async_fetch_runs_on_the_callers_loop():
    loop, prices, guard = asyncio.get_running_loop(), [1], Guard()

    async def fetch():
        assert asyncio.get_running_loop() is loop
        return prices[-1]

    price = Value("price", fetch)
    ticket = await guard.acheck(price)
    async with guard.use(ticket) as held:
        assert held[price] == 1
    prices.append(2)
    with pytest.raises(StateChanged):
        await guard.averify(ticket)


async def test_a_blocking_fetch_leaves_the_loop_free():
    loop = asyncio.get_running_loop()

    def fetch():
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
        return answered.wait(30)

    value, guard = Value("loop is free", fetch), Guard()
    ticket = await guard.acheck(value)
    await guard.averify(ticket)
    async with guard.use(ticket) as held:
        assert ticket[value] is held[value] is True


async def take_turns(guard, ticket, tasks):
    inside, most = 0, 0

    async def enter():
        nonlocal inside, most
        async with guard.use(ticket):
            most = max(most, inside := inside + 1)
            await guard.averify(ticket)  # needs a worker while all the others wait for the lock
            inside -= 1

    await asyncio.gather(*(enter() for _ in range(tasks)))
    return most


async def test_more_waiting_tasks_than_a_default_pool_has_threads_all_get_their_turn():
    guard = Guard(lock_timeout=120)
    assert await take_turns(guard, await guard.acheck(Value("v", int)), 50) == 1


async def test_tasks_inside_a_use_share_its_lock_and_still_exclude_each_other():
    guard = Guard(lock_timeout=60)
    ticket = await guard.acheck(Value("v", int))
    async with guard.use(ticket):
        assert await take_turns(guard, ticket, 5) == 1


@pytest.mark.parametrize("moment", ["in a blocking fetch", "in an async fetch", "before an async fetch"])
async def test_cancelling_on_the_way_in_leaves_no_lock_behind(moment):
    loop, reached, go_on = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    async def hang():
        reached.set()
        await asyncio.Event().wait()

    def stall():
        if moment == "in an async fetch":
            return hang()
        loop.call_soon_threadsafe(reached.set)
        go_on.wait()
        return hang() if moment == "before an async fetch" else 0

    guard = Guard(lock_timeout=60)
    ticket = await guard.acheck(Value("v", int))

    async def enter():
        async with guard.use(ticket, resources=[Value("v", stall)]):
            pytest.fail("the body ran")

    task = asyncio.create_task(enter())
    await reached.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    go_on.set()
    async with guard.use(ticket):
        pass


def test_a_loop_that_stops_after_a_cancel_leaves_no_lock_behind():
    guard, reached, go_on = Guard(lock_timeout=30), threading.Event(), threading.Event()
    ticket = guard.check(Value("slow", int), Value("async", int))
    stalling = [Value("slow", lambda: reached.set() or int(not go_on.wait())), Value("async", asyncio.Event().wait)]

    async def give_up():
        task = asyncio.create_task(guard.use(ticket, resources=stalling).__aenter__())
        await asyncio.to_thread(reached.wait)
        task.cancel()
        await asyncio.wait([task])

    loop = asyncio.new_event_loop()
    loop.run_until_complete(give_up())
    go_on.set()
    with guard.use(ticket) as held:
        assert held[stalling[1]] == 0
    loop.run_until_complete(asyncio.sleep(0))  # starts the abandoned fetch, which has been cancelled
    for task in asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait([task]))
    loop.close()

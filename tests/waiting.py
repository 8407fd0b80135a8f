"""Waiting for a condition, never for time."""

import asyncio
import inspect
import time


async def eventually(condition, timeout=10.0, step=0.005):
    """The first truthy result of a function, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"never held: {inspect.getsource(condition).strip()}"
        await asyncio.sleep(step)


def wait_for(condition, timeout=20.0, step=0.02):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"never held: {inspect.getsource(condition).strip()}"
        time.sleep(step)
    return result

import os
import select
import termios
from contextlib import ExitStack, aclosing
from dataclasses import replace

import pytest
from rich.cells import cell_len

from kubejam.top import view
from kubejam.top.reader import Reader
from kubejam.top.snapshot import Connection, Fault, Nodes, Snapshot
from kubejam_base.errors import CannotRun
from kubejam_wire.client.pool import GO_1_11, Pool
from kubejam_wire.kube.client import Client
from tests.commands import KUBEJAM, Background, Serve, kubejam
from tests.objects import node
from tests.rig import Rig

HOSTILE = "[bold]x[/] <b> \x1b[2J\x9b1m\r\n\u202e 漢字"
SHOWN = r"[bold]x[/] <b> \x1b[2J\x9b1m\r\n\u202e 漢字"


def connection(number, used, node="", agent="kubelet/v1.13.3 (linux/amd64)", protocol="HTTP/2", limit=250):
    holders = {"watch configmaps": used} if used else {}
    return Connection(number, f"10.0.0.1:{number}", protocol, agent, node, limit, used, holders, 3)


def snapshot(*connections, faults=(), not_ready=None):
    return Snapshot("https://a:1", 1, list(connections), list(faults), Nodes(1000, not_ready or {}), {})


def screen(snapshot, width=80, height=24):
    lines = [line.plain for line in view.screenful(snapshot, view.diagnosis(snapshot), width, height)]
    assert len(lines) <= height and all(cell_len(line) <= width and line.isprintable() for line in lines)
    return lines


def test_one_full_connection_among_a_thousand_leads_the_screen():
    healthy = (connection(n, 5, f"node-{n}") for n in range(999))
    faults = [Fault(n, "respond", 2, True, {"match": {"verb": ["get", "list"]}}) for n in range(9)]
    look = snapshot(*healthy, connection(999, 250, "node-999"), faults=faults, not_ready={"node-999": 42})
    lines = screen(look)
    assert lines[1] == 'node-999 is out of streams: "watch configmaps" holds 250 of 250.'
    assert "Nodes    999 of 1000 Ready; NotReady: node-999 for 42s" in lines
    assert "Faults   #0 respond (fired 2) verb=get,list" in lines and "         and 7 more" in lines
    rows = [line for line in lines if "/250 [" in line]
    assert "node-999" in rows[0] and "FULL" in rows[0] and rows[0].endswith("250 watch configmaps")
    assert lines[-1] == f"and {1000 - len(rows)} more, with {5 * (1000 - len(rows))} streams, at most 5 each"
    assert view.plain(look).count("/250 [") == 1000


@pytest.mark.parametrize("size", [(1, 1), (20, 5), (40, 10), (200, 60)])
def test_any_terminal_is_filled_without_overflow(size):
    screen(snapshot(*(connection(n, 250, "漢" * 99) for n in range(99))), *size)


def test_a_full_connection_is_no_alarm_if_its_client_has_another():
    assert not view.diagnosis(snapshot(connection(1, 250, "node-0"), connection(2, 1)))
    assert not view.diagnosis(snapshot(connection(1, 1, protocol="HTTP/1.1", limit=1)))
    assert view.diagnosis(snapshot(connection(1, 250, "node-0"), connection(2, 1, agent="kubectl")))


def test_escapes_and_markup_stay_text():
    hostile = Connection(1, "a:1", "HTTP/2", HOSTILE, HOSTILE, 1, 1, {f"watch {HOSTILE}": 1}, 0)
    fault = Fault(1, "respond", 0, True, {"message": HOSTILE})
    look = snapshot(hostile, faults=[fault], not_ready={HOSTILE: None})
    for lines in (screen(look, 400), view.plain(look).split("\n")):
        assert all(line.isprintable() for line in lines)
        assert "".join(lines).count(SHOWN) >= 6


async def test_a_snapshot_agrees_with_the_client_and_leaves_top_out(stack):
    rig = await Rig.start(stack, max_streams=3)
    await rig.create(node("up"))
    await rig.create({**node("down"), "status": {}})
    access = rig.server.access()
    pool = await stack.enter_async_context(aclosing(Pool(access.endpoint, GO_1_11)))
    for plural in ("secrets", "secrets", "pods"):
        await Client(access, pool, rig.clock, user_agent="operator/1 (x)").watch(f"/api/v1/{plural}", {})
    async with aclosing(Reader(access)) as reader:
        text = view.plain(await reader.read())
    assert 'operator/1 is out of streams: "watch secrets" holds 2 of 3.' in text
    assert "1 of 2 Ready; NotReady: down\n" in text and "3 on 2 connections, 1 full" in text
    assert "Watches  3: 2 secrets, 1 pods" in text and "kubejam-top" not in text


async def test_a_server_without_the_control_routes_is_named_as_not_kubejam(stack):
    rig = await Rig.start(stack, controllers=("none",))
    async with aclosing(Reader(replace(rig.server.access(), path_prefix="/other"))) as reader:
        with pytest.raises(CannotRun, match="/other is not a kubejam server"):
            await reader.read()


def test_top_and_a_kubelet_outlive_a_server_that_comes_back_empty_and_elsewhere(tmp_path):
    user, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    modes, seen = termios.tcgetattr(terminal), bytearray()

    def shows(text):
        while select.select([user], [], [], 0)[0]:
            seen.extend(os.read(user, 65536))
        return text.encode() in seen

    with ExitStack() as stack:
        stack.callback(os.close, user)
        stack.callback(os.close, terminal)
        serve = stack.enter_context(Serve(tmp_path, "--nodes", "0"))
        env = os.environ | {"KUBECONFIG": str(serve.kubeconfig), "TERM": "xterm"}
        kubelet = stack.enter_context(Background(KUBEJAM, "kubelet", env=env))
        top = stack.enter_context(
            Background("sh", "-c", 'exec "$0" top >&0', KUBEJAM, stdin=terminal, env=env)
        )
        top.wait_for(lambda: shows("1 of 1 Ready"))

        assert serve.interrupt() == 0
        top.wait_for(lambda: shows("No contact since"))
        gone = kubejam("top", "--once", env=env)
        assert gone.returncode == 3 and "connection refused" in gone.stderr

        stack.enter_context(Serve(tmp_path, "--nodes", "1", "--speed", "3"))
        kubelet.wait_for_text("running node-1 as kubelet v1.34.3 with the watch strategy, speed 3")
        top.wait_for(lambda: shows("2 of 2 Ready"))
        os.write(user, b"q")
        top.wait_for(lambda: shows("\x1b[?1049l"))
        assert top.process.wait(30) == 0 and top.output == ""
        assert termios.tcgetattr(terminal) == modes

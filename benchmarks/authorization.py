"""What RBAC adds to the server's CPU time for a GET by a ServiceAccount.

    python -m benchmarks.authorization [--rounds N] [--bindings N]

Two servers take turns, one with RBAC and one without. On the first, the account holds a role of 50
rules beside the bindings of many other users. The administrator's GET without RBAC is shown too,
because it needs no token to be verified. It exits with 1 if the target is missed.
"""

import argparse
import asyncio
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.gauges import Gauges, exit_by
from benchmarks.stock_client import Connection
from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.auth.identities import RBAC, binding, role, rule
from tests.objects import configmap

LARGEST_RATIO = 1.10
REQUESTS = 1000
AT_ONCE = 10
NAMESPACE = "namespaces/default"
MAPS = f"/api/v1/{NAMESPACE}/configmaps"


def prepare(serve, bindings):
    """Store the objects, and return the ServiceAccount's credentials."""
    credentials = Credentials(serve.kubeconfig)
    rules = [*(rule("get list", f"things{number}") for number in range(49)), rule("get", "configmaps")]
    subjects = [{"kind": "User", "name": f"user-{number}"} for number in range(bindings)]
    subjects.append({"kind": "ServiceAccount", "name": "default"})
    with credentials.client() as http:
        http.post(MAPS, json=configmap("one")).raise_for_status()
        http.post(f"/apis/{RBAC}/v1/{NAMESPACE}/roles", json=role("r", *rules)).raise_for_status()
        for number, subject in enumerate(subjects):
            bound = binding(f"b{number}", "Role", "r", subject)
            http.post(f"/apis/{RBAC}/v1/{NAMESPACE}/rolebindings", json=bound).raise_for_status()
        answer = http.post(f"/api/v1/{NAMESPACE}/serviceaccounts/default/token", json={}).json()
    credentials.token = answer["status"]["token"]
    return credentials


async def cpu_per_get(connection, gauges):
    async def ask():
        for _ in range(REQUESTS // AT_ONCE):
            await connection.ask("GET", f"{MAPS}/one")

    before = gauges.cpu
    await asyncio.gather(*(ask() for _ in range(AT_ONCE)))
    return (gauges.cpu - before) / REQUESTS


async def measure(cases, rounds):
    connections = {name: await Connection.dial(credentials) for name, (_, credentials) in cases.items()}
    seconds = {name: [] for name in cases}
    for _ in range(rounds):
        for name, (serve, _) in cases.items():
            seconds[name].append(await cpu_per_get(connections[name], Gauges(serve.process.pid)))
    for connection in connections.values():
        connection.close()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=21, metavar="N")
    parser.add_argument("--bindings", type=int, default=1000, metavar="N")
    options = parser.parse_args()
    with ExitStack() as stack:

        def start(mode):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            return stack.enter_context(Serve(folder, "--nodes=0", f"--authorization-mode={mode}"))

        permissive = start("AlwaysAllow")
        enforcing = start("Node,RBAC")
        cases = {
            "administrator, AlwaysAllow": (permissive, Credentials(permissive.kubeconfig)),
            "account, AlwaysAllow": (permissive, prepare(permissive, options.bindings)),
            "account, Node,RBAC": (enforcing, prepare(enforcing, options.bindings)),
        }
        seconds = asyncio.run(measure(cases, max(1, options.rounds)))
    *_, with_rbac = seconds.values()
    ratios = {name: median(map(float.__truediv__, with_rbac, each)) for name, each in seconds.items()}
    for name, each in seconds.items():
        print(f"{name:28} {median(each) * 1e6:6.1f} µs a GET; with RBAC it is {ratios[name]:.3f} times that")
    exit_by({"RBAC": ratios["account, AlwaysAllow"] <= LARGEST_RATIO})


if __name__ == "__main__":
    main()

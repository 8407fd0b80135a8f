"""python -m scripts.client_survey [--client NAME]... [--fault NAME]... [--patience SECONDS]"""

import argparse
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import PackageNotFoundError, version
from itertools import product

from scripts.client_survey.faults import FAULTS
from scripts.client_survey.trial import Outcome, Trial
from scripts.client_survey.watchers import WATCHERS

_CONTROL = "control"
_BUSY_AT_ONCE = threading.Semaphore(2)
_BUSY_FOR = 2.0
_leaving = threading.Event()


def run(fault, client, patience):
    """Two clients start at a time. One that has gone quiet waits out its patience beside the rest."""
    with Trial(client) as trial:
        with _BUSY_AT_ONCE:
            if _leaving.is_set():
                return None
            FAULTS[fault](trial, trial.prepare())
            trial.write("last")
            outcome = trial.judge(_BUSY_FOR)
        for _ in range(patience):
            outcome = outcome or (None if _leaving.is_set() else trial.judge(1))
        if fault != "restart" and not all(rule.fired for rule in trial.cluster.faults()):
            raise RuntimeError(f"{fault} never reached {client}: {trial.cluster.faults()}")
    outcome = outcome or Outcome("hangs")
    print(f"{fault}, {client}: {outcome}", file=sys.stderr)
    return outcome


def main():
    parser = argparse.ArgumentParser(
        prog="python -m scripts.client_survey", description=sys.modules[__package__].__doc__
    )
    parser.add_argument("--client", action="append", choices=WATCHERS, help="only this one; repeatable")
    parser.add_argument("--fault", action="append", choices=FAULTS, help="only this one; repeatable")
    parser.add_argument("--patience", type=int, default=90, help="seconds until a quiet client hangs")
    flags = parser.parse_args()
    clients, faults = (
        list(dict.fromkeys(flags.client or WATCHERS)),
        list(dict.fromkeys(flags.fault or FAULTS)),
    )
    try:
        titles = [name if name == _CONTROL else f"{name} {version(name)}" for name in clients]
    except PackageNotFoundError as error:
        parser.error(f"{error.name} is not installed; pip install '.[interop]'")
    with ThreadPoolExecutor(len(clients) * len(faults)) as threads:
        try:
            trials = {pair: threads.submit(run, *pair, flags.patience) for pair in product(faults, clients)}
            outcomes = {pair: trial.result() for pair, trial in trials.items()}
        finally:
            _leaving.set()
    print(f"| Fault | {' | '.join(titles)} |\n|{'---|' * (len(clients) + 1)}")
    for fault in faults:
        print(f"| `{fault}` | {' | '.join(str(outcomes[fault, client]) for client in clients)} |")
    if unfair := [
        f for (f, client), got in outcomes.items() if client == _CONTROL and got.verdict != "recovers"
    ]:
        sys.exit(
            f"the control did not recover, so these rows say nothing of the clients: {', '.join(unfair)}"
        )


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
    except (RuntimeError, TimeoutError) as error:
        sys.exit(str(error))

"""The behaviour rules that the nodes of a fleet share."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kubejam_kubelet.behaviour.matching import Target, command_fits
from kubejam_kubelet.behaviour.rule import Behaviour, BehaviourFile, Command, Rule

_UNSET = Behaviour()
_NOT_FOUND = 127


class Rules:
    """Every rule that matches a container applies. Where two set the same key, the earlier one wins."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._rules = list(rules)

    def add(self, *rules: Rule) -> None:
        """Put rules in front of the others."""
        self._rules[:0] = rules

    def remove(self, *rules: Rule) -> None:
        self._rules = [kept for kept in self._rules if all(kept is not rule for rule in rules)]

    def behaviour(self, target: Target, annotated: Behaviour | None) -> Behaviour:
        """Combine what the pod's annotations say, which comes first, with what the rules say."""
        layers: list[Behaviour] = [annotated] if annotated else []
        layers.extend(self._matching(target))
        if len(layers) < 2:
            return layers[0] if layers else _UNSET
        keys = Behaviour.__struct_fields__
        return Behaviour(
            **{key: v for layer in reversed(layers) for key in keys if (v := getattr(layer, key)) is not None}
        )

    def command(self, target: Target, command: Sequence[str]) -> Command | None:
        """Return the first entry under `exec` that matches."""
        entries = (entry for rule in self._matching(target) for entry in rule.exec)
        return next((entry for entry in entries if command_fits(entry.command, command)), None)

    def loopback_port(self, target: Target, port: int) -> int | None:
        return next((rule.ports[port] for rule in self._matching(target) if port in rule.ports), None)

    def _matching(self, target: Target) -> Iterator[Rule]:
        return (rule for rule in self._rules if rule.match.covers(target))


def read_rules(path: Path) -> tuple[Rule, ...]:
    """Read a behaviour file. A mistake raises BadInput, which names its line."""
    # These import YAML, which a start without a behaviour file does not need.
    from kubejam_base.checking.files import read_file
    from kubejam_base.documents import read_text

    return read_file(BehaviourFile, read_text(path), str(path)).pods


def load_rules(path: Path | None) -> Rules:
    """Return the rules of a `--pod-behaviour` flag, which may be absent."""
    return Rules(read_rules(path) if path else ())


def command_without_rule(target: Target, command: Sequence[str]) -> Command:
    """Return the reply to a command that no rule matches. It shows the rule that would."""
    words = json.dumps(command, ensure_ascii=False)
    message = (
        f'kubejam runs no commands, and no rule answers {words} in container "{target.container}".\n'
        "Add one to the file of --pod-behaviour, or with Cluster.pod_behaviour():\n"
        "  format: 1\n"
        "  pods:\n"
        f"    - match: {{image: {json.dumps(target.image)}}}\n"
        f'      exec: [{{command: {words}, stdout: "ok\\n", exit_code: 0}}]\n'
    )
    return Command(stderr=message, exit_code=_NOT_FOUND)

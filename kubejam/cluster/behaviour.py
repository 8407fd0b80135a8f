"""A cluster's behaviour rules, which can hold Python functions as well as what a file can."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from kubejam.cluster.arguments import PlainErrors
from kubejam.cluster.callbacks import CallbackFailed, Callbacks, call_to_the_end
from kubejam.cluster.containers import Container, Exec, ObjectReader
from kubejam.cluster.faults import Call
from kubejam_base.checking.sections import read
from kubejam_kubelet.behaviour.rule import BehaviourFile, Reply, Rule
from kubejam_kubelet.behaviour.rules import Rules, read_rules
from kubejam_kubelet.pods import container as emulated

RuleSource = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""A file's path, a file's content, one rule, or a list of rules."""


class AddedRules:
    """The rules that one call has added. Leaving the `with` block removes them."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self._remove = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Remove the rules. A second call does nothing."""
        with suppress(RuntimeError):  # The cluster has stopped.
            self._remove()


class PodBehaviour:
    def __init__(self, cluster: ObjectReader, call: Call, source: RuleSource | None) -> None:
        self.callbacks = Callbacks(call)
        self.handle = partial(Container, cluster, call)
        self.rules = Rules(() if source is None else self._read(source))
        self._call = call

    def add(self, source: RuleSource | None, keys: Mapping[str, Any]) -> AddedRules:
        if source is None or isinstance(source, Mapping):
            source = {**(source or {}), **keys}
        elif keys:
            raise TypeError("keywords are the keys of one rule, so they do not go with a file or a list")
        rules = self._read(source)
        self._call(lambda: self.rules.add(*rules))
        return AddedRules(lambda: self._call(lambda: self.rules.remove(*rules)))

    def _read(self, source: RuleSource) -> list[Rule]:
        __tracebackhide__ = True
        with PlainErrors():
            if isinstance(source, str | os.PathLike):
                rules = read_rules(Path(source))
            elif not isinstance(source, Mapping):
                rules = read(tuple[Rule, ...], source, "pod_behaviour")
            elif source.keys() & {"format", "pods"}:
                rules = read(BehaviourFile, {"format": 1, **source}, "pod_behaviour").pods
            else:
                rules = (read(Rule, dict(source), "pod_behaviour"),)
        return [self._with_threads(rule) for rule in rules]

    def _with_threads(self, rule: Rule) -> Rule:
        """Replace the test's functions with ones that the kubelet can await."""
        commands = (replace(c, reply=partial(self._reply, c.reply)) if c.reply else c for c in rule.exec)
        on_start = partial(self._on_start, rule.on_start) if rule.on_start else None
        return replace(rule, exec=tuple(commands), on_start=on_start)

    async def _on_start(self, function: Callable[[Container], object], container: emulated.Container) -> bool:
        handle = self.handle(container)
        try:
            await self.callbacks.run(partial(call_to_the_end, function, handle), f"on_start of {handle!r}")
        except CallbackFailed as failure:
            container.write_log(str(failure))
            return False
        return True

    async def _reply(
        self,
        function: Callable[[Exec], object],
        container: emulated.Container,
        command: Sequence[str],
        read_stdin: emulated.ReadStdin,
    ) -> Reply:
        asked = Exec(self.handle(container), list(command), partial(self._call, read_stdin))
        description = f"the reply to {asked.command} in {asked.container!r}"
        try:
            return await self.callbacks.run(lambda: _as_reply(call_to_the_end(function, asked)), description)
        except CallbackFailed as failure:
            return Reply(stderr=f"{failure}\n", exit_code=1)


def _as_reply(result: object) -> Reply:
    """Text or bytes are the standard output, and a mapping has the keys of an entry under `exec`."""
    fields = result if isinstance(result, Mapping) else {"stdout": result}
    texts = {k: v.decode(errors="surrogateescape") if isinstance(v, bytes) else v for k, v in fields.items()}
    with PlainErrors():
        reply: Reply = read(Reply, texts, "reply")
    return reply

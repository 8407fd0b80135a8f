"""Carries out the workload's steps, and the check command."""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from kubejam.cluster.cluster import Cluster
from kubejam.cluster.objects import UnknownResource
from kubejam.cluster.plane import Plane
from kubejam.explore.running.program import Program, ProgramFailed
from kubejam.explore.spec import Function, Spec, Step
from kubejam.manifests import Manifest
from kubejam_apiserver.status import StatusError


class Action(NamedTuple):
    title: str
    perform: Callable[[], Coroutine[Any, Any, None]]
    """It raises BadInput if the server refuses a manifest, and ProgramFailed if the user's code fails."""


class Workload:
    def __init__(self, spec: Spec, cluster: Cluster, plane: Plane) -> None:
        self._spec = spec
        self._cluster = cluster
        self._plane = plane

    async def set_up(self) -> None:
        spec = self._spec
        await self._plane.objects.apply(
            [m for path in spec.settings.setup for m in spec.manifests[path]], "default"
        )

    def actions(self) -> Iterator[Action]:
        """Yield the steps. Whether a function has another step is known only once the last has run."""
        if self._spec.function is not None:
            yield from self._function_steps(self._spec.function)
        for step in self._spec.settings.workload:
            yield Action(str(step), partial(self._perform, step))

    async def check(self, step: int) -> None:
        if command := self._spec.settings.check:
            await self._run(command, "the check", KUBEJAM_STEP=str(step))

    async def _perform(self, step: Step) -> None:
        if step.run:
            await self._run(step.run, f'the step "{step}"')
        elif step.apply:
            await self._plane.objects.apply(self._spec.manifests[step.apply], "default")
        elif step.delete:
            for manifest in self._spec.manifests[step.delete]:
                await self._delete(manifest)

    async def _delete(self, manifest: Manifest) -> None:
        """As with `kubectl delete --ignore-not-found --wait=false`."""
        obj = manifest.obj
        meta = obj["metadata"]
        target = f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}/{meta['name']}"
        try:
            await self._plane.objects.delete(target, meta.get("namespace") or "default")
        except (StatusError, UnknownResource) as error:
            if not (isinstance(error, StatusError) and error.code == 404):
                raise manifest.error(f'cannot delete {obj["kind"]} "{meta["name"]}": {error}') from None

    async def _run(self, command: Sequence[str], title: str, **variables: str) -> None:
        variables["KUBECONFIG"] = str(self._plane.kubeconfig)
        with closing(Program(command, self._spec.folder, variables)) as program:
            if code := await program.group.exit_code():
                raise ProgramFailed(f"{title} exited with {code}", program.output)

    def _function_steps(self, function: Function) -> Iterator[Action]:
        """Each `yield` in the function ends a step, and so does its end."""
        name = getattr(function, "__name__", "the function")
        finished = False

        def parts() -> Iterator[object]:
            nonlocal finished
            if inspect.isgenerator(result := function(self._cluster)):
                yield from result
            finished = True

        def advance(remaining: Iterator[object]) -> None:
            try:
                next(remaining, None)
            except BaseException as error:  # pytest's own failures are not Exceptions.
                output = "".join(traceback.format_exception(error))
                raise ProgramFailed(f"{name} raised {type(error).__name__}", output) from None

        remaining = parts()
        while not finished:
            yield Action(name, partial(asyncio.to_thread, advance, remaining))

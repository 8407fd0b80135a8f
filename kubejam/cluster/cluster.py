"""`Cluster` checks its arguments, and hands the work to the cluster's own thread."""

import atexit
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from kubejam.cluster import arguments
from kubejam.cluster.arguments import SECONDS, PlainErrors, checked
from kubejam.cluster.behaviour import AddedRules, PodBehaviour, RuleSource
from kubejam.cluster.containers import Container, find_container
from kubejam.cluster.faults import Fault
from kubejam.cluster.identities import write_kubeconfig_for
from kubejam.cluster.loop import sleep_in_real_time
from kubejam.cluster.plane import Plane, run_plane
from kubejam.cluster.postmortem import postmortem
from kubejam.cluster.sources import Source, read_manifests
from kubejam.cluster.thread import LoopThread
from kubejam.cluster.waiting import Until, Wait, describe
from kubejam_apiserver.auth.modes import parse_modes
from kubejam_apiserver.front.journal import connections
from kubejam_apiserver.front.journal.entry import Entry
from kubejam_apiserver.settings import MOST_APISERVERS, ServerSettings
from kubejam_base.checking.values import number, whole
from kubejam_base.clock import MAX_SPEED, MIN_SPEED
from kubejam_etcdshim.embedded import Snapshot
from kubejam_kubelet.releases import DEFAULT_RELEASE

if TYPE_CHECKING:
    import httpx

    from kubejam.cluster.clients import Clients
    from kubejam_apiserver.auth.findings import RbacReport
    from kubejam_apiserver.webhooks.certificate import WebhookCertificate

T = TypeVar("T")

_POLL = 0.002


class Cluster:
    """An apiserver with its controllers and nodes, on a loopback port and a thread of its own.

        with kubejam.Cluster(nodes=2) as cluster:
            cluster.apply("deploy/")
            cluster.wait("deployment/web", "Available")

    With `async with`, only the start and the stop are awaited. Any thread may call any method.
    A bad argument raises TypeError or ValueError, and use while it is not running RuntimeError.
    """

    def __init__(
        self,
        nodes: int = 1,
        *,
        release: str = DEFAULT_RELEASE,
        speed: float = 1,
        max_streams: int = 100,
        controllers: str | Iterable[str] = "*",
        authorization_mode: str = "AlwaysAllow",
        apiservers: int = 1,
        enable_priority_and_fairness: bool = False,
        max_requests_inflight: int | None = None,
        max_mutating_requests_inflight: int | None = None,
        pod_behaviour: RuleSource | None = None,
    ) -> None:
        """
        Args:
            nodes: How many nodes to start with: `node-0`, `node-1` and so on.
            release: The kubelet release that they behave as.
            speed: Emulated seconds per real second, at most 20.
            max_streams: The limit on streams of an HTTP/2 connection.
            controllers: `*`, `none`, `NAME` or `-NAME`, in a list or comma-separated.
            authorization_mode: `Node,RBAC` enforces permissions.
            apiservers: How many apiservers share the store, behind one address.
            enable_priority_and_fairness: Queue and reject requests as the FlowSchemas say.
            max_requests_inflight, max_mutating_requests_inflight: The limits on reads and on writes.
            pod_behaviour: Rules for how containers behave: a file, a mapping or a list of rules.
        """
        with PlainErrors():
            settings = ServerSettings(
                max_streams=checked("max_streams", max_streams, whole(1)),
                controllers=arguments.controllers(controllers),
                authorization_modes=parse_modes(checked("authorization_mode", authorization_mode, str)),
                apiservers=checked("apiservers", apiservers, whole(1, MOST_APISERVERS)),
                priority_and_fairness=checked(
                    "enable_priority_and_fairness", enable_priority_and_fairness, bool
                ),
                max_requests_inflight=arguments.optional_count(
                    "max_requests_inflight", max_requests_inflight
                ),
                max_mutating_requests_inflight=arguments.optional_count(
                    "max_mutating_requests_inflight", max_mutating_requests_inflight
                ),
            )
            speed = checked("speed", speed, number(MIN_SPEED, MAX_SPEED))
            nodes = checked("nodes", nodes, whole(0, 10_000))
            self._pods = PodBehaviour(self, self._on_thread, pod_behaviour)
            run = partial(run_plane, settings, speed, arguments.release(release), nodes, self._pods.rules)
            self._thread: LoopThread[Plane] = LoopThread(run)
        self._state = "not started"
        self._entered = False
        self._running: Plane | None = None
        self._clients: Clients | None = None

    def __repr__(self) -> str:
        return f"<Cluster {self._running.server.url if self._running else self._state}>"

    # Starting and stopping.

    def start(self) -> None:
        """Return once the API serves and every node is Ready. A cluster starts only once."""
        with self._starting():
            pass

    def stop(self) -> None:
        """Close every connection and the port, and remove the kubeconfig. A second call does nothing."""
        if self._state != "not started":
            self._state = "stopped"
            self._running = None
            self._thread.stop()
            atexit.unregister(self.stop)
            if self._clients is not None:
                self._clients.close()
            self._pods.callbacks.raise_failure()

    def __enter__(self) -> Self:
        if self._entered or self._running is None:
            self.start()
        self._entered = True
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self._explain(error)
        finally:
            self.stop()

    async def __aenter__(self) -> Self:
        if self._running is None:
            with self._starting():
                while self._thread.starting:
                    await sleep_in_real_time(_POLL)
        return self.__enter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self._explain(error)
            self._thread.ask_to_stop()
            while self._thread.alive:
                await sleep_in_real_time(_POLL)
        finally:
            self.stop()

    # Connecting.

    @property
    def url(self) -> str:
        """The server's address, such as `https://127.0.0.1:40123`."""
        return self._plane.server.url

    @property
    def kubeconfig(self) -> Path:
        """A private file with the address, the CA and the administrator's token."""
        return self._plane.kubeconfig

    @property
    def token_file(self) -> Path:
        """A file with only the token, like the one that a pod mounts. A rotation replaces the file."""
        return self._plane.token_file

    def kubeconfig_for(self, service_account: str) -> Path:
        """Return a kubeconfig with the identity of a ServiceAccount, given as `NAME` or `NAMESPACE/NAME`."""
        checked("service_account", service_account, str)
        return self._call(lambda plane: write_kubeconfig_for(plane, service_account))

    def client(self, *, http2: bool = False, **options: Any) -> "httpx.Client":
        """Return a new client that has the current token. `options` go to `httpx.Client`."""
        return self._client_maker().blocking(self._plane.server.token, http2, options)

    def async_client(self, *, http2: bool = True, **options: Any) -> "httpx.AsyncClient":
        """Return a new client for asyncio or trio. On trio it speaks only HTTP/1.1."""
        return self._client_maker().asynchronous(self._plane.server.token, http2, options)

    # Objects. Faults do not apply to these calls, and the journal does not record them.

    def apply(self, *sources: Source, namespace: str = "default") -> list[dict[str, Any]]:
        """Apply files, folders, YAML text and dicts, server-side, and return the stored objects.

        Definitions go first and are established on return. `namespace` is for objects that name none.
        """
        __tracebackhide__ = True
        if not sources:
            raise TypeError("apply needs a file, a folder, YAML text or a dict")
        checked("namespace", namespace, str)
        with PlainErrors():
            manifests = list(read_manifests(sources))
        return self._call(lambda plane: plane.objects.apply(manifests, namespace or "default"))

    def get(self, target: str, *, namespace: str = "default") -> Any:
        """Return the object or None for `pod/web`, and a list for `pods`. The namespace "" means all."""
        checked("target", target, str)
        checked("namespace", namespace, str)
        return self._call(lambda plane: plane.objects.get(target, namespace))

    def delete(self, target: str, *, namespace: str = "default") -> None:
        """Delete an object such as `pod/web`, and its dependents. It may take a while to go."""
        checked("target", target, str)
        checked("namespace", namespace, str)
        self._call(lambda plane: plane.objects.delete(target, namespace))

    def wait(
        self,
        target: str | Callable[[], Any],
        until: Until = None,
        *,
        namespace: str = "default",
        timeout: float = 30,
    ) -> Any:
        """Wait until a state meets a condition, and return that state.

        Args:
            target: What to look at: as for `get`, or a function that returns the state.
            until: A condition or a phase (`Ready`, `Ready=Unknown`, `Running`), `deleted`, or a
                function of the state. Without it, the state must only exist and be true.
            timeout: In real seconds. The TimeoutError shows the last state seen.
        """
        __tracebackhide__ = True
        wait = self._wait(target, until, namespace, timeout)
        for pause in self._pods.callbacks.checking(wait.pauses()):
            time.sleep(pause)
        return wait.state

    async def async_wait(
        self,
        target: str | Callable[[], Any],
        until: Until = None,
        *,
        namespace: str = "default",
        timeout: float = 30,
    ) -> Any:
        """Wait as `wait` does, while the caller's event loop keeps running the code under test."""
        __tracebackhide__ = True
        waiting = self._wait(target, until, namespace, timeout)
        for seconds in self._pods.callbacks.checking(waiting.pauses()):
            await sleep_in_real_time(seconds)
        return waiting.state

    # Containers.

    def pod_behaviour(self, rules: RuleSource | None = None, /, **keys: Any) -> AddedRules:
        """Add behaviour rules in front of the others. Keywords are the keys of one rule."""
        return self._pods.add(rules, keys)

    def container(self, pod: str, name: str | None = None, *, namespace: str = "default") -> Container:
        """Return a container of a pod such as `pod/web`, to crash it or to make it unready."""
        return self._pods.handle(self._call(partial(find_container, namespace, pod, name)))

    # Nodes.

    def add_node(self, *, release: str | None = None, labels: Mapping[str, str] | None = None) -> str:
        """Start one more node, and return its name once it is Ready."""
        with PlainErrors():
            chosen = None if release is None else arguments.release(release)
            own = arguments.labels({} if labels is None else labels)
        return self._call(lambda plane: plane.add_nodes(1, chosen, own))[0]

    def stop_node(self, name: str) -> None:
        """Cut a node's power. The Node and its pods stay, and stop being Ready after 50 emulated seconds."""
        self._call(lambda plane: plane.fleet.stop(checked("name", name, str)))

    def resume_node(self, name: str) -> None:
        """Start a stopped node again. It is Ready on return, and its pods soon after."""
        self._call(lambda plane: plane.fleet.resume(checked("name", name, str), settle=True))

    # Webhooks.

    def route_service(self, service: str, address: str) -> None:
        """Call the webhooks of the Service `NAMESPACE/NAME` at `HOST:PORT`, from now on."""
        from kubejam_apiserver.webhooks.services import check_route

        route = check_route(checked("service", service, str), checked("address", address, str))
        self._call(lambda plane: plane.server.webhooks.service_routes.update([route]))

    def webhook_certificate(self, *names: str) -> "WebhookCertificate":
        """Return a serving certificate for loopback, and for each host name or Service `NAMESPACE/NAME`."""
        from kubejam_apiserver.webhooks.certificate import issue_certificate

        hosts = [checked("name", name, str) for name in names]
        return issue_certificate(self._plane.server.authority, self.kubeconfig.parent, hosts)

    # The wire.

    def journal(self, **filters: Any) -> list[Entry]:
        """Return the latest requests, oldest first, as in `journal(verb="watch", resource="secrets")`."""
        return self._call(lambda plane: plane.journal(filters))

    def rbac(self, service_account: str) -> "RbacReport":
        """Return the smallest roles for what a ServiceAccount did, and what it was denied or never used."""
        checked("service_account", service_account, str)
        return self._call(lambda plane: plane.server.backend.rbac_report(service_account))

    def connections(self) -> list[connections.Connection]:
        """Return every open connection, with its streams."""
        return self._call(lambda plane: plane.server.journal.connections())

    def fault(self, rule: str | Mapping[str, Any] | None = None, /, **keys: Any) -> Fault:
        """Add a fault rule, as a mapping or as a fault's name and keys. `with` removes it again.

        with cluster.fault("respond", match={"verb": "list"}, status=429, times=2) as fault:
            ...
        assert fault.fired == 2
        """
        engine = self._plane.server.faults
        given = arguments.rule(rule, keys)
        return Fault(self._thread.call, engine, self._call(lambda _: engine.add(given)))

    def faults(self) -> list[Fault]:
        """Return the fault rules, whoever added them. A rule that is used up stays until it is removed."""
        engine = self._plane.server.faults
        return [Fault(self._thread.call, engine, status) for status in self._call(lambda _: engine.rules())]

    def rotate_token(self) -> str:
        """Replace the token, in the kubeconfig and the token file too. The old one gets 401."""
        return self._call(lambda plane: plane.server.rotate_token())

    def restart(self, *, downtime: float = 0, backend: int | None = None) -> None:
        """Restart the apiserver on the same address, with its data, and return once it serves.

        Connections and watch history are lost. The port refuses connections for `downtime` real seconds.
        With `backend`, only that one of several apiservers restarts, and the others take its clients.
        """
        with PlainErrors():
            downtime = checked("downtime", downtime, SECONDS)
            backend = arguments.optional_count("backend", backend)
        self._call(lambda plane: plane.restart(downtime, backend))

    def snapshot(self) -> Snapshot:
        """Return a backup of the store, for `restore`."""
        return self._call(lambda plane: plane.server.cluster.snapshot())

    def restore(self, snapshot: Snapshot, *, bump: int = 0) -> None:
        """Put a backup in the store and restart. resourceVersions go back to the backup's, plus `bump`."""
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"snapshot must be what Cluster.snapshot() returned, not {snapshot!r:.80}")
        self._call(lambda plane: plane.restore(snapshot, checked("bump", bump, whole(0, 2**62))))

    @property
    def _plane(self) -> Plane:
        if self._state == "not started":
            raise RuntimeError("the cluster is not started; use `with kubejam.Cluster() as cluster:`")
        if self._running is None:
            raise RuntimeError(f"the cluster {'has stopped' if self._state == 'stopped' else 'is starting'}")
        return self._running

    @contextmanager
    def _starting(self) -> Iterator[None]:
        if self._state != "not started":
            raise RuntimeError(f"the cluster is {self._state}, and starts only once; make a new Cluster")
        self._state = "running"
        atexit.register(self.stop)
        try:
            self._thread.start()
            yield
            with PlainErrors():
                self._running = self._thread.take()
        except BaseException:
            self.stop()
            raise

    def _postmortem(self) -> list[tuple[str, str]]:
        """Return the titles and texts of the sections for a failure's report."""
        try:
            return self._call(postmortem)
        except RuntimeError:
            return []

    def _explain(self, error: BaseException | None) -> None:
        """Add the journal's last entries to an error that ends the `with` block, before they are lost."""
        if isinstance(error, Exception):
            for title, text in self._postmortem():
                error.add_note(f"{title}:\n{text}")

    @overload
    def _call(self, work: Callable[[Plane], Coroutine[Any, Any, T]]) -> T: ...
    @overload
    def _call(self, work: Callable[[Plane], T]) -> T: ...
    def _call(self, work: Callable[[Plane], Any]) -> Any:
        __tracebackhide__ = True
        with PlainErrors():
            return self._thread.call(partial(work, self._plane))

    def _on_thread(self, work: Callable[[], Any]) -> Any:
        return self._call(lambda _: work())

    def _client_maker(self) -> "Clients":
        from kubejam.cluster.clients import Clients

        self._clients = self._clients or Clients(self.url, self._plane.server.authority.pem)
        return self._clients

    def _wait(self, target: str | Callable[[], Any], until: Until, namespace: str, timeout: float) -> Wait:
        if callable(target):
            return Wait(describe(target), lambda: self._plane and target(), until, timeout)
        if not isinstance(target, str):
            raise TypeError(f'target must be a string such as "pod/web", or a function, not {target!r:.80}')
        checked("namespace", namespace, str)
        read = partial(self._call, lambda plane: plane.objects.get(target, namespace))
        return Wait(target, read, until, timeout)

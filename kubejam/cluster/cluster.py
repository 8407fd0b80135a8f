"""`Cluster` checks its arguments, and hands the work to the cluster's own thread."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kubejam.cluster import arguments
from kubejam.cluster.arguments import SECONDS, PlainErrors, checked
from kubejam.cluster.behaviour import AddedRules, PodBehaviour, RuleSource
from kubejam.cluster.containers import Container, find_container
from kubejam.cluster.faults import Fault
from kubejam.cluster.identities import write_kubeconfig_for
from kubejam.cluster.object_methods import ObjectMethods
from kubejam.cluster.operator import Operator
from kubejam.cluster.plane import run_plane
from kubejam.cluster.thread import LoopThread
from kubejam.presets.preset import find_preset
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


_LONGEST_ADVANCE = 100 * 365 * 86400


class Cluster(ObjectMethods):
    """An apiserver with its controllers and nodes, on a loopback port and a thread of its own.

        with kubejam.Cluster(nodes=2) as cluster:
            cluster.apply("deploy/")
            cluster.wait("deployment/web", "Available")

    With `async with`, only the start and the stop are awaited. Any thread may call any method.
    A bad argument raises TypeError or ValueError, a refusal by the API raises ApiError, and use while
    the cluster is not running raises RuntimeError.
    """

    def __init__(
        self,
        nodes: int = 1,
        *,
        release: str = DEFAULT_RELEASE,
        speed: float = 1,
        max_streams: int = 100,
        controllers: str | Iterable[str] = "*",
        authorization_mode: str | None = None,
        preset: str | None = None,
        full_scheduling: bool = False,
        apiservers: int = 1,
        enable_priority_and_fairness: bool = False,
        max_requests_inflight: int | None = None,
        max_mutating_requests_inflight: int | None = None,
        pod_behaviour: RuleSource | None = None,
        strict: bool = False,
    ) -> None:
        """
        Args:
            nodes: How many nodes to start with: `node-0`, `node-1` and so on.
            release: The kubelet release that they behave as.
            speed: Emulated seconds per real second, at most 20.
            max_streams: The limit on streams of an HTTP/2 connection.
            controllers: `*`, `none`, `NAME` or `-NAME`, in a list or comma-separated.
            authorization_mode: `Node,RBAC` enforces permissions. The default is `AlwaysAllow`.
            preset: `kind` gives the nodes, objects and settings of a kind cluster.
            full_scheduling: Let requests, pod affinity, spread and volumes decide where pods go.
            apiservers: How many apiservers share the store, behind one address.
            enable_priority_and_fairness: Queue and reject requests as the FlowSchemas say.
            max_requests_inflight, max_mutating_requests_inflight: The limits on reads and on writes.
            pod_behaviour: Rules for how containers behave: a file, a mapping or a list of rules.
            strict: Fail, instead of warning, when the test relies on something that is not emulated.
        """
        super().__init__(strict=checked("strict", strict, bool))
        with PlainErrors():
            chosen = find_preset(checked("preset", preset, str | None))
            mode = checked("authorization_mode", authorization_mode, str | None)
            settings = ServerSettings(
                max_streams=checked("max_streams", max_streams, whole(1)),
                controllers=arguments.controllers(controllers),
                authorization_modes=parse_modes(chosen.authorization_mode if mode is None else mode),
                full_scheduling=checked("full_scheduling", full_scheduling, bool),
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
            run = partial(
                run_plane, settings, speed, arguments.release(release), nodes, self._pods.rules, chosen
            )
            self._thread = LoopThread(run)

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

    # The code under test, and time.

    def run_operator(
        self,
        *command: str | os.PathLike[str],
        service_account: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
    ) -> Operator:
        """Start a command whose KUBECONFIG names this cluster. A failing test's report shows its output.

        With `service_account`, the command has that identity. `env` adds to the test's environment.
        """
        if not command or not all(isinstance(word, str | os.PathLike) for word in command):
            raise TypeError('give the command as separate words, as in run_operator("python", "operator.py")')
        kubeconfig = self.kubeconfig if service_account is None else self.kubeconfig_for(service_account)
        added = checked("env", dict(env or {}), dict[str, str])
        self._operators.append(Operator([os.fspath(word) for word in command], kubeconfig, added, cwd))
        return self._operators[-1]

    def advance(self, seconds: float) -> None:
        """Move the controllers' clock forward, and return once CronJobs, TTLs and deadlines have acted."""
        seconds = checked("seconds", seconds, number(0, _LONGEST_ADVANCE))
        self._call(lambda plane: plane.server.controllers.advance(seconds))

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

    def _client_maker(self) -> "Clients":
        from kubejam.cluster.clients import Clients

        self._clients = self._clients or Clients(self.url, self._plane.server.authority.pem)
        return self._clients

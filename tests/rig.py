"""An apiserver on the test's own event loop, with a client and kubelets over TLS."""

from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.releases import RELEASES
from kubejam_wire.kube.client import MERGE_PATCH, ApiError, connect
from kubejam_wire.kube.objects import dig, version_path
from tests.waiting import eventually


class Rig:
    """Objects are named by plural and name, and live in the default namespace."""

    @classmethod
    async def start(cls, stack, speed=2, **settings):
        rig = cls()
        rig.stack, rig.clock, rig.requests = stack, Clock(speed), []
        rig.server = ControlPlane(ServerSettings(**settings), rig.clock)
        serve = rig.server.listener._handler

        async def noting(exchange):
            if exchange.headers.get("user-agent", "").startswith("kubelet"):
                rig.requests.append(f"{exchange.method} {exchange.target}")
            await serve(exchange)

        rig.server.listener._handler = noting
        await stack.enter_async_context(rig.server)
        rig.client = await stack.enter_async_context(connect(rig.server.access()))
        return rig

    async def kubelet(self, release="1.34", identity=None, **changes):
        fleet = Fleet(self.server.access(), self.clock, replace(RELEASES[release], **changes), seed=1)
        await self.stack.enter_async_context(fleet)
        await fleet.start([identity] if identity else native_nodes(1))
        return next(iter(fleet.kubelets.values()))

    def path(self, plural, name="", namespace="default"):
        resource = next(r for r in self.server.registry.catalog if r.plural == plural)
        scope = f"/namespaces/{namespace}" if resource.namespaced else ""
        return f"{version_path(resource.api_version)}{scope}/{plural}/{name}".rstrip("/")

    async def create(self, obj):
        resource = self.server.registry.catalog.by_kind(obj["apiVersion"], obj["kind"])
        namespace = obj["metadata"].get("namespace", "default")
        return await self.client.post(self.path(resource.plural, namespace=namespace), obj)

    async def get(self, plural, name, namespace="default"):
        try:
            return await self.client.get(self.path(plural, name, namespace))
        except ApiError as error:
            assert error.code == 404, error
            return None

    async def items(self, plural, **params):
        return (await self.client.get(self.path(plural), params))["items"]

    async def patch(self, plural, name, patch):
        return await self.client.patch(self.path(plural, name), patch, MERGE_PATCH)

    async def delete(self, plural, name, **options):
        return await self.client.delete(self.path(plural, name), options)

    async def settle(self):
        await self.server.controllers.settled()

    async def until(self, condition, within=30):
        """`within` is in emulated seconds."""
        step = self.clock.real(within / 300)
        return await eventually(condition, self.clock.real(within) + 5, step)

    async def until_field(self, plural, name, path, wanted, within=30):
        async def holds():
            obj = await self.get(plural, name)
            return obj if dig(obj, *path.split(".")) == wanted else None

        return await self.until(holds, within)

    async def until_gone(self, plural, name, within=30):
        async def gone():
            return await self.get(plural, name) is None

        await self.until(gone, within)

    async def until_count(self, plural, count, within=30, **params):
        async def reached():
            items = await self.items(plural, **params)
            return (items,) if len(items) == count else None

        return (await self.until(reached, within))[0]

    def watches(self, plural):
        """The query of each watch on a resource that the server holds open."""
        links = self.server.listener.links
        urls = (urlsplit(e.target) for link in links for e in link.http.exchanges.values())
        return [
            {key: values[0] for key, values in parse_qs(url.query).items()}
            for url in urls
            if url.path.endswith(plural) and "watch=true" in url.query
        ]

    def watched_names(self, plural="configmaps"):
        return sorted(w["fieldSelector"].removeprefix("metadata.name=") for w in self.watches(plural))

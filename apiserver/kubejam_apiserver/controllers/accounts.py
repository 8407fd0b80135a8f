"""What every namespace gets: the default ServiceAccount and the root CA's ConfigMap."""

from abc import abstractmethod

from kubejam_apiserver.admission.service_accounts import DEFAULT_ACCOUNT, ROOT_CA, token_secret_name
from kubejam_apiserver.controllers.actions import create, edit, fetch, ignoring
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object


class _Publisher(Controller):
    """Keeps one object, with certain fields, in each namespace that is not being deleted."""

    resource: str
    name: str

    @abstractmethod
    def content(self) -> Object: ...

    async def start(self) -> None:
        self._queue = self.env.queue(self._publish)
        self._collection = await self.env.registry.named(self.resource)
        self._namespaces = await self.env.informer("namespaces", Summary)
        self._namespaces.subscribe(lambda key, old, new: self._queue.add(key[1]))
        self.env.follow(self._collection, self._on_object)

    def _on_object(self, event_type: str, record: Record) -> None:
        if record.name == self.name and event_type != "ADDED":
            self._queue.add(record.namespace)

    async def _publish(self, namespace: str) -> None:
        summary = self._namespaces.objects.get(("", namespace))
        if summary is None or summary.metadata.deletion_timestamp:
            return
        key, content = (namespace, self.name), self.content()
        if (existing := await fetch(self._collection, key)) is None:
            await create(self._collection, namespace, {"metadata": {"name": self.name}} | content)
        elif existing | content != existing:
            await edit(self._collection, key, lambda obj: obj.update(content))


class RootCaPublisher(_Publisher):
    resource = "configmaps"
    name = ROOT_CA

    def content(self) -> Object:
        return {"data": {"ca.crt": self.env.identity.authority.pem}}


class ServiceAccounts(_Publisher):
    """Where the server mounts tokens from Secrets, each account also gets its Secret."""

    resource = "serviceaccounts"
    name = DEFAULT_ACCOUNT

    def content(self) -> Object:
        return {}

    async def start(self) -> None:
        await super().start()
        if self.env.settings.token_secrets:
            queue = self.env.queue(self._create_token_secret)
            accounts = await self.env.informer(self.resource, Summary)
            accounts.subscribe(lambda key, old, new: queue.add(key))

    async def _create_token_secret(self, key: Key) -> None:
        if (obj := await fetch(self._collection, key)) is None:
            return
        namespace, account = key
        data = {
            "ca.crt": self.env.identity.authority.pem,
            "namespace": namespace,
            "token": self.env.identity.tokens.issue(obj),
        }
        secret = {
            "metadata": {
                "name": token_secret_name(namespace, account),
                "annotations": {"kubernetes.io/service-account.name": account},
            },
            "type": "kubernetes.io/service-account-token",
            "stringData": data,
        }
        with ignoring(403, 409):
            await create(await self.env.registry.named("secrets"), namespace, secret)

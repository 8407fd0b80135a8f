"""Fills in the Secrets of the type kubernetes.io/service-account-token, and deletes those of no account."""

import base64

import msgspec

from kubejam_apiserver.controllers.actions import delete, edit, fetch
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object, dig

_TYPE = "kubernetes.io/service-account-token"
_NAME = "kubernetes.io/service-account.name"
_UID = "kubernetes.io/service-account.uid"


class TokenSecrets(Controller):
    async def start(self) -> None:
        self._secrets = await self.env.registry.named("secrets")
        self._accounts = await self.env.registry.named("serviceaccounts")
        self._queue = self.env.queue(self._sync)
        self._by_namespace: dict[str, set[Key]] = {}
        self.env.follow(self._secrets, self._on_secret)
        self.env.follow(self._accounts, self._on_account)

    def _on_secret(self, event_type: str, record: Record) -> None:
        if _TYPE.encode() in record.value:
            key = record.namespace, record.name
            known = self._by_namespace.setdefault(record.namespace, set())
            if event_type != "DELETED":
                known.add(key)
                self._queue.add(key)
            elif known <= {key}:
                del self._by_namespace[record.namespace]
            else:
                known.discard(key)

    def _on_account(self, event_type: str, record: Record) -> None:
        if event_type == "DELETED":
            for key in self._by_namespace.get(record.namespace, ()):
                self._queue.add(key)

    async def _sync(self, key: Key) -> None:
        secret = await fetch(self._secrets, key)
        if secret is None or secret.get("type") != _TYPE:
            return
        annotations = secret["metadata"].get("annotations", {})
        account = await fetch(self._accounts, (key[0], annotations.get(_NAME, "")))
        if account is None or annotations.get(_UID) not in (None, "", account["metadata"]["uid"]):
            await delete(self._secrets, msgspec.convert(secret, Summary))
            return
        identity = self.env.identity
        texts = {"ca.crt": identity.authority.pem, "namespace": key[0]}
        if not dig(secret, "data", "token"):
            texts["token"] = identity.tokens.issue_legacy(account, key[1])
        data = {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}

        def fill_in(obj: Object) -> None:
            obj["data"] = obj.get("data", {}) | data
            obj["metadata"].setdefault("annotations", {})[_UID] = account["metadata"]["uid"]

        if not data.items() <= secret.get("data", {}).items():
            await edit(self._secrets, key, fill_in)

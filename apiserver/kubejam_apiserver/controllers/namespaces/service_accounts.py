"""Keeps the default ServiceAccount in every namespace."""

from kubejam_apiserver.admission.service_accounts import DEFAULT_ACCOUNT, token_secret_name
from kubejam_apiserver.controllers.actions import create, fetch, ignoring
from kubejam_apiserver.controllers.namespaces.publisher import Publisher
from kubejam_apiserver.controllers.summaries import Key, Summary


class ServiceAccounts(Publisher):
    """Where the server mounts tokens from Secrets, it also gives each account its Secret."""

    resource = "serviceaccounts"
    name = DEFAULT_ACCOUNT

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
        identity = self.env.identity
        data = {"ca.crt": identity.authority.pem, "namespace": namespace, "token": identity.tokens.issue(obj)}
        secret = {
            "metadata": {
                "name": token_secret_name(namespace, account),
                "annotations": {"kubernetes.io/service-account.name": account},
            },
            "type": "kubernetes.io/service-account-token",
            "stringData": data,
        }
        with ignoring(409):
            await create(await self.env.registry.named("secrets"), namespace, secret)

"""Signs each approved request to a built-in signer with the cluster's certificate authority."""

import base64

from kubejam_apiserver.controllers.actions import edit, fetch
from kubejam_apiserver.controllers.certificates.signers import REQUESTS, SIGNERS, request_pem
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_wire.kube.objects import Object, condition, condition_is_true, timestamp


class CertificateSigning(Controller):
    async def start(self) -> None:
        self._requests = await self.env.informer(REQUESTS, Summary)
        queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._requests.subscribe(lambda key, old, new: queue.add(key))

    async def _sync(self, key: Key) -> None:
        request = await fetch(self._requests.collection, key)
        if request is not None and _awaits_signature(request):
            await edit(self._requests.collection, key, self._sign, "status")

    def _sign(self, request: Object) -> None:
        if not _awaits_signature(request):
            return
        spec = request["spec"]
        try:
            if problem := SIGNERS[spec["signerName"]](spec):
                raise ValueError(problem)
            authority = self.env.identity.authority
            pem = authority.sign_request(request_pem(spec), spec["usages"], spec.get("expirationSeconds"))
        except ValueError as error:
            why = {"reason": "SignerValidationFailure", "message": str(error), "lastUpdateTime": timestamp()}
            set_condition(request["status"], "Failed", "True", **why)
        else:
            request["status"]["certificate"] = base64.b64encode(pem.encode()).decode()


def _awaits_signature(request: Object) -> bool:
    is_over = (
        request["status"].get("certificate") or condition(request, "Denied") or condition(request, "Failed")
    )
    return (
        request["spec"].get("signerName") in SIGNERS
        and condition_is_true(request, "Approved")
        and not is_over
    )

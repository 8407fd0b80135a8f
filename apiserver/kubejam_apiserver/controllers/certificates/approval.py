"""Approves a request for a kubelet's client certificate, if the authorizer allows its requester one."""

from cryptography.x509.oid import NameOID

from kubejam_apiserver.controllers.actions import edit, fetch
from kubejam_apiserver.controllers.certificates.signers import (
    KUBELET_CLIENT,
    REQUESTS,
    SIGNERS,
    subject_values,
)
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_wire.kube.objects import Object, condition, timestamp


class CertificateApproval(Controller):
    async def start(self) -> None:
        self._requests = await self.env.informer(REQUESTS, Summary)
        queue = self.env.queue(self._sync)
        self._requests.subscribe(lambda key, old, new: queue.add(key))

    async def _sync(self, key: Key) -> None:
        request = await fetch(self._requests.collection, key)
        if request is None or condition(request, "Approved") or condition(request, "Denied"):
            return
        if (subject := self._allowed_subject(request["spec"])) is None:
            return

        def approve(current: Object) -> None:
            message = f"Auto approving {subject} client certificate after SubjectAccessReview."
            why = {"reason": "AutoApproved", "message": message, "lastUpdateTime": timestamp()}
            set_condition(current["status"], "Approved", "True", **why)

        await edit(self._requests.collection, key, approve, "approval")

    def _allowed_subject(self, spec: Object) -> str | None:
        """Return whose certificate the requester may have: its own as a kubelet, or any kubelet's."""
        try:
            if spec.get("signerName") != KUBELET_CLIENT or SIGNERS[KUBELET_CLIENT](spec):
                return None
        except ValueError:
            return None
        is_own = subject_values(spec, NameOID.COMMON_NAME) == [spec.get("username")]
        if is_own and self._may_create(spec, "selfnodeclient"):
            return "self kubelet"
        return "kubelet" if self._may_create(spec, "nodeclient") else None

    def _may_create(self, spec: Object, subresource: str) -> bool:
        resource, _, group = REQUESTS.partition(".")
        attributes = {"verb": "create", "group": group, "resource": resource, "subresource": subresource}
        user = {"user": spec.get("username", ""), "groups": spec.get("groups", [])}
        return self.env.authorizer.review(user | {"resourceAttributes": attributes}).allowed

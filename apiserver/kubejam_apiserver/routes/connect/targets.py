"""The steps that every call to a kubelet shares: admission, finding the node, and passing back the reply."""

from kubejam_apiserver import status
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.admission import Attributes
from kubejam_apiserver.registry.options import ignore_annotation
from kubejam_apiserver.routes.call import Call
from kubejam_wire.kube.objects import Object
from kubejam_wire.streaming.relay import Reply


async def admit(call: Call, kind: str, options: Object) -> None:
    """Run admission for CONNECT, whose object is the request's options."""
    request = call.request
    attributes = Attributes(
        operation="CONNECT",
        resource=call.resource,
        subresource=request.subresource.partition("/")[0],
        namespace=request.namespace,
        name=request.name,
        obj={"kind": kind, "apiVersion": "v1"} | {key: value for key, value in options.items() if value},
        old=None,
        user=request.user,
        warnings=request.warnings,
        annotate=request.trail.annotate if request.trail else ignore_annotation,
    )
    await call.registry.admission.admit(attributes)


async def load_object(call: Call, name: str = "") -> Object:
    """Return the object that the request names, or the one called `name` in the same collection."""
    return call.collection.load(await call.collection.get(call.request.namespace, name or call.request.name))


def node_of(pod: Object) -> str:
    if node := pod["spec"].get("nodeName"):
        return str(node)
    raise status.bad_request(f"pod {pod['metadata']['name']} does not have a host assigned")


async def pass_back(reply: Reply, request: Request) -> None:
    """Send a reply to the client, with the apiserver's own headers such as Audit-Id."""
    await reply.pass_to(request.exchange, [each for each in request.headers() if each[0] != "content-type"])

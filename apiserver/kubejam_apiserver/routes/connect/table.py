"""Finds the route of each subresource that a kubelet serves."""

from functools import partial

from kubejam_apiserver.routes.call import Route
from kubejam_apiserver.routes.connect import containers, proxy
from kubejam_apiserver.routes.connect.kubelets import Kubelets
from kubejam_wire.pki import Authority


def connect_routes(authority: Authority) -> dict[str, Route]:
    kubelets = Kubelets(authority)
    return {
        "log": partial(containers.log, kubelets),
        "exec": partial(containers.run, kubelets),
        "attach": partial(containers.run, kubelets),
        "portforward": partial(containers.port_forward, kubelets),
        "proxy": partial(proxy.serve, kubelets),
    }

"""Kubeconfigs with the identity of a ServiceAccount."""

import hashlib
from pathlib import Path

from kubejam.cluster.plane import Plane
from kubejam.files import write_atomically
from kubejam.kubeconfig import render_kubeconfig
from kubejam_apiserver.users import parse_account
from kubejam_base.errors import BadInput


async def write_kubeconfig_for(plane: Plane, service_account: str) -> Path:
    """Write a kubeconfig beside the administrator's. Its token is valid while the account exists."""
    namespace, name = parse_account(service_account)
    server = plane.server
    target = f"serviceaccounts/{name}"
    if (account := await plane.objects.get(target, namespace)) is None and name == "default":
        await server.controllers.settled()  # A controller creates it in each new namespace.
        account = await plane.objects.get(target, namespace)
    if not isinstance(account, dict):
        raise BadInput(f'there is no ServiceAccount "{name}" in the namespace "{namespace}"; apply it first')
    # The name of an account can be longer than that of a file.
    digest = hashlib.sha256(f"{namespace}/{name}".encode()).hexdigest()[:8]
    path = plane.kubeconfig.with_name(f"kubeconfig-{name[:40]}-{digest}")
    token = server.identity.tokens.issue(account)
    write_atomically(path, render_kubeconfig(server.url, server.authority.pem, token, namespace), 0o600)
    return path

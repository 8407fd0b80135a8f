"""`kubejam rbac`: a client of /kubejam/v1/rbac."""

from pathlib import Path

import msgspec

from kubejam.cli.control import call_control_route
from kubejam_apiserver.auth.findings import RbacReport
from kubejam_apiserver.users import parse_account
from kubejam_wire.kube.kubeconfig import load_access


def show_report(service_account: str, kubeconfig: Path | None, context: str | None) -> None:
    query = {"serviceAccount": "/".join(parse_account(service_account))}
    access = load_access(kubeconfig, context)
    answer = call_control_route(
        access, "GET", "/kubejam/v1/rbac", params=query, lacks="keeps no record of requests"
    )
    print(msgspec.convert(answer, RbacReport), end="")

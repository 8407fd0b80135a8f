"""Write the default roles and bindings from a real kube-apiserver.

    python scripts/generate_roles.py KUBECONFIG

The server must be new, run with `--authorization-mode=Node,RBAC`, and have no controller manager,
which would fill in the aggregated roles.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access

OUTPUT = Path(__file__).parent.parent / "apiserver/kubejam_apiserver/auth/generated/policy.json"
RESOURCES = ("clusterroles", "clusterrolebindings", "roles", "rolebindings")
DEFAULTS = {"labelSelector": "kubernetes.io/bootstrapping=rbac-defaults"}
METADATA = ("name", "namespace", "labels", "annotations")


def line(obj: dict[str, Any]) -> str:
    metadata = {key: value for key, value in obj["metadata"].items() if key in METADATA}
    return json.dumps(obj | {"metadata": metadata}, separators=(",", ":"))


async def main(kubeconfig: Path) -> None:
    sections = []
    async with connect(load_access(kubeconfig)) as client:
        for plural in RESOURCES:
            listing = await client.get(f"/apis/rbac.authorization.k8s.io/v1/{plural}", DEFAULTS)
            sections.append(f'"{plural}":[\n' + ",\n".join(map(line, listing["items"])) + "\n]")
    OUTPUT.write_text("{" + ",\n".join(sections) + "}\n")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))

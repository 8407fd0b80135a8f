"""What kubejam does not do, it says."""

from dataclasses import replace

import pytest

from kubejam_wire.kube.access import Credentials
from kubejam_wire.kube.client import connect
from kubejam_wire.pki import Authority
from kubejam_wire.tls import load_identity
from tests.contract.widgets import crd, crd_version
from tests.objects import configmap, manifest

API_SERVICE = {"group": "a.io", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}


@pytest.mark.parametrize(
    ("obj", "warning"),
    [
        (manifest("rbac.authorization.k8s.io/v1", "Role", "a"), "does not enforce RBAC"),
        (manifest("apiregistration.k8s.io/v1", "APIService", "v1.a.io", spec=API_SERVICE), "does not proxy"),
    ],
)
async def test_storing_what_is_not_acted_on_brings_a_warning(rig, obj, warning):
    await rig.create(configmap())
    assert not rig.client.warnings
    await rig.create(obj)
    assert warning in rig.client.warnings.pop()


async def test_a_users_text_in_a_warning_cannot_break_the_header(rig):
    await rig.create(configmap() | {'x"\r\nSet-Cookie: ü': 1})
    (warning,) = rig.client.warnings
    assert warning.isascii() and warning.isprintable() and "Set-Cookie" in warning


async def test_a_client_certificate_names_its_user_and_groups(start_rig):
    authority = Authority()
    access = replace((await start_rig(client_cas=authority.pem)).server.access(), credentials=Credentials())
    load_identity(access.endpoint.tls, authority.client_identity("jo", ["devs"]))
    async with connect(access) as client:
        review = await client.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    assert review["status"]["userInfo"] == {"username": "jo", "groups": ["devs", "system:authenticated"]}


async def test_a_definition_cannot_replace_a_built_in_resource(rig):
    await rig.client.post(rig.path("leases"), {"metadata": {"name": "kept"}})
    definition = crd("coordination.k8s.io", crd_version())
    definition["spec"]["names"] = {"plural": "leases", "kind": "Lease"}
    name, approval = "leases.coordination.k8s.io", {"api-approved.kubernetes.io": "unapproved"}
    await rig.create(definition | {"metadata": {"name": name, "annotations": approval}})
    await rig.settle()
    await rig.delete("customresourcedefinitions", name)
    await rig.until_gone("customresourcedefinitions", name)
    assert await rig.get("leases", "kept")

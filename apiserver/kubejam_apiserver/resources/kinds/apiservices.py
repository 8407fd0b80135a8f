"""APIService."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_SUBDOMAIN,
    between,
    each,
    fields,
    invalid,
    one_of,
    or_else,
    required,
    syntax,
)
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import USER_METADATA
from kubejam_apiserver.resources.kinds.webhooks import SERVICE_PORT
from kubejam_wire.kube.objects import Object

_SPEC = fields(
    group=DNS_SUBDOMAIN,
    version=or_else("", syntax(names.dns_1035_label)),
    groupPriorityMinimum=between(1, 20000, "must be positive and less than 20000"),
    versionPriority=between(1, 1000, "must be positive and less than 1000"),
    service=fields(namespace=required(), name=required(), port=SERVICE_PORT),
)
_LOCAL = fields(
    caBundle=invalid("local APIServices may not have a caBundle"),
    insecureSkipTLSVerify=invalid("local APIServices may not have insecureSkipTLSVerify"),
)


class APIService(BuiltinKind):
    needs_version_to_update = True
    finalizers_need_domain = False
    name_rule = staticmethod(names.path_segment)
    metadata_fixed_in_status = USER_METADATA
    status_checks = staticmethod(fields(conditions=each(fields(status=one_of("True", "False", "Unknown")))))

    def prepare_create(self, obj: Object) -> None:
        if "service" not in obj["spec"]:
            message = "Local APIServices are always available"
            set_condition(obj["status"], "Available", "True", reason="Local", message=message)

    def validate(self, obj: Object) -> Causes:
        spec = obj["spec"]
        name = obj["metadata"].get("name", "")
        expected = f"{spec.get('version', '')}.{spec.get('group', '')}"
        if name and name != expected:
            yield causes.invalid(
                "metadata.name", name, f'must be `spec.version+"."+spec.group`: "{expected}"'
            )
        if "group" not in spec and spec.get("version") != "v1":
            yield causes.required(
                "spec.group", "only v1 may have an empty group and it better be legacy kube"
            )
        yield from _SPEC("spec", spec)
        if "service" not in spec:
            yield from _LOCAL("spec", spec)
        elif "insecureSkipTLSVerify" in spec and "caBundle" in spec:
            yield causes.invalid("spec.insecureSkipTLSVerify", True, "may not be true if caBundle is present")


KINDS = {"apiservices": APIService()}

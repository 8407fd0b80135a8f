"""CustomResourceDefinition."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_wire.kube.objects import Object, condition_is_true, dig, timestamp

CLEANUP_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"

_APPROVAL = "api-approved.kubernetes.io"
_ONE_STORAGE = "must have exactly one version marked as storage version"


class Definition(Kind):
    has_generation = True
    needs_version_to_update = True

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        spec.setdefault("conversion", {"strategy": "None"})
        if kind := spec["names"]["kind"]:
            spec["names"].setdefault("singular", kind.lower())
            spec["names"].setdefault("listKind", f"{kind}List")

    def prepare_create(self, obj: Object) -> None:
        self.prepare_update(obj, obj)

    def prepare_update(self, obj: Object, old: Object) -> None:
        stored = obj["status"]["storedVersions"] or []
        fresh = [v["name"] for v in obj["spec"]["versions"] or () if v["storage"]][:1]
        obj["status"] = obj["status"] | {"storedVersions": list(dict.fromkeys(stored + fresh))}

    def validate(self, obj: Object) -> Causes:
        spec, name = obj["spec"], obj["metadata"].get("name", "")
        if name != f"{spec['names']['plural']}.{spec['group']}":
            yield causes.invalid("metadata.name", name, 'must be spec.names.plural+"."+spec.group')
        yield from _validate_group(obj)
        if not spec["scope"]:
            yield causes.required("spec.scope")
        yield from causes.check_choice("spec.scope", spec["scope"] or None, ("Cluster", "Namespaced"))
        yield from _validate_names(spec["names"])
        yield from _validate_versions(spec["versions"] or [])
        strategy = spec["conversion"]["strategy"]
        yield from causes.check_choice("spec.conversion.strategy", strategy, ("None", "Webhook"))
        if strategy == "Webhook" and not dig(spec, "conversion", "webhook", "clientConfig"):
            yield causes.required("spec.conversion.webhookClientConfig", "required when strategy is Webhook")
        if spec.get("preserveUnknownFields"):
            problem = "cannot set to true, set x-kubernetes-preserve-unknown-fields in a schema instead"
            yield causes.invalid("spec.preserveUnknownFields", True, problem)
        yield from self.validate_status(obj, obj)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        fixed = [("group",), ("names", "plural")]
        if condition_is_true(old, "Established"):
            fixed += [("scope",), ("names", "kind")]
        for path in fixed:
            now, before = dig(obj["spec"], *path), dig(old["spec"], *path)
            yield from causes.check_unchanged(".".join(("spec", *path)), now, before)

    def validate_status(self, obj: Object, old: Object) -> Causes:
        stored = obj["status"]["storedVersions"] or []
        defined = [version["name"] for version in obj["spec"]["versions"] or ()]
        if not stored:
            yield causes.invalid("status.storedVersions", stored, "must have at least one stored version")
        for index, name in enumerate(stored):
            if name not in defined:
                yield causes.invalid(f"status.storedVersions[{index}]", name, "missing from spec.versions")

    def prepare_delete(self, obj: Object) -> None:
        meta = obj["metadata"]
        meta["deletionTimestamp"] = timestamp()
        meta["finalizers"] = list(dict.fromkeys((*meta.get("finalizers", ()), CLEANUP_FINALIZER)))
        message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon"
        set_condition(obj["status"], "Terminating", "True", reason="InstanceDeletionPending", message=message)


def _validate_group(obj: Object) -> Causes:
    group = obj["spec"]["group"]
    if not group:
        yield causes.required("spec.group")
    elif problems := names.dns_subdomain(group):
        yield causes.invalid("spec.group", group, problems[0])
    elif "." not in group:
        yield causes.invalid("spec.group", group, "should be a domain with at least one dot")
    protected = f".{group}".endswith((".k8s.io", ".kubernetes.io"))
    if protected and not dig(obj, "metadata", "annotations", _APPROVAL):
        problem = f'protected groups must have approval annotation "{_APPROVAL}"'
        yield causes.required(f"metadata.annotations[{_APPROVAL}]", problem)


def _validate_names(given: Object) -> Causes:
    for field in ("plural", "singular", "kind", "listKind"):
        if not given.get(field):
            yield causes.required(f"spec.names.{field}")
        else:
            name = given[field].lower() if field.lower().endswith("kind") else given[field]
            yield from check_syntax(f"spec.names.{field}", name, names.dns_1035_label)
    for field in ("shortNames", "categories"):
        for index, name in enumerate(given.get(field, ())):
            yield from check_syntax(f"spec.names.{field}[{index}]", name, names.dns_1035_label)
    if given["kind"] and given["kind"] == given.get("listKind"):
        yield causes.invalid("spec.names.listKind", given["kind"], "kind and listKind may not be the same")


def _validate_versions(versions: list[Object]) -> Causes:
    from kubejam_apiserver.resources.custom.structural import validate_version

    listed = [version["name"] for version in versions]
    for index, version in enumerate(versions):
        yield from check_syntax(f"spec.versions[{index}].name", version["name"], names.dns_1035_label)
    if len(set(listed)) < len(listed):
        yield causes.invalid("spec.versions", listed, "must contain unique version names")
    if sum(version["storage"] for version in versions) != 1:
        yield causes.invalid("spec.versions", listed, _ONE_STORAGE)
    for index in range(len(versions)):
        yield from validate_version(versions, index)

"""The rules for CustomResourceDefinitions."""

import re
from collections.abc import Iterator

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.custom.keywords import KEEPS_UNKNOWN, walk
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_wire.kube.objects import Object, condition_is_true, dig, timestamp

CLEANUP_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"

_REVIEW_VERSIONS = ("v1", "v1beta1")
_APPROVAL = "api-approved.kubernetes.io"
_APPROVAL_HELP = "see https://github.com/kubernetes/enhancements/pull/1111"


class Definition(BuiltinKind):
    has_generation = True
    needs_version_to_update = True

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        spec.setdefault("conversion", {"strategy": "None"})
        if service := dig(spec, "conversion", "webhook", "clientConfig", "service"):
            service.setdefault("port", 443)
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
        return self._validate(obj, None)

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        if subresource == "status":
            yield from _validate_stored_versions(obj)
            return
        yield from self._validate(obj, old["spec"]["versions"])
        fixed = [("group",), ("names", "plural")]
        if condition_is_true(old, "Established"):
            fixed += [("scope",), ("names", "kind")]
        for path in fixed:
            yield from causes.check_unchanged(
                ".".join(("spec", *path)), dig(obj["spec"], *path), dig(old["spec"], *path)
            )

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        from kubejam_apiserver.formats import KNOWN_FORMATS

        versions = obj["spec"]["versions"] or ()
        for version in versions if old is None or versions != old["spec"]["versions"] else ():
            for _, schema in walk("", dig(version, "schema", "openAPIV3Schema") or {}):
                name = schema.get("format", "")
                if name and schema.get("type") == "string" and name.replace("-", "") not in KNOWN_FORMATS:
                    yield f'unrecognized format "{name}"'

    def prepare_delete(self, obj: Object) -> None:
        meta = obj["metadata"]
        meta["deletionTimestamp"] = timestamp()
        meta["finalizers"] = list(dict.fromkeys((*meta.get("finalizers", ()), CLEANUP_FINALIZER)))
        message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon"
        set_condition(obj["status"], "Terminating", "True", reason="InstanceDeletionPending", message=message)

    def _validate(self, obj: Object, stored_versions: list[Object] | None) -> Causes:
        # This is imported late because it needs the schema validator, which is slow to import.
        from kubejam_apiserver.resources.custom.versions import validate_versions

        spec = obj["spec"]
        name = obj["metadata"].get("name", "")
        if name != f"{spec['names']['plural']}.{spec['group']}":
            yield causes.invalid("metadata.name", name, 'must be spec.names.plural+"."+spec.group')
        yield from _validate_group(obj)
        if not spec["scope"]:
            yield causes.required("spec.scope")
        yield from causes.check_choice("spec.scope", spec["scope"] or None, ("Cluster", "Namespaced"))
        if (versions := spec["versions"] or []) != stored_versions:
            yield from validate_versions(versions)
        yield from _validate_names(spec["names"])
        yield from _validate_conversion(spec["conversion"])
        yield from _validate_stored_versions(obj)
        if spec.get("preserveUnknownFields"):
            problem = f"cannot set to true, set {KEEPS_UNKNOWN} to true in spec.versions[*].schema instead"
            yield causes.invalid("spec.preserveUnknownFields", True, problem)


def _validate_stored_versions(obj: Object) -> Causes:
    stored = obj["status"]["storedVersions"] or []
    versions = obj["spec"]["versions"] or ()
    if not stored:
        yield causes.invalid("status.storedVersions", None, "must have at least one stored version")
    for version in versions if stored else ():
        if version["storage"] and version["name"] not in stored:
            yield causes.invalid(
                "status.storedVersions", stored, f"must have the storage version {version['name']}"
            )
    for index, name in enumerate(stored):
        if not any(version["name"] == name for version in versions):
            problem = (
                f"missing from spec.versions; {name} was previously a storage version, and must remain in "
                f"spec.versions until a storage migration ensures no data remains persisted in {name} and "
                f"removes {name} from status.storedVersions"
            )
            yield causes.invalid(f"status.storedVersions[{index}]", name, problem)


def _validate_group(obj: Object) -> Causes:
    group = obj["spec"]["group"]
    if not group:
        yield causes.required("spec.group")
    elif problems := names.dns_subdomain(group):
        yield causes.invalid("spec.group", group, ",".join(problems))
    elif "." not in group:
        yield causes.invalid("spec.group", group, "should be a domain with at least one dot")
    if not f".{group}".endswith((".k8s.io", ".kubernetes.io")):
        return
    field = f"metadata.annotations[{_APPROVAL}]"
    problem = f'protected groups must have approval annotation "{_APPROVAL}"'
    if not (approval := dig(obj, "metadata", "annotations", _APPROVAL)):
        yield causes.required(field, f"{problem}, {_APPROVAL_HELP}")
    elif not re.match("unapproved|[a-zA-Z][-+.a-zA-Z0-9]*://[^/]", approval):
        problem += ' with either a URL or a reason starting with "unapproved"'
        yield causes.invalid(field, approval, f"{problem}, {_APPROVAL_HELP}")


def _validate_names(given: Object) -> Causes:
    from kubejam_apiserver.resources.custom.validation import check_kind

    for field in ("plural", "singular", "kind", "listKind"):
        if not given.get(field):
            yield causes.required(f"spec.names.{field}")
        elif field in ("kind", "listKind"):
            yield from check_kind(f"spec.names.{field}", given[field])
        else:
            yield from check_syntax(f"spec.names.{field}", given[field], names.dns_1035_label)
    for field in ("shortNames", "categories"):
        for index, name in enumerate(given.get(field, ())):
            yield from check_syntax(f"spec.names.{field}[{index}]", name, names.dns_1035_label)
    if given["kind"] and given["kind"] == given.get("listKind"):
        yield causes.invalid("spec.names.listKind", given["kind"], "kind and listKind may not be the same")


def _validate_conversion(conversion: Object) -> Causes:
    client = dig(conversion, "webhook", "clientConfig")
    reviews = dig(conversion, "webhook", "conversionReviewVersions")
    client_field = "spec.conversion.webhookClientConfig"
    reviews_field = "spec.conversion.conversionReviewVersions"
    if not conversion["strategy"]:
        yield causes.required("spec.conversion.strategy")
    yield from causes.check_choice(
        "spec.conversion.strategy", conversion["strategy"] or None, ("None", "Webhook")
    )
    if conversion["strategy"] != "Webhook":
        for field, value in ((client_field, client), (reviews_field, reviews)):
            if value is not None:
                yield causes.forbidden(field, "should not be set when strategy is not set to Webhook")
        return
    if client is None:
        yield causes.required(client_field, "required when strategy is set to Webhook")
    else:
        from kubejam_apiserver.resources.kinds.webhooks import CLIENT_CONFIG

        yield from CLIENT_CONFIG(client_field, client)
    for index, version in enumerate(reviews or ()):
        if version in reviews[:index]:
            yield causes.invalid(f"{reviews_field}[{index}]", version, "duplicate version")
        else:
            yield from check_syntax(f"{reviews_field}[{index}]", version, names.dns_1035_label)
    if not reviews:
        yield causes.required(reviews_field)
    elif not any(version in _REVIEW_VERSIONS for version in reviews):
        yield causes.invalid(
            reviews_field, reviews, f"must include at least one of {', '.join(_REVIEW_VERSIONS)}"
        )


KINDS = {"customresourcedefinitions": Definition()}

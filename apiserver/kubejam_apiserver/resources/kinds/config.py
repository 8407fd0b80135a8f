"""ConfigMap, Secret and ServiceAccount."""

import base64
from collections.abc import Iterable, Iterator

import msgspec

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_wire.kube.objects import Object, dig

_MAX_BYTES = 1 << 20
_ACCOUNT_ANNOTATION = "kubernetes.io/service-account.name"
_PEM_KEYS = {"tls.crt": "certificate", "tls.key": "key"}
_REQUIRED_KEYS = {
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
}


class ConfigMap(BuiltinKind):
    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        text = obj.get("data", {})
        binary = obj.get("binaryData", {})
        yield from _check_keys("data", text)
        yield from _check_keys("binaryData", binary)
        for key in text.keys() & binary.keys():
            yield causes.invalid(f"data[{key}]", key, "duplicate of key present in binaryData")
        if sum(len(value.encode()) for value in text.values()) + _size(binary) > _MAX_BYTES:
            yield causes.too_long("[]", _MAX_BYTES)

    def validate_update(self, obj: Object, old: Object) -> Causes:
        return _check_immutable(obj, old)


class Secret(BuiltinKind):
    fields = {"type": ""}

    def default(self, obj: Object) -> None:
        for key, text in obj.pop("stringData", {}).items():
            obj.setdefault("data", {})[key] = base64.b64encode(text.encode()).decode()

    def validate(self, obj: Object) -> Causes:
        yield from super().validate(obj)
        data = obj.get("data", {})
        kind = obj["type"]
        yield from _check_keys("data", data)
        if _size(data) > _MAX_BYTES:
            yield causes.too_long("data", _MAX_BYTES)
        for key in _REQUIRED_KEYS.get(kind, ()):
            if key not in data or (kind == "kubernetes.io/ssh-auth" and not data[key]):
                yield causes.required(f"data[{key}]")
            elif key.startswith(".docker") and not _is_json_object(base64.b64decode(data[key])):
                yield causes.invalid(f"data[{key}]", "<secret contents redacted>", "is not JSON")
        if kind == "kubernetes.io/basic-auth" and not data.keys() & {"username", "password"}:
            yield causes.required("data[username]")
            yield causes.required("data[password]")
        account = dig(obj, "metadata", "annotations", _ACCOUNT_ANNOTATION)
        if kind == "kubernetes.io/service-account-token" and not account:
            yield causes.required(f"metadata.annotations[{_ACCOUNT_ANNOTATION}]")

    def validate_update(self, obj: Object, old: Object) -> Causes:
        yield from causes.check_unchanged("type", obj["type"], old["type"])
        yield from _check_immutable(obj, old)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        for key, what in _PEM_KEYS.items() if obj["type"] == "kubernetes.io/tls" else ():
            if b"-----BEGIN " not in base64.b64decode(obj.get("data", {}).get(key, "")):
                yield f"tls: failed to find any PEM data in {what} input"
                return


class ServiceAccount(BuiltinKind):
    returns_deleted = True

    def prepare_create(self, obj: Object) -> None:
        """Keep only the name in each reference to a Secret."""
        for secret in obj.get("secrets", ()):
            for field in secret.keys() - {"name"}:
                del secret[field]

    def prepare_update(self, obj: Object, old: Object) -> None:
        self.prepare_create(obj)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        key = "kubernetes.io/enforce-mountable-secrets"
        if (
            dig(obj, "metadata", "annotations", key) is not None
            and dig(old, "metadata", "annotations", key) is None
        ):
            advice = "prefer separate namespaces to isolate access to mounted secrets"
            yield f"metadata.annotations[{key}]: deprecated in v1.32+; {advice}"


def _check_keys(field: str, keys: Iterable[str]) -> Causes:
    for key in keys:
        yield from check_syntax(f"{field}[{key}]", key, names.config_key)


def _size(encoded: dict[str, str]) -> int:
    return sum(len(value.rstrip("=")) * 3 // 4 for value in encoded.values())


def _is_json_object(data: bytes) -> bool:
    try:
        return isinstance(msgspec.json.decode(data), dict | None)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False


def _check_immutable(obj: Object, old: Object) -> Causes:
    for field in ("immutable", "data", "binaryData") if old.get("immutable") else ():
        if obj.get(field) != old.get(field):
            yield causes.forbidden(field, "field is immutable when `immutable` is set")


KINDS = {"configmaps": ConfigMap(), "secrets": Secret(), "serviceaccounts": ServiceAccount()}

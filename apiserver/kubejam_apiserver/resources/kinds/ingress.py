"""Ingress and IngressClass."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import IP, NOT_AN_ADDRESS
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    PATH_SEGMENT,
    by_value,
    check_domain_prefixed,
    check_port,
    each,
    fields,
    forbidden,
    invalid,
    max_bytes,
    must,
    one_of,
    or_else,
    present,
    required,
    syntax,
    when,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_wire.kube.objects import Object, dig

_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_HOST = syntax(lambda host: names.wildcard_subdomain(host) if "*" in host else names.dns_subdomain(host))
_REFERENCE = fields(apiGroup=DNS_SUBDOMAIN, kind=required(PATH_SEGMENT), name=required(PATH_SEGMENT))


def _check_backend(path: str, backend: Object) -> Causes:
    if len(backend) != 1:
        problem = (
            "cannot set both resource and service backends"
            if backend
            else "resource or service backend is required"
        )
        yield causes.invalid(path, "", problem)
    elif "resource" in backend:
        yield from _REFERENCE(f"{path}.resource", backend["resource"])
    else:
        port = backend["service"]["port"]
        yield from required(syntax(names.dns_1035_label))(f"{path}.service.name", backend["service"]["name"])
        if not port:
            yield causes.required(path, "port name or number is required")
        elif len(port) > 1:
            yield causes.invalid(path, "", "cannot set both port name & port number")
        else:
            yield from fields(name=check_port, number=check_port)(f"{path}.service.port", port)


def _check_url_path(path: str, text: str) -> Causes:
    for part in ("//", "/./", "/../", "%2f", "%2F"):
        if part in text:
            yield causes.invalid(path, text, f"must not contain '{part}'")
    for end in ("/..", "/."):
        if text.endswith(end):
            yield causes.invalid(path, text, f"cannot end with '{end}'")


_ABSOLUTE = must(lambda text: text.startswith("/"), "must be an absolute path")
_STRICT_PATH = fields(path=or_else("", _ABSOLUTE, _check_url_path), backend=_check_backend)
_PATH_TYPES = {
    "Exact": _STRICT_PATH,
    "ImplementationSpecific": fields(path=_ABSOLUTE, backend=_check_backend),
    "Prefix": _STRICT_PATH,
}
_PATH = by_value(
    "pathType",
    {**_PATH_TYPES, None: fields(pathType=present(detail="pathType must be specified"))},
    fields(pathType=one_of(*_PATH_TYPES), backend=_check_backend),
)
_SPEC = fields(
    when(
        lambda spec: "defaultBackend" not in spec and "rules" not in spec,
        lambda path, spec: invalid("either `defaultBackend` or `rules` must be specified")(path, None),
    ),
    defaultBackend=_check_backend,
    rules=each(fields(host=(NOT_AN_ADDRESS, _HOST), http=fields(paths=required(each(_PATH))))),
    tls=each(fields(hosts=each(_HOST), secretName=DNS_SUBDOMAIN)),
    ingressClassName=DNS_SUBDOMAIN,
)


class Ingress(BuiltinKind):
    has_generation = True
    checks = staticmethod(fields(spec=_SPEC))
    status_checks = staticmethod(
        fields(loadBalancer=fields(ingress=each(fields(ip=IP, hostname=(DNS_SUBDOMAIN, NOT_AN_ADDRESS)))))
    )

    def validate_create(self, obj: Object) -> Causes:
        annotation = dig(obj, "metadata", "annotations", _CLASS_ANNOTATION)
        if annotation is not None and obj["spec"].get("ingressClassName", annotation) != annotation:
            problem = "must match `ingressClassName` when both are specified"
            yield causes.invalid(f"annotations.{_CLASS_ANNOTATION}", annotation, problem)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        annotated = _CLASS_ANNOTATION in obj["metadata"].get("annotations", ())
        if old is None and annotated and "ingressClassName" not in obj["spec"]:
            yield (
                f'annotation "{_CLASS_ANNOTATION}" is deprecated, please use '
                "'spec.ingressClassName' instead"
            )


_PARAMETER_SCOPES = {
    "Cluster": fields(namespace=forbidden("`parameters.scope` is set to 'Cluster'")),
    "Namespace": fields(namespace=present(DNS_LABEL, detail="`parameters.scope` is set to 'Namespace'")),
}
_CLASS_SPEC = fields(
    controller=or_else("", max_bytes(250), check_domain_prefixed),
    parameters=fields(_REFERENCE, by_value("scope", _PARAMETER_SCOPES), scope=one_of(*_PARAMETER_SCOPES)),
)

KINDS = {
    "ingresses": Ingress(),
    "ingressclasses": BuiltinKind(
        has_generation=True, checks=fields(spec=_CLASS_SPEC), immutable=("spec.controller",)
    ),
}

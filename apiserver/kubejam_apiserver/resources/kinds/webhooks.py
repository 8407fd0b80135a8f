"""The configurations of admission webhooks, and the matching rules that they share with policies."""

from urllib.parse import urlsplit

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    QUALIFIED_NAME,
    Check,
    all_of,
    between,
    each,
    fields,
    first_of,
    max_items,
    missing,
    must,
    one_of,
    or_else,
    present,
    reported_as,
    required,
    unique,
    when,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import LABEL_SELECTOR

FAILURE_POLICY = one_of("Fail", "Ignore")
MATCHING = fields(
    matchPolicy=one_of("Equivalent", "Exact"), namespaceSelector=LABEL_SELECTOR, objectSelector=LABEL_SELECTOR
)
EXPRESSION = or_else("", when(lambda text: not text.strip(), missing("expression is not specified")))

_URL_FORM = "; desired format: https://host[/path]"


def wildcard_alone(what: str) -> Check:
    return must(
        lambda items: "*" not in items or len(items) == 1, f"if '*' is present, must not specify other {what}"
    )


def _check_resources(path: str, resources: list[str]) -> Causes:
    """Refuse a resource that a wildcard before it already covers."""
    seen: set[str] = set()
    for index, text in enumerate(resources):
        resource, slash, subresource = text.partition("/")
        if not text:
            yield causes.required(f"{path}[{index}]")
        for wildcard in (f"{resource}/*", f"*/{subresource}") if slash else ():
            if wildcard in seen:
                yield causes.invalid(
                    f"{path}[{index}]", text, f"if '{wildcard}' is present, must not specify {text}"
                )
        seen.add(text)
    if "*/*" in seen and len(resources) > 1:
        yield causes.invalid(path, resources, "if '*/*' is present, must not specify other resources")
    plain = [text for text in resources if text and "/" not in text]
    if "*" in seen and plain[-1] != "*":
        yield causes.invalid(
            path, resources, "if '*' is present, must not specify other resources without subresources"
        )


RULE = fields(
    operations=required(
        wildcard_alone("operations"), each(one_of("*", "CONNECT", "CREATE", "DELETE", "UPDATE"))
    ),
    apiGroups=required(wildcard_alone("API groups")),
    apiVersions=required(wildcard_alone("API versions"), each(required())),
    resources=required(_check_resources),
    scope=one_of("*", "Cluster", "Namespaced"),
)


def _check_url(path: str, text: str) -> Causes:
    try:
        url = urlsplit(text)
        _ = url.port
    except ValueError as error:
        yield causes.required(path, f"url must be a valid URL: {error}{_URL_FORM}")
        return
    if url.scheme != "https":
        yield causes.invalid(path, url.scheme, f"'https' is the only allowed URL scheme{_URL_FORM}")
    if not url.netloc:
        yield causes.invalid(path, "", f"host must be specified{_URL_FORM}")
    for part, what in (
        (url.username, "user information is"),
        (url.fragment, "fragments are"),
        (url.query, "query parameters are"),
    ):
        if part:
            yield causes.invalid(path, part, f"{what} not permitted in the URL")


def _check_service_path(path: str, text: str) -> Causes:
    if text in ("", "/"):
        return
    if not text.startswith("/"):
        yield causes.invalid(path, text, "must start with a '/'")
    for index, segment in enumerate(text[1:].removesuffix("/").split("/")):
        if not segment:
            yield causes.invalid(path, text, f"segment[{index}] may not be empty")
        for problem in names.dns_subdomain(segment) if segment else ():
            yield causes.invalid(path, text, f"segment[{index}]: {problem}")


SERVICE_PORT = between(1, 65535, "port is not valid: must be between 1 and 65535, inclusive")
CLIENT_CONFIG = first_of(
    when(
        lambda config: ("url" in config) == ("service" in config),
        missing("exactly one of url or service is required"),
    ),
    fields(
        url=_check_url,
        service=fields(
            # The real server confuses these two fields.
            name=reported_as("namespace", required()),
            namespace=reported_as("name", required()),
            port=SERVICE_PORT,
            path=_check_service_path,
        ),
    ),
)
MATCH_CONDITIONS = all_of(
    max_items(64),
    each(fields(expression=EXPRESSION, name=required(QUALIFIED_NAME))),
    unique("name", skip_empty=True),
)


def _check_webhook_name(path: str, name: str) -> Causes:
    if problems := names.dns_subdomain(name):
        yield causes.invalid(path, name, ",".join(problems))
    elif name.count(".") < 2:
        yield causes.invalid(path, name, "should be a domain with at least three segments separated by dots")


def _check_review_versions(path: str, versions: list[str]) -> Causes:
    seen = set()
    for index, version in enumerate(versions):
        for problem in ["duplicate version"] if version in seen else names.dns_1035_label(version):
            yield causes.invalid(f"{path}[{index}]", version, problem)
        seen.add(version)
    if not seen & {"v1", "v1beta1"}:
        yield causes.invalid(path, versions, "must include at least one of v1, v1beta1")


_WEBHOOK = fields(
    MATCHING,
    name=required(_check_webhook_name),
    rules=each(RULE),
    failurePolicy=FAILURE_POLICY,
    sideEffects=present(one_of("None", "NoneOnDryRun"), detail="must specify one of None, NoneOnDryRun"),
    timeoutSeconds=between(1, 30, "the timeout value must be between 1 and 30 seconds"),
    reinvocationPolicy=one_of("IfNeeded", "Never"),
    clientConfig=CLIENT_CONFIG,
    matchConditions=MATCH_CONDITIONS,
    admissionReviewVersions=required(_check_review_versions, detail="must specify one of v1, v1beta1"),
)


class AdmissionKind(BuiltinKind):
    has_generation = True
    needs_version_to_update = True
    finalizers_need_domain = False


_CONFIGURATION = AdmissionKind(checks=fields(webhooks=(each(_WEBHOOK), unique("name", skip_empty=True))))

KINDS = {"mutatingwebhookconfigurations": _CONFIGURATION, "validatingwebhookconfigurations": _CONFIGURATION}

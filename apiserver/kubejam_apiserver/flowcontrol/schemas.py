"""Which FlowSchema a request matches, and which flow of that schema it belongs to."""

from collections.abc import Sequence

from kubejam_apiserver.front.request import Request
from kubejam_apiserver.users import User
from kubejam_wire.kube.objects import Object, dig


def matches(schema: Object, request: Request) -> bool:
    return any(_rule_matches(rule, request) for rule in schema["spec"].get("rules", ()))


def flow_of(schema: Object, request: Request) -> str:
    method = dig(schema, "spec", "distinguisherMethod", "type")
    distinguisher = {"ByUser": request.user.name, "ByNamespace": request.namespace}.get(method, "")
    return f"{schema['metadata']['name']}\0{distinguisher}"


def _rule_matches(rule: Object, request: Request) -> bool:
    if not any(_is_subject(subject, request.user) for subject in rule["subjects"]):
        return False
    if request.plural:
        return any(_covers_resource(each, request) for each in rule.get("resourceRules", ()))
    return any(_covers_path(each, request) for each in rule.get("nonResourceRules", ()))


def _is_subject(subject: Object, user: User) -> bool:
    if subject["kind"] == "User":
        return subject["user"]["name"] in ("*", user.name)
    if subject["kind"] == "Group":
        return subject["group"]["name"] in ("*", *user.groups)
    account = subject["serviceAccount"]
    namespace, _, name = user.name.rpartition(":")
    return namespace == f"system:serviceaccount:{account['namespace']}" and account["name"] in ("*", name)


def _covers_resource(rule: Object, request: Request) -> bool:
    resource = "/".join(filter(None, (request.plural, request.subresource.partition("/")[0])))
    in_scope = (
        _lists(rule.get("namespaces", ()), request.namespace)
        if request.namespace
        else rule.get("clusterScope")
    )
    return (
        bool(in_scope)
        and _lists(rule["verbs"], request.verb)
        and _lists(rule["apiGroups"], request.api_version.rpartition("/")[0])
        and _lists(rule["resources"], resource)
    )


def _covers_path(rule: Object, request: Request) -> bool:
    return _lists(rule["verbs"], request.exchange.method.lower()) and any(
        url in ("*", request.path) or request.path.startswith(url.removesuffix("*").removesuffix("/") + "/")
        for url in rule["nonResourceURLs"]
    )


def _lists(names: Sequence[str], name: str) -> bool:
    return "*" in names or name in names

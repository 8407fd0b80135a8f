"""Where each suite comes from, and what it needs around it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suite:
    tests: str
    """The path from the root of the project's source."""
    release: str | None = None
    """The source distribution that has the tests, or None if only the project's repository has them."""
    packages: tuple[str, ...] = ()
    """What the tests import besides the client."""
    stand_ins: dict[str, str] = field(default_factory=dict)
    """Files of stand_ins/ that the source distribution lacks, each with its place there."""
    options: tuple[str, ...] = ()
    kubectl: tuple[str, ...] = ()
    """A kubectl command that prepares the cluster."""
    ports: tuple[int, ...] = ()
    """Fixed ports that the tests listen on and call. No other program may have them."""


TOOLS = ("pytest", "pytest-asyncio", "pytest-timeout")

_KR8S = "kr8s==0.20.15"

SUITES = {
    "kr8s": Suite(
        "kr8s",
        _KR8S,
        # From 0.8, httpx-ws wraps kr8s's own ExecError in an ExceptionGroup, whatever the server.
        packages=(
            "httpx-ws<0.8",
            "kubernetes",
            "kubernetes_asyncio",
            "kubernetes-validate",
            "lightkube",
            "pykube-ng",
            "trio",
        ),
        options=("-p", "pytest_kind"),
        ports=(8001,),
    ),
    "kubectl-ng": Suite(
        "examples/kubectl-ng",
        _KR8S,
        packages=("typer",),
        options=("-p", "pytest_kind", "-c", "pyproject.toml", "-o", "pythonpath=examples/kubectl-ng"),
    ),
    "kubernetes_asyncio": Suite(
        "kubernetes_asyncio/dynamic",
        "kubernetes_asyncio==37.3.0",
        stand_ins={"e2e_base.py": "kubernetes_asyncio/e2e_test/base.py"},
    ),
    "kubernetes_asyncio-e2e": Suite("kubernetes_asyncio/e2e_test"),
    # This suite was written for k3s, and looks for the metrics-server pod that k3s has and kind lacks.
    "lightkube": Suite(
        "e2e-tests",
        kubectl=("create", "deployment", "metrics-server", "--image=metrics-server", "-n", "kube-system"),
    ),
}

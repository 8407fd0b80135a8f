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

SUITES = {
    "kr8s": Suite(
        "kr8s",
        "kr8s==0.20.15",
        packages=(
            "httpx-ws<0.8",  # Later releases wrap kr8s's ExecError in an ExceptionGroup.
            "kubernetes<35",  # A test names a module that release 37 does not load.
            "kubernetes_asyncio",
            "kubernetes-validate",
            "lightkube",
            "pykube-ng",
            "trio",
        ),
        options=("-p", "pytest_kind"),
        ports=(8001,),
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

from contextlib import ExitStack

import pytest

import kubejam
from tests.clients import Credentials


@pytest.fixture
def cluster():
    with kubejam.Cluster(nodes=0, authorization_mode="Node,RBAC") as running:
        yield running


@pytest.fixture
def client_of():
    """Returns a stock client for a kubeconfig."""
    with ExitStack() as stack:
        yield lambda kubeconfig, **options: stack.enter_context(Credentials(kubeconfig).client(**options))

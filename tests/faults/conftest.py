import pytest

from tests.faults.stage import Stage


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
def protocol(request):
    return request.param


@pytest.fixture
async def stage(stack, protocol):
    return await Stage.start(stack, protocol)


@pytest.fixture
async def http2(stack):
    return await Stage.start(stack, "HTTP/2")

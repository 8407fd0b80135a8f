import pytest

from tests.streaming.site import Site


@pytest.fixture
async def site(stack):
    return await Site.start(stack)

import pytest

from tests.support.loader import Root


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path)

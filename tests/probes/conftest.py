import pytest

from tests.support.command import judge


@pytest.fixture
def doctor(stand_in, site):
    """Runs doctor on the stand-in driver, whose settings are the keywords."""

    def call(*words, path=stand_in, **settings):
        variables = {
            name if name.startswith("CUDA_") else f"STAND_IN_{name}": value for name, value in settings.items()
        }
        return judge("doctor", "--python", site.parents[2], *words, LD_LIBRARY_PATH=path, **variables)

    return call

import pytest
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from gpucompat.model.requirement import Requirement, canonical

RELEASES = ["3", "3.7.9", "3.8", "3.8.0", "3.8.0+cu130", "3.8.1", "3.8.1.2", "3.9.0", "3.80.0", "4.0.0", "3.8.0rc1"]


@pytest.mark.parametrize(
    "specifier", ["==3.8", "==3.8.*", "==3.8.0.*", "!=3.8.*", "~=3.8", "~=3.8.0", "~=3.8.1", ">3.8,<4", "<=3.8", ""]
)
def test_releases_are_compared_as_packaging_does(specifier):
    ours = [Requirement("a", specifier).admits_release(release) for release in RELEASES]
    assert ours == [SpecifierSet(specifier).contains(release, prereleases=True) for release in RELEASES]


@pytest.mark.parametrize("name", ["Torch", "nvidia_cudnn_cu12", "a__b", "a-_.b", "backports.zstd"])
def test_names_are_canonical_as_in_packaging(name):
    assert canonical(name) == canonicalize_name(name)

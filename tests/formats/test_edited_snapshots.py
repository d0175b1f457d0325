"""Snapshots that no probe makes, but that the codec accepts. Judging them meets no bug of ours."""

import pytest

from tests.support import drivers, snapshots
from tests.support.fuzz import bundle, machines
from tests.support.fuzz.judging import judge


@pytest.mark.parametrize("library", ["libcuda", "nvml"])
def test_an_empty_list_of_the_drivers_files(library):
    judge(drivers.machine_with(snapshots.consumer(), **{library: ()}))


def test_a_package_without_its_python():
    snapshot = machines.read_environment(bundle.stored("environment")[2])
    judge(snapshot._replace(python=drivers.UNSEEN))
    judge(machines.read_environment(bundle.stored("environment")[1])._replace(python=drivers.UNSEEN))


def test_a_toolkit_whose_nvcc_has_no_path():
    snapshot = machines.read_cmake(bundle.stored("cmake")[0])
    (build,) = snapshot.cmake
    toolkit = build.toolkit.need()._replace(nvcc=snapshots.known(""))
    judge(snapshot._replace(cmake=(build._replace(toolkit=snapshots.known(toolkit)),)))

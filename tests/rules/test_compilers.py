"""Does nvcc accept the host compiler, and does it go with torch?"""

import pytest
from pytest import param

from gpucompat.model.host import CompilerLimits
from gpucompat.model.version import Version
from tests.support.drivers import UNREADABLE, doubt, finding, hearsay, labels, machine_with, outcome
from tests.support.snapshots import NOTHING, compiler, consumer, known, result_of, toolkit

CUDA_12_4 = toolkit("12.4.131")
TOO_NEW = compiler("gcc", "14.2.0")


def toolchain(*compilers, nvcc=CUDA_12_4, **changes):
    return machine_with(toolkits=known((nvcc,)), compilers=known(compilers), **changes)


def installed(path, number, family="gcc"):
    return compiler(family, number, chosen_by="", path=path)


@pytest.mark.parametrize(
    ("nvcc", "family", "number", "expected"),
    [
        ("13.0.88", "gcc", "15.2.0", "silent"),
        ("13.0.88", "gcc", "16.0.1", "error"),
        ("12.4.131", "clang", "16.0.6", "silent"),
        ("12.4.131", "clang", "17.0.6", "silent"),
        ("12.4.131", "clang", "18.1.0", "error"),
        ("12.3.107", "msvc", "19.39", "silent"),
        ("12.3.107", "msvc", "19.40", "error"),
        ("13.0.88", "msvc", "19.20", "silent"),
        ("13.0.88", "msvc", "19.19", "error"),
        param("10.1.243", "gcc", "9.4.0", "warning", id="a weak row"),
        param("15.0.1", "gcc", "20.1.0", "undecided", id="beyond the tables"),
        param("7.5.17", "clang", "3.8", "undecided", id="no limit for clang"),
        param("11.6.124", "msvc", "19.29", "undecided", id="no limit for MSVC"),
        param("13.0.88", "gcc", UNREADABLE, "undecided", id="version unknown"),
    ],
)
def test_limits_of_the_table(nvcc, family, number, expected):
    assert outcome("host-compiler", toolchain(compiler(family, number), nvcc=toolkit(nvcc))) == expected


@pytest.mark.parametrize(
    ("limits", "family", "number", "expected"),
    [
        param(CompilerLimits(gcc_max=14), "gcc", "14.2.0", "silent", id="wider than the table"),
        param(CompilerLimits(gcc_max=11), "gcc", "12.2.0", "error", id="narrower than the table"),
        param(CompilerLimits(clang_max=Version("17")), "gcc", "12.2.0", "undecided", id="none for gcc"),
        param(CompilerLimits(msvc_min=1910), "msvc", "19.29", "undecided", id="no upper one for MSVC"),
        param(CompilerLimits(msvc_max=1949), "msvc", "19.29", "undecided", id="no lower one for MSVC"),
    ],
)
def test_limits_of_the_toolkits_own_header(limits, family, number, expected):
    snapshot = toolchain(compiler(family, number), nvcc=CUDA_12_4._replace(limits=known(limits)))
    assert outcome("host-compiler", snapshot) == expected


def test_the_limits_of_msvc_do_not_judge_another_compiler():
    nvcc = CUDA_12_4._replace(limits=known(CompilerLimits(msvc_min=1910, msvc_max=1949)))
    assert outcome("host-compiler", toolchain(TOO_NEW, nvcc=nvcc)) == "undecided"


def test_a_missing_limit_is_named():
    snapshot = toolchain(compiler("msvc", "19.29"), nvcc=toolkit("11.6.124"))
    assert "which versions of msvc" in doubt("host-compiler", snapshot)


@pytest.mark.parametrize(
    ("toolkits", "expected"),
    [
        param(NOTHING, "silent", id="no toolkit"),
        param(known((toolkit("12.4.131", ("folder",)),)), "silent", id="no active toolkit"),
        param(known((CUDA_12_4._replace(nvcc=NOTHING),)), "silent", id="a toolkit without nvcc"),
        param(UNREADABLE, "undecided", id="toolkits unknown"),
        param(known((CUDA_12_4._replace(version=UNREADABLE),)), "undecided", id="version unknown"),
    ],
)
def test_no_nvcc_to_judge_by(toolkits, expected):
    assert outcome("host-compiler", machine_with(toolkits=toolkits, compilers=known((TOO_NEW,)))) == expected


@pytest.mark.parametrize(
    ("chosen_by", "build", "expected"),
    [
        ("PATH", False, "error"),
        ("CUDAHOSTCXX", False, "warning"),
        ("CXX", False, "warning"),
        ("CC", False, "warning"),
        ("CXX", True, "error"),
        param("", True, "silent", id="only installed"),
    ],
)
def test_severity_follows_who_chose_the_compiler(chosen_by, build, expected):
    assert outcome("host-compiler", toolchain(compiler("gcc", "14.2.0", chosen_by)), build=build) == expected


@pytest.mark.parametrize(
    ("found_by", "expected"), [("CUDA_HOME", "error"), ("CUDA_PATH", "error"), ("default", "warning")]
)
def test_severity_follows_who_chose_the_toolkit(found_by, expected):
    assert outcome("host-compiler", toolchain(TOO_NEW, nvcc=CUDA_12_4._replace(found_by=(found_by,)))) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        param({"variables": {"NVCC_PREPEND_FLAGS": "-allow-unsupported-compiler"}}, "warning", id="forced first"),
        param({"variables": {"NVCC_APPEND_FLAGS": "-O2 --allow-unsupported-compiler"}}, "warning", id="forced last"),
        param({"variables": {"NVCC_APPEND_FLAGS": "-O2"}}, "error", id="other flags"),
        param({"source": "text"}, "warning", id="a paste"),
    ],
)
def test_a_build_that_may_get_by_only_warns(changes, expected):
    assert outcome("host-compiler", toolchain(TOO_NEW, **changes), build=True) == expected


@pytest.mark.parametrize(
    ("refused", "subject", "accepted", "seen"),
    [
        (TOO_NEW, "nvcc", "gcc up to 13", "it will call gcc 14.2.0 (/usr/bin/gcc, from PATH)"),
        (TOO_NEW._replace(path=""), "nvcc", "gcc up to 13", "it will call gcc 14.2.0"),
        (compiler("clang", "18.1", "CXX"), "CXX", "clang up to 17", "CXX names clang 18.1 (/usr/bin/clang, from CXX)"),
        (compiler("msvc", "19.00")._replace(path=""), "nvcc", "MSVC 19.10 to 19.49", "it will call msvc 19.00"),
    ],
    ids=["gcc", "no path", "clang", "msvc"],
)
def test_refusal_says_what_nvcc_accepts(refused, subject, accepted, seen):
    found = finding("host-compiler", toolchain(refused, family="arch"))
    assert (found.cause, found.subject) == ("host-compiler", subject)
    assert found.message == f"nvcc 12.4 accepts {accepted}, and {seen}."
    assert labels(found) == ["compiler", "chosen by", "limit"]
    assert (found.fix.text, found.fix.commands) == (f"Give nvcc {accepted} with -ccbin, or use a newer toolkit.", ())


def test_refusal_by_an_nvcc_of_unknown_version():
    nvcc = CUDA_12_4._replace(version=UNREADABLE, limits=known(CompilerLimits(gcc_max=13)))
    assert finding("host-compiler", toolchain(TOO_NEW, nvcc=nvcc)).message.startswith("nvcc accepts gcc up to 13")


def test_one_compiler_in_two_variables_is_one_warning_and_two_errors():
    snapshot = toolchain(compiler("gcc", "14.2.0", "CXX"), compiler("gcc", "14.2.0", "CC"))
    assert len(finding("host-compiler", snapshot).folded) == 1
    subjects = [found.subject for found in result_of(snapshot, build=True).findings]
    assert subjects == ["CXX", "CC"]


@pytest.mark.parametrize(
    ("chosen_by", "build", "severity"), [("PATH", False, "note"), ("CXX", False, "warning"), ("PATH", True, "error")]
)
def test_a_compiler_that_is_not_found(chosen_by, build, severity):
    missing = compiler("gcc", NOTHING, chosen_by)._replace(family=NOTHING)
    found = finding("host-compiler", toolchain(missing, family="arch"), build=build)
    assert (found.severity, found.fix.text) == (severity, "Install a C++ compiler.")
    assert found.message == "nvcc 12.4 will call /usr/bin/gcc, which is not found."


def test_a_compiler_that_is_not_found_is_installed():
    missing = compiler("gcc", NOTHING)._replace(family=NOTHING)
    assert finding("host-compiler", toolchain(missing), build=True).fix.commands[0] == "sudo apt-get install g++-13"


@pytest.mark.parametrize(
    ("family", "install", "path"),
    [
        ("ubuntu", "apt-get install g++-13", "/usr/bin/g++-13"),
        ("debian", "apt-get install g++-13", "/usr/bin/g++-13"),
        ("rhel", "dnf install gcc-toolset-13-gcc-c++", "/opt/rh/gcc-toolset-13/root/usr/bin/g++"),
        ("fedora", "dnf install gcc13-c++", "/usr/bin/g++-13"),
        ("suse", "zypper install gcc13-c++", "/usr/bin/g++-13"),
    ],
)
def test_the_newest_accepted_gcc_is_installed(family, install, path):
    fix = finding("host-compiler", toolchain(TOO_NEW, family=family)).fix
    assert fix.commands == (f"sudo {install}", f"export NVCC_CCBIN={path}")


def test_conda_installs_a_compiler_without_root():
    snapshot = toolchain(TOO_NEW)
    snapshot = snapshot._replace(host=snapshot.host._replace(conda="mamba"))
    assert finding("host-compiler", snapshot).fix.commands == (
        "mamba create -y -p /home/someone/.local/opt/gcc-13 -c conda-forge gcc=13 gxx=13",
        "export NVCC_CCBIN=/home/someone/.local/opt/gcc-13/bin/g++",
    )


def test_no_gcc_is_installed_on_windows():
    assert finding("host-compiler", toolchain(compiler("msvc", "19.00"), os="windows")).fix.commands == ()


def test_no_gcc_is_installed_without_its_limit():
    nvcc = CUDA_12_4._replace(limits=known(CompilerLimits(clang_max=Version("17"))))
    assert finding("host-compiler", toolchain(compiler("clang", "18.1"), nvcc=nvcc)).fix.commands == ()


@pytest.mark.parametrize(
    ("refused", "command"),
    [
        param(TOO_NEW, "export NVCC_CCBIN=/usr/bin/g++-12", id="nvcc's own variable"),
        param(TOO_NEW._replace(chosen_by="nvcc.profile"), "export NVCC_CCBIN=/usr/bin/g++-12", id="a profile"),
        param(
            TOO_NEW._replace(selector="NVCC_APPEND_FLAGS"),
            "export NVCC_APPEND_FLAGS='-ccbin /usr/bin/g++-12'",
            id="an nvcc that takes only flags",
        ),
        param(compiler("gcc", "14.2.0", "CXX"), "export CXX=/usr/bin/g++-12", id="CXX"),
        param(compiler("gcc", "14.2.0", "CC"), "export CC=/usr/bin/gcc-12", id="CC"),
    ],
)
def test_an_installed_compiler_is_selected_where_the_refused_one_was(refused, command):
    fix = finding("host-compiler", toolchain(refused, installed("/usr/bin/g++-12", "12.2.0"))).fix
    assert fix.commands == (command,)
    assert fix.alternatives[0].startswith("Install gcc 13")


def test_the_newest_accepted_gxx_is_preferred():
    snapshot = toolchain(
        TOO_NEW,
        installed("/usr/bin/clang++-17", "17.0.6", "clang"),
        installed("/usr/bin/g++-11", "11.4.0"),
        installed("/usr/bin/gcc-12", "12.2.0"),
        installed("/usr/bin/g++-12", "12.2.0"),
        installed("/usr/bin/g++-15", "15.1.0"),
        installed("/usr/bin/g++-broken", UNREADABLE),
        installed("/usr/bin/c++", "13.1.0")._replace(family=UNREADABLE),
    )
    assert finding("host-compiler", snapshot).fix.commands == ("export NVCC_CCBIN=/usr/bin/g++-12",)


def test_no_command_selects_a_compiler_for_an_nvcc_without_a_variable():
    snapshot = toolchain(TOO_NEW._replace(selector=""), installed("/usr/bin/g++-12", "12.2.0"))
    assert finding("host-compiler", snapshot).fix.commands == ()


def accepting_any_msvc(number):
    return toolkit(number)._replace(limits=known(CompilerLimits(msvc_min=1900, msvc_max=1999)))


@pytest.mark.parametrize(
    ("nvcc", "host", "expected"),
    [
        param(accepting_any_msvc("12.3.107"), compiler("msvc", "19.44"), "warning", id="the CUDA before its floor"),
        param(accepting_any_msvc("12.4.131"), compiler("msvc", "19.44"), "silent", id="its floor"),
        param(accepting_any_msvc("12.3.107"), compiler("msvc", "19.43"), "silent", id="an MSVC without a floor"),
        param(accepting_any_msvc("13.1.115"), compiler("msvc", "19.50"), "warning", id="the next floor"),
        param(toolkit("12.3.107"), compiler("msvc", "19.44"), "under host-compiler", id="nvcc refuses it too"),
        param(toolkit("12.3.107"), compiler("clang", "19.44"), "silent", id="not MSVC"),
        param(toolkit("12.3.107"), compiler("msvc", "19.44", chosen_by=""), "silent", id="only installed"),
        param(toolkit("12.3.107", ("folder",)), compiler("msvc", "19.44"), "silent", id="no nvcc"),
        param(toolkit("12.3.107"), compiler("msvc", UNREADABLE), "undecided", id="MSVC's version unknown"),
    ],
)
def test_standard_library_of_msvc(nvcc, host, expected):
    assert outcome("stl-too-new", toolchain(host, nvcc=nvcc, os="windows")) == expected


def test_standard_library_of_msvc_names_its_floor():
    found = finding("stl-too-new", toolchain(compiler("msvc", "19.44"), nvcc=accepting_any_msvc("12.3.107")))
    assert (found.cause, found.subject, labels(found)) == ("host-compiler", "nvcc", ["floor"])
    assert found.message == "The standard library of MSVC 19.44 needs CUDA 12.4 or later; nvcc is 12.3."
    assert "older MSVC toolset" in found.fix.text


def torch_beside(*toolkits, **fields):
    return machine_with(consumer(**fields), toolkits=known(toolkits))


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        param(torch_beside(toolkit("12.8.93")), "silent", id="the same minor"),
        param(torch_beside(toolkit("12.8.93"), cuda="12.8.1"), "silent", id="another third number"),
        param(torch_beside(CUDA_12_4), "warning", id="another minor"),
        param(torch_beside(toolkit("13.0.88")), "error", id="another major"),
        param(torch_beside(toolkit("13.0.88"), cuda=hearsay("12.8")), "warning", id="hearsay"),
        param(torch_beside(toolkit("13.0.88"), name="jax"), "silent", id="not torch"),
        param(torch_beside(toolkit("12.8.93", ("folder",))), "error", id="in a place where torch does not look"),
        param(torch_beside(toolkit("12.8.93")._replace(nvcc=NOTHING)), "error", id="a toolkit without nvcc"),
        param(machine_with(consumer(), toolkits=NOTHING), "error", id="no toolkit"),
        param(machine_with(consumer(), toolkits=UNREADABLE), "undecided", id="toolkits unknown"),
        param(torch_beside(CUDA_12_4._replace(version=UNREADABLE)), "undecided", id="nvcc's version unknown"),
        param(torch_beside(CUDA_12_4, cuda=UNREADABLE), "undecided", id="torch's CUDA unknown"),
    ],
)
def test_toolkit_against_torch_matters_only_to_builds(snapshot, expected):
    assert outcome("toolkit-mismatch", snapshot, build=True) == expected
    assert outcome("toolkit-mismatch", snapshot) == "silent"


@pytest.mark.parametrize(("first", "second"), [("CUDA_HOME", "CUDA_PATH"), ("CUDA_PATH", "PATH"), ("PATH", "default")])
def test_the_order_in_which_torch_looks_for_a_toolkit(first, second):
    fitting_first = torch_beside(toolkit("13.0.88", (second,)), toolkit("12.8.93", (first,)))
    fitting_second = torch_beside(toolkit("12.8.93", (second,)), toolkit("13.0.88", (first,)))
    assert outcome("toolkit-mismatch", fitting_first, build=True) == "silent"
    assert outcome("toolkit-mismatch", fitting_second, build=True) == "error"


def test_torch_falls_back_on_the_default_toolkit():
    assert outcome("toolkit-mismatch", torch_beside(toolkit("12.8.93", ("default",))), build=True) == "silent"


@pytest.mark.parametrize(
    ("nvcc", "words", "evidence"),
    [
        (toolkit("13.0.88"), "12.8 and nvcc is 13.0, so torch will refuse to build", ["nvcc", "torch's CUDA"]),
        (CUDA_12_4, "12.8 and nvcc is 12.4, so torch will warn as it builds", ["nvcc", "torch's CUDA"]),
        (CUDA_12_4._replace(nvcc=NOTHING), "needs nvcc, and there is none", []),
    ],
    ids=["another major", "another minor", "no nvcc"],
)
def test_toolkit_mismatch_says_what_torch_will_do(nvcc, words, evidence):
    found = finding("toolkit-mismatch", torch_beside(nvcc), build=True)
    assert (found.cause, found.subject, labels(found)) == ("toolkit-mismatch", "torch", evidence)
    assert words in found.message
    assert (found.fix.text, found.fix.commands) == ("Install the CUDA 12.8 toolkit, and point CUDA_HOME at it.", ())


@pytest.mark.parametrize("active", [toolkit("13.0.88"), toolkit("13.0.88", ("folder",))], ids=["wrong", "none"])
def test_the_nearest_installed_toolkit_is_selected(active):
    others = [toolkit(number, ("folder",)) for number in ("12.1.105", "12.9.86", "11.8.89")]
    without_nvcc = toolkit("12.8.93", ("folder",))._replace(nvcc=NOTHING)
    unnumbered = toolkit("12.8.61", ("folder",))._replace(version=UNREADABLE)
    found = finding("toolkit-mismatch", torch_beside(active, without_nvcc, unnumbered, *others), build=True)
    assert found.fix.commands == ("export CUDA_HOME=/usr/local/cuda-12.9.86",)

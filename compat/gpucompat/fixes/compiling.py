"""The steps that change how code is compiled: a build's variables, and a CMake folder's cache."""

from collections.abc import Iterator

from gpucompat.fixes.settings import setting
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import AFTERWARDS, BY_THE_FIX, Change, State
from gpucompat.fixes.steps.variables import SetVariable
from gpucompat.model import cmake, remedies
from gpucompat.model.cmake import CMakeBuild
from gpucompat.model.facts import Known
from gpucompat.model.host import Compiler, Toolkit
from gpucompat.model.record import NamedTuple
from gpucompat.model.version import Version
from gpucompat.rules import nvcc_fit
from gpucompat.rules.case import Case

_FIRST_WITH_FRESH = Version("3.24")
_DEFAULT_GENERATOR = "Unix Makefiles"


class _FollowCudacxx(NamedTuple):
    """What CUDACXX leads to once it is set to the nvcc of this toolkit."""

    toolkit: Toolkit

    def commands(self, shell: Shell) -> list[str]:
        return []

    def effect(self, state: State) -> State:
        named = Compiler(path=f"{self.toolkit.root}/bin/nvcc", chosen_by=cmake.COMPILER_VARIABLE)
        others = [one for one in state.snapshot.compilers.otherwise(()) if one.chosen_by != named.chosen_by]
        return state.having(state.snapshot._replace(compilers=Known((*others, named), BY_THE_FIX)))


class Configure(NamedTuple):
    build: CMakeBuild
    settings: dict[str, str]

    @property
    def is_fresh(self) -> bool:
        """A cache takes a new list in place. Given another compiler, CMake drops the other settings of that call."""
        return self.settings.keys() != {cmake.ARCHITECTURES}

    def commands(self, shell: Shell) -> list[str]:
        build = self.build
        folder, source = map(shell.vocabulary.folder_to_write, (build.folder, build.source))
        words = ["-S", source, "-B", folder, *(f"-D{name}={value}" for name, value in self.settings.items())]
        if not self.is_fresh:
            return [shell.command("cmake", *words)]
        if build.generator not in ("", _DEFAULT_GENERATOR):
            words += ["-G", build.generator]
        if build.build_type:
            words.append(f"-DCMAKE_BUILD_TYPE={build.build_type}")
        if build.cmake and build.cmake >= _FIRST_WITH_FRESH:
            return [shell.command("cmake", "--fresh", *words)]
        return [shell.command("cmake", "-E", "remove", f"{folder}/CMakeCache.txt"), shell.command("cmake", *words)]

    def effect(self, state: State) -> State:
        if self.is_fresh:
            after = self._from_nothing(state.case)
        else:
            after = self.build._replace(architectures=self.settings[cmake.ARCHITECTURES])
        builds = tuple(after if one.folder == after.folder else one for one in state.snapshot.cmake)
        return state.having(state.snapshot._replace(cmake=builds))

    def toolkit(self, case: Case) -> Toolkit:
        nvcc, root = self.settings.get(cmake.COMPILER, ""), self.settings.get(cmake.TOOLKIT_ROOT)
        known = filter(None, [*nvcc_fit.with_nvcc(case), self.build.toolkit.get()])
        return next(one for one in known if one.nvcc.get() == nvcc or one.root == root)

    def _host_compiler(self, case: Case) -> Compiler | None:
        known = list(filter(None, [*case.snapshot.compilers.otherwise(()), self.build.host_compiler]))
        # The variable beats -D.
        if by_variable := nvcc_fit.chosen_by(case, cmake.HOST_COMPILER_VARIABLE):
            return by_variable
        if path := self.settings.get(cmake.HOST_COMPILER):
            return next(one for one in known if one.path == path)
        return next((one for one in known if one.for_nvcc), None)

    def _from_nothing(self, case: Case) -> CMakeBuild:
        toolkit = self.toolkit(case)
        return self.build._replace(
            nvcc=toolkit.nvcc.need(),
            nvcc_was_named=self.build.enables_cuda,
            configured_with=toolkit.version,
            toolkit=Known(toolkit, BY_THE_FIX),
            cudart="",
            cudart_release=AFTERWARDS,
            architectures=self.settings.get(cmake.ARCHITECTURES)
            or case.host.variable(cmake.ARCHITECTURES_VARIABLE)
            or "",
            native="",
            host_compiler=self._host_compiler(case) if self.build.enables_cuda else None,
            cxx_compiler=nvcc_fit.chosen_by(case, cmake.CXX_VARIABLE),
            allows_any_compiler=False,
        )


def set_to(remedy: remedies.SetTo, case: Case) -> Iterator[Change]:
    step = SetVariable(remedy.variable, remedy.value)
    if remedy.variable != cmake.COMPILER_VARIABLE:
        yield setting(case, f"Set {remedy.variable} to {remedy.value}.", step)
        return
    toolkit = next(one for one in nvcc_fit.with_nvcc(case) if one.nvcc.get() == remedy.value)
    text = f"Point {remedy.variable} at nvcc {nvcc_fit.release(toolkit)}, which is already installed."
    yield setting(case, text, step, before=[_FollowCudacxx(toolkit)])


def configure_again(remedy: remedies.ConfigureAgain, case: Case) -> Iterator[Change]:
    step = Configure(next(one for one in case.snapshot.cmake if one.folder == remedy.folder), remedy.settings)
    if not step.is_fresh:
        yield Change(f"Give the folder the architectures {remedy.settings[cmake.ARCHITECTURES]}, and build.", [step])
        return
    # Visual Studio takes its nvcc from its own toolsets, and ignores these settings.
    if step.build.generator.startswith("Visual Studio"):
        return
    text = f"Configure the folder afresh with CUDA {nvcc_fit.release(step.toolkit(case))}, and build."
    yield Change(text, [step], caveat="That empties its cache, so add your own -D options or preset again.")

"""The steps that let a host's container engines hand out its GPUs."""

from collections.abc import Iterator

from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import Change, State
from gpucompat.fixes.vocabulary import UnsafeWord
from gpucompat.model import remedies
from gpucompat.model.containers import CDI_FOLDERS, CONFIGURER, RUNTIME, CdiSpecification, ContainerRuntime
from gpucompat.model.record import NamedTuple
from gpucompat.rules.case import Case

_USUAL_SPECIFICATIONS = [f"{folder}/nvidia.{ending}" for folder in CDI_FOLDERS for ending in ("yaml", "json")]
# The engines that `nvidia-ctk runtime configure` knows. Each has a service of the same name.
_CONFIGURABLE = ("docker", "containerd", "crio")


def _runtime(case: Case) -> ContainerRuntime:
    return case.snapshot.container_runtime or ContainerRuntime()


def _having(state: State, runtime: ContainerRuntime) -> State:
    return state.having(state.snapshot._replace(container_runtime=runtime))


class GenerateCdi(NamedTuple):
    file: str

    def commands(self, shell: Shell) -> list[str]:
        # Root overwrites this file, so a stranger's snapshot must not choose it.
        if not shell.is_first_hand and self.file not in _USUAL_SPECIFICATIONS:
            raise UnsafeWord
        return [shell.privileged(shell.command(CONFIGURER, "cdi", "generate", f"--output={self.file}"))]

    def effect(self, state: State) -> State:
        runtime = _runtime(state.case)
        others = [one for one in runtime.specifications if one.path != self.file]
        written = CdiSpecification(self.file, devices=("all",))
        return _having(state, runtime._replace(specifications=(*others, written)))


class RegisterRuntime(NamedTuple):
    engine: str

    def commands(self, shell: Shell) -> list[str]:
        return [
            shell.privileged(f"{CONFIGURER} runtime configure --runtime={self.engine}"),
            shell.privileged(f"systemctl restart {self.engine}"),
        ]

    def effect(self, state: State) -> State:
        runtime = _runtime(state.case)
        engines = tuple(
            engine._replace(registration="present", runtime=RUNTIME) if engine.name == self.engine else engine
            for engine in runtime.engines
        )
        return _having(state, runtime._replace(engines=engines))


def regenerate_cdi(remedy: remedies.RegenerateCdi, case: Case) -> Iterator[Change]:
    driver = case.driver
    # nvidia-ctk asks NVML for the GPUs.
    nvml_refuses = driver.nvml_init.get() is not None and not driver.nvml_works()
    if CONFIGURER in _runtime(case).programs and not nvml_refuses:
        caveat = ""
        if remedy.file.startswith(CDI_FOLDERS[0]):
            caveat = "Do so again after each driver update or change of MIG."
        yield Change(f"Write {remedy.file} for today's driver and GPUs.", [GenerateCdi(remedy.file)], caveat)


def configure_engine(remedy: remedies.ConfigureEngine, case: Case) -> Iterator[Change]:
    if remedy.engine in _CONFIGURABLE and CONFIGURER in _runtime(case).programs:
        text = f"Register NVIDIA's runtime with {remedy.engine}, and restart it."
        yield Change(text, [RegisterRuntime(remedy.engine)], "The restart can stop the containers that are running.")

"""The steps for remedies that change variables: search paths, and the choice of a compiler or a toolkit."""

from collections.abc import Iterator, Sequence

from gpucompat.fixes import system_gcc
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.steps.base import Change, Step
from gpucompat.fixes.steps.system import InstallCondaGcc, InstallSystemGcc
from gpucompat.fixes.steps.variables import SetVariable, c_compiler_beside, entries_of
from gpucompat.model import remedies
from gpucompat.model.host import NVCC_FLAG_VARIABLES
from gpucompat.model.paths import folder_of
from gpucompat.model.words import listing
from gpucompat.rules.case import Case


def setting(case: Case, text: str, step: SetVariable, before: Sequence[Step] = ()) -> Change:
    steps = [*before, step]
    if case.knowledge.is_of_a_file_system:
        return Change(f"{text} Make the change in the image's ENV.", steps)
    watched = case.snapshot.watched
    if watched and step.name in watched.own_variables:
        where = listing(watched.own_variables[step.name]) or "whatever starts the job"
        return Change(f"{text} Make the change in {where}.", steps)
    if places := case.host.set_in.get(step.name):
        return Change(text, steps, caveat=f"That lasts for this shell; {step.name} is set in {listing(places)}.")
    return Change(text, steps, caveat="That lasts for this shell.")


def drop_entry(remedy: remedies.DropEntry, case: Case) -> Iterator[Change]:
    variable = remedy.variable
    present = entries_of(case, variable, case.host.variable(variable))
    kept = [entry for entry in present if entry not in remedy.entries]
    text = f"Take {listing(entry or 'the empty entry' for entry in remedy.entries)} off {variable}."
    yield setting(case, text, SetVariable(variable, Shell(case.snapshot, case.matrices).separator.join(kept) or None))


def add_entry(remedy: remedies.AddEntry, case: Case) -> Iterator[Change]:
    shell = Shell(case.snapshot, case.matrices)
    variable, folders = shell.search_variable, list(dict.fromkeys(map(folder_of, remedy.files)))
    present = entries_of(case, variable, case.host.variable(variable))
    others = [entry for entry in present if entry and entry not in folders]
    if remedy.first:
        entries, text = [*folders, *others], f"Put {listing(folders)} first on {variable}."
    else:
        entries, text = [*others, *folders], f"Put {listing(folders)} on {variable}."
    yield setting(case, text, SetVariable(variable, shell.separator.join(entries)))


def unset(remedy: remedies.Unset, case: Case) -> Iterator[Change]:
    yield setting(case, f"Unset {remedy.variable}.", SetVariable(remedy.variable, None))


def _selecting(case: Case, variable: str, path: str) -> SetVariable:
    if variable == "CC":
        return SetVariable(variable, c_compiler_beside(path))
    if variable in NVCC_FLAG_VARIABLES:
        return SetVariable(variable, f"{case.host.variable(variable) or ''} -ccbin {path}".strip())
    return SetVariable(variable, path)


def use_compiler(remedy: remedies.UseCompiler, case: Case) -> Iterator[Change]:
    # nvcc splits these variables at spaces, and knows no quotes there.
    if remedy.variable in NVCC_FLAG_VARIABLES and " " in remedy.path:
        return
    chosen = next(one for one in case.snapshot.compilers.need() if one.path == remedy.path)
    text = f"Use {chosen.family.get()} {chosen.version.get()}, which is already installed."
    yield setting(case, text, _selecting(case, remedy.variable, chosen.path))


def install_compiler(remedy: remedies.InstallCompiler, case: Case) -> Iterator[Change]:
    major, host = remedy.gcc, case.host
    if host.conda and host.home:
        by_conda = InstallCondaGcc(major, host.conda, prefix=f"{host.home}/.local/opt/gcc-{major}")
        text = f"Install gcc {major} from conda-forge, which needs no root, and select it."
        yield setting(case, text, _selecting(case, remedy.variable, by_conda.path), before=[by_conda])
        return
    text = f"Install gcc {major}, or an earlier one if your distribution lacks it, and select it."
    if (packaged := system_gcc.packaged(case)) is not None:
        accepted = [one for one in packaged if one <= major]
        if not accepted:
            return
        major = max(accepted)
        text = f"Install gcc {major} from your distribution, and select it."
    by_system = InstallSystemGcc(major, host.family.get())
    if by_system.has_command:
        yield setting(case, text, _selecting(case, remedy.variable, by_system.path), before=[by_system])


def use_toolkit(remedy: remedies.UseToolkit, case: Case) -> Iterator[Change]:
    text = f"Point CUDA_HOME at {remedy.root}, which is already installed."
    yield setting(case, text, SetVariable("CUDA_HOME", remedy.root))


def skip_user_site(remedy: remedies.SkipUserSite, case: Case) -> Iterator[Change]:
    yield setting(case, "Keep Python from importing from pip's --user folder.", SetVariable("PYTHONNOUSERSITE", "1"))

"""A set of releases as the user needs it: commands, or lines for a project's file."""

from collections.abc import Sequence

from gpucompat.fixes import builds, managed
from gpucompat.fixes.recommend import Recommendation, not_checked_against
from gpucompat.fixes.shell import Shell
from gpucompat.fixes.stack import Pin, Solution, Solver, Wish
from gpucompat.fixes.steps.base import Change, as_shared
from gpucompat.fixes.steps.packages import Install
from gpucompat.fixes.vocabulary import UnsafeWord
from gpucompat.matrix.prediction.published import Published, exact_pin, public, requirements
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.prediction import Prediction
from gpucompat.model.project import Wanted
from gpucompat.model.requirement import Requirement
from gpucompat.model.result import Fix
from gpucompat.model.version import Version
from gpucompat.model.words import listing, sentences
from gpucompat.rules.case import Case
from gpucompat.rules.run import Failure, FailureName

# Another choice of releases mends these.
_OF_RELEASES = (
    "driver-too-old",
    "ptx-too-new",
    "gpu-arch",
    "cuda-mixed",
    "package-mismatch",
    "cpu-only-build",
    "library-missing",
    "cudnn-version",
)


def _index_of(pins: Sequence[Pin]) -> str:
    return next((pin.index_url for pin in pins if pin.index_url), "")


def _as_lines(pins: Sequence[Pin], prediction: Prediction, shell: Shell) -> list[str]:
    """With its label, a pin can only be met by the index of its own CUDA."""
    pinned = [shell.vocabulary.for_pip(pin.requirement + pin.label) for pin in pins]
    index = _index_of(pins)
    if prediction.kind == "pyproject":
        return [f'"{one}",' for one in pinned]
    if prediction.kind == "dockerfile":
        return ["RUN " + shell.command("pip", "install", *pinned, *(["--extra-index-url", index] if index else []))]
    lines = [f"--extra-index-url {index}"] * bool(index) + pinned
    return [f"- {line}" for line in lines] if prediction.kind == "conda" else lines


def _for_its_manager(pins: Sequence[Pin], prediction: Prediction, shell: Shell) -> Fix:
    assert shell.python.managed
    index, from_index = _index_of(pins), [pin.name for pin in pins if pin.index_url]
    groups = {one.name: one.group for one in prediction.packages}
    # A package that only came with another is added where that one is, or else to the main list.
    usual = next((groups[pin.name] for pin in pins if groups.get(pin.name)), "")
    by_group: dict[str, list[str]] = {}
    for pin in pins:
        is_direct = pin.name in shell.python.managed.direct
        by_group.setdefault(groups.get(pin.name, "") if is_direct else usual, []).append(pin.requirement)
    commands = [
        one for group, some in by_group.items() for one in managed.add(shell, some, index, from_index, group=group)
    ]
    manifest = prediction.manifest
    requirements = [pin.requirement for pin in pins]
    lines = managed.index_lines(shell, requirements, index, from_index, not manifest.endswith("pixi.toml"), usual)
    where = f"Add these lines to the end of {manifest}, then run" if lines else "Run"
    return Fix(f"{where} this in the project's folder.", tuple(commands), file=manifest, lines=tuple(lines))


def _edit(pins: Sequence[Pin], case: Case) -> Fix:
    prediction, shell = case.snapshot.prediction, Shell(case.snapshot, case.matrices)
    assert prediction
    try:
        if shell.python.managed:
            return _for_its_manager(pins, prediction, shell)
        lines = _as_lines(pins, prediction, shell)
    except UnsafeWord:
        return Fix("")
    places = (one.location.file for one in prediction.packages if any(one.name == pin.name for pin in pins))
    file = prediction.file if prediction.kind == "dockerfile" else next(places, prediction.file)
    if prediction.kind == "pylock":
        return Fix("Put these in the requirements that the lock is made from, and lock again.", lines=tuple(lines))
    index = _index_of(pins)
    by_option = f"Install with --extra-index-url {index}." if index and prediction.kind == "pyproject" else ""
    text = sentences(
        f"In {file}, put this in place of what it has for them, and drop any pins on NVIDIA's wheels.", by_option
    )
    return Fix(text, file=file, lines=tuple(lines))


def _described(pins: Sequence[Pin]) -> str:
    return listing((f"{pin.name} {pin.release}{pin.label}" for pin in pins), 6)


def _wishes(case: Case, prediction: Prediction, solver: Solver) -> dict[str, tuple[Wish, Wanted]]:
    """The pinned GPU packages that we can choose a release of, other than those that another one decides."""
    published, found = Published(case.matrices), {}
    from_pypi = [one for one in prediction.packages if one.ecosystem == "pypi" and one.version]
    wheels = [wheel for one in from_pypi if (wheel := published.wheel(one.name, one.version))]
    decided = {pin.name for wheel in wheels for pin in requirements(wheel) if exact_pin(pin.specifier)}
    frameworks = {one.package for one in case.snapshot.consumers if one.kind == "framework"}
    decided |= {pin.name for wheel in wheels if wheel.name in frameworks for pin in requirements(wheel)}
    for wanted in from_pypi:
        consumer = next((one for one in case.snapshot.consumers if one.package == wanted.name), None)
        name = consumer.name if consumer else wanted.name
        is_a_framework = consumer is not None and consumer.kind == "framework"
        follows_another = wanted.name in decided and not wanted.direct and not (consumer and consumer.framework)
        is_for_the_cpu = consumer is not None and not consumer.uses_cuda() and bool(case.programs) and is_a_framework
        if consumer and solver.knows(name) and not is_for_the_cpu and (is_a_framework or not follows_another):
            found[name] = Wish(Requirement(name), public(wanted.version), consumer.cuda.get()), wanted
    return found


def _is_unchanged(pin: Pin, wanted: Wanted, case: Case) -> bool:
    consumer = case.snapshot.consumer(pin.package)
    cuda = consumer.cuda.get() if consumer else None
    same_build = not (pin.cuda and pin.cuda.parts[1:]) or (cuda is not None and cuda.agrees(pin.cuda))
    same_source = not pin.index_url or wanted.version.endswith(pin.label) or pin.index_url in wanted.indexes
    has_its_extras = (
        set(pin.extras) <= set(wanted.extras) or not case.snapshot.prediction or not case.snapshot.prediction.lacks
    )
    return (
        (pin.name, pin.release) == (wanted.name, public(wanted.version))
        and same_build
        and same_source
        and has_its_extras
    )


def _python_of(case: Case) -> Version | None:
    """A project's Python is often our guess, and a wrong one if its own packages have no wheel for that."""
    python, prediction = case.snapshot.python.get(), case.snapshot.prediction
    version = python.version.get() if python else None
    if version is None or prediction is None:
        return version
    published = Published(case.matrices)
    wheels = (published.wheel(one.name, one.version) for one in prediction.packages)
    admitted = (Requirement("python", wheel.python).admits_release(str(version.cut())) for wheel in wheels if wheel)
    return None if False in admitted else version


def for_project(cases: Sequence[Case], headlines: Sequence[Failure]) -> dict[FailureName, Fix]:
    """One edit for all the errors that another choice of releases mends, on every target."""
    case, prediction = cases[0], cases[0].snapshot.prediction
    assert prediction
    names = {one.name for one in prediction.packages if one.ecosystem == "pypi"}
    names |= {one.name for one in case.snapshot.consumers if one.package in names}
    failures = [
        one for one in headlines if one.severity == "error" and one.cause in _OF_RELEASES and one.subject in names
    ]
    if not failures or builds.platform_problem(case):
        return {}
    solver = Solver(cases, _python_of(case))
    wishes = _wishes(case, prediction, solver)
    solution = solver.solve([wish for wish, _ in wishes.values()])
    changed = [pin for pin in solution.pins if not _is_unchanged(pin, wishes[pin.package][1], case)]
    if not changed:
        none_fits = sentences("The tables have no set of releases that fits.", *solution.conflicts[-1:])
        return (
            {} if solution.pins or not wishes else {failures[0].name: Fix(sentences(failures[0].fail.fix, none_fits))}
        )
    edit = _edit(changed, case)
    is_another_release = any(pin.release != public(wishes[pin.package][1].version) for pin in changed)
    caveat = "That changes a release, so test your code with it." if is_another_release else ""
    fix = edit._replace(text=sentences(f"Use {_described(changed)}.", caveat, edit.text))
    return {failure.name: as_shared(fix) if index else fix for index, failure in enumerate(failures)}


def _wish_for(text: str, case: Case, solver: Solver) -> Wish:
    wanted, matrices = Requirement.parse(text), case.matrices
    framework = next((one for one in matrices.frameworks if wanted.name in one.aliases), None)
    wanted = wanted._replace(name=framework.name) if framework else wanted
    if not solver.knows(wanted.name) and not matrices.builds(wanted.name):
        known = sorted({row.name for row in matrices.store.rows("wheel")} | {one.name for one in matrices.frameworks})
        raise InputError(f"the tables list no releases of {wanted.name!r}{did_you_mean(wanted.name, known)}")
    if wanted.admits_release("0") is None:
        raise InputError(f'{text!r} is not a requirement such as "{wanted.name}<2"')
    return Wish(wanted)


def _installing(pins: Sequence[Pin], case: Case) -> Fix:
    """The framework's own index has few other packages, and what is compiled needs the framework to be there."""
    indexed = tuple(pin.requirement for pin in pins if pin.index_url)
    plain = tuple(pin.requirement for pin in pins if not pin.index_url and not pin.is_compiled)
    steps = [Install(indexed, _index_of(pins))] * bool(indexed) + [Install(plain)] * bool(plain)
    found = Change("", steps).instructions(case)
    fix = Fix(found.remark, found.commands, file=found.file, lines=found.lines)
    compiled = [pin.requirement for pin in pins if pin.is_compiled]
    if not compiled or not found.commands:
        return fix
    shell = Shell(case.snapshot, case.matrices)
    if shell.python.managed or shell.python.externally_managed:
        return fix._replace(text=sentences(fix.text, f"Then add {listing(compiled)}, without build isolation."))
    return fix._replace(commands=(*fix.commands, shell.pip("install", compiled, options=["--no-build-isolation"])))


def _caveats(solution: Solution, case: Case) -> list[str]:
    assert solution.snapshot
    found = []
    cuda = next((cuda for one in solution.snapshot.consumers if (cuda := one.cuda_major())), None)
    if compiled := [pin.name for pin in solution.pins if pin.is_compiled]:
        toolkit = f"the nvcc of CUDA {cuda}" if cuda else "nvcc"
        found.append(f"{listing(compiled)} is compiled as it is installed, with {toolkit}. That was not checked.")
    for lack in solution.snapshot.prediction.lacks if solution.snapshot.prediction else ():
        found.append(f"{lack.consumer} also needs {listing(lack.libraries)} from the machine.")
    if unchecked := not_checked_against(case):
        found.append(unchecked)
    return found


def recommend(texts: Sequence[str], case: Case) -> Recommendation:
    """`package`, `version` and `cuda` of the answer are the first package's."""
    solver = Solver([case], _python_of(case))
    wishes = list({wish.requirement.name: wish for wish in (_wish_for(text, case, solver) for text in texts)}.values())
    first = wishes[0].requirement.name
    if problem := builds.platform_problem(case):
        return Recommendation(first, reasons=(f"Nothing fits: {problem}.",))
    published = Published(case.matrices)
    # What is built against a framework needs that one chosen with it.
    for wish in list(wishes):
        releases = published.releases(wish.requirement.name)
        wheel, listed = (
            published.wheel(wish.requirement.name, releases[0] if releases else ""),
            published.listed(wish.requirement.name),
        )
        framework = (wheel.framework if wheel else "") or (listed.framework if listed else "")
        if framework and all(one.requirement.name != framework for one in wishes):
            wishes.append(Wish(Requirement(framework)))
    solution = solver.solve(wishes)
    if not solution.pins:
        return Recommendation(first, reasons=solution.conflicts)
    assert solution.snapshot
    own, consumer = next(pin for pin in solution.pins if pin.package == first), solution.snapshot.consumer(first)
    cuda = (consumer.cuda.get() if consumer else None) or own.cuda
    edit = _edit(solution.pins, case) if case.snapshot.prediction else _installing(solution.pins, case)
    return Recommendation(
        package=first,
        version=own.release,
        cuda=str(cuda.cut()) if cuda else None,
        commands=edit.commands,
        reasons=tuple(filter(None, (edit.text, *solution.conflicts, *_caveats(solution, case)))),
        packages={pin.name: pin.release + pin.label for pin in solution.pins},
        lines=edit.lines,
    )

"""The Python environment as a whole: which copy of a package is imported, and the packages that the user names."""

from gpucompat.model.consumer import SYSTEM_PREFIXES, HiddenCopy, Unmet
from gpucompat.model.facts import Undecidable
from gpucompat.model.remedies import DropEntry, Remedy, SkipUserSite
from gpucompat.model.requirement import canonical
from gpucompat.model.words import listing
from gpucompat.rules.base import Evidence, Fail, Pass, Tag, Verdict, error_unless, rule
from gpucompat.rules.case import Case


def _hidden_copies(case: Case) -> list[tuple[str, HiddenCopy]]:
    python = case.snapshot.python.get()
    found = []
    for copy in python.hidden if python else ():
        if consumer := case.demands.called(copy.name):
            found.append((consumer.name, copy))
    return found


def _does_harm(case: Case, name: str) -> bool:
    """Whether the copy that wins has an error, or a package that is loaded on top of it has."""
    affected = {one.name for one in case.snapshot.consumers if name in (one.name, one.framework, *one.links)}
    verdicts = [outcome.verdict for outcome in case.earlier if outcome.subject in affected]
    return any(isinstance(verdict, Fail) and verdict.severity == "error" for verdict in verdicts)


@rule(
    "package-shadowed",
    "library-shadowed",
    _hidden_copies,
    tags=[Tag.EXPLAINS_ITS_SUBJECT],
    question="whether Python imports another copy of {}",
)
def package_shadowed(copy: HiddenCopy, case: Case) -> Verdict:
    """A package is imported from PYTHONPATH or pip's --user folder, in place of the environment's own release.

    It is an error if that copy, or a package on top of it, fails. Otherwise it may be meant, and is a warning.
    """
    consumer, release = case.demands.called(copy.name), case.snapshot.release(copy.name)
    assert consumer
    evidence: Evidence = {"imported": copy.winner_site, "hidden": copy.site}
    if release == copy.release:
        return Pass(evidence)
    harmful = _does_harm(case, consumer.name)
    python = case.snapshot.python.need()
    # Without an environment, the user site is the usual way to get a newer release than the system's.
    if copy.setting == "user site" and python.prefix in SYSTEM_PREFIXES and not harmful:
        return Pass(evidence)
    remedies: list[Remedy] = [SkipUserSite()]
    why, fix = "pip's --user folder comes first", "Set PYTHONNOUSERSITE=1, or uninstall the copy in that folder."
    if copy.setting == "PYTHONPATH":
        remedies = [DropEntry("PYTHONPATH", (copy.entry,))]
        why, fix = "PYTHONPATH comes first", f"Take {copy.entry} off PYTHONPATH."
    if copy.setting == "sys.path":
        remedies = []
        why = "that folder comes first on this program's sys.path"
        fix = f"Keep {copy.winner_site} off sys.path, or remove the copy in it. Then start Python again."
    message = (
        f"Python imports {copy.name} {release} from {copy.winner_site}, in place of this environment's "
        f"{copy.release} in {copy.site}, because {why}."
    )
    return Fail(message, evidence, fix, remedies, severity=error_unless(not harmful), key=copy.winner_site)


def _unmet_requirements(case: Case) -> list[tuple[str, list[Unmet]]]:
    """What a package asks of one that it links is judged by its symbols instead."""
    python = case.snapshot.python.get()
    found: dict[str, list[Unmet]] = {}
    for unmet in python.unmet if python else ():
        consumer = case.demands.called(unmet.package)
        partner = case.demands.called(unmet.name)
        if not (consumer and partner and {partner.name, unmet.name} & {consumer.framework, *consumer.links}):
            found.setdefault(consumer.name if consumer else unmet.package, []).append(unmet)
    return list(found.items())


@rule(
    "requirement-unmet",
    "package-mismatch",
    _unmet_requirements,
    caused_by=["extension-mismatch", "partner-mismatch", "no-fitting-library", "plugin-mismatch"],
    question="whether the requirements of {} are met",
)
def requirement_unmet(unmet: list[Unmet], case: Case) -> Verdict:
    """A package that uses CUDA is installed in another release than some other package requires.

    Only its metadata says so, and it may work all the same, so this is a warning.
    """
    package = unmet[0].package
    asked = listing(one.name + one.specifier for one in unmet)
    installed = listing(f"{one.name} {case.snapshot.release(one.name)}" for one in unmet)
    message = f"{package} {case.snapshot.release(package)} asks for {asked}, and gets {installed}."
    fix = f"If it fails, install what it asks for, or a release of {package} for what is here."
    return Fail(message, {}, fix, severity="warning")


def _named_packages(case: Case) -> list[tuple[str, str]]:
    return [(f"--package {name}", canonical(name)) for name in dict.fromkeys(case.policy.packages)]


@rule(
    "package-wanted",
    "package-mismatch",
    _named_packages,
    tags=[Tag.ASKED, Tag.OF_USERS_INPUT],
    question="whether {} can use the GPU",
)
def package_wanted(name: str, case: Case) -> Verdict:
    """A package that --package or the policy file names is not installed.

    If it is installed but neither it nor its requirements show any CUDA, it is listed as not checked.
    """
    consumers, python = case.demands.standing_for(name), case.snapshot.python.get()
    if not consumers and not case.snapshot.release(name) and name not in case.snapshot.conda_packages():
        if python is None or not python.complete or not python.packages.get():
            raise Undecidable(f"we could not tell whether {name} is installed")
        return Fail(f"{name} must be able to use the GPU, and it is not installed.", {}, f"Install {name}.")
    unread = [one.name for one in consumers if not one.backend.get() or (one.uses_cuda() and one.loads.get() is None)]
    if unread and case.knowledge.files_were_read:
        raise Undecidable(f"we could not tell what {listing(unread)} loads")
    if not any(one.backend.get() == "cpu" or one.can_be_judged() for one in consumers):
        raise Undecidable(f"we found no CUDA in {name}, or in what it requires")
    return Pass()

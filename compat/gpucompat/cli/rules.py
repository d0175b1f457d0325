"""gpucompat rules"""

from gpucompat.cli import output
from gpucompat.cli.options import Values
from gpucompat.model.errors import InputError, did_you_mean
from gpucompat.model.result import CAUSES
from gpucompat.render import data
from gpucompat.render.text import Page
from gpucompat.rules.base import Rule
from gpucompat.rules.catalogue import RULES

# Each subject, with the modules and folders of gpucompat.rules that hold its rules.
_SUBJECTS = {
    "The driver": ("driver.files", "driver.kernel", "driver.health", "driver.compat", "driver.fit"),
    "Access to the GPU": ("driver.visibility",),
    "Hardware": ("driver.hardware",),
    "Containers and system limits": ("containers", "limits"),
    "NVIDIA's libraries": ("libraries",),
    "Code for the GPU": ("architecture",),
    "Python packages": ("packages", "environment", "requirements"),
    "Compilers and builds": ("cmake", "compilers", "build_settings", "tools"),
    "Projects before they are installed": ("project",),
    "Running programs and logs": ("running", "trials", "logs"),
}
_OTHER = "Other"
_INTRODUCTION = """\
# Rules

A finding is named for its cause. Several rules can find one cause, and `-v` shows which did. `--ignore` and
`gpucompat rules` take either name. [Terms](commands.md#terms) explains PTX, NVML and the like.

`gpucompat rules --format markdown` writes this page from the rules' docstrings.

## Causes
"""


def _paragraphs(rule: Rule) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in rule.doc.split("\n\n")]


def _subject(rule: Rule) -> str:
    module = rule.judge.__module__.removeprefix("gpucompat.rules.")
    for subject, modules in _SUBJECTS.items():
        if module in modules or module.partition(".")[0] in modules:
            return subject
    return _OTHER


def _by_subject(rules: list[Rule]) -> dict[str, list[Rule]]:
    groups: dict[str, list[Rule]] = {subject: [] for subject in (*_SUBJECTS, _OTHER)}
    for rule in rules:
        groups[_subject(rule)].append(rule)
    return {subject: members for subject, members in groups.items() if members}


def _markdown(rules: list[Rule]) -> str:
    lines = [_INTRODUCTION, "| Cause | Meaning |", "|---|---|"]
    lines += [f"| `{cause}` | {meaning} |" for cause, meaning in CAUSES.items()]
    for subject, members in _by_subject(rules).items():
        lines += ["", f"## {subject}", "", "| Rule | Cause | When |", "|---|---|---|"]
        lines += [f"| `{rule.id}` | `{rule.cause}` | {' '.join(_paragraphs(rule))} |" for rule in members]
    return "\n".join([*lines, ""])


def _list(page: Page, rules: list[Rule]) -> None:
    width = max(len(rule.id) for rule in rules) + 2
    for subject, members in _by_subject(rules).items():
        page.gap()
        page.say(subject, whole="bold")
        for rule in members:
            page.say(_paragraphs(rule)[0], f"  {rule.id:<{width}}")
    page.gap()
    page.say("`gpucompat rules NAME` tells more of a rule, or of a finding's name.")


def _describe(page: Page, rules: list[Rule], wanted: str) -> None:
    if wanted not in RULES:
        page.say(f"{wanted}: {CAUSES[wanted]}.")
    for rule in sorted(rules, key=lambda rule: rule.id != wanted):
        page.gap()
        page.say(f"{rule.id} (cause: {rule.cause})", whole="bold")
        for paragraph in _paragraphs(rule):
            page.say(paragraph, "  ")


def run(values: Values) -> int:
    wanted = values.get("id")
    rules = [rule for rule in RULES.values() if wanted in (None, rule.id, rule.cause)]
    if wanted in CAUSES and not rules:
        rules = [RULES["failure-in-log"]]
    if not rules:
        raise InputError(f"there is no rule {wanted!r}{did_you_mean(wanted or '', {*RULES, *CAUSES})}")
    page = Page(output.coloured(values))
    if wanted:
        _describe(page, rules, wanted)
    else:
        _list(page, rules)
    forms = {
        "json": data.dumps([{"id": rule.id, "cause": rule.cause, "doc": rule.doc} for rule in rules]),
        "markdown": _markdown(rules),
    }
    output.write(values, forms.get(values.get("format", ""), str(page)))
    return 0

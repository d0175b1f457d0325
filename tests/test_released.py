"""What the first release offered, as it described itself in interface-1.json. Things may only be added."""

import inspect
import json
import shlex

import pytest

import gpucompat
from gpucompat.cli.options import COMMANDS
from gpucompat.rules.catalogue import RULES
from tests.support.command import REPOSITORY, run

FORMATS = REPOSITORY / "tests/data/formats"
RELEASED = json.loads((FORMATS / "interface-1.json").read_text())
# An option may come to take several values.
WIDER = {"text": "list", "path": "paths"}


def keys(value, above=""):
    if isinstance(value, list):
        return {key for item in value for key in keys(item, f"{above}[]")}
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in {f"{above}.{name}", *keys(item, f"{above}.{name}")}}
    return set()


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_keeps_its_options(command):
    today = {flag: option for option in COMMANDS[command].options.values() for flag in option.flags or ["argument"]}
    for flag, then in RELEASED["commands"][command].items():
        assert today[flag].kind in (then["kind"], WIDER.get(then["kind"])), flag
        assert set(then["choices"]) <= set(today[flag].choices), flag
    for flag, option in today.items():
        assert not option.required or RELEASED["commands"][command][flag]["required"], flag


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_function_keeps_its_parameters(name):
    today = [
        [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(getattr(gpucompat, name)).parameters.values()
    ]
    then = RELEASED["functions"][name]
    assert [one for one in today if one in then] == then
    assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in (one for one in today if one not in then))


@pytest.mark.parametrize("name", RELEASED["classes"])
def test_a_record_keeps_its_fields_in_order(name):
    record, then = getattr(gpucompat, name), RELEASED["classes"][name]
    assert list(record._fields[: len(then["fields"])]) == then["fields"]
    assert set(then["methods"]) <= set(dir(record))


def test_a_rule_keeps_its_cause():
    assert {name: RULES[name].cause for name in RELEASED["causes"]} == RELEASED["causes"]


def test_every_rule_id_is_on_record():
    """Policies name rules. Add a new id to rule-ids-2.txt, and never take one out."""
    recorded = {name for path in FORMATS.glob("rule-ids*.txt") for name in path.read_text().split()}
    assert recorded == RULES.keys()


@pytest.mark.parametrize("line", RELEASED["runs"])
def test_a_command_line_keeps_its_status_and_json_keys(line):
    done, then = run(*shlex.split(line), "--format", "json", cwd=FORMATS), RELEASED["runs"][line]
    assert done.status == then["status"]
    assert set(then["keys"]) - keys(done.json) == set()


@pytest.mark.parametrize(
    ("name", "cause"), [("snapshot-1-image.json", "cuda-mixed"), ("snapshot-1-paste.json", "driver-too-old")]
)
def test_a_snapshot_of_an_image_or_a_paste_is_judged_as_it_was(name, cause):
    result = gpucompat.evaluate(gpucompat.Snapshot.from_dict(json.loads((FORMATS / name).read_text())))
    assert (result.verdict, result.findings[0].cause, list(result.bugs)) == ("environment", cause, [])


def test_a_symptom_keeps_its_phrases_in_the_tables_json():
    symptoms = json.loads(run("matrix", "show", "symptom", "--format", "json").out)["symptom"]
    assert all("says" in symptom for symptom in symptoms)
    assert any("illegal memory access" in phrase for symptom in symptoms for phrase in symptom["says"])

"""What a newcomer reads: titles, what was not checked, the rules and the tables."""

import pytest

from gpucompat.cli import matrix, rules
from gpucompat.engine import generations
from gpucompat.formats.log.diagnosis import take_findings
from gpucompat.matrix.rows import TABLES
from gpucompat.model.facts import UNSEEN
from gpucompat.model.result import CAUSES, Finding, Fix, Undecided
from gpucompat.model.version import Version
from gpucompat.render import overview, tables, text
from gpucompat.rules.catalogue import RULES
from tests.support.snapshots import MATRICES, consumer, machine, result_of

OVERWRITTEN = Finding("wheel-overwritten", "cuda-mixed", "error", "torch", "It was.", fix=Fix("Do."), folded=("a: b",))
UNSETTLED = Finding("failure-in-log", "hardware", "warning", "log", "It failed.", candidates=("hardware", "gpu-arch"))


def shown(finding, **options):
    page = text.Page()
    text.add_finding(page, finding, **options)
    return str(page)


def test_a_title_has_one_name():
    assert (
        shown(OVERWRITTEN, verbose=False) == "error: cuda-mixed\n  It was.\n  1 related problem; see -v.\n  Fix: Do.\n"
    )
    assert shown(UNSETTLED, verbose=False).startswith("cause unknown\n")


@pytest.mark.parametrize("options", [{"verbose": True}, {"verbose": False, "with_rule": True}])
def test_the_rule_can_be_found_and_is_read_back(options):
    (read,), _ = take_findings(shown(OVERWRITTEN, **options))
    assert (read.rule, read.cause, read.message) == ("wheel-overwritten", "cuda-mixed", "It was.")


@pytest.mark.parametrize("title", ["cause unknown", "undecided"])
def test_an_unknown_cause_is_read_back_in_both_wordings(title):
    (read,), _ = take_findings(shown(UNSETTLED, verbose=False).replace("cause unknown", title))
    assert read.candidates == UNSETTLED.candidates


def test_every_name_in_a_title_can_be_ignored():
    assert not result_of(machine(consumer(cuda="13.0"), driver="535.104.05"), ignore=tuple(CAUSES)).findings


@pytest.mark.parametrize(
    ("driver", "cuda", "ending"),
    [
        pytest.param("535.104.05", "13.0", "driver 535.104.05 runs CUDA 12.x, not 13.", id="the major before"),
        pytest.param("525.50", "12.4", "driver 525.50 is older.", id="too early in the right major"),
        pytest.param("440.33", "11.8", "driver 440.33 runs CUDA up to 10.2.", id="before minors were compatible"),
    ],
)
def test_what_an_old_driver_runs(driver, cuda, ending):
    findings = result_of(machine(consumer(cuda=cuda), driver=driver)).findings
    assert next(one.message for one in findings if one.id == "driver-too-old").endswith(ending)


def test_what_was_not_checked_is_a_sentence():
    undecided = (
        Undecided("cudnn-drops-gpu", "torch", "the tables don't list it"),
        Undecided("cudnn-drops-gpu", "jax", "the tables don't list it"),
        Undecided("driver-state", "driver", UNSEEN.why),
        Undecided("unread", "/opt", "it is locked"),
    )
    result = result_of(machine())._replace(undecided=undecided)
    assert overview.doubts(result) == [
        "whether the cuDNN of torch and jax supports the GPU; the tables don't list it.",
        "whether the driver starts; the facts for that were not collected.",
        "/opt: it is locked",
    ]
    assert "(rule cudnn-drops-gpu)" in overview.doubts(result, with_rule=True)[0]


def test_every_rule_has_a_question():
    assert [rule.id for rule in RULES.values() if not rule.question.format("torch")] == []


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        pytest.param("7.5 8.0 8.6 8.8 8.9 9.0", "Turing (Tesla T4) to Hopper", id="a span"),
        pytest.param("7.5", "Turing (Tesla T4)", id="one generation"),
        pytest.param("7.0 7.5 8.0", "Volta (Tesla V100) to Ampere 8.0", id="a part of the last generation"),
        pytest.param("7.0 8.0 8.6", "Volta (Tesla V100), Ampere (A100)", id="a gap"),
        pytest.param("8.8", "", id="no known model"),
    ],
)
def test_generations(capabilities, expected):
    models = [model for model in MATRICES.gpus if model.kind != "jetson"]
    assert generations.named([Version(one) for one in capabilities.split()], models) == expected


def test_every_rule_is_listed_under_a_subject(capsys):
    rules.run({})
    lines = capsys.readouterr().out.splitlines()
    assert "Other" not in lines
    assert {line.split()[0] for line in lines if line} >= set(RULES)


def test_bare_matrix_show_lists_the_tables(capsys):
    assert set(tables.CONTENTS) == set(TABLES)
    matrix.show({})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 50
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("name", [*TABLES, "torch"])
def test_a_table_fits_the_terminal(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    matrix.show({"table": name})
    assert [line for line in capsys.readouterr().out.splitlines() if len(line) > 80] == []

"""The documentation's commands and examples work. Blocks marked `console` need a cluster or the network."""

import re
import shlex
import sys

import pytest

from gpucompat.cli import options
from tests.support import trees
from tests.support.command import REPOSITORY, run

PAGES = {
    path.name: path.read_text(encoding="utf-8") for path in [REPOSITORY / "README.md", *(REPOSITORY / "docs").iterdir()]
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page])


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_commands_run(page, tmp_path):
    trees.write(tmp_path / "requirements.txt", "torch==2.9.1\n")
    trees.write(tmp_path / "report.md", "RuntimeError: CUDA error: out of memory\n")
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "gpucompat":
            done = run(*words, cwd=tmp_path)
            assert done.status in ((0, 1, 3) if words[0] in ("doctor", "check") else (0,)), (line, done.err)


def test_commands_inside_other_files_parse():
    lines = re.findall(
        r"gpucompat(?:\.pyz)? ((?:check|snapshot|matrix update)\b(?!:)[^\n`>&#|]*)", "".join(PAGES.values())
    )
    assert len(lines) > 8
    for line in lines:
        assert options.parse(shlex.split(line + '"' * (line.count('"') % 2))), line


def test_the_python_example():
    example = next(block for block in blocks("python.md", "python") if "gpucompat.collect()" in block)
    assert run("-c", example, command=[sys.executable]).status == 0


def test_the_policy_and_site_examples(tmp_path):
    trees.write(tmp_path / "gpucompat.toml", blocks("containers.md", "toml")[0])
    trees.write(tmp_path / "site/rows.toml", blocks("matrices.md", "toml")[0])
    assert run("matrix", "validate", "--matrices", "site", cwd=tmp_path).status == 0
    assert "workstations" in run("check", cwd=tmp_path).out


def test_the_rules_page_is_current():
    assert run("rules", "--format", "markdown").out == PAGES["rules.md"]


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?:docs/)?([\w-]+\.md)#?([\w-]*)\)", text):
            headings = [
                re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
                for line in re.findall(r"(?m)^#.*", PAGES[target])
            ]
            assert not anchor or anchor in headings, (page, target, anchor)

"""A result as a notebook shows it."""

import copy
import pickle
import re
from html.parser import HTMLParser

import gpucompat
from gpucompat.model.project import Location
from gpucompat.model.result import Fix, Undecided
from gpucompat.render import text
from gpucompat.sources import saved
from tests.support.command import REPOSITORY

MARKUP = "</pre><img src=x onerror=\"a('b')\"> `<script>` $x$ &amp; \x1b[0m \udc80"
OURS = {"div", "style", "b", "pre", "code", "span", "details", "summary", "ul", "ol", "li", "table", "tr", "th", "td"}


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.open, self.runs = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        assert {name for name, _ in attributes} <= {"class", "style"}
        self.tags.add(tag)
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.runs.append(data)


def broken():
    return gpucompat.evaluate(saved.load(str(REPOSITORY / "tests/data/formats/snapshot-1.json")))


def test_a_result_is_still_a_tuple():
    for result in (broken(), gpucompat.explain("CUDA error 700")):
        assert isinstance(result, gpucompat.Result)
        assert result[0] == result.verdict
        assert str(result) == f"{result}" == text.diagnosis(result)
        for same in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result), result._replace()):
            assert (same, str(same)) == (result, str(result))
        assert "one more" in result._replace(remarks=("one more",))._repr_html_()
        assert len(repr(result)) < 200


def test_every_text_is_escaped():
    result, texts = broken(), (MARKUP,)
    fix = Fix(MARKUP, commands=texts, alternatives=texts, lines=texts)
    finding = result.findings[0]._replace(
        message=MARKUP, evidence=texts, fix=fix, folded=texts, quote=MARKUP, candidates=texts, location=Location(MARKUP)
    )
    consumers = tuple(one._replace(name=MARKUP) for one in result.snapshot.consumers)
    html = result._replace(
        findings=(finding,),
        ignored=(finding,),
        undecided=(Undecided("unread", MARKUP, MARKUP),),
        remarks=texts,
        bugs=texts,
        snapshot=result.snapshot._replace(consumers=consumers),
    )._repr_html_()
    page = Parsed(html)
    assert (page.tags - OURS, page.open) == (set(), [])
    assert "<img src=x" in "".join(page.runs)
    assert all(run == "$" for run in page.runs if "$" in run)
    assert html.encode("utf-8")


def test_it_takes_the_pages_colours_and_styles_nothing_else():
    html = broken()._repr_html_()
    style, body = re.search(r"<style>(.*)</style>(.*)", html, re.DOTALL).groups()
    selectors = [one for group in re.findall(r"([^{}@]+)\{[^{}]*\}", style) for one in group.split(",")]
    assert selectors and all(".gpucompat" in selector for selector in selectors)
    # White is for the badges, which bring their own background.
    assert set(re.findall(r'[;"]color:([^;"]+)', body)) == {"inherit", "#fff"}

import time

import pytest

from gpucompat.formats import toml


@pytest.mark.parametrize("part", ["a", '"a b"', "'a,b'", '"\\""', "1 "])
@pytest.mark.parametrize("place", ["{} = 1", "  [ {} ]", "[[{}]]", "b = {{ c = 1, {} = 1 }}"])
def test_a_key_of_endless_parts_is_refused_before_it_is_parsed(part, place):
    assert toml.parse_text("\n" + place.format(".".join([part] * 40)))
    with pytest.raises(toml.LongKey) as refusal:
        toml.parse_text("\n" + place.format(".".join([part] * 41)))
    assert refusal.value.line == 2


@pytest.mark.parametrize("unit", [" ", "[", ',"', ",'", ',\\"', ",a.", "a"])
def test_the_search_for_such_a_key_is_linear(unit):
    started = time.process_time()
    toml.parse_text(f"a = '''\n{unit * 100_000} '''")
    assert time.process_time() - started < 5

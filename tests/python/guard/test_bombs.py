"""Files made to exhaust the reader get a quick refusal, under a cap on memory and on time."""

import re

import child
import pytest
from child import SAMPLES, STORED

CAPS = {"cpu_seconds": 10, "more_bytes": 768 << 20}
TREES = [name for name in SAMPLES if name.endswith((".json", ".jsonl", ".yaml"))]
YAML = [name for name in SAMPLES if name.endswith(".yaml")]
DEEP = 200_000


def laughs(first, later):
    lines = [
        f"a{level}: &a{level} {later}".replace("@", f"*a{level - 1}") for level in range(1, 60)
    ]
    return "\n".join([f"a0: &a0 {first}", *lines])


def repeated(start, step, rounds=60):
    loop = f"{{% for _ in range({rounds}) %}}{{% set n.a = {step} %}}{{% endfor %}}"
    return f"{{% set n = namespace(a={start}) %}}{loop}a: {{{{ n.a }}}}"


NESTING = {
    "lists": "[" * DEEP,
    "lists in a list of objects": '[{"a": ' + "[" * DEEP + "]" * DEEP + "}]",
    "closed lists": '{"name": ' + "[" * DEEP + "]" * DEEP + "}",
    "maps": '{"a": ' * DEEP + "1" + "}" * DEEP,
    "block lists": "- " * DEEP,
    "block keys": "? " * DEEP,
}
ALIASES = {
    "lists": laughs("[x, x]", "[@, @, @, @]"),
    "maps": laughs("{k: v}", "{a: @, b: @}"),
    "merges": laughs("{k: [v]}", "{<<<: [@, @]}"),
    "long text": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100_000}]",
}
TEMPLATES = {
    "includes itself": "a: {{ include('mapping-flat.yaml') }}",
    "includes its text": "{{ include_text('mapping-flat.yaml') }}",
    "includes its folder": "a: {{ include_all('*.yaml') }}",
    "includes itself by tag": "{% include 'mapping-flat.yaml' %}",
    "loops": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "recurses": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "recurses in a loop": "{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}",
    "writes": "{% for a in range(99999) %}" + "x" * 100_000 + "{% endfor %}",
    "repeats text": "{% for a in range(99999) %}{{ 'x' * 99999999 }}{% endfor %}",
    "repeats a list": "a: {{ ([1] * 99999999) | list }}",
    "prints a long list": "a: {{ [[1] * 999999] * 999999 }}",
    "doubles text": repeated("'x'", "n.a ~ n.a"),
    "doubles a list": repeated("[1]", "n.a + n.a"),
    "doubles a tree": repeated("[1]", "[n.a, n.a]"),
    "deepens a tree": repeated("[1]", "[n.a]", 99999),
    "holds itself": repeated("1", "n"),
    "compares trees": repeated("[1]", "[n.a, n.a]").replace("{{ n.a", "{{ n.a == n.a[::-1]"),
    "replaces": "a: {{ ('x' * 99999) | replace('x', 'x' * 99999) }}",
    "joins": "a: {{ range(99999) | join('x' * 99999) }}",
    "indents": "a: {{ 'x\nx' | indent(99999999999) }}",
    "pads": "a: {{ '%99999999999s' | format(1) }}",
    "batches": "a: {{ [1] | batch(99999999999, 0) }}",
    "slices": "a: {{ [1] | slice(99999999999) }}",
    "nests": "a: {{ " + "(" * DEEP + "1" + ")" * DEEP + " }}",
    "chains": "a: {{ 1" + " + a" * DEEP + " }}",
    "chains filters": "a: {{ 1" + " | abs" * DEEP + " }}",
    "chains conditions": "{% if a %}" + "{% elif a %}" * DEEP + "{% endif %}",
    "searches": "{% for a in range(99999) %}{{ add_to_path('a') }}{{ path_exists('b') }}{% endfor %}",
    "includes often": "{% for a in range(4000) %}- {{ include('slow.jinja') }}\n{% endfor %}",
}


def assert_refused(sample, contents, beside=()):
    outcome = child.open_as(sample, contents, beside, **CAPS)
    assert outcome.status == 2, outcome.stderr[:500]
    assert (
        SAMPLES[sample].get("name", sample) in outcome.stderr and "a bug in" not in outcome.stderr
    ), outcome.stderr[:500]
    return outcome.stderr


@pytest.mark.parametrize("shape", NESTING)
@pytest.mark.parametrize("sample", TREES)
def test_deep_nesting(sample, shape):
    assert_refused(sample, NESTING[shape])


@pytest.mark.parametrize("shape", ALIASES)
@pytest.mark.parametrize("sample", YAML)
def test_aliases_that_multiply(sample, shape):
    assert "limit" in assert_refused(sample, ALIASES[shape])


@pytest.mark.parametrize("shape", TEMPLATES)
def test_a_template_that_runs_away(shape):
    beside = {"slow.jinja": TEMPLATES["loops"].replace("99999", "500") + "a"}
    message = assert_refused("mapping-flat.yaml", TEMPLATES[shape], beside)
    assert len(message) < 5000


def test_a_template_of_many_parts_is_within_the_limits():
    prelude = """
    {%- macro product(items) -%}
      {%- set n = namespace(all=1) -%}
      {%- for item in items if item > 1 and item is number or item == 1 -%}
        {%- set n.all = n.all * item -%}
      {%- else -%}{%- set n.all = 0 -%}{%- endfor -%}
      {{- n.all -}}
    {%- endmacro -%}
    {%- set sizes = {"M": [2, 0, 4], "N": [[1, [2]], 2]} -%}
    {%- set leaves %}{% for item in sizes.N recursive -%}
      {%- if item is iterable %}{{ loop(item) }}{% elif loop.last %}{{ item }} {% endif -%}
    {%- endfor %}{% endset -%}
    {%- for _ in range(2000) %}{% if sizes.M[loop.index % 3] > 9 %}!{% endif %}{% endfor -%}
    """
    sizes = "M: {{ product(sizes.M) }}, N: {{ product(leaves | split | map('int')) }}"
    text = (STORED / "mapping-flat.yaml").read_text().replace("M: 8, N: 4", sizes)
    outcome = child.open_as("mapping-flat.yaml", prelude + text)
    assert outcome.stdout == child.open_as("mapping-flat.yaml").stdout


@pytest.mark.parametrize("sample", [name for name in SAMPLES if not name.endswith(".jsonl")])
def test_a_file_of_a_terabyte(sample):
    assert "limit" in assert_refused(sample, 1 << 40)


def test_a_wide_header_over_many_short_rows():
    header = "id,lower,upper,size," + ",".join(f"note{column}" for column in range(4000))
    rows = "".join(f"\n{row},0,0,0" for row in range(200_000))
    assert "limit" in assert_refused("buffers.csv", header + rows)


@pytest.mark.parametrize("sample", SAMPLES)
def test_each_number_made_absurd_gives_an_answer_or_a_refusal(sample):
    text, failures = (STORED / sample).read_text(), []
    for number in re.finditer(r"\d+(\.\d+)?", text):
        for absurd in (0, 2**31 - 1, 2**64 - 1):
            changed = f"{text[: number.start()]}{absurd}{text[number.end() :]}"
            outcome = child.open_as(sample, changed, **CAPS)
            if outcome.status not in (0, 1, 2) or "panicked" in outcome.stderr:
                place = text[max(number.start() - 30, 0) : number.end()]
                failures.append(f"{place!r} as {absurd}: {outcome.status} {outcome.stderr[:200]}")
    assert not failures, "\n".join(failures)

"""Each format, as editors and spreadsheets save it, gives the answer of the clean file."""

import child
import pytest
from child import SAMPLES, STORED


def under_header(change):
    return lambda text: change(*text.split("\n", 1))


ANY_FILE = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "no last newline": str.rstrip,
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}
TABLES = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "empty column": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: "Measured in May, on two nodes\n\n" + text,
    "capitals": under_header(lambda header, rows: f"{header.upper()}\n{rows}"),
    "row of separators": under_header(lambda header, rows: f"{header}\n,,,\n{rows}"),
}
FORMS = ANY_FILE | TABLES
CASES = [(name, form) for name in SAMPLES for form in (FORMS if ".csv" in name else ANY_FILE)]
# A journal is appended to, so one in another form is refused.
CASES = [case for case in CASES if not (case[0].endswith(".jsonl") and case[1] in ("CR", "UTF-16"))]


@pytest.mark.parametrize("sample, form", CASES)
def test_a_saved_form_gives_the_same_answer(sample, form):
    child.assert_answers(sample, FORMS[form]((STORED / sample).read_text()))


@pytest.mark.parametrize("sample", [name for name in SAMPLES if not name.endswith(".jsonl")])
def test_another_encoding_is_refused_by_name(sample):
    outcome = child.open_as(sample, "é".encode("cp1252") + (STORED / sample).read_bytes())
    assert outcome.status == 2 and sample in outcome.stderr and "UTF-8" in outcome.stderr

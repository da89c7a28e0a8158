"""Files as a release stored them keep opening. Samples are added, and never edited."""

import child
import pytest


@pytest.mark.parametrize("sample", child.SAMPLES)
def test_a_stored_file_gives_its_answer(sample):
    child.assert_answers(sample)


def test_every_stored_file_is_opened():
    assert {path.name for path in child.STORED.iterdir()} == {*child.SAMPLES, "samples.json"}

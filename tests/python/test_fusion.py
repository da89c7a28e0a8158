import pickle
from pathlib import Path

import pytest

from plansmith import Control, Error, mapping

EXAMPLES = Path(__file__).parents[2] / "examples"
BUFFER, ATTENTION = EXAMPLES / "fusion/buffer.yaml", EXAMPLES / "fusion/attention.yaml"
PATIENT = Control(seconds=300)


def test_a_result_has_its_curve_and_pickles():
    fused = mapping.fuse(
        BUFFER, ATTENTION, objective="last-level-accesses", curve=True, control=PATIENT
    )
    assert (fused.status, fused.on_chip) == ("optimal", ["S", "A"])
    fitting = [words for size, words in fused.curve["fused"] if size <= 262144]
    assert min(fitting) == fused.off_chip_words < fused.unfused_off_chip_words
    assert "unfused" in pickle.loads(pickle.dumps(fused)).to_svg()


def test_a_model_is_a_source_of_a_sweep_and_of_a_network():
    model = mapping.model(EXAMPLES / "memory/fire.onnx", dimensions={"batch": 1})
    swept = mapping.fuse(BUFFER, model, sizes={"Global": [64, 4096]}, control=PATIENT)
    assert [design["settings"] for design in swept.designs] == [["64"], ["4096"]]
    network = mapping.search_network(BUFFER, model, control=Control(evaluations=500))
    assert len(network.layers) >= 3
    step = mapping.model("llama-3-8b", tokens=16, decode=True)
    assert 7e9 < mapping.fuse(BUFFER, step, control=PATIENT).off_chip_words < 8e9
    with pytest.raises(Error, match="tokens"):
        mapping.fuse(BUFFER, mapping.model("llama-3-8b"))


def test_uneven_tiles_say_whether_timeloop_can_state_them():
    design = [EXAMPLES / "mapping/accelerator.yaml", EXAMPLES / "mapping/tables.yaml"]
    product = EXAMPLES / "fusion/product.yaml"
    found = mapping.load(*design, product).search_uneven(control=PATIENT)
    assert not found.timeloop_form and found.energy_pj < found.even["energy_pj"]
    problem = mapping.load(BUFFER, product)
    found = problem.search_uneven("energy", control=PATIENT)
    assert found.timeloop_form and problem.evaluate(found.mapping).energy_pj == found.energy_pj

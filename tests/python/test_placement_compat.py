import json
import runpy

import pytest

import plansmith
from plansmith.compat import mdm_search
from plansmith.placement import Problem


@pytest.fixture
def document(root):
    return json.loads((root / "examples/placement/ppo-8gpu.json").read_text())


@pytest.fixture
def realhf(root):
    return runpy.run_path(root / "benches/placement/realhf_objects.py")


def search(inputs, **options):
    return mdm_search.multi_mcmc_search(*inputs, 0.001, 0.002, 0.001, 60, 1, **options)


def test_results_have_the_originals_shape_with_the_best_last(document, realhf):
    results = search(realhf["arguments"](document))
    times = [result["end_time"] for result in results]
    assert len(times) == 10 and times == sorted(times, reverse=True)
    assert times[-1] == Problem.parse(document).search().makespan_us
    assert set(results[-1]) == {call["name"] for call in document["calls"]} | {
        "end_time",
        "mem_cost",
    }
    entry = results[-1]["actor_gen"]
    assert entry["device_mesh_mapping"].shape == (1, 8)
    assert entry["device_mesh_mapping"].sum() == entry["num_dp"] * entry["num_mp"] * entry["num_pp"]
    assert entry["device_mesh_name"] == "0+8"


def test_generation_waits_for_training_in_a_misnamed_graph(document, realhf):
    inputs = realhf["arguments"](document)
    expected = search(inputs)[-1]["end_time"]
    for node in inputs[2]:
        at = node.iteration_id
        node.parents = [parent for parent in node.parents if parent.iteration_id == at]
        node.children = [child for child in node.children if child.iteration_id == at]
        # As build_graph does: across iterations, each end names its own RPC.
        if node.rpc.name == "actor_gen" and at > 0:
            node.parents.append(realhf["instance"](node.rpc, at - 1))
        if node.rpc.name.endswith("train") and at + 1 < document["iterations"]:
            node.children.append(realhf["instance"](node.rpc, at + 1))
    assert search(inputs)[-1]["end_time"] == expected

    for node in inputs[2]:
        node.parents = []
    assert search(inputs)[-1]["end_time"] == expected


def test_time_profile_sync_cost_and_input_check(document, realhf, capsys):
    rpcs, executions, graph, _, sizes = inputs = realhf["arguments"](document)
    profile = mdm_search.mcmc_search_time_profile(*inputs, 0.001, 60)
    assert profile[-1]["end_time"] == Problem.parse(document).search().makespan_us
    assert profile[-1]["used_time"] >= profile[0]["used_time"]
    assert set(profile[0]["actor_gen"]) == {"device_mesh", "num_dp", "num_mp", "num_pp"}

    source, target = executions[0], executions[-1]
    pp_mp_dp = [reversed(vars(x.parallel_strategy).values()) for x in (source, target)]
    key = ",".join(map(str, [7, *pp_mp_dp[0], *pp_mp_dp[1]]))
    assert mdm_search.parameter_sync_cost(rpcs, 7, {key: 42}, source, target) == 42
    assert mdm_search.parameter_sync_cost(rpcs, 7, {key: 42}, target, source) == 0

    assert mdm_search.input_check(rpcs, executions, graph, None) is None
    assert "6 RPCs" in capsys.readouterr().out
    with pytest.raises(plansmith.Error, match="no candidate"):
        mdm_search.input_check(rpcs, executions[:1], graph, None)
    with pytest.raises(plansmith.Error, match="bytes too many"):
        search(inputs, gpu_memory_bytes=1 << 30)
    with pytest.warns(UserWarning, match="not in the cost table"):
        search((rpcs, executions, graph, {}, sizes))

"""What the header cannot say: arguments with which each call succeeds, and how handles are made.

Names here leave out `plansmith_`.
"""

from child import STORED, command

from plansmith._ffi import ffi


def file(name):
    return str(STORED / name)


def text(name):
    return (STORED / name).read_text()


@ffi.callback("plansmith_runtime_call_fn")
def do_nothing(_call, _user):
    return 0


BLOCK = ffi.new("char[]", 1 << 20)
SQUARE = """{"tensors": [{"name": "x", "bytes": 8, "role": "input"},
                         {"name": "y", "bytes": 8, "role": "output"}],
             "kernels": [{"name": "square", "inputs": ["x"], "outputs": ["y"]}]}"""
ROW = [2, 2, 3, 2, 0, 1, 2, 2, 1, 0, 1, 2, 1, 5, 2, 1, 2, 0, 2, 1, 1, 1, 1, 0, 1, 2, 3, 7]
SOLUTION = command("map search mapping-search.yaml --evaluations 64 --json").stdout
FUSED = command("map fuse mapping-cascade.yaml --json").stdout
GIVEN = "cluster: {gpu: H100}"
SKIPPING = "[{name: MAC, compute_optimization: [{type: skipping}]}]"
LOOPS = "[{target: DRAM, type: temporal, factors: M8 N4 K6}]"

# By the start of the name of a function or a struct; a longer start wins. Without an entry a
# number is 0, a text is "new", an array holds zeros and a field keeps its default. A dict for a
# handle replaces arguments of the calls that make it.
ARGUMENTS = {
    "control": {"seconds": 5, "evaluations": 64, "threads": 1},
    "checkpoint": {"budget_bytes": 26, "unit": 2, "slots": 30, "memory": 20, "last": 2},
    "checkpoint_options": {"slots": 0},
    "checkpoint_lists": {"stages": 2, "ftime": [1], "btime": [2], "x": [1], "xbar": [3]},
    "checkpoint_chain_parse": {"json": text("chain.json")},
    "checkpoint_chain_load": {"file": file("chain.json")},
    "checkpoint_json": {"chain": text("chain.json")},
    "checkpoint_chain_replay": {
        "operations": [(0, 0), (0, 1), (0, 2), (0, 3), (3, 4), (4, 3), (4, 2), (4, 1), (4, 0)],
        "count": 9,
    },
    "checkpoint_chain_replay_json": {
        "json": command("checkpoint chain.json --budget 26 --json").stdout
    },
    "checkpoint_table_costs": {"count": 31 * 5 * 5},
    "checkpoint_table_choices": {"count": 31 * 5 * 5},
    "estimate": {"csv": text("runs.csv"), "file": file("runs.csv")},
    "llm_sizes": {"json": text("config.json"), "file": file("config.json")},
    "train_job": {"yaml": text("train.yaml"), "file": file("train.yaml"), "options": "{}"},
    "placement_job_from_run": {"run": text("run.txt"), "file": file("run.txt"), "given": GIVEN},
    "map_eval_json": {"problem": text("mapping-flat.yaml")},
    "map_search_json": {"problem": text("mapping-search.yaml")},
    "mapping_problem_search": {"problem": {"yaml": text("mapping-search.yaml")}},
    "mapping_problem_search_uneven": {
        "problem": {"yaml": text("mapping-flat.yaml")},
        "options": {"pareto": 0},
    },
    "mapping_inputs_fuse": {"inputs": {"yaml": text("mapping-cascade.yaml")}, "options": "{}"},
    "mapping_fused_to_svg": {"json": FUSED},
    "mapping_options": {"objectives": "energy,latency", "pareto": 1},
    "mapping_study_new": {
        "layers": [file("mapping-layer.yaml")],
        "layer_count": 1,
        "sweeps": ["size:Buffer=16"],
        "sweep_count": 1,
    },
    "mapping_study_survey": {"solutions": [SOLUTION], "count": 1},
    "mapping": {"level": "DRAM", "tensor": "A", "dimension": "M", "factor": 2},
    "mapping_nest_add_loop": {"level": "Buffer", "dimension": "new", "axis": 2},
    "mapping_problem_export": {"kind": "ert"},
    "mapping_problem_parse": {"yaml": text("mapping-flat.yaml")},
    "mapping_problem_parse_nest": {"yaml": LOOPS},
    "mapping_problem_with_density": {"distribution": "hypergeometric", "value": 0.5},
    "mapping_problem_with_sparse_optimizations": {"yaml": SKIPPING},
    "mapping_problem_load": {"files": [file("mapping-flat.yaml")], "count": 1},
    "mapping_inputs_add_file": {"file": file("mapping-flat.yaml")},
    "mapping_inputs_add_text": {"yaml": text("mapping-search.yaml")},
    "mapping_evaluator": {"row": ROW, "rows": ROW, "length": len(ROW), "count": 2, "threads": 1},
    "mapping_workload": {"size": 4, "dimensions": ["M"], "coefficients": [1], "count": 1},
    "mapping_architecture_add_level": {"name": "Tape", "level": {}},
    "memory": {"device": "gpu", "alignment": 64},
    "memory_buffer": {"upper": 4, "bytes": 8, "gaps": [(1, 2, 0, 4)], "gap_count": 1},
    "memory_tensor": {"bytes": 8},
    "memory_kernel": {"inputs": [2], "input_count": 1, "workspaces": [8], "workspace_count": 1},
    "memory_json": {"problem": text("buffers.csv")},
    "memory_problem": {"csv": text("buffers.csv"), "count": 4},
    "memory_problem_load": {"file": file("buffers.csv")},
    "memory_graph": {"json": text("graph.json"), "count": 12},
    "memory_graph_load": {"file": file("graph.json")},
    "memory_report": {"file": file("graph.json"), "settings": "{}"},
    "memory_graph_import": {"file": file("graph.json"), "settings": "{}"},
    "memory_graph_check_plan": {"stored": command("memory graph.json --json").stdout},
    "memory_problem_check_plan": {"stored": text("buffers-plan.csv")},
    "memory_problem_set_banks": {"banks": '[{"name": "sram", "capacity_bytes": 8}]'},
    "memory_graph_add_contiguous": {"tensors": [2], "count": 1},
    "memory_graph_find_tensor": {"name": "x"},
    "memory_graph_find_kernel": {"name": "relu"},
    "place_json": {"problem": text("placement.json")},
    "placement": {"call": "sample", "from": "learn", "to": "sample", "gpus": 2, "gpu_ids": [0, 1]},
    "placement_answer": {"call": "actor_train"},
    "placement_job": {"yaml": text("job.yaml"), "file": file("job.yaml"), "target": 2},
    "placement_job_with_current": {"plan": {"json": text("job-plan.json")}},
    "placement_layout": {"time_us": 5, "dp": 2, "meshes": [0], "mesh_count": 1},
    "placement_problem_parse": {"json": text("placement.json")},
    "placement_problem_load": {"file": file("placement.json")},
    "placement_plan_parse": {"json": text("placement-plan.json")},
    "placement_plan_load": {"file": file("placement-plan.json")},
    "placement_plan_set": {"dp": 2, "tp": 1, "pp": 1},
    "placement_builder": {"nodes": 1, "gpus_per_node": 4, "gpu_memory_bytes": 100},
    "placement_builder_set_iterations": {"iterations": 2},
    "placement_builder_add_edge": {"lag": 1},
    "placement_builder_add_instance": {"after_calls": ["learn"], "after_count": 1},
    "placement_builder_add_reallocation": {"to": "judge", "rows": 2, "columns": 1},
    "report": {"json": '{"rows": [{"line": 2, "fits": true, "gpu": "H100"}]}', "pointer": "/rows"},
    "report_f64": {"pointer": "/rows/0/line"},
    "report_u64": {"pointer": "/rows/0/line"},
    "report_bool": {"pointer": "/rows/0/fits"},
    "report_text": {"pointer": "/rows/0/gpu"},
    "runtime": {"tensor": 1, "device": "cpu", "shape": [1], "rank": 1, "callback": do_nothing},
    "runtime_options": {"plan": ffi.NULL},
    "runtime_kernel": {"launch": do_nothing},
    "runtime_binding": {"data": BLOCK, "bytes": 8},
    "runtime_program_new": {"graph": {"json": SQUARE}},
    "tune_json": {"space": text("space-list.json")},
    "tuning_command": {"words": ["sh", "-c", "echo 1"], "word_count": 3, "metric": ffi.NULL},
    "tuning_options": {"max_trials": 2, "prior": [1], "prior_count": 2, "journal": ffi.NULL},
    "tuning_space_parse": {"json": text("space-list.json")},
    "tuning_space_load": {"file": file("space.json")},
    "tuning_tuner": {"value": 1},
    "tuning_tuner_tell": {"index": 1},
    "tuning_tuner_tell_metrics": {"index": 1, "result": '{"value": 1}'},
    "tuning_space_tuner": {"options": '{"limits": ["memory <= 1GB"]}'},
    "tuning_tuner_observe": {"config": '{"batch": 1, "stage": "one"}', "result": "1"},
    "tuning_tuner_index_of": {"config": '{"batch": 1, "stage": "one"}'},
    "tuning_tuner_fail": {"index": 1},
    "tuning_tuner_release": {"index": 1},
}

# The calls that make a handle and fill it, each a name or a name with arguments. Without an entry
# it is the type's _parse, its _new, or else the header's first function that gives one.
RECIPES = {
    "mapping_inputs": ["mapping_inputs_new", "mapping_inputs_add_text"],
    "mapping_nest": ["mapping_problem_nest"],
    "mapping_workload": [
        "mapping_workload_new",
        ("mapping_workload_add_dimension", {"name": "M"}),
        ("mapping_workload_add_tensor", {"name": "A", "is_output": True}),
        "mapping_workload_add_rank",
    ],
    "mapping_architecture": [
        ("mapping_architecture_new", {"name": "MAC"}),
        ("mapping_architecture_add_level", {"name": "DRAM"}),
    ],
    "memory_plan": ["memory_problem_plan"],
    "placement_builder": ["placement_problem_to_builder"],
    "tuning_tuner": ["tuning_tuner_new", ("tuning_tuner_tell", {"index": 0}), "tuning_tuner_ask"],
    "runtime_program": ["runtime_program_new", "runtime_program_set_kernel"],
    "runtime": ["runtime_program_compile", ("runtime_bind", {"tensor": 0}), "runtime_run_traced"],
}

# Handles that change although they are passed as const.
STATEFUL = {"runtime"}

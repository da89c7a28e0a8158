"""The ONNX reader and its plans, against the onnx package and ONNX Runtime."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

from plansmith import Control, Error
from plansmith.memory import Graph

ort = pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
CONTROL = Control(evaluations=300_000, threads=1)


def tensors_of(graph):
    return {tensor["name"]: tensor for tensor in json.loads(graph.to_json())["tensors"]}


def session(model):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(model.SerializeToString(), options)


def test_the_operators_test_cases_get_their_shapes_or_are_refused(tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    right, wrong, refused = 0, [], {}
    for case in cases:
        model, (inputs, outputs) = case.model, case.data_sets[0]
        if not all(isinstance(value, np.ndarray | np.generic) for value in [*inputs, *outputs]):
            continue
        # As constants, the inputs can decide shapes; and the stated shapes must not be used.
        for declared, value in zip(model.graph.input, inputs, strict=True):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
        for output in model.graph.output:
            output.ClearField("type")
        del model.graph.value_info[:]
        onnx.save(model, tmp_path / "case.onnx")
        try:
            tensors = tensors_of(Graph.load(tmp_path / "case.onnx"))
        except Error as error:
            refused[case.name] = str(error)
            continue
        ours = [tensors[output.name] for output in model.graph.output]
        expected = [(list(value.shape), value.dtype.name) for value in outputs]
        if [(tensor["shape"], tensor["type"]) for tensor in ours] == expected:
            right += 1
        else:
            wrong.append((case.name, ours, expected))
    print(f"{right} right, {len(refused)} refused")
    assert not wrong
    known = ("no rule gives", "depends on the contents", "has no size", "loop's body")
    assert not {name: why for name, why in refused.items() if not any(w in why for w in known)}
    assert right > 3 * len(refused)


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_a_light_model_has_the_shapes_that_onnx_infers(path):
    inferred = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    graph = Graph.load(path)
    ours, compared = tensors_of(graph), 0
    for value in [*inferred.value_info, *inferred.output]:
        if value.name in ours and value.type.tensor_type.HasField("shape"):
            assert ours[value.name]["shape"] == [
                d.dim_value for d in value.type.tensor_type.shape.dim
            ]
            compared += 1
    assert compared > 0.9 * (len(ours) - len(inferred.initializer))
    assert graph.check_plan(graph.plan(control=CONTROL)) is None


def run_in_arena(model, graph, feeds):
    """Runs node by node in the plan's order, with every computed tensor at its offset."""
    plan, tensors = graph.plan(control=CONTROL), tensors_of(graph)
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    values = {weight.name: onnx.numpy_helper.to_array(weight) for weight in model.graph.initializer}
    del whole.graph.output[:]
    computed = [name for name in tensors if name not in values and name not in feeds]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in computed)
    expected = dict(zip(computed, session(whole).run(None, feeds), strict=True))
    for name, value in expected.items():
        assert (list(value.shape), value.dtype.name) == (
            tensors[name]["shape"],
            tensors[name]["type"],
        )

    arena = np.full(plan.arena_bytes, 0xFF, np.uint8)
    values = {**values, **expected, **feeds}
    for name, offset in plan.offsets.items():
        tensor = tensors[name]
        values[name] = (
            arena[offset:][: tensor["bytes"]].view(tensor["type"]).reshape(tensor["shape"])
        )
        if name in feeds:
            values[name][...] = feeds[name]
    nodes = {node.output[0]: node for node in model.graph.node}
    kernels = {kernel["name"]: kernel for kernel in json.loads(graph.to_json())["kernels"]}
    for kernel in map(kernels.get, plan.order):
        shared = [way for way in plan.shared if way.kernel == kernel["name"]]
        parts = [way for way in shared if way.kind == "part"]
        if any(way.kind == "view" for way in shared) or len(parts) == len(kernel["inputs"]):
            continue
        given = {name: values[name].copy() for name in kernel["inputs"]}
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
            )
            for name, value in given.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in kernel["outputs"]]
        alone = onnx.helper.make_graph([nodes[kernel["outputs"][0]]], "node", declared, outputs)
        alone = onnx.helper.make_model(
            alone, ir_version=model.ir_version, opset_imports=model.opset_import
        )
        for name, result in zip(kernel["outputs"], session(alone).run(None, given), strict=True):
            values[name][...] = result
    for output in model.graph.output:
        assert np.isfinite(expected[output.name]).all() and expected[output.name].std() > 0
        np.testing.assert_allclose(values[output.name], expected[output.name], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["squeezenet", "shufflenet", "inception_v2", "densenet121", "resnet50"]
)
def test_a_light_model_in_its_arena_equals_onnx_runtime(name, tmp_path):
    model, random = onnx.load(LIGHT[0].with_name(f"light_{name}.onnx")), np.random.default_rng(0)
    model.ir_version = 4
    shapes = {weight.name: onnx.numpy_helper.to_array(weight) for weight in model.graph.initializer}
    # Its weights are all one number, which would hide a mix-up.
    for node in [node for node in model.graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        weight = (
            random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
            if len(shape) > 1
            else random.uniform(0.2, 0.4, shape)
        )
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(weight.astype("f"), node.output[0])
        )
        model.graph.node.remove(node)
    # So would a softmax that gives one class everything.
    if model.graph.node[-1].op_type == "Softmax":
        model.graph.node[-1].op_type = "Identity"
        del model.graph.node[-1].attribute[:]
    onnx.save(model, tmp_path / "model.onnx")
    (image,) = (value.name for value in model.graph.input if value.name not in shapes)
    graph = Graph.load(tmp_path / "model.onnx", inputs_in_arena=name == "shufflenet")
    run_in_arena(model, graph, {image: random.normal(size=(1, 3, 224, 224)).astype("f")})


def test_a_transformer_in_its_arena_equals_onnx_runtime():
    hub = pytest.importorskip("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    graph = Graph.load(path, dims={"batch_size": 2, "sequence_length": 24})
    ids = np.random.default_rng(0).integers(1000, 2000, (2, 24))
    feeds = {"input_ids": ids, "attention_mask": ids % 7 > 0, "token_type_ids": ids % 2}
    run_in_arena(
        onnx.load(path), graph, {name: value.astype("int64") for name, value in feeds.items()}
    )

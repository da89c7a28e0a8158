//! ONNX files. `scripts/full/onnx.sh` compares with the onnx package.

use plansmith::graph::{Model, Origin};
use plansmith::memory::{Graph, Options};

use crate::common::onnx::model;
use crate::common::repository;
use crate::counted;

fn parse(lines: &str, batch: u64) -> plansmith::Result<Model> {
    Model::parse(&model(lines), &[("batch".into(), batch)].into())
}

#[test]
fn shapes_are_inferred_and_those_of_shapes_are_folded() {
    for (lines, shape, nodes) in [
        (
            "w ConstantOfShape [8;2;3;3]\ny Conv x,w group=2 strides=2;2 pads=1;1;1;1",
            &[2, 8, 3, 3][..],
            1,
        ),
        ("y MaxPool x kernel_shape=3;3 strides=2;2 ceil_mode=1", &[2, 4, 3, 3], 1),
        ("s Shape x\nb Gather s,[0]\nt Concat b,[-1] axis=0\ny Reshape x,t", &[2, 144], 1),
        ("y Slice x,[-1],[-9],[3],[-2]", &[2, 4, 6, 3], 1),
        ("a,y Split x,[1;3] axis=1", &[2, 3, 6, 6], 1),
        ("t Transpose x perm=0;2;3;1\nw ConstantOfShape [4;5]\ny MatMul t,w", &[2, 6, 6, 5], 2),
        ("m ReduceMean x,[1;-1]\ny Sub m,m", &[2, 1, 6, 1], 2),
    ] {
        let model = parse(lines, 2).unwrap();
        let output = &model.values[model.outputs[0]];
        assert_eq!(
            (&output.shape[..], model.nodes.len(), output.origin),
            (shape, nodes, Origin::Computed),
            "{lines}"
        );
    }
}

#[test]
fn only_runs_of_bytes_are_shared() {
    let lines = "a Sin x\nb Cos x\nc Concat a,b axis=1\nd Relu c\ny Slice d,[4],[8],[1]";
    let bytes = |batch| {
        let graph = Graph::from_model(&parse(lines, batch).unwrap()).unwrap();
        graph.plan(&Options::default(), &counted(10_000)).unwrap().arena_bytes / batch
    };
    assert_eq!([bytes(1), bytes(2)], [2 * 576, 4 * 576]);
}

#[test]
fn what_cannot_be_known_names_its_node() {
    for (lines, cause) in [
        ("y NonZero x", "node \"y\" (NonZero): its shape depends on the contents"),
        (
            "i ArgMax x\ny Reshape x,i",
            "node \"y\" (Reshape): its shape depends on the contents of \"i\"",
        ),
        ("y Mystery x", "node \"y\" (Mystery): no rule gives the shapes"),
        ("y Reshape x,[7;-1]", "cannot become"),
        ("y Add x,z", "nothing before it gives \"z\""),
        ("y Expand x,[4611686018427387904;1;1;1;1]", "past the limit"),
    ] {
        let error = parse(lines, 1).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = Model::parse(&model("y Relu x"), &[("bacth".into(), 1)].into()).unwrap_err();
    assert!(error.to_string().contains("is it batch?"), "{error}");
}

#[test]
fn a_damaged_model_gives_an_error_or_a_valid_plan() {
    let bytes = std::fs::read(repository("examples/memory/fire.onnx")).unwrap();
    let mut planned = 0;
    for (at, byte) in (0..bytes.len()).flat_map(|at| [(at, 0), (at, 0x7f)]) {
        let mut damaged = bytes.clone();
        damaged[at] = byte;
        let model = Model::parse(&damaged, &[("batch".into(), 1)].into());
        if let (Ok(graph), 0) = (model.and_then(|model| Graph::from_model(&model)), at % 8) {
            let plan = graph.plan(&Options::default(), &counted(100)).unwrap();
            assert!(graph.check_plan(&plan.to_json(), &Options::default()).unwrap().valid);
            planned += 1;
        }
    }
    assert!(planned > 0);
}

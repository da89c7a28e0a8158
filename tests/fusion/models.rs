//! Whole models, from a config or an ONNX file.

use plansmith::mapping::{Fused, Inputs, Objective, SearchOptions, Study};
use plansmith::{Result, Status};
use serde_json::{Value, json};

use crate::case::{options, patient};
use crate::common::{onnx, repository, shared};

const LAYERS: u64 = 3;
const HIDDEN: u64 = 64;
const KEYS: u64 = 32;
const MLP: u64 = 128;
const VOCABULARY: u64 = 256;
const LAYER_WEIGHTS: u64 = HIDDEN * (2 * HIDDEN + 2 * KEYS + 3 * MLP);

struct Model {
    inputs: Inputs,
    _folder: tempfile::TempDir,
}

impl Model {
    fn new(name: &str, bytes: impl AsRef<[u8]>, keys: Value) -> Self {
        let (folder, mut inputs) = (tempfile::tempdir().unwrap(), Inputs::new());
        std::fs::write(folder.path().join(name), bytes).unwrap();
        inputs.file(repository("examples/fusion/buffer.yaml")).file(folder.path().join(name));
        inputs.text("keys", &json!({"workload": keys}).to_string());
        Self { inputs, _folder: folder }
    }

    fn llama(keys: Value) -> Self {
        let config = json!({
            "model_type": "llama",
            "num_hidden_layers": LAYERS,
            "hidden_size": HIDDEN,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "intermediate_size": MLP,
            "vocab_size": VOCABULARY,
        });
        Self::new("config.json", config.to_string(), keys)
    }

    fn onnx(lines: &str) -> Self {
        Self::new("model.onnx", onnx::model(lines), json!({"batch": 2}))
    }

    fn fuse(&self) -> Result<Fused> {
        self.inputs.fuse(&options(Objective::LastLevelAccesses), &patient())
    }
}

fn counted<'a>(fused: &'a Fused, operator: &str) -> (u64, &'a str) {
    let found = fused.operators.iter().find(|it| it.operator == operator).unwrap();
    (found.count, found.counted_as)
}

#[test]
fn a_prompt_moves_each_weight_once_and_writes_the_cache() {
    let tokens = 16;
    let fused = Model::llama(json!({"tokens": tokens})).fuse().unwrap();
    let block = LAYER_WEIGHTS + 2 * tokens * (HIDDEN + KEYS);
    let head = HIDDEN + HIDDEN * VOCABULARY + VOCABULARY;
    assert_eq!(fused.summary.status, Status::Optimal);
    assert_eq!(fused.off_chip_words, Some(LAYERS * block + head));
    let products = tokens * LAYER_WEIGHTS + 2 * tokens * tokens * HIDDEN;
    let others = tokens * (4 * HIDDEN + MLP + 4 * tokens);
    assert_eq!(fused.computes, LAYERS * (products + others) + HIDDEN + HIDDEN * VOCABULARY);
    assert_eq!(counted(&fused, "softmax"), (LAYERS, "one operation for each value"));
}

#[test]
fn decoding_reads_the_cache_of_each_sequence() {
    let words = |tokens: u64| {
        let keys = json!({"tokens": tokens, "batch": 4, "phase": "decode"});
        Model::llama(keys).fuse().unwrap().off_chip_words.unwrap()
    };
    assert_eq!(words(48) - words(16), LAYERS * 4 * 32 * 2 * KEYS);
}

#[test]
fn experts_and_latent_and_linear_attention_are_mapped() {
    for name in ["qwen3-30b-a3b", "deepseek-v3", "qwen3-next-80b-a3b"] {
        let mut inputs = Inputs::new();
        let keys = json!({"workload": {"model": name, "tokens": 8, "phase": "decode"}});
        inputs.file(repository("examples/fusion/buffer.yaml")).text("keys", &keys.to_string());
        let fused = inputs.fuse(&options(Objective::Energy), &patient()).unwrap();
        let model = plansmith::llm::Model::load(name).unwrap();
        // One token reads each active weight once, but for the embedding.
        let share =
            fused.off_chip_words.unwrap() as f64 / model.sizes(8).unwrap().active_parameters as f64;
        assert!((0.88..1.05).contains(&share), "{name}: {share}");
    }
}

#[test]
fn each_reference_model_does_the_work_that_its_config_counts() {
    let Some(folder) = shared("reference/llm-modern/models") else { return };
    let (tokens, mut mapped) = (4096, 0);
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(model) = plansmith::llm::Model::load(&path) else { continue };
        let keys = json!({"workload": {"model": path, "tokens": tokens, "phase": "decode"}});
        let mut inputs = Inputs::new();
        inputs.file(repository("examples/fusion/buffer.yaml")).text("keys", &keys.to_string());
        let fused = match inputs.fuse(&options(Objective::Energy), &patient().with_evaluations(1)) {
            Err(error) if error.to_string().contains("compressed attention") => continue,
            fused => fused.unwrap(),
        };
        // The last token of a sequence attends to twice the mean, and absorbed latents to wider keys.
        let share = 2.0 * fused.computes as f64 / model.sizes(2 * tokens).unwrap().flops_per_token;
        assert!((0.95..2.0).contains(&share), "{}: {share}", path.display());
        mapped += 1;
    }
    assert!(mapped >= 60, "{mapped}");
}

#[test]
fn a_model_says_what_it_lacks() {
    for (keys, cause) in [
        (json!({"batch": 2}), "how many `tokens`"),
        (json!({"tokens": 0}), "at least 1"),
        (json!({"token": 8}), "tokens"),
        (json!({"tokens": 8, "phase": "train"}), "prefill or decode"),
        (json!({"tokens": 8, "dimensions": {"n": 1}}), "does not apply"),
    ] {
        let error = Model::llama(keys).fuse().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_network_maps_equal_layers_once() {
    let model = Model::llama(json!({"tokens": 16}));
    let study = Study::new(&model.inputs, &[], &[]).unwrap();
    let survey = study.search(&SearchOptions::default(), &patient().with_evaluations(500)).unwrap();
    assert_eq!(survey.designs[0].layers.len() as u64, 9 * LAYERS + 1);
    // Alike are K and V, Q and the output, the gate and the up projection, and both of attention.
    assert_eq!(survey.searches, 6);
    assert!(survey.notes.iter().any(|note| note.contains("3 × softmax")), "{:?}", survey.notes);
}

#[test]
fn a_residual_block_stays_on_chip() {
    let lines = "w ConstantOfShape [4;4;3;3]
        v ConstantOfShape [4;2;1;1]
        a Conv x,w pads=1;1;1;1
        b Relu a
        c Conv b,v group=2
        d Add c,x
        y GlobalAveragePool d";
    let fused = Model::onnx(lines).fuse().unwrap();
    let values = 2 * 4 * 6 * 6;
    assert_eq!(fused.computes, values * (4 * 9 + 2 + 1 + 1));
    assert_eq!(fused.off_chip_words, Some(values + 4 * 4 * 9 + 4 * 2 + 2 * 4));
    assert_eq!(fused.on_chip, ["a", "c", "d"]);
    assert_eq!(counted(&fused, "Relu").0, 1);
}

#[test]
fn a_concatenation_goes_through_dram_and_a_transpose_is_free() {
    let lines = "t Transpose x perm=0;1;3;2
        s MatMul x,t
        p Softmax s
        c Concat p,x axis=1
        y ReduceSum c";
    let fused = Model::onnx(lines).fuse().unwrap();
    let words =
        |name: &str| fused.tensors.iter().find(|it| it.name == name).unwrap().off_chip_words;
    assert_eq!(["s", "p", "c"].map(words), [0, 288, 576]);
    assert!(counted(&fused, "Concat").1.contains("off chip"));
    assert!(counted(&fused, "Transpose").1.contains("no cost"));
}

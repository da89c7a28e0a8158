//! Kernel graphs: each rule alone, then random graphs against reachability and brute force.

use plansmith::Status;
use plansmith::memory::{Graph, Kernel, Options, Plan, Role, Tensor};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use crate::common::{repository, seeded};
use crate::{counted, literal};

/// `first` and `second` hold 128 bytes; `third`, 128, is written by a kernel that reads `second`.
fn chain() -> Value {
    json!({
        "tensors": [{"name": "first", "bytes": 128}, {"name": "second", "bytes": 128}, {"name": "third", "bytes": 128}],
        "kernels": [
            {"name": "a", "outputs": ["first"]},
            {"name": "b", "inputs": ["first"], "outputs": ["second"]},
            {"name": "c", "inputs": ["second"], "outputs": ["third"]},
        ],
    })
}

fn edited(edit: impl FnOnce(&mut Value)) -> plansmith::Result<Graph> {
    let mut file = chain();
    edit(&mut file);
    Graph::parse(&file.to_string())
}

fn planned(edit: impl FnOnce(&mut Value)) -> Plan {
    let graph = edited(edit).unwrap();
    let plan = graph.plan(&Options::default(), &counted(1_000_000)).unwrap();
    let verdict = graph.check(&plan.offsets(), &Options::default()).unwrap();
    assert_eq!(
        (plan.status, verdict.violation, verdict.arena_bytes),
        (Status::Optimal, None, plan.arena_bytes)
    );
    plan
}

#[test]
fn each_rule_costs_what_it_should() {
    let bytes = |edit: fn(&mut Value)| planned(edit).arena_bytes;
    assert_eq!(bytes(|_| ()), 256);
    assert_eq!(bytes(|file| file["kernels"][2]["inputs"] = json!(["second", "first"])), 384);
    assert_eq!(bytes(|file| file["kernels"][2]["shape_inputs"] = json!(["first"])), 256);
    assert_eq!(bytes(|file| file["kernels"][1]["workspaces"] = json!([1, 64])), 384);
    assert_eq!(bytes(|file| file["kernels"][0]["workspaces"] = json!([128])), 256);
    assert_eq!(bytes(|file| file["tensors"][0]["role"] = json!("output")), 384);
    assert_eq!(bytes(|file| file["tensors"][2]["role"] = json!("lifelong")), 384);
    assert_eq!(bytes(|file| file["tensors"][1]["bytes"] = json!(0)), 128);
    assert_eq!(bytes(|file| file["alignment"] = json!(512)), 1024);
    assert_eq!(bytes(|file| file["contiguous"] = json!([["first", "third"]])), 384);
}

#[test]
fn in_place_results_and_views_share_their_base() {
    let plan = planned(|file| {
        file["tensors"][1]["base"] = json!("first");
        file["tensors"][2] =
            json!({"name": "third", "bytes": 8, "base": "second", "base_offset": 24});
    });
    assert_eq!((plan.arena_bytes, plan.offsets()), (128, vec![0, 0, 24]));
}

#[test]
fn another_stream_keeps_a_tensor_until_an_event_orders_it() {
    let with_reader = |file: &mut Value| {
        let reader = json!({"name": "reader", "inputs": ["first"], "stream": 1});
        file["kernels"].as_array_mut().unwrap().insert(1, reader);
    };
    assert_eq!(planned(with_reader).arena_bytes, 384);
    let waited_for = planned(|file| {
        with_reader(file);
        file["kernels"][3]["after"] = json!(["reader"]);
    });
    assert_eq!(waited_for.arena_bytes, 256);
}

#[test]
fn each_device_has_its_arena() {
    let plan = planned(|file| file["kernels"][1]["device"] = json!("gpu"));
    let arenas: Vec<_> = plan.arenas.iter().map(|arena| (&*arena.device, arena.bytes)).collect();
    assert_eq!(arenas, [("cpu", 128), ("gpu", 128)]);
}

#[test]
fn mistakes_are_named() {
    let refused = |edit: fn(&mut Value), expected: &str| {
        let message = edited(edit).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    };
    refused(
        |file| file["contiguous"] = json!([["first", "second"], ["third", "second"]]),
        "\"second\" is in two contiguous groups",
    );
    refused(
        |file| file["contiguous"] = json!([["first", "first"]]),
        "\"first\" is in the group twice",
    );
    refused(
        |file| file["tensors"][1]["name"] = json!("first"),
        "tensor \"first\": an earlier tensor has the same name",
    );
    refused(|file| file["tensors"][1]["bytes"] = json!(u64::MAX), "tensor \"second\"");
    refused(
        |file| file["kernels"][0]["inputs"] = json!(["third"]),
        "kernel \"a\": it reads \"third\" before",
    );
    refused(
        |file| file["kernels"][0]["inputs"] = json!(["x"]),
        "kernel \"a\": there is no tensor \"x\"",
    );
    refused(
        |file| file["kernels"][0]["outputs"] = json!([]),
        "tensor \"first\": no kernel writes it",
    );
    refused(
        |file| file["kernels"][1]["outputs"] = json!(["first"]),
        "kernel \"a\" writes \"first\" too",
    );
    refused(|file| file["kernels"][1]["after"] = json!(["c"]), "no kernel \"c\"");
    refused(|file| file["kernels"][1]["strem"] = json!(1), "kernels[1]");
    refused(|file| file["version"] = json!(3), "version 3");
}

#[test]
fn a_graph_survives_its_file() {
    let graph = Graph::load(repository("examples/memory/graph.json")).unwrap();
    let again = Graph::parse(&graph.to_json()).unwrap();
    assert_eq!(
        (again.tensors(), again.kernels(), again.contiguous()),
        (graph.tensors(), graph.kernels(), graph.contiguous())
    );
}

/// The last of the in-place results that follow from a tensor.
fn latest(graph: &Graph, tensor: usize) -> usize {
    let next = graph.tensors().iter().position(|other| other.base == Some(tensor));
    next.map_or(tensor, |next| latest(graph, next))
}

/// Kernel `k` writes tensor `k`.
fn random_graph(rng: &mut Pcg64Mcg, count: usize) -> Graph {
    let mut graph = Graph::new("gpu", 1).unwrap();
    let streams = rng.random_range(1..4);
    for index in 0..count {
        let mut earlier = |most: usize| -> Vec<usize> {
            let picks = if index == 0 { 0 } else { rng.random_range(0..=most) };
            (0..picks).map(|_| rng.random_range(index.saturating_sub(6)..index)).collect()
        };
        let inputs: Vec<usize> =
            earlier(2).into_iter().map(|input| latest(&graph, input)).collect();
        let kernel = Kernel::new(format!("k{index}"), &inputs, &[index]);
        let mut kernel = kernel.with_after(&earlier(1)).with_shape_inputs(&earlier(1));
        let mut tensor = Tensor::new(format!("t{index}"), rng.random_range(1..4));
        match (rng.random_range(0..12), kernel.inputs.first()) {
            (0, _) => tensor.role = Role::Output,
            (1, _) => tensor.role = Role::Lifelong,
            (2 | 3, Some(&base)) if graph.tensors()[base].role != Role::Output => {
                (tensor.base, tensor.bytes) = (Some(base), graph.tensors()[base].bytes);
                let reads = |other: &usize| graph.kernels()[*other].inputs.contains(&base);
                kernel.after.extend((0..index).filter(reads));
            }
            _ => {}
        }
        graph.add_tensor(tensor).unwrap();
        graph.add_kernel(kernel.with_stream(rng.random_range(0..streams))).unwrap();
    }
    let roots: Vec<usize> =
        (0..count).filter(|&tensor| graph.tensors()[tensor].base.is_none()).collect();
    for pair in roots.chunks(3).filter(|_| rng.random_ratio(1, 4)) {
        graph.add_contiguous(pair).unwrap();
    }
    graph
}

/// The rules, pair by pair, over a full table of which kernel precedes which.
struct Rules<'a> {
    graph: &'a Graph,
    precedes: Vec<Vec<bool>>,
}

impl<'a> Rules<'a> {
    fn new(graph: &'a Graph) -> Self {
        let kernels = graph.kernels();
        let mut precedes = vec![vec![false; kernels.len()]; kernels.len()];
        for (late, kernel) in kernels.iter().enumerate() {
            let direct = |early: &usize| {
                kernel.inputs.contains(early)
                    || kernel.after.contains(early)
                    || kernels[*early].stream == kernel.stream
            };
            for early in (0..late).filter(direct) {
                precedes[early][late] = true;
                precedes.iter_mut().for_each(|row| row[late] |= row[early]);
            }
        }
        Self { graph, precedes }
    }

    fn root(&self, tensor: usize) -> usize {
        self.graph.tensors()[tensor].base.map_or(tensor, |base| self.root(base))
    }

    fn is_over_before(&self, old: usize, new: usize) -> bool {
        let tensors = self.graph.tensors();
        let uses = |kernel: &Kernel| {
            kernel.inputs.iter().chain(&kernel.outputs).any(|&tensor| self.root(tensor) == old)
        };
        let mut kernels = self.graph.kernels().iter().enumerate();
        tensors[old].role == Role::Intermediate
            && tensors[new].role != Role::Lifelong
            && kernels.all(|(index, kernel)| !uses(kernel) || self.precedes[index][new])
    }

    fn may_lie(&self, earlier: &[u64], offset: u64) -> bool {
        let (tensors, new) = (self.graph.tensors(), earlier.len());
        if let Some(base) = tensors[new].base {
            return offset == earlier[base];
        }
        let mut neighbours = self.graph.contiguous().iter().flat_map(|group| group.windows(2));
        let apart = |old: usize| {
            earlier[old] + tensors[old].bytes <= offset
                || offset + tensors[new].bytes <= earlier[old]
        };
        neighbours.all(|pair| pair[1] != new || offset == earlier[pair[0]] + tensors[pair[0]].bytes)
            && (0..new).all(|old| {
                tensors[old].base.is_some() || apart(old) || self.is_over_before(old, new)
            })
    }

    fn hold(&self, offsets: &[u64]) -> bool {
        (0..offsets.len()).all(|tensor| self.may_lie(&offsets[..tensor], offsets[tensor]))
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn small_graphs_match_brute_force(seed: u64) {
        let graph = random_graph(&mut Pcg64Mcg::seed_from_u64(seed), 7);
        let (rules, plan) = (Rules::new(&graph), graph.plan(&Options::default(), &counted(50_000_000)).unwrap());
        prop_assert!(plan.status == Status::Optimal && rules.hold(&plan.offsets()));
        let sizes: Vec<u64> = graph.tensors().iter().map(|tensor| tensor.bytes).collect();
        let may_lie = |earlier: &[u64], offset| rules.may_lie(earlier, offset);
        prop_assert!(!literal::can_fit(&sizes, plan.arena_bytes - 1, &mut Vec::new(), &may_lie));
    }

    #[test]
    fn the_peak_across_streams_is_the_heaviest_set_that_may_meet(seed: u64) {
        let graph = random_graph(&mut Pcg64Mcg::seed_from_u64(seed), 10);
        let (rules, tensors) = (Rules::new(&graph), graph.tensors());
        let members = |set: u32| (0..10).filter(move |&at| set >> at & 1 == 1 && tensors[at].base.is_none());
        let may_meet = |&set: &u32| members(set).all(|new| members(set).all(|old| old >= new || !rules.is_over_before(old, new)));
        let heaviest = (0..1 << 10).filter(may_meet).map(|set| members(set).map(|at| tensors[at].bytes).sum()).max();
        let plan = graph.plan(&Options::default(), &counted(1)).unwrap();
        prop_assert_eq!(Some(plan.arenas[0].peak_bytes), heaviest);
    }

    #[test]
    fn larger_plans_are_valid_and_the_checker_sees_damage(seed: u64) {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let graph = random_graph(rng, 40);
        let (rules, plan) = (Rules::new(&graph), graph.plan(&Options::default(), &counted(20_000)).unwrap());
        let mut offsets = plan.offsets();
        prop_assert!(rules.hold(&offsets));
        for _ in 0..3 {
            prop_assert_eq!(graph.check(&offsets, &Options::default()).unwrap().valid, rules.hold(&offsets));
            offsets[rng.random_range(0..40)] = rng.random_range(0..2 * plan.arena_bytes);
        }
    }
}

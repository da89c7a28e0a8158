//! Sharing and reordering, against kernels that really run in the arena's bytes.

use std::hash::{DefaultHasher, Hash, Hasher};

use plansmith::Status;
use plansmith::memory::{Graph, Kernel, Options, Plan, Role, Share, Sharing, Tensor};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::common::seeded;
use crate::counted;

/// Tensor 0 is an input in the arena, and kernel `k` writes tensor `k + 1`.
fn random_graph(rng: &mut Pcg64Mcg, count: usize, streams: u32, may_share: bool) -> Graph {
    let mut graph = Graph::new("cpu", 1).unwrap();
    graph.set_inputs_in_arena(true);
    graph.add_tensor(Tensor::new("t0", 2).with_role(Role::Input)).unwrap();
    for own in 1..=count {
        let inputs = [(); 2].map(|()| rng.random_range(own.saturating_sub(4)..own));
        let [a, b] = inputs.map(|input| graph.tensors()[input].bytes);
        let way = |kind, input: usize, offset| Sharing::new(kind, own, inputs[input], offset);
        let (bytes, reads, ways) = match rng.random_range(0..6) {
            0 => (a, 1, vec![way(Share::InPlace, 0, 0)]),
            1 => (a.min(b), 2, vec![way(Share::InPlace, 0, 0), way(Share::InPlace, 1, 0)]),
            2 => {
                let bytes = rng.random_range(1..=a);
                (bytes, 1, vec![way(Share::View, 0, rng.random_range(0..=a - bytes))])
            }
            3 if a + b < 2 + count as u64 => {
                (a + b, 2, vec![way(Share::Part, 0, 0), way(Share::Part, 1, a)])
            }
            _ => (rng.random_range(1..4), rng.random_range(1..3), vec![]),
        };
        let role =
            if own == count || rng.random_ratio(1, 8) { Role::Output } else { Role::Intermediate };
        graph.add_tensor(Tensor::new(format!("t{own}"), bytes).with_role(role)).unwrap();
        let kernel = Kernel::new(format!("k{own}"), &inputs[..reads], &[own])
            .with_stream(rng.random_range(0..streams));
        graph
            .add_kernel(ways.into_iter().filter(|_| may_share).fold(kernel, Kernel::with_sharing))
            .unwrap();
    }
    graph
}

/// The outputs after a run. A kernel spoils the bytes that it is free to write before it reads.
fn run(graph: &Graph, order: &[usize], offsets: &[u64]) -> Vec<Vec<u64>> {
    let tensors = graph.tensors();
    let bytes = |tensor: usize| {
        offsets[tensor] as usize..(offsets[tensor] + tensors[tensor].bytes) as usize
    };
    let mut arena = vec![0; (0..tensors.len()).map(|tensor| bytes(tensor).end).max().unwrap()];
    arena[bytes(0)].copy_from_slice(&[1, 2]);
    for &index in order {
        let (kernel, own) = (&graph.kernels()[index], index + 1);
        let lies_on = |way: &Sharing| match way.kind {
            Share::Part => offsets[way.input] == offsets[own] + way.offset,
            _ => offsets[own] == offsets[way.input] + way.offset,
        };
        let offered = |input: usize, byte: usize| {
            kernel.may_share.iter().any(|way| {
                lies_on(way)
                    && bytes(way.input).contains(&byte)
                    && (way.kind != Share::InPlace || way.input == input)
            })
        };
        let read = |&input: &usize| -> Vec<u64> {
            let byte = |at: usize| {
                if bytes(own).contains(&at) && !offered(input, at) { 0 } else { arena[at] }
            };
            bytes(input).map(byte).collect()
        };
        let inputs: Vec<Vec<u64>> = kernel.inputs.iter().map(read).collect();
        let mixed = |at: usize| {
            let mut hasher = DefaultHasher::new();
            (index, at, &inputs).hash(&mut hasher);
            hasher.finish()
        };
        let output = match kernel.may_share.first() {
            Some(way) if way.kind == Share::View => {
                inputs[0][way.offset as usize..][..bytes(own).len()].to_vec()
            }
            Some(way) if way.kind == Share::Part => inputs.concat(),
            _ => (0..bytes(own).len()).map(mixed).collect(),
        };
        arena[bytes(own)].copy_from_slice(&output);
    }
    let outputs = (0..tensors.len()).filter(|&tensor| tensors[tensor].role == Role::Output);
    outputs.map(|tensor| arena[bytes(tensor)].to_vec()).collect()
}

fn listed(graph: &Graph) -> Vec<usize> {
    (0..graph.kernels().len()).collect()
}

fn expected(graph: &Graph) -> Vec<Vec<u64>> {
    run(
        graph,
        &listed(graph),
        &(0..graph.tensors().len() as u64).map(|at| 100 * at).collect::<Vec<_>>(),
    )
}

fn order_of(graph: &Graph, plan: &Plan) -> Vec<usize> {
    let indices =
        |names: &Vec<String>| names.iter().map(|name| graph.kernel(name).unwrap()).collect();
    plan.order.as_ref().map_or(listed(graph), indices)
}

/// Every order in which each kernel comes after the writers of its inputs.
fn orders(graph: &Graph, start: Vec<usize>) -> Vec<Vec<usize>> {
    let is_ready = |&next: &usize| {
        !start.contains(&next)
            && graph.kernels()[next]
                .inputs
                .iter()
                .all(|&input| input == 0 || start.contains(&(input - 1)))
    };
    let longer: Vec<_> = listed(graph)
        .into_iter()
        .filter(is_ready)
        .flat_map(|next| orders(graph, [&start[..], &[next]].concat()))
        .collect();
    if longer.is_empty() { vec![start] } else { longer }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn plans_compute_the_right_values_and_the_checker_passes_no_other(seed: u64, streams in 1u32..3, reorder: bool) {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut graph = random_graph(rng, 14, streams, true);
        graph.set_reorder(reorder && streams == 1);
        let graph = Graph::parse(&graph.to_json()).unwrap();
        let plan = graph.plan(&Options::default(), &counted(5000)).unwrap();
        let (verdict, mut offsets) = (graph.check_plan(&plan.to_json(), &Options::default()).unwrap(), plan.offsets());
        prop_assert_eq!((verdict.violation, verdict.arena_bytes), (None, plan.arena_bytes));
        prop_assert!(plan.lower_bound_bytes <= plan.arena_bytes);
        prop_assert_eq!(run(&graph, &order_of(&graph, &plan), &offsets), expected(&graph));
        for _ in 0..20 {
            let (at, before) = (rng.random_range(0..offsets.len()), offsets.clone());
            offsets[at] = rng.random_range(0..plan.arena_bytes);
            match graph.check(&offsets, &Options::default()).unwrap().valid {
                true => prop_assert_eq!(run(&graph, &listed(&graph), &offsets), expected(&graph)),
                false => offsets = before,
            }
        }
    }

    #[test]
    fn the_order_has_the_lowest_peak_of_all(seed: u64) {
        let mut graph = random_graph(&mut Pcg64Mcg::seed_from_u64(seed), 7, 1, false);
        graph.set_reorder(true);
        let peak = |order: &Vec<usize>| {
            let step = |kernel: usize| order.iter().position(|&other| other == kernel).unwrap();
            let is_live = |tensor: usize, now: usize| {
                let (born, own) = (tensor.checked_sub(1).map_or(0, step), &graph.tensors()[tensor]);
                let is_read = order[now..].iter().any(|&later| graph.kernels()[later].inputs.contains(&tensor));
                born == now || (born < now && (is_read || own.role == Role::Output))
            };
            let live = |now| (0..8).filter(|&tensor| is_live(tensor, now)).map(|tensor| graph.tensors()[tensor].bytes).sum::<u64>();
            (0..7).map(live).max().unwrap()
        };
        let plan = graph.plan(&Options::default(), &counted(100_000)).unwrap();
        prop_assert_eq!(Some(plan.lower_bound_bytes), orders(&graph, Vec::new()).iter().map(peak).min());
        prop_assert_eq!(peak(&order_of(&graph, &plan)), plan.lower_bound_bytes);
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn no_valid_plan_is_under_the_bound(seed: u64, streams in 1u32..3) {
        let graph = random_graph(&mut Pcg64Mcg::seed_from_u64(seed), 4, streams, true);
        let room = graph.plan(&Options::default(), &counted(5000)).unwrap().lower_bound_bytes - 1;
        let sizes: Vec<u64> = graph.tensors().iter().map(|tensor| tensor.bytes).collect();
        let is_valid = |earlier: &[u64], offset| {
            earlier.len() < 4 || graph.check(&[earlier, &[offset]].concat(), &Options::default()).unwrap().valid
        };
        prop_assert!(!crate::literal::can_fit(&sizes, room, &mut Vec::new(), &is_valid));
    }
}

#[test]
fn each_cause_is_credited_and_a_file_keeps_its_order() {
    let text = r#"{"alignment": 1,
        "tensors": [{"name": "a", "bytes": 8}, {"name": "b", "bytes": 8}, {"name": "ab", "bytes": 16},
            {"name": "y", "bytes": 16, "role": "output"}],
        "kernels": [{"name": "a", "outputs": ["a"]}, {"name": "b", "outputs": ["b"]},
            {"name": "cat", "inputs": ["a", "b"], "outputs": ["ab"], "may_share":
                [{"output": "ab", "input": "a", "as": "part"}, {"output": "ab", "input": "b", "as": "part", "offset": 8}]},
            {"name": "relu", "inputs": ["ab"], "outputs": ["y"], "may_share": [{"output": "y", "input": "ab", "as": "in_place"}]}]}"#;
    let graph = Graph::parse(text).unwrap();
    let plan = graph.plan(&Options::default(), &counted(1000)).unwrap();
    assert_eq!(
        (plan.status, plan.offsets(), &plan.order),
        (Status::Optimal, vec![0, 8, 0, 0], &None)
    );
    let savings: Vec<_> =
        plan.savings.iter().map(|saving| (saving.cause, saving.peak_bytes)).collect();
    assert_eq!(
        savings,
        [("unshared", 48), ("reuse", 32), ("views", 32), ("in_place", 32), ("concatenation", 16)]
    );

    let swapped = plan.to_json().replacen('{', r#"{"order": ["b", "a", "cat", "relu"],"#, 1);
    let verdict = graph.check_plan(&swapped, &Options::default()).unwrap();
    assert!(verdict.violation.unwrap().contains("does not let its order change"));
    for (wrong, cause) in
        [("\"offset\": 9", "does not fit"), ("\"offset\": 7", "parts that lie apart")]
    {
        assert!(
            Graph::parse(&text.replace("\"offset\": 8", wrong))
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
    }
}

//! ONNX models: the planner's choices beside two plain ways, and the gap on several streams.

use std::path::Path;
use std::time::Instant;

use plansmith::Control;
use plansmith::memory::{Buffer, Graph, Options, Plan, Problem, Role, Share};

use crate::THREADS;
use crate::common::verdict;

const STREAMS: u32 = 3;

/// Measures every model in the folder.
pub fn measure(folder: &Path) {
    println!(
        "Models (targets: no larger than in place by last use; 20% under greedy; 1 s; 3% on streams)"
    );
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "onnx"));
    paths.sort();
    let mut product = 1.0;
    for path in &paths {
        let started = Instant::now();
        let graph = Graph::load(path).unwrap();
        let plan = planned(&graph);
        let seconds = started.elapsed().as_secs_f64();
        let mut in_place = Problem::new();
        for buffer in buffers(&graph, true) {
            in_place.add_buffer(buffer).unwrap();
        }
        let in_place =
            in_place.plan(&Options::default(), &Control::default()).unwrap().lower_bound_bytes;
        let greedy = largest_first(buffers(&graph, false));
        let gap = planned(&on_streams(&graph)).summary().gap.unwrap();
        product *= plan.arena_bytes as f64 / greedy as f64;
        println!(
            "  {:20} {:>9} {} in {seconds:.2} s; last use {in_place:>9}; greedy {greedy:>9}; streams {:.1}%: {}",
            path.file_stem().unwrap().display(),
            plan.arena_bytes,
            plan.status,
            100.0 * gap,
            verdict(plan.arena_bytes <= in_place && seconds < 1.0 && gap <= 0.03)
        );
    }
    let saved = 1.0 - product.powf(1.0 / paths.len() as f64);
    println!(
        "  {:.1}% under greedy in the geometric mean: {}",
        100.0 * saved,
        verdict(saved >= 0.2)
    );
}

fn planned(graph: &Graph) -> Plan {
    let plan = graph.plan(&Options::default(), &Control::default().with_threads(THREADS)).unwrap();
    assert!(graph.check_plan(&plan.to_json(), &Options::default()).unwrap().valid);
    plan
}

/// In the listed order. With `in_place`, a result takes over the first input that it may and that
/// nothing reads later.
fn buffers(graph: &Graph, in_place: bool) -> Vec<Buffer> {
    let (tensors, kernels) = (graph.tensors(), graph.kernels());
    let end = |tensor: usize| match tensors[tensor].role {
        Role::Output => Some(kernels.len() as i64 + 1),
        _ => kernels
            .iter()
            .rposition(|kernel| kernel.inputs.contains(&tensor))
            .map(|at| at as i64 + 1),
    };
    let (mut buffers, mut homes) = (Vec::<Buffer>::new(), vec![None::<usize>; tensors.len()]);
    for (now, kernel) in (0..).zip(kernels) {
        for &output in &kernel.outputs {
            let ways = kernel.may_share.iter().filter(|way| {
                in_place && way.output == output && way.kind != Share::Part && way.offset == 0
            });
            let dying = ways
                .filter_map(|way| homes[way.input])
                .find(|&home| buffers[home].lifetime.end == now + 1);
            let home = dying.unwrap_or(buffers.len());
            if dying.is_none() {
                let bytes = tensors[output].bytes.next_multiple_of(graph.alignment());
                buffers.push(Buffer::new(&tensors[output].name, now..now, bytes));
            }
            (homes[output], buffers[home].lifetime.end) =
                (Some(home), end(output).unwrap_or(now + 1));
        }
    }
    buffers
}

fn largest_first(mut buffers: Vec<Buffer>) -> u64 {
    buffers.sort_by_key(|buffer| !buffer.size);
    let mut placed: Vec<(u64, &Buffer)> = Vec::new();
    for buffer in &buffers {
        let meets = |other: &Buffer| {
            other.lifetime.start < buffer.lifetime.end && buffer.lifetime.start < other.lifetime.end
        };
        let lowest =
            placed.iter().filter(|(_, other)| meets(other)).fold(0, |offset, (start, other)| {
                if offset + buffer.size <= *start { offset } else { offset.max(start + other.size) }
            });
        placed.insert(placed.partition_point(|(start, _)| *start < lowest), (lowest, buffer));
    }
    placed.iter().map(|(offset, buffer)| offset + buffer.size).max().unwrap_or(0)
}

/// Each further reader of a tensor starts a branch on the next stream. Nothing is shared.
fn on_streams(graph: &Graph) -> Graph {
    let mut spread = Graph::default();
    for tensor in graph.tensors() {
        spread.add_tensor(tensor.clone()).unwrap();
    }
    let mut next_stream = vec![0; graph.tensors().len()];
    for kernel in graph.kernels() {
        let mut kernel = kernel.clone().with_stream(next_stream[kernel.inputs[0]]);
        next_stream[kernel.inputs[0]] = (kernel.stream + 1) % STREAMS;
        kernel.outputs.iter().for_each(|&output| next_stream[output] = kernel.stream);
        kernel.may_share.clear();
        spread.add_kernel(kernel).unwrap();
    }
    spread
}

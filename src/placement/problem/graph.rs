//! The graph of call instances, cut into phases that run one after another.
//!
//! Where every earlier instance is an ancestor of every later one, all GPUs are idle and the
//! schedule starts afresh. So a makespan is the sum of those of the phases between such cuts, and
//! equal phases need only one replay: a synchronous job costs the same for any number of iterations.

use std::collections::HashMap;

use crate::Result;
use crate::base::error::{bail, check_limit, ensure};
use crate::placement::problem::Names;
use crate::placement::problem::spec::Spec;

const MAX_INSTANCES: u64 = 1 << 18;
const MAX_EDGES: u64 = 1 << 23;

#[derive(Debug)]
pub(crate) struct Graph {
    pub(crate) phases: Vec<Phase>,
    /// The phases as they run, each with the iteration of each of its instances.
    pub(crate) sequence: Vec<(usize, Vec<u32>)>,
    /// Bits enough for the index of any instance in its phase.
    pub(crate) index_bits: u32,
    /// For each call, those that first run at the same depth of the graph, itself among them.
    pub(crate) peers: Vec<Vec<usize>>,
}

/// Instances are numbered in the order that breaks ties: by iteration, then by call.
#[derive(Debug)]
pub(crate) struct Phase {
    pub(crate) calls: Vec<usize>,
    pub(crate) parent_counts: Vec<u32>,
    pub(crate) children: Vec<Vec<usize>>,
    /// Parents before children; the instances without a parent come first, ascending.
    pub(crate) order: Vec<usize>,
    pub(crate) roots: usize,
    repeats: u64,
}

impl Phase {
    fn new(calls: Vec<usize>, children: Vec<Vec<usize>>) -> Self {
        let parent_counts = parent_counts(&children);
        let roots = parent_counts.iter().filter(|&&count| count == 0).count();
        Self {
            calls,
            parent_counts,
            order: topological_order(&children),
            children,
            roots,
            repeats: 0,
        }
    }

    pub(crate) fn repeats(&self) -> u64 {
        self.repeats
    }
}

/// Instances as (iteration, call), ascending, and the parents of each, without repeats.
type Unrolled = (Vec<(u32, usize)>, Vec<Vec<usize>>);

impl Graph {
    pub(crate) fn new(spec: &Spec, names: &Names) -> Result<Self> {
        let (instances, mut parents) =
            if spec.instances.is_empty() { unroll(spec, names) } else { explicit(spec, names) }?;
        let mut children = vec![Vec::new(); instances.len()];
        for (child, parents) in parents.iter_mut().enumerate() {
            parents.sort_unstable();
            parents.dedup();
            parents.iter().for_each(|&parent| children[parent].push(child));
        }
        let order = topological_order(&children);
        if order.len() < instances.len() {
            let name = |&at: &usize| match instances[at] {
                (_, call) if spec.instances.is_empty() => spec.calls[call].name.clone(),
                (iteration, call) => format!("{}:{iteration}", spec.calls[call].name),
            };
            let names: Vec<String> = cycle(&parents, &order).iter().map(name).collect();
            bail!("the graph has a cycle: {}", names.join(" -> "));
        }

        let peers = peers(spec.calls.len(), &instances, &parents, &order);
        let mut graph = Self { phases: Vec::new(), sequence: Vec::new(), index_bits: 0, peers };
        let mut known = HashMap::new();
        for mut members in cut(&parents, &children, &order) {
            members.sort_unstable();
            let inside = |at: &usize| members.binary_search(at).ok();
            let calls: Vec<usize> = members.iter().map(|&at| instances[at].1).collect();
            let edges: Vec<Vec<usize>> = members
                .iter()
                .map(|&at| children[at].iter().filter_map(inside).collect())
                .collect();
            let phase = *known.entry((calls, edges)).or_insert_with_key(|(calls, edges)| {
                graph.phases.push(Phase::new(calls.clone(), edges.clone()));
                graph.phases.len() - 1
            });
            graph.phases[phase].repeats += 1;
            graph.sequence.push((phase, members.iter().map(|&at| instances[at].0).collect()));
            graph.index_bits = graph.index_bits.max(members.len().next_power_of_two().ilog2());
        }
        Ok(graph)
    }

    /// A time and an instance's index share one word in the queue of ready tasks.
    pub(crate) fn latest_time(&self) -> u64 {
        1 << (62 - self.index_bits.max(crate::placement::simulate::batch::TAG_BITS))
    }

    pub(crate) fn largest_phase(&self) -> usize {
        self.phases.iter().map(|phase| phase.calls.len()).max().unwrap_or(0)
    }

    /// The instances that one replay visits.
    pub(crate) fn replayed_instances(&self) -> usize {
        self.phases.iter().map(|phase| phase.calls.len()).sum()
    }
}

fn unroll(spec: &Spec, names: &Names) -> Result<Unrolled> {
    let (iterations, calls) = (spec.iterations.unwrap_or(1), spec.calls.len());
    ensure!(iterations > 0, "iterations: there must be 1 or more");
    check_limit(
        "instances (calls times iterations)",
        calls as u64 * u64::from(iterations),
        MAX_INSTANCES,
    )?;
    let mut edges = Vec::new();
    for call in &spec.calls {
        let resolved = call.edges().map(|(name, lag)| Ok((names.index(name)?, lag)));
        let resolved: Result<Vec<_>> = resolved.collect();
        edges.push(resolved.map_err(|error| error.at(format_args!("call {:?}", call.name)))?);
    }
    let per_iteration: u64 = edges.iter().map(|edges| edges.len() as u64).sum();
    check_limit("edges over all iterations", per_iteration * u64::from(iterations), MAX_EDGES)?;

    let instances: Vec<_> = (0..iterations)
        .flat_map(|iteration| (0..calls).map(move |call| (iteration, call)))
        .collect();
    let parents = instances.iter().map(|&(iteration, call)| {
        let reached = edges[call].iter().filter(|&&(_, lag)| lag <= iteration);
        reached.map(|&(parent, lag)| (iteration - lag) as usize * calls + parent).collect()
    });
    let parents = parents.collect();
    Ok((instances, parents))
}

fn explicit(spec: &Spec, names: &Names) -> Result<Unrolled> {
    ensure!(spec.iterations.is_none(), "give either iterations or instances, not both");
    if let Some(call) = spec.calls.iter().find(|call| call.edges().next().is_some()) {
        bail!("call {:?}: with instances, every edge goes in an instance's `after`", call.name);
    }
    check_limit("instances", spec.instances.len() as u64, MAX_INSTANCES)?;
    let edges = spec.instances.iter().map(|instance| instance.after.len() as u64);
    check_limit("edges", edges.sum(), MAX_EDGES)?;

    let mut listed = Vec::new();
    for (index, instance) in spec.instances.iter().enumerate() {
        let call =
            names.index(&instance.call).map_err(|e| e.at(format_args!("instances[{index}]")))?;
        listed.push(((instance.iteration, call), index));
    }
    listed.sort_unstable();
    if let Some([((iteration, call), _), (_, index)]) =
        listed.windows(2).find(|pair| pair[0].0 == pair[1].0)
    {
        bail!("instances[{index}]: {}:{iteration} is listed twice", spec.calls[*call].name);
    }
    let instances: Vec<_> = listed.iter().map(|&(instance, _)| instance).collect();
    let find = |(call, iteration): &(String, u32)| match instances
        .binary_search(&(*iteration, names.index(call)?))
    {
        Ok(found) => Ok(found),
        Err(_) => bail!("there is no instance {call}:{iteration}"),
    };
    let parents = listed.iter().map(|&(_, index)| {
        let found: Result<Vec<usize>> = spec.instances[index].after.iter().map(find).collect();
        found.map_err(|error| error.at(format_args!("instances[{index}].after")))
    });
    let parents = parents.collect::<Result<_>>()?;
    Ok((instances, parents))
}

fn peers(
    calls: usize,
    instances: &[(u32, usize)],
    parents: &[Vec<usize>],
    order: &[usize],
) -> Vec<Vec<usize>> {
    let mut depths = vec![0; instances.len()];
    let mut first_depths = vec![usize::MAX; calls];
    for &at in order {
        depths[at] = parents[at].iter().map(|&parent| depths[parent] + 1).max().unwrap_or(0);
        let first = &mut first_depths[instances[at].1];
        *first = depths[at].min(*first);
    }
    let at_depth =
        |&depth: &usize| (0..calls).filter(|&call| first_depths[call] == depth).collect();
    first_depths.iter().map(at_depth).collect()
}

fn parent_counts(children: &[Vec<usize>]) -> Vec<u32> {
    let mut counts = vec![0; children.len()];
    children.iter().flatten().for_each(|&child| counts[child] += 1);
    counts
}

/// Leaves out whatever lies on a cycle or after one.
fn topological_order(children: &[Vec<usize>]) -> Vec<usize> {
    let mut waiting = parent_counts(children);
    let mut order: Vec<usize> = (0..children.len()).filter(|&at| waiting[at] == 0).collect();
    let mut next = 0;
    while let Some(&at) = order.get(next) {
        next += 1;
        for &child in &children[at] {
            waiting[child] -= 1;
            if waiting[child] == 0 {
                order.push(child);
            }
        }
    }
    order
}

/// One cycle among the instances missing from `order`, with its first instance again at the end.
fn cycle(parents: &[Vec<usize>], order: &[usize]) -> Vec<usize> {
    let mut stuck = vec![true; parents.len()];
    order.iter().for_each(|&at| stuck[at] = false);
    let mut seen_at = vec![None; parents.len()];
    let mut walk = Vec::new();
    let mut next = stuck.iter().position(|&stuck| stuck);
    while let Some(at) = next {
        walk.push(at);
        if let Some(start) = seen_at[at].replace(walk.len() - 1) {
            return walk.drain(start..).rev().collect();
        }
        next = parents[at].iter().copied().find(|&parent| stuck[parent]);
    }
    walk
}

/// Splits `order` wherever each last instance of the part before has an edge to each first
/// instance of the part after.
fn cut(parents: &[Vec<usize>], children: &[Vec<usize>], order: &[usize]) -> Vec<Vec<usize>> {
    let mut waiting = parent_counts(children);
    let mut is_last = vec![false; order.len()];
    let mut lasts = 0;
    // The instances that are ready follow the current one in `order`.
    let mut ready_end = waiting.iter().filter(|&&count| count == 0).count();
    let mut parts = Vec::new();
    let mut start = 0;
    for (position, &at) in order.iter().enumerate() {
        for &parent in &parents[at] {
            lasts -= usize::from(std::mem::take(&mut is_last[parent]));
        }
        is_last[at] = true;
        lasts += 1;
        let ready_before = ready_end;
        for &child in &children[at] {
            waiting[child] -= 1;
            ready_end += usize::from(waiting[child] == 0);
        }
        // An instance that was ready already does not wait for this one.
        let follows_all = |&first: &usize| {
            parents[first].iter().filter(|&&parent| is_last[parent]).count() == lasts
        };
        if ready_before == position + 1 && order[ready_before..ready_end].iter().all(follows_all) {
            parts.push(order[start..=position].to_vec());
            start = position + 1;
        }
    }
    parts
}

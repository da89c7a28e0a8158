//! The slow twin of the search: every loop tree of a small case.

use std::collections::{BTreeMap, HashMap};

use crate::case::Case;
use crate::tree::{Node, Tree};
use crate::walker::{Counts, walk};

type Extents = BTreeMap<char, u64>;
/// The (einsum, tensor) pairs that the buffer holds.
type Held = Vec<(usize, char)>;
/// All that an einsum's own loops and tiles can depend on.
type Leaf = (usize, Extents, Vec<char>);

/// One tree, by what the tests ask of it.
pub struct Candidate {
    pub counts: Counts,
    /// Whether no einsums share a loop or a tile.
    pub is_unfused: bool,
    /// Whether a tile under each shared loop joins each branch there to the next.
    pub is_joined: bool,
}

/// A tree whose einsums have no loops or tiles of their own yet.
#[derive(Clone, Default)]
struct Skeleton {
    tree: Tree,
    leaves: Vec<Leaf>,
}

/// With a buffer of any size. Of one einsum's own nests, those that another beats in every count are
/// left out before they are combined.
pub fn candidates(case: &Case) -> Vec<Candidate> {
    let all: Vec<usize> = (0..case.einsums.len()).collect();
    let (mut found, mut known) = (Vec::new(), HashMap::<Leaf, Vec<Vec<Node>>>::new());
    for Skeleton { tree, leaves } in sequences(case, &all, &case.sizes, &Vec::new(), true) {
        let mut bare = tree.clone();
        leaves.iter().for_each(|leaf| set_nest(&mut bare, leaf.0, &finish(case, leaf.0, &leaf.1)));
        if walk(case, &bare).is_none() {
            continue;
        }
        let mut trees = vec![tree.clone()];
        for leaf in &leaves {
            let nests = known.entry(leaf.clone()).or_insert_with(|| best_nests(case, &bare, leaf));
            let with = |(tree, nest): (&Tree, &Vec<Node>)| {
                let mut tree = tree.clone();
                set_nest(&mut tree, leaf.0, nest);
                tree
            };
            trees = trees
                .iter()
                .flat_map(|it| nests.iter().map(move |nest| (it, nest)))
                .map(with)
                .collect();
        }
        let is_unfused = tree.nodes.is_empty() && tree.branches.len() == all.len();
        let is_joined = tree.branches.iter().all(is_joined);
        let counts = trees.iter().map(|tree| walk(case, tree).unwrap());
        found.extend(counts.map(|counts| Candidate { counts, is_unfused, is_joined }));
    }
    found
}

fn is_joined(tree: &Tree) -> bool {
    let joins = |next: &Tree| {
        tree.innermost().iter().any(|node| {
            matches!(node, Node::Store { einsums, .. } if (einsums[0] + 1..=einsums[einsums.len() - 1]).contains(&next.einsums[0]))
        })
    };
    tree.branches.iter().skip(1).all(joins) && tree.branches.iter().all(is_joined)
}

fn set_nest(tree: &mut Tree, einsum: usize, nest: &[Node]) {
    match tree.branches.iter_mut().find(|branch| branch.einsums.contains(&einsum)) {
        Some(branch) => set_nest(branch, einsum, nest),
        None => tree.nodes = nest.to_vec(),
    }
}

fn factors(size: u64) -> impl Iterator<Item = u64> {
    (2..=size).filter(move |factor| size.is_multiple_of(*factor))
}

fn divided(extents: &Extents, variable: char, count: u64) -> Extents {
    extents
        .iter()
        .map(|(&it, &size)| (it, if it == variable { size / count } else { size }))
        .collect()
}

/// Each way to store some tensors, where `choices` gives the einsums that each may be stored for.
fn stores(
    case: &Case,
    einsums: &[usize],
    held: &Held,
    choices: impl Fn(&[usize]) -> Vec<Vec<usize>>,
) -> Vec<(Vec<Node>, Held)> {
    let mut ways = vec![(Vec::new(), held.clone())];
    for tensor in 'A'..='Z' {
        let mut users = case.users(tensor);
        users.retain(|user| einsums.contains(user) && !held.contains(&(*user, tensor)));
        let without = ways.clone();
        for served in choices(&users).into_iter().filter(|served| !served.is_empty()) {
            for (mut nodes, mut held) in without.clone() {
                held.extend(served.iter().map(|&user| (user, tensor)));
                let einsums = served.clone();
                nodes.push(Node::Store { tensor, level: case.buffer(), einsums, slides: false });
                ways.push((nodes, held));
            }
        }
    }
    ways
}

/// The einsums in turn, cut into branches in each way, with tiles kept from one branch to later ones.
fn sequences(
    case: &Case,
    einsums: &[usize],
    extents: &Extents,
    held: &Held,
    is_root: bool,
) -> Vec<Skeleton> {
    let mut all = Vec::new();
    for cuts in usize::from(!is_root)..1 << (einsums.len() - 1) {
        let parts: Vec<&[usize]> =
            einsums.chunk_by(|a, _| cuts >> (a - einsums[0]) & 1 == 0).collect();
        let part_of = |user: &usize| parts.iter().position(|part| part.contains(user));
        let across = |users: &[usize]| {
            let starts = (0..users.len())
                .filter(|&at| at == 0 || part_of(&users[at - 1]) < part_of(&users[at]));
            let spans = |rest: &Vec<usize>| part_of(&rest[0]) < part_of(&rest[rest.len() - 1]);
            starts.map(|at| users[at..].to_vec()).filter(spans).collect()
        };
        for (nodes, held) in stores(case, einsums, held, across) {
            let tree = Tree { einsums: einsums.to_vec(), nodes, branches: Vec::new() };
            let mut made = vec![Skeleton { tree, leaves: Vec::new() }];
            for part in &parts {
                let (branches, heads) =
                    (blocks(case, part, extents, &held), std::mem::take(&mut made));
                for (mut whole, branch) in
                    heads.iter().flat_map(|it| branches.iter().map(|branch| (it.clone(), branch)))
                {
                    whole.tree.branches.push(branch.tree.clone());
                    whole.leaves.extend(branch.leaves.iter().cloned());
                    made.push(whole);
                }
            }
            all.extend(made);
        }
    }
    all
}

/// One einsum, or several under at least one more loop over a variable that they all have.
fn blocks(case: &Case, einsums: &[usize], extents: &Extents, held: &Held) -> Vec<Skeleton> {
    if let [einsum] = *einsums {
        let own = held.iter().filter(|pair| pair.0 == einsum).map(|pair| pair.1);
        let mut own: Vec<char> = own.collect();
        own.sort_unstable();
        let tree = Tree { einsums: vec![einsum], ..Tree::default() };
        return vec![Skeleton { tree, leaves: vec![(einsum, extents.clone(), own)] }];
    }
    let mut all = Vec::new();
    let is_shared =
        |variable: &char| einsums.iter().all(|&it| case.einsums[it].variables.contains(variable));
    for (nodes, held) in stores(case, einsums, held, |users| vec![users.to_vec()]) {
        for (&variable, &size) in extents.iter().filter(|it| is_shared(it.0)) {
            for count in factors(size).filter(|&count| factors(count).count() == 1) {
                let left = divided(extents, variable, count);
                let shared =
                    Node::Loop { variables: vec![variable; einsums.len()], count, spatial: None };
                let inner = [
                    blocks(case, einsums, &left, &held),
                    sequences(case, einsums, &left, &held, false),
                ];
                for mut skeleton in inner.into_iter().flatten() {
                    skeleton.tree.nodes.splice(..0, nodes.iter().chain([&shared]).cloned());
                    all.push(skeleton);
                }
            }
        }
    }
    all
}

/// The loops that are left, in any one order.
fn finish(case: &Case, einsum: usize, extents: &Extents) -> Vec<Node> {
    let left = case.einsums[einsum].variables.iter().filter(|it| extents[it] > 1);
    left.map(|&it| Node::Loop { variables: vec![it], count: extents[&it], spatial: None }).collect()
}

fn best_nests(case: &Case, bare: &Tree, (einsum, extents, held): &Leaf) -> Vec<Vec<Node>> {
    let (mut nests, mut tree) = (Vec::new(), bare.clone());
    Nests { case, einsum: *einsum, all: &mut nests }.grow(Vec::new(), extents, case.buffer(), held);
    let mut best: Vec<(Vec<f64>, Vec<Node>)> = Vec::new();
    for nest in nests {
        set_nest(&mut tree, *einsum, &nest);
        let counts = walk(case, &tree).unwrap();
        if counts
            .peaks
            .iter()
            .zip(&case.levels)
            .take(case.buffer())
            .any(|(&peak, it)| peak > it.words)
        {
            continue;
        }
        let words = |level: usize| counts.at(level).iter().sum::<u64>();
        let own = [own_words(case, *einsum, extents, &nest), counts.steps[*einsum]];
        let figures = own.into_iter().chain([case.buffer(), case.buffer() + 1].map(words));
        let figures: Vec<f64> = figures.map(|it| it as f64).chain([counts.energy]).collect();
        let beats = |first: &[f64], second: &[f64]| first.iter().zip(second).all(|(a, b)| a <= b);
        if !best.iter().any(|known| beats(&known.0, &figures)) {
            best.retain(|known| !beats(&figures, &known.0));
            best.push((figures, nest));
        }
    }
    best.into_iter().map(|known| known.1).collect()
}

/// The words of the buffer that an einsum's own nest takes.
fn own_words(case: &Case, einsum: usize, extents: &Extents, nest: &[Node]) -> u64 {
    let (mut extents, mut words) = (extents.clone(), 0);
    for node in nest {
        match node {
            Node::Loop { variables, count, .. } => {
                extents = divided(&extents, variables[0], *count)
            }
            Node::Store { tensor, level, .. } if *level == case.buffer() => {
                let reach = |&(variable, step): &(char, u64)| step * (extents[&variable] - 1);
                let ranks = case.einsums[einsum].access(*tensor).unwrap().ranks.iter();
                words +=
                    ranks.map(|terms| terms.iter().map(reach).sum::<u64>() + 1).product::<u64>();
            }
            Node::Store { .. } => {}
        }
    }
    words
}

/// Every nest of one einsum.
struct Nests<'a> {
    case: &'a Case,
    einsum: usize,
    all: &'a mut Vec<Vec<Node>>,
}

impl Nests<'_> {
    /// Adds a tile or a loop at a level that holds `stored`, or leaves that level.
    fn grow(&mut self, nest: Vec<Node>, extents: &Extents, level: usize, stored: &[char]) {
        let (einsum, last) = (&self.case.einsums[self.einsum], nest.last());
        let with = |node: Node| [&nest[..], &[node]].concat();
        let looped = match last {
            Some(Node::Loop { variables, spatial: None, .. }) => Some(variables[0]),
            _ => None,
        };
        if looped.is_none() {
            self.spread(nest.clone(), extents, level, (self.case.levels[level].children, 0));
        }
        let open = || einsum.accesses.iter().filter(|access| !stored.contains(&access.tensor));
        for access in open() {
            // Tiles at one depth have one order, but a sliding one comes first.
            if matches!(last, Some(Node::Store { tensor, level: same, slides: false, .. }) if *same == level && *tensor > access.tensor)
            {
                continue;
            }
            let mut windows = access.ranks.iter().filter(|terms| terms.len() > 1).flatten();
            let may_slide = windows.any(|term| Some(term.0) == looped);
            for slides in [false, true].into_iter().filter(|slides| may_slide || !slides) {
                let store = Node::Store {
                    tensor: access.tensor,
                    level,
                    einsums: vec![self.einsum],
                    slides,
                };
                self.grow(with(store), extents, level, &[stored, &[access.tensor]].concat());
            }
        }
        // Loops between two tiles have one order too, unless the last is one that a tile slides in.
        let has_windows =
            einsum.accesses.iter().flat_map(|it| &it.ranks).any(|terms| terms.len() > 1);
        for &variable in einsum.variables.iter().filter(|&&it| has_windows || looped < Some(it)) {
            for count in factors(extents[&variable]).filter(|_| open().next().is_some()) {
                let node = Node::Loop { variables: vec![variable], count, spatial: None };
                self.grow(with(node), &divided(extents, variable, count), level, stored);
            }
        }
    }

    /// Spreads the variables from some index over what is left of a level's children.
    fn spread(
        &mut self,
        nest: Vec<Node>,
        extents: &Extents,
        level: usize,
        (children, from): (u64, usize),
    ) {
        let variables = &self.case.einsums[self.einsum].variables;
        for (index, &variable) in variables.iter().enumerate().skip(from) {
            for count in factors(extents[&variable]).filter(|&count| count <= children) {
                // What is left of the variable above the children is a temporal loop.
                let above = [1].into_iter().chain(factors(extents[&variable] / count));
                for outer in above {
                    let loops =
                        [(outer, None), (count, Some(level))].into_iter().filter(|it| it.0 > 1);
                    let loops = loops.map(|(count, spatial)| Node::Loop {
                        variables: vec![variable],
                        count,
                        spatial,
                    });
                    let left = divided(extents, variable, outer * count);
                    self.spread(
                        nest.iter().cloned().chain(loops).collect(),
                        &left,
                        level,
                        (children / count, index + 1),
                    );
                }
            }
        }
        match level.checked_sub(1) {
            Some(inner) => self.grow(nest, extents, inner, &[]),
            None => self.all.push([nest, finish(self.case, self.einsum, extents)].concat()),
        }
    }
}

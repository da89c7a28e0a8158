//! The slow twin of the cost model: runs a loop tree one iteration at a time, and counts each word.

use foldhash::{HashMap, HashSet};
use plansmith::mapping::Objective;

use crate::case::{Access, COMPUTE_ENERGY, Case};
use crate::tree::{Node, Tree};

/// The first index and the number of indices of each variable, by its letter.
type Tile = [(u64, u64); 26];
/// A tensor's value, by its indices.
type Element = (char, u64);
/// The indices of some loops, as one number.
type Path = u64;
/// One instance of a level.
type Place = (usize, Path);

/// What a tree costs.
#[derive(Clone, Debug)]
pub struct Counts {
    /// For each einsum and level: its reads, fills and updates.
    pub accesses: Vec<Vec<[u64; 3]>>,
    /// For each einsum: the cycles in which it computes.
    pub steps: Vec<u64>,
    /// For each level: the most words in one instance.
    pub peaks: Vec<u64>,
    pub energy: f64,
    pub cycles: f64,
}

#[derive(Clone)]
struct Position {
    tiles: Vec<Tile>,
    /// For each einsum and access: the instance that serves it.
    servers: Vec<[Place; 4]>,
    time: Path,
    space: Path,
    is_first_iteration: bool,
    /// The words in each level.
    taken: [u64; 4],
}

struct Walker<'a> {
    case: &'a Case,
    counts: Counts,
    /// The requests that an instance has served. Equal ones at one time are one multicast.
    served: HashSet<(usize, char, Place, Path, Path)>,
    steps: HashSet<(usize, Path)>,
    /// The partial sums that an instance has been updated with (true), or has made room for.
    begun: HashSet<(Place, Element, bool)>,
    /// How many products each output still lacks.
    missing: HashMap<Element, u64>,
    /// The values that left the chip's buffer without being written anywhere.
    lost: HashSet<Element>,
    last_tiles: HashMap<(usize, char, Place), Vec<Element>>,
    is_legal: bool,
}

fn slot(variable: char) -> usize {
    variable as usize - 'a' as usize
}

fn extend(path: Path, index: u64) -> Path {
    path.wrapping_mul(1_000_003).wrapping_add(index + 1)
}

/// The bounding box of a tile.
fn elements(access: &Access, tile: &Tile) -> Vec<Element> {
    let mut all = vec![(access.tensor, 0)];
    for terms in &access.ranks {
        let index = |of: fn((u64, u64)) -> u64| {
            terms.iter().map(|&(variable, step)| step * of(tile[slot(variable)])).sum::<u64>()
        };
        let range = index(|it| it.0)..=index(|it| it.0 + it.1 - 1);
        let along = |&(tensor, at): &Element| range.clone().map(move |it| (tensor, extend(at, it)));
        all = all.iter().flat_map(along).collect();
    }
    all
}

/// `None` if the tree computes a product twice or never, reads a value early, or loses one.
pub fn walk(case: &Case, tree: &Tree) -> Option<Counts> {
    let (einsums, levels) = (case.einsums.len(), case.levels.len());
    let mut whole = [(0, 1); 26];
    case.sizes.iter().for_each(|(&variable, &size)| whole[slot(variable)] = (0, size));
    let mut walker = Walker {
        case,
        counts: Counts {
            accesses: vec![vec![[0; 3]; levels]; einsums],
            steps: vec![0; einsums],
            peaks: vec![0; levels],
            energy: 0.0,
            cycles: 0.0,
        },
        served: Default::default(),
        steps: Default::default(),
        begun: Default::default(),
        missing: Default::default(),
        lost: Default::default(),
        last_tiles: Default::default(),
        is_legal: true,
    };
    for einsum in &case.einsums {
        let summed = einsum.variables.iter().filter(|&&it| !einsum.accesses[0].has(it));
        let products: u64 = summed.map(|variable| case.sizes[variable]).product();
        walker
            .missing
            .extend(elements(&einsum.accesses[0], &whole).iter().map(|&it| (it, products)));
    }
    let start = Position {
        tiles: vec![whole; einsums],
        servers: vec![[(levels - 1, 0); 4]; einsums],
        time: 0,
        space: 0,
        is_first_iteration: true,
        taken: [0; 4],
    };
    walker.run(tree, 0, start, &mut Vec::new());
    walker.total(tree);
    (walker.is_legal && walker.missing.values().all(|&left| left == 0)).then_some(walker.counts)
}

impl Walker<'_> {
    /// `waiting` is the stores under the tree's last loop, each with its einsums and words.
    fn run(
        &mut self,
        tree: &Tree,
        node: usize,
        mut at: Position,
        waiting: &mut Vec<(Vec<usize>, u64)>,
    ) {
        match tree.nodes.get(node) {
            Some(Node::Loop { variables, count, spatial }) => {
                for index in 0..*count {
                    let mut inner = Position { is_first_iteration: index == 0, ..at.clone() };
                    for (&einsum, &variable) in tree.einsums.iter().zip(variables) {
                        let (first, size) = &mut inner.tiles[einsum][slot(variable)];
                        self.is_legal &= *size % count == 0;
                        *size /= count;
                        *first += index * *size;
                    }
                    let path = if spatial.is_some() { &mut inner.space } else { &mut inner.time };
                    *path = extend(*path, index);
                    self.run(tree, node + 1, inner, waiting);
                }
            }
            Some(Node::Store { tensor, level, einsums, slides }) => {
                let (tile, is_dropped) = self.store(&mut at, (*tensor, *level), einsums, *slides);
                let waits =
                    !tree.branches.is_empty() && tree.nodes.len() - node <= tree.innermost().len();
                match waits {
                    true => waiting.push((einsums.clone(), tile.len() as u64)),
                    false => at.taken[*level] += tile.len() as u64,
                }
                self.run(tree, node + 1, at, waiting);
                waiting.truncate(waiting.len() - usize::from(waits));
                self.lost.extend(tile.iter().filter(|_| is_dropped));
            }
            None if tree.branches.is_empty() => self.compute(tree.einsums[0], &at),
            None => {
                for branch in &tree.branches {
                    let is_live = |users: &[usize]| {
                        users.first() <= branch.einsums.last()
                            && branch.einsums.first() <= users.last()
                    };
                    let mut inner = at.clone();
                    let live = waiting.iter().filter(|store| is_live(&store.0));
                    inner.taken[self.case.buffer()] += live.map(|store| store.1).sum::<u64>();
                    self.run(branch, 0, inner, &mut Vec::new());
                }
            }
        }
    }

    /// Gives the tile, and whether it is dropped without being written.
    fn store(
        &mut self,
        at: &mut Position,
        (tensor, level): (char, usize),
        users: &[usize],
        slides: bool,
    ) -> (Vec<Element>, bool) {
        let (case, first, place) = (self.case, users[0], (level, at.space));
        let of =
            |user: usize| elements(case.einsums[user].access(tensor).unwrap(), &at.tiles[user]);
        let mut tile: Vec<Element> = users.iter().flat_map(|&user| of(user)).collect();
        tile.sort_unstable();
        tile.dedup();
        let mut fetched = tile.clone();
        if slides {
            let last = self.last_tiles.insert((first, tensor, place), tile.clone());
            let kept = last.filter(|_| !at.is_first_iteration).unwrap_or_default();
            fetched.retain(|element| !kept.contains(element));
        }
        let is_output = case.einsums[first].output() == tensor;
        let is_dropped = is_output && users.len() > 1 && case.users(tensor) == users;
        if !is_dropped {
            self.request(first, tensor, &fetched, at);
            let has_value = |it: &&Element| !is_output || !self.begun.insert((place, **it, false));
            self.counts.accesses[first][level][1] +=
                fetched.iter().filter(has_value).count() as u64;
        }
        for &user in users {
            let index = case.einsums[user].accesses.iter().position(|it| it.tensor == tensor);
            at.servers[user][index.unwrap()] = place;
        }
        (tile, is_dropped)
    }

    fn request(&mut self, einsum: usize, tensor: char, wanted: &[Element], at: &Position) {
        let accesses = &self.case.einsums[einsum].accesses;
        let index = accesses.iter().position(|access| access.tensor == tensor).unwrap();
        let terms = accesses[index].ranks.iter().flatten();
        let corner = terms.fold(0, |path, term| extend(path, at.tiles[einsum][slot(term.0)].0));
        let server = at.servers[einsum][index];
        if !self.served.insert((einsum, tensor, server, at.time, corner)) {
            return;
        }
        let [reads, _, updates] = &mut self.counts.accesses[einsum][server.0];
        for &element in wanted {
            // The first update of a sum starts from zero.
            *reads += u64::from(index > 0 || !self.begun.insert((server, element, true)));
            *updates += u64::from(index == 0);
        }
    }

    fn compute(&mut self, index: usize, at: &Position) {
        for (place, access) in self.case.einsums[index].accesses.iter().enumerate() {
            let wanted = elements(access, &at.tiles[index]);
            self.request(index, access.tensor, &wanted, at);
            self.is_legal &= wanted.len() == 1 && !self.lost.contains(&wanted[0]);
            if let Some(left) = self.missing.get_mut(&wanted[0]) {
                self.is_legal &= (*left > 0) == (place == 0);
                *left = left.saturating_sub(1);
            }
        }
        self.counts.energy += COMPUTE_ENERGY;
        self.counts.steps[index] += u64::from(self.steps.insert((index, at.time)));
        for (peak, &taken) in self.counts.peaks.iter_mut().zip(&at.taken) {
            *peak = taken.max(*peak);
        }
    }

    /// Each outermost branch takes as long as its busiest resource.
    fn total(&mut self, tree: &Tree) {
        let counts = &mut self.counts;
        for block in &tree.branches {
            let mut cycles = block.einsums.iter().map(|&it| counts.steps[it]).sum::<u64>() as f64;
            for (index, level) in self.case.levels.iter().enumerate() {
                let words = block.einsums.iter().flat_map(|&it| counts.accesses[it][index]);
                let words = words.sum::<u64>() as f64;
                counts.energy += words * level.energy;
                cycles = cycles.max(level.bandwidth.map_or(0.0, |limit| words / limit));
            }
            counts.cycles += cycles;
        }
    }
}

impl Counts {
    /// The reads, fills and updates of a level.
    pub fn at(&self, level: usize) -> [u64; 3] {
        std::array::from_fn(|kind| self.accesses.iter().map(|einsum| einsum[level][kind]).sum())
    }

    pub fn value(&self, objective: Objective) -> f64 {
        match objective {
            Objective::Energy => self.energy,
            Objective::Edp => self.energy * self.cycles,
            Objective::Latency => (self.cycles - 1e-9).ceil(),
            _ => self.at(self.peaks.len() - 1).iter().sum::<u64>() as f64,
        }
    }
}

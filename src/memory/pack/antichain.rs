//! The heaviest set of pieces that may all be in use at once on several streams.
//!
//! "Is free before the other is written" is a partial order, so that set is its heaviest antichain:
//! what a minimum cut leaves when bytes flow from each piece to those that may reuse them. This
//! is the weighted form of Dilworth's theorem, by Fulkerson's reduction to a flow (1956).

use super::shapes::Shapes;

/// Edges that may be looked at before the search gives up.
const WORK: usize = 20_000_000;
const SOURCE: usize = 0;
const SINK: usize = 1;

#[derive(Default)]
struct Network {
    /// Each edge's head and the room left on it; its reverse is the one beside it.
    edges: Vec<(usize, i64)>,
    leaving: Vec<Vec<usize>>,
}

impl Network {
    fn add(&mut self, from: usize, to: usize, room: i64) {
        self.leaving[from].push(self.edges.len());
        self.leaving[to].push(self.edges.len() + 1);
        self.edges.extend([(to, room), (from, 0)]);
    }

    /// Each node's distance from the source, over edges with room.
    fn levels(&self) -> Vec<Option<usize>> {
        let (mut levels, mut queue, mut next) = (vec![None; self.leaving.len()], vec![SOURCE], 0);
        levels[SOURCE] = Some(0);
        while let Some(&node) = queue.get(next) {
            for &(to, room) in self.leaving[node].iter().map(|&edge| &self.edges[edge]) {
                if room > 0 && levels[to].is_none() {
                    levels[to] = levels[node].map(|level| level + 1);
                    queue.push(to);
                }
            }
            next += 1;
        }
        levels
    }

    /// Dinic's algorithm. The nodes on the source's side of the cut have a level.
    fn minimum_cut(&mut self) -> Option<Vec<Option<usize>>> {
        let mut work = WORK;
        loop {
            work = work.checked_sub(2 * self.edges.len())?;
            let levels = self.levels();
            if levels[SINK].is_none() {
                return Some(levels);
            }
            let (mut tried, mut path) = (vec![0; levels.len()], Vec::<usize>::new());
            loop {
                let node = path.last().map_or(SOURCE, |&edge| self.edges[edge].0);
                if node == SINK {
                    work = work.checked_sub(path.len())?;
                    let flow = path.iter().map(|&edge| self.edges[edge].1).min()?;
                    for edge in path.drain(..) {
                        self.edges[edge].1 -= flow;
                        self.edges[edge ^ 1].1 += flow;
                    }
                } else if let Some(&edge) = self.leaving[node].get(tried[node]) {
                    let (to, room) = self.edges[edge];
                    let is_open = to == SINK || tried[to] < self.leaving[to].len();
                    match room > 0 && is_open && levels[to] == levels[node].map(|level| level + 1) {
                        true => path.push(edge),
                        false => tried[node] += 1,
                    }
                } else if path.pop().is_none() {
                    break;
                }
            }
        }
    }
}

/// `None` if there are too many pieces to find it soon.
pub(super) fn heaviest(shapes: &Shapes) -> Option<Vec<usize>> {
    let pieces = &shapes.pieces;
    let streams = pieces.iter().map(|piece| piece.stream + 1).max()?;
    (pieces.len() * (streams + 3) < WORK / 200).then_some(())?;
    let (gives, takes) = (|piece: usize| 2 + 2 * piece, |piece: usize| 3 + 2 * piece);
    let mut network =
        Network { leaving: vec![Vec::new(); gives(pieces.len())], ..Network::default() };
    let mut written = vec![Vec::new(); streams];
    for (index, piece) in pieces.iter().enumerate() {
        network.add(SOURCE, gives(index), piece.to - piece.from);
        network.add(takes(index), SINK, piece.to - piece.from);
        written[piece.stream].push(index);
    }
    for (stream, written) in written.iter_mut().enumerate() {
        // What one piece may take, so may all that its stream writes later.
        written.sort_by_key(|&piece| pieces[piece].lower);
        written.windows(2).for_each(|pair| network.add(takes(pair[0]), takes(pair[1]), i64::MAX));
        for piece in 0..pieces.len() {
            let free = shapes.free_from(piece, stream);
            if let Some(&heir) =
                written.get(written.partition_point(|&other| pieces[other].lower < free))
            {
                network.add(gives(piece), takes(heir), i64::MAX);
            }
        }
    }
    let levels = network.minimum_cut()?;
    let is_member =
        |&piece: &usize| levels[gives(piece)].is_some() && levels[takes(piece)].is_none();
    Some((0..pieces.len()).filter(is_member).collect())
}

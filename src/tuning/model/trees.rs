//! DeepSpeed's model: a few shallow trees, boosted as in XGBoost (Chen and Guestrin, 2016) on
//! RankNet's pairwise loss (Burges and others, 2005).

use super::Evidence;
use crate::tuning::space::Column;

const ROUNDS: usize = 10;
const DEPTH: usize = 3;
const SHRINKAGE: f64 = 0.3;
const RIDGE: f64 = 1.0;
const LEAST_GAIN: f64 = 1e-4;

/// The loss's first and second derivatives by a trial's score.
type Slopes = (f64, f64);

enum Tree {
    Leaf(f32),
    Branch { test: Test, sides: Box<[Tree; 2]> },
}

#[derive(Clone, Copy)]
struct Test {
    column: usize,
    value: f32,
}

impl Test {
    fn side(self, columns: &[Column], row: usize) -> usize {
        let column = &columns[self.column];
        let value = column.values[row];
        usize::from(if column.is_categorical() { value != self.value } else { value > self.value })
    }
}

impl Tree {
    fn grow(columns: &[Column], rows: &[usize], slopes: &[Slopes], depth: usize) -> Self {
        let add = |sum: Slopes, row: &usize| (sum.0 + slopes[*row].0, sum.1 + slopes[*row].1);
        let total = rows.iter().fold((0.0, 0.0), add);
        let worth = |(first, second): Slopes| first * first / (second + RIDGE);
        let mut best = (None, LEAST_GAIN);
        for (index, column) in columns.iter().enumerate().filter(|_| depth > 0) {
            let mut sorted = rows.to_vec();
            sorted.sort_by(|&a, &b| column.values[a].total_cmp(&column.values[b]));
            let levels: Vec<_> =
                sorted.chunk_by(|&a, &b| column.values[a] == column.values[b]).collect();
            let mut near = (0.0, 0.0);
            for (at, level) in levels.iter().enumerate() {
                near =
                    level.iter().fold(if column.is_categorical() { (0.0, 0.0) } else { near }, add);
                let gain = worth(near) + worth((total.0 - near.0, total.1 - near.1)) - worth(total);
                let own = column.values[level[0]];
                let next = levels.get(at + 1).map_or(own, |next| column.values[next[0]]);
                let value = if column.is_categorical() { own } else { own.midpoint(next) };
                if gain > best.1 {
                    best = (Some(Test { column: index, value }), gain);
                }
            }
        }
        let Some(test) = best.0 else {
            return Self::Leaf((-SHRINKAGE * total.0 / (total.1 + RIDGE)) as f32);
        };
        let (near, far): (Vec<_>, Vec<_>) =
            rows.iter().partition(|&&row| test.side(columns, row) == 0);
        let sides = [near, far].map(|rows| Self::grow(columns, &rows, slopes, depth - 1));
        Self::Branch { test, sides: Box::new(sides) }
    }

    fn score(&self, columns: &[Column], row: usize) -> f32 {
        match self {
            Self::Leaf(score) => *score,
            Self::Branch { test, sides } => sides[test.side(columns, row)].score(columns, row),
        }
    }
}

pub(in crate::tuning) struct Forest(Vec<Tree>);

impl Forest {
    /// A failure, or a result past a limit, ranks below all else.
    pub fn fit(evidence: &Evidence) -> Self {
        let sign = evidence.options.goal.sign();
        let merits: Vec<_> =
            evidence.records.iter().map(|it| it.counts.then(|| sign * it.means[0])).collect();
        let rows: Vec<_> = (0..merits.len()).collect();
        let (mut fitted, mut trees) = (vec![0.0f32; rows.len()], Vec::new());
        for _ in 0..ROUNDS {
            let mut slopes = vec![(0.0, 0.0); rows.len()];
            for &better in &rows {
                for &worse in rows.iter().filter(|&&worse| merits[worse] < merits[better]) {
                    let doubt = 1.0 / (1.0 + f64::from(fitted[better] - fitted[worse]).exp());
                    for (row, sign) in [(better, -1.0), (worse, 1.0)] {
                        slopes[row].0 += sign * doubt;
                        slopes[row].1 += 2.0 * doubt * (1.0 - doubt);
                    }
                }
            }

            let tree = Tree::grow(&evidence.columns, &rows, &slopes, DEPTH);
            rows.iter().for_each(|&row| fitted[row] += tree.score(&evidence.columns, row));
            trees.push(tree);
        }
        Self(trees)
    }

    /// A score for each of `count` candidates; the highest is ranked first.
    pub fn scores(&self, candidates: &[Column], count: usize) -> Vec<f64> {
        let score = |row| self.0.iter().map(|tree| tree.score(candidates, row)).sum::<f32>().into();
        (0..count).map(score).collect()
    }
}

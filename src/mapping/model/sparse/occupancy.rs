//! What a tile of a sparse tensor may hold, and how likely each case is.

use std::sync::Arc;

use super::banded::{Band, Corner};
use super::hypergeometric::Hypergeometric;
use super::real_data::RealData;
use super::rounding::{ceil, floor};
use crate::mapping::model::footprint::Extents;
use crate::mapping::spec::Density;
use crate::mapping::spec::workload::Tensor;

/// A box of a tensor's words.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tile {
    pub words: u64,
    /// Its length along the first rank or, with real data, [`RealData::shape`].
    pub shape: u64,
}

impl Tile {
    pub const WORD: Self = Self { words: 1, shape: 1 };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// This many nonzeros, in a banded tensor at this place.
    Exactly(u64, Corner),
    /// Any number but 0, of nonzeros placed at random or as in real data.
    Something,
}

impl Content {
    pub const NOTHING: Self = Self::Exactly(0, [0, 0]);
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub chance: f64,
    pub content: Content,
}

#[derive(Clone, Debug)]
enum Placement {
    Even,
    Random(Hypergeometric),
    Banded(Band),
    Real(Arc<RealData>),
}

/// A tensor's shape and the placement of its nonzeros.
#[derive(Clone, Debug)]
pub struct Occupancy {
    /// The dimensions that its ranks name, even those of size 1.
    pub indexes: u32,
    pub density: f64,
    /// The (dimension, step) terms of each rank.
    ranks: Vec<Vec<(usize, u64)>>,
    placement: Placement,
}

impl Occupancy {
    pub fn new(tensor: &Tensor, sizes: &Extents) -> Self {
        let ranks = tensor.ranks.iter().map(|rank| {
            rank.iter().map(|term| (term.dimension, term.coefficient.unsigned_abs())).collect()
        });
        let mut occupancy = Self {
            indexes: tensor.ranks.iter().flatten().fold(0, |set, term| set | 1 << term.dimension),
            density: 1.0,
            ranks: ranks.collect(),
            placement: Placement::Even,
        };
        let Tile { words, shape: rows } = occupancy.tile(sizes);
        let share = |nonzeros: u64| nonzeros as f64 / words as f64;
        (occupancy.placement, occupancy.density) = match tensor.density {
            Density::FixedStructured(density) => (Placement::Even, density),
            Density::Hypergeometric(density) => {
                let nonzeros = ((density * words as f64).ceil() as u64).min(words);
                (Placement::Random(Hypergeometric { words, nonzeros }), share(nonzeros))
            }
            Density::Banded(width) => {
                let band = Band { side: rows as i64, width: width as i64 };
                (Placement::Banded(band), share(band.nonzeros([0, 0], [band.side; 2])))
            }
            Density::RealData => {
                let mask = tensor.mask.clone().expect("a checked workload has its masks");
                let nonzeros = mask.0.iter().filter(|&&is_nonzero| is_nonzero).count();
                (Placement::Real(RealData::new(tensor, mask, sizes).into()), share(nonzeros as u64))
            }
        };
        occupancy
    }

    /// The bounding box of the words that a box of iterations touches.
    #[inline]
    pub fn tile(&self, extents: &Extents) -> Tile {
        let mut lengths = self.ranks.iter().map(|terms| {
            terms.iter().fold(1_u64, |length, &(dimension, step)| {
                length.saturating_add(step.saturating_mul(extents[dimension] - 1))
            })
        });
        let shape = self.real_data().map(|data| data.shape(lengths.clone()));
        let rows = lengths.next().unwrap_or(1);
        Tile { words: lengths.fold(rows, u64::saturating_mul), shape: shape.unwrap_or(rows) }
    }

    #[inline]
    pub fn real_data(&self) -> Option<&Arc<RealData>> {
        if let Placement::Real(data) = &self.placement { Some(data) } else { None }
    }

    /// Whether what a tile holds depends on its words alone.
    pub fn ignores_shape(&self) -> bool {
        matches!(self.placement, Placement::Even | Placement::Random(_))
    }

    /// The chance that a tile is empty.
    pub fn empty(&self, tile: Tile) -> f64 {
        match self.placement {
            Placement::Even => (1.0 - tile.words as f64 * self.density).max(0.0),
            Placement::Random(distribution) => distribution.empty(tile.words),
            Placement::Banded(band) => {
                let mut empty = 1.0;
                band.tiles(tile, |share, _, _| empty -= share);
                if empty < 1e-12 { 0.0 } else { empty }
            }
            Placement::Real(ref data) => match data.histogram(tile)[0] {
                (0, share) => share,
                _ => 0.0,
            },
        }
    }

    /// The most nonzeros that a tile can hold, and where.
    pub fn fullest(&self, tile: Tile) -> (u64, Corner) {
        let mut fullest = (0, [0, 0]);
        match self.placement {
            Placement::Even => fullest.0 = ceil(tile.words as f64 * self.density) as u64,
            Placement::Random(distribution) => fullest.0 = tile.words.min(distribution.nonzeros),
            Placement::Banded(band) => band.tiles(tile, |_, nonzeros, corner| {
                if nonzeros > fullest.0 {
                    fullest = (nonzeros, corner);
                }
            }),
            Placement::Real(ref data) => {
                fullest.0 = data.histogram(tile).last().map_or(0, |&(nonzeros, _)| nonzeros)
            }
        }
        fullest
    }

    /// Lists what a tile may hold, from the emptiest case up.
    pub fn cases(&self, tile: Tile, cases: &mut Vec<Case>) {
        let exactly =
            |chance, nonzeros, corner| Case { chance, content: Content::Exactly(nonzeros, corner) };
        cases.clear();
        match self.placement {
            Placement::Even => {
                let mean = tile.words as f64 * self.density;
                let (fewer, excess) = (floor(mean) as u64, mean - floor(mean));
                cases.push(exactly(1.0 - excess, fewer, [0, 0]));
                cases.push(exactly(excess, fewer + 1, [0, 0]));
            }
            Placement::Random(_) | Placement::Real(_) => {
                let empty = self.empty(tile);
                cases.push(Case { chance: empty, content: Content::NOTHING });
                cases.push(Case { chance: 1.0 - empty, content: Content::Something });
            }
            Placement::Banded(band) => {
                cases.push(Case { chance: self.empty(tile), content: Content::NOTHING });
                band.tiles(tile, |share, held, corner| cases.push(exactly(share, held, corner)));
            }
        }
        cases.retain(|case| case.chance > 0.0);
    }

    /// The mean nonzeros of a tile in one of its cases.
    pub fn nonzeros(&self, tile: Tile, case: Case) -> f64 {
        match case.content {
            Content::Exactly(nonzeros, _) => nonzeros as f64,
            Content::Something if self.real_data().is_some() => {
                self.mean(tile, case, [], |nonzeros, []| nonzeros as f64)
            }
            Content::Something => tile.words as f64 * self.density / case.chance,
        }
    }

    /// The chance that a part of a tile is not empty. Over random tiles it needs no sum.
    #[inline]
    pub fn filled(&self, tile: Tile, case: Case, part: Tile) -> f64 {
        1.0 - match (case.content, &self.placement) {
            (Content::Something, _) => return (1.0 - self.empty(part)) / case.chance,
            (Content::Exactly(0, _), _) => 1.0,
            // With real data this is only asked of the fullest tile, whose nonzeros may all lie apart.
            (Content::Exactly(nonzeros, _), Placement::Even | Placement::Real(_)) => {
                (1.0 - part.words as f64 * (nonzeros as f64 / tile.words as f64)).max(0.0)
            }
            (Content::Exactly(nonzeros, _), Placement::Random(_)) => {
                Hypergeometric { words: tile.words, nonzeros }.empty(part.words)
            }
            (Content::Exactly(_, corner), Placement::Banded(band)) => {
                band.empty_within(corner, tile, part)
            }
        }
    }

    /// The mean of `value(nonzeros, filled)` in one case, with [`Self::filled`] for each of `parts`.
    #[inline]
    pub fn mean<const PARTS: usize>(
        &self,
        tile: Tile,
        case: Case,
        parts: [Tile; PARTS],
        value: impl Fn(u64, [f64; PARTS]) -> f64,
    ) -> f64 {
        if let (Content::Something, Placement::Random(distribution)) =
            (case.content, &self.placement)
        {
            return distribution.mean(
                tile.words,
                parts.map(|part| part.words),
                |nonzeros, empty| value(nonzeros, empty.map(|empty| 1.0 - empty)),
            );
        }
        if let (Content::Something, Placement::Real(data)) = (case.content, &self.placement) {
            let (filled, histogram) =
                (parts.map(|part| self.filled(tile, case, part)), data.histogram(tile));
            let terms = histogram.iter().filter(|&&(nonzeros, _)| nonzeros > 0);
            return terms.map(|&(held, share)| share * value(held, filled)).sum::<f64>()
                / case.chance;
        }
        value(self.nonzeros(tile, case) as u64, parts.map(|part| self.filled(tile, case, part)))
    }
}

//! How two mappings compare.

use std::cmp::Ordering;

use crate::mapping::spec::Objective;

/// Figures this close, as a share, are equal: sums in another order differ by less.
pub const TIE: f64 = 1e-11;

/// The figures of a mapping, or lower bounds on those of many. Less is better in each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    pub energy: f64,
    pub cycles: f64,
    /// One over the utilisation.
    pub idleness: f64,
    pub area: f64,
    /// Those of the outermost level.
    pub accesses: f64,
}

impl Figures {
    pub fn plus_energy(self, energy: f64) -> Self {
        Self { energy: self.energy + energy, ..self }
    }
}

impl Objective {
    /// The figure to minimise.
    #[inline]
    pub(super) fn of(self, figures: &Figures) -> f64 {
        match self {
            // A bound's energy may be below 0.
            Self::Edp => figures.energy.max(0.0) * figures.cycles,
            Self::Energy => figures.energy.max(0.0),
            Self::Latency => figures.cycles,
            Self::Utilization => figures.idleness,
            Self::Area => figures.area,
            Self::LastLevelAccesses => figures.accesses,
        }
    }

    /// A minimised figure in the unit that users know.
    pub(super) fn shown(self, minimised: f64) -> f64 {
        if self == Self::Utilization { minimised.recip() } else { minimised }
    }
}

/// Compares by the first objective that is not a tie.
#[inline]
pub fn compare(objectives: &[Objective], a: &Figures, b: &Figures) -> Ordering {
    for objective in objectives {
        let (a, b) = (objective.of(a), objective.of(b));
        if (a - b).abs() > TIE * a.min(b) {
            return a.total_cmp(&b);
        }
    }
    Ordering::Equal
}

/// A valid mapping.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub row: Vec<u32>,
    pub figures: Figures,
}

/// Whether `new` should replace `old`. The energy-delay product settles ties.
pub fn improves(objectives: &[Objective], new: &Figures, old: Option<&Candidate>) -> bool {
    old.is_none_or(|old| {
        compare(objectives, new, &old.figures)
            .then(compare(&[Objective::Edp], new, &old.figures))
            .is_lt()
    })
}

/// The mappings that no other beats on every objective.
#[derive(Clone, Debug, Default)]
pub struct Front {
    /// In ranked order.
    pub points: Vec<Candidate>,
    /// Whether a point that belongs on it was dropped for lack of room.
    pub is_thinned: bool,
}

fn covers(objectives: &[Objective], a: &Figures, b: &Figures) -> bool {
    objectives.iter().all(|each| each.of(a) <= each.of(b) * (1.0 + TIE))
}

impl Front {
    const MOST_POINTS: usize = 256;

    /// Whether some point is at least as good in every objective.
    pub fn covers(&self, objectives: &[Objective], figures: &Figures) -> bool {
        self.points.iter().any(|known| covers(objectives, &known.figures, figures))
    }

    pub fn merge(&mut self, objectives: &[Objective], other: &Self) {
        other.points.iter().for_each(|point| self.offer(objectives, &point.row, point.figures));
    }

    pub fn offer(&mut self, objectives: &[Objective], row: &[u32], figures: Figures) {
        if self.covers(objectives, &figures) {
            return;
        }
        self.points.retain(|known| !covers(objectives, &figures, &known.figures));
        let at = self
            .points
            .partition_point(|known| compare(objectives, &known.figures, &figures).is_lt());
        self.points.insert(at, Candidate { row: row.to_vec(), figures });
        if self.points.len() > Self::MOST_POINTS {
            self.is_thinned = true;
            let spread = |at: &usize| {
                objectives
                    .iter()
                    .map(|each| {
                        (each.of(&self.points[at - 1].figures)
                            / each.of(&self.points[at + 1].figures))
                        .ln()
                        .abs()
                    })
                    .sum::<f64>()
            };
            let crowded = (1..self.points.len() - 1).min_by(|a, b| spread(a).total_cmp(&spread(b)));
            self.points.remove(crowded.unwrap_or(1));
        }
    }
}

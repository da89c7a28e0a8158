//! The branching heuristics of the exact searches: which section to work on, and which item to try first.

use rand::Rng;

/// How much more each failure counts than the one before.
const BUMP_GROWTH: f32 = 1.01;

/// VSIDS activity (Moskewicz et al., "Chaff", 2001), kept for sections of time in place of variables.
/// It draws the search to where it has failed lately. Old failures decay because the bump grows, as
/// in MiniSat (Eén and Sörensson, 2003).
pub(super) struct Activity {
    weight: Vec<f32>,
    increment: f32,
}

impl Activity {
    pub fn new(sections: usize) -> Self {
        Self { weight: vec![1.0; sections], increment: 1.0 }
    }

    pub fn weights(&self) -> &[f32] {
        &self.weight
    }

    /// Returns whether all weights were rescaled, which makes scores computed from them stale.
    pub fn bump(&mut self, section: usize) -> bool {
        self.weight[section] += self.increment;
        self.increment *= BUMP_GROWTH;
        let rescale = self.increment > 1e12;
        if rescale {
            for weight in &mut self.weight {
                *weight = (*weight / self.increment).max(1e-12);
            }
            self.increment = 1.0;
        }
        rescale
    }
}

/// The features of an item that orders are made from.
#[derive(Clone, Copy)]
pub(super) struct Features {
    pub log_duration: f32,
    pub log_size: f32,
    /// The highest load during its life, as a share of the peak.
    pub pressure: f32,
}

/// A random priority for each item: long-lived, large or hard-pressed ones first, with some noise.
pub(super) fn draw_priorities(
    features: &[Features],
    priorities: &mut Vec<f32>,
    rng: &mut impl Rng,
) {
    let (size, pressure) = [(0.01, 0.0), (1.0, 0.0), (0.01, 100.0)][rng.random_range(0..3)];
    let noise = 0.5 * rng.random::<f32>();
    priorities.clear();
    priorities.extend(features.iter().map(|item| {
        item.log_duration
            + size * item.log_size
            + pressure * item.pressure
            + noise * rng.random::<f32>()
    }));
}

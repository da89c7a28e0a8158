//! A figure as the sum of its named parts.

use serde::Serialize;

const MOST_PARTS: usize = 12;

/// The parts of a time, in seconds, or of a memory, in bytes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Breakdown {
    parts: Vec<(&'static str, f64)>,
}

impl Breakdown {
    /// Each part that is not zero, with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.parts.iter().copied()
    }

    /// The sum of the parts.
    pub fn total(&self) -> f64 {
        self.parts.iter().fold(0.0, |sum, (_, amount)| sum + amount)
    }

    pub(crate) fn with(mut self, name: &'static str, amount: f64) -> Self {
        if self.parts.is_empty() {
            self.parts.reserve(MOST_PARTS);
        }
        match self.parts.iter_mut().find(|(held, _)| *held == name) {
            Some((_, held)) => *held += amount,
            None if amount != 0.0 => self.parts.push((name, amount)),
            None => {}
        }
        self
    }

    /// Adds `times` the parts of another.
    pub(crate) fn plus(self, other: &Self, times: f64) -> Self {
        other.parts.iter().fold(self, |sum, &(name, amount)| sum.with(name, amount * times))
    }

    /// Whole bytes, so that the parts add up to the total exactly.
    pub(crate) fn rounded(mut self) -> Self {
        self.parts.iter_mut().for_each(|(_, amount)| *amount = amount.ceil());
        self
    }
}

impl Serialize for Breakdown {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// What a piece of work takes on its fullest GPU.
#[derive(Debug, Clone)]
pub(crate) struct Cost {
    pub(crate) time: Breakdown,
    /// Weights, gradients and the optimizer's state: held between runs too.
    pub(crate) state: Breakdown,
    /// Held only while it runs.
    pub(crate) working: Breakdown,
}

impl Cost {
    pub(crate) fn memory(&self) -> Breakdown {
        self.state.clone().plus(&self.working, 1.0).rounded()
    }

    /// The total of [`Self::memory`], without building it.
    pub(crate) fn memory_bytes(&self) -> f64 {
        self.state.iter().chain(self.working.iter()).map(|(_, amount)| amount.ceil()).sum()
    }
}

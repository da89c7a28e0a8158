//! The values that one parameter may take.
//!
//! A value is held as a coordinate: its position among the choices or steps, or, in a range with no
//! step, the number itself. NaN stands for a parameter that is absent.

use std::f64::consts::TAU;

use rand::Rng;
use serde_json::Value;

use super::features::{Column, Flattener, Kind};
use crate::Result;
use crate::base::error::ensure;
use crate::base::monitor::Generator;
use crate::formats::expression::Value as Operand;

/// Whole numbers are exact up to here.
const LARGEST_WHOLE: f64 = (1u64 << 53) as f64;
/// A range with no more steps than this is modelled as a list of choices is.
const FEW_LEVELS: u64 = 32;
/// The category of an absent parameter; those of values are -1 and up.
const ABSENT_CATEGORY: f32 = -2.0;

pub(super) enum Domain {
    Choices(Vec<Value>, Vec<Operand>),
    Range(Range),
}

#[derive(Clone, Copy)]
pub(super) struct Range {
    pub low: f64,
    pub high: f64,
    pub step: Option<f64>,
    pub is_whole: bool,
    pub is_log: bool,
}

impl Range {
    /// The coordinate of the last step. A bound that rounding puts just below a step is that step.
    fn last(&self) -> Option<f64> {
        let slack = if self.is_whole { 0.0 } else { 1e-9 };
        Some(((self.high - self.low) / self.step? + slack).floor())
    }

    fn number(&self, coordinate: f64) -> f64 {
        self.step.map_or(coordinate, |step| self.low + coordinate * step)
    }

    /// As [`Self::number`], with three steps of 0.1 as 0.3.
    fn tidy_number(&self, coordinate: f64) -> f64 {
        let number = self.number(coordinate);
        let Some(step) = self.step.filter(|_| !self.is_whole) else { return number };
        let digits = (9.0 - step.log10().floor()).clamp(0.0, 330.0) as usize;
        let tidy = format!("{number:.digits$}").parse().unwrap_or(number);
        tidy.clamp(self.low, self.high) + 0.0
    }

    /// The ends on the range's scale. Each step has an equal share, so they reach half a step out.
    fn ends(&self) -> (f64, f64) {
        let margin = self.step.unwrap_or(0.0) / 2.0;
        match self.is_log {
            true => ((self.low - margin).max(self.low / 2.0).ln(), (self.high + margin).ln()),
            false => (self.low - margin, self.high + margin),
        }
    }

    /// How far along the range a coordinate lies, from 0 to 1.
    fn share(&self, coordinate: f64) -> f64 {
        let ((low, high), number) = (self.ends(), self.number(coordinate));
        (if self.is_log { number.ln() } else { number } - low) / (high - low)
    }

    fn at_share(&self, share: f64) -> f64 {
        let (low, high) = self.ends();
        let scaled = low + share * (high - low);
        let number = if self.is_log { scaled.exp() } else { scaled }.clamp(self.low, self.high);
        match self.step.zip(self.last()) {
            Some((step, last)) => ((number - self.low) / step).round().min(last),
            None => number,
        }
    }
}

impl Domain {
    pub fn choices(values: Vec<Value>) -> Result<Self> {
        ensure!(!values.is_empty(), "the list has no choices; write [[]] for an empty list");
        let operands = values.iter().map(Operand::from).collect();
        Ok(Self::Choices(values, operands))
    }

    pub fn range(mut range: Range) -> Result<Self> {
        let Range { low, high, is_whole, .. } = range;
        ensure!(low <= high, "low is {low}, which is above high, {high}");
        ensure!((high - low).is_finite(), "the range is too wide");
        ensure!(!range.is_log || low > 0.0, "a log scale needs a low above 0, and it is {low}");
        range.step = range.step.or((is_whole || low == high).then_some(1.0));
        if let Some(step) = range.step {
            ensure!(step > 0.0, "the step is {step}; it must be above 0");
            ensure!(range.last() < Some(LARGEST_WHOLE), "the range has more than 2^53 steps");
            let is_exact = |number: &f64| number.fract() == 0.0 && number.abs() < LARGEST_WHOLE;
            ensure!(
                !is_whole || [low, high, step].iter().all(is_exact),
                "low, high and step of an int must be whole numbers below 2^53"
            );
        }
        Ok(Self::Range(range))
    }

    /// How many values there are; `None` for a range with no step.
    pub fn levels(&self) -> Option<u64> {
        match self {
            Self::Choices(values, _) => Some(values.len() as u64),
            Self::Range(range) => Some(range.last()? as u64 + 1),
        }
    }

    pub fn varies(&self) -> bool {
        self.levels() != Some(1)
    }

    /// The range, if it has too many values for each to be learnt by itself.
    pub fn continuum(&self) -> Option<&Range> {
        let Self::Range(range) = self else { return None };
        self.levels().is_none_or(|levels| levels > FEW_LEVELS).then_some(range)
    }

    pub fn value(&self, coordinate: f64) -> Value {
        match self {
            Self::Choices(values, _) => values[coordinate as usize].clone(),
            Self::Range(range) if range.is_whole => (range.number(coordinate) as i64).into(),
            Self::Range(range) => range.tidy_number(coordinate).into(),
        }
    }

    /// The value as an expression sees it.
    pub fn operand(&self, coordinate: f64) -> Operand {
        match self {
            Self::Choices(_, operands) => operands[coordinate as usize].clone(),
            Self::Range(range) if range.is_whole => {
                Operand::Int((range.number(coordinate) as i64).into())
            }
            Self::Range(range) => Operand::Float(range.tidy_number(coordinate)),
        }
    }

    /// The inverse of [`Self::value`], for which 2 and 2.0 are the same.
    pub fn coordinate(&self, value: &Value) -> Option<f64> {
        let range = match self {
            Self::Range(range) => range,
            Self::Choices(values, _) => {
                let is_same_number = |it: &Value| it.is_number() && it.as_f64() == value.as_f64();
                let exact = values.iter().position(|it| it == value);
                return Some(exact.or_else(|| values.iter().position(is_same_number))? as f64);
            }
        };
        let number = value.as_f64()?;
        let Some((step, last)) = range.step.zip(range.last()) else {
            return (range.low..=range.high).contains(&number).then_some(number + 0.0);
        };
        let steps = ((number - range.low) / step).round() + 0.0;
        let slack = if range.is_whole { 0.0 } else { 1e-6 * step };
        let is_on_a_step = (range.number(steps) - number).abs() <= slack;
        (is_on_a_step && (0.0..=last).contains(&steps)).then_some(steps)
    }

    pub fn draw(&self, random: &mut Generator) -> f64 {
        match self {
            Self::Choices(values, _) => random.random_range(0..values.len() as u64) as f64,
            Self::Range(range) => range.at_share(random.random()),
        }
    }

    /// A value about `reach` of the range away, or another of a few levels.
    pub fn near(&self, coordinate: f64, reach: f64, random: &mut Generator) -> f64 {
        if let Some(range) = self.continuum() {
            // The Box-Muller transform.
            let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
            let normal = radius * (TAU * random.random::<f64>()).cos();
            let moved = range.at_share(range.share(coordinate) + reach * normal);
            return match range.last() {
                Some(last) if moved == coordinate => (moved + normal.signum()).clamp(0.0, last),
                _ => moved,
            };
        }
        let levels = self.levels().unwrap_or(1);
        let shift = match random.random_range(0..4u32) {
            0 => 1,
            1 => levels - 1,
            _ => random.random_range(1..levels.max(2)),
        };
        ((coordinate as u64 + shift) % levels) as f64
    }

    /// What the models see of each choice or step; nothing for a continuum.
    pub fn columns_by_level(&self) -> Result<Vec<Column>> {
        let levels = self.levels().filter(|&levels| levels > 1 && self.continuum().is_none());
        let mut flattener = Flattener::default();
        // Twice over, since text that never repeats is taken for a name.
        for level in (0..levels.unwrap_or(0)).chain(0..levels.unwrap_or(0)) {
            flattener.add(&self.value(level as f64).to_string())?;
        }
        let mut columns = flattener.into_columns();
        if let (Self::Range(range @ Range { is_log: true, .. }), [ranks, ..]) =
            (self, &mut *columns)
        {
            let share = |level| range.share(level as f64) as f32 - 0.5;
            ranks.values = (0..ranks.values.len() / 2).map(share).collect();
        }
        Ok(columns)
    }

    /// Adds the columns of these coordinates. An absent number lies in the middle.
    pub fn encode(
        &self,
        by_level: &[Column],
        coordinates: impl Iterator<Item = f64> + Clone,
        columns: &mut Vec<Column>,
    ) {
        if let Some(range) = self.continuum() {
            let place = |at: f64| if at.is_nan() { 0.0 } else { (range.share(at) - 0.5) as f32 };
            let values = coordinates.clone().map(place).collect();
            columns.push(Column { values, kind: Kind::Continuum });
        }
        for column in by_level {
            let absent = if column.is_categorical() { ABSENT_CATEGORY } else { 0.0 };
            let place = |at: f64| if at.is_nan() { absent } else { column.values[at as usize] };
            columns.push(Column { values: coordinates.clone().map(place).collect(), ..*column });
        }
    }
}

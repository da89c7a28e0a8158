//! The computes that run, and those that are gated or skipped.

use super::SparseModel;
use super::rounding::floor;

/// One of the two operands, as the compute unit sees it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Operand {
    pub density: f64,
    /// Whether its innermost level has metadata, so that its zeros never arrive.
    pub hides_zeros: bool,
    /// The chance that its innermost gating or skipping leaves a word out.
    pub left_out: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Computes {
    pub actual: u64,
    pub gated: u64,
    pub skipped: u64,
}

/// Timeloop keeps six decimals of a chance. A small one would not survive that, and is left alone.
fn six_places(chance: f64) -> f64 {
    if (1e-3..=1.0 - 1e-3).contains(&chance) { floor(chance * 1e6 + 0.5) / 1e6 } else { chance }
}

impl SparseModel {
    pub(super) fn split_computes(&self, algorithmic: u64, operands: [Operand; 2]) -> Computes {
        let (gates, skips) = (self.gates_computes, self.skips_computes);
        match self.effectual_share() {
            None => split(algorithmic, operands, gates, skips),
            Some(effectual) => split_counted(algorithmic, operands, effectual, gates, skips),
        }
    }
}

/// As [`split`], where real data gives the share of the computes that have two nonzeros.
fn split_counted(
    algorithmic: u64,
    operands: [Operand; 2],
    effectual: f64,
    gates: bool,
    skips: bool,
) -> Computes {
    let survivors = operands.map(|operand| 1.0 - operand.left_out);
    let arriving = (algorithmic as f64 * survivors[0] * survivors[1]).round();
    if arriving == 0.0 {
        return Computes::default();
    }
    let both = (algorithmic as f64 * effectual).round().min(arriving);
    // The computes in which each operand is the only nonzero. The denser one has the first claim.
    let mut alone = [0, 1].map(|at| {
        let nonzero = (operands[at].density / survivors[1 - at]).min(1.0);
        ((arriving * nonzero).round() - both).max(0.0)
    });
    let sparser = usize::from(alone[1] < alone[0]);
    alone[sparser] = alone[sparser].min(arriving - both - alone[1 - sparser]);
    let neither = arriving - both - alone[0] - alone[1];
    // By the number of operands that are missing.
    let mut ineffectual = [0.0; 3];
    let hidden = operands.map(|operand| usize::from(operand.hides_zeros));
    ineffectual[hidden[1]] += alone[0];
    ineffectual[hidden[0]] += alone[1];
    ineffectual[hidden[0] + hidden[1]] += neither;
    let [with_zero, unmatched, absent] = ineffectual;
    let skipped = if skips { unmatched } else { 0.0 };
    let gated = if gates { with_zero + unmatched - skipped } else { 0.0 };
    let actual = arriving - skipped - gated - absent;
    Computes { actual: actual as u64, gated: gated as u64, skipped: skipped as u64 }
}

/// Takes the operands' zeros to be independent, as Sparseloop does.
fn split(algorithmic: u64, operands: [Operand; 2], gates: bool, skips: bool) -> Computes {
    let arriving = operands
        .iter()
        .fold(algorithmic as f64, |count, operand| count - floor(count * operand.left_out));
    // Each operand is a nonzero, a zero or missing, given that the other was not left out.
    let [(a, a_zero, a_missing), (b, b_zero, b_missing)] = [0, 1].map(|at| {
        let survivors = 1.0 - six_places(operands[1 - at].left_out);
        let nonzero = (six_places(operands[at].density) / survivors).min(1.0);
        match operands[at].hides_zeros {
            true => (nonzero, 0.0, 1.0 - nonzero),
            false => (nonzero, 1.0 - nonzero, 0.0),
        }
    });
    let with_zero = arriving * (a * b_zero + a_zero * b) + arriving * (a_zero * b_zero);
    let unmatched = arriving * (a * b_missing + a_missing * b)
        + arriving * (a_zero * b_missing + a_missing * b_zero);
    let skipped = if skips { floor(unmatched) } else { 0.0 };
    let gated = if gates { floor(with_zero + if skips { 0.0 } else { unmatched }) } else { 0.0 };
    let absent = floor(arriving * (a_missing * b_missing));
    let actual = arriving - skipped - gated - absent;
    Computes { actual: actual as u64, gated: gated as u64, skipped: skipped as u64 }
}

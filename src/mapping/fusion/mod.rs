//! Mappings of a cascade of einsums, in which einsums share loops and tiles stay on chip between them.

mod cascade;
mod cost;
mod input;
mod machine;
mod nest;
mod result;
mod solve;
mod uneven;

pub use cascade::{Cascade, Counted};
pub use result::{Fused, FusedBlock, FusedDesign, FusedLevel, FusedTensor, TrafficCurve};
pub use uneven::Uneven;

use crate::base::error::ensure;
use crate::base::monitor::Monitor;
use crate::mapping::spec::{Objective, Problem};
use crate::{Control, Result, Status};
use machine::Machine;

impl Cascade {
    /// Its best mappings on a design.
    pub fn fuse(&self, design: &Problem, objective: Objective, control: &Control) -> Result<Fused> {
        search(self, &Machine::for_cascades(design)?, objective, control)
    }

    /// Its off-chip traffic at every size of buffer, in the design's words. `None` if time ran out.
    pub fn curve(&self, design: &Problem, control: &Control) -> Result<Option<TrafficCurve>> {
        let curves =
            solve::curves(self, &Machine::for_cascades(design)?, &Monitor::start(control)?)?;
        Ok(curves.map(|(curves, is_proved)| {
            let [unfused, fused] = curves.map(|it| {
                it.into_iter().map(|(size, words)| (size, words.round() as u64)).collect()
            });
            TrafficCurve {
                status: if is_proved { Status::Optimal } else { Status::Feasible },
                fused,
                unfused,
            }
        }))
    }
}

fn search(
    cascade: &Cascade,
    machine: &Machine,
    objective: Objective,
    control: &Control,
) -> Result<Fused> {
    // With room for every tensor, the outermost level limits no mapping.
    let outermost = &machine.levels[machine.off_chip()];
    let words =
        cascade.tensors.iter().map(|it| it.size.saturating_mul(outermost.words_per_value(it.bits)));
    let words = words.fold(0, u64::saturating_add);
    ensure!(
        words <= outermost.capacity,
        "{} holds {} words, and must have room for all tensors: {words}",
        outermost.name,
        outermost.capacity
    );
    let outcome = solve::search(cascade, machine, objective, &Monitor::start(control)?)?;
    Ok(Fused::new(cascade, machine, objective, &outcome))
}

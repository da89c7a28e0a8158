//! The exact search over loop trees. docs/internals.md derives its bounds.
//!
//! It works in passes. A quick one gives a mapping to beat. Each later one solves a relaxation, with
//! the buffer's words rounded down and only the ports that have been seen to limit a block, so its
//! optimum is a bound. The search ends when a mapping meets that bound.

mod array;
mod context;
mod floor;
mod front;
mod lattice;
mod layer;
mod pass;
mod prices;
mod schedule;
mod solver;
mod span;
mod states;
mod table;
mod trace;

pub use context::shared_tile;
pub use prices::{RESOURCES, first_port};

use super::cascade::Cascade;
use super::cost::Figures;
use super::machine::Machine;
use super::nest::Nest;
use crate::base::error::ensure;
use crate::base::monitor::Monitor;
use crate::mapping::spec::Objective;
use crate::{Progress, Result, Status};
use array::Array;
use floor::ROUNDING;
use pass::Effort;
use prices::Goal;
use span::Structure;

/// The weight of the energy where it only settles ties.
const TIE_WEIGHT: f64 = 1e-12;
const QUICK_TOLERANCE: f64 = 0.01;
const FIRST_BEAM_WIDTH: usize = 4;
/// From pass to pass, the beam widens and the grain shrinks by this factor.
const GROWTH: u64 = 32;
/// The grains in the buffer, in the first pass and in the next.
const GRAINS: [u64; 2] = [32, 256];

/// The best mapping so far in one space, and a bound on all of them.
#[derive(Default)]
pub struct Best {
    pub found: Option<(Nest, Figures)>,
    /// Both in the terms of the [`Goal`].
    value: Option<f64>,
    bound: f64,
}

pub struct Optima {
    pub fused: Best,
    pub unfused: Best,
    pub evaluations: u64,
    /// How many different einsums there are.
    pub layers: usize,
}

/// The (buffer words, off-chip words) at which the traffic falls.
pub type Curve = Vec<(u64, f64)>;

struct Search<'a> {
    structure: &'a Structure<'a>,
    machine: &'a Machine,
    monitor: &'a Monitor<'a>,
    goal: Goal,
    fused: Best,
    unfused: Best,
    /// The resources that have set the cycles of a block, the array first.
    resources: Vec<usize>,
    evaluations: u64,
}

impl Best {
    fn value(&self) -> f64 {
        self.value.unwrap_or(f64::INFINITY)
    }

    fn is_proved(&self) -> bool {
        self.bound * (1.0 + 2.0 * ROUNDING) >= self.value()
    }

    pub fn status(&self) -> Status {
        Status::of(self.found.is_some(), self.is_proved())
    }

    /// The share of the best mapping's value that none gets below.
    pub fn proved_share(&self) -> f64 {
        if self.is_proved() { 1.0 } else { self.bound / self.value() }
    }
}

impl Goal {
    fn new(objective: Objective, machine: &Machine) -> Self {
        let energy = |weight: f64| Self {
            per_picojoule: weight,
            per_access: 0.0,
            per_cycle: weight * machine.leakage,
            is_product: false,
        };
        let ties = energy(TIE_WEIGHT / machine.compute_energy.max(1.0));
        match objective {
            Objective::Energy => energy(1.0),
            Objective::Edp => Self { is_product: true, ..energy(1.0) },
            Objective::Latency => Self { per_cycle: 1.0, ..ties },
            _ => Self { per_access: 1.0, per_cycle: 0.0, ..ties },
        }
    }

    fn of(&self, figures: &Figures) -> f64 {
        let energy = figures.einsum_energies.iter().sum::<f64>() * self.per_picojoule;
        self.value(energy + figures.off_chip_words() * self.per_access, figures.cycles)
    }
}

pub fn check_objective(objective: Objective) -> Result<()> {
    ensure!(
        !matches!(objective, Objective::Utilization | Objective::Area),
        "the objective must be edp, energy, latency or last-level-accesses, not {objective}"
    );
    Ok(())
}

/// The best mappings of a cascade, fused and unfused.
pub fn search(
    cascade: &Cascade,
    machine: &Machine,
    objective: Objective,
    monitor: &Monitor,
) -> Result<Optima> {
    check_objective(objective)?;
    let structure = Structure::new(cascade, machine)?;
    let mut search = Search::new(&structure, machine, Goal::new(objective, machine), monitor);
    search.run();
    let Search { fused, unfused, evaluations, .. } = search;
    Ok(Optima { fused, unfused, evaluations, layers: structure.layers.len() })
}

/// The unfused and the fused curve, and whether the fused one is proved. `None` if time ran out.
pub fn curves(
    cascade: &Cascade,
    machine: &Machine,
    monitor: &Monitor,
) -> Result<Option<([Curve; 2], bool)>> {
    let machine = machine.traffic_only();
    let structure = Structure::new(cascade, &machine)?;
    let mut search =
        Search::new(&structure, &machine, Goal::new(Objective::Energy, &machine), monitor);
    let points =
        |front: Vec<front::Label<1>>| front.iter().map(|it| (it.words, it.cost.energy)).collect();
    Ok(search.curves().map(|(fronts, is_whole)| (fronts.map(points), is_whole)))
}

impl<'a> Search<'a> {
    fn new(
        structure: &'a Structure<'a>,
        machine: &'a Machine,
        goal: Goal,
        monitor: &'a Monitor<'a>,
    ) -> Self {
        let (fused, unfused) = Default::default();
        Self {
            structure,
            machine,
            monitor,
            goal,
            fused,
            unfused,
            resources: vec![0],
            evaluations: 0,
        }
    }

    /// `None` once a limit is reached.
    fn run(&mut self) -> Option<()> {
        let is_plain = !self.has_array() && !self.goal.counts_time();
        let part =
            |parts: u64| if is_plain { 1 } else { (self.machine.buffer_capacity() / parts).max(1) };
        let [first_grain, mut grain] = GRAINS.map(part);
        let (mut arrays, mut width) = (Vec::new(), FIRST_BEAM_WIDTH);
        while !(self.fused.is_proved() && self.unfused.is_proved()) {
            let is_first = arrays.is_empty();
            if is_first || arrays.iter().any(Array::can_widen) {
                self.widen(&mut arrays, width)?;
                width = width.saturating_mul(GROWTH as usize);
            }
            let is_quick = is_first && !is_plain || arrays.iter().any(Array::can_widen);
            let (known, had_mapping) = (self.resources.len(), self.unfused.found.is_some());
            let tolerance = if is_quick { QUICK_TOLERANCE } else { 0.0 };
            let grain_now = if is_first { first_grain } else { grain };
            let effort = Effort { tolerance, grain: grain_now, is_rough: is_first && is_quick };
            // A quick pass that runs out of memory leaves a lower ceiling for the next.
            let is_done = self.priced_pass(&arrays, effort).is_some();
            (is_done || is_quick && self.monitor.proceed(self.progress())).then_some(())?;
            let is_new = self.resources.len() > known
                || !had_mapping && self.unfused.found.is_some() && self.goal.is_product;
            if !is_quick && !is_new {
                if grain == 1 {
                    break;
                }
                grain = (grain / GROWTH).max(1);
            }
        }
        Some(())
    }

    /// A quick pass keeps time for every resource. An unused place repeats the array.
    fn priced_pass(&mut self, arrays: &[Array], effort: Effort) -> Option<()> {
        let machine = self.machine;
        let limited = [machine.above_array(), machine.off_chip()].into_iter().flat_map(|level| {
            let ports = machine.levels[level].bandwidth.iter().enumerate();
            ports
                .filter(|port| port.1.is_finite())
                .map(move |port| first_port(machine, level) + port.0)
        });
        let all: Vec<usize> = [0].into_iter().chain(limited).collect();
        let resources = if effort.tolerance > 0.0 { all } else { self.resources.clone() };
        let at = |index: usize| resources.get(index).copied().unwrap_or(0);
        match resources.len() {
            _ if !self.goal.counts_time() => self.pass::<0>(arrays, effort, []),
            0..=2 => self.pass::<2>(arrays, effort, std::array::from_fn(at)),
            3..=4 => self.pass::<4>(arrays, effort, std::array::from_fn(at)),
            _ => self.pass::<RESOURCES>(arrays, effort, std::array::from_fn(at)),
        }
    }

    /// Keeps a mapping if it fits and is the best so far.
    fn offer(&mut self, nest: Nest, is_unfused: bool) {
        let figures = Figures::of(self.structure.cascade, self.machine, &nest);
        for &(_, resource) in figures.blocks.iter().filter(|_| self.goal.counts_time()) {
            if !self.resources.contains(&resource) {
                self.resources.push(resource);
            }
        }
        let value = self.goal.of(&figures);
        for best in
            [Some(&mut self.fused), is_unfused.then_some(&mut self.unfused)].into_iter().flatten()
        {
            if figures.fits(self.machine) && value < best.value() {
                (best.found, best.value) = (Some((nest.clone(), figures.clone())), Some(value));
            }
        }
    }

    fn raise_bounds(&mut self, floor: f64) {
        let floor = if floor.is_nan() { f64::INFINITY } else { floor };
        [&mut self.fused, &mut self.unfused]
            .into_iter()
            .for_each(|best| best.bound = best.bound.max(floor));
    }

    /// No mapping that is still sought is dearer than this.
    fn ceiling(&self) -> f64 {
        if self.unfused.is_proved() { self.fused.value() } else { self.unfused.value() }
    }

    /// A guess at what a cycle is worth.
    fn cycle_price(&self) -> f64 {
        let units: f64 = self.machine.levels.iter().map(|level| level.children() as f64).product();
        let busy = self.machine.compute_energy.max(1.0) * units;
        let known =
            self.fused.found.as_ref().map(|(_, figures)| figures.energy_pj / figures.cycles);
        self.goal.per_cycle + if self.goal.is_product { known.unwrap_or(busy) } else { 0.0 }
    }

    fn can_fuse(&self) -> bool {
        self.machine.buffer.is_some() && self.structure.members.len() > 1
    }

    fn has_array(&self) -> bool {
        self.machine.above_array() > 0 || self.machine.levels[0].children() > 1
    }

    fn progress(&self) -> Progress {
        let best = self.fused.value;
        Progress {
            evaluations: self.evaluations,
            best,
            bound: best.map(|_| self.fused.bound),
            ..Progress::default()
        }
    }
}

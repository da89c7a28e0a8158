//! A cascade on each design of a sweep.

use std::collections::HashMap;

use serde::Deserialize;

use super::survey::on_front;
use super::{Sweep, combinations, sweep};
use crate::base::error::{bail, ensure};
use crate::base::monitor::Monitor;
use crate::formats::json;
use crate::mapping::fusion::{Fused, FusedDesign};
use crate::mapping::spec::Objective;
use crate::mapping::timeloop::Inputs;
use crate::{Control, Result, Status, Summary};

/// What to find for a cascade.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FuseOptions {
    /// `edp` (the default), `energy`, `latency` or `last-level-accesses`.
    pub objective: Option<Objective>,
    /// Whether to find the off-chip traffic at every size of buffer too.
    pub curve: bool,
    /// The cascade is mapped on every combination of their values.
    pub sweeps: Vec<Sweep>,
}

impl FuseOptions {
    /// Reads a JSON object such as `{"objective": "energy", "curve": true}`.
    pub fn parse(text: &str) -> Result<Self> {
        json::parse(text)
    }
}

impl Inputs {
    /// The best mapping of the `workload` in the files, in which einsums may share loops and tiles.
    /// The designs of a sweep, and the curve, share the time limit.
    ///
    /// ```
    /// use plansmith::mapping::{FuseOptions, Inputs};
    ///
    /// let mut inputs = Inputs::new();
    /// inputs.file("examples/fusion/accelerator.yaml").file("examples/fusion/attention.yaml");
    /// let fused = inputs.fuse(&FuseOptions::default(), &Default::default())?;
    /// assert!(fused.off_chip_words < fused.unfused_off_chip_words);
    /// # Ok::<(), plansmith::Error>(())
    /// ```
    pub fn fuse(&self, options: &FuseOptions, control: &Control) -> Result<Fused> {
        let (monitor, sweeps) = (Monitor::start(control)?, &options.sweeps);
        ensure!(
            !sweeps.iter().any(|it| matches!(it, Sweep::Density(..))),
            "a cascade has no densities to sweep"
        );
        let (mut loaded, mut resized) = (HashMap::new(), sweep::Resized::default());
        let (mut designs, mut notes) = (Vec::new(), Vec::new());
        for combination in combinations(self, sweeps, 1)? {
            if !loaded.contains_key(&combination.defined) {
                loaded.insert(combination.defined.clone(), combination.inputs.load_cascade()?);
            }
            let layer = &loaded[&combination.defined].1;
            let mut problem = layer.problem.clone();
            for (sweep, &choice) in sweeps.iter().zip(&combination.choices) {
                let note = sweep.apply(choice, &mut problem, &layer.estimator, &mut resized)?;
                notes.extend(note.filter(|note| !notes.contains(note)));
            }
            designs.push((combination.settings, combination.defined, problem));
        }

        let (mut rows, mut summaries, mut best) = (Vec::new(), Vec::new(), None::<(usize, Fused)>);
        for (index, (settings, defined, problem)) in designs.iter().enumerate() {
            let stated = problem.metrics.clone()?.first().copied();
            let objective = options.objective.or(stated).unwrap_or(Objective::Edp);
            let share = 1.0 / (designs.len() - index + usize::from(options.curve)) as f64;
            let found = monitor
                .share(share, |control| loaded[defined].0.fuse(problem, objective, control))?;
            rows.push(row(settings, problem.architecture.area_um2(), &found));
            summaries.push(found.summary);
            let value = |it: &Fused| it.summary.objective.unwrap_or(f64::INFINITY);
            best =
                Some(best.filter(|best| value(&best.1) <= value(&found)).unwrap_or((index, found)));
        }
        let Some((index, mut fused)) = best else { bail!("a sweep has no values") };
        if options.curve {
            let (_, defined, problem) = &designs[index];
            fused.curve =
                monitor.share(1.0, |control| loaded[defined].0.curve(problem, control))?;
            fused.warnings.extend(
                fused
                    .curve
                    .is_none()
                    .then(|| "the time ran out before the curve; give more seconds".into()),
            );
        }
        if !sweeps.is_empty() {
            let marks = on_front(
                &rows.iter().map(|row| Some((row.area_um2, row.edp?))).collect::<Vec<_>>(),
            );
            rows.iter_mut().zip(marks).for_each(|(row, mark)| row.on_front = mark);
            (fused.summary, fused.designs) = (summary_of_all(fused.summary, &summaries), rows);
            fused.sweeps = sweeps.iter().map(|sweep| sweep.column().0).collect();
            fused.notes.extend(notes);
        }
        Ok(fused)
    }
}

fn row(settings: &[String], area_um2: f64, found: &Fused) -> FusedDesign {
    let Fused { energy_pj, cycles, edp, unfused_energy_pj, unfused_cycles, .. } = *found;
    let (settings, status) = (settings.to_vec(), found.summary.status);
    FusedDesign {
        settings,
        status,
        area_um2,
        energy_pj,
        cycles,
        edp,
        unfused_energy_pj,
        unfused_cycles,
        on_front: false,
    }
}

/// The best design's objective, and the least bound of any design that may have a mapping.
fn summary_of_all(best: Summary, all: &[Summary]) -> Summary {
    let open = || all.iter().filter(|summary| summary.status != Status::Infeasible);
    let bound = open().try_fold(f64::INFINITY, |least, summary| Some(least.min(summary.bound?)));
    let status = Status::of(
        best.objective.is_some(),
        open().all(|summary| summary.status == Status::Optimal),
    );
    Summary::new(
        status,
        best.objective,
        best.objective.and(bound),
        all.iter().map(|it| it.evaluations).sum(),
    )
}

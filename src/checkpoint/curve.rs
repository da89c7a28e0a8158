//! Time against memory.

use serde::Serialize;

use super::coarse::{self, Coarse};
use super::meter::Meter;
use super::needs::{Accounting, Needs};
use super::search::{Rough, Search};
use super::segments::segments;
use super::walk::{Guide, ROUNDING, Reading, keep_all};
use super::{Chain, Schedule};
use crate::formats::plot::{Chart, Marks};
use crate::{Control, Result};

/// The tables get about this many costs, 256 MB of them.
const COSTS: usize = 32_000_000;
const SAMPLES: usize = 256;

/// The replayed peak and the time of one schedule.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// A budget in which the schedule fits exactly.
    pub memory_bytes: u64,
    /// Its time.
    pub time_s: f64,
}

/// The fastest schedules found, from the smallest budget that works to one with no recomputation.
#[derive(Debug, Clone, PartialEq)]
pub struct Curve {
    points: Vec<Point>,
}

/// The whole curve, from one set of tables. Stopped early by `control`, it is rougher.
pub fn curve(chain: &Chain, control: &Control) -> Result<Curve> {
    let meter = &Meter::start(control)?;
    let mut points = Vec::new();
    for length in coarse::lengths(chain) {
        let Some(coarse) = Coarse::new(chain, length, meter)? else { break };
        sample_curve(&coarse.chain, meter, &mut |schedule| {
            points.push(Point::of(&coarse.expand(schedule)?));
            Ok(())
        })?;
    }
    sample_curve(chain, meter, &mut |schedule| {
        points.push(Point::of(schedule));
        Ok(())
    })?;
    points.sort_by(|a, b| a.memory_bytes.cmp(&b.memory_bytes).then(a.time_s.total_cmp(&b.time_s)));
    points.dedup_by(|later, kept| later.time_s >= kept.time_s * (1.0 - ROUNDING));
    Ok(Curve { points })
}

type Collector<'a> = &'a mut dyn FnMut(&Schedule) -> Result<()>;

/// Schedules for budgets from the smallest to the one that needs no recomputation.
fn sample_curve(chain: &Chain, meter: &Meter, collect: Collector) -> Result<()> {
    let (stages, plain) = (chain.stages(), keep_all(chain)?);
    let needs = &Needs::new(chain, Accounting::Exact)?;
    let free = (plain.peak_memory_bytes() - chain.x()[0]) as i64;
    let search = Search { needs, least: &needs.least()?, meter, free };
    let slots = (2 * COSTS / stages.pow(2)).clamp(250, 16_000);
    match search.bounds(search.affordable(slots))? {
        Some(mut bounds) => {
            search.refine(&mut bounds, 32 * stages)?;
            sample(&search, &bounds, free / slots as i64, collect)?;
        }
        None => sample(&search, &Rough::new(chain), 0, collect)?,
    }
    collect(&plain)
}

fn sample(search: &Search, guide: &impl Guide, unit: i64, collect: Collector) -> Result<()> {
    let chain = search.needs.chain;
    let least = search.least[(0, chain.stages())];
    for index in 0..SAMPLES {
        let stopped = !search.meter.proceed();
        if stopped && index % (SAMPLES / 8) != 0 {
            continue;
        }
        // Denser where memory is scarce, since the time changes fastest there.
        let share = (index as f64 / SAMPLES as f64).powf(1.5);
        let free = least + ((search.free - least) as f64 * share) as i64;
        for spare in [0, 2 * unit] {
            collect(&search.walk(guide, free, Reading::Spare(spare))?)?;
        }
        if stopped && let Some(schedule) = segments(chain, free as u64 + chain.x()[0])? {
            collect(&schedule)?;
        }
    }
    Ok(())
}

impl Point {
    fn of(schedule: &Schedule) -> Self {
        Self { memory_bytes: schedule.peak_memory_bytes(), time_s: schedule.time_s() }
    }
}

impl Curve {
    /// By rising memory and falling time. The first is at the smallest budget.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// A plot of the curve.
    pub fn to_svg(&self) -> String {
        self.plot(None)
    }

    /// The plot, with one schedule marked on it.
    pub(crate) fn plot(&self, chosen: Option<&Schedule>) -> String {
        let place = |point: &Point| (point.memory_bytes as f64 / f64::from(1 << 20), point.time_s);
        let mut chart =
            Chart::new("Time against memory", "peak memory (MiB)", "time of a step (s)");
        chart.add("fastest found", Marks::Steps(self.points.iter().map(place).collect()));
        if let Some(schedule) = chosen {
            chart.add("this schedule", Marks::Points(vec![place(&Point::of(schedule))]));
        }
        chart.to_svg()
    }
}

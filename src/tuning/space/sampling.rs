//! Finding configurations that meet the constraints, without listing the space.
//!
//! Parameters that constraints tie together are listed by backtracking where they are few, as in
//! Rasch and others' chains of trees ("Efficient auto-tuning of parallel programs with interdependent
//! tuning parameters", 2021). Other constraints are repaired one parameter at a time, as WalkSAT
//! does (Selman, Kautz and Cohen, 1994).

use rand::Rng;
use rand::seq::IndexedRandom;

use super::parameters::{Parameters, Point, Rule};
use crate::Result;
use crate::base::error::bail;
use crate::base::monitor::{Generator, generator};

/// Values that backtracking may try: to list all groups, and to list a whole space.
const LISTING_EFFORT: usize = 1_500_000;
/// The coordinates that one listing may hold.
const LISTED_COORDINATES: usize = 2_000_000;
/// Evaluations of constraints, to find a first valid configuration.
const FIRST_EFFORT: usize = 4_000_000;
/// Random configurations on which each rule is tried, to find one that cannot be worked out.
const PROBES: usize = 64;
/// Values of one parameter that a repair tries: all up to this many, and else a few at random.
const SCANNED_LEVELS: u64 = 1024;
const DRAWN_LEVELS: u64 = 32;
/// Rows of a group among which a repair takes the nearest.
const COMPARED_ROWS: usize = 48;

pub(super) struct Group {
    parameters: Vec<usize>,
    /// The valid coordinates of those parameters, row after row.
    rows: Vec<f64>,
}

/// Lists the valid values of some parameters, on which no rule about the others may bear.
struct Backtracking<'a> {
    space: &'a Parameters,
    order: &'a [usize],
    /// The constraints that can be checked once each parameter in that order has its value.
    due: Vec<Vec<&'a Rule>>,
    point: Point,
    rows: Vec<f64>,
    most_rows: usize,
    effort: &'a mut usize,
}

impl Backtracking<'_> {
    /// Whether it came to the end within its limits.
    fn extend(&mut self, depth: usize) -> Result<bool> {
        let Some(&at) = self.order.get(depth) else {
            self.rows.extend(self.order.iter().map(|&at| self.point[at]));
            let most = LISTED_COORDINATES.min(self.most_rows.saturating_mul(self.order.len()));
            return Ok(self.rows.len() <= most);
        };
        let is_present = self.space.is_present(at, &self.point)?;
        let levels = if is_present { self.space.all[at].domain.levels() } else { Some(1) };
        let Some(levels) = levels.filter(|&levels| levels <= *self.effort as u64) else {
            return Ok(false);
        };
        *self.effort -= levels as usize;
        'levels: for level in 0..levels {
            self.point[at] = if is_present { level as f64 } else { f64::NAN };
            for constraint in &self.due[depth] {
                if !self.space.meets(constraint, &self.point)? {
                    continue 'levels;
                }
            }
            if !self.extend(depth + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Parameters {
    /// `order` rises. `None` if there are too many rows, or they take too long to find.
    fn list(
        &self,
        order: &[usize],
        most_rows: usize,
        effort: &mut usize,
    ) -> Result<Option<Vec<f64>>> {
        // Each parameter takes a frame of the stack.
        if order.len() > 500 {
            return Ok(None);
        }
        let due =
            |at| self.constraints.iter().filter(|it| it.parameters.last() == Some(at)).collect();
        let (due, point) = (order.iter().map(due).collect(), vec![0.0; self.all.len()]);
        let mut search =
            Backtracking { space: self, order, due, point, rows: Vec::new(), most_rows, effort };
        Ok(search.extend(0)?.then_some(search.rows))
    }

    /// All valid configurations, if there are no more than `most`.
    pub(super) fn all_points(&self, most: usize) -> Result<Option<Vec<Point>>> {
        if self.all.iter().any(|it| it.domain.levels().is_none()) {
            return Ok(None);
        }
        let order: Vec<usize> = (0..self.all.len()).collect();
        let rows = self.list(&order, most, &mut { LISTING_EFFORT })?;
        Ok(rows.map(|rows| rows.chunks(order.len()).map(Point::from).collect()))
    }

    /// The sets of parameters that constraints tie together, each in rising order.
    fn tied(&self) -> Vec<Vec<usize>> {
        let mut sets: Vec<Vec<usize>> = Vec::new();
        for Rule { parameters, .. } in &self.constraints {
            let meets = |set: &mut Vec<usize>| parameters.iter().any(|at| set.contains(at));
            let mut joined: Vec<usize> = sets.extract_if(.., meets).flatten().collect();
            joined.extend(parameters);
            joined.sort_unstable();
            joined.dedup();
            sets.push(joined);
        }
        sets
    }

    /// Lists the groups and finds an example; refuses rules that cannot be worked out or met.
    pub(super) fn prepare_sampling(mut self) -> Result<Self> {
        let mut random = generator(0, 0);
        for _ in 0..if self.has_rules() { PROBES } else { 0 } {
            let mut point = vec![f64::NAN; self.all.len()];
            for (at, parameter) in self.all.iter().enumerate() {
                if self.is_present(at, &point).map_err(|e| e.at("when").at(&parameter.name))? {
                    point[at] = parameter.domain.draw(&mut random);
                }
            }
            for constraint in &self.constraints {
                let holds = self.meets(constraint, &point).map_err(|e| e.at("constraint"))?;
                if !holds && constraint.parameters.is_empty() {
                    bail!("no configuration meets `{}`", constraint.text);
                }
            }
        }
        let mut effort = LISTING_EFFORT;
        for parameters in self.tied() {
            if parameters.is_empty() || parameters.iter().any(|&at| self.all[at].when.is_some()) {
                continue;
            }
            match self.list(&parameters, usize::MAX, &mut effort)? {
                Some(rows) if rows.is_empty() => {
                    let names: Vec<_> = parameters.iter().map(|&at| &*self.all[at].name).collect();
                    bail!("no configuration meets the constraints on {}", names.join(", "));
                }
                Some(rows) => self.groups.push(Group { parameters, rows }),
                None => {}
            }
        }
        let mut sampler = Sampler { space: &self, random: &mut random, effort: FIRST_EFFORT };
        let mut found = None;
        while found.is_none() && sampler.effort > 0 {
            found = sampler.draw();
        }
        let Some(example) = found else {
            bail!(
                "no configuration that meets the constraints was found in {FIRST_EFFORT} tries. If \
                 one is an equation, work that parameter out in the trial instead"
            );
        };
        Ok(Self { example, ..self })
    }
}

/// Gives only valid configurations.
pub(in crate::tuning) struct Sampler<'a> {
    pub space: &'a Parameters,
    pub random: &'a mut Generator,
    /// The evaluations of constraints that repairs may still spend.
    pub effort: usize,
}

impl Sampler<'_> {
    pub fn example(&self) -> Point {
        self.space.example.clone()
    }

    pub fn draw(&mut self) -> Option<Point> {
        let mut point = vec![f64::NAN; self.space.all.len()];
        for Group { parameters, rows } in &self.space.groups {
            let row = self.random.random_range(0..(rows.len() / parameters.len()) as u64) as usize;
            parameters
                .iter()
                .zip(&rows[row * parameters.len()..])
                .for_each(|(&at, &to)| point[at] = to);
        }
        self.repair(point, None)
    }

    /// Changes a parameter or a few, or else moves along all ranges by about `reach` of each.
    pub fn near(&mut self, from: &[f64], reach: f64) -> Option<Point> {
        let all = &self.space.all;
        let is_free = |&at: &usize| !from[at].is_nan() && all[at].domain.varies();
        let free: Vec<usize> = (0..all.len()).filter(is_free).collect();
        let (mut point, mut at) = (from.to_vec(), *free.choose(self.random)?);
        if all[at].domain.continuum().is_some() && self.random.random_bool(0.6) {
            for at in free.into_iter().filter(|&at| all[at].domain.continuum().is_some()) {
                point[at] = all[at].domain.near(from[at], reach, self.random);
            }
            return self.repair(point, None);
        }
        loop {
            point[at] = all[at].domain.near(from[at], reach, self.random);
            if self.random.random_bool(0.6) {
                return self.repair(point, Some(at));
            }
            at = *free.choose(self.random)?;
        }
    }

    /// Gives values to the parameters that are present, and to no others.
    fn settle(&mut self, point: &mut [f64]) {
        for (at, parameter) in self.space.all.iter().enumerate() {
            if !self.space.is_present(at, point).unwrap_or(false) {
                point[at] = f64::NAN;
            } else if point[at].is_nan() {
                point[at] = parameter.domain.draw(self.random);
            }
        }
    }

    fn meets(&mut self, constraint: &Rule, point: &[f64]) -> bool {
        self.effort = self.effort.saturating_sub(1);
        self.space.meets(constraint, point).unwrap_or(false)
    }

    /// A valid point near this one, if possible with the same value at `kept`.
    fn repair(&mut self, mut point: Point, kept: Option<usize>) -> Option<Point> {
        let space = self.space;
        for _ in 0..8 + 4 * space.constraints.len() {
            self.settle(&mut point);
            let Some(broken) = space.constraints.iter().find(|it| !self.meets(it, &point)) else {
                return Some(point);
            };
            let first = broken.parameters.first().filter(|_| self.effort > 0)?;
            match space.groups.iter().find(|group| group.parameters.contains(first)) {
                Some(group) => self.take_near_row(group, &mut point, kept),
                None => self.mend(broken, &mut point, kept)?,
            }
        }
        None
    }

    fn take_near_row(
        &mut self,
        Group { parameters, rows }: &Group,
        point: &mut [f64],
        kept: Option<usize>,
    ) {
        let (width, count) = (parameters.len(), (rows.len() / parameters.len()) as u64);
        let changes = |row: &&[f64]| {
            let changed = parameters.iter().zip(*row).filter(|&(&at, &to)| point[at] != to);
            changed.map(|(&at, _)| if Some(at) == kept { width } else { 1 }).sum::<usize>()
        };
        let row = |_| &rows[self.random.random_range(0..count) as usize * width..][..width];
        let nearest = (0..COMPARED_ROWS).map(row).min_by_key(changes).unwrap_or_default();
        parameters.iter().zip(nearest).for_each(|(&at, &to)| point[at] = to);
    }

    /// Gives one of the constraint's parameters a value that meets it, or else any value.
    fn mend(&mut self, broken: &Rule, point: &mut [f64], kept: Option<usize>) -> Option<()> {
        let all = &self.space.all;
        let is_free = |at: &usize| all[*at].domain.varies() && Some(*at) != kept;
        let free: Vec<usize> = broken.parameters.iter().copied().filter(is_free).collect();
        let at = *free.choose(self.random)?;
        let domain = &all[at].domain;
        let scanned = domain.levels().filter(|&levels| levels <= SCANNED_LEVELS);
        let start = domain.draw(self.random) as u64;
        for tried in 0..scanned.unwrap_or(DRAWN_LEVELS) {
            point[at] = match scanned {
                Some(levels) => ((start + tried) % levels) as f64,
                None => domain.draw(self.random),
            };
            if self.meets(broken, point) {
                return Some(());
            }
        }
        // Constraints mostly bound a product or a sum from above, so low values are tried more often.
        point[at] = match domain.levels() {
            Some(levels) => {
                ((levels + 1) as f64).powf(self.random.random()).floor().min(levels as f64) - 1.0
            }
            None => domain.draw(self.random).min(point[at]),
        };
        Some(())
    }
}

//! A job's three searches: every call on all GPUs, the allocation in use, and the best.

use super::answer::{Allocation, Answer};
use super::offers::{Enumerator, Offer};
use super::space::Space;
use super::{Job, Target, degrees};
use crate::base::error::ensure;
use crate::base::watch::Watch;
use crate::placement::problem::candidates::Choice;
use crate::placement::{Mesh, Options, Plan, Problem, Solution};
use crate::{Control, Result};

/// Rounds without a gain after which a search stops: the estimates are not exact enough to be worth
/// the last thousandth. A search of fixed meshes needs fewer.
const PATIENCE: u64 = 64;
const PATIENCE_ON_FIXED_MESHES: u64 = 12;

/// A space, and what a search of it found.
pub(super) struct Searched<'a> {
    pub(super) space: Space<'a>,
    pub(super) problem: Problem,
    pub(super) solution: Solution,
}

impl Searched<'_> {
    /// The best plan, or else the nearest miss.
    pub(super) fn choices(&self) -> Option<&[Choice]> {
        self.solution
            .plans
            .first()
            .or(self.solution.nearest_miss.as_ref())
            .map(|ranked| &ranked.choices[..])
    }
}

fn borrowed(offers: &[Vec<Offer>], keep: impl Fn(&Offer) -> bool) -> Vec<Vec<&Offer>> {
    offers.iter().map(|offers| offers.iter().filter(|offer| keep(offer)).collect()).collect()
}

impl Job {
    /// Enumerates and estimates the candidates, and finds the best plan among them; with a target,
    /// among those that it can run. The search also ends once it has long gained nothing.
    pub fn search(
        &self,
        target: Option<Target>,
        options: &Options,
        control: &Control,
    ) -> Result<Answer> {
        let watch = &Watch::start(control)?;
        let enumerator = &mut Enumerator::new(self, target)?;
        let offers = self.offers(enumerator)?;
        self.search_offers(offers, enumerator, options, watch)
    }

    /// Each call's offers on this job's meshes.
    pub(super) fn offers(&self, enumerator: &mut Enumerator) -> Result<Vec<Vec<Offer>>> {
        let mut sizes: Vec<u32> = self.meshes(enumerator.target).iter().map(Mesh::gpus).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let mut offers = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            offers.push(enumerator.offers(index, &sizes)?);
            ensure!(
                !offers[index].is_empty(),
                "no dp, tp and pp suit {} on {} to {} GPUs, with its {} sequences",
                call.name,
                sizes[0],
                self.gpus(),
                call.sequences
            );
        }
        Ok(offers)
    }

    pub(super) fn search_offers(
        &self,
        mut offers: Vec<Vec<Offer>>,
        enumerator: &mut Enumerator,
        options: &Options,
        watch: &Watch,
    ) -> Result<Answer> {
        let target = enumerator.target;
        let mut meshes = self.meshes(target);
        let mut own_offers = Vec::new();
        for (call, placed) in self
            .current
            .iter()
            .flat_map(|plan| self.calls.iter().filter_map(|call| plan.get(&call.name)))
            .enumerate()
        {
            own_offers.push(enumerator.offers_at(call, degrees(placed.degrees()))?);
            // So that the best plan is no worse than the one in use.
            if target.is_none() {
                meshes.extend((!meshes.contains(&placed.mesh)).then(|| placed.mesh.clone()));
                if offers[call].iter().all(|offer| offer.degrees != degrees(placed.degrees())) {
                    offers[call].extend(own_offers[call].iter().cloned());
                }
            }
        }
        let current = self
            .current
            .as_ref()
            .map(|plan| self.search_current(plan, &own_offers, watch))
            .transpose()?;
        let baseline = self.search_all_gpus(&offers, target, watch)?;

        let space = Space { meshes, offers: borrowed(&offers, |_| true) };
        let leading: Vec<usize> =
            (0..space.meshes.len()).filter(|&at| space.meshes[at].first_gpu() == Some(0)).collect();
        let is_leading = |call: usize| {
            target.is_some_and(|target| target.starts_at_first_gpu(&self.calls[call]))
        };
        let mut problem = space.problem(self, |call| is_leading(call).then(|| leading.clone()))?;
        problem.rule = target.and_then(|target| target.rule(self, &space));
        let starts = current
            .iter()
            .chain(&baseline)
            .filter_map(|known| space.adopt(&known.space, known.choices()?));
        let is_allowed = |plan: &Vec<Choice>| {
            plan.iter()
                .enumerate()
                .all(|(call, at)| !is_leading(call) || leading.contains(&(at.mesh as usize)))
        };
        let solution = problem.search_from(
            &starts.filter(is_allowed).collect::<Vec<_>>(),
            PATIENCE,
            options,
            watch,
        )?;

        let [current, baseline] = [current, baseline]
            .map(|known| known.and_then(|known| Allocation::first_of(self, &known)));
        Answer::new(self, target, Searched { space, problem, solution }, baseline, current)
    }

    /// The best settings for the meshes and degrees of the allocation in use.
    fn search_current<'a>(
        &self,
        plan: &Plan,
        offers: &'a [Vec<Offer>],
        watch: &Watch,
    ) -> Result<Searched<'a>> {
        let meshes =
            self.calls.iter().filter_map(|call| Some(plan.get(&call.name)?.mesh.clone())).collect();
        let space = Space { meshes, offers: borrowed(offers, |_| true) };
        let problem = space.problem(self, |call| Some(vec![call]))?;
        let solution =
            problem.search_from(&[], PATIENCE_ON_FIXED_MESHES, &Options::default(), watch)?;
        Ok(Searched { space, problem, solution })
    }

    /// The best degrees with every call on all GPUs, if each call has any.
    fn search_all_gpus<'a>(
        &self,
        offers: &'a [Vec<Offer>],
        target: Option<Target>,
        watch: &Watch,
    ) -> Result<Option<Searched<'a>>> {
        let offers = borrowed(offers, |offer| offer.degrees.gpus() == self.gpus());
        if offers.iter().any(Vec::is_empty) {
            return Ok(None);
        }
        let space = Space { meshes: vec![Mesh::range(0, self.gpus())], offers };
        let mut problem = space.problem(self, |_| None)?;
        problem.rule = target.and_then(|target| target.rule(self, &space));
        let solution =
            problem.search_from(&[], PATIENCE_ON_FIXED_MESHES, &Options::default(), watch)?;
        Ok(Some(Searched { space, problem, solution }))
    }
}

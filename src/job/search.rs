//! A job's three searches: the allocation in use, every call on all GPUs, and the best.

use super::algorithm::Algorithm;
use super::answer::{Allocation, Answer};
use super::cost::Offer;
use super::current::parallelism;
use super::frontier::Joint;
use super::offers::Enumerator;
use super::space::Space;
use super::{Job, Target};
use crate::base::error::ensure;
use crate::base::monitor::Monitor;
use crate::llm::accuracy::Accuracy;
use crate::llm::{Constants, Lengths};
use crate::placement::problem::candidates::Choice;
use crate::placement::{Mesh, Options, Problem, Solution};
use crate::{Control, Result};

/// Rounds without a gain after which a search stops: the estimates are not exact enough to be worth
/// the last thousandth. A search of fixed meshes needs fewer.
const PATIENCE: u64 = 64;
const PATIENCE_ON_FIXED_MESHES: u64 = 12;

/// By call. Those of one engine have their offers at the same indices.
pub(super) type Offers = Vec<Vec<Offer>>;

/// A space, and what a search of it found.
pub(super) struct Searched<'a> {
    pub(super) space: Space<'a>,
    pub(super) problem: Problem,
    pub(super) solution: Solution,
}

/// The allocation in use, with the best of the settings that it leaves open.
pub(super) struct InUse {
    job: Job,
    allocation: Allocation,
    /// Each call's mesh and offer.
    plan: Vec<(Mesh, Offer)>,
}

impl Searched<'_> {
    /// The best plan, or else the nearest miss.
    pub(super) fn choices(&self) -> Option<&[Choice]> {
        let ranked = self.solution.plans.first().or(self.solution.nearest_miss.as_ref());
        ranked.map(|ranked| &ranked.choices[..])
    }
}

fn borrowed(offers: &Offers, keep: impl Fn(&Offer) -> bool) -> Vec<Vec<&Offer>> {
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
        let monitor = &Monitor::start(control)?;
        let corrected = self.corrected(monitor)?;
        // A job that was read from a run gets its framework's settings.
        let target = target.or(self.framework.filter(|_| self.source.is_some()));
        let job = corrected.for_target(target)?;
        let offers = job.offers(&mut Enumerator::new(&job, target)?, monitor.threads)?;
        let mut answer =
            job.search_offers(offers, target, corrected.in_use(monitor)?, options, monitor)?;
        answer.advise(target, monitor);
        Ok(answer)
    }

    /// Estimates the allocation in use, with no search for a better; `None` if the job gives none.
    pub fn estimate_current(&self) -> Result<Option<Allocation>> {
        let monitor = &Monitor::start(&Control::default().with_threads(1))?;
        self.corrected(monitor)?.score_current(monitor)
    }

    /// The same job under other constants, for `scripts/fit`.
    #[doc(hidden)]
    pub fn with_constants(&self, constants: &Constants) -> Self {
        let mut job = Self { constants: *constants, ..self.clone() };
        job.cluster.hardware.headroom = constants.headroom;
        if job.batch.has_usual_tail && constants.rl.length_spread != self.constants.rl.length_spread
        {
            let Lengths { mean, cap, .. } = self.batch.responses;
            job.batch.responses = Lengths::long_tailed(mean, cap, constants.rl.length_spread);
        }
        job
    }

    pub(super) fn accuracy(&self) -> String {
        let unseen = match self.framework {
            Some(framework @ (Target::Areal | Target::Realhf)) => {
                format!(" None was {}'s.", framework.name())
            }
            _ => String::new(),
        };
        Accuracy::RL_STEP.sentence(&self.cluster.hardware.gpu) + &unseen
    }

    /// A target is also the framework.
    pub(super) fn for_target(&self, target: Option<Target>) -> Result<Self> {
        let Some(target) = target else { return Ok(self.clone()) };
        let usual = (self.algorithm == Algorithm::Custom).then(|| self.spelled_out()).flatten();
        usual.as_ref().unwrap_or(self).under(Some(target))
    }

    fn add_joints(&self, leader: usize, joints: Vec<Joint>, offers: &mut Offers) {
        let members = self.members(leader);
        for joint in joints {
            members.iter().zip(joint).for_each(|(&member, offer)| offers[member].push(offer));
        }
    }

    fn leaders(&self) -> impl Iterator<Item = usize> {
        (0..self.calls.len()).filter(|&call| self.calls[call].leader.is_none())
    }

    /// Each call's offers on this job's meshes.
    pub(super) fn offers(&self, enumerator: &mut Enumerator, threads: usize) -> Result<Offers> {
        let mut sizes: Vec<u32> = self.meshes().iter().map(Mesh::gpus).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let mut offers = vec![Vec::new(); self.calls.len()];
        for leader in self.leaders() {
            self.add_joints(leader, enumerator.offers(leader, &sizes, threads), &mut offers);
            let call = &self.calls[leader];
            ensure!(
                !offers[leader].is_empty(),
                "no dp, tp and pp suit {} on {} to {} GPUs, with its {} sequences, its model's settings \
                 and the hosts' memory",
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
        mut offers: Offers,
        target: Option<Target>,
        in_use: Option<InUse>,
        options: &Options,
        monitor: &Monitor,
    ) -> Result<Answer> {
        let mut meshes = self.meshes();
        // So that the best plan is no worse than the one in use, if that is one of this job's.
        let is_alike = |used: &&InUse| {
            let same_engines = used
                .job
                .calls
                .iter()
                .map(|it| it.leader)
                .zip(&self.calls)
                .all(|(ours, theirs)| theirs.leader.is_none() || ours == theirs.leader);
            let same_kind = |(call, (_, offer)): (usize, &(Mesh, Offer))| {
                (offer.precision, offer.lora_rank)
                    == (offers[call][0].precision, offers[call][0].lora_rank)
            };
            target.is_none()
                && used.allocation.overflow.is_none()
                && same_engines
                && used.plan.iter().enumerate().all(same_kind)
        };
        let mut starts = Vec::new();
        if let Some(used) = in_use.as_ref().filter(is_alike) {
            let mut add = |(offers, (mesh, offer)): (&mut Vec<Offer>, &(Mesh, Offer))| {
                meshes.extend((!meshes.contains(mesh)).then(|| mesh.clone()));
                offers.push(*offer);
                let mesh = meshes.iter().position(|known| known == mesh).unwrap_or(0);
                Choice { mesh: mesh as u32, layout: offers.len() as u32 - 1 }
            };
            starts.push(offers.iter_mut().zip(&used.plan).map(&mut add).collect::<Vec<_>>());
        }
        let baseline = self.search_all_gpus(&offers, monitor)?;

        let space = Space { meshes, offers: borrowed(&offers, |_| true) };
        let is_leading = |&at: &usize| space.meshes[at].first_gpu() == Some(0);
        let leading: Vec<usize> = (0..space.meshes.len()).filter(is_leading).collect();
        let mut problem =
            space.problem(self, |call| self.starts_at_first_gpu(call).then(|| leading.clone()))?;
        problem.rule = self.rule();
        starts.extend(
            baseline.iter().filter_map(|known| space.adopt(self, &known.space, known.choices()?)),
        );
        starts.retain(|plan| {
            let mut calls = plan.iter().enumerate();
            calls.all(|(call, at)| {
                !self.starts_at_first_gpu(call) || is_leading(&(at.mesh as usize))
            })
        });
        let solution = problem.search_from(&starts, PATIENCE, options, monitor)?;

        let baseline = baseline.and_then(|known| Allocation::first_of(self, &known));
        let searched = Searched { space, problem, solution };
        Answer::new(self, target, searched, baseline, in_use.map(|used| used.allocation))
    }

    pub(super) fn score_current(&self, monitor: &Monitor) -> Result<Option<Allocation>> {
        Ok(self.in_use(monitor)?.map(|used| used.allocation))
    }

    fn in_use(&self, monitor: &Monitor) -> Result<Option<InUse>> {
        let Some(current) = &self.current else { return Ok(None) };
        let (job, entries) = self.as_allocated(current);
        let enumerator = Enumerator::new(&job, None)?;
        let mut offers = vec![Vec::new(); job.calls.len()];
        for leader in job.leaders() {
            let joints = enumerator
                .offers_at(leader, parallelism(&entries[leader].0), |call| entries[call].1);
            job.add_joints(leader, joints, &mut offers);
        }
        let meshes = entries.iter().map(|(placed, _)| placed.mesh.clone()).collect();
        let space = Space { meshes, offers: borrowed(&offers, |_| true) };
        let problem = space.problem(&job, |call| Some(vec![call]))?;
        // It is small, so it is always settled: a limit on the main search must not change its score.
        let control = Control::default()
            .with_seconds(f64::INFINITY)
            .with_threads(1)
            .with_seed(monitor.control.seed);
        let solution = problem.search_from(
            &[],
            PATIENCE_ON_FIXED_MESHES,
            &Options::default(),
            &Monitor::start(&control)?,
        )?;
        let searched = Searched { space, problem, solution };
        let (Some(allocation), Some(choices)) =
            (Allocation::first_of(&job, &searched), searched.choices())
        else {
            return Ok(None);
        };
        let chosen = |(call, choice): (usize, &Choice)| {
            (entries[call].0.mesh.clone(), offers[call][choice.layout as usize])
        };
        let plan = choices.iter().enumerate().map(chosen).collect();
        Ok(Some(InUse { job, allocation, plan }))
    }

    /// The best degrees with every call on all GPUs, if each call has any.
    fn search_all_gpus<'a>(
        &self,
        offers: &'a Offers,
        monitor: &Monitor,
    ) -> Result<Option<Searched<'a>>> {
        let offers = borrowed(offers, |offer| offer.setup.parallelism.gpus() == self.gpus());
        if offers.iter().any(Vec::is_empty) {
            return Ok(None);
        }
        let space = Space { meshes: vec![Mesh::range(0, self.gpus())], offers };
        let mut problem = space.problem(self, |_| None)?;
        problem.rule = self.rule();
        let solution =
            problem.search_from(&[], PATIENCE_ON_FIXED_MESHES, &Options::default(), monitor)?;
        Ok(Some(Searched { space, problem, solution }))
    }
}

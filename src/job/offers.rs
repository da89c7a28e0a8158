//! The ways to run an engine: one call, and those that share its GPUs and degrees.
//!
//! How much memory an engine may spend depends on what shares its GPUs. So every way is kept that
//! no other beats in time, in peak memory and in the memory held between runs. The ways that are
//! tried do not depend on the GPU's size, so more memory never loses a plan.

use std::collections::HashMap;

use super::cost::{Offer, Sequences, Standing};
use super::frontier::{Frontier, Joint};
use super::roles::FixedSettings;
use super::{Job, Target};
use crate::Result;
use crate::base::monitor::for_each;
use crate::llm::candidates::{self, Choices};
use crate::llm::cost::Part;
use crate::llm::{GIB, Parallelism, Recompute, Setup, SetupKeys};
use crate::placement::Kind;

/// A generator's memory is tried at this many sizes for each doubling.
const SIZES_IN_AN_OCTAVE: f64 = 12.0;
/// A cache that is too small never comes free, even where the tail hides the wait: an engine
/// preempts sequences and computes them again.
const PREEMPTION: f64 = 0.02;
/// What a serving engine's share holds beside its weights and cache: CUDA graphs, and its sampler's peak.
pub(super) const ENGINE_SLACK_BYTES: f64 = GIB;
/// The share of a GPU that the frameworks' recipes give a generator: beside a trainer, and alone.
const USUAL_MEMORY_SHARES: [f64; 2] = [0.6, 0.8];

/// Offers do not depend on the number of nodes, so one enumerator serves a whole sweep.
pub(super) struct Enumerator<'a> {
    job: &'a Job,
    pub(super) target: Option<Target>,
    /// If given, the degrees to which each call is kept, but for its dp.
    pub(super) only: Option<Vec<Parallelism>>,
    /// By leading call and number of GPUs.
    known: HashMap<(usize, u32), Vec<Joint>>,
}

/// One call of an engine.
struct Member {
    call: usize,
    fixed: FixedSettings,
    sequences: Sequences,
    standing: Standing,
    /// The member whose weights it uses.
    holder: usize,
}

struct EngineCalls<'a> {
    job: &'a Job,
    target: Option<Target>,
    members: Vec<Member>,
    /// Whether unstated settings are the framework's usual ones, and not the best.
    is_usual: bool,
    /// What each GPU may put in its host's memory.
    host_bytes: f64,
}

impl<'a> Enumerator<'a> {
    pub(super) fn new(job: &'a Job, target: Option<Target>) -> Result<Self> {
        target.map_or(Ok(()), |target| target.check(job))?;
        Ok(Self { job, target, only: None, known: HashMap::new() })
    }

    fn engine(
        &self,
        leader: usize,
        stated: impl Fn(usize) -> FixedSettings,
        is_usual: bool,
    ) -> EngineCalls<'a> {
        let (job, calls) = (self.job, self.job.members(leader));
        let member = |&call: &usize| {
            let holder = job.holder_of(call);
            let mut own = job.role_of(call).fixed;
            if job.calls[call].kind == Kind::Generate {
                own.setup = SetupKeys::default();
            }
            // A pass runs as its trainer is set up, but for the size of its micro-batches.
            let mut of_holder = stated(holder);
            of_holder.setup.micro_batch = None;
            Member {
                call,
                fixed: stated(call).or(of_holder).or(own),
                sequences: job.sequences(call),
                standing: job.standing(call),
                holder: calls.iter().position(|&other| other == holder).unwrap_or(0),
            }
        };
        let (members, host_bytes) =
            (calls.iter().map(member).collect(), job.cluster.host_bytes_per_gpu());
        EngineCalls { job, target: self.target, members, is_usual, host_bytes }
    }

    /// Every way to run an engine on meshes of these sizes. Where none on a size fits a GPU, the
    /// leanest stays, to tell how far from fitting the job is.
    pub(super) fn offers(&mut self, leader: usize, sizes: &[u32], threads: usize) -> Vec<Joint> {
        let engine = self.engine(leader, |_| FixedSettings::default(), false);
        let missing = sizes.iter().rev().filter(|&&gpus| !self.known.contains_key(&(leader, gpus)));
        let mut found: Vec<(u32, Vec<Joint>)> = missing.map(|&gpus| (gpus, Vec::new())).collect();
        let only = self.only.as_ref().map(|only| only[leader]);
        for_each(&mut found, threads, |(gpus, joints)| {
            let mut degrees = engine.degrees_on(*gpus);
            degrees.retain(|it| only.is_none_or(|only| *it == Parallelism { dp: it.dp, ..only }));
            // AReaL's colocated generator has a replica on each GPU, so those must not be beaten.
            let is_apart = |it: &Parallelism| {
                engine.job.framework == Some(Target::Areal) && it.tp * it.pp == 1
            };
            let (unsplit, split): (Vec<_>, Vec<_>) = degrees.into_iter().partition(is_apart);
            *joints =
                [split, unsplit].iter().flat_map(|degrees| engine.frontier(degrees)).collect();
        });
        self.known.extend(found.into_iter().map(|(gpus, joints)| ((leader, gpus), joints)));
        sizes.iter().flat_map(|&gpus| &self.known[&(leader, gpus)]).cloned().collect()
    }

    /// The ways at degrees of the user's own, with what the user has said of each call.
    pub(super) fn offers_at(
        &self,
        leader: usize,
        at: Parallelism,
        stated: impl Fn(usize) -> FixedSettings,
    ) -> Vec<Joint> {
        let engine = EngineCalls {
            target: None,
            ..self.engine(leader, stated, self.job.framework.is_some())
        };
        let experts = engine.members.iter().map(|member| &self.job.role_of(member.call).model);
        let open = candidates::expert_degrees(
            &self.job.role_of(leader).model,
            at.tp,
            at.dp * at.tp * at.cp,
        );
        let open =
            open.filter(|&ep| experts.clone().all(|model| model.experts().is_multiple_of(ep)));
        let degrees: Vec<Parallelism> = match engine.members[0].fixed.has_open_ep {
            true => open.map(|ep| Parallelism { ep, ..at }).collect(),
            false => vec![at],
        };
        let joints = engine.frontier(&degrees);
        // What the user runs is scored even if we doubt that the host has room for it.
        if joints.is_empty() {
            EngineCalls { host_bytes: f64::INFINITY, ..engine }.frontier(&degrees)
        } else {
            joints
        }
    }

    /// The estimate that a time measured at these degrees is compared with.
    pub(super) fn usual_time_s(&self, call: usize, at: Parallelism) -> f64 {
        let leader = self.job.leader_of(call);
        let member = self.job.members(leader).iter().position(|&it| it == call).unwrap_or(0);
        self.offers_at(leader, at, |_| FixedSettings::default())[0][member].cost.time.total()
    }
}

impl EngineCalls<'_> {
    fn degrees_on(&self, gpus: u32) -> Vec<Parallelism> {
        let (job, hardware) = (self.job, &self.job.cluster.hardware);
        let of = |member: &Member| {
            let model = &job.role_of(member.call).model;
            let mut all = match job.calls[member.call].kind {
                Kind::Generate => candidates::for_serving(model, hardware, gpus),
                _ => candidates::for_training(model, hardware, gpus, job.batch.max_tokens()),
            };
            all.retain(|&it| {
                it.dp <= member.sequences.count
                    && member.fixed.setup.check_with(it, model.depth()).is_ok()
            });
            all
        };
        let mut degrees = of(&self.members[0]);
        for (_, member) in
            self.members.iter().enumerate().skip(1).filter(|(at, it)| it.holder == *at)
        {
            let theirs = of(member);
            degrees.retain(|it| theirs.contains(it));
        }
        degrees
    }

    /// Fastest first.
    fn frontier(&self, degrees: &[Parallelism]) -> Vec<Joint> {
        let mut frontier = Frontier::default();
        for &parallelism in degrees {
            for setup in self.setups(parallelism) {
                let ways = self
                    .members
                    .iter()
                    .map(|member| self.ways(member, &self.setup_of(member, setup)));
                let ways: Vec<Vec<Offer>> = ways.collect();
                if ways.iter().all(|ways| !ways.is_empty()) {
                    self.combine(&ways, &mut frontier);
                }
            }
        }
        frontier.into_joints()
    }

    fn choices(&self, member: &Member) -> Choices<'_> {
        let (model, hardware) = (&self.job.role_of(member.call).model, &self.job.cluster.hardware);
        Choices { model, hardware, fixed: member.fixed.setup, mtp_depth: 0 }
    }

    /// What all the members share: how the layers and the state are split.
    fn setups(&self, parallelism: Parallelism) -> Vec<Setup> {
        let (leader, choices) = (&self.members[0], self.choices(&self.members[0]));
        let kind = self.job.calls[leader.call].kind;
        if kind == Kind::Generate {
            return vec![Setup::plain(parallelism, choices.model.depth())];
        }
        // For a pass, 0 and 3 tell whether it holds its weights whole or split.
        let may_split = parallelism.tp * parallelism.pp * parallelism.ep == 1
            && self.job.framework != Some(Target::Realhf);
        let stages =
            match (kind, self.members.iter().find_map(|member| member.fixed.setup.zero_stage)) {
                (Kind::Train, Some(stage)) => vec![stage],
                (_, Some(stage)) => vec![if stage == 3 { 3 } else { 0 }],
                (_, None) => [u8::from(kind == Kind::Train)]
                    .into_iter()
                    .chain(may_split.then_some(3))
                    .collect(),
            };
        let styles = choices.cp_styles(parallelism);
        let mut setups: Vec<Setup> = (stages.into_iter())
            .flat_map(|stage| choices.layouts(parallelism, stage))
            .flat_map(|setup| styles.iter().map(move |&cp_style| Setup { cp_style, ..setup }))
            .collect();
        if kind != Kind::Train || self.is_usual {
            let fixed = &leader.fixed.setup;
            setups.retain(|setup| fixed.virtual_stages.is_some() || setup.virtual_stages == 1);
        }
        setups
    }

    /// A member with a model of another depth splits its own layers.
    fn setup_of(&self, member: &Member, shared: Setup) -> Setup {
        let [depth, leaders] =
            [member, &self.members[0]].map(|it| self.job.role_of(it.call).model.depth());
        let own = Setup::plain(shared.parallelism, depth).end_stage_layers;
        let usual = if depth == leaders { shared.end_stage_layers } else { own };
        let is_pass = self.job.calls[member.call].kind != Kind::Train;
        Setup {
            end_stage_layers: member.fixed.setup.end_stage_layers.unwrap_or(usual),
            zero_stage: if is_pass && shared.zero_stage < 3 { 0 } else { shared.zero_stage },
            ..shared
        }
    }

    fn allows(&self, member: &Member, setup: &Setup) -> bool {
        self.target.is_none_or(|target| target.allows(self.job, member.call, setup))
    }

    /// A member's ways with one layout. If none fits a GPU, the leanest alone.
    fn ways(&self, member: &Member, layout: &Setup) -> Vec<Offer> {
        match self.job.calls[member.call].kind {
            Kind::Generate if self.allows(member, layout) => self.generations(member, layout),
            Kind::Generate => Vec::new(),
            _ => self.passes(member, layout),
        }
    }

    fn generations(&self, member: &Member, layout: &Setup) -> Vec<Offer> {
        let (job, shard) = (self.job, self.job.shard(member.call, layout, &member.fixed));
        let generation = job.generation(member.call, &shard);
        let (least, full) = (generation.least_cache_bytes(), generation.full_cache_bytes);
        let unhindered_s = generation.cost(full).time.total();
        let offer = |cache_bytes: f64| {
            let mut cost = generation.cost(cache_bytes);
            let least_s = unhindered_s * (1.0 + PREEMPTION * (1.0 - cache_bytes / full));
            cost.time.add(Part::Engine, (least_s - cost.time.total()).max(0.0));
            let (waves, micro_batch) = generation.waves(cache_bytes);
            Offer::new(&shard, Setup { micro_batch, ..*layout }, waves, cost)
        };
        let fixed = generation.fixed_memory().total();
        let of_share =
            |share: f64| (share * job.cluster.hardware.gpu.memory_bytes - fixed).clamp(least, full);
        if let Some(share) = member.fixed.memory_share {
            let share = share - ENGINE_SLACK_BYTES / job.cluster.hardware.gpu.memory_bytes;
            return vec![offer(
                of_share(share).min((job.usable_bytes() - fixed).floor()).max(least),
            )];
        }
        let usual = of_share(USUAL_MEMORY_SHARES[usize::from(job.lag > 0)]);
        // Where the weights alone take the usual share, it is not the one in use.
        let most = if self.is_usual && usual > least { usual } else { full };
        let first = (SIZES_IN_AN_OCTAVE * libm::log2(fixed + least)).ceil() as i32;
        let sizes = (first..).map(|step| libm::exp2(f64::from(step) / SIZES_IN_AN_OCTAVE) - fixed);
        let caches = sizes.take_while(|&cache| cache < most).chain([most]);
        let fitting = caches.take_while(|cache| fixed + cache < job.usable_bytes());
        [least].into_iter().chain(fitting).map(offer).collect()
    }

    fn passes(&self, member: &Member, layout: &Setup) -> Vec<Offer> {
        let (job, choices) = (self.job, self.choices(member));
        let trains = job.calls[member.call].kind == Kind::Train;
        let mut savings = if trains { choices.savings() } else { vec![(Recompute::None, false)] };
        if self.is_usual && member.fixed.setup.recompute.is_none() {
            savings.retain(|(recompute, _)| matches!(recompute, Recompute::None | Recompute::Full));
        }
        let mut sizes =
            choices.micro_batches(member.sequences.count.div_ceil(layout.parallelism.dp));
        sizes.truncate(if self.is_usual { 1 } else { usize::MAX });
        let with = |(recompute, optimizer_on_cpu): (Recompute, bool), micro_batch| Setup {
            recompute,
            optimizer_on_cpu,
            micro_batch,
            ..*layout
        };
        savings.retain(|&saving| self.allows(member, &with(saving, sizes[0])));
        let Some(&leanest) = savings.last() else { return Vec::new() };

        let shard = job.shard(member.call, layout, &member.fixed);
        let offer = |setup: Setup| {
            job.pass(member.call, &shard, &setup, &job.packed(&member.sequences, &setup))
        };
        let fits = |offer: &Offer| offer.memory_bytes as f64 <= job.usable_bytes();
        let leanest = offer(with(leanest, sizes[0]));
        let mut ways = Vec::new();
        for &saving in savings.iter().filter(|_| fits(&leanest)) {
            for way in sizes.iter().map(|&size| offer(with(saving, size))).take_while(fits) {
                ways.push(way);
                if way.pieces == 1 {
                    break;
                }
            }
        }
        if ways.is_empty() { vec![leanest] } else { ways }
    }

    /// Joins the members' ways, for each choice of what is offloaded.
    fn combine(&self, ways: &[Vec<Offer>], frontier: &mut Frontier) {
        let (job, members) = (self.job, &self.members);
        let settled = |at: usize| {
            let member = &members[at];
            let stated = member.fixed.offload.or(job.usual_offload(member.call));
            if member.standing.is_refilled { Some(false) } else { stated }
        };
        let free: Vec<usize> = (0..members.len())
            .filter(|&at| members[at].holder == at && settled(at).is_none())
            .collect();
        for chosen in 0..1u32 << free.len() {
            let offloads = |at: usize| match free.iter().position(|&other| other == at) {
                Some(bit) => chosen >> bit & 1 == 1,
                None => settled(at) == Some(true),
            };
            let settle = |(member, ways): (&Member, &Vec<Offer>)| {
                ways.iter()
                    .map(|&way| job.settle(&member.standing, way, offloads(member.holder)))
                    .collect()
            };
            let lists: Vec<Vec<Offer>> = members.iter().zip(ways).map(settle).collect();
            frontier.add(&lists, [job.usable_bytes(), self.host_bytes]);
        }
    }
}

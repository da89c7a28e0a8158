//! Solves the recurrence of `states`, each state once.

use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::context::Contexts;
use super::floor::Allowance;
use super::front::{Dominance, Joiner, Label};
use super::states::{Choice, Setting, State};
use crate::Progress;
use crate::base::monitor::Monitor;

const MAX_BYTES: usize = 600 << 20;
/// What a state and a context take, with their share of the tables' spare room.
const STATE_BYTES: usize = 100;
const CONTEXT_BYTES: usize = 1000;
const STATES_BETWEEN_CHECKS: u64 = 256;

pub struct Solver<'a, const N: usize> {
    pub setting: &'a Setting<'a, N>,
    pub contexts: Contexts<N>,
    /// The allowance of the whole cascade. Its ceiling may only fall.
    pub whole: Allowance,
    pub dominance: Dominance,
    pub progress: Progress,
    monitor: &'a Monitor<'a>,
    fronts: HashMap<State, Range<u32>>,
    labels: Vec<Label<N>>,
    joiner: Joiner<N>,
    joined: Vec<Label<N>>,
}

impl<'a, const N: usize> Solver<'a, N> {
    pub fn new(
        setting: &'a Setting<'a, N>,
        (whole, dominance): (Allowance, Dominance),
        (monitor, progress): (&'a Monitor<'a>, Progress),
    ) -> Self {
        Self {
            setting,
            contexts: Contexts::default(),
            whole,
            dominance,
            progress,
            monitor,
            fronts: HashMap::default(),
            labels: Vec::new(),
            joiner: Joiner::new(dominance),
            joined: Vec::new(),
        }
    }

    /// Counts one step of work. `None` once a limit is reached.
    pub fn tick(&mut self) -> Option<()> {
        self.progress.evaluations += 1;
        if !self.progress.evaluations.is_multiple_of(STATES_BETWEEN_CHECKS) {
            return Some(());
        }
        let bytes = self.labels.len() * size_of::<Label<N>>()
            + self.fronts.len() * STATE_BYTES
            + self.contexts.len() * CONTEXT_BYTES;
        // A limit on evaluations waits for the first mapping.
        let must_go_on = || self.progress.best.is_none() && !self.monitor.stop.is_due();
        (bytes < MAX_BYTES && (self.monitor.proceed(self.progress) || must_go_on())).then_some(())
    }

    /// The Pareto front of a state. `None` once a limit is reached.
    pub fn front(&mut self, state: State) -> Option<&[Label<N>]> {
        let range = self.solve(state)?;
        Some(&self.labels[range])
    }

    fn solve(&mut self, state: State) -> Option<Range<usize>> {
        if let Some(known) = self.fronts.get(&state) {
            return Some(known.start as usize..known.end as usize);
        }
        self.tick()?;
        let limits = self.setting.limits(&self.contexts, state, self.whole);
        let mut parts = SmallVec::<[_; 8]>::new();
        if let Some((_, room)) = limits {
            for choice in self.choices(state).into_iter().filter(|it| it.label.words <= room) {
                let first = self.solve(choice.first)?;
                if !first.is_empty() {
                    let rest = choice.rest.map_or(Some(None), |rest| self.solve(rest).map(Some))?;
                    parts.push((choice.label, first, rest));
                }
            }
        }
        let front = &mut self.joined;
        front.clear();
        for (label, first, rest) in parts {
            let first = &self.labels[first];
            match rest {
                Some(rest) => self.joiner.chain((first, label), &self.labels[rest], front),
                None => front.extend(first.iter().map(|own| own.under(label))),
            }
        }
        if let State::Array { layer, shape, held } = state {
            let entries = self.setting.tables[layer as usize].at(shape, held);
            front.extend(entries.iter().map(|entry| Label { words: 0, cost: entry.cost }));
        } else if let Some((allowance, room)) = limits {
            front.retain(|label| label.words <= room && allowance.admits(&label.cost));
            self.joiner.reduce(front);
        }
        let start = self.labels.len();
        self.labels.extend_from_slice(front);
        self.fronts.insert(state, start as u32..self.labels.len() as u32);
        Some(start..self.labels.len())
    }

    fn choices(&mut self, state: State) -> SmallVec<[Choice<N>; 8]> {
        let mut choices = SmallVec::new();
        self.setting.choices(&mut self.contexts, state, &mut |choice| choices.push(choice));
        choices
    }

    /// The choice that made one of a solved state's labels, with the labels of its two parts.
    pub fn origin(&mut self, state: State, label: Label<N>) -> Option<(Choice<N>, [Label<N>; 2])> {
        let (choices, alone) = (self.choices(state), [Label::default()]);
        let known = |state: &State| {
            self.fronts
                .get(state)
                .map_or(&[][..], |it| &self.labels[it.start as usize..it.end as usize])
        };
        choices.into_iter().find_map(|choice| {
            let rests = choice.rest.as_ref().map_or(&alone[..], known);
            let mut pairs =
                known(&choice.first).iter().flat_map(|&a| rests.iter().map(move |&b| [a, b]));
            Some((
                choice,
                pairs.find(|[first, rest]| first.under(choice.label).then(*rest) == label)?,
            ))
        })
    }
}

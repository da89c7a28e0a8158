//! Several memories for one set of buffers: the most-used bytes go to the cheapest.

use std::str::FromStr;

use rand::Rng;
use serde::{Deserialize, Serialize};

use super::pack::{MAX_BYTES, Packed, Shapes, fill, lower_bound, pack};
use super::plan::{NameMap, Options, Plan};
use super::{MAX_DEVICES, within};
use crate::base::error::{check_limit, ensure};
use crate::base::monitor::{Monitor, generator};
use crate::formats::quantity;
use crate::{Error, Progress, Result, Status};

/// Orders in a row that may fail to improve a bank before it is left as it is.
const PATIENCE: u64 = 300;
/// Evaluations for the attempt to fit everything that is left into one bank.
const WHOLE_FIT: u64 = 200_000;

/// A memory in which buffers may lie, such as an SRAM.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Bank {
    /// The name of its arena.
    pub name: String,
    /// `None` for no limit.
    pub capacity_bytes: Option<u64>,
    /// Of using one byte once. By default, the bank's place in the list, from 1.
    pub cost: Option<f64>,
}

impl Bank {
    /// A bank with the default cost.
    pub fn new(name: impl Into<String>, capacity_bytes: Option<u64>) -> Self {
        Self { name: name.into(), capacity_bytes, cost: None }
    }

    /// Sets the cost.
    pub fn with_cost(self, cost: f64) -> Self {
        Self { cost: Some(cost), ..self }
    }

    fn room(&self) -> i64 {
        self.capacity_bytes.unwrap_or(u64::MAX).min(MAX_BYTES as u64) as i64
    }

    fn price(&self) -> f64 {
        self.cost.unwrap_or(1.0)
    }
}

impl FromStr for Bank {
    type Err = Error;

    /// `NAME[=CAPACITY][:COST]`, as in `sram=256KiB:1`.
    fn from_str(text: &str) -> Result<Self> {
        let (rest, cost) =
            text.split_once(':').map_or((text, None), |(rest, cost)| (rest, Some(cost)));
        let (name, size) =
            rest.split_once('=').map_or((rest, None), |(name, size)| (name, Some(size)));
        let capacity_bytes = size.map(quantity::bytes).transpose()?;
        Ok(Self {
            name: name.into(),
            capacity_bytes,
            cost: cost.map(quantity::number).transpose()?,
        })
    }
}

/// The banks with their costs filled in, the cheapest first.
pub(super) fn validated(banks: &[Bank]) -> Result<Vec<Bank>> {
    check_limit("banks", banks.len(), MAX_DEVICES)?;
    let mut sorted: Vec<Bank> = Vec::new();
    for (index, bank) in banks.iter().enumerate() {
        let (name, cost) = (&bank.name, bank.cost.unwrap_or(index as f64 + 1.0));
        ensure!(
            !name.is_empty() && sorted.iter().all(|other| other.name != *name),
            "bank {index} needs a name of its own"
        );
        ensure!(
            (0.0..1e18).contains(&cost),
            "bank {name:?}: its cost is {cost}; it must be 0 or more"
        );
        ensure!(
            bank.cost.is_some() == banks[0].cost.is_some(),
            "give a cost for every bank, or for none"
        );
        sorted.push(bank.clone().with_cost(cost));
    }
    sorted.sort_by(|a, b| a.price().total_cmp(&b.price()));
    Ok(sorted)
}

impl NameMap {
    pub(super) fn solve_in_banks(
        self,
        problems: &[Shapes],
        banks: &[Bank],
        options: &Options,
        monitor: &Monitor,
    ) -> Result<Plan> {
        ensure!(
            options.capacity.is_none(),
            "with banks, give each its capacity in place of one for all"
        );
        let mut used = (0..problems.len()).filter(|&arena| !problems[arena].items.is_empty());
        let arena = used.next().unwrap_or(0);
        ensure!(
            used.next().is_none(),
            "banks serve the buffers of one device, and there are several"
        );
        let (shapes, traffic) = (&problems[arena], &self.traffic[arena]);
        ensure!(
            shapes.items.iter().all(|item| item.fixed.is_none()),
            "a fixed offset says nothing of its bank"
        );

        let (mut left, mut spent): (Vec<usize>, _) = ((0..shapes.items.len()).collect(), 0);
        let (mut members, mut found) = (Vec::new(), Vec::new());
        for (index, bank) in banks.iter().enumerate() {
            let worth: Vec<f64> = left.iter().map(|&item| traffic[item]).collect();
            let offsets = match index + 1 == banks.len() || bank.capacity_bytes.is_none() {
                true => None,
                false => {
                    Some(choose(&shapes.subset(&left), &worth, bank.room(), monitor, &mut spent)?)
                }
            };
            let stays = |at: &usize| offsets.as_ref().is_none_or(|offsets| offsets[*at].is_some());
            let (inside, outside): (Vec<_>, Vec<_>) = (0..left.len()).partition(stays);
            members.push(inside.into_iter().map(|at| left[at]).collect::<Vec<_>>());
            found.push(offsets.map(|offsets| offsets.into_iter().flatten().collect::<Vec<i64>>()));
            left = outside.into_iter().map(|at| left[at]).collect();
        }
        let parts: Vec<Shapes> = members.iter().map(|items| shapes.subset(items)).collect();
        let mut packed = within(monitor, &mut spent, None, |monitor| {
            let (packed, evaluations) = pack(&parts, None, monitor);
            Ok((evaluations, packed))
        })?;
        for ((packed, part), offsets) in packed.iter_mut().zip(&parts).zip(found) {
            if let Some(offsets) = offsets.filter(|offsets| part.height(offsets) < packed.height) {
                *packed = Packed { height: part.height(&offsets), offsets, bound: packed.bound };
            }
        }

        let cost_in = |(bank, items): (&Bank, &Vec<usize>)| {
            items.iter().map(|&item| bank.price() * traffic[item]).sum::<f64>()
        };
        let cheapest =
            |item: usize| banks.iter().position(|bank| bank.room() >= shapes.items[item].size);
        let mut ideal = vec![Vec::new(); banks.len()];
        (0..traffic.len()).for_each(|item| ideal[cheapest(item).unwrap_or(0)].push(item));
        let [cost, bound] = [&members, &ideal]
            .map(|spread| banks.iter().zip(spread).map(cost_in).sum::<f64>() + 0.0);
        let least = banks[0].price() * traffic.iter().sum::<f64>();
        let is_hopeless = (0..traffic.len()).any(|item| cheapest(item).is_none());

        let names = banks.iter().map(|bank| bank.name.clone()).collect();
        let mut plan =
            self.spread(arena, shapes, names, &members).finish(&parts, &packed, spent, options);
        let is_spilled = |placed: &&super::Placement| placed.arena.is_some_and(|bank| bank > 0);
        let spilled =
            plan.placements.iter().filter(is_spilled).map(|placed| placed.id.clone()).collect();
        plan.banks = Some(Spread { cost, cost_bound: bound.min(cost), spilled, least });
        // Padding between banks is free, so only the bytes at the peak must fit.
        let peak = super::pack::peak(shapes)
            .into_iter()
            .map(|piece| shapes.pieces[piece].to - shapes.pieces[piece].from);
        plan.lower_bound_bytes = peak.sum::<i64>() as u64;
        plan.judge_banks(banks, is_hopeless);
        Ok(plan)
    }
}

/// How the buffers are spread over banks.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// The sum, over the buffers, of the bank's cost times the size times the uses.
    pub cost: f64,
    /// No plan costs less.
    pub cost_bound: f64,
    /// The buffers that are not in the cheapest bank.
    pub spilled: Vec<String>,
    /// The cost with everything in the cheapest bank.
    #[serde(skip)]
    least: f64,
}

impl Plan {
    fn judge_banks(&mut self, banks: &[Bank], is_hopeless: bool) {
        let room = banks.iter().fold(0u64, |room, bank| room.saturating_add(bank.room() as u64));
        let over =
            self.arenas.iter().zip(banks).find(|(arena, bank)| arena.bytes > bank.room() as u64);
        self.reason = over.map(|(arena, bank)| {
            format!(
                "what is left for {:?} needs {} bytes, and it has {}",
                bank.name,
                arena.bytes,
                bank.room()
            )
        });
        self.status = match &self.banks {
            _ if over.is_some() && (is_hopeless || self.lower_bound_bytes > room) => {
                Status::Infeasible
            }
            _ if over.is_some() => Status::Unknown,
            Some(spread) if spread.cost <= spread.cost_bound => Status::Optimal,
            _ => Status::Feasible,
        };
    }

    /// Weakens the bounds to those that hold for any sharing and any order.
    pub(super) fn allow_for_choices(&mut self, banks: &[Bank], lower_bound_bytes: u64) {
        self.lower_bound_bytes = lower_bound_bytes;
        self.banks.iter_mut().for_each(|spread| spread.cost_bound = spread.least.min(spread.cost));
        self.judge_banks(banks, false);
    }
}

/// Offsets below `room` for the items that are worth the most together, and none for the rest.
fn choose(
    shapes: &Shapes,
    worth: &[f64],
    room: i64,
    monitor: &Monitor,
    spent: &mut u64,
) -> Result<Vec<Option<i64>>> {
    if lower_bound(shapes) <= room {
        let whole = within(monitor, spent, Some(WHOLE_FIT), |monitor| {
            let (mut packed, evaluations) = pack(std::slice::from_ref(shapes), Some(room), monitor);
            Ok((evaluations, packed.remove(0)))
        })?;
        if whole.height <= room {
            return Ok(whole.offsets.into_iter().map(Some).collect());
        }
    }
    // Worth for the area that an item takes, then with ever other noise on it.
    let area = |item: usize| {
        let pieces = shapes.pieces_of(item).iter();
        pieces
            .map(|piece| {
                (piece.to - piece.from) as f64 * piece.horizon.abs_diff(piece.lower) as f64
            })
            .sum::<f64>()
    };
    let mut keys: Vec<f64> =
        (0..worth.len()).map(|item| worth[item] / area(item).max(1.0)).collect();
    let attempt = |keys: &[f64]| {
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by(|&a, &b| keys[b].total_cmp(&keys[a]).then(worth[b].total_cmp(&worth[a])));
        let offsets = fill(shapes, &order, room);
        (
            offsets
                .iter()
                .zip(worth)
                .filter_map(|(offset, worth)| offset.map(|_| worth))
                .sum::<f64>(),
            offsets,
        )
    };
    let (mut best, mut rng, mut idle) = (attempt(&keys), generator(monitor.control.seed, 0), 0);
    while idle < PATIENCE
        && monitor.proceed(Progress { evaluations: *spent, ..Progress::default() })
    {
        let share = rng.random::<f64>().powi(2).max(2.0 / keys.len() as f64);
        let shaken = |&key: &f64| {
            if rng.random::<f64>() < share {
                key * libm::exp2(rng.random_range(-3.0..3.0))
            } else {
                key
            }
        };
        let other: Vec<f64> = keys.iter().map(shaken).collect();
        let found = attempt(&other);
        (*spent, idle) = (*spent + keys.len() as u64, if found.0 > best.0 { 0 } else { idle + 1 });
        if found.0 >= best.0 {
            (best, keys) = (found, other);
        }
    }
    Ok(best.1)
}

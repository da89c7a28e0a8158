//! Lower bounds: what a layer must cost on chip, what a tensor must cost off chip, and so what a
//! partial mapping may cost if the whole is to beat the best one known.

use super::array::{Array, PartialArray};
use super::front::Usage;
use super::lattice::Shape;
use super::layer::Layer;
use super::prices::{Goal, Prices, Pricing};
use crate::base::monitor::Stop;
use crate::mapping::fusion::cascade::MAX_OPERANDS;

/// Sums in another order may differ by this share.
pub const ROUNDING: f64 = 1e-11;

/// The energy of an operand's accesses, as `first + further × (values − size)`.
#[derive(Clone, Copy, Debug, Default)]
struct Line {
    first: f64,
    further: f64,
    size: f64,
}

/// A layer's prices, and the least that it can cost.
///
/// Whichever level serves an operand, it costs at least the cheaper one's price. The values that
/// cross the chip's edge are among those served, and cost the difference on top.
pub struct Floor<const N: usize> {
    pub prices: Vec<Prices<N>>,
    on_chip: [Line; MAX_OPERANDS],
    off_chip: [Line; MAX_OPERANDS],
    /// For each shape, the least on-chip energy and the fewest cycles of the array with such tiles.
    least: Vec<[f64; 2]>,
    /// The same for the whole layer, over the arrays that a beam has dropped too.
    pub proved: [f64; 2],
}

/// Tells the costs of one part that could belong to a mapping no worse than the ceiling.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub goal: Goal,
    pub ceiling: f64,
    /// The least energy and array cycles of all else, and the fewest cycles of the whole.
    pub rest: [f64; 2],
    pub least_cycles: f64,
    pub repeats: f64,
}

impl Line {
    #[inline]
    fn at(&self, values: f64) -> f64 {
        self.first + self.further * (values - self.size)
    }
}

impl<const N: usize> Floor<N> {
    /// `None` if time ran out.
    pub fn new(layer: &Layer, array: &Array, pricing: &Pricing<N>, stop: &Stop) -> Option<Self> {
        let mut floor = Self {
            prices: (0..layer.operands().len()).map(|each| pricing.prices(layer, each)).collect(),
            on_chip: Default::default(),
            off_chip: Default::default(),
            least: vec![[f64::INFINITY; 2]; layer.lattice.len()],
            proved: [0.0; 2],
        };
        for (operand, prices) in floor.prices.iter().enumerate() {
            let size = layer.size(operand);
            let [far, near] = prices.serve.map(|it| (it.of(size).energy, it.per_value.energy));
            let (first, further) = (far.0.min(near.0), far.1.min(near.1));
            floor.on_chip[operand] = Line { first, further, size };
            // A window's bounding box has holes, so a small tile may move fewer values than a large one.
            if layer.operands()[operand].is_plain() {
                floor.off_chip[operand] =
                    Line { first: far.0 - first, further: far.1 - further, size };
            }
        }
        for partial in &array.partials {
            let spreads = array.spreads[array.last_spreads.clone()].iter();
            for whole in spreads.filter_map(|spread| partial.spread(layer, spread)) {
                let figures = [floor.energy_of(&whole), whole.cycles];
                let least = &mut floor.least[whole.shape as usize];
                *least = std::array::from_fn(|each| least[each].min(figures[each]));
            }
            (!stop.is_due()).then_some(())?;
        }
        for shape in 0..=layer.lattice.whole() {
            for digit in
                layer.lattice.digits.iter().filter(|it| layer.lattice.exceeds(shape, 0, it))
            {
                let (own, smaller) = (floor.at(shape), floor.at(shape - digit.unit));
                floor.least[shape as usize] =
                    std::array::from_fn(|each| own[each].min(smaller[each]));
            }
        }
        floor.proved = match array.is_narrowed {
            true => floor.compulsory(layer, pricing),
            false => floor.at(layer.lattice.whole()),
        };
        Some(floor)
    }

    /// The computes on as many units as they can fill, and each value served once.
    fn compulsory(&self, layer: &Layer, Pricing { machine, goal, .. }: &Pricing<N>) -> [f64; 2] {
        let lattice = &layer.lattice;
        let units = machine.levels.iter().fold(1, |all, it| it.children().saturating_mul(all));
        let volumes = (0..=lattice.whole()).map(|shape| lattice.volume(shape));
        let busy = volumes.filter(|&volume| volume <= units).max().unwrap_or(1);
        let plain = layer.operands().iter().zip(&self.on_chip).filter(|it| it.0.is_plain());
        let computing = layer.computes() * machine.compute_energy * goal.per_picojoule;
        let cycles = if goal.counts_time() { layer.computes() / busy as f64 } else { 0.0 };
        [computing + plain.map(|it| it.1.first).sum::<f64>(), cycles]
    }

    /// The least on-chip energy of a mapping of the array.
    #[inline]
    pub fn energy_of(&self, array: &PartialArray) -> f64 {
        let served = self.on_chip.iter().zip(array.demands).map(|(line, demand)| line.at(demand));
        array.energy() + served.sum::<f64>()
    }

    /// The least on-chip energy and array cycles under loops that leave this shape.
    #[inline]
    pub fn at(&self, shape: Shape) -> [f64; 2] {
        self.least[shape as usize]
    }

    /// The least further energy of an operand that is not on chip above loops that leave this shape.
    #[inline]
    pub fn off_chip(&self, layer: &Layer, operand: usize, shape: Shape) -> f64 {
        self.off_chip[operand].at(layer.traffic(operand, shape))
    }
}

impl Allowance {
    /// This for a part that takes the place of so much of the floor.
    pub fn without(self, [energy, cycles]: [f64; 2], repeats: u64) -> Self {
        let repeats = repeats as f64;
        let rest = [self.rest[0] - repeats * energy, self.rest[1] - repeats * cycles];
        Self { rest, repeats, ..self }
    }

    /// The least value of a whole mapping with such a part.
    #[inline]
    pub fn bound(&self, energy: f64, array_cycles: f64, longest: f64) -> f64 {
        let cycles = (self.rest[1] + self.repeats * array_cycles).max(self.repeats * longest);
        self.goal.value(self.rest[0] + self.repeats * energy, cycles.max(self.least_cycles))
    }

    #[inline]
    pub fn admits_floor(&self, [energy, cycles]: [f64; 2]) -> bool {
        energy.is_finite() && self.bound(energy, cycles, 0.0) <= self.ceiling * (1.0 + ROUNDING)
    }

    #[inline]
    pub fn admits<const N: usize>(&self, cost: &Usage<N>) -> bool {
        self.bound(cost.energy, cost.array_cycles(), cost.longest())
            <= self.ceiling * (1.0 + ROUNDING)
    }
}

//! The energy of carrying words between a level and its children.

use super::Model;
use super::array::{Array, Grid, Group};
use super::nest::Nest;
use crate::mapping::spec::Problem;
use crate::mapping::spec::names::has;
use crate::mapping::spec::network::{Network, Topology};

/// The words of one tensor through one instance of a network.
pub struct Load {
    /// The words that enter it.
    pub ingresses: f64,
    /// Those of them that would enter if every child kept the tensor, which is what Timeloop
    /// counts hops for.
    pub routed: f64,
    /// The words that go from a child to its neighbour.
    pub forwarded: f64,
    /// The different words of an output.
    pub share: f64,
    pub children: f64,
}

/// A network's prices, in picojoules.
#[derive(Clone, Debug)]
struct Link {
    topology: Topology,
    hop: f64,
    router: f64,
    ingress: f64,
    /// Whether a partial sum crosses twice, because the level cannot add to it.
    returns_sums: bool,
    estimates_hops: bool,
    /// For each tensor, a table's (destinations, energy), fewest destinations first.
    prices: Vec<Vec<(u64, f64)>>,
}

/// The networks of each level.
#[derive(Clone, Debug)]
pub struct Networks(Vec<Vec<Link>>);

impl Link {
    fn new(
        network: &Network,
        word_bits: u64,
        child_area: f64,
        returns_sums: bool,
        problem: &Problem,
    ) -> Self {
        let millimetres = network.tile_width.unwrap_or(child_area.sqrt()) / 1000.0;
        let wire =
            network.word_bits.unwrap_or(word_bits) as f64 * millimetres * network.wire_energy;
        let prices = |tensor: &str| {
            let Topology::Multicast(table) = &network.topology else { return Vec::new() };
            let action = if table.is_per_tensor {
                format!("{}_{tensor}", table.action)
            } else {
                table.action.clone()
            };
            let listed = table
                .prices
                .iter()
                .filter(|price| price.0 == action.to_lowercase().replace('-', "_"));
            let mut prices: Vec<_> = listed.map(|price| (price.1, price.2)).collect();
            prices.sort_by_key(|price| price.0);
            prices
        };
        Self {
            topology: network.topology.clone(),
            hop: network.hop_energy.unwrap_or(wire),
            router: network.router_energy,
            ingress: network.ingress_energy,
            returns_sums,
            estimates_hops: network
                .estimates_hops
                .unwrap_or(problem.optimizations.skips_positions()),
            prices: problem.workload.tensor_names().map(prices).collect(),
        }
    }

    fn is_free(&self) -> bool {
        self.topology == Topology::Mesh && self.hop + self.router + self.ingress == 0.0
    }

    /// The energy of the part `share` of a load, which goes to the children of groups alike.
    fn energy(
        &self,
        load: &Load,
        group: &Group,
        share: f64,
        tensor: usize,
        is_output: bool,
    ) -> f64 {
        let mut ingresses = load.ingresses * share;
        match self.topology {
            Topology::Mesh => {
                if is_output && self.returns_sums {
                    ingresses = (2.0 * ingresses - load.share * share).max(ingresses);
                }
                let hops = match self.estimates_hops {
                    true => ingresses * estimated_hops(group.size as f64, load.children),
                    false => load.routed * share * group.hops / group.count as f64,
                };
                let routers = ingresses * (1.0 + (hops / ingresses.max(1.0)).floor());
                let links = load.forwarded * share * (self.hop + 2.0 * self.router);
                hops * self.hop + routers * self.router + ingresses * self.ingress + links
            }
            Topology::Tree { adder_energy } if is_output => {
                let stages = f64::from(group.size.ilog2());
                ingresses * (0.5 * stages * self.hop + (group.size - 1) as f64 * adder_energy)
            }
            Topology::Tree { .. } => 0.0,
            Topology::Multicast(_) => {
                let prices = &self.prices[tensor];
                let price = prices.iter().find(|price| price.0 >= group.size).or(prices.last());
                ingresses * price.map_or(0.0, |price| price.1)
            }
        }
    }
}

/// Timeloop's estimate until 2022, for destinations that are spread evenly over a square mesh.
fn estimated_hops(destinations: f64, children: f64) -> f64 {
    let (reached, side) = (destinations.sqrt(), children.sqrt());
    side * (reached - reached.recip()) + (side - reached + 1.0) / 2.0
}

impl Networks {
    /// `None` if they all cost nothing.
    pub fn new(problem: &Problem) -> Option<Self> {
        let architecture = &problem.architecture;
        let (mut levels, mut child_area) = (Vec::new(), architecture.compute.area_um2);
        for (index, level) in architecture.levels.iter().enumerate() {
            let returns_sums = !level.reduces.unwrap_or(!level.is_dram);
            let link = |network, returns_sums| {
                Link::new(network, level.word_bits, child_area, returns_sums, problem)
            };
            let read = link(&level.network, returns_sums && level.update_network.is_none());
            let update = level.update_network.iter().map(|network| link(network, returns_sums));
            levels.push(update.chain([read]).filter(|link| !link.is_free()).collect::<Vec<_>>());
            let [x, y] = architecture.fanout(index);
            child_area = level.area_um2 + child_area * (x * y) as f64;
        }
        levels.iter().any(|links| !links.is_empty()).then_some(Self(levels))
    }

    /// The energy of a tensor in all instances of a level's networks.
    #[inline(never)]
    pub fn energy(
        &self,
        model: &Model,
        nest: &Nest,
        grid: &mut Grid,
        (level, tensor): (usize, usize),
        load: &Load,
    ) -> f64 {
        let (links, footprint, [x, y]) =
            (&self.0[level], &model.tensors[tensor], model.levels[level].fanout);
        if links.is_empty() {
            return 0.0;
        }
        let (tier, multicasts) =
            (&nest.tiers[level], !has(model.reuse[level].no_multicast, tensor));
        let mut array =
            Array::new(footprint, nest.spatial_at(level), x.max(tier.fanout[0]), multicasts, grid);
        let groups = array.groups(y.max(tier.fanout[1]));
        let tiles: u64 = groups.iter().map(|group| group.count).sum();
        let mut energy = 0.0;
        for (link, group) in
            links.iter().flat_map(|link| groups.iter().map(move |group| (link, group)))
        {
            energy += link.energy(
                load,
                group,
                group.count as f64 / tiles as f64,
                tensor,
                footprint.is_output,
            );
        }
        energy * tier.instances as f64
    }
}

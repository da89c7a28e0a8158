//! The networks that a level's attributes describe or name, read and written.

use serde_json::{Value, json};

use super::attributes::WORD_BITS;
use super::component::Role;
use super::hardware::Part;
use super::scope::Attributes;
use super::tree::plain;
use crate::Result;
use crate::mapping::spec::Level;
use crate::mapping::spec::network::{Multicast, Network, Topology};

fn amount(attributes: &Attributes, key: &str) -> Result<Option<f64>> {
    match (attributes.get::<f64>(&[key])?, attributes.node(&[key])?) {
        (Some(amount), Some(node)) if !(0.0..=1e100).contains(&amount) => {
            Err(node.error(format!("{key} is {amount}; it must be from 0 to 1e100")))
        }
        (amount, _) => Ok(amount),
    }
}

fn mesh(attributes: &Attributes) -> Result<Network> {
    if let Some(kind) =
        attributes.node(&["network_type"])?.filter(|kind| !matches!(kind.text(), Ok("1:1" | "1:N")))
    {
        return Err(kind.error(
            "the network_type is 1:1 or 1:N; distributed multicast (M:N) is not supported",
        ));
    }
    let estimates_hops = match (
        attributes.get::<String>(&["network_hops"])?.as_deref(),
        attributes.node(&["network_hops"])?,
    ) {
        (Some(kind @ ("routed" | "estimated")), _) => Some(kind == "estimated"),
        (_, Some(node)) => return Err(node.error("network_hops is `routed` or `estimated`")),
        _ => None,
    };
    Ok(Network {
        estimates_hops,
        word_bits: attributes.get(&["network_word_bits"])?,
        wire_energy: amount(attributes, "wire_energy")?.unwrap_or(0.0),
        hop_energy: amount(attributes, "energy_per_hop")?,
        tile_width: amount(attributes, "tile_width")?,
        router_energy: amount(attributes, "router_energy")?.unwrap_or(0.0),
        ingress_energy: amount(attributes, "energy_per_ingress")?.unwrap_or(0.0),
        ..Network::default()
    })
}

fn named(Part { name, attributes, node, .. }: &Part) -> Result<Network> {
    let topology = match &*plain(node.require("class")?.text()?) {
        "xy_noc" | "legacy" => Topology::Mesh,
        "reductiontree" => {
            Topology::Tree { adder_energy: amount(attributes, "adder_energy")?.unwrap_or(0.0) }
        }
        "simplemulticast" => Topology::Multicast(Multicast {
            action: attributes
                .get(&["action_name"])?
                .ok_or_else(|| node.error("`action_name` is missing"))?,
            is_per_tensor: attributes.get(&["per_datatype_ERT"])?.unwrap_or(false),
            argument: attributes.get(&["multicast_factor_argument"])?.unwrap_or_default(),
            prices: Vec::new(),
        }),
        _ => {
            return Err(
                node.error("a network's class is XY_NoC, Legacy, ReductionTree or SimpleMulticast")
            );
        }
    };
    let mesh = mesh(attributes)?;
    let word_bits = mesh.word_bits.or(attributes.get(&WORD_BITS)?).or(Some(16));
    Ok(Network { name: name.clone(), topology, word_bits, ..mesh })
}

/// Gives a level its networks, and their latency.
pub fn connect(level: &mut Level, parts: &[Part]) -> Result<()> {
    let is_level = |part: &&Part| part.role == Role::Storage && part.name == level.name;
    let Some(Part { attributes, .. }) = parts.iter().find(is_level) else { return Ok(()) };
    let mut find = |key: &str, latency: &str| {
        let Some((name, node)) = attributes.get::<String>(&[key])?.zip(attributes.node(&[key])?)
        else {
            return Ok(None);
        };
        let part = parts.iter().find(|part| part.role == Role::Network && part.name == name);
        let part = part.ok_or_else(|| node.error(format!("there is no network `{name}`")))?;
        let cycles = part.attributes.get::<u64>(&[latency])?.unwrap_or(0);
        level.network_latency = level.network_latency.saturating_add(cycles);
        named(part).map(Some)
    };
    let (read, update) =
        (find("network_read", "fill_latency")?, find("network_update", "drain_latency")?);
    level.network = read.map_or_else(|| mesh(attributes), Ok)?;
    level.update_network = update.filter(|update| *update != level.network);
    Ok(())
}

/// A network's attributes, with null for what it leaves to the defaults.
pub fn attributes(network: &Network) -> Value {
    let unless_zero = |energy: f64| (energy != 0.0).then_some(energy);
    let mut attributes = json!({
        "network_word_bits": network.word_bits,
        "wire_energy": unless_zero(network.wire_energy),
        "energy_per_hop": network.hop_energy,
        "network_hops": network.estimates_hops.map(|estimates| if estimates { "estimated" } else { "routed" }),
        "tile_width": network.tile_width,
        "router_energy": unless_zero(network.router_energy),
        "energy_per_ingress": unless_zero(network.ingress_energy),
    });
    let more = match &network.topology {
        _ if network.name.is_empty() => return attributes,
        Topology::Mesh => json!({"class": "XY_NoC"}),
        Topology::Tree { adder_energy } => {
            json!({"class": "ReductionTree", "adder_energy": adder_energy})
        }
        Topology::Multicast(Multicast { action, is_per_tensor, argument, .. }) => json!({
            "class": "SimpleMulticast",
            "action_name": action,
            "per_datatype_ERT": is_per_tensor.then_some(true),
            "multicast_factor_argument": (!argument.is_empty()).then_some(argument),
        }),
    };
    attributes["name"] = json!(network.name);
    more.as_object().into_iter().flatten().for_each(|(key, value)| attributes[key] = value.clone());
    attributes
}

/// The entry in an ERT of a network that takes its energies from one.
pub fn table(network: &Network) -> Option<Value> {
    let Topology::Multicast(multicast) = &network.topology else { return None };
    let action = |(name, destinations, energy): &(String, u64, f64)| match destinations {
        0 => json!({"name": name, "energy": energy}),
        _ => {
            json!({"name": name, "arguments": {&multicast.argument: destinations}, "energy": energy})
        }
    };
    Some(
        json!({"name": network.name, "actions": multicast.prices.iter().map(action).collect::<Vec<_>>()}),
    )
}

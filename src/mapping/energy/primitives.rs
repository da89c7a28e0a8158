//! The classes that are built in: memories, arithmetic and wires.

use super::figures::{GATES, LOGIC, NODES};
use super::sram::Sram;
use crate::base::error::{bail, ensure};
use crate::formats::spelling::near_miss;
use crate::mapping::timeloop::{Attributes, DEPTH, WIDTH, letters};
use crate::{Error, Result};

const CLASSES: [&str; 24] = [
    "DRAM",
    "SRAM",
    "regfile",
    "reg",
    "FIFO",
    "intadder",
    "intmultiplier",
    "intmac",
    "fpadder",
    "fpmultiplier",
    "fpmac",
    "comparator",
    "counter",
    "bitwise",
    "crossbar",
    "wire",
    "flip_flop",
    "aladdin_register",
    "aladdin_adder",
    "aladdin_multiplier",
    "aladdin_comparator",
    "aladdin_counter",
    "dummy_storage",
    "dummy_compute",
];
/// Picojoules for one bit.
const DRAM_TYPES: [(&str, f64); 6] = [
    ("LPDDR4", 8.0),
    ("LPDDR", 40.0),
    ("DDR3", 70.0),
    ("GDDR5", 14.0),
    ("HBM2", 3.9),
    ("HMC", 4.2),
];
const WIRE_PJ_A_BIT_AND_MM: f64 = 0.3254;
/// What a multiplication costs when one operand stays.
const REUSED_SHARE: f64 = 0.85;
const OPERAND_BITS: [&str; 5] = ["datawidth", "width", "n_bits", "word_bits", "precision"];

/// One primitive's figures, in picojoules and square micrometres.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unit {
    /// To read, or to do whatever else it does.
    active: f64,
    write: f64,
    /// With its multiplier gated, and with one operand unchanged.
    gated: f64,
    reused: f64,
    /// In a memory, the share of an access that goes to its address.
    address_share: Option<f64>,
    /// In one cycle.
    leak: f64,
    pub area: f64,
}

impl Unit {
    fn logic([energy, leak, area]: [f64; 3]) -> Self {
        Self {
            active: energy,
            write: energy,
            gated: energy,
            reused: energy,
            address_share: None,
            leak,
            area,
        }
    }

    fn multiplier(figures: [f64; 3]) -> Self {
        Self { gated: figures[1], reused: REUSED_SHARE * figures[0], ..Self::logic(figures) }
    }

    fn with(self, other: Self) -> Self {
        Self {
            active: self.active + other.active,
            write: self.write + other.write,
            gated: self.gated + other.gated,
            reused: self.reused + other.reused,
            address_share: None,
            leak: self.leak + other.leak,
            area: self.area + other.area,
        }
    }

    pub fn energy(&self, action: &str, arguments: &Attributes) -> Result<f64> {
        let whole = match action {
            "leak" | "idle" => return Ok(self.leak),
            "write" | "update" | "fill" | "push" => self.write,
            "mac_gated" | "mult_gated" => self.gated,
            "mac_reused" | "mult_reused" => self.reused,
            "read" | "access" => self.active,
            _ if self.address_share.is_some() => {
                bail!("a memory has no action `{action}`; it has read, write, update and leak")
            }
            _ => self.active,
        };
        let changes =
            |key: &str| arguments.get::<bool>(&[key]).map(|is| f64::from(is.unwrap_or(true)));
        let Some(address) = self.address_share else { return Ok(whole) };
        Ok(whole * (address * changes("address_delta")? + (1.0 - address) * changes("data_delta")?))
    }
}

pub fn is_built_in(class: &str) -> bool {
    built_in(class).is_some()
}

fn built_in(class: &str) -> Option<&'static str> {
    let class = letters(class);
    CLASSES.into_iter().find(|known| letters(known) == class)
}

/// The node that the attributes name, in nanometres. Timeloop's `technology: DRAM` is none.
pub fn node(attributes: &Attributes) -> Result<Option<f64>> {
    let Some(text) = attributes.get::<String>(&["technology"])? else { return Ok(None) };
    let text = text.trim().to_lowercase();
    if ["dram", "sram", "-1"].contains(&&*text) {
        return Ok(None);
    }
    let nm =
        text.trim_end_matches("nm").trim().parse().ok().filter(|nm| (1.0..=1000.0).contains(nm));
    nm.map(Some).ok_or_else(|| {
        Error::invalid(format!("its technology is `{text}`; write a node such as 45nm"))
    })
}

/// A number and one of `units`, each with its worth; the first is meant where there is none.
fn measure(attributes: &Attributes, key: &str, units: &[(&str, f64)]) -> Result<Option<f64>> {
    let Some(text) = attributes.get::<String>(&[key])? else { return Ok(None) };
    let split = |&(unit, worth): &(&str, f64)| Some((text.strip_suffix(unit)?, worth));
    let (number, worth) = units.iter().find_map(split).unwrap_or((&text, units[0].1));
    let number = number.trim().parse::<f64>().ok().filter(|number| (1e-30..1e30).contains(number));
    let wrong = || {
        Error::invalid(format!("its {key} is `{text}`; write a number above 0, in {}", units[0].0))
    };
    Ok(Some(number.ok_or_else(wrong)? * worth))
}

/// The clock period in nanoseconds, if the attributes give one.
pub fn period(attributes: &Attributes) -> Result<Option<f64>> {
    let stated = measure(
        attributes,
        "global_cycle_seconds",
        &[("seconds", 1e9), ("ns", 1.0), ("ps", 1e-3)],
    )?;
    Ok(stated.or(measure(attributes, "latency", &[("ns", 1.0), ("ps", 1e-3)])?))
}

/// A primitive's attributes, and the clock period in nanoseconds.
struct Query<'a> {
    attributes: &'a Attributes,
    ns: f64,
}

/// `default_ns` is the clock period where the attributes give none.
pub fn unit(class: &str, attributes: &Attributes, default_ns: f64) -> Result<Unit> {
    let Some(class) = built_in(class) else {
        let hint = near_miss(class, CLASSES).map(|meant| format!(" (`{meant}` is)"));
        bail!(
            "the class `{class}` is not built in{}, and no file defines it",
            hint.unwrap_or_default()
        )
    };
    let query = Query { attributes, ns: period(attributes)?.unwrap_or(default_ns) };
    let bits = || query.size_or(&OPERAND_BITS, 16.0);
    let mut unit = match class {
        "dummy_storage" | "dummy_compute" => Unit::default(),
        "DRAM" => query.dram()?,
        "SRAM" => query.sram()?,
        "regfile" => query.register_file()?,
        "reg" => Unit::logic(query.logic("reg", bits()?)?),
        "FIFO" => {
            let pointer = query.logic("comparator", query.size(&DEPTH)?.max(1.0).log2() / 32.0)?;
            Unit::logic(query.logic("reg", bits()?)?).with(Unit::logic(pointer))
        }
        "intadder" => query.adder(bits()?)?,
        "intmultiplier" => query.multiplier(bits()?)?,
        "intmac" => {
            let [sum, product] =
                ["adder_width", "multiplier_width"].map(|key| query.size_or(&[key], bits()?));
            Unit::logic(query.logic("intadder", sum? / 32.0)?).with(query.multiplier(product?)?)
        }
        "fpadder" => Unit::logic(query.floating("fpadder", 1)?),
        "fpmultiplier" => Unit::multiplier(query.floating("fpmultiplier", 2)?),
        "fpmac" => Unit::logic(query.floating("fpadder", 1)?)
            .with(Unit::multiplier(query.floating("fpmultiplier", 2)?)),
        "comparator" | "counter" => Unit::logic(query.logic(class, bits()? / 32.0)?),
        "bitwise" => Unit::logic(query.logic(class, query.size_or(&["num", "width"], 1.0)?)?),
        "crossbar" => {
            let paths = query.size(&["n_inputs"])? * query.size(&["n_outputs"])?;
            Unit::logic(query.logic(class, paths / 4.0 * bits()? / 32.0)?)
        }
        "wire" => {
            let mm = measure(attributes, "length", &[("um", 1e-3), ("mm", 1.0), ("nm", 1e-6)])?;
            let Some(mm) = mm else { bail!("it needs the attribute `length`") };
            Unit::logic([WIRE_PJ_A_BIT_AND_MM * mm * query.size_or(&OPERAND_BITS, 1.0)?, 0.0, 0.0])
        }
        "flip_flop" => query.gates(class, bits()?)?,
        _ => query.library_unit(class)?,
    };
    let copies = query.size_or(&["n_instances"], 1.0)?;
    (unit.leak, unit.area) = (unit.leak * copies, unit.area * copies);
    Ok(unit)
}

impl Query<'_> {
    fn size_or(&self, keys: &[&str], default: f64) -> Result<f64> {
        let size = self.attributes.get(keys)?.unwrap_or(default);
        ensure!(!size.is_nan(), "it needs the attribute `{}`", keys[0]);
        ensure!((0.0..1e19).contains(&size), "its {} is {size}", keys[0]);
        Ok(size)
    }

    fn size(&self, keys: &[&str]) -> Result<f64> {
        self.size_or(keys, f64::NAN)
    }

    fn nm(&self) -> Result<f64> {
        node(self.attributes)?
            .ok_or_else(|| Error::invalid("it needs a `technology`, such as 45nm"))
    }

    /// Energy, leakage in a cycle and area of `count` of Aladdin's units.
    fn logic(&self, unit: &str, count: f64) -> Result<[f64; 3]> {
        let cycles = self.size_or(&["action_latency_cycles"], 1.0)?;
        self.logic_at(unit, count, self.ns * cycles)
    }

    /// The same, for units that were synthesised to take `ns`.
    fn logic_at(&self, unit: &str, count: f64, ns: f64) -> Result<[f64; 3]> {
        // Aladdin's figures serve for both 40 and 45 nm.
        let nm = Some(self.nm()?).filter(|nm| !(40.0..45.0).contains(nm)).unwrap_or(45.0);
        let (figures, scale) = (LOGIC.next_up(unit, ns), NODES.between("logic", nm));
        Ok(std::array::from_fn(|at| figures[at] * scale[at] * count * [1.0, self.ns, 1.0][at]))
    }

    fn gates(&self, unit: &str, bits: f64) -> Result<Unit> {
        let [energy, leak, area] = GATES.between(unit, self.nm()?).map(|figure| figure * bits);
        Ok(Unit::logic([energy, leak * self.ns, area]))
    }

    /// Away from Aladdin's nodes, Accelergy asks NeuroSim about an adder that has `n_bits`.
    fn adder(&self, bits: f64) -> Result<Unit> {
        match self.attributes.get(&["n_bits"])? {
            Some(bits @ 0.0..1e19) if !(40.0..=45.0).contains(&self.nm()?) => {
                self.gates("intadder", bits)
            }
            _ => self.logic("intadder", bits / 32.0).map(Unit::logic),
        }
    }

    fn multiplier(&self, bits: f64) -> Result<Unit> {
        self.logic("intmultiplier", (bits / 32.0).powi(2)).map(Unit::multiplier)
    }

    /// A share of the single or double precision unit, to the given power of the width.
    fn floating(&self, unit: &str, power: i32) -> Result<[f64; 3]> {
        let bits = match self.attributes.node(&["exponent", "mantissa"])? {
            Some(_) => self.size_or(&["exponent"], 8.0)? + self.size_or(&["mantissa"], 24.0)?,
            None => self.size_or(&OPERAND_BITS, 32.0)?,
        };
        let whole = if bits <= 32.0 { 32.0 } else { 64.0 };
        self.logic(&format!("{unit}{whole}"), (bits / whole).powi(power))
    }

    /// The `aladdin_` classes are those for 1 ns. They charge a value once, when it is read.
    fn library_unit(&self, class: &str) -> Result<Unit> {
        let share = |keys: &[&str]| self.size_or(keys, 32.0).map(|bits| bits / 32.0);
        let word = share(&["width", "datawidth"])?;
        let (unit, count) = match class.trim_start_matches("aladdin_") {
            "register" => ("reg", self.size_or(&["width", "datawidth"], 1.0)?),
            "adder" => ("intadder", word),
            "multiplier" => (
                "intmultiplier",
                word * share(&["width_a", "datawidth_a"])? * share(&["width_b", "datawidth_b"])?,
            ),
            other => (other, word),
        };
        let logic = Unit::logic(self.logic_at(unit, count, 1.0)?);
        Ok(Unit { write: 0.0, leak: if unit == "reg" { 0.0 } else { logic.leak }, ..logic })
    }

    fn dram(&self) -> Result<Unit> {
        let kind = self.attributes.get::<String>(&["type"])?.unwrap_or("LPDDR4".into());
        let Some((_, price)) = DRAM_TYPES.iter().find(|each| each.0.eq_ignore_ascii_case(&kind))
        else {
            bail!("the DRAM type `{kind}` is none of {}", DRAM_TYPES.map(|each| each.0).join(", "))
        };
        Ok(Unit::logic([price * self.size(&WIDTH)?, 0.0, 0.0]))
    }

    fn sram(&self) -> Result<Unit> {
        let (width, depth) = (self.size(&WIDTH)?, self.size(&DEPTH)?);
        if width * depth == 0.0 {
            return Ok(Unit::default());
        }
        let one_way = self.size_or(&["n_rd_ports"], 0.0)? + self.size_or(&["n_wr_ports"], 0.0)?;
        let ports =
            one_way + self.size_or(&["n_rw_ports", "n_rdwr_ports"], f64::from(one_way == 0.0))?;
        let banks = self.size_or(&["n_banks", "num_banks"], 1.0)?;
        let sram =
            Sram { nm: self.nm()?, width, depth, banks: banks.max(1.0), ports: ports.max(1.0) };
        let [read, write, leak, area] = sram.figures();
        Ok(Unit { write, address_share: Some(0.3), ..Unit::logic([read, leak * self.ns, area]) })
    }

    /// One row of registers, and a comparator for the address of every row.
    fn register_file(&self) -> Result<Unit> {
        let (width, depth) = (self.size(&WIDTH)?, self.size(&DEPTH)?);
        if width * depth == 0.0 {
            return Ok(Unit::default());
        }
        let comparators = depth * depth.max(1.0).log2().ceil() / 32.0;
        let decoder = Unit::logic(self.logic("comparator", comparators)?);
        let whole = Unit::logic(self.logic("reg", width)?).with(decoder);
        Ok(Unit { address_share: Some(decoder.active / whole.active), ..whole })
    }
}

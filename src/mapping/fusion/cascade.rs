//! A cascade: einsums in the order in which they run, and the tensors between them.

use std::collections::HashMap;

use serde::Serialize;

use crate::Result;
use crate::base::error::{bail, check_limit, ensure};
use crate::mapping::spec::workload::MAX_DIMENSIONS;

pub const MAX_OPERANDS: usize = 6;
const MAX_EINSUMS: usize = 20_000;
const MAX_COMPUTES: u128 = 1 << 62;

/// What an operand is to an architecture's `keep` and `bypass`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Input,
    Weight,
    Output,
}

/// One axis of a tensor, as one einsum indexes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rank {
    /// Two einsums mean the same axis of a tensor if they give it the same name.
    pub name: String,
    /// An index past it is padding.
    pub size: u64,
    /// The index is the sum of these (variable, coefficient) terms.
    pub terms: Vec<(usize, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    pub tensor: usize,
    pub role: Role,
    pub ranks: Vec<Rank>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Einsum {
    pub name: String,
    pub variables: Vec<String>,
    pub sizes: Vec<u64>,
    pub operands: Vec<Operand>,
    /// How often it runs, as a block of a transformer does.
    pub repeats: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tensor {
    pub name: String,
    /// Its values.
    pub size: u64,
    /// `None` is one word at every level.
    pub bits: Option<u64>,
    /// Whether it must end up off chip, even if einsums read it.
    pub persists: bool,
    pub producer: Option<usize>,
    /// The last einsum from whose output it is put together off chip, as by a concatenation.
    pub follows: Option<usize>,
    /// The einsums that write or read it, in order.
    pub users: Vec<usize>,
}

/// The operators of one type that are not einsums, and what stands for them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counted {
    /// The type, such as `Softmax`.
    pub operator: String,
    /// How many there are.
    pub count: u64,
    /// How each is counted.
    pub counted_as: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cascade {
    pub tensors: Vec<Tensor>,
    pub einsums: Vec<Einsum>,
    pub operators: Vec<Counted>,
    pub notes: Vec<String>,
    by_name: HashMap<String, usize>,
    computes: u128,
}

impl Rank {
    /// The variable that indexes it alone, one value at a time.
    pub fn plain_variable(&self) -> Option<usize> {
        match self.terms[..] {
            [(variable, 1)] => Some(variable),
            _ => None,
        }
    }

    /// How many indices a tile spans, holes included.
    pub fn width(&self, extents: &[u64]) -> u64 {
        let reach = |&(variable, step): &(usize, u64)| step.saturating_mul(extents[variable] - 1);
        self.terms.iter().map(reach).fold(1, u64::saturating_add).min(self.size)
    }
}

impl Operand {
    /// The values in the bounding box of a tile.
    pub fn footprint(&self, extents: &[u64]) -> u64 {
        self.ranks.iter().fold(1, |values, rank| values.saturating_mul(rank.width(extents)))
    }

    /// The ranks in whose index a variable appears.
    pub fn ranks_with(&self, variable: usize) -> impl Iterator<Item = &Rank> {
        self.ranks.iter().filter(move |rank| rank.terms.iter().any(|term| term.0 == variable))
    }

    /// The rank that a variable indexes alone, if it appears in no other.
    pub fn plain_rank(&self, variable: usize) -> Option<&Rank> {
        let mut ranks = self.ranks_with(variable);
        ranks.next().filter(|rank| rank.plain_variable().is_some() && ranks.next().is_none())
    }
}

impl Einsum {
    pub fn computes(&self) -> u64 {
        self.sizes.iter().product()
    }

    /// The index of the operand that is this tensor.
    pub fn operand_of(&self, tensor: usize) -> Option<usize> {
        self.operands.iter().position(|operand| operand.tensor == tensor)
    }
}

impl Tensor {
    /// Whether it has to be written off chip when only the einsums up to `last` get it on chip.
    pub fn is_needed_after(&self, last: usize) -> bool {
        self.persists || self.users.len() == 1 || self.users.last() > Some(&last)
    }
}

impl Cascade {
    /// The index of a tensor, which is added if it is new.
    pub fn tensor(&mut self, name: &str) -> usize {
        *self.by_name.entry(name.into()).or_insert_with(|| {
            self.tensors.push(Tensor { name: name.into(), ..Tensor::default() });
            self.tensors.len() - 1
        })
    }

    /// Makes `name` another name of a tensor.
    pub fn alias(&mut self, name: &str, tensor: usize) -> Result<()> {
        ensure!(self.by_name.insert(name.into(), tensor).is_none(), "{name} is already in use");
        Ok(())
    }

    /// Adds an einsum after the others.
    pub fn add(&mut self, mut einsum: Einsum) -> Result<()> {
        for rank in einsum.operands.iter_mut().flat_map(|operand| &mut operand.ranks) {
            rank.terms.retain(|term| einsum.sizes[term.0] > 1);
            // Only a window has padding, and equal layers must have equal ranks.
            rank.size = if rank.plain_variable().is_some() { u64::MAX } else { rank.size.max(1) };
            rank.size = rank.width(&einsum.sizes);
        }
        self.check(&einsum).map_err(|error| error.at(format!("einsum {}", einsum.name)))?;
        let index = self.einsums.len();
        for operand in &einsum.operands {
            let tensor = &mut self.tensors[operand.tensor];
            tensor.size = tensor.size.max(operand.footprint(&einsum.sizes));
            tensor.users.push(index);
            if operand.role == Role::Output {
                tensor.producer = Some(index);
            }
        }
        self.einsums.push(einsum);
        Ok(())
    }

    fn check(&mut self, einsum: &Einsum) -> Result<()> {
        check_limit("einsums", self.einsums.len() + 1, MAX_EINSUMS)?;
        check_limit("tensors", einsum.operands.len(), MAX_OPERANDS)?;
        check_limit("rank variables", einsum.sizes.len(), MAX_DIMENSIONS)?;
        ensure!(einsum.repeats > 0, "it must run at least once");
        for (name, &size) in einsum.variables.iter().zip(&einsum.sizes) {
            ensure!(size > 0, "{name} takes no value");
            check_limit(&format!("values of {name}"), size, u32::MAX.into())?;
        }
        let runs = u128::from(einsum.repeats);
        let computes = einsum.sizes.iter().fold(runs, |all, &size| all.saturating_mul(size.into()));
        self.computes = self.computes.saturating_add(computes);
        check_limit("operations", self.computes, MAX_COMPUTES)?;

        let outputs = einsum.operands.iter().filter(|operand| operand.role == Role::Output);
        ensure!(outputs.count() == 1, "it must have exactly one output");
        for (index, operand) in einsum.operands.iter().enumerate() {
            let tensor = &self.tensors[operand.tensor];
            let name = &tensor.name;
            ensure!(
                einsum.operand_of(operand.tensor) == Some(index),
                "it indexes {name} in two ways; give the second a name of its own"
            );
            // A tile spans at most this many values for each of its iterations.
            let steps = operand.ranks.iter().flat_map(|rank| &rank.terms).map(|term| term.1);
            let spread = steps.fold(computes, |all, step| all.saturating_mul(step.into()));
            check_limit(&format!("accesses of {name}"), spread, MAX_COMPUTES)?;
            check_limit(
                &format!("values in {name}"),
                operand.footprint(&einsum.sizes).into(),
                MAX_COMPUTES,
            )?;
            if operand.role != Role::Output {
                continue;
            }
            if let Some(&earlier) = tensor.users.first() {
                bail!("it writes {name}, which {} has already used", self.einsums[earlier].name);
            }
            let is_plain =
                |rank: &Rank| rank.terms.iter().all(|t| operand.plain_rank(t.0).is_some());
            ensure!(
                operand.ranks.iter().all(is_plain),
                "each rank of the output {name} must have a variable of its own, with no sum or stride"
            );
        }
        Ok(())
    }

    /// Lists one more use of an operator that is not an einsum.
    pub fn count(&mut self, operator: &str, times: u64, counted_as: &'static str) {
        let same = |each: &&mut Counted| each.operator == operator && each.counted_as == counted_as;
        match self.operators.iter_mut().find(same) {
            Some(known) => known.count += times,
            None => {
                self.operators.push(Counted { operator: operator.into(), count: times, counted_as })
            }
        }
    }
}

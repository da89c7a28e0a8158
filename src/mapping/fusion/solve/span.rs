//! Runs of consecutive einsums, and the loops that each run can share. Equal runs are one span.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::lattice::{Digit, exponent};
use super::layer::{Layer, Signature};
use crate::Result;
use crate::base::error::check_limit;
use crate::mapping::fusion::cascade::{Cascade, Einsum, Operand, Rank, Role};
use crate::mapping::fusion::machine::Machine;
use crate::mapping::spec::divisors::primes;
use crate::mapping::spec::names::has;

const MAX_SHAPES: usize = 1 << 23;

/// A set of a span's operands, one bit each, in the order of its einsums.
pub type Operands = u64;

/// Two (einsum, operand) uses of one tensor.
type Pair = [(usize, usize); 2];

/// An einsum's layer, and how its variables make that layer's dimensions.
pub struct Member {
    pub layer: usize,
    pub dimensions: Vec<Option<usize>>,
    /// The same for einsums that differ only in the names of their tensors.
    form: usize,
    /// For each prime of each variable: the variable, the prime, and a field for its exponent.
    fields: Vec<(usize, u64, u64)>,
    /// The exponents of the variables' sizes, in those fields.
    pub exponents: u64,
}

/// One tensor, as a span uses it.
pub struct Use {
    pub operands: Operands,
    /// Its first operand: an einsum, counted from the span's first, and an index there.
    pub first: (usize, usize),
    pub size: u64,
    pub is_produced: bool,
    /// Whether it is an output that has to go off chip even if the whole span has it on chip.
    pub is_written: bool,
    pub is_holdable: bool,
}

/// A loop of one prime's iterations that all of a span's einsums can share.
pub struct SharedLoop {
    pub prime: u64,
    /// For each einsum: its variable, the field of that variable's exponent, and its layer's digit.
    pub parts: Vec<(usize, u64, Digit)>,
    /// The operands that it indexes plainly.
    pub indexed: Operands,
}

pub struct Span {
    /// The einsums of its first occurrence.
    pub einsums: Range<usize>,
    /// Where each einsum's operands start among the bits, and where the last one's end.
    pub offsets: Vec<u32>,
    pub uses: Vec<Use>,
    pub loops: Vec<SharedLoop>,
}

/// A cascade's layers and spans.
pub struct Structure<'a> {
    pub cascade: &'a Cascade,
    pub layers: Vec<Layer>,
    pub members: Vec<Member>,
    machine: &'a Machine,
}

/// The spans that have been asked for.
#[derive(Default)]
pub struct Spans {
    pub all: Vec<Rc<Span>>,
    by_einsums: HashMap<Range<usize>, usize>,
    by_signature: HashMap<Vec<u64>, usize>,
}

impl<'a> Structure<'a> {
    pub fn new(cascade: &'a Cascade, machine: &'a Machine) -> Result<Self> {
        let mut structure = Self { cascade, layers: Vec::new(), members: Vec::new(), machine };
        let (mut layers, mut forms, mut shapes) = (HashMap::default(), HashMap::default(), 0);
        for einsum in &cascade.einsums {
            let (signature, dimensions) = Signature::of(cascade, einsum, machine);
            let layer = *layers.entry(signature.clone()).or_insert(structure.layers.len());
            if layer == structure.layers.len() {
                let new =
                    Layer::new(signature).map_err(|it| it.at(format!("einsum {}", einsum.name)));
                structure.layers.push(new?);
                shapes += structure.layers[layer].lattice.len();
                check_limit("shapes of tile in all", shapes, MAX_SHAPES)?;
            }
            let ranks: Vec<&[Rank]> = einsum.operands.iter().map(|it| &*it.ranks).collect();
            let count = forms.len();
            let form =
                *forms.entry((layer, &einsum.variables, &einsum.sizes, ranks)).or_insert(count);
            let (mut fields, mut exponents, mut shift) = (Vec::new(), 0, 0);
            for (variable, &size) in einsum.sizes.iter().enumerate() {
                for prime in primes(size) {
                    let most = exponent(size, prime);
                    let width = most.ilog2() + 1;
                    fields.push((variable, prime, ((1 << width) - 1) << shift));
                    (exponents, shift) = (exponents | u64::from(most) << shift, shift + width);
                }
            }
            structure.members.push(Member { layer, dimensions, form, fields, exponents });
        }
        Ok(structure)
    }

    pub fn layer(&self, einsum: usize) -> &Layer {
        &self.layers[self.members[einsum].layer]
    }

    /// Whether the buffer may keep a tensor for this einsum.
    pub fn may_hold(&self, einsum: usize, operand: usize) -> bool {
        let tensor = self.layer(einsum).operands()[operand].design_tensor;
        self.machine.buffer.is_some_and(|level| self.machine.levels[level].may_keep(tensor))
    }

    /// The tensors of some einsums, each with its (einsum, operand) pairs among them.
    fn accesses(&self, einsums: Range<usize>) -> Vec<(usize, Vec<(usize, usize)>)> {
        let mut tensors: Vec<(usize, Vec<_>)> = Vec::new();
        for einsum in einsums {
            for (index, operand) in self.cascade.einsums[einsum].operands.iter().enumerate() {
                match tensors.iter_mut().find(|known| known.0 == operand.tensor) {
                    Some(known) => known.1.push((einsum, index)),
                    None => tensors.push((operand.tensor, vec![(einsum, index)])),
                }
            }
        }
        tensors
    }

    /// Each way to choose one variable of every einsum so that they can be one loop.
    ///
    /// They have one size. A tensor that two of the einsums use is indexed by it in the same rank
    /// by both or, if both only read it, by neither. So no value is computed twice or read early.
    /// An einsum that no tensor ties to the others takes the variable with the first one's name.
    pub fn shared_variables(&self, range: Range<usize>) -> Vec<Vec<usize>> {
        let (einsums, pairs) = (&self.cascade.einsums[range.clone()], self.pairs(range));
        let choose = |seed: usize| {
            let mut chosen = vec![None; einsums.len()];
            while let Some(open) = chosen.iter().position(Option::is_none) {
                let name = &einsums[0].variables[seed];
                chosen[open] = Some(einsums[open].variables.iter().position(|own| own == name)?);
                propagate(einsums, &pairs, &mut chosen);
            }
            let variables: Vec<usize> = chosen.iter().flatten().copied().collect();
            let are_equal = einsums
                .iter()
                .zip(&variables)
                .all(|(it, &at)| it.sizes[at] == einsums[0].sizes[seed]);
            (are_equal && agree(einsums, &pairs, &chosen)).then_some(variables)
        };
        let is_crossed = |gap: usize| pairs.iter().any(|[a, b]| a.0 < gap && gap <= b.0);
        let are_joined = (1..einsums.len()).all(is_crossed);
        let seeds =
            (0..einsums[0].sizes.len()).filter(|&seed| are_joined && einsums[0].sizes[seed] > 1);
        seeds.filter_map(choose).collect()
    }

    /// False if no loop can be shared by these einsums, nor by any run that starts with them.
    pub fn may_share_a_loop(&self, range: Range<usize>) -> bool {
        let Cascade { einsums, tensors, .. } = self.cascade;
        let (first, last) = (&einsums[range.start], range.end - 1);
        let is_crossed = einsums[range.start..last]
            .iter()
            .flat_map(|it| &it.operands)
            .any(|operand| tensors[operand.tensor].users.last() >= Some(&last));
        // Follows each variable of the first einsum through the tensors that it indexes.
        let pairs = self.pairs(range.clone());
        let survives = |seed: usize| {
            let mut chosen = vec![None; range.len()];
            chosen[0] = Some(seed);
            let einsums = &einsums[range.clone()];
            propagate(einsums, &pairs, &mut chosen);
            let has_size = |einsum: &Einsum| einsum.sizes.contains(&first.sizes[seed]);
            first.sizes[seed] > 1 && einsums.iter().all(has_size) && agree(einsums, &pairs, &chosen)
        };
        let must_wait = |operand: &Operand| tensors[operand.tensor].follows >= Some(range.start);
        is_crossed
            && !einsums[last].operands.iter().any(must_wait)
            && einsums[last].repeats == first.repeats
            && (0..first.sizes.len()).any(survives)
    }

    /// Whether the buffer may keep a whole tensor from this einsum to the last that uses it.
    pub fn may_wait(&self, tensor: usize, from: usize) -> bool {
        let (einsums, users) = (&self.cascade.einsums, &self.cascade.tensors[tensor].users);
        let allows = |&user: &usize| {
            einsums[user].operand_of(tensor).is_some_and(|it| self.may_hold(user, it))
        };
        let between = &einsums[from..=users[users.len() - 1]];
        users.iter().filter(|&&user| user >= from).all(allows)
            && between.iter().all(|einsum| einsum.repeats == einsums[from].repeats)
    }

    /// Each two operands that use one tensor in turn, with the einsums counted from the first.
    fn pairs(&self, range: Range<usize>) -> Vec<Pair> {
        let local = |(einsum, operand): (usize, usize)| (einsum - range.start, operand);
        let tensors = self.accesses(range.clone());
        tensors
            .iter()
            .flat_map(|it| it.1.windows(2))
            .map(|pair| [local(pair[0]), local(pair[1])])
            .collect()
    }

    fn span(&self, einsums: Range<usize>) -> Span {
        let mut offsets = vec![0];
        for einsum in &self.cascade.einsums[einsums.clone()] {
            offsets.push(offsets[offsets.len() - 1] + einsum.operands.len() as u32);
        }
        let bit = |&(einsum, operand): &(usize, usize)| {
            1 << (offsets[einsum - einsums.start] + operand as u32)
        };
        let used = |(tensor, accesses): (usize, Vec<(usize, usize)>)| {
            let (tensor, (einsum, operand)) = (&self.cascade.tensors[tensor], accesses[0]);
            let is_produced = tensor.producer == Some(einsum);
            Use {
                operands: accesses.iter().map(bit).sum(),
                first: (einsum - einsums.start, operand),
                size: tensor.size,
                is_produced,
                is_written: is_produced && tensor.is_needed_after(einsums.end - 1),
                is_holdable: accesses
                    .iter()
                    .all(|&(einsum, operand)| self.may_hold(einsum, operand)),
            }
        };
        let uses = self.accesses(einsums.clone()).into_iter().map(used).collect();

        let mut loops = Vec::new();
        for variables in self.shared_variables(einsums.clone()) {
            for prime in primes(self.cascade.einsums[einsums.start].sizes[variables[0]]) {
                let mut indexed = 0;
                let part = |(einsum, &variable): (usize, &usize)| {
                    let (member, layer) = (&self.members[einsum], self.layer(einsum));
                    let field =
                        member.fields.iter().find(|it| (it.0, it.1) == (variable, prime))?;
                    let dimension = member.dimensions[variable]?;
                    let mut digits = layer.lattice.digits.iter();
                    let operands = layer.operands().iter().enumerate();
                    indexed |= operands
                        .filter(|it| has(it.1.plain, dimension))
                        .map(|it| bit(&(einsum, it.0)))
                        .sum::<u64>();
                    Some((
                        variable,
                        field.2,
                        *digits.find(|it| (it.dimension, it.prime) == (dimension, prime))?,
                    ))
                };
                let parts = einsums.clone().zip(&variables).map(part).collect::<Option<_>>();
                loops.extend(parts.map(|parts| SharedLoop { prime, parts, indexed }));
            }
        }
        Span { einsums, offsets, uses, loops }
    }

    /// Whether some einsums have few enough operands to be a span.
    pub fn fits_a_span(&self, einsums: Range<usize>) -> bool {
        let operands = self.cascade.einsums[einsums].iter().map(|einsum| einsum.operands.len());
        operands.sum::<usize>() < Operands::BITS as usize
    }
}

/// Chooses the variable of each einsum that indexes the same rank of a tensor as a chosen one.
fn propagate(einsums: &[Einsum], pairs: &[Pair], chosen: &mut [Option<usize>]) {
    let follow = |chosen: &[Option<usize>], [from, to]: Pair| {
        let variable = chosen[from.0].filter(|_| chosen[to.0].is_none())?;
        let rank = einsums[from.0].operands[from.1].plain_rank(variable)?;
        let same =
            einsums[to.0].operands[to.1].ranks.iter().find(|other| other.name == rank.name)?;
        Some((to.0, same.plain_variable()?))
    };
    while let Some((einsum, variable)) =
        pairs.iter().find_map(|&[a, b]| follow(chosen, [a, b]).or_else(|| follow(chosen, [b, a])))
    {
        chosen[einsum] = Some(variable);
    }
}

/// Whether the variables that have been chosen index each shared tensor in a way that one loop can.
fn agree(einsums: &[Einsum], pairs: &[Pair], chosen: &[Option<usize>]) -> bool {
    let operand = |(einsum, index): (usize, usize)| &einsums[einsum].operands[index];
    pairs.iter().all(|&pair| {
        let ignores = |it: (usize, usize)| {
            let is_indexed =
                chosen[it.0].is_some_and(|own| operand(it).ranks_with(own).next().is_some());
            operand(it).role != Role::Output && !is_indexed
        };
        match pair.map(|it| operand(it).plain_rank(chosen[it.0]?)) {
            [Some(first), Some(second)] => first.name == second.name,
            _ => pair.iter().all(|it| chosen[it.0].is_none()) || pair.into_iter().all(ignores),
        }
    })
}

impl SharedLoop {
    /// Whether it cuts the same dimension of every layer as another does, by the same prime or by any.
    pub fn is_like(&self, other: &Self, by_any_prime: bool) -> bool {
        let mut digits = self.parts.iter().zip(&other.parts).map(|(own, other)| (own.2, other.2));
        (by_any_prime || self.prime == other.prime)
            && digits.all(|(a, b)| a.dimension == b.dimension)
    }
}

impl Spans {
    /// The index of the span of some einsums.
    pub fn of(&mut self, structure: &Structure, einsums: Range<usize>) -> usize {
        if let Some(&known) = self.by_einsums.get(&einsums) {
            return known;
        }
        let span = structure.span(einsums.clone());
        let forms = structure.members[einsums.clone()].iter().map(|member| member.form as u64);
        let uses = span.uses.iter().flat_map(|it| [it.operands, it.size, it.is_written.into()]);
        let signature = [einsums.len() as u64].into_iter().chain(forms).chain(uses).collect();
        let index = *self.by_signature.entry(signature).or_insert(self.all.len());
        if index == self.all.len() {
            self.all.push(Rc::new(span));
        }
        self.by_einsums.insert(einsums, index);
        index
    }
}

//! A language model as a cascade: one block of each kind, repeated, and then the head.

mod mixers;

use std::collections::HashMap;

use super::notation::{self, Written};
use crate::Result;
use crate::base::error::ensure;
use crate::llm::Model;
use crate::llm::model::{Experts, Layer, Mixer};
use crate::mapping::fusion::cascade::{Cascade, Einsum, Operand, Rank, Role};

const ELEMENTWISE: &str = "one operation for each value";
const FREE: &str = "applied as the value is written, at no cost";

/// What is run through the model.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub sequences: u64,
    /// In each sequence: the prompt's, or those in the cache.
    pub tokens: u64,
    /// Whether each sequence gains one token.
    pub is_decode: bool,
}

struct BlockWriter<'a> {
    cascade: &'a mut Cascade,
    batch: Batch,
    prefix: String,
    repeats: u64,
    sizes: HashMap<&'static str, u64>,
}

pub fn cascade(model: &Model, batch: Batch) -> Result<Cascade> {
    let mut cascade = Cascade::default();
    cascade.notes.clone_from(&model.notes);
    let new_tokens = if batch.is_decode { 1 } else { batch.tokens };
    let sizes =
        HashMap::from([("b", batch.sequences), ("m", new_tokens), ("d", model.hidden.into())]);
    let mut block =
        BlockWriter { cascade: &mut cascade, batch, prefix: String::new(), repeats: 1, sizes };
    let repeats =
        |kind: usize| model.layers.iter().filter(|&&it| usize::from(it) == kind).count() as u64;
    let kinds: Vec<_> = model.kinds.iter().enumerate().filter(|kind| repeats(kind.0) > 0).collect();
    for &(kind, layer) in &kinds {
        block.repeats = repeats(kind);
        block.prefix = if kinds.len() > 1 { format!("kind{kind}.") } else { String::new() };
        block.layer(layer)?;
    }
    (block.prefix, block.repeats) = (String::new(), 1);
    block.sizes.insert("v", model.outputs() as u64);
    block.norm("LastN[b, d] = Last[b, d]")?;
    block.add("Logits[b, v] = LastN[b, d] * Whead[d, v]")?;
    cascade.count("embedding", 1, "the first block's input, read once");
    cascade
        .notes
        .push("each block reads its input from off chip, and writes its output there".into());
    cascade.notes.push("the head runs on the last token of each sequence".into());
    Ok(cascade)
}

impl BlockWriter<'_> {
    fn set(&mut self, sizes: &[(&'static str, u32)]) {
        self.sizes.extend(sizes.iter().map(|&(name, size)| (name, u64::from(size))));
    }

    fn tensor(&mut self, name: &str) -> usize {
        self.cascade.tensor(&format!("{}{name}", self.prefix))
    }

    fn persist(&mut self, name: &str) {
        let tensor = self.tensor(name);
        self.cascade.tensors[tensor].persists = true;
    }

    fn note(&mut self, note: &str) {
        let notes = &mut self.cascade.notes;
        notes.extend(notes.iter().all(|known| known != note).then(|| note.into()));
    }

    /// The second input of a product is its weight.
    fn add(&mut self, text: &str) -> Result<()> {
        let written = notation::parse(text)?;
        let mut variables: Vec<String> = Vec::new();
        let mut position = |name: &String| {
            variables.iter().position(|known| known == name).unwrap_or_else(|| {
                variables.push(name.clone());
                variables.len() - 1
            })
        };
        let mut operands = Vec::new();
        for (at, Written { tensor, indices, is_output }) in written.iter().enumerate() {
            let rank = |index: &notation::Index| Rank {
                name: index.rank.clone(),
                size: if index.terms.len() > 1 { self.batch.tokens } else { u64::MAX },
                terms: index.terms.iter().map(|term| (position(&term.0), term.1)).collect(),
            };
            let ranks = indices.iter().map(rank).collect();
            let input = if at == 1 && text.contains('*') { Role::Weight } else { Role::Input };
            operands.push(Operand {
                tensor: self.tensor(tensor),
                role: if *is_output { Role::Output } else { input },
                ranks,
            });
        }
        let name = format!("{}{}", self.prefix, written[written.len() - 1].tensor);
        let sizes = variables.iter().map(|variable| self.sizes[&**variable]).collect();
        self.cascade.add(Einsum { name, variables, sizes, operands, repeats: self.repeats })
    }

    fn elementwise(&mut self, operator: &str, text: &str) -> Result<()> {
        self.cascade.count(operator, self.repeats, ELEMENTWISE);
        self.add(text)
    }

    fn norm(&mut self, text: &str) -> Result<()> {
        self.elementwise("norm", text)
    }

    fn layer(&mut self, layer: &Layer) -> Result<()> {
        ensure!(layer.own_input == 0, "embeddings for each layer cannot be mapped");
        let mut stream = "X";
        if layer.mixer != Mixer::None {
            self.norm("Xn[b, m, d] = X[b, m, d]")?;
            match &layer.mixer {
                Mixer::Attention(attention) => self.attention(attention)?,
                Mixer::Recurrent(recurrent) => self.recurrence(recurrent)?,
                Mixer::None => {}
            }
            self.elementwise("residual", "H[b, m, d] = X[b, m, d] + Z[b, m, d]")?;
            stream = "H";
        }
        if layer.mlp == 0 && layer.experts.is_none() {
            return Ok(());
        }
        self.norm(&format!("Hn[b, m, d] = {stream}[b, m, d]"))?;
        let mut terms = format!("{stream}[b, m, d]");
        if let Some(experts) = layer.experts {
            self.experts(experts, layer.gated_mlp)?;
            terms += " + Routed[b, m, d]";
        }
        if layer.mlp > 0 {
            self.set(&[("c", layer.mlp)]);
            self.mlp(["", "Hn", "b, m", "", "d"], layer.gated_mlp)?;
            terms += " + Down[b, m, d]";
        }
        self.elementwise("residual", &format!("Y[b, m, d] = {terms}"))
    }

    /// From `input[rows, width]` to `{name}Down`, with one set of weights for each of `sets`.
    fn mlp(&mut self, [name, input, rows, sets, width]: [&str; 5], is_gated: bool) -> Result<()> {
        for part in ["Gate", "Up"].into_iter().skip(usize::from(!is_gated)) {
            self.add(&format!("{name}{part}[{rows}, c] = {input}[{rows}, {width}] * W{name}{part}[{sets}{width}, c]"))?;
        }
        if is_gated {
            self.elementwise(
                "gated activation",
                &format!("{name}Act[{rows}, c] = {name}Gate[{rows}, c] {name}Up[{rows}, c]"),
            )?;
        } else {
            self.cascade.count("activation", self.repeats, FREE);
        }
        let inner = if is_gated { "Act" } else { "Up" };
        self.add(&format!(
            "{name}Down[{rows}, {width}] = {name}{inner}[{rows}, c] * W{name}Down[{sets}c, {width}]"
        ))
    }

    fn experts(&mut self, experts: Experts, is_gated: bool) -> Result<()> {
        let visits =
            (self.sizes["b"].saturating_mul(self.sizes["m"])).saturating_mul(experts.chosen.into());
        let active = visits.min(experts.count.into());
        self.set(&[("n", experts.count), ("k", experts.chosen), ("c", experts.width)]);
        self.sizes.extend([("x", active), ("t", visits.div_ceil(active))]);
        self.add("Route[b, m, n] = Hn[b, m, d] * Wroute[d, n]")?;
        let (source, width, combined) = match experts.latent {
            Some(latent) => {
                self.set(&[("l", latent)]);
                self.add("Narrow[b, m, l] = Hn[b, m, d] * Wnarrow[d, l]")?;
                ("Narrow", "l", "Combined")
            }
            None => ("Hn", "d", "Routed"),
        };
        self.persist(source);
        self.rearranged("Dispatched");
        self.mlp(["Expert", "Dispatched", "x, t", "x, ", width], is_gated)?;
        self.rearranged("Returned");
        self.add(&format!("{combined}[b, m, {width}] = Returned[b, m, k, {width}]"))?;
        self.cascade.count(
            "routing",
            self.repeats,
            "tokens go to their experts and back off chip, the same number to each",
        );
        experts
            .latent
            .map_or(Ok(()), |_| self.add("Routed[b, m, d] = Combined[b, m, l] * Wwide[l, d]"))
    }

    /// A tensor that is put together off chip from what the einsums so far have written.
    fn rearranged(&mut self, name: &str) {
        let tensor = self.tensor(name);
        self.cascade.tensors[tensor].follows = self.cascade.einsums.len().checked_sub(1);
    }
}

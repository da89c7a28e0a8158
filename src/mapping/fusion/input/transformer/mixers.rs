//! The part of a block that mixes tokens, from `Xn` to `Z`.

use super::BlockWriter;
use crate::Result;
use crate::base::error::bail;
use crate::llm::model::{Attention, Indexer, Projections, Reach, Recurrent};

const COMPRESSED: &str = "compressed attention cannot be mapped from a config; write its einsums";

impl BlockWriter<'_> {
    pub(super) fn attention(&mut self, attention: &Attention) -> Result<()> {
        let Attention { heads, kv_heads, key_size, value_size, .. } = *attention;
        let tokens = self.batch.tokens;
        let keys = match attention.reach {
            Reach::All => tokens,
            Reach::Window(most) | Reach::Chunk(most) | Reach::Best(most) => tokens.min(most.into()),
            Reach::Compressed { .. } => bail!("{COMPRESSED}"),
        };
        self.sizes.insert("p", keys);
        self.set(&[
            ("g", kv_heads),
            ("r", heads.div_ceil(kv_heads)),
            ("e", key_size),
            ("f", value_size),
        ]);
        self.cascade.count(
            "rotary embedding, mask",
            self.repeats,
            "free; masked scores are computed too",
        );
        // Where the keys and values of a query's `p` earlier tokens are.
        let (cache, rank) = match (attention.reach, keys < tokens) {
            (Reach::Best(_), true) => ("chosen", "m, p"),
            _ if self.batch.is_decode => ("cache", "p"),
            (_, true) => ("", "M: m + p"),
            (_, false) => ("", "M: p"),
        };
        let mut output = "O";
        match attention.projections {
            Projections::SharedEntry { .. } => bail!("{COMPRESSED}"),
            Projections::Latent { query_rank, kv_rank, rope_size } => {
                self.set(&[("g", 1), ("r", heads), ("q", query_rank), ("l", kv_rank + rope_size)]);
                return self.latent_attention(query_rank > 0, attention.indexer, (cache, rank));
            }
            Projections::Grouped { output_gate, kv_matrices } => {
                let made = [
                    "K[b, m, g, e] = Xn[b, m, d] * Wk[d, g, e]",
                    "V[b, m, g, f] = Xn[b, m, d] * Wv[d, g, f]",
                ];
                for text in made.into_iter().take(kv_matrices as usize) {
                    self.add(text)?;
                    self.persist(&text[..1]);
                }
                self.choose_tokens(attention.indexer, "Xn[b, m, d] * Wqi[d, i, j]")?;
                let values = if kv_matrices == 1 {
                    format!("K{cache}[b, {rank}, g, E: f]")
                } else {
                    format!("V{cache}[b, {rank}, g, f]")
                };
                self.add("Q[b, m, g, r, e] = Xn[b, m, d] * Wq[d, g, r, e]")?;
                self.scores(&format!("Q[b, m, g, r, e] * K{cache}[b, {rank}, g, e]"))?;
                self.add(&format!("O[b, m, g, r, f] = A[b, m, g, r, p] * {values}"))?;
                if output_gate {
                    self.add("Og[b, m, g, r, f] = Xn[b, m, d] * Wog[d, g, r, f]")?;
                    self.elementwise(
                        "output gate",
                        "Gated[b, m, g, r, f] = O[b, m, g, r, f] Og[b, m, g, r, f]",
                    )?;
                    output = "Gated";
                }
            }
        }
        self.add(&format!("Z[b, m, d] = {output}[b, m, g, r, f] * Wo[g, r, f, d]"))
    }

    /// A prompt expands the latents to keys and values. What reads a cache absorbs both matrices instead.
    fn latent_attention(
        &mut self,
        has_query_latent: bool,
        indexer: Option<Indexer>,
        (cache, rank): (&str, &str),
    ) -> Result<()> {
        self.note("the rotary part of a latent is counted like the rest of it");
        self.add("C[b, m, l] = Xn[b, m, d] * Wc[d, l]")?;
        self.persist("C");
        if cache.is_empty() {
            self.add("K[b, m, r, e] = C[b, m, l] * Wk[l, r, e]")?;
            self.add("V[b, m, r, f] = C[b, m, l] * Wv[l, r, f]")?;
        }
        if has_query_latent {
            self.add("Cq[b, m, q] = Xn[b, m, d] * Wcq[d, q]")?;
        }
        let (source, width) = if has_query_latent { ("Cq", "q") } else { ("Xn", "d") };
        self.choose_tokens(indexer, &format!("{source}[b, m, {width}] * Wqi[{width}, i, j]"))?;
        self.add(&format!("Q[b, m, r, e] = {source}[b, m, {width}] * Wq[{width}, r, e]"))?;
        if cache.is_empty() {
            self.scores(&format!("Q[b, m, r, e] * K[b, {rank}, r, e]"))?;
            self.add(&format!("O[b, m, r, f] = A[b, m, g, r, p] * V[b, {rank}, r, f]"))?;
        } else {
            self.add("Ql[b, m, r, l] = Q[b, m, r, e] * Wk[l, r, e]")?;
            self.scores(&format!("Ql[b, m, r, l] * C{cache}[b, {rank}, l]"))?;
            self.add(&format!("Ol[b, m, r, l] = A[b, m, g, r, p] * C{cache}[b, {rank}, l]"))?;
            self.add("O[b, m, r, f] = Ol[b, m, r, l] * Wv[l, r, f]")?;
        }
        self.add("Z[b, m, d] = O[b, m, r, f] * Wo[r, f, d]")
    }

    /// Sparse attention scores every token cheaply, and each query then reads its own best from the cache.
    fn choose_tokens(&mut self, indexer: Option<Indexer>, queries: &str) -> Result<()> {
        if let Some(Indexer { heads, size }) = indexer {
            self.set(&[("i", heads), ("j", size)]);
            self.sizes.insert("u", self.batch.tokens);
            self.add("Ki[b, m, j] = Xn[b, m, d] * Wki[d, j]")?;
            self.persist("Ki");
            self.add(&format!("Qi[b, m, i, j] = {queries}"))?;
            let keys = if self.batch.is_decode { "Kicache[b, u, j]" } else { "Ki[b, M: u, j]" };
            self.add(&format!("Index[b, m, u] = Qi[b, m, i, j] * {keys}"))?;
            self.cascade.count(
                "top-k",
                self.repeats,
                "its scores are written off chip; choosing is free",
            );
        }
        ["Cchosen", "Kchosen", "Vchosen"].into_iter().for_each(|name| self.rearranged(name));
        Ok(())
    }

    /// Mamba-2 and gated DeltaNet, token by token. Each token's state is a tensor between two einsums.
    pub(super) fn recurrence(&mut self, recurrent: &Recurrent) -> Result<()> {
        let Recurrent { is_mamba, heads, head_size, groups, state_size } = *recurrent;
        self.set(&[
            ("g", groups),
            ("r", heads.div_ceil(groups)),
            ("e", state_size),
            ("f", head_size),
        ]);
        for (name, ranks) in [("Og", "g, r, f"), ("Q", "g, e"), ("K", "g, e"), ("V", "g, r, f")] {
            self.add(&format!("{name}[b, m, {ranks}] = Xn[b, m, d] * W{name}[d, {ranks}]"))?;
        }
        self.cascade.count("short convolution, decay", self.repeats, super::FREE);
        let (state, earlier) = ("State[b, m, g, r, e, f]", " + Earlier[b, g, r, e, f]");
        let earlier = if self.batch.is_decode { earlier } else { "" };
        self.add(&format!("{state} = V[b, m, g, r, f] * K[b, m, g, e]{earlier}"))?;
        if self.batch.is_decode {
            self.persist("State");
        } else {
            self.note(
                "the state that a recurrence carries from one token to the next is not counted",
            );
        }
        self.add(&format!("O[b, m, g, r, f] = {state} * Q[b, m, g, e]"))?;
        let mut gated = "Gated[b, m, g, r, f] = O[b, m, g, r, f] Og[b, m, g, r, f]".to_owned();
        if !is_mamba {
            self.note("DeltaNet's second read of its state is counted after the update");
            self.add(&format!("Recalled[b, m, g, r, f] = {state} * K[b, m, g, e]"))?;
            gated += " Recalled[b, m, g, r, f]";
        }
        self.elementwise("output gate", &gated)?;
        self.add("Z[b, m, d] = Gated[b, m, g, r, f] * Wo[g, r, f, d]")
    }

    fn scores(&mut self, product: &str) -> Result<()> {
        self.add(&format!("S[b, m, g, r, p] = {product}"))?;
        self.elementwise("softmax", "A[b, m, g, r, p] = S[b, m, g, r, p]")
    }
}

//! One layer: how it mixes tokens, its feed-forward part, and the matrices of both.

/// A hybrid such as Nemotron-H has layers with only one of the parts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Layer {
    pub(crate) mixer: Mixer,
    /// The inner width of the MLP that every token visits: the dense one, or the shared experts.
    pub(crate) mlp: u32,
    pub(crate) gated_mlp: bool,
    pub(crate) experts: Option<Experts>,
    /// The width of an embedding that the layer has to itself, as in the small Gemma 4.
    pub(crate) own_input: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mixer {
    #[default]
    None,
    Attention(Attention),
    Recurrent(Recurrent),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Attention {
    pub(crate) heads: u32,
    pub(crate) kv_heads: u32,
    pub(crate) key_size: u32,
    pub(crate) value_size: u32,
    pub(crate) projections: Projections,
    pub(crate) reach: Reach,
    pub(crate) indexer: Option<Indexer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Projections {
    /// Grouped-query attention. `kv_matrices` is 1 where one matrix gives keys and values, and 0
    /// where the layer reads another's cache.
    Grouped { output_gate: bool, kv_matrices: u32 },
    /// Multi-head latent attention (MLA). A query rank of 0 means a plain projection.
    Latent { query_rank: u32, kv_rank: u32, rope_size: u32 },
    /// DeepSeek-V4's: one entry is both key and value, and the output has a low rank in groups.
    SharedEntry { query_rank: u32, output_rank: u32, output_groups: u32 },
}

/// Which earlier tokens a query reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    All,
    Window(u32),
    Chunk(u32),
    /// So many, chosen by an indexer from all.
    Best(u32),
    /// A window, and one entry for each `ratio` older tokens: all of those, or the `best` few.
    Compressed {
        window: u32,
        ratio: u32,
        best: Option<u32>,
    },
}

/// Scores every cached token cheaply, to choose those that sparse attention reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Indexer {
    pub(crate) heads: u32,
    pub(crate) size: u32,
}

/// Linear attention (gated DeltaNet) or Mamba-2: a state of fixed size stands for the cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Recurrent {
    pub(crate) is_mamba: bool,
    pub(crate) heads: u32,
    pub(crate) head_size: u32,
    /// The groups of keys, and the size of each: Mamba's B and C, DeltaNet's keys and queries.
    pub(crate) groups: u32,
    pub(crate) state_size: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Experts {
    pub(crate) count: u32,
    pub(crate) chosen: u32,
    /// The inner width of one.
    pub(crate) width: u32,
    /// The width of their input and output, if tokens are projected down on their way.
    pub(crate) latent: Option<u32>,
}

/// What tensor parallelism does with a matrix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MatrixSplit {
    Columns,
    Rows,
    /// Split by columns, into no more parts than so many heads.
    Heads(u32),
    Whole,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Matrix {
    pub(crate) inputs: f64,
    pub(crate) outputs: f64,
    pub(crate) sharing: MatrixSplit,
}

impl Reach {
    /// Entries in the cache after so many tokens.
    pub(crate) fn cached(self, tokens: f64) -> f64 {
        match self {
            Self::All | Self::Best(_) => tokens,
            Self::Window(most) | Self::Chunk(most) => tokens.min(most.into()),
            Self::Compressed { window, ratio, .. } => {
                tokens.min(window.into()) + tokens / f64::from(ratio)
            }
        }
    }

    /// Entries that the query at this position reads.
    pub(crate) fn read(self, position: f64) -> f64 {
        match self {
            Self::All => position,
            Self::Window(most) | Self::Best(most) => position.min(most.into()),
            Self::Chunk(size) => position.min(f64::from(size) / 2.0),
            Self::Compressed { window, ratio, best } => {
                let older = position / f64::from(ratio);
                position.min(window.into()) + best.map_or(older, |best| older.min(best.into()))
            }
        }
    }

    /// The mean of that over a sequence of this length.
    pub(crate) fn mean_read(self, length: f64) -> f64 {
        let capped = |length: f64, most: f64| match length <= most {
            true => length / 2.0,
            false => most - most * most / (2.0 * length),
        };
        match self {
            Self::All => length / 2.0,
            Self::Window(most) | Self::Best(most) => capped(length, most.into()),
            Self::Chunk(size) => length.min(size.into()) / 2.0,
            Self::Compressed { window, ratio, best } => {
                let best = best.map_or(f64::INFINITY, f64::from);
                capped(length, window.into()) + capped(length / f64::from(ratio), best)
            }
        }
    }

    /// Keys that an indexer has after so many tokens.
    pub(crate) fn indexed(self, tokens: f64) -> f64 {
        if let Self::Compressed { ratio, .. } = self { tokens / f64::from(ratio) } else { tokens }
    }
}

impl Attention {
    /// Values in one entry of the cache, on one of `tp` GPUs.
    pub(crate) fn entry_width(&self, tp: u32) -> f64 {
        match self.projections {
            Projections::Grouped { .. } => {
                f64::from(self.kv_heads.div_ceil(tp)) * f64::from(self.key_size + self.value_size)
            }
            Projections::Latent { kv_rank, rope_size, .. } => (kv_rank + rope_size).into(),
            Projections::SharedEntry { .. } => self.key_size.into(),
        }
    }

    /// Values in the cache of one sequence, on one of `tp` GPUs.
    pub(crate) fn cache_values(&self, tokens: f64, tp: u32) -> f64 {
        if matches!(self.projections, Projections::Grouped { kv_matrices: 0, .. }) {
            return 0.0;
        }
        let index = self.indexer.map_or(0.0, |indexer| indexer.size.into());
        self.reach.cached(tokens) * self.entry_width(tp) + self.reach.indexed(tokens) * index
    }

    /// The FLOPs of scores and their use, for one token of a sequence of this length.
    pub(crate) fn flops(&self, length: f64) -> f64 {
        let pair = f64::from(self.heads) * f64::from(self.key_size + self.value_size);
        let index = self.indexer.map_or(0.0, |it| f64::from(it.heads) * f64::from(it.size));
        2.0 * pair * self.reach.mean_read(length) + index * self.reach.indexed(length)
    }

    fn matrices(&self, hidden: f64, add: &mut impl FnMut(f64, f64, MatrixSplit)) {
        use MatrixSplit::{Columns, Heads, Rows, Whole};
        let [heads, kv_heads, key, value] =
            [self.heads, self.kv_heads, self.key_size, self.value_size].map(f64::from);
        let query_input = match self.projections {
            Projections::Latent { query_rank, .. }
            | Projections::SharedEntry { query_rank, .. }
                if query_rank > 0 =>
            {
                add(hidden, query_rank.into(), Whole);
                query_rank.into()
            }
            _ => hidden,
        };
        add(query_input, heads * key, Columns);
        match self.projections {
            Projections::Grouped { output_gate, kv_matrices } => {
                let widths = [0.0, key, key + value];
                add(hidden, kv_heads * widths[kv_matrices as usize], Heads(self.kv_heads));
                add(hidden, if output_gate { heads * value } else { 0.0 }, Columns);
                add(heads * value, hidden, Rows);
            }
            Projections::Latent { kv_rank, rope_size, .. } => {
                add(hidden, (kv_rank + rope_size).into(), Whole);
                add(kv_rank.into(), heads * (key - f64::from(rope_size) + value), Columns);
                add(heads * value, hidden, Rows);
            }
            Projections::SharedEntry { output_rank, output_groups, .. } => {
                let narrow = f64::from(output_rank) * f64::from(output_groups);
                add(hidden, key, Whole);
                add(heads * value / f64::from(output_groups), narrow, Columns);
                add(narrow, hidden, Rows);
            }
        }
        // A compressor has a value and a gate, and two of each where its blocks overlap.
        let compressor = match self.reach {
            Reach::Compressed { best: Some(_), .. } => 4.0,
            Reach::Compressed { best: None, .. } => 2.0,
            _ => 0.0,
        };
        add(hidden, compressor * key, Whole);
        if let Some(Indexer { heads, size }) = self.indexer {
            let [heads, size] = [heads, size].map(f64::from);
            add(query_input, heads * size, Whole);
            add(hidden, f64::max(compressor, 1.0) * size + heads, Whole);
        }
    }
}

impl Recurrent {
    pub(crate) fn inner_width(&self) -> f64 {
        f64::from(self.heads) * f64::from(self.head_size)
    }

    /// Values in the state of one sequence.
    pub(crate) fn state_values(&self) -> f64 {
        self.inner_width() * f64::from(self.state_size)
    }

    /// For one token: the state is decayed and updated, then read; DeltaNet reads it twice.
    pub(crate) fn flops(&self) -> f64 {
        self.state_values() * if self.is_mamba { 5.0 } else { 7.0 }
    }

    fn matrices(&self, hidden: f64, add: &mut impl FnMut(f64, f64, MatrixSplit)) {
        let keys = 2.0 * f64::from(self.groups) * f64::from(self.state_size);
        let rates = f64::from(self.heads) * if self.is_mamba { 1.0 } else { 2.0 };
        add(hidden, 2.0 * self.inner_width() + keys + rates, MatrixSplit::Columns);
        add(self.inner_width(), hidden, MatrixSplit::Rows);
    }
}

impl Experts {
    pub(crate) fn input_width(&self, hidden: u32) -> f64 {
        self.latent.unwrap_or(hidden).into()
    }
}

impl Layer {
    /// The matrices that lead into an MLP: with a gate, two.
    pub(crate) fn up_matrices(&self) -> f64 {
        if self.gated_mlp { 2.0 } else { 1.0 }
    }

    /// Every matrix but those of the routed experts.
    pub(crate) fn matrices(&self, hidden: u32) -> Vec<Matrix> {
        let (mut all, hidden) = (Vec::new(), f64::from(hidden));
        let mut add = |inputs: f64, outputs: f64, sharing| {
            all.extend((inputs * outputs > 0.0).then_some(Matrix { inputs, outputs, sharing }));
        };
        match &self.mixer {
            Mixer::None => {}
            Mixer::Attention(attention) => attention.matrices(hidden, &mut add),
            Mixer::Recurrent(recurrent) => recurrent.matrices(hidden, &mut add),
        }
        add(hidden, self.up_matrices() * f64::from(self.mlp), MatrixSplit::Columns);
        add(self.mlp.into(), hidden, MatrixSplit::Rows);
        if let Some(experts) = self.experts {
            add(hidden, experts.count.into(), MatrixSplit::Whole);
            add(hidden, 2.0 * f64::from(experts.latent.unwrap_or(0)), MatrixSplit::Whole);
        }
        add(hidden, 3.0 * f64::from(self.own_input), MatrixSplit::Whole);
        all
    }

    /// The parameters of one routed expert.
    pub(crate) fn expert_parameters(&self, hidden: u32) -> f64 {
        self.experts.map_or(0.0, |experts| {
            (self.up_matrices() + 1.0) * experts.input_width(hidden) * f64::from(experts.width)
        })
    }

    fn parameters_with(&self, hidden: u32, experts: impl Fn(Experts) -> u32) -> f64 {
        let dense: f64 = self.matrices(hidden).iter().map(|it| it.inputs * it.outputs).sum();
        dense + f64::from(self.experts.map_or(0, experts)) * self.expert_parameters(hidden)
    }

    pub(crate) fn parameters(&self, hidden: u32) -> f64 {
        self.parameters_with(hidden, |experts| experts.count)
    }

    /// Those that one token meets.
    pub(crate) fn active_parameters(&self, hidden: u32) -> f64 {
        self.parameters_with(hidden, |experts| experts.chosen)
    }

    /// The forward FLOPs for one token of a sequence of this length.
    pub(crate) fn flops(&self, hidden: u32, length: f64) -> f64 {
        2.0 * self.active_parameters(hidden)
            + match &self.mixer {
                Mixer::None => 0.0,
                Mixer::Attention(attention) => attention.flops(length),
                Mixer::Recurrent(recurrent) => recurrent.flops(),
            }
    }
}

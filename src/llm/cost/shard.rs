//! A model as it is split over GPUs: each GPU's part of each layer, and the layers of each stage.

use smallvec::SmallVec;

use super::collectives::Links;
use crate::llm::model::{Layer, MatrixSplit};
use crate::llm::{Hardware, Model, Parallelism, Precision, Setup, Software};

/// Few models have layers of more shapes.
pub(super) type ByKind<T> = SmallVec<[T; 4]>;

/// One GPU's part of one kind of layer.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Slice {
    /// Parameters outside the routed experts: those held, and those met by a token.
    pub(super) weights: f64,
    pub(super) multiplied: f64,
    /// The values that their products read and write for a token, and how many products there are.
    pub(super) inputs: f64,
    pub(super) outputs: f64,
    pub(super) products: f64,
    /// Parameters of routed experts.
    pub(super) expert_weights: f64,
    /// Parameters of LoRA's adapters, for each unit of rank.
    pub(super) adapters: f64,
}

/// One pipeline stage, on one of its GPUs.
#[derive(Debug, Clone, Default)]
pub(super) struct Stage {
    /// How many layers it has of each kind.
    pub(super) layers: ByKind<f64>,
    /// Parameters of its layers outside the experts; of its experts; of the embeddings and head.
    pub(super) weights: f64,
    pub(super) expert_weights: f64,
    pub(super) table_weights: f64,
    pub(super) adapters: f64,
    /// How often it runs the output head.
    pub(super) heads: f64,
}

impl Stage {
    /// The sum over its layers of a figure by kind.
    pub(super) fn sum<T>(&self, by_kind: &[T], figure: impl Fn(&T) -> f64) -> f64 {
        self.layers.iter().zip(by_kind).map(|(count, kind)| count * figure(kind)).sum()
    }

    pub(super) fn parameters(&self) -> f64 {
        self.weights + self.expert_weights + self.table_weights
    }
}

/// A model on some GPUs, with its software. Of the setup, only the degrees and stages are fixed.
#[derive(Debug, Clone)]
pub(crate) struct Shard<'a> {
    pub(crate) model: &'a Model,
    pub(crate) hardware: &'a Hardware,
    pub(crate) software: Software<'a>,
    pub(crate) parallelism: Parallelism,
    pub(super) links: Links<'a>,
    pub(super) slices: ByKind<Slice>,
    pub(super) stages: Vec<Stage>,
}

impl<'a> Shard<'a> {
    pub(crate) fn new(
        model: &'a Model,
        hardware: &'a Hardware,
        software: Software<'a>,
        setup: &Setup,
    ) -> Self {
        let mut shard = Self {
            model,
            hardware,
            software,
            parallelism: setup.parallelism,
            links: Links::new(hardware, software.constants),
            slices: ByKind::new(),
            stages: Vec::new(),
        };
        shard.slices = model.kinds.iter().map(|layer| shard.slice(layer)).collect();
        shard.stages = shard.stages(setup);
        shard
    }

    fn slice(&self, layer: &Layer) -> Slice {
        let (tp, mut slice) = (self.parallelism.tp, Slice::default());
        for matrix in layer.matrices(self.model.hidden) {
            let (inputs, outputs) = match matrix.sharing {
                MatrixSplit::Columns => (matrix.inputs, matrix.outputs / self.tp()),
                MatrixSplit::Rows => (matrix.inputs / self.tp(), matrix.outputs),
                MatrixSplit::Heads(heads) => (
                    matrix.inputs,
                    matrix.outputs * f64::from(heads.div_ceil(tp)) / f64::from(heads),
                ),
                MatrixSplit::Whole => (matrix.inputs, matrix.outputs),
            };
            let tokens =
                if matrix.sharing == MatrixSplit::Whole { self.residual_share() } else { 1.0 };
            slice.weights += inputs * outputs;
            slice.multiplied += tokens * inputs * outputs;
            slice.inputs += tokens * inputs;
            slice.outputs += tokens * outputs;
            slice.adapters += inputs + outputs;
            slice.products += 1.0;
        }
        if let Some(experts) = layer.experts {
            let held = f64::from(experts.count) / f64::from(self.parallelism.expert_gpus());
            slice.expert_weights = held * layer.expert_parameters(self.model.hidden);
        }
        slice
    }

    fn stages(&self, setup: &Setup) -> Vec<Stage> {
        let (model, count) = (self.model, self.parallelism.pp);
        let empty = Stage { layers: ByKind::from_elem(0.0, model.kinds.len()), ..Stage::default() };
        let mut stages = vec![empty; count as usize];
        let virtual_stages = if model.kinds.len() > 1 { setup.virtual_stages } else { 1 };
        let mut kinds = model.layers.iter();
        for (stage, layers) in (Setup { virtual_stages, ..*setup }).pieces(model.depth()) {
            let counts = &mut stages[stage as usize].layers;
            kinds.by_ref().take(layers as usize).for_each(|&kind| counts[usize::from(kind)] += 1.0);
        }
        stages[0].table_weights = model.embedding_parameters() / self.tp();
        let (last, depth) = (&mut stages[count as usize - 1], f64::from(self.software.mtp_depth));
        model.mtp_layers.iter().for_each(|&kind| last.layers[usize::from(kind)] += depth);
        last.heads = 1.0 + depth;
        if count > 1 || !model.shares_head() {
            last.table_weights += self.hidden() * self.output_width();
        }
        for stage in &mut stages {
            stage.weights = stage.sum(&self.slices, |slice| slice.weights);
            stage.expert_weights = stage.sum(&self.slices, |slice| slice.expert_weights);
            stage.adapters = f64::from(self.software.lora_rank)
                * stage.sum(&self.slices, |slice| slice.adapters);
        }
        stages
    }

    pub(super) fn tp(&self) -> f64 {
        self.parallelism.tp.into()
    }

    pub(super) fn hidden(&self) -> f64 {
        self.model.hidden.into()
    }

    /// A GPU's share of the tokens between blocks, which only sequence parallelism splits.
    pub(super) fn residual_share(&self) -> f64 {
        if self.software.sequence_parallel { 1.0 / self.tp() } else { 1.0 }
    }

    pub(super) fn output_width(&self) -> f64 {
        (self.model.outputs() / self.tp()).ceil()
    }

    pub(super) fn traffic_s(&self, bytes: f64) -> f64 {
        let gpu = &self.hardware.gpu;
        bytes / (gpu.memory_rate * gpu.kernels.memory)
    }

    pub(super) fn peak_flops(&self) -> f64 {
        self.hardware.gpu.peak_flops
    }

    /// The FLOP/s of measured products.
    pub(super) fn product_rate(&self, precision: Precision) -> f64 {
        let kernels = self.hardware.gpu.kernels;
        self.peak_flops()
            * match precision {
                Precision::Bf16 => kernels.products,
                Precision::Fp8 | Precision::Mxfp8 => kernels.fp8_products,
                Precision::Nvfp4 => kernels.fp4_products,
            }
    }

    /// The speed of the experts' grouped products, beside that of one large product.
    pub(super) fn expert_speed(&self) -> f64 {
        let kernels = self.hardware.gpu.kernels;
        kernels.expert_products / kernels.products
    }

    /// The share of a layer's experts that so many tokens visit.
    pub(super) fn visited(chosen: u32, count: u32, tokens: f64) -> f64 {
        let expected_visits = tokens * f64::from(chosen) / f64::from(count);
        if expected_visits > 16.0 {
            return 1.0;
        }
        1.0 - libm::pow(1.0 - f64::from(chosen) / f64::from(count), tokens)
    }

    /// How many layers' time the output head takes, with any multi-token prediction.
    pub(crate) fn head_in_layers(model: &Model, mtp_depth: u32) -> f64 {
        let layer =
            model.sum(|layer| layer.active_parameters(model.hidden)) / f64::from(model.depth());
        let depth = f64::from(mtp_depth);
        (1.0 + depth) * model.head_parameters() / layer + depth * model.mtp_layers.len() as f64
    }
}

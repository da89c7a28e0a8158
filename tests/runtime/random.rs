//! Random graphs whose kernels hash their inputs into their outputs, so that any overlap, early
//! free or missing wait changes the result.

use std::hash::{DefaultHasher, Hash, Hasher};

use plansmith::memory::{self, Graph, Role, Tensor};
use plansmith::runtime::{Binding, Call, Host, Kernel, Options, Program, Runtime, View};
use plansmith::{Control, Result};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::common::seeded;
use crate::machine::Machine;

const DEVICES: [&str; 2] = ["near", "far"];
/// Tensor 0 is the input, tensor 1 the weight, and kernel `k` writes tensor `k + 2`.
const BOUND: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Its output keeps the size that the graph declares.
    Rigid,
    FromShapes,
    FromValues,
    FromResults,
    InPlace,
    NoOp,
}

struct Case {
    graph: Graph,
    kinds: Vec<Kind>,
    is_dynamic: bool,
}

fn pattern(kernel: usize, inputs: &[Vec<u8>], bytes: u64) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    (kernel, inputs).hash(&mut hasher);
    let mut rng = Pcg64Mcg::seed_from_u64(hasher.finish());
    (0..bytes).map(|_| rng.random()).collect()
}

/// The size of an output before its results are known.
fn inferred(kind: Kind, declared: u64, sizes: &[u64], first_byte: impl FnOnce() -> u8) -> u64 {
    match kind {
        Kind::Rigid => declared,
        Kind::FromShapes | Kind::FromResults => sizes.iter().sum::<u64>() % 97,
        Kind::FromValues => u64::from(first_byte()),
        Kind::InPlace | Kind::NoOp => sizes[0],
    }
}

fn settled(contents: &[u8]) -> u64 {
    contents.first().map_or(0, |&byte| u64::from(byte) % contents.len() as u64)
}

impl Case {
    fn new(seed: u64, kernels: usize, is_dynamic: bool) -> Self {
        // Without kernels that look at values, a step with the same shapes is only repeated.
        let kinds_used = if is_dynamic { 6 + 2 * (seed % 2) as usize } else { 4 };
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let (mut graph, mut kinds) = (Graph::new(DEVICES[0], 8).unwrap(), Vec::new());
        graph.add_tensor(Tensor::new("input", 40).with_role(Role::Input)).unwrap();
        graph.add_tensor(Tensor::new("weight", 24).with_role(Role::Weight)).unwrap();
        let (devices, streams, mut group) =
            (rng.random_range(1..3), rng.random_range(1..4), Vec::new());
        // The tensor that now stands for each one's memory.
        let mut latest = vec![0, 1];
        for index in 0..kernels {
            let own = index + BOUND;
            let all = [
                Kind::Rigid,
                Kind::Rigid,
                Kind::InPlace,
                Kind::NoOp,
                Kind::FromShapes,
                Kind::FromShapes,
                Kind::FromValues,
                Kind::FromResults,
            ];
            let kind = all[rng.random_range(0..kinds_used)];
            let mut earlier = || {
                if rng.random_ratio(1, 6) {
                    rng.random_range(0..own)
                } else {
                    rng.random_range(own.saturating_sub(5)..own)
                }
            };
            let inputs = [earlier(), earlier()].map(|input| latest[input]);
            let kernel = memory::Kernel::new(format!("k{index}"), &inputs, &[own])
                .with_shape_inputs(&[earlier()]);
            let same = |tensor: &usize| latest[*tensor] == inputs[0];
            let versions: Vec<usize> = (0..own).filter(same).collect();
            let is_output =
                versions.iter().any(|&tensor| graph.tensors()[tensor].role == Role::Output);
            let kind = if kind == Kind::InPlace && is_output { Kind::NoOp } else { kind };
            latest.push(own);
            if matches!(kind, Kind::InPlace | Kind::NoOp) {
                versions.iter().for_each(|&tensor| latest[tensor] = own);
            }
            let mut tensor = Tensor::new(format!("t{index}"), rng.random_range(0..50));
            if matches!(kind, Kind::InPlace | Kind::NoOp) {
                (tensor.base, tensor.bytes) =
                    (Some(kernel.inputs[0]), graph.tensors()[kernel.inputs[0]].bytes);
            } else if kind == Kind::Rigid && rng.random_ratio(1, 3) {
                tensor.device = Some(DEVICES[0].into());
                group.push(own);
            }
            if index + 1 == kernels || rng.random_ratio(1, 5) {
                tensor.role = Role::Output;
            }
            graph.add_tensor(tensor).unwrap();
            let kernel = kernel
                .with_workspaces(&[rng.random_range(0..30)])
                .with_stream(rng.random_range(0..streams));
            graph.add_kernel(kernel.with_device(DEVICES[rng.random_range(0..devices)])).unwrap();
            kinds.push(kind);
        }
        group.chunks(2).for_each(|pair| graph.add_contiguous(pair).unwrap());
        Self { graph, kinds, is_dynamic }
    }

    fn root(&self, tensor: usize) -> usize {
        self.graph.tensors()[tensor].base.map_or(tensor, |base| self.root(base))
    }

    fn device(&self, tensor: usize) -> &str {
        let root = self.root(tensor);
        let writer = root
            .checked_sub(BOUND)
            .and_then(|kernel| self.graph.kernels()[kernel].device.as_deref());
        self.graph.tensors()[root].device.as_deref().or(writer).unwrap_or(DEVICES[0])
    }

    /// One kernel after the other, each tensor in memory of its own.
    fn naive(&self, bound: &[Vec<u8>; 2]) -> Vec<Vec<u8>> {
        let mut values = bound.to_vec();
        values.resize(self.graph.tensors().len(), Vec::new());
        for (index, (kernel, &kind)) in self.graph.kernels().iter().zip(&self.kinds).enumerate() {
            let inputs: Vec<_> =
                kernel.inputs.iter().map(|&input| values[self.root(input)].clone()).collect();
            let given = kernel.inputs.iter().chain(&kernel.shape_inputs);
            let sizes: Vec<u64> =
                given.map(|&input| values[self.root(input)].len() as u64).collect();
            let declared = self.graph.tensors()[index + BOUND].bytes;
            let mut output = pattern(
                index,
                &inputs,
                inferred(kind, declared, &sizes, || inputs[0].first().copied().unwrap_or(3)),
            );
            if kind == Kind::FromResults {
                output.truncate(settled(&output) as usize);
            }
            if kind != Kind::NoOp {
                values[self.root(index + BOUND)] = output;
            }
        }
        (0..values.len()).map(|tensor| values[self.root(tensor)].clone()).collect()
    }

    fn kernel(&self, index: usize, machine: &Machine) -> Kernel {
        let kind = self.kinds[index];
        let device =
            DEVICES[usize::from(self.graph.kernels()[index].device.as_deref() == Some(DEVICES[1]))];
        let [launching, inferring, resizing, settling] = [(); 4].map(|()| machine.clone());
        let launch = move |call: &Call| -> Result<()> {
            let (inputs, output, workspace) =
                (call.inputs().to_vec(), call.outputs()[0], call.workspaces()[0]);
            assert!(inputs[2].data.is_null());
            launching.state().enter("launch")?;
            launching.state().queue(device, call.stream(), move |memory| {
                memory.bytes(device, &workspace).fill(0xaa);
                if kind != Kind::InPlace {
                    memory.bytes(device, &output).fill(0xbb);
                }
                let inputs: Vec<_> =
                    inputs[..2].iter().map(|input| memory.bytes(device, input).to_vec()).collect();
                memory.bytes(device, &output).copy_from_slice(&pattern(
                    index,
                    &inputs,
                    output.bytes,
                ));
                memory.bytes(device, &workspace).fill(0xcc);
            });
            Ok(())
        };
        let mut kernel = if kind == Kind::NoOp { Kernel::skipped() } else { Kernel::new(launch) };
        if !self.is_dynamic {
            return kernel;
        }
        kernel = kernel.with_infer(move |call| {
            inferring.state().enter("infer")?;
            let sizes: Vec<u64> = call.inputs().iter().map(|input| input.bytes).collect();
            let first_byte = || {
                inferring
                    .state()
                    .memory
                    .bytes(device, &call.inputs()[0])
                    .first()
                    .copied()
                    .unwrap_or(3)
            };
            call.outputs_mut()[0].bytes =
                inferred(kind, call.outputs()[0].bytes, &sizes, first_byte);
            Ok(())
        });
        kernel = kernel.with_resize(move |call| {
            let bytes = call.outputs()[0].bytes / 2;
            call.workspaces_mut().iter_mut().for_each(|workspace| workspace.bytes = bytes);
            resizing.state().enter("resize")
        });
        match kind {
            Kind::FromValues => kernel.reading_values(),
            Kind::FromResults => kernel.with_settle(move |call| {
                call.outputs_mut()[0].bytes =
                    settled(settling.state().memory.bytes(device, &call.outputs()[0]));
                settling.state().enter("settle")
            }),
            _ => kernel,
        }
    }

    fn compile(&self, machine: &Machine, options: &Options) -> Runtime {
        let mut program = Program::new(self.graph.clone());
        (0..self.kinds.len())
            .for_each(|index| program.set_kernel(index, self.kernel(index, machine)).unwrap());
        program
            .compile(
                machine.clone(),
                options,
                &Control::default().with_evaluations(5000).with_threads(1),
            )
            .unwrap()
    }

    /// Binds new memory, runs, and compares the outputs and the written parameters with the naive run.
    fn step(&self, runtime: &mut Runtime, machine: &Machine, seed: u64) -> Result<()> {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let input_bytes = if self.is_dynamic { rng.random_range(1..80) } else { 40 };
        let contents = [input_bytes, 24].map(|bytes| pattern(seed as usize, &[], bytes));
        let places = [0, 1].map(|tensor| {
            let device = ["near", "host"][rng.random_range(0..2)];
            let view = machine.state().block(device, contents[tensor].clone());
            // SAFETY: only the machine follows its addresses.
            unsafe {
                runtime.bind(tensor, &Binding::new(view.data, view.bytes).with_device(device))
            }
            .unwrap();
            (device, view)
        });
        runtime.run()?;
        if machine.state().fail_at.is_none() && rng.random_ratio(1, 4) {
            runtime.release_arena()?;
        }
        let expected = self.naive(&contents);
        for (tensor, (device, view)) in places.iter().enumerate() {
            assert_eq!(machine.state().memory.bytes(device, view), expected[tensor]);
        }
        for tensor in
            (0..expected.len()).filter(|&tensor| self.graph.tensors()[tensor].role == Role::Output)
        {
            let (device, view) = (self.device(tensor), runtime.output(tensor)?);
            assert_eq!(machine.state().memory.bytes(device, &view), expected[tensor]);
            if rng.random_ratio(1, 3) {
                let block = runtime.take_output(tensor)?;
                assert_eq!(
                    machine.state().memory.bytes(device, &View::new(block.data, view.bytes)),
                    expected[tensor]
                );
                if block.bytes > 0 {
                    // SAFETY: it has just been handed over.
                    unsafe { machine.clone().free(device, block) };
                }
            }
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn runs_equal_the_naive_run(seed: u64, is_dynamic: bool, pipelined: bool, replay: bool) {
        let (case, machine) = (Case::new(seed, 30 + 40 * usize::from(seed % 3 == 0), is_dynamic), Machine::default());
        let mut runtime = case.compile(&machine, &Options::default().with_pipelined(pipelined).with_replay(replay));
        for step in [1, 2, 2, 2, 2, 3, 3, 3, seed, seed, seed] {
            case.step(&mut runtime, &machine, step).unwrap();
        }
        drop(runtime);
        prop_assert_eq!(machine.state().blocks(), 11 * BOUND);
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn a_failure_at_any_callback_frees_everything_and_leaves_the_graph_usable(seed: u64, is_dynamic: bool, pipelined: bool, replay: bool) {
        let (case, machine) = (Case::new(seed, 8, is_dynamic), Machine::default());
        let mut runtime = case.compile(&machine, &Options::default().with_pipelined(pipelined).with_replay(replay));
        for call in 0.. {
            runtime.release().unwrap();
            let (calls, blocks) = { let state = machine.state(); (state.log.len(), state.blocks()) };
            machine.state().fail_at = Some(calls + call);
            let Err(error) = case.step(&mut runtime, &machine, 1) else { break };
            let failed = machine.state().log[calls + call];
            prop_assert!(error.to_string().ends_with("injected"));
            if ["launch", "infer", "resize", "settle", "wait"].contains(&failed) {
                prop_assert!(error.to_string().starts_with("kernel \"k"), "{}", error);
                prop_assert_eq!(machine.state().blocks(), blocks + BOUND);
            }
            case.step(&mut runtime, &machine, 2).unwrap();
            runtime.release().unwrap();
            prop_assert_eq!(machine.state().blocks(), blocks + 2 * BOUND);
        }
    }
}

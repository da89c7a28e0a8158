//! Making a problem call by call.

use crate::base::error::{check_limit, ensure};
use crate::placement::problem::MAX_CALLS;
use crate::placement::problem::spec::{Call, Cluster, Instance, Kind, Layout, Reallocation, Spec};
use crate::placement::{Mesh, Plan, Problem};
use crate::{Error, Result};

/// Collects the parts of a [`Problem`]. A call is added before anything that names it; the rest
/// is checked by [`Builder::build`].
#[derive(Debug, Clone)]
pub struct Builder {
    pub(crate) spec: Spec,
}

impl Builder {
    /// A problem of one iteration on this cluster.
    pub fn new(nodes: u32, gpus_per_node: u32, gpu_memory_bytes: u64) -> Self {
        let spec = Spec {
            version: None,
            name: None,
            description: None,
            cluster: Cluster { nodes, gpus_per_node, gpu_memory_bytes },
            iterations: None,
            meshes: Vec::new(),
            calls: Vec::new(),
            instances: Vec::new(),
            reallocations: Vec::new(),
            has_variants: false,
        };
        Self { spec }
    }

    /// How many times the graph is unrolled.
    pub fn set_iterations(&mut self, iterations: u32) {
        self.spec.iterations = Some(iterations);
    }

    /// Adds a set of GPUs that calls may take, and returns its index.
    pub fn add_mesh(&mut self, mesh: Mesh) -> usize {
        self.spec.meshes.push(mesh);
        self.spec.meshes.len() - 1
    }

    /// Adds a call. Ties in the schedule go to the call that was added first.
    pub fn add_call(&mut self, name: &str, model: &str, kind: Kind) -> Result<()> {
        check_limit("calls", self.spec.calls.len() + 1, MAX_CALLS)?;
        ensure!(self.named(name).is_err(), "two calls are named {name:?}");
        self.spec.calls.push(Call {
            name: name.into(),
            model: model.into(),
            kind,
            after: Vec::new(),
            after_previous: Vec::new(),
            after_lagged: Default::default(),
            pinned: None,
            layouts: Vec::new(),
            leader: None,
        });
        Ok(())
    }

    /// Adds a way to run a call.
    pub fn add_layout(&mut self, call: &str, layout: Layout) -> Result<()> {
        self.named(call)?.layouts.push(layout);
        Ok(())
    }

    /// Makes `to` wait for the `from` of `lag` iterations before; 0 is the same iteration.
    pub fn add_edge(&mut self, from: &str, to: &str, lag: u32) -> Result<()> {
        self.named(from)?;
        let call = self.named(to)?;
        match lag {
            0 => call.after.push(from.into()),
            1 => call.after_previous.push(from.into()),
            _ => {
                let held = *call.after_lagged.entry(from.into()).or_insert(lag);
                ensure!(
                    held == lag,
                    "{to:?} waits for {from:?} with the lag {held} already; for several lags above \
                     1, give instances"
                );
            }
        }
        Ok(())
    }

    /// Adds a node of an explicit graph, which stands in place of iterations and edges. `after`
    /// names the instances that it waits for, by call and iteration; they may be added later.
    pub fn add_instance(
        &mut self,
        call: &str,
        iteration: u32,
        after: &[(&str, u32)],
    ) -> Result<()> {
        self.named(call)?;
        let after = after.iter().map(|&(call, iteration)| (call.into(), iteration)).collect();
        self.spec.instances.push(Instance { call: call.into(), iteration, after });
        Ok(())
    }

    /// Adds a move of weights between a train call and another. The matrices are indexed by the
    /// layout of `from`, then of `to`; `time_us_apart` holds when the calls' GPUs differ.
    pub fn add_reallocation(
        &mut self,
        from: &str,
        to: &str,
        time_us: Vec<Vec<u64>>,
        time_us_apart: Option<Vec<Vec<u64>>>,
    ) -> Result<()> {
        self.named(from)?;
        self.named(to)?;
        let (from, to) = (from.into(), to.into());
        self.spec.reallocations.push(Reallocation { from, to, time_us, time_us_apart });
        Ok(())
    }

    /// Makes the search keep each call that `plan` places where it is; the plan may be partial.
    pub fn pin(&mut self, plan: &Plan) -> Result<()> {
        plan.iter().try_for_each(|(call, _)| self.named(call).map(drop))?;
        for (call, placement) in plan.iter() {
            self.named(call)?.pinned = Some(placement.clone());
        }
        Ok(())
    }

    /// Checks everything and makes the problem.
    pub fn build(self) -> Result<Problem> {
        Problem::new(self.spec)
    }

    fn named(&mut self, name: &str) -> Result<&mut Call> {
        let call = self.spec.calls.iter_mut().find(|call| call.name == name);
        call.ok_or_else(|| Error::invalid(format!("there is no call named {name:?}")))
    }
}

//! A compiled graph, and everything that can be done with it.

use std::sync::Arc;

use super::call::{Call, Frame, View};
use super::devices::Devices;
use super::dynamic::Dynamic;
use super::fixed::Fixed;
use super::host::{Allocation, Host};
use super::layout::{Contents, fitting};
use super::lower::{Action, Lowered, lower};
use super::ports::{Binding, Ports};
use super::program::{Callback, Kernel, Options, Program};
use super::report::Report;
use super::schedule::{Keeping, Schedule};
use super::store::Store;
use crate::base::error::{bail, ensure};
use crate::memory::{self, Analysis, Graph, Plan, StoredPlan};
use crate::{Control, Error, Result};

enum Engine {
    Fixed(Fixed),
    Dynamic(Dynamic),
}

enum GivenPlan {
    Text(String),
    Made(Box<Plan>),
}

/// A compiled graph. It holds its memory from the first run until it is released or dropped.
pub struct Runtime {
    engine: Engine,
    plan: Option<GivenPlan>,
    schedule: Arc<Schedule>,
    store: Store,
    ports: Ports,
    debug: Option<Callback>,
    /// Still set after a run that a callback's panic has cut short.
    is_running: bool,
    trace: Option<String>,
}

impl Runtime {
    pub(super) fn new(
        mut program: Program,
        host: Box<dyn Host>,
        options: &Options,
        control: &Control,
    ) -> Result<Self> {
        let (source, is_dynamic) =
            (&program.graph, program.kernels.iter().flatten().any(Kernel::is_dynamic));
        ensure!(source.banks.is_empty(), "the runtime has one arena for each device, and no banks");
        ensure!(
            !source.inputs_in_arena,
            "the runtime's inputs are bound, so they cannot lie in the arena"
        );
        let is_planned = program.plan.is_some() || options.capacity.is_some();
        ensure!(!(is_dynamic && is_planned), "a plan or a capacity needs static shapes");
        let limit = memory::Options { capacity: options.capacity };
        let in_plan = |error: Error| error.at("the plan");

        // Only a graph that is launched kernel by kernel can follow another order.
        let follows = source.may_reorder && !is_dynamic && program.whole.is_none();
        if follows && program.plan.is_none() {
            program.plan = Some(fitting(source.plan(&limit, control)?)?.to_json());
        }
        let stored = program.plan.as_deref().map(StoredPlan::parse).transpose().map_err(in_plan)?;
        let order = stored
            .as_ref()
            .map(|plan| source.order_in(plan))
            .transpose()
            .map_err(in_plan)?
            .flatten();
        ensure!(
            order.is_none() || program.whole.is_none(),
            "a graph that is launched whole keeps its order"
        );
        let listed = order
            .as_ref()
            .map(|order| reorder(&mut program, order))
            .transpose()
            .map_err(in_plan)?;
        program.graph.may_reorder = false;
        let mut lowered =
            if program.whole.is_some() { as_it_is(&program)? } else { lower(&mut program)? };
        if let Some(order) = &order {
            lowered.origins.iter_mut().for_each(|origin| *origin = order[*origin]);
        }
        let (schedule, actions) =
            Schedule::new(listed.as_ref().unwrap_or(&program.graph), lowered, program.formats)?;
        let schedule = Arc::new(schedule);

        let mut plan = program.plan.map(GivenPlan::Text);
        let engine = if is_dynamic {
            Engine::Dynamic(Dynamic::new(&schedule, actions, program.rows, options)?)
        } else {
            let sizes: Vec<u64> = schedule.units.iter().map(|unit| unit.bytes).collect();
            let mut kept = schedule
                .units
                .iter()
                .filter(|unit| matches!(unit.keeping, Keeping::Output | Keeping::Lifelong));
            let can_move =
                kept.all(|unit| host.copies_within(&schedule.analysis.devices[unit.device]));
            let contents = Contents::new(&schedule, &sizes, can_move && !options.separate_outputs)?;
            let layout = if let Some(stored) = &stored {
                let is_launched: Vec<bool> = actions.iter().map(Action::is_launched).collect();
                contents.check(stored, &limit, &is_launched).map_err(in_plan)?
            } else {
                let (layout, made) = contents.plan(&limit, control)?;
                plan = Some(GivenPlan::Made(Box::new(made)));
                layout
            };
            Engine::Fixed(Fixed::new(&schedule, actions, program.whole, program.rows, layout))
        };
        Ok(Self {
            engine,
            plan,
            store: Store::new(&schedule, Devices::new(host, schedule.analysis.devices.clone())),
            ports: Ports::new(&schedule),
            schedule,
            debug: program.debug,
            is_running: false,
            trace: None,
        })
    }

    /// A static graph's plan as JSON, for [`Program::set_plan`] at the next start.
    pub fn plan(&self) -> Result<String> {
        match &self.plan {
            Some(GivenPlan::Text(text)) => Ok(text.clone()),
            Some(GivenPlan::Made(plan)) => Ok(plan.to_json()),
            None => bail!("a dynamic graph has no plan"),
        }
    }

    /// Gives an input, a weight or an output the host's memory, for this run and all later ones.
    ///
    /// Memory of the tensor's device and format, with the alignment of the graph and of every tensor
    /// that shares it, is used in place. Any other is copied before each run, and back after it if
    /// the graph writes it; a weight of another device or format is copied only once. A run refuses
    /// bindings that overlap, unless it only reads them or the graph makes them share their memory.
    ///
    /// # Safety
    /// The memory stays valid, and nothing else uses it during a run, until the tensor is bound anew.
    #[allow(unsafe_code)]
    pub unsafe fn bind(&mut self, tensor: usize, binding: &Binding) -> Result<()> {
        let is_static = matches!(self.engine, Engine::Fixed(_));
        self.with_tensor(tensor, |runtime| {
            runtime.ports.bind(&runtime.schedule, &mut runtime.store, tensor, binding, is_static)
        })
    }

    /// Runs the graph, and returns once the devices are idle.
    ///
    /// If a callback or an allocation fails, the error names the kernel and all memory is freed, as
    /// by [`Self::release`]. The bindings stay, and the graph can run again.
    pub fn run(&mut self) -> Result<()> {
        if self.is_running {
            self.release()?;
        }
        self.ports.ensure_bound(&self.schedule)?;
        self.ports.ensure_apart(&self.schedule)?;
        self.is_running = true;
        let outcome = match &mut self.engine {
            Engine::Fixed(fixed) => fixed.run(&self.schedule, &mut self.store, &mut self.ports),
            Engine::Dynamic(dynamic) => dynamic.run(&mut self.store, &mut self.ports),
        };
        let outcome = outcome.and_then(|()| self.show_outputs());
        if outcome.is_err() {
            // The first failure is the one to report.
            let _ = self.release();
        }
        self.is_running = false;
        outcome
    }

    /// As [`Self::run`], keeping a trace of the run, even of a failed one, for
    /// [`Self::chrome_trace`].
    pub fn run_traced(&mut self) -> Result<()> {
        self.store.devices.start_timeline();
        let outcome = self.run();
        let sizes: Vec<u64> =
            (0..self.schedule.units.len()).map(|unit| self.store.size(unit)).collect();
        let devices = &mut self.store.devices;
        self.trace = devices
            .timeline
            .take()
            .map(|timeline| timeline.to_chrome_trace(&self.schedule, &sizes, &devices.names));
        outcome
    }

    /// The last traced run as Chrome trace JSON: each callback's time, and memory over time.
    pub fn chrome_trace(&self) -> Result<&str> {
        let Some(trace) = &self.trace else { bail!("no run has been traced") };
        Ok(trace)
    }

    /// The memory that a run with the bound shapes needs. Nothing is launched or allocated.
    pub fn dry_run(&mut self) -> Result<Report> {
        let schedule = &*self.schedule;
        let mut sizes: Vec<u64> = schedule.units.iter().map(|unit| unit.bytes).collect();
        match &mut self.engine {
            Engine::Fixed(fixed) => Ok(Report::new(schedule, &sizes, &fixed.layout)),
            Engine::Dynamic(dynamic) => {
                dynamic.measure(&self.ports, &mut sizes)?;
                Ok(Report::new(
                    schedule,
                    &sizes,
                    &Contents::new(schedule, &sizes, false)?.plan_quickly()?,
                ))
            }
        }
    }

    /// An output of the last run, on the tensor's own device. It stays until the next run.
    pub fn output(&self, tensor: usize) -> Result<View> {
        self.ensure_tensor(tensor)?;
        self.ports.output(tensor).map_err(|error| error.at(self.schedule.name(tensor)))
    }

    /// Hands an output over to the host, which frees it as a block of its allocator. One that lies in
    /// the arena, or shares its memory, is copied.
    pub fn take_output(&mut self, tensor: usize) -> Result<Allocation> {
        self.with_tensor(tensor, |runtime| {
            runtime.ports.take(&runtime.schedule, &mut runtime.store, tensor)
        })
    }

    /// Gives the arenas back until the next run. Outputs, lifelong tensors, shapes and what replay
    /// has recorded all stay; an output that lay in an arena gets a new address.
    pub fn release_arena(&mut self) -> Result<()> {
        if self.is_running {
            return self.release();
        }
        self.store.release_arenas(&self.schedule)?;
        match &mut self.engine {
            Engine::Fixed(fixed) => fixed.forget(),
            Engine::Dynamic(dynamic) => dynamic.forget_addresses(),
        }
        self.ports.follow(&self.schedule, &self.store)
    }

    /// Frees all memory, with the outputs, the lifelong tensors and what replay has recorded.
    /// The next run takes it anew.
    pub fn release(&mut self) -> Result<()> {
        match &mut self.engine {
            Engine::Fixed(fixed) => fixed.forget(),
            Engine::Dynamic(dynamic) => dynamic.forget(),
        }
        self.ports.forget();
        self.is_running = false;
        self.store.clear(&self.schedule)
    }

    fn show_outputs(&mut self) -> Result<()> {
        let Some(debug) = &mut self.debug else { return Ok(()) };
        let end = self.ports.results.len() as u32;
        let frame = Frame { workspaces: end, end, ..Frame::default() };
        debug(&mut Call { views: &mut self.ports.results, frame: &frame })
            .map_err(|error| error.at("the debug callback"))
    }

    fn ensure_tensor(&self, tensor: usize) -> Result<()> {
        let count = self.schedule.formats.len();
        ensure!(tensor < count, "no tensor {tensor}: there are {count}");
        Ok(())
    }

    fn with_tensor<T>(
        &mut self,
        tensor: usize,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.ensure_tensor(tensor)?;
        work(self).map_err(|error| error.at(self.schedule.name(tensor)))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

/// Puts the program's kernels in another order, and returns the graph as it was listed.
fn reorder(program: &mut Program, order: &[usize]) -> Result<Graph> {
    let graph = program.graph.reordered(order)?;
    program.kernels = order.iter().map(|&index| program.kernels[index].take()).collect();
    Ok(std::mem::replace(&mut program.graph, graph))
}

/// A graph that is launched whole is not rewritten: copies and events are its callback's business.
fn as_it_is(program: &Program) -> Result<Lowered> {
    if let Some(index) = program.kernels.iter().position(Option::is_some) {
        bail!(
            "kernel {:?}: it has code of its own, but the graph is launched whole",
            program.graph.kernels()[index].name
        );
    }
    program.graph.refuse_hazards(&Analysis::new(&program.graph)?)?;
    Ok(Lowered {
        graph: program.graph.clone(),
        origins: (0..program.kernels.len()).collect(),
        actions: program.kernels.iter().map(|_| Action::Host(Kernel::new(|_| Ok(())))).collect(),
        declared: program.declared.clone(),
    })
}

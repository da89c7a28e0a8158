//! A compiled graph, and everything that can be done with it.

use std::sync::Arc;

use super::call::{Call, Frame, View};
use super::devices::Devices;
use super::dynamic::Dynamic;
use super::fixed::Fixed;
use super::host::{Allocation, Host};
use super::lower::{Action, Lowered, lower};
use super::ports::{Binding, Ports};
use super::program::{Callback, Kernel, Options, Program};
use super::report::Report;
use super::schedule::Schedule;
use super::store::{Layout, Store};
use crate::base::error::{bail, ensure};
use crate::memory::Analysis;
use crate::{Control, Result};

enum Engine {
    Fixed(Fixed),
    Dynamic(Dynamic),
}

/// A compiled graph. It holds its memory from the first run until it is released or dropped.
pub struct Runtime {
    engine: Engine,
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
        let is_dynamic = program.kernels.iter().flatten().any(Kernel::is_dynamic);
        let lowered =
            if program.whole.is_some() { as_it_is(&program)? } else { lower(&mut program)? };
        let (schedule, actions) = Schedule::new(&program.graph, lowered, program.formats)?;
        let schedule = Arc::new(schedule);
        Ok(Self {
            engine: match is_dynamic {
                true => Engine::Dynamic(Dynamic::new(&schedule, actions, options)?),
                false => Engine::Fixed(Fixed::new(
                    &schedule,
                    actions,
                    program.whole,
                    program.rows,
                    control,
                )?),
            },
            store: Store::new(&schedule, Devices::new(host, schedule.analysis.devices.clone())),
            ports: Ports::new(&schedule),
            schedule,
            debug: program.debug,
            is_running: false,
            trace: None,
        })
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
        let Store { devices, sizes, .. } = &mut self.store;
        self.trace = devices
            .timeline
            .take()
            .map(|timeline| timeline.to_chrome_trace(&self.schedule, sizes, &devices.names));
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
            Engine::Fixed(fixed) => Ok(Report::new(schedule, &sizes, &fixed.layout.arena_bytes)),
            Engine::Dynamic(dynamic) => {
                dynamic.forget();
                dynamic.measure(&self.ports, &mut sizes)?;
                Ok(Report::new(
                    schedule,
                    &sizes,
                    &Layout::plan_quickly(schedule, &sizes)?.arena_bytes,
                ))
            }
        }
    }

    /// An output of the last run, on the tensor's own device. It stays until the next run.
    pub fn output(&self, tensor: usize) -> Result<View> {
        self.ensure_tensor(tensor)?;
        self.ports.output(tensor).map_err(|error| error.at(self.schedule.name(tensor)))
    }

    /// Hands an output over to the host, which frees it as a block of its allocator. Only an output
    /// that shares its memory is copied. The next run allocates another block in its place.
    pub fn take_output(&mut self, tensor: usize) -> Result<Allocation> {
        self.with_tensor(tensor, |runtime| {
            runtime.ports.take(&runtime.schedule, &mut runtime.store, tensor)
        })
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

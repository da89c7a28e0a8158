//! Runs a host's kernels inside the planned arena.
//!
//! The host brings a [`Graph`](crate::memory::Graph), a [`Kernel`] of callbacks for each of its
//! kernels, and a [`Host`] that allocates. The [`Runtime`] owns order, lifetimes and addresses.
//!
//! ```
//! use plansmith::memory::{self, Graph, Role, Tensor};
//! use plansmith::runtime::{HostMemory, Kernel, Options, Program};
//!
//! let mut graph = Graph::default();
//! let answer = graph.add_tensor(Tensor::new("answer", 1).with_role(Role::Output))?;
//! let think = graph.add_kernel(memory::Kernel::new("think", &[], &[answer]))?;
//! let mut program = Program::new(graph);
//! program.set_kernel(think, Kernel::new(|call| {
//!     unsafe { call.outputs()[0].data.cast::<u8>().write(42) };
//!     Ok(())
//! }))?;
//! let mut runtime = program.compile(HostMemory, &Options::default(), &Default::default())?;
//! runtime.run()?;
//! assert_eq!(unsafe { runtime.output(answer)?.data.cast::<u8>().read() }, 42);
//! # Ok::<(), plansmith::Error>(())
//! ```

mod call;
mod devices;
mod dynamic;
mod fixed;
mod host;
mod layout;
mod lower;
mod pace;
mod pipeline;
mod ports;
mod program;
mod report;
mod running;
mod schedule;
mod stages;
mod store;

pub(crate) use call::LaunchRow;
pub use call::{Call, MAX_RANK, View};
pub use host::{Allocation, Host, HostMemory, Place, Stream, Transfer};
pub use ports::Binding;
pub(crate) use program::Callback;
pub use program::{Kernel, Options, Program};
pub use report::{DeviceReport, Report};
pub use running::Runtime;

//! A trial's process, which is ended with its children when it is dropped.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

pub(super) const POLL: Duration = Duration::from_millis(5);
/// How long a launcher gets to stop its workers on other machines before it is killed.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Process(Child);

impl Process {
    pub(super) fn start(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        command.spawn().map(Self)
    }

    pub(super) fn ended(&mut self) -> io::Result<Option<ExitStatus>> {
        self.0.try_wait()
    }

    fn is_running(&mut self) -> bool {
        matches!(self.ended(), Ok(None))
    }

    #[cfg(unix)]
    fn end_family(&mut self) {
        use rustix::process::{Pid, Signal, kill_process, kill_process_group};

        let leader = Pid::from_child(&self.0);
        // Launchers such as torchrun give their workers groups of their own.
        let descendants = if self.is_running() { descendants(self.0.id()) } else { Vec::new() };
        let send = |signal| {
            let _ = kill_process_group(leader, signal);
            for pid in descendants.iter().filter_map(|&id| Pid::from_raw(id as i32)) {
                let _ = kill_process(pid, signal);
            }
        };
        send(Signal::TERM);
        let asked = Instant::now();
        while self.is_running() && asked.elapsed() < GRACE {
            std::thread::sleep(POLL);
        }
        send(Signal::KILL);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        #[cfg(unix)]
        self.end_family();
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// As Linux lists them; none elsewhere.
#[cfg(unix)]
fn descendants(parent: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok());
    let lists: Vec<_> = lists.collect();
    let children = lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse);
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

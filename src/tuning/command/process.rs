//! A trial's process, which is ended with its children when it is dropped, or when we are killed.

use std::io::{self, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant, SystemTime};

pub(super) const POLL: Duration = Duration::from_millis(5);
/// How long a launcher gets to stop its workers on other machines before it is killed.
const GRACE: Duration = Duration::from_secs(2);

/// Nothing of ours runs after SIGKILL, so a shell waits for our end of a pipe to close. It is sent
/// the trial's process group, and `$0` is the mark in the environment of the trial's processes.
const WATCHDOG: &str = r#"read group; read closed
send() {
  [ -z "$group" ] || kill -s $1 -- "-$group"
  for file in $(grep -lzxF "$0" /proc/[0-9]*/environ); do
    file=${file%/environ}; kill -s $1 "${file#/proc/}"
  done
}
send TERM; sleep 0.5; send KILL"#;

pub(super) struct Process {
    child: Child,
    /// `NAME=1`, by which the trial's processes are known once they have left its group and tree.
    mark: String,
    watchdog: Option<Child>,
}

impl Process {
    pub(super) fn start(command: &mut Command) -> io::Result<Self> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("PLANSMITH_TRIAL_{}_{now}", std::process::id());
        let mark = format!("{name}=1");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHDOG, &mark]).env("PATH", "/usr/bin:/bin");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        #[cfg(unix)]
        for command in [&mut shell, command] {
            std::os::unix::process::CommandExt::process_group(command, 0);
        }
        // A system without a shell can still run trials.
        let mut watchdog = shell.spawn().ok();
        let child = command.env(name, "1").spawn().inspect_err(|_| dismiss(&mut watchdog))?;
        if let Some(pipe) = watchdog.as_mut().and_then(|shell| shell.stdin.as_mut()) {
            let _ = pipe.write_all(format!("{}\n", child.id()).as_bytes());
        }
        Ok(Self { child, mark, watchdog })
    }

    pub(super) fn ended(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    fn is_running(&mut self) -> bool {
        matches!(self.ended(), Ok(None))
    }

    #[cfg(unix)]
    fn end_family(&mut self) {
        use rustix::process::{Pid, Signal, kill_process, kill_process_group};

        let leader = Pid::from_child(&self.child);
        // Launchers such as torchrun give their workers groups of their own.
        let mut family = if self.is_running() { descendants(self.child.id()) } else { Vec::new() };
        family.extend(marked(&self.mark));
        family.sort_unstable();
        family.dedup();
        let send = |signal| {
            let _ = kill_process_group(leader, signal);
            for pid in family.iter().filter_map(|&id| Pid::from_raw(id as i32)) {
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
        let _ = self.child.kill();
        let _ = self.child.wait();
        dismiss(&mut self.watchdog);
    }
}

fn dismiss(watchdog: &mut Option<Child>) {
    if let Some(mut shell) = watchdog.take() {
        let _ = shell.kill();
        let _ = shell.wait();
    }
}

/// The processes with this entry in their environment, as Linux lists them; none elsewhere.
#[cfg(unix)]
fn marked(mark: &str) -> impl Iterator<Item = u32> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.filter_map(move |process| {
        let id = process.file_name().to_str()?.parse().ok()?;
        let environment = std::fs::read(process.path().join("environ")).ok()?;
        environment.split(|&byte| byte == 0).any(|entry| entry == mark.as_bytes()).then_some(id)
    })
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

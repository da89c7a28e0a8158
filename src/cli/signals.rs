//! Ctrl-C, SIGTERM and SIGHUP end a search with its best so far.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

#[derive(Default)]
struct Flags {
    received: Arc<AtomicBool>,
    /// While one of these is set, the signal ends the process.
    ctrl_c_kills: Arc<AtomicBool>,
    others_kill: Arc<AtomicBool>,
}

static FLAGS: OnceLock<Flags> = OnceLock::new();

/// Catches the signals while it lives.
pub(super) struct Signals(&'static Flags);

impl Signals {
    /// A second Ctrl-C ends the process. The others may come twice for one request, as they do
    /// from `timeout` and from a closing terminal, so they never do.
    pub(super) fn catch() -> Self {
        let flags = FLAGS.get_or_init(|| {
            // Without a handler the signal still ends the process, so a failure loses nothing.
            let flags = Flags::default();
            let _ = flag::register_conditional_default(SIGINT, flags.ctrl_c_kills.clone());
            let _ = flag::register(SIGINT, flags.ctrl_c_kills.clone());
            let _ = flag::register(SIGINT, flags.received.clone());
            for signal in [SIGTERM].into_iter().chain(hang_up()) {
                let _ = flag::register_conditional_default(signal, flags.others_kill.clone());
                let _ = flag::register(signal, flags.received.clone());
            }
            flags
        });
        flags.ctrl_c_kills.store(false, SeqCst);
        flags.others_kill.store(false, SeqCst);
        Self(flags)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.0.ctrl_c_kills.store(true, SeqCst);
        self.0.others_kill.store(!received(), SeqCst);
    }
}

pub(super) fn received() -> bool {
    FLAGS.get().is_some_and(|flags| flags.received.load(SeqCst))
}

/// SIGHUP, unless `nohup` has asked that it be ignored.
#[cfg(unix)]
#[allow(unsafe_code)]
fn hang_up() -> Option<i32> {
    // SAFETY: zeroes are a valid `sigaction`, and a null new action only reads the current one.
    let current = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current);
        current
    };
    (current.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP)
}

#[cfg(not(unix))]
fn hang_up() -> Option<i32> {
    None
}

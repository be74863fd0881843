//! Ctrl-C and SIGTERM. Once there is work worth keeping, they ask it to stop; until then they end the process.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::low_level;

/// The exit status of an interrupted command.
pub(crate) const INTERRUPTED: u8 = 130;
/// This many signals end the process at once. Two are not enough, since `timeout` sends each of its own twice.
const INSISTENT: usize = 3;

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static IS_DEFERRING: AtomicBool = AtomicBool::new(false);
static RECEIVED: AtomicUsize = AtomicUsize::new(0);

/// Handles the signals while it lives. Afterwards a host such as Python gets them as it did before.
pub(crate) struct Watch(());

impl Watch {
    pub(crate) fn start() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            // Without a handler the command still works, so a failure to register one is ignored.
            for signal in [SIGINT, SIGTERM] {
                // SAFETY: the handler touches atomics only, and calls functions that are made for signal handlers.
                let _ = unsafe { low_level::register(signal, move || handle(signal)) };
            }
            // Left alone, this signal kills a process that exceeds its quota. Handled, the write fails instead.
            #[cfg(unix)]
            // SAFETY: the handler does nothing.
            let _ = unsafe { low_level::register(signal_hook::consts::SIGXFSZ, || ()) };
        });
        RECEIVED.store(0, SeqCst);
        IS_DEFERRING.store(false, SeqCst);
        IS_RUNNING.store(true, SeqCst);
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        IS_RUNNING.store(false, SeqCst);
    }
}

fn handle(signal: i32) {
    if !IS_RUNNING.load(SeqCst) {
        if signal == SIGTERM {
            let _ = low_level::emulate_default_handler(signal);
        }
    } else if RECEIVED.fetch_add(1, SeqCst) + 1 >= INSISTENT || !IS_DEFERRING.load(SeqCst) {
        low_level::exit(INTERRUPTED.into());
    }
}

/// Does work that would leave litter if it were cut short. A signal takes effect when it is done.
pub(crate) fn sheltered<T>(work: impl FnOnce() -> T) -> T {
    let was_deferring = IS_DEFERRING.swap(true, SeqCst);
    let outcome = work();
    IS_DEFERRING.store(was_deferring, SeqCst);
    if !was_deferring && RECEIVED.load(SeqCst) > 0 {
        low_level::exit(INTERRUPTED.into());
    }
    outcome
}

/// Whether the user has asked to stop. Whoever asks this promises to keep asking, and so from the first call on a
/// signal no longer ends the process.
pub(crate) fn interrupted() -> bool {
    IS_DEFERRING.store(true, SeqCst);
    RECEIVED.load(SeqCst) > 0
}

//! The progress bar, which appears on a terminal once the work has taken long enough to wonder about.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(400);
const REFRESH: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// Erases itself when dropped.
pub(crate) struct Meter {
    bar: ProgressBar,
    due: Cell<Instant>,
}

impl Meter {
    pub(crate) fn new(label: &str, is_quiet: bool) -> Self {
        let target = if is_quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        let style = ProgressStyle::with_template("{prefix} {bar:24} {elapsed} {wide_msg}");
        let bar = ProgressBar::with_draw_target(Some(STEPS), target)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_prefix(label.to_owned())
            .with_finish(ProgressFinish::AndClear);
        Self { bar, due: Cell::new(Instant::now() + PATIENCE) }
    }

    /// Shows the share of the work that is done, from 0 to 1, and a remark. `state` is rarely called.
    pub(crate) fn show(&self, state: impl FnOnce() -> (f64, String)) {
        let now = Instant::now();
        if now >= self.due.get() {
            self.due.set(now + REFRESH);
            let (share, remark) = state();
            self.bar.set_position((share.clamp(0.0, 1.0) * STEPS as f64) as u64);
            self.bar.set_message(remark);
        }
    }
}

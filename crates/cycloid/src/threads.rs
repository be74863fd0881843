//! The thread pool of one solve. Rayon's global pool is never used: it cannot be resized and does not survive `fork`.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// More threads than this are a typing error rather than a machine.
const MOST_THREADS: usize = 1024;

/// A handle to threads that start on first use and end with the last clone.
#[derive(Clone, Debug, Default)]
pub struct Threads {
    requested: Option<usize>,
    pool: Arc<OnceLock<Option<ThreadPool>>>,
}

impl Threads {
    /// That many threads; with `None`, `RAYON_NUM_THREADS` or else one for each core.
    pub fn new(count: Option<usize>) -> Self {
        Self { requested: count, pool: Arc::default() }
    }

    /// The count that was asked for.
    pub(crate) fn requested(&self) -> Option<usize> {
        self.requested
    }

    /// Runs `work(index, task)` on every task. Callers cut the tasks by the size of the data alone and combine
    /// their results in order, so that the number of threads never changes an answer.
    pub(crate) fn for_each<T: Send>(&self, tasks: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
        match (tasks.len() > 1).then(|| self.pool()).flatten() {
            Some(pool) => pool.install(|| tasks.par_iter_mut().enumerate().for_each(|(i, task)| work(i, task))),
            None => tasks.iter_mut().enumerate().for_each(|(i, task)| work(i, task)),
        }
    }

    /// `work(index)` for each of `count` long tasks. The calling thread takes its share, and so still sees signals.
    pub(crate) fn map_with_caller<T: Send + Sync>(&self, count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
        let (next, results) = (AtomicUsize::new(0), Vec::from_iter((0..count).map(|_| OnceLock::new())));
        let take_turns = || {
            while let index = next.fetch_add(1, Ordering::Relaxed)
                && index < count
            {
                results[index].get_or_init(|| work(index));
            }
        };
        match self.pool() {
            Some(pool) => pool.in_place_scope(|scope| {
                (1..pool.current_num_threads()).for_each(|_| scope.spawn(|_| take_turns()));
                take_turns();
            }),
            None => take_turns(),
        }
        results.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    /// The threads that `tasks` such tasks may use together for their own work: none while the tasks keep all busy.
    pub(crate) fn part(&self, tasks: usize) -> Self {
        let spare = self.pool().map_or(0, |pool| pool.current_num_threads().saturating_sub(tasks));
        Self::new(Some(if spare > tasks { spare } else { 1 }))
    }

    /// The pool, or `None` if the work is to be done on the calling thread.
    pub(crate) fn pool(&self) -> Option<&ThreadPool> {
        let start = || {
            let from_environment = || std::env::var("RAYON_NUM_THREADS").ok()?.parse().ok().filter(|&count| count > 0);
            let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
            let count = self.requested.or_else(from_environment).unwrap_or_else(cores).min(MOST_THREADS);
            (count > 1).then(|| ThreadPoolBuilder::new().num_threads(count).build().ok()).flatten()
        };
        self.pool.get_or_init(start).as_ref()
    }
}

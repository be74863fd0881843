//! Saving a run at intervals, and resuming it.
//!
//! A file is `MAGIC`, the version as four little-endian bytes, a `Stored` in postcard's encoding, and the CRC-32 of
//! all that. No bound on f* is stored: a resumed run proves its own.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use super::{Run, Stopping};
use crate::destination::Destination;
use crate::problem::Knowledge;
use crate::vector::{norm, squared_distance};
use crate::{Counts, Error, Halt, Iterate, Outlook, Problem, Trace};

const MAGIC: &[u8] = b"cycloid checkpoint\n";
const VERSION: u32 = 1;
/// The layout of a [`Between`] and of the methods' states, which may change within a version.
const STATE_LAYOUT: u32 = 2;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// The next save waits this many times as long as the last took, so that saving costs at most 5 % of a run.
const WORK_PER_SAVE: u32 = 20;
/// The same objective gives values this close on any machine.
const AGREEMENT: f64 = 1e-9;
/// And gradients this close, since they cancel near a minimum.
const GRADIENT_AGREEMENT: f64 = 1e-4;

#[derive(Serialize, Deserialize)]
struct Stored {
    start: Fingerprint,
    k: usize,
    current: (Vec<f64>, f64),
    best: (Vec<f64>, f64),
    counts: Counts,
    rng: Xoshiro256PlusPlus,
    trace: StoredTrace,
    /// A [`Between`] under a tag. A state with another tag is rebuilt from the point.
    state: Option<(String, Vec<u8>)>,
}

/// All that a run needs, beside its point, to go on as if it had never stopped.
#[derive(Serialize, Deserialize)]
struct Between {
    stopping: Stopping,
    /// Whether the stopping test has seen this point.
    is_tested: bool,
    knowledge: Knowledge,
    grad: Option<Vec<f64>>,
    outlook: Outlook,
    method: Vec<u8>,
}

type StoredTrace = (Vec<f64>, Vec<f64>, Vec<Counts>, Vec<f64>, Vec<f64>);

/// What tells one problem from another at the start.
#[derive(Clone, Serialize, Deserialize)]
struct Fingerprint {
    x: Vec<f64>,
    fun: f64,
    grad: Vec<f64>,
}

pub(super) struct Checkpoint {
    path: PathBuf,
    /// Whether the path is a device, a pipe or a descriptor. Such a one is never read, and gets only the last state.
    is_stream: bool,
    start: Fingerprint,
    /// A checksum of the domain, the l1 term and what the objective offers, on which a method's state depends.
    setting: u32,
    due: Instant,
    has_tried: bool,
    /// Why the last save failed, if it did.
    pub failure: Option<String>,
}

impl Checkpoint {
    pub fn new(path: &Path, problem: &mut Problem, now: &Iterate) -> Self {
        let start = Fingerprint { x: now.x.clone(), fun: now.fun, grad: now.grad.clone() };
        let offers = (problem.objective().curvature().is_some(), problem.certificate());
        let setting = crc32fast::hash(format!("{:?}", (problem.domain(), problem.l1(), offers)).as_bytes());
        let is_stream = Destination::of(path).is_ok_and(|destination| destination.file().is_none());
        Self { path: path.into(), is_stream, start, setting, due: Instant::now(), has_tried: false, failure: None }
    }

    fn refuse(&self, cause: &str) -> Error {
        let path = self.path.display();
        Error::Checkpoint(format!(
            "the checkpoint {path} {cause}; it is left as it is, so remove it or name another file"
        ))
    }

    fn read(&self) -> Result<Option<Stored>, Error> {
        if self.is_stream {
            return Ok(None);
        }
        let bytes = match std::fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            outcome => outcome.map_err(|error| self.refuse(&format!("cannot be read ({error})")))?,
        };
        // An empty file is a name that the caller reserved, and holds nothing to lose.
        if bytes.is_empty() {
            return Ok(None);
        }
        let damaged = || self.refuse("is damaged");
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| self.refuse("is damaged or is not a cycloid checkpoint"))?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        if version > VERSION {
            return Err(self.refuse(&format!("has version {version}, from a newer cycloid (this one reads {VERSION})")));
        }
        let (body, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
        if crc32fast::hash(&bytes[..bytes.len() - 4]) != u32::from_le_bytes(*checksum) {
            return Err(damaged());
        }
        let stored: Stored = postcard::from_bytes(body).map_err(|_| damaged())?;
        let n = stored.start.x.len();
        let is_whole = [&stored.start.grad, &stored.current.0, &stored.best.0].iter().all(|vector| vector.len() == n);
        is_whole.then_some(Some(stored)).ok_or_else(damaged)
    }

    /// A failure is only noted, so that the run keeps its result. But a place that cannot be written to at all is
    /// refused before any work is done, if `may_refuse`.
    fn write(&mut self, stored: &Stored, may_refuse: bool) -> Result<(), Error> {
        let began = Instant::now();
        let attempt = || -> std::io::Result<()> {
            let mut bytes =
                postcard::to_extend(stored, [MAGIC, &VERSION.to_le_bytes()].concat()).map_err(std::io::Error::other)?;
            bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
            Destination::of(&self.path)?.write(|file| file.write_all(&bytes))
        };
        let error = attempt().err();
        self.failure =
            error.as_ref().map(|error| format!("cannot write the checkpoint {}: {error}", self.path.display()));
        let is_misplaced = error.is_some_and(|error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
        });
        if let Some(failure) = self.failure.take_if(|_| is_misplaced && may_refuse && !self.has_tried) {
            return Err(Error::Checkpoint(failure));
        }
        self.has_tried = true;
        self.due = Instant::now() + SHORTEST_INTERVAL.max(WORK_PER_SAVE * began.elapsed());
        Ok(())
    }
}

impl Fingerprint {
    fn matches(&self, other: &Self, is_exact: bool) -> bool {
        let agree =
            |a: &[f64], b: &[f64], share: f64| a.len() == b.len() && squared_distance(a, b).sqrt() <= share * norm(a);
        // Finite differences depend on their steps, and either run may have taken them.
        agree(&self.x, &other.x, AGREEMENT)
            && agree(&[self.fun], &[other.fun], AGREEMENT)
            && (!is_exact || agree(&self.grad, &other.grad, GRADIENT_AGREEMENT))
    }
}

impl Run<'_, '_, '_> {
    /// Layouts of states may change between releases, and a state belongs to one method in one geometry.
    fn state_tag(&mut self, checkpoint: &Checkpoint) -> String {
        let (method, geometry) = (self.method.name(), self.problem.geometry().name());
        format!("{} {STATE_LAYOUT} {method} {geometry} {}", env!("CARGO_PKG_VERSION"), checkpoint.setting)
    }

    /// Continues from the checkpoint, if it exists and the objective has the stored values at the stored points.
    pub(super) fn resume(&mut self, checkpoint: &Checkpoint) -> Result<(), Halt> {
        let Some(stored) = checkpoint.read()? else { return Ok(()) };
        let foreign = || checkpoint.refuse("belongs to another problem or another start").into();
        if !stored.start.matches(&checkpoint.start, self.problem.has_exact_gradient()) {
            return Err(foreign());
        }
        for (x, fun) in [&stored.best, &stored.current] {
            self.now.x.copy_from_slice(x);
            self.problem.begin_at(&mut self.now)?;
            let slack = AGREEMENT * fun.abs().max((stored.start.fun - fun).abs());
            if self.now.fun.is_nan() || (self.now.fun - fun).abs() > slack {
                return Err(foreign());
            }
        }
        let (fun, gap, counts, time, x) = stored.trace;
        self.earlier_seconds = time.last().copied().unwrap_or(0.0);
        let has_every_iterate = self.plan.options.keep_iterates && x.len() == fun.len() * self.now.x.len();
        self.trace =
            Trace { fun, gap, counts, time, x: if has_every_iterate { x } else { Vec::new() }, ..Trace::default() };
        self.now.k = stored.k;
        self.problem.rng = stored.rng;
        self.problem.counts = self.problem.counts + stored.counts;
        let tag = self.state_tag(checkpoint);
        let bytes = stored.state.filter(|(stored, _)| *stored == tag).map(|(_, bytes)| bytes).unwrap_or_default();
        if let Ok(between) = postcard::from_bytes::<Between>(&bytes)
            && self.problem.recall(between.knowledge)
        {
            self.stopping.resume(&between.stopping);
            self.state = self.method.restore(&between.method);
            if self.state.is_some() {
                (self.now.has_grad, self.now.outlook) = (between.grad.is_some(), between.outlook);
                self.now.grad = between.grad.unwrap_or_else(|| vec![0.0; self.now.x.len()]);
                self.is_tested = between.is_tested;
            }
        }
        Ok(())
    }

    pub(super) fn save_when_due(&mut self, is_last: bool) -> Result<(), Error> {
        let is_due = self
            .checkpoint
            .as_ref()
            .is_some_and(|checkpoint| is_last || (!checkpoint.is_stream && Instant::now() >= checkpoint.due));
        if is_due { self.save(true, !is_last) } else { Ok(()) }
    }

    fn between(&self) -> Option<Vec<u8>> {
        let between = Between {
            method: self.method.save(self.state.as_ref()?)?,
            stopping: self.stopping.clone(),
            is_tested: self.is_tested,
            knowledge: self.problem.knowledge(),
            grad: self.now.has_grad.then(|| self.now.grad.clone()),
            outlook: self.now.outlook,
        };
        postcard::to_stdvec(&between).ok()
    }

    /// Saves the run, with the method's state if that belongs to the current point.
    pub(super) fn save(&mut self, with_state: bool, may_refuse: bool) -> Result<(), Error> {
        let Some(mut checkpoint) = self.checkpoint.take() else { return Ok(()) };
        let state = with_state.then(|| self.between()).flatten().map(|bytes| (self.state_tag(&checkpoint), bytes));
        let Trace { fun, gap, counts, time, x, .. } = self.trace.clone();
        let stored = Stored {
            start: checkpoint.start.clone(),
            k: self.now.k,
            current: (self.now.x.clone(), self.now.fun),
            best: (self.problem.best.x.clone(), self.problem.best.fun),
            counts: self.problem.total_counts(),
            rng: self.problem.rng.clone(),
            trace: (fun, gap, counts, time, x),
            state,
        };
        checkpoint.write(&stored, may_refuse)?;
        self.checkpoint = Some(checkpoint);
        Ok(())
    }
}

//! The chains together. They meet only between windows, in a fixed order, so threads never change a draw.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::chain::{Chain, Dynamics, Oracle};
use super::chart::Chart;
use super::dual::Dual;
use super::metric::{Metric, Scatter};
use super::scheme::{Kind, Scheme};
use super::warm_up::{self, DAMPING, DURATION, MOST_STEPS, Notes};
use crate::error::require;
use crate::{Error, Halt, Objective, Threads};

/// How often the calling thread asks about interruption while other threads run the chains.
const POLL: Duration = Duration::from_millis(20);
/// The chains draw in this many rounds, so that after an interruption each has about as many draws.
const ROUNDS: usize = 50;
/// The window whose spread is taken as the target's first scale: the chains have moved, but not yet far.
const EARLY_WINDOW: usize = 1;

pub enum Objectives<'a> {
    /// One for all chains, with the geometry whose dual point it takes, if the user chose one.
    Shared(Box<dyn Objective + 'a>, Option<&'a RefCell<Dual>>),
    Own(Vec<Box<dyn Objective + Send + 'a>>),
}

/// A chain with its output.
pub struct Member {
    pub chain: Chain,
    notes: Notes,
    pub draws: Vec<f64>,
    /// Each [marginal coordinate](Chart::marginal) and its entry of ∇W at each draw, if the steps are not adjusted.
    pub scores: Vec<(f64, f64)>,
    pub potentials: Vec<f64>,
    pub diverging: Vec<bool>,
    pub moves: usize,
    pub accepted: usize,
    pub warmup_njev: usize,
    /// A variable that was drawn where its mass at a wall is infinite.
    pub improper: Option<usize>,
}

pub struct Ensemble<'a> {
    pub dynamics: Dynamics<'a>,
    pub members: Vec<Member>,
    pub is_interrupted: bool,
    /// For each variable, how many times wider the chains ranged at the end of the warm-up than early in it.
    pub growth: Vec<f64>,
    objectives: Objectives<'a>,
    threads: &'a Threads,
    interrupt: &'a mut dyn FnMut(f64) -> bool,
    /// The iterations done, of `total`.
    done: AtomicUsize,
    total: f64,
}

type Work<'w> = dyn Fn(&mut Member, &Dynamics, &mut Oracle, &dyn Fn()) -> Result<(), Halt> + Sync + 'w;

impl<'a> Ensemble<'a> {
    pub fn new(
        chart: &'a Chart,
        scheme: Scheme,
        objectives: Objectives<'a>,
        threads: &'a Threads,
        interrupt: &'a mut dyn FnMut(f64) -> bool,
        chains: usize,
        seed: u64,
    ) -> Self {
        let mut seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
        let step = scheme.step.map_or(1.0, |step| scheme.leapfrog_step(step));
        let member = |_| Member {
            chain: Chain::new(chart.len(), step, &mut seeds),
            notes: Notes::default(),
            draws: Vec::new(),
            scores: Vec::new(),
            potentials: Vec::new(),
            diverging: Vec::new(),
            moves: 0,
            accepted: 0,
            warmup_njev: 0,
            improper: None,
        };
        let friction = scheme.friction.unwrap_or(if scheme.kind == Kind::Auto { DAMPING / DURATION } else { 1.0 });
        let metric = Metric::Diagonal(if scheme.step.is_none() { chart.widths() } else { vec![1.0; chart.len()] });
        let dynamics = Dynamics { chart, scheme, metric, friction, duration: DURATION, most_steps: MOST_STEPS };
        let members = (0..chains).map(member).collect();
        Self {
            dynamics,
            members,
            is_interrupted: false,
            growth: Vec::new(),
            objectives,
            threads,
            interrupt,
            done: 0.into(),
            total: 1.0,
        }
    }

    /// Starts the chains around `w0` and tunes them, for a run that is expected to keep `draws`.
    pub fn warm_up(&mut self, w0: &[f64], warmup: usize, draws: usize) -> Result<(), Error> {
        let scheme = self.dynamics.scheme;
        let has_gradient = match &self.objectives {
            Objectives::Shared(objective, _) => objective.has_gradient(),
            Objectives::Own(objectives) => objectives[0].has_gradient(),
        };
        require!(
            has_gradient || scheme.is_adjusted || scheme.kind != Kind::Mirror,
            "unadjusted mirror Langevin needs a gradient"
        );
        self.total = self.members.len() as f64 * (warmup as f64 + draws as f64 * scheme.thin as f64);
        self.each(&|member, dynamics, oracle, _| member.chain.start(dynamics, oracle, w0))?;

        let mut spreads = Vec::new();
        for window in warm_up::windows(warmup) {
            self.dynamics.most_steps = window.most_steps;
            self.each(&|member, dynamics, oracle, tick| {
                Notes::take(&mut member.chain, dynamics, oracle, &window, tick).map(|notes| member.notes = notes)
            })?;
            if self.is_interrupted {
                return Ok(());
            }
            let notes: Vec<&Notes> = self.members.iter().map(|member| &member.notes).collect();
            warm_up::learn(&mut self.dynamics, &window, &notes);
            spreads.push(Scatter::pooled(notes.iter().map(|notes| &notes.spread)).squares);
        }

        self.dynamics.most_steps = MOST_STEPS;
        for member in &mut self.members {
            member.warmup_njev = member.chain.njev;
            member.chain.reframe(&self.dynamics);
        }
        if let Some((early, late)) = spreads.get(EARLY_WINDOW).zip(spreads.last()) {
            self.growth = early.iter().zip(late).map(|(early, late)| (late / early).sqrt()).collect();
        }
        Ok(())
    }

    /// Draws until every chain has this length.
    pub fn draw_until(&mut self, length: usize) -> Result<(), Error> {
        let (n, drawn) = (self.dynamics.chart.len(), self.members[0].potentials.len());
        let iterations = self.members.len() as f64 * (length - drawn) as f64 * self.dynamics.scheme.thin as f64;
        self.total = self.done.load(Relaxed) as f64 + iterations;
        self.members.iter_mut().for_each(|member| member.draws.reserve_exact((length - drawn) * n));
        let round = (length - drawn).div_ceil(ROUNDS);
        (drawn..length).step_by(round).try_for_each(|start| {
            self.each(&|member, dynamics, oracle, tick| {
                (start..length.min(start + round)).try_for_each(|_| member.draw(dynamics, oracle, tick))
            })
        })
    }

    /// Has every member do the work, unless the run has been interrupted.
    fn each(&mut self, work: &Work) -> Result<(), Error> {
        if self.is_interrupted {
            return Ok(());
        }
        let Self { dynamics, members, done, total, interrupt, .. } = self;
        let (dynamics, done) = (&*dynamics, &*done);
        let tick = || _ = done.fetch_add(1, Relaxed);
        let mut ask = || interrupt(done.load(Relaxed) as f64 / *total);
        let pool =
            if members.len() > 1 && matches!(self.objectives, Objectives::Own(_)) { self.threads.pool() } else { None };
        let outcome = match (&mut self.objectives, pool) {
            (Objectives::Shared(objective, dual), _) => members.iter_mut().try_for_each(|member| {
                work(
                    member,
                    dynamics,
                    &mut Oracle { objective: &mut **objective, interrupted: &mut ask, dual: *dual },
                    &tick,
                )
            }),
            (Objectives::Own(objectives), None) => {
                members.iter_mut().zip(objectives).try_for_each(|(member, objective)| {
                    work(
                        member,
                        dynamics,
                        &mut Oracle { objective: &mut **objective, interrupted: &mut ask, dual: None },
                        &tick,
                    )
                })
            }
            (Objectives::Own(objectives), Some(pool)) => {
                let (stop, (sender, outcomes)) = (&AtomicBool::new(false), mpsc::channel());
                pool.in_place_scope(|scope| {
                    for (member, objective) in members.iter_mut().zip(objectives) {
                        let sender = sender.clone();
                        scope.spawn(move |_| {
                            let mut oracle = Oracle {
                                objective: &mut **objective,
                                interrupted: &mut || stop.load(Relaxed),
                                dual: None,
                            };
                            _ = sender.send(work(member, dynamics, &mut oracle, &tick));
                        });
                    }
                    drop(sender);
                    let mut first = Ok(());
                    loop {
                        match outcomes.recv_timeout(POLL) {
                            Err(RecvTimeoutError::Disconnected) => return first,
                            Err(RecvTimeoutError::Timeout) => {}
                            Ok(outcome) => first = first.and(outcome),
                        }
                        stop.fetch_or(first.is_err() || ask(), Relaxed);
                    }
                })
            }
        };
        match outcome {
            Ok(()) => {}
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Ended(..)) => self.is_interrupted = true,
        }
        Ok(())
    }
}

impl Member {
    fn draw(&mut self, dynamics: &Dynamics, oracle: &mut Oracle, tick: &dyn Fn()) -> Result<(), Halt> {
        let mut has_diverged = false;
        for _ in 0..dynamics.scheme.thin {
            let outcome = self.chain.advance(dynamics, oracle)?;
            has_diverged |= outcome.has_diverged;
            self.moves += 1;
            self.accepted += usize::from(outcome.is_accepted);
            tick();
        }
        let point = &self.chain.now.point;
        let mapped = oracle.dual.map(|dual| dual.borrow_mut().draw(&point.x, point.f)).transpose()?;
        let (x, f) = mapped.as_ref().map_or((&point.x, point.f), |(x, f)| (x, *f));
        self.draws.extend_from_slice(x);
        if !dynamics.scheme.is_adjusted {
            self.scores
                .extend(point.grad.iter().enumerate().map(|(i, &slope)| (dynamics.chart.marginal(i, point), slope)));
        }
        self.potentials.push(f);
        self.diverging.push(has_diverged);
        self.improper = self.improper.or(self.chain.now.point.improper);
        Ok(())
    }
}

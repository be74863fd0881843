//! Discrete algorithms. Each one only steps: the driver owns stopping, budgets, the trace and the best point.
//!
//! A built-in method is given as text to [`Solver::method`](crate::Solver::method), or as typed settings such as
//! [`Nesterov`] to [`Solver::with_method`](crate::Solver::with_method), which also takes a [`Method`] of your own.

mod auto;
mod dynamics;
mod em;
mod gradient;
mod heavy_ball;
mod high_resolution;
mod levenberg_marquardt;
mod manifold;
mod nesterov;
mod nonnegative;
mod ogm;
pub(crate) mod parts;
mod perturbed;
mod quasi_newton;
mod relativistic;
mod settings;
mod stochastic;
mod tensor;

use std::any::Any;

pub use dynamics::Restart;
pub use dynamics::typed::{Euler, RungeKutta, Symplectic};
pub use gradient::Gradient;
pub use heavy_ball::HeavyBall;
pub use high_resolution::HighResolution;
pub use manifold::OnManifold;
pub use nesterov::Nesterov;
pub use ogm::Ogm;
pub use perturbed::Perturbed;
pub use relativistic::Relativistic;
pub use stochastic::Stochastic;
pub use tensor::rate_matching::RateMatching;
pub use tensor::taylor::Taylor;

pub use crate::flow::integrator::Variant;
pub use crate::problem::{Iterate, Outlook};
use crate::spec::{self, Entry, Spec};
use crate::{Error, Halt, Problem, Rate};

/// Immutable settings of an algorithm, whose memory lives in its `State`.
pub trait Method {
    /// All that the method remembers between steps. Its buffers are made in `start`, so steps do not allocate.
    type State: 'static;

    /// What runs, in the text form.
    fn name(&self) -> String;

    /// Checks that the problem offers what the method needs. `now` has its value and gradient.
    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<Self::State, Halt>;

    /// Moves `now` by one iteration.
    fn step(&self, problem: &mut Problem, state: &mut Self::State, now: &mut Iterate) -> Result<(), Halt>;

    /// Whether this is a fixed-step method under study: it gets the plain geometry and is never said to stall.
    fn is_textbook(&self) -> bool {
        false
    }

    /// Whether its values wander by design, so that a long wait for a lower one is no stall.
    fn is_noisy(&self) -> bool {
        false
    }

    /// Whether it reads [`Problem::schedule`]. A schedule is refused for a method that would ignore it.
    fn follows_schedule(&self) -> bool {
        false
    }

    /// The rate that a theorem gives it in the problem's geometry, if f is convex and the step is short enough.
    fn rate(&self, _problem: &mut Problem) -> Option<Rate> {
        None
    }

    /// Called when a run ends without success. True returns `now` in place of the lowest point seen, which for a noisy
    /// f is only the luckiest.
    fn answer(&self, _problem: &mut Problem, _state: &Self::State, _now: &mut Iterate) -> Result<bool, Halt> {
        Ok(false)
    }

    /// What has run, for the result, if that is more than [`name`](Self::name) in the problem's geometry.
    fn describe(&self, _state: &Self::State) -> Option<String> {
        None
    }

    /// The last word on a point that has passed the stopping test. To refuse it, improve `now` and return false.
    fn confirm(&self, _problem: &mut Problem, _state: &mut Self::State, _now: &mut Iterate) -> Result<bool, Halt> {
        Ok(true)
    }

    /// What runs in its place on a [curved](crate::Domain::is_curved) domain, where there are no mirror steps.
    fn on_manifold(&self) -> Option<OnManifold> {
        None
    }

    /// Whether the state belongs to `now` even after a budget or Ctrl-C has cut a step short, and so can be saved then.
    fn is_always_resumable(&self) -> bool {
        false
    }

    /// The state as bytes, for a checkpoint. Without them a resumed run starts afresh from the stored point.
    fn save(&self, _state: &Self::State) -> Option<Vec<u8>> {
        None
    }

    /// The state that [`save`](Self::save) wrote.
    fn restore(&self, _bytes: &[u8]) -> Option<Self::State> {
        None
    }
}

/// Implements `save` and `restore` for a method whose state derives serde's traits.
macro_rules! resumable {
    () => {
        fn save(&self, state: &Self::State) -> Option<Vec<u8>> {
            postcard::to_stdvec(state).ok()
        }

        fn restore(&self, bytes: &[u8]) -> Option<Self::State> {
            postcard::from_bytes(bytes).ok()
        }
    };
}
pub(crate) use resumable;

/// A method with the type of its state erased, so that the driver compiles once.
pub(crate) type AnyMethod<'a> = Box<dyn Method<State = Box<dyn Any>> + 'a>;

pub(crate) fn erased<'a>(method: impl Method + 'a) -> AnyMethod<'a> {
    Box::new(Erased(method))
}

struct Erased<M>(M);

const OWN_STATE: &str = "a method is given the state that it made";

impl<M: Method> Method for Erased<M> {
    type State = Box<dyn Any>;

    fn name(&self) -> String {
        self.0.name()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<Self::State, Halt> {
        Ok(Box::new(self.0.start(problem, now)?))
    }

    fn step(&self, problem: &mut Problem, state: &mut Self::State, now: &mut Iterate) -> Result<(), Halt> {
        self.0.step(problem, state.downcast_mut().expect(OWN_STATE), now)
    }

    fn is_textbook(&self) -> bool {
        self.0.is_textbook()
    }

    fn is_noisy(&self) -> bool {
        self.0.is_noisy()
    }

    fn follows_schedule(&self) -> bool {
        self.0.follows_schedule()
    }

    fn rate(&self, problem: &mut Problem) -> Option<Rate> {
        self.0.rate(problem)
    }

    fn answer(&self, problem: &mut Problem, state: &Self::State, now: &mut Iterate) -> Result<bool, Halt> {
        self.0.answer(problem, state.downcast_ref().expect(OWN_STATE), now)
    }

    fn describe(&self, state: &Self::State) -> Option<String> {
        self.0.describe(state.downcast_ref().expect(OWN_STATE))
    }

    fn confirm(&self, problem: &mut Problem, state: &mut Self::State, now: &mut Iterate) -> Result<bool, Halt> {
        self.0.confirm(problem, state.downcast_mut().expect(OWN_STATE), now)
    }

    fn on_manifold(&self) -> Option<OnManifold> {
        self.0.on_manifold()
    }

    fn is_always_resumable(&self) -> bool {
        self.0.is_always_resumable()
    }

    fn save(&self, state: &Self::State) -> Option<Vec<u8>> {
        self.0.save(state.downcast_ref().expect(OWN_STATE))
    }

    fn restore(&self, bytes: &[u8]) -> Option<Self::State> {
        Some(Box::new(self.0.restore(bytes)?))
    }
}

/// A method as the user spelled it. Some are settled only once the problem is known.
pub(crate) enum Choice<'a> {
    Auto,
    QuasiNewton,
    Stochastic { step: Option<f64> },
    Named(AnyMethod<'a>),
}

impl<'a> Choice<'a> {
    /// The method to run under a schedule of the user's, which for `auto` is `symplectic`.
    pub(crate) fn under_schedule(self) -> Result<Self, Error> {
        let name = match &self {
            Self::Auto => return parse("symplectic"),
            Self::Named(method) if method.follows_schedule() => return Ok(self),
            Self::Named(method) => method.name(),
            Self::QuasiNewton => quasi_newton::SPELLING.name.into(),
            Self::Stochastic { .. } => "stochastic".into(),
        };
        Err(Error::Input(format!(
            "{name} takes no schedule; leave that out, or use symplectic, euler or runge-kutta without their keys schedule, p and C"
        )))
    }

    /// The method for this problem. One that has to be made is kept in `made`.
    pub(crate) fn settle<'m>(
        &'m self,
        problem: &mut Problem,
        made: &'m mut Option<AnyMethod<'a>>,
    ) -> &'m AnyMethod<'a> {
        match self {
            Self::Auto => made.insert(auto::choose(problem)),
            Self::QuasiNewton => {
                made.insert(erased(quasi_newton::QuasiNewton::on(problem, quasi_newton::SPELLING.name)))
            }
            Self::Stochastic { step } => made.insert(auto::stochastic(problem, *step)),
            Self::Named(method) => match problem.domain().is_curved().then(|| method.on_manifold()).flatten() {
                Some(OnManifold(curved)) => made.insert(curved),
                None => method,
            },
        }
    }
}

/// One row of the table of methods.
pub(crate) type Spelling = Entry<fn(&Spec) -> Result<Choice<'static>, Error>>;

pub(crate) fn named(method: impl Method + 'static) -> Result<Choice<'static>, Error> {
    Ok(Choice::Named(erased(method)))
}

const METHODS: &[Spelling] = &[
    Entry { name: "auto", keys: &[], build: |_| Ok(Choice::Auto) },
    quasi_newton::SPELLING,
    Gradient::SPELLING,
    Nesterov::SPELLING,
    HeavyBall::SPELLING,
    Ogm::SPELLING,
    dynamics::EULER,
    dynamics::RUNGE_KUTTA,
    Taylor::SPELLING,
    RateMatching::SPELLING,
    dynamics::SYMPLECTIC,
    HighResolution::SPELLING,
    Relativistic::SPELLING,
    Perturbed::SPELLING,
    Stochastic::SPELLING,
];

pub(crate) fn parse(text: &str) -> Result<Choice<'static>, Error> {
    let (build, spec) = spec::lookup("method", METHODS, text)?;
    build(&spec)
}

/// Checks the text form of a method, so that a typing error is found before any data is read.
pub fn check(text: &str) -> Result<(), Error> {
    parse(text).map(drop)
}

/// Whether the method with this text form can be given a schedule.
pub fn takes_schedule(text: &str) -> Result<bool, Error> {
    Ok(parse(text)?.under_schedule().is_ok())
}

/// The names of the built-in methods.
pub fn names() -> Vec<&'static str> {
    spec::names(METHODS)
}

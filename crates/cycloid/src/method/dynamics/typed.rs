//! The typed settings of the integrators as methods. Each is read by the parser that flows use too.

use std::fmt;

use super::{Dynamics, Restart, State};
use crate::flow::integrator::{INTEGRATORS, Integrator, Variant};
use crate::method::OnManifold;
use crate::method::settings::settings;
use crate::{Error, Halt, Iterate, Method, Problem, spec};

impl fmt::Display for Restart {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Never => "false",
            Self::Momentum => "momentum",
            Self::Whole => "true",
        })
    }
}

/// A run of an integrator.
pub struct Integration {
    dynamics: Dynamics,
    state: State,
}

pub(super) fn dynamics(settings: &impl fmt::Display) -> Result<Dynamics, Error> {
    let text = settings.to_string();
    let (build, spec) = spec::lookup("method", INTEGRATORS, &text)?;
    let integrator: Option<Integrator> = build(&spec)?;
    Dynamics::new(integrator.expect("only the adaptive solver has no scheme"), &spec)
}

/// Defines the settings of an integrator, from the keys that it has beside those of all three.
macro_rules! integrator {
    ($(#[$about:meta])* $Type:ident = $word:literal { $($own:tt)* }) => {
        settings! {
            $(#[$about])* $Type = $word {
                /// A fixed step in time, in place of steps that never raise f.
                "step" step: f64,
                /// The order of the polynomial schedule. Any other goes to [`Solver::schedule`](crate::Solver::schedule).
                "p" p: f64,
                /// The constant of the polynomial schedule.
                "C" c: f64,
                /// The time of the start.
                "t0" t0: f64,
                /// The lag of x behind z, from 1 (the default) down to 0.
                "mass" mass: f64,
                /// What follows a move that went uphill: by default nothing with a step, and a whole restart without.
                "restart" restart: Restart,
                $($own)*
            }
        }

        impl Method for $Type {
            type State = Integration;

            fn name(&self) -> String {
                dynamics(self).map_or_else(|_| self.to_string(), |dynamics| dynamics.name())
            }

            fn is_textbook(&self) -> bool {
                self.step.is_some()
            }

            fn follows_schedule(&self) -> bool {
                self.p.is_none() && self.c.is_none()
            }

            fn on_manifold(&self) -> Option<OnManifold> {
                dynamics(self).ok()?.on_manifold()
            }

            fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<Integration, Halt> {
                let dynamics = dynamics(self)?;
                Ok(Integration { state: dynamics.start(problem, now)?, dynamics })
            }

            fn step(&self, problem: &mut Problem, run: &mut Integration, now: &mut Iterate) -> Result<(), Halt> {
                run.dynamics.step(problem, &mut run.state, now)
            }

            fn save(&self, run: &Integration) -> Option<Vec<u8>> {
                run.dynamics.save(&run.state)
            }

            fn restore(&self, bytes: &[u8]) -> Option<Integration> {
                let dynamics = dynamics(self).ok()?;
                Some(Integration { state: dynamics.restore(bytes)?, dynamics })
            }
        }
    };
}

integrator! {
    /// Euler's scheme for the flow.
    Euler = "euler" {}
}

integrator! {
    /// Runge and Kutta's classical scheme for the flow.
    RungeKutta = "runge-kutta" {}
}

integrator! {
    /// The leapfrog for the flow's Hamiltonian.
    Symplectic = "symplectic" {
        /// The order of accuracy: 2 (the default) or 4.
        "order" order: usize,
        /// Which leapfrog it takes.
        "variant" variant: Variant,
        /// The divisor of the gradient step of [`Variant::BjwGradient`], by default 2.
        "N" n: f64,
        /// The order of the polynomial schedule in whose time the steps are even.
        "pace" pace: f64,
        /// Whether the clock is wound back before the flow outruns its step.
        "looping" looping: bool,
    }
}

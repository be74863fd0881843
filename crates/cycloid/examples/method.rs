//! A method of your own: mirror descent with Polyak's momentum, which then works in every geometry.
//!
//! The method only steps. Stopping, budgets, counts, the trace and the best point are the driver's.
//!
//! `cargo run --release -p cycloid --example method`

use cycloid::formula::Formula;
use cycloid::{Domain, Error, Halt, Iterate, Method, Mirrored, Problem};

struct HeavyBall {
    step: f64,
    momentum: f64,
}

struct State {
    x: Mirrored,
    next: Mirrored,
    /// The gradients so far, each discounted by the momentum for every step of its age.
    direction: Vec<f64>,
}

impl Method for HeavyBall {
    type State = State;

    fn name(&self) -> String {
        format!("heavy-ball:step={},momentum={}", self.step, self.momentum)
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        let x = problem.mirror(&now.x)?;
        Ok(State { next: x.clone(), x, direction: vec![0.0; now.x.len()] })
    }

    fn step(
        &self,
        problem: &mut Problem,
        State { x, next, direction }: &mut State,
        now: &mut Iterate,
    ) -> Result<(), Halt> {
        direction
            .iter_mut()
            .zip(&now.grad)
            .for_each(|(direction, grad)| *direction = self.momentum * *direction + grad);
        if !problem.mirror_step(x, direction, self.step, next)? {
            return Err(Halt::diverged("a step left the domain; shorten it"));
        }
        std::mem::swap(x, next);
        now.x.copy_from_slice(x.primal());
        now.differentiate(problem)
    }
}

fn main() -> Result<(), Error> {
    let f = Formula::new("(a - 0.2)^2 + (b - 0.3)^2 + (c - 0.5)^2", &["a", "b", "c"])?;
    for domain in [Domain::Reals, Domain::Simplex] {
        let solver = cycloid::minimize(f.clone(), &[0.6, 0.3, 0.1]).domain(domain);
        let solution = solver.with_method(HeavyBall { step: 0.4, momentum: 0.5 }).run()?;
        println!("{}: {:.6?} after {} steps", solution.method, solution.x, solution.nit);
        assert!(solution.success() && solution.fun < 1e-12);
    }
    Ok(())
}

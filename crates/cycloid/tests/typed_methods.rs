//! Typed settings against the text form, and a method from outside the crate.

use cycloid::formula::Formula;
use cycloid::method::{
    Euler, Gradient, HeavyBall, HighResolution, Nesterov, Ogm, Perturbed, RateMatching, Relativistic, Restart,
    RungeKutta, Stochastic, Symplectic, Taylor, Variant,
};
use cycloid::{Halt, Iterate, Method, Problem, Rate, Reason, Solver, minimize};

fn valley() -> Solver<'static> {
    minimize(Formula::parse("x^2/2 + y^2/50").unwrap(), &[1.0, 1.0]).tol(0.0).max_iterations(20).keep_iterates()
}

fn assert_same(typed: impl Method + 'static, text: &str) {
    let (typed, spelled) = (valley().with_method(typed).run().unwrap(), valley().method(text).run().unwrap());
    assert_eq!((typed.method, typed.rate, typed.trace.x), (spelled.method, spelled.rate, spelled.trace.x));
}

#[test]
fn typed_settings_run_what_their_text_runs() {
    assert_same(Gradient::new(), "gradient");
    assert_same(Nesterov::new().mu(0.04).step(0.5), "nesterov:step=0.5,mu=0.04");
    assert_same(HeavyBall::new().step(1.0).momentum(0.5), "heavy-ball:momentum=0.5,step=1");
    assert_same(Ogm::new().restart(false), "ogm:restart=false");
    assert_same(HighResolution::new().r(4.0).b(2.0), "high-resolution:r=4,b=2");
    assert_same(Relativistic::new().delta(2.0), "relativistic:delta=2");
    assert_same(Perturbed::new().step(0.5).rho(2.0), "perturbed:step=0.5,rho=2");
    assert_same(Stochastic::new().step(0.5), "stochastic:step=0.5");
    assert_same(Taylor::new().n(3.0), "taylor:N=3");
    assert_same(RateMatching::new().p(2).step(1.0).c(0.1), "rate-matching:p=2,step=1,C=0.1");
    assert_same(Euler::new().step(0.1).p(3.0), "euler:step=0.1,p=3");
    assert_same(RungeKutta::new().restart(Restart::Momentum), "runge-kutta:restart=momentum");
    assert_same(Symplectic::new().step(0.1).variant(Variant::Bjw), "symplectic:step=0.1,variant=bjw");
}

#[test]
fn typed_settings_are_checked_like_text() {
    let refusal = |solver: Solver| solver.run().unwrap_err().to_string();
    assert!(refusal(valley().with_method(Nesterov::new().step(f64::NAN))).contains("positive"));
    assert!(refusal(valley().with_method(Taylor::new().p(5))).contains("2, 3 or 4"));
    assert!(refusal(valley().with_method(Symplectic::new().order(3))).contains("2 or 4"));
    assert!(refusal(valley().with_method(Ogm::new()).schedule("friction")).contains("no schedule"));
}

/// Gradient descent, which loses a variable at this step.
struct Outside(usize);

impl Method for Outside {
    type State = ();

    fn name(&self) -> String {
        "outside".into()
    }

    fn is_textbook(&self) -> bool {
        true
    }

    fn rate(&self, _: &mut Problem) -> Option<Rate> {
        Some(Rate::Power(1.0))
    }

    fn start(&self, _: &mut Problem, _: &mut Iterate) -> Result<(), Halt> {
        Ok(())
    }

    fn step(&self, problem: &mut Problem, (): &mut (), now: &mut Iterate) -> Result<(), Halt> {
        now.x.iter_mut().zip(&now.grad).for_each(|(x, grad)| *x -= grad);
        now.observe(problem)?;
        now.differentiate(problem)?;
        now.x.truncate(if now.k == self.0 { 1 } else { 2 });
        Ok(())
    }
}

#[test]
fn an_outside_method_states_its_cost_and_rate_and_cannot_lose_the_best_point() {
    let (own, ours) =
        (valley().with_method(Outside(99)).run().unwrap(), valley().method("gradient:step=1").run().unwrap());
    assert_eq!((own.rate, own.trace.cost(), own.counts.nfev), (ours.rate, ours.trace.cost(), 41));
    let broken = valley().with_method(Outside(3)).run().unwrap();
    assert_eq!((broken.reason, broken.fun, broken.x.len()), (Reason::Failed, ours.trace.fun[4], 2));
}

//! A schedule of your own: the rate 1/(e^√t − 1), which is faster than any power and slower than any exponential.
//!
//! `cargo run --release -p cycloid --example schedule`

use cycloid::flow::Flow;
use cycloid::formula::Formula;
use cycloid::schedule::{self, Scaling};
use cycloid::{Error, Schedule, UserError};

struct Stretched;

impl Schedule for Stretched {
    /// γ = β and e^α = β̇, which is ideal scaling.
    fn at(&self, t: f64) -> Result<Scaling, UserError> {
        let (root, weight) = (t.sqrt(), t.sqrt().exp_m1());
        let rate = (weight + 1.0) / (2.0 * root * weight);
        Ok(Scaling::new([rate.ln(), weight.ln(), weight.ln()], [rate, rate]))
    }
}

fn main() -> Result<(), Error> {
    assert_eq!(schedule::check_ideal(&Stretched, 0.0, 100.0)?, []);

    let times = [0.0, 1.0, 4.0, 16.0, 64.0];
    let path = Flow::new(Formula::parse("logcosh(x)")?).with_schedule(Box::new(Stretched)).run(&[3.0], &times)?;
    assert!(path.success());
    for (&t, fun) in times.iter().zip(&path.fun).skip(1) {
        let bound = 0.5 * 3.0 * 3.0 / Stretched.at(t)?.beta.exp();
        println!("t = {t:2}: f = {fun:.3e}, and the theorem allows {bound:.3e}");
        assert!(*fun <= bound);
    }
    Ok(())
}

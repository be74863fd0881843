//! An objective of your own, with a certificate: the geometric median of some points, smoothed, plus a ridge.
//!
//! `cargo run --release -p cycloid --example objective`

use cycloid::objective::{Bound, Certificate};
use cycloid::{Error, Objective, UserError};

/// f(x) = Σ √(1 + ‖x − pᵢ‖²) + (μ/2)‖x‖².
struct Median {
    points: Vec<[f64; 2]>,
    mu: f64,
}

impl Objective for Median {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let &[a, b] = x else { return Err("the median is a point in the plane".into()) };
        let (mut value, mut slope) = (0.5 * self.mu * (a * a + b * b), [self.mu * a, self.mu * b]);
        for point in &self.points {
            let offset = [a - point[0], b - point[1]];
            let distance = offset[0].hypot(offset[1]).hypot(1.0);
            value += distance;
            (0..2).for_each(|i| slope[i] += offset[i] / distance);
        }
        if let Some(grad) = grad {
            grad.copy_from_slice(&slope);
        }
        Ok(value)
    }

    fn certificate(&self) -> Certificate {
        Certificate::Cheap
    }

    /// As f is μ-strongly convex, f* ≥ f(x) − ‖∇f(x)‖²/(2μ). With this bound, success is proven.
    fn lower_bound(&mut self, _x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        let drop = grad.iter().map(|slope| slope * slope).sum::<f64>() / (2.0 * self.mu);
        Ok(Some(Bound::new(fun - drop, fun + drop)))
    }
}

fn main() -> Result<(), Error> {
    let median = Median { points: vec![[0.0, 0.0], [4.0, 0.0], [0.0, 3.0], [100.0, 100.0]], mu: 1e-3 };
    let solution = cycloid::minimize(median, &[50.0, 50.0]).run()?;
    println!("{:.6?}: {}", solution.x, solution.message);
    assert!(solution.success() && solution.gap.is_some_and(|gap| gap < 1e-8 * solution.fun));
    Ok(())
}

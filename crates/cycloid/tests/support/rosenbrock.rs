//! Rosenbrock's valley, in a file of its own because the benchmark against argmin includes it too.

pub fn rosenbrock(x: &[f64], grad: &mut [f64]) -> f64 {
    grad.fill(0.0);
    let term = |i: usize| {
        let valley = x[i + 1] - x[i] * x[i];
        grad[i] += -400.0 * x[i] * valley - 2.0 * (1.0 - x[i]);
        grad[i + 1] += 200.0 * valley;
        100.0 * valley * valley + (1.0 - x[i]).powi(2)
    };
    (0..x.len() - 1).map(term).sum()
}

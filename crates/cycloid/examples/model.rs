//! A built-in model: a Poisson regression of counts on a dose, with its errors and a prediction.
//!
//! `cargo run --release -p cycloid --example model`

use cycloid::model::{Loss, Regression};
use cycloid::{Error, Threads};

fn main() -> Result<(), Error> {
    let doses = [[0.0], [1.0], [2.0], [3.0], [4.0]];
    let counts = [3.0, 6.0, 12.0, 24.0, 48.0];
    let model = Regression::builder(Loss::Poisson, &doses, &counts).build()?;
    let solution = cycloid::solve(&model).run()?;

    let threads = Threads::default();
    let (low, high) = model.inference(&solution.x, &threads)?.intervals[0];
    let coefficients = model.coefficients(&solution.x)?;
    let factor = coefficients.coef()[0].exp();
    println!("each dose multiplies the count by {factor:.3} (95 %: {:.3} to {:.3})", low.exp(), high.exp());
    println!("a dose of 5 gives {:.1}", coefficients.predict(&[[5.0]], None, &threads)?[0]);
    assert!(solution.success() && (factor - 2.0).abs() < 1e-3);
    Ok(())
}

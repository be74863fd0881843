//! A geometry of your own: Hellinger's h(x) = −√(1 − ‖x‖²), which keeps x inside the unit ball.
//!
//! `cargo run --release -p cycloid --example geometry`

use cycloid::flow::Flow;
use cycloid::geometry::{self, MirrorError};
use cycloid::{Error, Geometry, Objective, UserError, objective};

struct Ball;

fn squared_length(x: &[f64]) -> f64 {
    x.iter().map(|x| x * x).sum()
}

impl Geometry for Ball {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        Ok(-(1.0 - squared_length(x)).sqrt())
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        let room = (1.0 - squared_length(x)).sqrt();
        dual.iter_mut().zip(x).for_each(|(dual, x)| *dual = x / room);
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        let length = (1.0 + squared_length(dual)).sqrt();
        x.iter_mut().zip(dual).for_each(|(x, dual)| *x = *dual / length);
        Ok(())
    }

    fn contains(&mut self, x: &[f64]) -> Result<bool, UserError> {
        Ok(squared_length(x) < 1.0)
    }

    fn name(&self) -> String {
        "ball".into()
    }
}

const TARGET: [f64; 2] = [0.6, -0.7];

fn distance_to_target() -> impl Objective {
    objective::from_fn(|x, grad| {
        assert!(squared_length(x) < 1.0, "f is never called outside the ball");
        (0..2).for_each(|i| grad[i] = x[i] - TARGET[i]);
        0.5 * squared_length(grad)
    })
}

fn main() -> Result<(), Error> {
    geometry::check(&mut Ball, &[&[0.1, 0.2], &[-0.5, 0.3], &TARGET])?;

    let start = [-0.9, 0.0];
    let solution = cycloid::minimize(distance_to_target(), &start).with_geometry(Box::new(Ball)).run()?;
    println!("{}: {:.6?}", solution.method, solution.x);
    assert!(solution.success() && solution.fun < 1e-10);

    let mut flow = Flow::new(distance_to_target()).with_geometry(Box::new(Ball));
    let path = flow.run(&start, &[0.0, 2.0, 4.0, 8.0, 16.0])?;
    let energy = flow.lyapunov(&path, &TARGET)?;
    println!("the Lyapunov function along the flow: {energy:.4?}");
    assert!(energy.is_sorted_by(|earlier, later| earlier > later));
    Ok(())
}

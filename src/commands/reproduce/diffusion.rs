//! The end of the tour: the same friction that makes a flow optimal makes a diffusion relax fastest.

use cycloid::sample::{Diffusion, FokkerPlanck};

use super::evidence::{Evidence, Exhibit, even, geometric, map};
use crate::error::Result;
use crate::report::Figure;

pub(super) const FRICTION: Exhibit = Exhibit {
    name: "friction",
    title: "The optimal way to diffuse",
    story: "Add noise to a flow with constant friction Γ, and it no longer settles at the minimum but draws from \
        exp(−f). On a Gaussian its law is known exactly. Too little friction lets it swing, and too much lets it creep. \
        At critical damping, Γ = 2√μ, it relaxes at the rate √μ, where diffusion without momentum manages μ: the square \
        root of Nesterov's method again. Here μ = 1, and the start is one standard deviation from the target.",
    claim: "The law relaxes fastest at Γ = 2, but the variance is estimated best at Γ = 1.",
    corrections: &[],
    gather: friction,
};

fn friction(evidence: &mut Evidence, _: u64) -> Result<()> {
    const STEP: f64 = 0.02;
    let (target, times) = (FokkerPlanck::new(&[1.0], &[0.0])?, even(0.0, 200.0, 10_001));
    let mut plot = Figure::new("The distance from the target", "t", "Kullback-Leibler divergence").log_y();
    for (friction, rate, memory) in [(0.5, 0.25, 2.5), (1.0, 0.5, 2.0), (2.0, 1.0, 2.5), (4.0, 0.268, 4.25)] {
        let law = |&t: &f64| Ok(target.evolve(Diffusion::Underdamped { friction }, &[1.0], &[1.0], t)?);
        let laws = times.iter().map(law).collect::<Result<Vec<_>>>()?;
        let divergences: Vec<f64> = laws.iter().map(|law| law.joint_kl).collect();
        let measured = (divergences[5000] / divergences[10_000]).ln() / 200.0;
        evidence.near(format!("Γ = {friction}: rate of relaxation"), measured, rate, 0.03);
        // The autocorrelation of x² is the square of that of x, which is the mean from this start.
        let integral = STEP * (2.0 * laws.iter().map(|law| law.mean[0].powi(2)).sum::<f64>() - 1.0);
        evidence.near(format!("Γ = {friction}: autocorrelation time of x²"), integral, memory, 1e-3);
        plot = plot.line(&format!("Γ = {friction}"), &times[..=1000], &divergences[..=1000]);
    }
    evidence.near("the best friction", target.best_friction(), 2.0, 1e-12);
    let frictions = geometric(0.125, 16.0, 141);
    let rates = map(&frictions, |friction| target.rate(Diffusion::Underdamped { friction }));
    let choice = Figure::new("The choice of friction", "Γ", "rate").log_x().line("relaxation", &frictions, &rates);
    let estimation = map(&frictions, |friction| (friction + friction.recip()).recip());
    evidence.plots =
        vec![plot.y_range(1e-12, 1.0), choice.line("1 / autocorrelation time of x²", &frictions, &estimation)];
    Ok(())
}

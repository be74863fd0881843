//! The end of the tour: the same friction that makes a flow optimal makes a diffusion relax fastest.

use cycloid::sample::{Diffusion, FokkerPlanck, Law};

use super::evidence::{Evidence, Exhibit, even, geometric, map, slope};
use crate::error::Result;
use crate::report::Figure;

pub(super) const FRICTION: Exhibit = Exhibit {
    name: "friction",
    title: "The optimal way to diffuse",
    story: "Add noise to a flow with constant friction Γ, and it no longer settles at the minimum but draws from \
        exp(−f). On a Gaussian its law is known exactly. Too little friction lets it swing, and too much lets it creep. \
        At critical damping, Γ = 2√μ, it relaxes at the rate √μ, where diffusion without momentum manages μ: the square \
        root of Nesterov's method again. Here μ = 0.01, and the start is one standard deviation from the target.",
    claim: "The law relaxes fastest at Γ = 2√μ, at the rate √μ in place of μ; the variance is estimated best at Γ = √μ.",
    corrections: &[],
    gather: friction,
};

const MU: f64 = 0.01;

/// The law at a time, from a start with the target's width, one standard deviation away.
fn law(mu: f64, diffusion: Diffusion, t: f64) -> Result<Law> {
    Ok(FokkerPlanck::new(&[mu], &[0.0])?.evolve(diffusion, &[mu.sqrt().recip()], &[mu.recip()], t)?)
}

/// Half the rate at which the divergence falls between t and 2t.
fn measured_rate(mu: f64, diffusion: Diffusion, t: f64) -> Result<f64> {
    Ok((law(mu, diffusion, t)?.joint_kl / law(mu, diffusion, 2.0 * t)?.joint_kl).ln() / (2.0 * t))
}

fn friction(evidence: &mut Evidence, _: u64) -> Result<()> {
    const STEP: f64 = 0.5;
    let (target, root, times) = (FokkerPlanck::new(&[MU], &[0.0])?, MU.sqrt(), even(0.0, 2000.0, 4001));
    let mut plot =
        Figure::new("Critical damping relaxes fastest (μ = 0.01)", "t", "Kullback-Leibler divergence").log_y();
    for (name, diffusion) in [
        ("Γ = 2√μ", Diffusion::Underdamped { friction: 2.0 * root }),
        ("overdamped", Diffusion::Overdamped),
        ("Γ = √μ/2", Diffusion::Underdamped { friction: 0.5 * root }),
        ("Γ = 6√μ", Diffusion::Underdamped { friction: 6.0 * root }),
    ] {
        let laws = times.iter().map(|&t| law(MU, diffusion, t)).collect::<Result<Vec<_>>>()?;
        let rate = measured_rate(MU, diffusion, 1000.0)?;
        evidence.near(format!("{name}: rate of relaxation"), rate, target.rate(diffusion), 0.03);
        if let Diffusion::Underdamped { friction } = diffusion {
            // The autocorrelation of x² is the square of that of x, which is the mean from this start.
            let memory = STEP * (2.0 * MU * laws.iter().map(|law| law.mean[0].powi(2)).sum::<f64>() - 1.0);
            evidence.near(
                format!("{name}: autocorrelation time of x²"),
                memory,
                friction / MU + friction.recip(),
                1e-3,
            );
        }
        let divergences: Vec<f64> = laws.iter().map(|law| law.joint_kl).collect();
        plot = plot.line(name, &times[..=400], &divergences[..=400]);
    }

    let (curvatures, mut critical, mut overdamped) = (geometric(1e-6, 1.0, 7), Vec::new(), Vec::new());
    for &mu in &curvatures {
        critical.push(measured_rate(mu, Diffusion::Underdamped { friction: 2.0 * mu.sqrt() }, 100.0 / mu.sqrt())?);
        overdamped.push(measured_rate(mu, Diffusion::Overdamped, 100.0 / mu)?);
    }
    evidence.near("Γ = 2√μ: power of μ in the rate", slope(&curvatures, &critical), 0.5, 0.01);
    evidence.near("overdamped: power of μ in the rate", slope(&curvatures, &overdamped), 1.0, 0.01);
    let gain = Figure::new("Momentum takes the square root", "least curvature μ", "rate of relaxation").log_x().log_y();

    let frictions = geometric(root / 16.0, 32.0 * root, 181);
    let rates = map(&frictions, |friction| target.rate(Diffusion::Underdamped { friction }));
    let choice = Figure::new("The best friction is 2√μ = 0.2", "friction Γ", "rate").log_x();
    let choice =
        choice.line("relaxation", &frictions, &rates).dashed("overdamped", &frictions, &map(&frictions, |_| MU));
    let estimation = map(&frictions, |friction| (friction / MU + friction.recip()).recip());
    evidence.plots = vec![
        plot.y_range(1e-10, 1.0),
        gain.line("Γ = 2√μ: rate √μ", &curvatures, &critical).line("overdamped: rate μ", &curvatures, &overdamped),
        choice.line("1 / autocorrelation time of x²", &frictions, &estimation),
    ];
    Ok(())
}

//! The figures of what the leapfrog conserves, beside Runge and Kutta's scheme at the same cost.

use std::f64::consts::TAU;

use cycloid::flow::{Flow, Trajectory};

use super::evidence::{Evidence, Exhibit, even, largest, map};
use super::problems::{diagonal, follow};
use crate::error::Result;
use crate::report::Figure;

/// A step of Runge and Kutta's scheme costs this many of the leapfrog's, and so is this much longer.
const STAGES: f64 = 4.0;

/// The factor by which such steps shrink the energy of a unit oscillator, and areas in its phase plane.
fn runge_kutta_loss(step: f64, duration: f64) -> f64 {
    (1.0 - step.powi(6) / 72.0 + step.powi(8) / 576.0).powf(duration / step)
}

fn oscillator(integrator: &str, step: f64) -> Flow<'static> {
    Flow::new(diagonal(&[1.0])).integrator(integrator).step(step)
}

pub(super) const CONSERVATION: Exhibit = Exhibit {
    name: "conservation",
    title: "What the leapfrog conserves",
    story: "The Hamiltonian H changes with time, but H + 𝓔 does not, where 𝓔 is the energy that is conjugate to time. \
        A symplectic step conserves a function close to it, so its error swings and never grows. Runge and Kutta's \
        scheme has the higher order, but loses a little at every step: a friction that is not in the equation. Here \
        f = x²/2, and both take five gradients for each unit of time.",
    claim: "The leapfrog keeps H + 𝓔 within O(δ²) for ever, while Runge-Kutta drains it at the rate of its own damping.",
    corrections: &[(
        "A symplectic integrator conserves the energy.",
        "It conserves a function that is O(δ²) away from H + 𝓔.",
    )],
    gather: conservation,
};

const FIRST_TIME: f64 = 10.0;
const LAST_TIME: f64 = 410.0;

/// The path at every step, with H and 𝓔 along it.
fn energies(integrator: &str, step: f64) -> Result<(Trajectory, Vec<f64>, Vec<f64>)> {
    let times = even(FIRST_TIME, LAST_TIME, ((LAST_TIME - FIRST_TIME) / step).round() as u32 + 1);
    let mut flow = oscillator(integrator, step);
    let path = follow(&mut flow, &[1.0], &times)?;
    let parts = flow.energies(&path)?;
    Ok((path, parts.hamiltonian, parts.conjugate))
}

/// (H + 𝓔)/H₀ under the leapfrog, which moves 𝓔 by its own kicks and drifts. H is K + V = t³ẋ²/4 + t³f/2, and
/// −∂H/∂t = 3(K − V)/t.
fn leapfrog_error(step: f64) -> Result<(Vec<f64>, Vec<f64>)> {
    let (Trajectory { t, x, fun, .. }, hamiltonian, _) = energies("symplectic", step)?;
    let (mut conjugate, mut errors) = (-hamiltonian[0], vec![0.0]);
    for k in 1..t.len() {
        let kinetic = (t[k] - 0.5 * step).powi(2) * ((x[k] - x[k - 1]) / step).powi(2) / 4.0;
        let potential = (t[k - 1].powi(2) * fun[k - 1] + t[k].powi(2) * fun[k]) / 4.0;
        conjugate += 3.0 * step * (kinetic - potential);
        errors.push((hamiltonian[k] + conjugate) / hamiltonian[0]);
    }
    Ok((t, errors))
}

fn conservation(evidence: &mut Evidence, _: u64) -> Result<()> {
    const STEP: f64 = 0.2;
    let ((times, leapfrog), (_, finer)) = (leapfrog_error(STEP)?, leapfrog_error(STEP / 2.0)?);
    let (path, hamiltonian, conjugate) = energies("runge-kutta", STAGES * STEP)?;
    let drained: Vec<f64> = hamiltonian.iter().zip(conjugate).map(|(h, e)| (h + e) / hamiltonian[0]).collect();
    let size = |errors: &[f64]| largest(errors.iter().map(|error| error.abs()));
    let (early, late) = leapfrog.split_at(leapfrog.len() / 2);
    evidence.at_most("leapfrog: largest error of the second half / of the first", size(late) / size(early), 1.02);
    evidence.near("leapfrog: order of that error in δ", (size(&leapfrog) / size(&finer)).log2(), 2.0, 0.05);
    let predicted = map(&path.t, |t| runge_kutta_loss(STAGES * STEP, t - FIRST_TIME) - 1.0);
    evidence.near(
        "runge-kutta: last error, against its damping",
        drained[drained.len() - 1],
        predicted[drained.len() - 1],
        0.05,
    );
    let plot = |title| {
        let axes = Figure::new(title, "t", "error in H + E, as a share of H");
        axes.thin_line("leapfrog, δ = 0.2", &times, &leapfrog).line("Runge-Kutta, δ = 0.8", &path.t, &drained)
    };
    evidence.plots = vec![
        plot("At equal cost, only the leapfrog keeps H + E"),
        plot("Close up: a bounded swing, and a drift").x_range(FIRST_TIME, 40.0).y_range(-0.12, 0.02),
    ];
    Ok(())
}

pub(super) const VOLUME: Exhibit = Exhibit {
    name: "volume",
    title: "Symplectic means that area is kept",
    story: "Start a whole patch of states, and let each follow the flow of f = x²/2. Position and velocity are drawn \
        multiplied by t^(3/2), which undoes the friction and makes areas those of the canonical variables. The exact \
        flow carries the patch round and keeps its area (Liouville's theorem). So does the leapfrog, at any stable \
        step. Runge and Kutta's scheme, at the same cost, shrinks it into the centre.",
    claim: "The leapfrog keeps the area of a patch of phase space to rounding; Runge-Kutta shrinks it at every step.",
    corrections: &[],
    gather: volume,
};

/// The outline of a patch, whose last point is its first.
#[derive(Clone, Default)]
struct Patch {
    x: Vec<f64>,
    v: Vec<f64>,
}

impl Patch {
    fn area(&self) -> f64 {
        (1..self.x.len()).map(|i| 0.5 * (self.x[i - 1] * self.v[i] - self.x[i] * self.v[i - 1])).sum()
    }
}

/// A disc about (1, 0) at each of the times.
fn carried(integrator: &str, step: f64, times: &[f64]) -> Result<Vec<Patch>> {
    const RADIUS: f64 = 0.3;
    let mut patches = vec![Patch::default(); times.len()];
    for angle in even(0.0, TAU, 41) {
        let mut flow = oscillator(integrator, step).velocity(&[RADIUS * angle.sin()]);
        let path = follow(&mut flow, &[1.0 + RADIUS * angle.cos()], times)?;
        for (k, patch) in patches.iter_mut().enumerate() {
            let growth = (times[k] / times[0]).powf(1.5);
            patch.x.push(growth * path.x[k]);
            patch.v.push(growth * path.v[k]);
        }
    }
    Ok(patches)
}

fn volume(evidence: &mut Evidence, _: u64) -> Result<()> {
    const STEP: f64 = 0.25;
    /// The time between two patches: seven turns and a sixth, so that they lie side by side.
    const INTERVAL: f64 = 45.0;
    /// A start so late that the friction 3/t does not alter Runge and Kutta's own damping.
    const LATE: f64 = 3000.0;
    let times = even(LATE, LATE + 4.0 * INTERVAL, 5);
    let mut phase = Figure::new("A patch of states, drawn every seven turns", "position", "velocity");
    let mut areas = Figure::new("The area of the patch", "t", "area / first area").y_range(0.0, 1.1);
    let (kept, shrunk) = (carried("symplectic", STEP, &times)?, carried("runge-kutta", STAGES * STEP, &times)?);
    let shares = |patches: &[Patch]| patches.iter().map(|patch| patch.area() / patches[0].area()).collect::<Vec<_>>();
    for (name, patches) in [("leapfrog: area kept", &kept), ("Runge-Kutta: area shrinks", &shrunk)] {
        phase = phase.line(name, &patches[1].x, &patches[1].v);
        phase = patches[2..].iter().fold(phase, |phase, patch| phase.line("", &patch.x, &patch.v).same_colour());
        areas = areas.line(name, &times, &shares(patches));
    }
    evidence.at_most(
        "leapfrog: largest change of area",
        largest(map(&shares(&kept), |share| (share - 1.0).abs())),
        1e-10,
    );
    let predicted = runge_kutta_loss(STAGES * STEP, 4.0 * INTERVAL);
    evidence.near("runge-kutta: last area, against its damping", shares(&shrunk)[4], predicted, 0.01);
    let phase = phase.guide("the start", &kept[0].x, &kept[0].v).x_range(-2.1, 2.1).y_range(-1.45, 1.45);
    evidence.plots = vec![phase, areas];
    Ok(())
}

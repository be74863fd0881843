//! The primal-dual interior-point method (Mehrotra, 1992): Newton steps in the geometry of Burg's entropy, −Σ log.
//!
//! Each side's crossing is split as r = excess − room. The central path has room·(y − low) = excess·(high − y) = μ.

use super::{Poll, Programme, Side, Status, Step, System};
use crate::Halt;
use crate::vector::{add_scaled, all_finite, dot};

const MOST_ITERATIONS: usize = 120;
/// The path ends at this duality gap, relative to the terms of the objective, and this share of the first residuals.
const GAP: f64 = 1e-10;
const RESIDUAL: f64 = 1e-11;
/// A path that is cut short by rounding is still of use from here.
const USABLE: f64 = 1e-5;
/// The share of the way to the boundary that a step may go.
const BOUNDARY: f64 = 0.995;
/// The iterates are jammed against the boundary after this many steps in a row that are this short.
const JAMMED: (usize, f64) = (5, 0.02);
/// The second start is at least this many times higher on the path than the first.
const GENEROUS: f64 = 1e4;
const SHORT: f64 = 0.1;
const SOLVE_ACCURACY: f64 = 1e-8;

/// The variables of one side, or their changes.
#[derive(Clone, Copy, Default)]
struct Pairs {
    room: f64,
    above_low: f64,
    /// 0 and ∞ for a side that cannot be crossed.
    excess: f64,
    below_high: f64,
}

impl Pairs {
    fn is_elastic(&self) -> bool {
        self.below_high < f64::INFINITY
    }

    fn products(&self) -> [f64; 2] {
        [self.room * self.above_low, if self.is_elastic() { self.excess * self.below_high } else { 0.0 }]
    }

    /// The change of the crossing for a unit change of y.
    fn softness(&self) -> f64 {
        self.room / self.above_low + self.excess / self.below_high
    }

    fn moved(&self, t: f64, change: &Self) -> Self {
        Self {
            room: self.room + t * change.room,
            above_low: self.above_low + t * change.above_low,
            excess: self.excess + t * change.excess,
            below_high: self.below_high + t * change.below_high,
        }
    }

    /// The reciprocal of the longest step that keeps all four positive.
    fn crowding(&self, change: &Self) -> f64 {
        let plain = (-change.room / self.room).max(-change.above_low / self.above_low);
        plain.max(-change.excess / self.excess).max(-change.below_high / self.below_high)
    }
}

struct Path<'a> {
    programme: &'a Programme<'a>,
    d: Vec<f64>,
    y: Vec<f64>,
    pairs: Vec<Pairs>,
}

/// What is the same for the predictor and the corrector.
struct Linearisation {
    activities: Vec<f64>,
    slope: Vec<f64>,
    stiffness: Vec<f64>,
}

enum End {
    Reached,
    Jammed,
    NotConvex,
}

/// A minimiser to about ten digits, or `None` if H is not convex enough. `guess` only sets the scale of the start.
pub fn solve(
    programme: &Programme,
    system: &mut System,
    guess: Option<&Step>,
    poll: &mut Poll,
) -> Result<Option<Step>, Halt> {
    let compliances = system.compliances();
    let modest = energy(programme, &compliances, guess);
    // If a side must be crossed, its multiplier ends at the top of its range, and the path must begin as high.
    let crossed = |side: &Side| if side.high.is_finite() { side.high * side.gap.abs() } else { 0.0 };
    let generous = programme.sides.iter().map(crossed).fold(GENEROUS * modest, f64::max);
    for mu in [modest, generous] {
        let mut path = Path::start(programme, &compliances, mu);
        match path.follow(system, mu == generous, poll)? {
            End::Reached => return Ok(Some(path.into_step(&compliances))),
            End::Jammed => {}
            End::NotConvex => break,
        }
    }
    Ok(None)
}

/// The largest work that the gradient or any one side seems to do.
fn energy(programme: &Programme, compliances: &[f64], guess: Option<&Step>) -> f64 {
    let moved = guess.map(|guess| programme.activities(&guess.d));
    let of_side = |side: &Side| {
        let distance = (-side.sign * side.gap).max(if side.is_equation() { side.gap.abs() } else { 0.0 });
        let distance = moved.as_ref().map_or(distance, |moved| distance.max(side.crossing(moved)));
        if compliances[side.subject] > 0.0 { distance * distance / compliances[side.subject] } else { 0.0 }
    };
    let mut of_gradient: Vec<f64> =
        programme.grad.iter().zip(compliances).map(|(g, compliance)| g * g * compliance).collect();
    programme.fixed.iter().for_each(|&j| of_gradient[j] = 0.0);
    of_gradient
        .into_iter()
        .chain(programme.sides.iter().map(of_side))
        .fold(programme.negligible.max(f64::MIN_POSITIVE.sqrt()), f64::max)
}

impl<'a> Path<'a> {
    fn start(programme: &'a Programme<'a>, compliances: &[f64], mu: f64) -> Self {
        let centred = |side: &Side| {
            let room = (side.sign * side.gap).max((mu * compliances[side.subject]).sqrt());
            let y = if side.is_equation() { 0.0 } else { (mu / room).min(0.5 * side.high) };
            let (above_low, below_high) = (y - side.low, side.high - y);
            (y, Pairs { room: mu / above_low, above_low, excess: mu / below_high, below_high })
        };
        let (y, pairs) = programme.sides.iter().map(centred).unzip();
        Self { programme, d: vec![0.0; programme.grad.len()], y, pairs }
    }

    fn follow(&mut self, system: &mut System, is_last: bool, poll: &mut Poll) -> Result<End, Halt> {
        let count = self.pairs.iter().map(|pairs| 1.0 + f64::from(pairs.is_elastic())).sum::<f64>();
        let (mut residual, mut short_steps, mut is_usable) = (1.0, 0, false);
        for _ in 0..MOST_ITERATIONS {
            poll()?;
            let (gap, size) = (self.pairs.iter().flat_map(Pairs::products).sum::<f64>(), self.size());
            if gap <= GAP * size + self.programme.negligible && residual <= RESIDUAL {
                return Ok(End::Reached);
            }
            is_usable = gap <= USABLE * size + self.programme.negligible && residual <= USABLE * USABLE.sqrt();
            let at = self.linearise();
            if !system.factor(&at.stiffness) {
                return Ok(if is_usable { End::Reached } else { End::NotConvex });
            }
            let (_, predictor) = self.direction(system, &at, |_| [0.0; 2]);
            let t = self.longest_step(&predictor).min(1.0);
            let predicted = self.pairs.iter().zip(&predictor).flat_map(|(pairs, by)| pairs.moved(t, by).products());
            let mu = (predicted.sum::<f64>() / gap).clamp(0.0, 1.0).powi(3) * gap / count;
            // After a short predictor its second-order term is no guide.
            let trust = if t < SHORT { t } else { 1.0 };
            let (step, changes) =
                self.direction(system, &at, |s| predictor[s].products().map(|term| mu - trust * term));
            let t = (BOUNDARY * self.longest_step(&changes)).min(1.0);
            short_steps = if t < JAMMED.1 { short_steps + 1 } else { 0 };
            if !(all_finite(&step) && t > 0.0) || (short_steps >= JAMMED.0 && (is_usable || !is_last)) {
                break;
            }
            add_scaled(&mut self.d, t, &step);
            for ((pairs, y), change) in self.pairs.iter_mut().zip(&mut self.y).zip(&changes) {
                (*pairs, *y) = (pairs.moved(t, change), *y + t * change.above_low);
            }
            residual *= 1.0 - t;
        }
        Ok(if is_usable { End::Reached } else { End::Jammed })
    }

    /// The size of the terms of the objective.
    fn size(&self) -> f64 {
        let work = self.programme.sides.iter().zip(&self.y).map(|(side, y)| (y * side.gap).abs()).sum::<f64>();
        dot(self.programme.grad, &self.d).abs() + work
    }

    fn linearise(&self) -> Linearisation {
        let mut stiffness = self.programme.bare_stiffness();
        for (side, pairs) in self.programme.sides.iter().zip(&self.pairs) {
            stiffness[side.subject] += pairs.softness().recip();
        }
        Linearisation {
            activities: self.programme.activities(&self.d),
            slope: self.programme.slope(&self.d, &self.y),
            stiffness,
        }
    }

    /// Newton's step towards the point at which the products of side s are `target(s)`.
    fn direction(
        &self,
        system: &mut System,
        at: &Linearisation,
        target: impl Fn(usize) -> [f64; 2],
    ) -> (Vec<f64>, Vec<Pairs>) {
        let (n, sides) = (self.d.len(), self.programme.sides);
        // With its subject at rest, a side's multiplier would change by its push.
        let push_of = |(s, (side, pairs)): (usize, (&Side, &Pairs))| {
            let [low, high] = target(s);
            (side.crossing(&at.activities) + low / pairs.above_low - high / pairs.below_high) / pairs.softness()
        };
        let pushes: Vec<f64> = sides.iter().zip(&self.pairs).enumerate().map(push_of).collect();
        let mut b = super::net_multipliers(sides, &pushes, at.stiffness.len());
        add_scaled(&mut b[..n], 1.0, &at.slope);
        b[n..].iter_mut().zip(&at.stiffness[n..]).for_each(|(b, stiffness)| *b /= stiffness);
        b.iter_mut().for_each(|b| *b = -*b);
        let (mut solution, _) = system.solve(&b, SOLVE_ACCURACY);
        let moves = self.programme.activities(&solution[..n]);
        let mut dy = pushes;
        for ((dy, side), pairs) in dy.iter_mut().zip(sides).zip(&self.pairs) {
            *dy += side.sign * moves[side.subject] / pairs.softness();
        }
        // That quotient is inaccurate for a stiff row, so the sides share the difference from its own unknown.
        let net = super::net_multipliers(sides, &dy, moves.len());
        let change_of = |(s, (side, pairs)): (usize, (&Side, &Pairs))| {
            let (i, [low, high]) = (side.subject, target(s));
            let share = if i < n { 0.0 } else { pairs.softness().recip() / at.stiffness[i] };
            let dy = (dy[s] - side.sign * share * net[i]) + side.sign * share * solution[i];
            let room = (low - pairs.room * dy) / pairs.above_low - pairs.room;
            let excess = (high + pairs.excess * dy) / pairs.below_high - pairs.excess;
            Pairs { room, above_low: dy, excess, below_high: -dy }
        };
        let changes = sides.iter().zip(&self.pairs).enumerate().map(change_of).collect();
        solution.truncate(n);
        (solution, changes)
    }

    fn longest_step(&self, changes: &[Pairs]) -> f64 {
        self.pairs.iter().zip(changes).map(|(pairs, change)| pairs.crowding(change)).fold(0.0, f64::max).recip()
    }

    /// A side is held if the barrier has made it stiffer than H.
    fn into_step(self, compliances: &[f64]) -> Step {
        let status_of = |(side, pairs): (&Side, &Pairs)| {
            if pairs.softness() < compliances[side.subject] {
                Status::Held
            } else if pairs.room / pairs.above_low > pairs.excess / pairs.below_high {
                Status::Low
            } else {
                Status::High
            }
        };
        let status = self.programme.sides.iter().zip(&self.pairs).map(status_of).collect();
        Step { d: self.d, y: self.y, status }
    }
}

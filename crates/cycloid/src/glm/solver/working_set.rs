//! For a sparse answer among many columns: each pass over the data picks the columns that matter, and the problem
//! is then solved on those alone.

use super::restricted::Restricted;
use super::{Progress, composite, give_up, local, simplify};
use crate::glm::{Penalty, Profile, Regulariser};
use crate::{Halt, Iterate, Method, Outlook, Problem};

/// The set may always hold this many columns, and otherwise twice those in use.
const LEAST_ROOM: usize = 100;
/// A column is a candidate once its slope has reached this share of l1.
pub(super) const NEAR: f64 = 0.9;
/// The share of the worst violation that is left when the set is incomplete, and when it seems complete.
const ROUGH: f64 = 0.1;
const FINE: f64 = 1e-3;

pub(super) struct WorkingSet;

pub(super) struct State {
    restricted: Restricted,
    chosen: Vec<usize>,
    /// (priority, column) of those that might enter.
    candidates: Vec<(f64, usize)>,
    progress: Progress,
}

impl State {
    /// Chooses the columns. Returns the worst violations among those in use and among the others.
    fn choose(&mut self, profile: &Profile, penalty: &Regulariser, now: &Iterate) -> (f64, f64) {
        self.chosen.clear();
        self.candidates.clear();
        let (mut inside, mut outside) = (0.0_f64, 0.0_f64);
        for j in (0..profile.columns).filter(|&j| profile.spread[j] > 0.0 || now.x[j] != 0.0) {
            let (term, mut is_used, mut worst) = (penalty.term(j), false, f64::NEG_INFINITY);
            for k in 0..profile.outputs {
                let (at, intercept) = (k * profile.columns + j, now.grad.get(profile.coefficients() + k));
                let slope = now.grad[at] - profile.centre[j] * intercept.unwrap_or(&0.0);
                is_used |= now.x[at] != 0.0;
                worst = worst.max(term.violation(now.x[at], slope));
            }
            if is_used {
                self.chosen.push(j);
                inside = inside.max(worst);
            } else if worst > (NEAR - 1.0) * term.l1 {
                self.candidates.push((worst / profile.spread[j].sqrt(), j));
                outside = outside.max(worst);
            }
        }
        let room = self.chosen.len().max(LEAST_ROOM);
        if self.candidates.len() > room {
            self.candidates.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
            self.candidates.truncate(room);
        }
        self.chosen.extend(self.candidates.iter().map(|candidate| candidate.1));
        self.chosen.sort_unstable();
        (inside, outside)
    }
}

/// The violation at which the duality gap should be within `accuracy`.
fn sufficient(Penalty { l1, l2 }: Penalty, accuracy: f64, excess: f64, columns: usize) -> f64 {
    f64::max(0.2 * accuracy * l1 / excess, (0.5 * accuracy * l2 / columns as f64).sqrt())
}

impl Method for WorkingSet {
    type State = State;

    fn name(&self) -> String {
        "auto".into()
    }

    fn start(&self, problem: &mut Problem, now: &mut Iterate) -> Result<State, Halt> {
        simplify(problem, now)?;
        now.outlook =
            if composite(problem).penalty().has_unpenalised() { Outlook::Unfinished } else { Outlook::Expects(0.0) };
        let restricted = Restricted::new(composite(problem));
        Ok(State { restricted, chosen: Vec::new(), candidates: Vec::new(), progress: Progress::NONE })
    }

    fn step(&self, problem: &mut Problem, state: &mut State, now: &mut Iterate) -> Result<(), Halt> {
        let (profile, penalty, before) =
            (composite(problem).profile().clone(), composite(problem).penalty().clone(), now.fun);
        let (inside, outside) = state.choose(&profile, &penalty, now);
        let worst = inside.max(outside);
        if state.progress.has_ceased(now.fun, worst) {
            return give_up(problem, now);
        }
        let enough =
            sufficient(penalty.least(), problem.accuracy, now.fun - profile.summary.saturated, state.chosen.len());
        let goal = f64::max(ROUGH * outside, FINE * inside).max(enough.min(ROUGH * worst));
        state.restricted.load(local(problem).0, &state.chosen, &now.x);
        state.restricted.solve(problem, goal)?;
        state.restricted.store(&mut now.x);
        now.differentiate(problem)?;
        // Under a penalty the bound is cheap beside a step, and so is always worth taking.
        now.outlook = Outlook::Expects(if penalty.has_unpenalised() { (before - now.fun).abs() } else { 0.0 });
        Ok(())
    }

    fn describe(&self, _: &State) -> Option<String> {
        Some("auto: proximal Newton steps on a working set of columns".into())
    }
}

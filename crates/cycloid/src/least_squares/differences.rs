//! Jacobians from residuals alone, by differences that stay within the bounds.
//!
//! A column takes one call, with the step √ε·|x|, while the change that it causes is far above rounding and far below
//! the residuals. Otherwise its step is fitted: slopes taken on either side of x disagree by noise/h + curvature·h,
//! and a search finds the h at which they disagree least. So the step follows the function, not the variable's units.

use super::{Jacobian, Pattern, Point, Residuals, Source};
use crate::error::require;
use crate::numeric::stencil::Stencil;
use crate::numeric::step_search::{Limits, StepSearch, USELESS};
use crate::vector::norm;
use crate::{Domain, Halt};

/// √ε, the best relative step and the least error of a one-sided difference.
const USUAL: f64 = 1.490_116_119_384_765_6e-8;
/// A relative error at which a column is left alone.
const GOOD: f64 = 1e-6;
/// A step that changes the residuals by more than this share may be too wide.
const LARGE_CHANGE: f64 = 1e-5;
/// The factor by which a search changes the step.
const STRIDE: f64 = 30.0;
const MOST_ATTEMPTS: usize = 24;
/// How much further a refit looks for a step that has any effect.
const FARTHEST: f64 = 1e20;

#[derive(Default)]
pub(super) struct Differences {
    pub pattern: Pattern,
    pub domain: Domain,
    pub is_central: bool,
    /// Empty unless the user set them.
    pub given_steps: Vec<f64>,
    /// The length of the noise in the residuals, once a refit has measured it.
    pub noise: f64,
    columns: Vec<Column>,
    groups: Vec<Vec<usize>>,
    /// The value of f at the last refit of all steps, and whether one is asked for.
    refitted_at: Option<f64>,
    must_refit: bool,
    /// The largest |xⱼ|·‖Jⱼ‖: the size of the terms whose rounding the residuals carry.
    terms: f64,
    scratch: Scratch,
}

#[derive(Clone, Copy, Default)]
struct Column {
    /// The one-sided step, and its relative error.
    step: f64,
    error: f64,
    /// The column's length.
    length: f64,
    /// The change that the step caused when it was fitted, if it was.
    fitted_change: Option<f64>,
}

#[derive(Default)]
struct Scratch {
    point: Vec<f64>,
    near: Vec<f64>,
    far: Vec<f64>,
    column: Vec<f64>,
}

/// A variable's moves to the points of a difference. Each is exact in floating point.
#[derive(Clone, Copy)]
struct Move {
    variable: usize,
    stencil: Stencil,
}

/// What one Jacobian is made from, and its entries column after column.
struct Work<'a, 'r> {
    source: &'a mut Source<dyn Residuals + 'r>,
    at: &'a Point,
    entries: &'a mut [f64],
    precision: &'a mut [f64],
}

impl Differences {
    pub fn is_rough(&self) -> bool {
        !self.columns.is_empty() && !self.is_central
    }

    /// Whether all steps will be fitted anew: once, and again after f has halved.
    pub fn ask_for_refit(&mut self, value: f64) -> bool {
        self.must_refit = !self.columns.is_empty() && self.refitted_at.is_none_or(|earlier| value < 0.5 * earlier);
        if self.must_refit {
            self.refitted_at = Some(value);
            self.given_steps.clear();
        }
        self.must_refit
    }

    /// Writes the Jacobian at a point, and the relative error of each column.
    pub fn jacobian(
        &mut self,
        source: &mut Source<dyn Residuals + '_>,
        at: &Point,
        jacobian: &mut Jacobian,
        precision: &mut [f64],
    ) -> Result<(), Halt> {
        let needed = (at.residuals.len(), at.x.len());
        let Pattern::Sparse { columns, .. } = &self.pattern else {
            return self.fill(&mut Work { source, at, entries: jacobian.dense(needed.0, needed.1), precision });
        };
        let shape = (columns.columns(), columns.rows());
        require!(shape == needed, "the sparsity pattern has the shape {shape:?}, but {needed:?} is needed");
        let mut columns = columns.clone();
        self.fill(&mut Work { source, at, entries: columns.values_mut(), precision })?;
        *jacobian = Jacobian::Sparse(columns.transposed());
        Ok(())
    }

    fn fill(&mut self, work: &mut Work) -> Result<(), Halt> {
        let n = work.at.x.len();
        let kept = std::mem::take(&mut self.groups);
        let groups = if kept.is_empty() { self.pattern.groups(n) } else { kept };
        if !self.fill_exactly(work, &groups)? {
            self.columns.resize(n, Column::default());
            self.fill_by_differences(work, &groups)?;
        }
        self.groups = groups;
        Ok(())
    }

    /// From derivatives along the groups, if the function offers them.
    fn fill_exactly(&mut self, work: &mut Work, groups: &[Vec<usize>]) -> Result<bool, Halt> {
        let Scratch { point: direction, near: derivative, .. } = &mut self.scratch;
        for group in groups {
            direction.clear();
            direction.resize(work.at.x.len(), 0.0);
            group.iter().for_each(|&j| direction[j] = 1.0);
            derivative.clear();
            if !work.source.function.derivative(&work.at.x, direction, derivative)? {
                return Ok(false);
            }
            work.source.calls += 1;
            work.source.check_length(derivative)?;
            for &j in group {
                self.pattern.fill(j, &mut work.entries[self.pattern.span(j, derivative.len())], |i| derivative[i]);
            }
        }
        Ok(true)
    }

    fn fill_by_differences(&mut self, work: &mut Work, groups: &[Vec<usize>]) -> Result<(), Halt> {
        let (x, length) = (&work.at.x, norm(&work.at.residuals));
        (0..x.len()).for_each(|j| self.columns[j].step = self.planned_step(j, x[j], length));
        let is_central = self.is_central;
        let plan = |this: &Self, j: usize| match is_central {
            true => this.two_moves(j, x[j], this.central_step(j)),
            false => this.one_move(j, x[j], this.columns[j].step),
        };
        let sides = if is_central { &[false, true][..] } else { &[false] };
        work.source.function.expect(
            &mut groups.iter().flat_map(|group| sides.iter().map(move |&far| (group, far))).map(|(group, is_far)| {
                let mut point = x.clone();
                group.iter().for_each(|&j| point[j] += plan(self, j).offset(is_far));
                point
            }),
        )?;
        let mut moves = Vec::new();
        for group in groups {
            moves.clear();
            moves.extend(group.iter().map(|&j| plan(self, j)));
            self.take(work, &moves)?;
            // The function may be undefined on one side, though no bound says so.
            for sign in [-1.0, 1.0] {
                moves.retain(|done| !self.columns[done.variable].length.is_finite());
                for done in &mut moves {
                    *done = self.one_move(done.variable, x[done.variable], sign * self.columns[done.variable].step);
                }
                self.take(work, &moves)?;
            }
        }
        let term = |(column, x): (&Column, &f64)| column.length * x.abs();
        self.terms = self.columns.iter().zip(x).map(term).filter(|term| term.is_finite()).fold(0.0, f64::max);
        let mut noise = f64::INFINITY;
        for group in groups {
            let searches: Vec<Search> = group.iter().filter_map(|&j| self.review(work, j)).collect();
            noise = noise.min(self.fit(work, searches)?);
        }
        if std::mem::take(&mut self.must_refit) && noise.is_finite() {
            self.noise = noise;
        }
        Ok(())
    }

    /// A variable that passes near zero keeps a step whose effect can be seen.
    fn planned_step(&self, j: usize, x: f64, length: f64) -> f64 {
        let (column, size) = (self.columns[j], if x == 0.0 { 1.0 } else { x.abs() });
        let step = match (self.given_steps.get(j), column.fitted_change) {
            (Some(given), _) if *given != 0.0 => given.abs() * size,
            (_, Some(change)) if change > 0.0 => column.step,
            _ if column.length > 0.0 => {
                (USUAL * x.abs()).max(column.step.min(USUAL * (self.terms + length) / column.length))
            }
            _ => USUAL * size,
        };
        step.max(narrowest(x))
    }

    /// Wider than the one-sided step, since its error from curvature is of second order.
    fn central_step(&self, j: usize) -> f64 {
        let Column { step, error, length, fitted_change } = self.columns[j];
        let error = error.clamp(USUAL, 1.0);
        let is_rounding = error <= GOOD && error * step * length <= 4.0 * f64::EPSILON * self.terms;
        match fitted_change {
            _ if !self.given_steps.is_empty() => step,
            Some(_) if !is_rounding => step / error.cbrt(),
            // No curvature was seen, so the variable's value stands for the length on which r bends.
            _ => step * (3.0 * error.min(GOOD) / USUAL / USUAL).cbrt(),
        }
    }

    fn one_move(&self, variable: usize, x: f64, h: f64) -> Move {
        Move { variable, stencil: Stencil::first_order(x, h, self.domain.bounds(variable)) }
    }

    fn two_moves(&self, variable: usize, x: f64, h: f64) -> Move {
        Move { variable, stencil: Stencil::second_order(x, h, self.domain.bounds(variable)) }
    }

    /// The residuals at the points of these moves, into the scratch.
    fn visit(&mut self, work: &mut Work, moves: &[Move]) -> Result<(), Halt> {
        let Scratch { point, near, far, .. } = &mut self.scratch;
        for (is_far, residuals) in [(false, near), (true, far)] {
            if moves.iter().any(|planned| planned.offset(is_far) != 0.0) {
                point.clone_from(&work.at.x);
                moves.iter().for_each(|planned| point[planned.variable] += planned.offset(is_far));
                work.source.eval(point, residuals)?;
            }
        }
        Ok(())
    }

    /// Writes the columns of these moves.
    fn take(&mut self, work: &mut Work, moves: &[Move]) -> Result<(), Halt> {
        self.visit(work, moves)?;
        for planned in moves {
            let j = planned.variable;
            let column = &mut work.entries[self.pattern.span(j, work.at.residuals.len())];
            let disagreement = self.scratch.slopes(&self.pattern, planned, &work.at.residuals, column);
            self.columns[j].length = norm(column);
            work.precision[j] = (disagreement / self.columns[j].length).powi(2);
        }
        Ok(())
    }

    /// The length of the residuals that variable j acts on.
    fn local_length(&mut self, j: usize, residuals: &[f64]) -> f64 {
        if matches!(self.pattern, Pattern::Dense) {
            return norm(residuals);
        }
        self.scratch.column.resize(self.pattern.span(j, residuals.len()).len(), 0.0);
        self.pattern.fill(j, &mut self.scratch.column, |i| residuals[i]);
        norm(&self.scratch.column)
    }

    /// Sets the error of a column that was just taken. Returns the search for a better step, if one is needed.
    fn review(&mut self, work: &mut Work, j: usize) -> Option<Search> {
        let (length, (lower, upper)) = (self.local_length(j, &work.at.residuals), self.domain.bounds(j));
        let (column, rounding) = (&mut self.columns[j], f64::EPSILON * (length + self.terms));
        let change = column.step * column.length;
        let (is_small, is_large) = (change <= rounding / GOOD, change > LARGE_CHANGE * length);
        let is_doubtful = match column.fitted_change {
            Some(0.0) => change > 0.0,
            Some(fitted) => (is_small && change < fitted / STRIDE) || (is_large && change > fitted * STRIDE),
            None => {
                column.error = (USUAL + rounding / change).min(1.0);
                is_small || is_large
            }
        };
        let of_curvature = work.precision[j];
        work.precision[j] = column.error.powf(if self.is_central { 4.0 / 3.0 } else { 1.0 }).max(of_curvature).min(1.0);
        let is_due = is_doubtful || self.must_refit || !column.length.is_finite();
        let x = work.at.x[j];
        // With no sign of an effect, the function is called far from where the user put it only as a last resort.
        let nearby = if x == 0.0 { 10.0 } else { (0.1 * x.abs()).max(1e-3) };
        let (good, widest_blind) = if self.must_refit { (2.0 * USUAL, FARTHEST * nearby) } else { (GOOD, nearby) };
        let limits = Limits { stride: STRIDE, patience: 0, good, narrowest: narrowest(x), widest_blind };
        (is_due && lower < upper && self.given_steps.is_empty()).then(|| Search {
            variable: j,
            x,
            length,
            steps: StepSearch::new(column.step, !is_large && column.length.is_finite(), limits),
            best: Column { error: f64::INFINITY, ..*column },
            noise: f64::INFINITY,
        })
    }

    /// Runs the searches of one group side by side. Returns the least noise that they saw.
    fn fit(&mut self, work: &mut Work, mut searches: Vec<Search>) -> Result<f64, Halt> {
        let (mut noise, mut slopes) = (f64::INFINITY, Vec::new());
        let mut fitted = Vec::new();
        for attempt in 1..=MOST_ATTEMPTS {
            let plan = |search: &Search| self.two_moves(search.variable, search.x, search.steps.step);
            let moves: Vec<Move> = searches.iter().map(plan).collect();
            self.visit(work, &moves)?;
            let mut moves = moves.iter();
            searches.retain_mut(|search| {
                let (planned, j) = (moves.next().expect("a move for each search"), search.variable);
                let span = self.pattern.span(j, work.at.residuals.len());
                slopes.resize(span.len(), 0.0);
                let disagreement = self.scratch.slopes(&self.pattern, planned, &work.at.residuals, &mut slopes);
                // Few rounded values can agree by chance.
                let size = search.length + if disagreement == 0.0 { self.terms } else { 0.0 };
                let (length, rounding) = (norm(&slopes), f64::EPSILON * size / search.steps.step);
                let error = (disagreement + rounding) / length;
                if search.steps.improves(error) && (error < USELESS || attempt == 1) {
                    search.best = Column { step: search.steps.step, error, length, fitted_change: None };
                    work.entries[span].copy_from_slice(&slopes);
                }
                if error < USELESS {
                    search.noise = search.noise.min(0.5 * disagreement * search.steps.step);
                }
                let goes_on = search.steps.advance(error, length) && attempt < MOST_ATTEMPTS;
                if !goes_on {
                    let Column { step, error, length, .. } = search.best;
                    let error = error.clamp(USUAL, 1.0);
                    self.columns[j] = Column { step, error, length, fitted_change: Some(step * length) };
                    (work.precision[j], noise) = (error, noise.min(search.noise));
                    fitted.extend((self.is_central && error < USELESS).then_some(j));
                }
                goes_on
            });
            if searches.is_empty() {
                break;
            }
        }
        self.widen(work, &fitted)?;
        Ok(noise)
    }

    /// Takes fitted columns again with their central steps, where the function is defined that far.
    fn widen(&mut self, work: &mut Work, fitted: &[usize]) -> Result<(), Halt> {
        let moves: Vec<Move> = fitted.iter().map(|&j| self.two_moves(j, work.at.x[j], self.central_step(j))).collect();
        self.visit(work, &moves)?;
        let mut slopes = Vec::new();
        for planned in &moves {
            let (j, span) = (planned.variable, self.pattern.span(planned.variable, work.at.residuals.len()));
            slopes.resize(span.len(), 0.0);
            if self.scratch.slopes(&self.pattern, planned, &work.at.residuals, &mut slopes).is_finite() {
                work.entries[span].copy_from_slice(&slopes);
                work.precision[j] = self.columns[j].error.powf(4.0 / 3.0);
            }
        }
        Ok(())
    }
}

impl Move {
    fn offset(&self, is_far: bool) -> f64 {
        if is_far { self.stencil.far } else { self.stencil.near }
    }
}

impl Scratch {
    /// Writes a column, of second order if there are two moves. Returns the distance between their two slopes.
    fn slopes(&mut self, pattern: &Pattern, planned: &Move, base: &[f64], column: &mut [f64]) -> f64 {
        let Move { variable: j, stencil } = *planned;
        let (near, far) = (|i: usize| self.near[i] - base[i], |i: usize| self.far[i] - base[i]);
        if stencil.near == 0.0 {
            column.fill(0.0);
        } else if stencil.far == 0.0 {
            pattern.fill(j, column, |i| near(i) / stencil.near);
        } else {
            pattern.fill(j, column, |i| near(i) / stencil.near - far(i) / stencil.far);
            let disagreement = norm(column);
            pattern.fill(j, column, |i| stencil.slope(near(i), far(i)));
            return disagreement;
        }
        0.0
    }
}

/// A few units in the last place of x.
fn narrowest(x: f64) -> f64 {
    (4.0 * f64::EPSILON * x.abs()).max(f64::MIN_POSITIVE)
}

/// The fitting of one variable's step.
struct Search {
    variable: usize,
    x: f64,
    /// Of the residuals that it acts on.
    length: f64,
    steps: StepSearch,
    best: Column,
    noise: f64,
}

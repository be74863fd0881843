//! Conjugate gradients on the face of a Newton model: its coefficients that are in no corner of their penalty.
//!
//! They take √κ passes over the columns where coordinate descent takes κ. A coefficient may pass a corner on the way,
//! and is then put back on it, if the model still falls.

use super::coordinates::{Class, Coordinate, Model, reset};
use crate::operator::Columns;
use crate::vector::{add_scaled, dot, sum, sum_pairs};

const MOST_ITERATIONS: usize = 100;
/// The iterations go on to this share of the goal, so that the next sweep finds it met.
const SAFETY: f64 = 0.5;
/// Once the residual has fallen to this share, a coefficient beyond its corner shows that the face is wrong.
const SETTLING: f64 = 0.1;
/// The face is checked by a sweep whenever the residual has fallen to this share.
const DEEPEST: f64 = 1e-6;
const MOST_HALVINGS: i32 = 4;

/// A coefficient of the face, with how far it may move.
struct Free {
    coordinate: Coordinate,
    least: f64,
    most: f64,
}

#[derive(Default)]
pub(super) struct Face {
    free: Vec<Free>,
    /// A copy of their columns, if those are sparse.
    columns: Columns,
    /// For each free coefficient: 1 over its curvature and over its tolerance, the model's slope at the start, and the
    /// vectors of conjugate gradients.
    preconditioner: Vec<f64>,
    strictness: Vec<f64>,
    slopes: Vec<f64>,
    moves: Vec<f64>,
    residual: Vec<f64>,
    direction: Vec<f64>,
    product: Vec<f64>,
    /// The move of the margins along `direction`, and then that of their slopes.
    line: Vec<f64>,
}

impl Face {
    /// Improves the coefficients in `step` and their `response`, and returns the passes that it took.
    pub fn minimise(
        &mut self,
        model: &Model,
        class: &Class,
        goal: f64,
        step: &mut [f64],
        response: &mut [f64],
    ) -> usize {
        self.gather(model, class, step, response);
        let iterations = self.iterate(model, class, goal);
        for halvings in 0..MOST_HALVINGS {
            let t = 0.5_f64.powi(halvings);
            let moves = self.free.iter().zip(&self.moves).map(|(free, d)| (t * d).clamp(free.least, free.most));
            reset(&mut self.direction, moves);
            let curvature = self.respond(model, class);
            if dot(&self.slopes, &self.direction) + 0.5 * curvature < 0.0 {
                self.take(model, step, response, &class.weights);
                break;
            }
        }
        iterations + 1
    }

    fn gather(&mut self, model: &Model, class: &Class, step: &[f64], response: &[f64]) {
        let (x, grad) = (model.at.x, model.at.grad);
        let intercept = grad.get(model.columns.count()).map_or(0.0, |g| -(g + sum(response)) / class.total);
        self.free.clear();
        for &coordinate in &class.coordinates {
            let (term, w) = (coordinate.term, x[coordinate.column] + step[coordinate.column]);
            let lower = if w > 0.0 && term.l1 > 0.0 { term.lower.max(0.0) } else { term.lower };
            let upper = if w <= 0.0 && term.l1 > 0.0 { term.upper.min(0.0) } else { term.upper };
            if lower < w && w < upper {
                self.free.push(Free { coordinate, least: lower - w, most: upper - w });
            }
        }
        // In the order of their lengths, the processor foresees where short columns end.
        self.free.sort_by_cached_key(|free| (model.columns.len_of(free.coordinate.column), free.coordinate.column));
        if model.columns.is_sparse() {
            self.columns.copy_from(model.columns, self.free.iter().map(|free| free.coordinate.column));
        }
        let slope = |&Free { coordinate: Coordinate { column, term, overlap, .. }, .. }: &Free| {
            let of_loss = grad[column] + model.columns.dot(column, response) + overlap * intercept;
            of_loss + term.l2 * step[column] + term.l1.copysign(x[column] + step[column])
        };
        reset(&mut self.slopes, self.free.iter().map(slope));
        self.line.resize(response.len(), 0.0);
    }

    /// Leaves the minimiser, or a point on the way to it, in `moves`.
    fn iterate(&mut self, model: &Model, class: &Class, goal: f64) -> usize {
        reset(&mut self.residual, self.slopes.iter().map(|slope| -slope));
        for vector in [&mut self.moves, &mut self.direction, &mut self.product] {
            reset(vector, self.slopes.iter().map(|_| 0.0));
        }
        reset(&mut self.preconditioner, self.free.iter().map(|free| free.coordinate.curvature.recip()));
        reset(&mut self.strictness, self.free.iter().map(|free| model.tolerances[free.coordinate.column].recip()));
        let (mut first, mut last_square) = (0.0, f64::INFINITY);
        for iteration in 0..MOST_ITERATIONS {
            let square = sum_pairs(&self.residual, &self.preconditioner, |r, m| r * r * m);
            first = if iteration == 0 { square } else { first };
            let is_met =
                self.residual.iter().zip(&self.strictness).all(|(r, strict)| r.abs() * strict <= SAFETY * goal);
            let is_beyond = || self.free.iter().zip(&self.moves).any(|(free, d)| *d < free.least || *d > free.most);
            if is_met || square <= DEEPEST * DEEPEST * first || (square <= SETTLING * SETTLING * first && is_beyond()) {
                return iteration;
            }
            let memory = square / last_square;
            for ((d, r), m) in self.direction.iter_mut().zip(&self.residual).zip(&self.preconditioner) {
                *d = r * m + memory * *d;
            }
            let length = square / self.multiply(model, class);
            if !(length > 0.0 && length.is_finite()) {
                return iteration;
            }
            add_scaled(&mut self.moves, length, &self.direction);
            add_scaled(&mut self.residual, -length, &self.product);
            last_square = square;
        }
        MOST_ITERATIONS
    }

    /// Leaves in `line` the move of the margins along `direction`. Returns the curvature along it.
    fn respond(&mut self, model: &Model, class: &Class) -> f64 {
        let (mean, ridge) = self.move_margins(model, class);
        ridge + sum_pairs(&self.line, &class.weights, |u, h| h * (u - mean) * (u - mean))
    }

    /// Returns the margins' weighted mean move, which the intercept takes back, and the curvature of the l2 term.
    fn move_margins(&mut self, model: &Model, class: &Class) -> (f64, f64) {
        self.line.fill(0.0);
        let moves = self.free.iter().map(|free| &free.coordinate).zip(&self.direction);
        if model.columns.is_sparse() {
            self.columns.add_combination(&self.direction, &mut self.line);
        } else {
            moves.clone().for_each(|(coordinate, &d)| model.columns.add_to(coordinate.column, d, &mut self.line));
        }
        let (overlap, ridge) = moves.fold((0.0, 0.0), |(overlap, ridge), (coordinate, d)| {
            (overlap + coordinate.overlap * d, ridge + coordinate.term.l2 * d * d)
        });
        (overlap / class.total, ridge)
    }

    /// `product` = H·`direction`. Returns the curvature along it.
    fn multiply(&mut self, model: &Model, class: &Class) -> f64 {
        let (mean, _) = self.move_margins(model, class);
        self.line.iter_mut().zip(&class.weights).for_each(|(u, h)| *u = h * (*u - mean));
        if model.columns.is_sparse() {
            self.columns.dots(&self.line, &mut self.product);
        }
        for ((out, Free { coordinate, .. }), d) in self.product.iter_mut().zip(&self.free).zip(&self.direction) {
            let product =
                if model.columns.is_sparse() { *out } else { model.columns.dot(coordinate.column, &self.line) };
            *out = product + coordinate.term.l2 * d;
        }
        dot(&self.direction, &self.product)
    }

    /// Moves by `direction`, whose margins are in `line`.
    fn take(&self, model: &Model, step: &mut [f64], response: &mut [f64], weights: &[f64]) {
        for (Free { coordinate, .. }, d) in self.free.iter().zip(&self.direction) {
            let (x, step) = (model.at.x[coordinate.column], &mut step[coordinate.column]);
            *step = (x + *step + d) - x;
        }
        response.iter_mut().zip(weights).zip(&self.line).for_each(|((response, h), u)| *response += h * u);
    }
}

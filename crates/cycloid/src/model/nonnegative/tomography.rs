//! The maximum-likelihood estimate of a quantum state (Hradil, 1997).

use faer::{Mat, Side, c64};

use super::likelihood::{Likelihoods, LocalRows, Rows, jensen_bound};
use crate::error::require;
use crate::linalg::{Eigen, symmetrise};
use crate::objective::{Bound, Certificate};
use crate::operator::{Matrix, Order};
use crate::vector::{all_finite, max_abs};
use crate::{Domain, Error, Field, Model, Objective, Threads, UserError};

/// How far an effect may be from Hermitian or from positive, relative to its size. Single precision passes.
const SLACK: f64 = 1e-6;

/// The density matrix ρ that minimises −Σ nᵢ log tr(Eᵢρ) / Σ nᵢ, where the outcome with the effect Eᵢ was seen nᵢ
/// times. A matrix is its entries, row after row, and a complex entry is a (re, im) pair.
///
/// ```
/// use cycloid::Field;
/// use cycloid::model::Tomography;
///
/// // |0⟩, |1⟩, |+⟩ and |−⟩.
/// let effects = [[1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0], [0.5; 4], [0.5, -0.5, -0.5, 0.5]];
/// let model = Tomography::new(effects.as_flattened(), Field::Real, &[80.0, 20.0, 70.0, 30.0])?;
/// let state = cycloid::solve(&model).run()?.x;
/// assert!((state[0] - 0.8).abs() < 1e-6 && (state[1] - 0.2).abs() < 1e-6);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct Tomography {
    /// A row for each outcome that was seen: the independent entries of its effect, over its trace.
    table: Likelihoods<'static>,
    field: Field,
    len: usize,
    /// Where each of those entries lies in a matrix, and how often it counts in a trace product.
    packing: Vec<(usize, f64)>,
}

impl Tomography {
    /// From positive semidefinite effects, one after another, and the count of each.
    pub fn new(effects: &[f64], field: Field, counts: &[f64]) -> Result<Self, Error> {
        let len = effects.len().checked_div(counts.len()).unwrap_or(0);
        let (d, width) = (field.order(len), field.width());
        let is_stack = d > 0 && d * d * width * counts.len() == effects.len();
        require!(is_stack, "{} numbers are not a square effect for each of {} counts", effects.len(), counts.len());
        let lower = (0..d)
            .flat_map(|i| (0..i).flat_map(move |j| (0..width).map(move |part| (width * (i * d + j) + part, 2.0))));
        let packing: Vec<_> = field.diagonal(len).map(|at| (at, 1.0)).chain(lower).collect();

        let (mut rows, mut weights, mut logs) =
            (Vec::with_capacity(counts.len() * packing.len()), Vec::new(), Vec::new());
        let mut effect = vec![0.0; len];
        for (k, (given, &count)) in effects.chunks_exact(len).zip(counts).enumerate() {
            require!(count >= 0.0 && count.is_finite(), "count {k} is {count}, but counts must be zero or positive");
            if count > 0.0 {
                let trace = normalise(given, field, &mut effect)
                    .map_err(|fault| Error::Input(format!("effect {k} {fault}")))?;
                rows.extend(packing.iter().map(|&(at, times)| times * effect[at]));
                weights.push(count);
                logs.push(trace.ln());
            }
        }
        require!(crate::vector::sum(&weights).is_normal(), "the counts must have a positive, finite sum");
        let matrix = Matrix::dense(rows, weights.len(), packing.len(), Order::RowMajor)?;
        Ok(Self { table: Likelihoods::of_scaled(matrix, Some(weights), &logs), field, len, packing })
    }

    /// The order of the density matrix.
    pub fn levels(&self) -> usize {
        self.field.order(self.len)
    }
}

/// Writes the effect over its trace and returns the trace, or says what is wrong with it.
fn normalise(given: &[f64], field: Field, effect: &mut [f64]) -> Result<f64, &'static str> {
    let (d, width, size, trace) = (field.order(given.len()), field.width(), max_abs(given), field.trace(given));
    if !all_finite(given) {
        return Err("has an entry that is not finite");
    } else if size == 0.0 {
        return Err(
            "is zero, so no state explains its count; check that the effects and the counts are in the same order",
        );
    }
    effect.copy_from_slice(given);
    symmetrise(effect, d);
    if given.iter().zip(&*effect).any(|(given, effect)| (given - effect).abs() > SLACK * size) {
        return Err("is not Hermitian; for a state vector v, the effect is the outer product of v and its conjugate");
    }
    effect.iter_mut().for_each(|entry| *entry /= trace);
    let shifted = Mat::from_fn(d, d, |i, j| {
        let entry = &effect[width * (i * d + j)..][..width];
        c64::new(entry[0] + if i == j { SLACK } else { 0.0 }, entry.get(1).copied().unwrap_or(0.0))
    });
    if !(trace.is_normal() && trace > 0.0) || shifted.llt(Side::Lower).is_err() {
        return Err(
            "has a negative eigenvalue; an effect belongs to one outcome, so split an observable into its projectors",
        );
    }
    Ok(trace)
}

impl Model for Tomography {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        Box::new(Outcomes {
            model: self,
            rows: LocalRows::new(self.table.view(), threads),
            packed: [(); 2].map(|()| vec![0.0; self.packing.len()]),
            eigen: self.field.eigen(self.len),
            magnitude: 0.0,
        })
    }

    fn start(&self) -> Vec<f64> {
        let (mut mixed, share) = (vec![0.0; self.len], (self.levels() as f64).recip());
        self.field.diagonal(self.len).for_each(|at| mixed[at] = share);
        mixed
    }

    fn domain(&self) -> Domain {
        Domain::Spectraplex(self.field)
    }
}

struct Outcomes<'m> {
    model: &'m Tomography,
    rows: LocalRows<'m>,
    /// The independent entries of the state, and the gradient in them.
    packed: [Vec<f64>; 2],
    eigen: Eigen,
    magnitude: f64,
}

impl Objective for Outcomes<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let (Tomography { packing, field, .. }, [state, slopes]) = (self.model, &mut self.packed);
        state.iter_mut().zip(packing).for_each(|(entry, &(at, _))| *entry = x[at]);
        let fun;
        [fun, self.magnitude] = self.rows.eval(state, grad.is_some().then_some(slopes))?;
        if let Some(grad) = grad {
            grad.fill(0.0);
            packing.iter().zip(&*slopes).for_each(|(&(at, _), slope)| grad[at] = *slope);
            symmetrise(grad, field.order(x.len()));
        }
        Ok(fun)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn certificate(&self) -> Certificate {
        Certificate::Cheap
    }

    fn lower_bound(&mut self, _: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        let magnitude = self.magnitude + self.eigen.values().len() as f64;
        Ok(self.eigen.decompose(grad).then(|| jensen_bound(fun, -self.eigen.values()[0], magnitude)))
    }
}

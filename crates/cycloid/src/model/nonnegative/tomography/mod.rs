//! The maximum-likelihood estimate of a quantum state (Hradil, 1997).

mod total;

use faer::{Mat, MatRef, Side};
use total::{Total, complex_matrix};

use super::likelihood::{Likelihoods, LocalRows, Rows, jensen_bound};
use crate::error::require;
use crate::linalg::{Eigen, symmetrise};
use crate::objective::{Bound, Certificate};
use crate::operator::{Matrix, Order};
use crate::vector::{add_scaled, all_finite, dot, max_abs, sum};
use crate::{Domain, Error, Field, Model, Objective, Threads, UserError};

/// How far an effect may be from Hermitian or from positive, relative to its size. Single precision passes.
const SLACK: f64 = 1e-6;
/// A direction in which the effects have less than this share of their greatest square is not measured.
const UNMEASURED: f64 = 1e-11;
/// Nor is one in which they have less than this share of their mean square, unless the counts are so many that its
/// standard error is below the second number. Two orthogonal states are √2 apart.
const NEARLY_DEPENDENT: f64 = 1e-2;
const VAGUE: f64 = 0.25;
/// A list of outcomes is incomplete if it has no count of 0, and its counts of 1 and 2 call for this many.
const MISSING_ZEROS: f64 = 10.0;
/// Counts refute a model if its deviance is this many standard deviations above its mean.
const REFUTED: f64 = 6.0;
/// Outcomes that were left out for never being seen have at most this much probability together.
const UNSEEN_SHARE: f64 = 0.01;

/// The density matrix ρ that minimises −Σ nᵢ log(tr(Eᵢρ)/tr(Gρ)) / Σ nᵢ, where the outcome with the effect Eᵢ was seen nᵢ
/// times, and G is the sum of the effects, scaled to the trace of the identity. A matrix is its entries, row after row,
/// and a complex entry is a (re, im) pair.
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
    /// `None` if G is the identity.
    total: Option<Total>,
    warnings: Vec<String>,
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
        let (mut effect, mut total, mut unseen) = (vec![0.0; len], vec![0.0; len], Vec::new());
        for (k, (given, &count)) in effects.chunks_exact(len).zip(counts).enumerate() {
            require!(count >= 0.0 && count.is_finite(), "count {k} is {count}, but counts must be zero or positive");
            if count == 0.0 && given.iter().all(|&entry| entry == 0.0) {
                continue;
            }
            let trace =
                normalise(given, field, &mut effect).map_err(|fault| Error::Input(format!("effect {k} {fault}")))?;
            add_scaled(&mut total, trace, &effect);
            if count > 0.0 { &mut rows } else { &mut unseen }
                .extend(packing.iter().map(|&(at, times)| times * effect[at]));
            weights.extend((count > 0.0).then_some(count));
            logs.extend((count > 0.0).then(|| trace.ln()));
        }
        require!(sum(&weights).is_normal(), "the counts must have a positive, finite sum");
        require!(all_finite(&total), "the sum of the effects overflows; rescale them");
        let warnings = undetermined(&[&rows, &unseen], &packing, sum(&weights), d, field).into_iter().collect();
        let matrix = Matrix::dense(rows, weights.len(), packing.len(), Order::RowMajor)?;
        let table = Likelihoods::of_scaled(matrix, Some(weights), &logs);
        let mut model = Self { table, field, len, packing, total: Total::new(total, field), warnings };
        if model.total.is_some() && !counts.contains(&0.0) && model.omits_unseen_outcomes(counts)? {
            model.total = None;
            model.warnings.push(
                "the counts show that outcomes which were never seen are left out, so with those the effects are taken \
                 to sum to a multiple of the identity. If they do not, list the unseen outcomes with counts of 0"
                    .into(),
            );
        }
        Ok(model)
    }

    /// Whether the effects lack only outcomes that were never seen, and are not all that could have been.
    fn omits_unseen_outcomes(&mut self, counts: &[f64]) -> Result<bool, Error> {
        // Single shots, as of a homodyne detector. A full list would have about f₁²/(2f₂) zeros (Chao, 1984).
        let [once, twice] = [1.0, 2.0].map(|times| counts.iter().filter(|&&count| count == times).count() as f64);
        let (outcomes, entries) = (counts.len() as f64, self.levels().pow(2) as f64);
        if outcomes > 2.0 * entries && once * (once - 1.0) / (2.0 * (twice + 1.0)) >= MISSING_ZEROS {
            return Ok(true);
        }
        // Settings of unequal length: no state explains the counts as a full list, but one forbids what is missing.
        let events = sum(counts);
        let misfit = crate::solve(self).threads(1).tol(events.recip().min(1e-3)).run()?.fun;
        let Some(total) = self.total.take() else { return Ok(false) };
        let entropy = -counts.iter().map(|count| count / events * (count / events).ln()).sum::<f64>();
        let deviance = 2.0 * events * (misfit + total.size.ln() - entropy);
        let is_omitted = deviance > outcomes + REFUTED * (2.0 * outcomes).sqrt()
            && dot(&total.matrix, &crate::solve(self).threads(1).run()?.x) >= (1.0 - UNSEEN_SHARE) * total.greatest;
        self.total = Some(total);
        Ok(is_omitted)
    }

    /// The order of the density matrix.
    pub fn levels(&self) -> usize {
        self.field.order(self.len)
    }
}

/// The warning that these blocks of packed effects call for, if so many `events` cannot tell some states from others.
fn undetermined(
    blocks: &[&[f64]],
    packing: &[(usize, f64)],
    events: f64,
    levels: usize,
    field: Field,
) -> Option<String> {
    let entries = packing.len();
    let square = |block: &&[f64]| {
        let rows = MatRef::from_row_major_slice(block, block.len() / entries, entries);
        rows.transpose() * rows
    };
    let gram = blocks.iter().map(square).reduce(|a, b| a + b)?;
    // In orthonormal coordinates, this is a multiple of Fisher's information at the maximally mixed state.
    let entry = |i: usize, j: usize| gram[(i, j)] / (packing[i].1 * packing[j].1).sqrt();
    let mut gram = Mat::from_fn(entries, entries, entry);
    let outcomes = blocks.iter().map(|block| block.len() / entries).sum::<usize>() as f64;
    let information = (levels * levels) as f64 * events / outcomes;
    let (mean, greatest) = (gram.diagonal().column_vector().sum() / entries as f64, gram.norm_max());
    let least = (NEARLY_DEPENDENT * mean).min((information * VAGUE * VAGUE).recip()).max(UNMEASURED * greatest);
    (0..entries).for_each(|i| gram[(i, i)] -= least);
    let rank = match gram.llt(Side::Lower) {
        Ok(_) => entries,
        Err(_) => gram.self_adjoint_eigenvalues(Side::Lower).ok()?.iter().filter(|&&excess| excess > 0.0).count(),
    };
    let (measured, needed) = (rank.saturating_sub(1), levels * levels - 1);
    let remedy = match field {
        Field::Real if rank == entries => "They are real, so they miss its imaginary part, which is taken to be 0",
        _ => "Other states may fit as well as this one; measure in more bases, and in bases further apart",
    };
    (measured < needed).then(|| {
        format!("the effects do not determine the state: they measure {measured} of its {needed} parameters. {remedy}")
    })
}

/// Writes the effect over its trace and returns the trace, or says what is wrong with it.
fn normalise(given: &[f64], field: Field, effect: &mut [f64]) -> Result<f64, &'static str> {
    let (d, size, trace) = (field.order(given.len()), max_abs(given), field.trace(given));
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
    let mut shifted = complex_matrix(effect, field);
    (0..d).for_each(|i| shifted[(i, i)].re += SLACK);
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

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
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
        let (Tomography { packing, field, total, .. }, [state, slopes]) = (self.model, &mut self.packed);
        state.iter_mut().zip(packing).for_each(|(entry, &(at, _))| *entry = x[at]);
        let fun;
        [fun, self.magnitude] = self.rows.eval(state, grad.is_some().then_some(slopes))?;
        let seen = total.as_ref().map_or(1.0, |total| dot(&total.matrix, x));
        if let Some(grad) = grad {
            grad.fill(0.0);
            packing.iter().zip(&*slopes).for_each(|(&(at, _), slope)| grad[at] = *slope);
            symmetrise(grad, field.order(x.len()));
            if let Some(total) = total {
                add_scaled(grad, seen.recip(), &total.matrix);
            }
        }
        Ok(fun + seen.ln())
    }

    fn is_convex(&self) -> bool {
        self.model.total.is_none()
    }

    fn certificate(&self) -> Certificate {
        Certificate::Cheap
    }

    fn lower_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        let magnitude = self.magnitude + self.eigen.values().len() as f64;
        let Some(total) = &self.model.total else {
            return Ok(self.eigen.decompose(grad).then(|| jensen_bound(fun, -self.eigen.values()[0], magnitude)));
        };
        let (seen, is_finite) = (dot(&total.matrix, x), self.eigen.decompose(&total.whiten(grad)));
        Ok(is_finite.then(|| jensen_bound(fun, 1.0 - seen * self.eigen.values()[0], magnitude + total.condition)))
    }
}

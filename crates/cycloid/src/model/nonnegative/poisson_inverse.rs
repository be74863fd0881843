//! Poisson counts seen through any non-negative operator, as in emission tomography.

use std::borrow::Cow;

use super::deconvolution::IMAGING_TOL;
use super::ending::Ending;
use super::photons::{Photons, Sensitivity, WIDEST_SCALE};
use crate::error::{require, require_length};
use crate::objective::nonnegative::{Acquisition, Counted, Nonnegative, Response, Unknowns};
use crate::objective::{Bound, Certificate, Review, Structure, Verdict};
use crate::operator::{Matrix, Pass};
use crate::{Counts, Domain, Error, Model, Objective, Threads, UserError};

/// The intensities x ≥ 0 that minimise Σ \[m − b + b log(b/m)\], where the counts b have the means
/// m = Ax + background.
///
/// The minimiser is mostly noise wherever A blurs, so unless a tolerance or a number of iterations is given, a solve
/// stops at the x whose estimated error is least, with [`Reason::Whitened`](crate::Reason::Whitened).
///
/// ```
/// use cycloid::model::PoissonInverse;
/// use cycloid::operator::{Matrix, Order};
///
/// let operator = Matrix::dense(vec![1.0, 0.0, 1.0, 1.0, 0.0, 1.0], 3, 2, Order::RowMajor)?;
/// let model = PoissonInverse::new(operator, vec![11.0, 41.0, 31.0], vec![1.0])?;
/// let x = cycloid::solve(&model).tol(1e-10).run()?.x;
/// assert!((x[0] - 10.0).abs() < 1e-4 && (x[1] - 30.0).abs() < 1e-4);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct PoissonInverse<'a> {
    operator: Matrix<'a>,
    photons: Photons<'a>,
    sensitivity: Sensitivity,
    iterations: Option<usize>,
}

impl<'a> PoissonInverse<'a> {
    /// `background` has one value for all counts, or one for each. NaN counts are left out.
    pub fn new(
        operator: impl Into<Matrix<'a>>,
        counts: impl Into<Cow<'a, [f64]>>,
        background: impl Into<Cow<'a, [f64]>>,
    ) -> Result<Self, Error> {
        let (operator, counts, threads) = (operator.into(), counts.into(), Threads::new(Some(1)));
        let (rows, columns) = (operator.rows(), operator.columns());
        require_length!(counts.len(), rows, "there are {} counts, but A has {rows} rows", counts.len());
        require!(columns > 0, "A has no columns; it needs one for each unknown");
        if let Some((i, j, a)) = operator.find(|a| !(0.0..=WIDEST_SCALE).contains(&a)) {
            let message = format!("A has {a} in row {i}, column {j}; its entries must be from 0 to 1e100");
            return Err(Error::entry(i, Some(j), a, message));
        }
        let photons = Photons::new(counts, background.into(), &|i| format!("the count in row {i}"))?;
        let (mut per_row, mut sums) = (vec![0.0; rows], vec![1.0; columns]);
        operator.multiply(&sums, &mut per_row, &threads);
        if let Some(i) =
            (0..rows).find(|&i| per_row[i] == 0.0 && photons.counts[i] > 0.0 && photons.background(i) == 0.0)
        {
            let (count, remedy) = (photons.counts[i], "give a background, or leave the row out");
            return Err(Error::Input(format!(
                "row {i} of A is all zero, so nothing explains its count of {count}; {remedy}"
            )));
        }
        per_row.iter_mut().zip(&*photons.counts).for_each(|(mark, count)| *mark = f64::from(!count.is_nan()));
        operator.multiply_transposed(&per_row, &mut sums, &threads);
        let largest = crate::vector::max_abs(&sums);
        require!(largest > 0.0, "A is all zero in the rows that have counts, so they say nothing about x");
        if let Some(j) = sums.iter().position(|&sum| sum > 0.0 && sum < largest.max(1.0) / WIDEST_SCALE) {
            return Err(Error::Input(format!(
                "column {j} of A sums to only {:e}; rescale it, or set it to 0",
                sums[j]
            )));
        }
        Ok(Self { sensitivity: Sensitivity::new(&photons, &sums, 0.0), operator, photons, iterations: None })
    }

    /// Runs this many iterations, and ends in success with [`Reason::Completed`](crate::Reason::Completed).
    #[must_use]
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations: Some(iterations), ..self }
    }
}

impl Model for PoissonInverse<'_> {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        Box::new(Projection {
            model: self,
            pass: Pass::new(&self.operator, 1, threads),
            threads: threads.clone(),
            ending: Ending::new(self, self.iterations, false),
            responses: Counts::default(),
        })
    }

    fn start(&self) -> Vec<f64> {
        vec![self.sensitivity.level; self.operator.columns()]
    }

    fn domain(&self) -> Domain {
        Domain::Orthant
    }

    fn default_tol(&self) -> f64 {
        if self.iterations.is_some() { 0.0 } else { IMAGING_TOL }
    }

    fn unit(&self) -> f64 {
        self.photons.unit()
    }

    fn warnings(&self) -> Vec<String> {
        let (counts, hidden) = (&self.photons.counts, &self.sensitivity.hidden);
        let missing = counts.iter().position(|count| count.is_nan()).map(|first| {
            format!(
                "NaN counts are left out of the fit: {}, the first in row {first}",
                counts.len() - self.photons.observed
            )
        });
        let unseen = hidden.first().map(|first| {
            format!(
                "unknowns whose column of A is all zero keep their starting value: {}, the first being {first}",
                hidden.len()
            )
        });
        missing.into_iter().chain(unseen).collect()
    }
}

struct Projection<'m> {
    model: &'m PoissonInverse<'m>,
    pass: Pass,
    threads: Threads,
    ending: Ending<'m>,
    responses: Counts,
}

impl Objective for Projection<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let PoissonInverse { operator, photons, .. } = self.model;
        Ok(self.pass.run(operator, Some(x), grad, &mut [], &|rows, means, _| {
            photons.means(rows.start, means);
            [photons.deviance(rows.start, means), 0.0]
        })[0])
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn certificate(&self) -> Certificate {
        Certificate::Cheap
    }

    fn lower_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        Ok(Some(self.model.sensitivity.bound(&self.model.photons, x, fun, grad, 0.0, 0.0)))
    }

    fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        self.ending.review(run)
    }

    fn extra_work(&self) -> Counts {
        self.responses
    }

    fn structure(&mut self) -> Option<Structure<'_>> {
        Some(Structure::nonnegative(self))
    }
}

impl Nonnegative for Projection<'_> {
    /// The pairs may take about as long to read as the operator.
    fn unknowns(&mut self) -> Unknowns<'_> {
        let PoissonInverse { operator, sensitivity, .. } = self.model;
        let pairs = (operator.entries().max(1 << 18) / operator.columns() / 8).clamp(5, 40);
        Unknowns::Intensities { preconditioner: sensitivity.preconditioner.clone(), pairs }
    }

    fn counted(&mut self) -> Option<&mut dyn Counted> {
        Some(self)
    }
}

impl Counted for Projection<'_> {
    fn counts(&self) -> &[f64] {
        &self.model.photons.counts
    }

    fn acquisition(&self) -> Acquisition {
        self.model.sensitivity.acquisition(self.model.iterations)
    }

    fn prepare(&mut self) {
        self.ending.needs_target = false;
    }

    fn respond(&mut self, Response { x, probe, dx, dgrad, energies }: Response) {
        let PoissonInverse { operator, photons, .. } = self.model;
        let (mut values, mut means) = (vec![0.0; probe.len()], vec![0.0; probe.len()]);
        operator.multiply(x, &mut values, &self.threads);
        photons.means(0, &mut values);
        photons.keep(&values, &mut means);
        operator.multiply(dx, &mut values, &self.threads);
        photons.respond(0, &means, probe, &mut values, energies);
        operator.multiply_transposed(&values, dgrad, &self.threads);
        self.responses.nhev += 1;
    }
}

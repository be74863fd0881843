//! The covariance of a fit from the factor of its Hessian, H⁻¹ = D⁻¹ + RᵀR.
//!
//! The model's is H⁻¹ itself. A sandwich H⁻¹MH⁻¹ needs of M only RMRᵀ and the rows of the disjoint columns.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::WeightKind;
use crate::error::require;
use crate::glm::factor::{Factor, generic};
use crate::glm::hessian::Layout;
use crate::glm::{Direction, Evaluator, Profile, Request, Weighting};
use crate::vector::{add_scaled, dot, max_abs, scale};
use crate::{Error, Interrupted, Threads};

/// The columns of a product that one task computes, and the tasks between two looks at the clock.
const PANEL: usize = 128;
const PANELS_PER_POLL: usize = 4;
/// An entry is not determined if it has this share of the largest term in a null direction.
const PART: f64 = 1e-7;

/// Where long products run, and what ends them.
pub struct Work<'w> {
    pub threads: &'w Threads,
    pub interrupt: Option<&'w dyn Fn() -> bool>,
}

impl Work<'_> {
    pub fn poll(&self) -> Result<(), Error> {
        if self.interrupt.is_some_and(|interrupt| interrupt()) { Err(Error::User(Interrupted.into())) } else { Ok(()) }
    }

    /// Calls `fill(first column, panel)` on the panels of a matrix.
    fn by_panels(&self, mut rest: MatMut<f64>, fill: &(dyn Fn(usize, MatMut<f64>) + Sync)) -> Result<(), Error> {
        let (columns, mut panels) = (rest.ncols(), Vec::new());
        for first in (0..columns).step_by(PANEL) {
            let (panel, others) = rest.split_at_col_mut(PANEL.min(columns - first));
            panels.push((first, Some(panel)));
            rest = others;
        }
        for batch in panels.chunks_mut(PANELS_PER_POLL) {
            self.poll()?;
            self.threads
                .for_each(batch, |_, (first, panel)| panel.take().into_iter().for_each(|panel| fill(*first, panel)));
        }
        Ok(())
    }

    /// out += left · right.
    fn add_product(&self, out: &mut Mat<f64>, left: MatRef<f64>, right: MatRef<f64>) -> Result<(), Error> {
        self.by_panels(out.as_mut(), &|first, panel| {
            let right = right.subcols(first, panel.ncols());
            matmul(panel, Accum::Add, left, right, 1.0, Par::Seq);
        })
    }

    fn product(&self, left: MatRef<f64>, right: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let mut out = Mat::zeros(left.nrows(), right.ncols());
        self.add_product(&mut out, left, right).map(|()| out)
    }
}

/// What a sandwich needs of M, the mean outer product of the scores.
struct Meat {
    /// RMRᵀ; and for the disjoint places, the columns of RM and the diagonal of M.
    core: Mat<f64>,
    borders: Mat<f64>,
    diagonal: Vec<f64>,
}

pub struct Covariance<'f> {
    factor: &'f Factor,
    /// R, with a column for each place in a metric.
    root: Mat<f64>,
    meat: Option<Meat>,
}

fn gather(matrix: MatRef<f64>, columns: &[usize]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), columns.len(), |i, at| matrix[(i, columns[at])])
}

impl<'f> Covariance<'f> {
    pub fn new(factor: &'f Factor, work: &Work) -> Result<Self, Error> {
        let (order, lower) = (factor.strong.len(), factor.cholesky.lower());
        let mut inverse = Mat::identity(order, order);
        work.by_panels(inverse.as_mut(), &|first, panel| {
            solve_lower_triangular_in_place(lower.get(first.., first..), panel.get_mut(first.., ..), Par::Seq);
        })?;
        let multipliers = MatRef::from_column_major_slice(&factor.multipliers, order, factor.disjoint.len());
        let through = work.product(inverse.as_ref(), multipliers)?;
        let mut root = Mat::zeros(order + factor.weak.len(), factor.units.len());
        for (at, &place) in factor.strong.iter().enumerate() {
            add_scaled(root.col_as_slice_mut(place), factor.units[place].recip(), inverse.col_as_slice(at));
        }
        for (at, &place) in factor.disjoint.iter().enumerate() {
            add_scaled(root.col_as_slice_mut(place), -1.0, through.col_as_slice(at));
        }
        for (at, weak) in factor.weak.iter().enumerate() {
            weak.direction.iter().enumerate().for_each(|(place, n)| root[(order + at, place)] = n / weak.square.sqrt());
        }
        Ok(Self { factor, root, meat: None })
    }

    /// Makes it the sandwich of independent observations with a single margin.
    pub fn add_scores(
        &mut self,
        evaluator: &mut Evaluator,
        x: &[f64],
        layout: &Layout,
        kind: WeightKind,
        work: &Work,
    ) -> Result<(), Error> {
        let (gram, root) = (evaluator.gram(x, layout, &Weighting::Scores(kind))?, self.root.as_ref());
        let (order, dense, disjoint) = (gram.dense.len(), gather(root, &gram.dense), gather(root, &gram.disjoint));
        let borders = MatRef::from_row_major_slice(&gram.borders, gram.disjoint.len(), order + 1);
        let mut of_dense = work.product(dense.as_ref(), MatRef::from_row_major_slice(&gram.matrix, order, order))?;
        work.add_product(&mut of_dense, disjoint.as_ref(), borders.subcols(0, order))?;
        let of_disjoint = work.product(dense.as_ref(), borders.subcols(0, order).transpose())?;
        let (mut product, mut diagonal) = (Mat::zeros(root.nrows(), root.ncols()), vec![0.0; root.ncols()]);
        for (at, &place) in gram.dense.iter().enumerate() {
            product.col_as_slice_mut(place).copy_from_slice(of_dense.col_as_slice(at));
        }
        for (at, &place) in gram.disjoint.iter().enumerate() {
            diagonal[place] = borders[(at, order)];
            product.col_as_slice_mut(place).copy_from_slice(of_disjoint.col_as_slice(at));
            add_scaled(product.col_as_slice_mut(place), diagonal[place], disjoint.col_as_slice(at));
        }
        // Along a weak direction M, like H, must come from the rows.
        let weak = self.factor.strong.len()..root.nrows();
        for row in weak.clone() {
            let direction =
                Direction { values: root.row(row).iter().copied().collect(), shift: evaluator.profile.shift.clone() };
            let request = Request::Combination {
                direction,
                low: Some(vec![0.0; root.ncols()]),
                weighting: Weighting::Scores(kind),
            };
            evaluator
                .ask(x, &request)?
                .0
                .into_iter()
                .enumerate()
                .for_each(|(place, entry)| product[(row, place)] = entry);
        }
        let mut core = work.product(product.as_ref(), root.transpose())?;
        weak.for_each(|row| (0..row).for_each(|other| core[(other, row)] = core[(row, other)]));
        let diagonal = self.factor.disjoint.iter().map(|&place| diagonal[place]).collect();
        self.meat = Some(Meat { core, borders: gather(product.as_ref(), &self.factor.disjoint), diagonal });
        Ok(())
    }

    /// Makes it the sandwich of independent clusters, or without any of independent observations. Returns their number.
    pub fn add_clusters(
        &mut self,
        evaluator: &Evaluator,
        x: &[f64],
        clusters: Option<&[usize]>,
        kind: WeightKind,
        work: &Work,
    ) -> Result<usize, Error> {
        let Some((data, threads)) = evaluator.rows.local() else {
            return Err(Error::Input(
                "clustered errors, and robust ones for softmax, need rows that are in memory".into(),
            ));
        };
        let (profile, given) = (&*evaluator.profile, clusters.map_or(data.matrix.rows(), <[usize]>::len));
        require!(given == data.matrix.rows(), "there are {given} cluster labels for {} rows", data.matrix.rows());
        let slopes = data.fitted(x, evaluator.is_precise_at(x), threads).slopes;
        let copy = (!data.matrix.has_row_blocks()).then(|| data.matrix.with_row_blocks());
        let (matrix, cluster) = (copy.as_ref().unwrap_or(&data.matrix), |i: usize| clusters.map_or(i, |all| all[i]));
        let mut rows: Vec<usize> = data.present().map(|(i, _)| i).collect();
        rows.sort_by_key(|&i| cluster(i));
        let groups: Vec<&[usize]> = rows.chunk_by(|&a, &b| cluster(a) == cluster(b)).collect();

        let (rank, disjoint) = (self.root.nrows(), &self.factor.disjoint);
        let mut meat = Meat {
            core: Mat::zeros(rank, rank),
            borders: Mat::zeros(rank, disjoint.len()),
            diagonal: vec![0.0; disjoint.len()],
        };
        for batch in groups.chunks(PANEL) {
            let mut scores = Mat::zeros(self.root.ncols(), batch.len());
            for (at, group) in batch.iter().enumerate() {
                let share = if clusters.is_some() { 1.0 } else { data.frequency(group[0], kind) } * profile.weight;
                for (k, score) in scores.col_as_slice_mut(at).chunks_exact_mut(profile.block_size()).enumerate() {
                    let slope = |i: usize| slopes[i * profile.outputs + k];
                    group.iter().for_each(|&i| matrix.add_row(i, slope(i), &mut score[..profile.columns]));
                    score[profile.columns] = group.iter().map(|&i| slope(i)).sum();
                    add_scaled(score, -score[profile.columns], &profile.shift);
                    scale(score, share.sqrt().recip());
                }
            }
            let (through, own) =
                (work.product(self.root.as_ref(), scores.as_ref())?, gather(scores.transpose(), disjoint));
            work.add_product(&mut meat.core, through.as_ref(), through.transpose())?;
            work.add_product(&mut meat.borders, through.as_ref(), own.as_ref())?;
            meat.diagonal
                .iter_mut()
                .enumerate()
                .for_each(|(at, sum)| *sum += dot(own.col_as_slice(at), own.col_as_slice(at)));
        }
        self.meat = Some(meat);
        Ok(groups.len())
    }

    /// The variances of x's entries times `scale`, and their whole matrix unless there are disjoint columns.
    pub fn finish(self, profile: &Profile, scale: f64, work: &Work) -> Result<(Vec<f64>, Option<Vec<f64>>), Error> {
        let (factor, root, len) = (self.factor, in_variables(self.root, profile), profile.dimension());
        let weighted = self.meat.as_ref().map(|meat| work.product(meat.core.as_ref(), root.as_ref())).transpose()?;
        let other = weighted.as_ref().unwrap_or(&root);
        let mut variances: Vec<f64> = (0..len).map(|i| dot(root.col_as_slice(i), other.col_as_slice(i))).collect();
        for (at, &j) in factor.disjoint.iter().enumerate() {
            let inverse = factor.units[j].powi(-2);
            let own = |meat: &Meat| {
                2.0 * dot(meat.borders.col_as_slice(at), root.col_as_slice(j)) + meat.diagonal[at] * inverse
            };
            variances[j] += inverse * self.meat.as_ref().map_or(1.0, own);
        }
        let factors: Vec<f64> =
            undetermined(factor, profile).into_iter().map(|is| if is { f64::NAN } else { 1.0 }).collect();
        variances.iter_mut().zip(&factors).for_each(|(variance, factor)| *variance *= scale * factor);
        if !factor.disjoint.is_empty() {
            return Ok((variances, None));
        }
        let mut whole = vec![0.0; len * len];
        work.by_panels(MatMut::from_column_major_slice_mut(&mut whole, len, len), &|first, panel| {
            // R is nearly triangular, and only the rows from the panel's first on are needed.
            let (columns, zeros) = (first..first + panel.ncols(), |i| {
                other.col_as_slice(i).iter().take_while(|&&entry| entry == 0.0).count()
            });
            let skipped = columns.clone().map(zeros).min().unwrap_or(0);
            let (left, right) = (root.get(skipped.., first..).transpose(), other.get(skipped.., columns));
            matmul(panel.get_mut(first.., ..), Accum::Replace, left, right, scale, Par::Seq);
        })?;
        for (first, last) in (0..len).step_by(PANEL).map(|first| (first, len.min(first + PANEL))) {
            for (i, j) in (first..len).flat_map(|i| (first..last.min(i + 1)).map(move |j| (i, j))) {
                let entry = whole[j * len + i] * factors[i] * factors[j];
                (whole[j * len + i], whole[i * len + j]) = (entry, entry);
            }
        }
        Ok((variances, Some(whole)))
    }
}

/// R with a column for each entry of x, where the coefficients of a softmax sum to zero over the classes.
fn in_variables(root: Mat<f64>, profile: &Profile) -> Mat<f64> {
    let (size, mut out) = (profile.block_size(), Mat::zeros(root.nrows(), profile.dimension()));
    for (place, at) in profile.places().enumerate().filter_map(|(place, at)| Some((place, at?))) {
        let (column, first) = (out.col_as_slice_mut(at), place - place % size);
        column.copy_from_slice(root.col_as_slice(place));
        for (j, &shift) in profile.shift.iter().enumerate().take(if place % size == profile.columns { size } else { 0 })
        {
            add_scaled(column, -shift, root.col_as_slice(first + j));
        }
    }
    for row in (0..out.nrows()).filter(|_| profile.outputs > 1) {
        let mut entries: Vec<f64> = out.row(row).iter().copied().collect();
        profile.remove_common_part(&mut entries, true);
        entries.into_iter().enumerate().for_each(|(at, entry)| out[(row, at)] = entry);
    }
    out
}

/// Whether each entry of x belongs to a constant column, or changes along a direction that no row notices.
fn undetermined(factor: &Factor, profile: &Profile) -> Vec<bool> {
    let deviation = |j: usize| profile.spread.get(j).map_or(1.0, |spread| spread.sqrt());
    let column = |at: usize| if at < profile.coefficients() { at % profile.columns } else { profile.columns };
    let mut flat = vec![0.0; factor.units.len()];
    factor.flat.iter().for_each(|&place| flat[place] = generic(place) / deviation(place % profile.block_size()));
    let mut is_undetermined: Vec<bool> = (0..profile.dimension()).map(|at| deviation(column(at)) == 0.0).collect();
    for null in factor.null.iter().chain([&flat]) {
        let mut terms = vec![0.0; profile.dimension()];
        profile.unshift_point(null, &mut terms);
        profile.remove_common_part(&mut terms, true);
        terms.iter_mut().enumerate().for_each(|(at, term)| *term *= deviation(column(at)));
        let least = PART * max_abs(&terms);
        is_undetermined.iter_mut().zip(terms).for_each(|(is, term)| *is |= term.abs() > least);
    }
    is_undetermined
}

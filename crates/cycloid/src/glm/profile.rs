//! What the methods know about the rows without seeing them, and the variables in which Hessians are held.

use std::sync::Arc;

use super::data::LARGEST;
use super::{Data, Family, Link, Loss, Reach, Summary};
use crate::error::require;
use crate::vector::{add_scaled, dot, sum, sum_pairs};
use crate::{Error, Threads};

/// The most names that a message lists.
const MOST_NAMES: usize = 6;
/// A target that varies by less than this share of its mean is given that much of a scale.
const CONSTANT_TARGET: f64 = 1e-10;

/// A whole regression, but for its rows and its penalty.
#[derive(Clone)]
pub struct Profile {
    pub loss: Loss,
    /// The family's own number, and the family with it.
    pub setting: f64,
    pub family: Arc<dyn Family>,
    pub classes: Vec<f64>,
    pub outputs: usize,
    pub columns: usize,
    pub intercept: bool,
    /// Empty if the columns have none.
    pub names: Vec<String>,
    pub weight: f64,
    pub summary: Summary,
    /// The part of each column that the intercept takes over, and the mean square of the rest.
    pub centre: Vec<f64>,
    pub spread: Vec<f64>,
    /// The root of the spread, and the root mean square of the whole column.
    pub deviation: Vec<f64>,
    pub size: Vec<f64>,
    /// The columns without any spread, and the greatest [distance](Self::distance) of any.
    pub constant: Vec<usize>,
    pub farthest: f64,
    /// The centre where subtracting it keeps a sparse matrix sparse and saves digits, and otherwise 0.
    pub shift: Vec<f64>,
}

impl Profile {
    /// Refuses rows to which no model can be fitted.
    pub fn new(
        loss: Loss,
        setting: f64,
        classes: Vec<f64>,
        summary: Summary,
        intercept: bool,
        names: Vec<String>,
    ) -> Result<Self, Error> {
        let (columns, name) = (summary.mean.len(), loss.name());
        require!(summary.rows > 0, "there are no rows, or all their weights are 0");
        require!(summary.weight >= 1.0 / LARGEST, "the weights add up to less than {:e}; rescale them", 1.0 / LARGEST);
        require!(columns > 0 || intercept, "there is nothing to fit: no columns and no intercept");
        require!(names.is_empty() || names.len() == columns, "there are {} names for {columns} columns", names.len());
        if loss.is_classifier() {
            let count = classes.len();
            require!(count >= 2, "the target has only one class; {name} needs rows of at least two");
            require!(
                loss.link() == Link::Softmax || count == 2,
                "the target has {count} classes; use softmax for more than two, or give the trials of counts"
            );
            let empty = summary.target.iter().position(|&share| share == 0.0);
            require!(empty.is_none(), "no row of positive weight has the class {}", classes[empty.unwrap_or(0)]);
        }
        require!(
            loss.link() != Link::Log || !intercept || summary.target[0] > 0.0,
            "every value in the target is 0, so {name} has no best intercept"
        );
        let centre = if intercept { summary.mean.clone() } else { vec![0.0; columns] };
        let spread: Vec<f64> =
            (0..columns).map(|j| summary.variance[j] + (summary.mean[j] - centre[j]).powi(2)).collect();
        // A mean within one standard deviation of 0 costs no digits, and may be the work of a single huge value.
        let is_shifted = |j: usize| summary.is_full[j] && centre[j] * centre[j] > spread[j];
        let shift = (0..columns).map(|j| if is_shifted(j) { centre[j] } else { 0.0 });
        let deviation: Vec<f64> = spread.iter().map(|spread| spread.sqrt()).collect();
        let size = spread.iter().zip(&centre).map(|(spread, centre)| (spread + centre * centre).sqrt()).collect();
        let constant = (0..columns).filter(|&j| spread[j] == 0.0).collect();
        let family = (loss.traits().make)(setting);
        let (shift, outputs, weight) = (shift.collect(), loss.outputs(classes.len()), summary.weight);
        let profile = Self {
            loss,
            setting,
            family,
            classes,
            outputs,
            columns,
            intercept,
            names,
            weight,
            summary,
            centre,
            spread,
            deviation,
            size,
            constant,
            farthest: 0.0,
            shift,
        };
        Ok(Self { farthest: (0..columns).map(|j| profile.distance(j)).fold(0.0, f64::max), ..profile })
    }

    /// The profile of the same model on other rows or columns, without names.
    pub fn for_rows(&self, data: &Data, threads: &Threads) -> Result<Self, Error> {
        let summary = Summary::of(data, self.classes.len(), &[], threads)?;
        Self::new(self.loss, self.setting, self.classes.clone(), summary, self.intercept, Vec::new())
    }

    /// The entries of x before the intercepts.
    pub fn coefficients(&self) -> usize {
        self.outputs * self.columns
    }

    pub fn dimension(&self) -> usize {
        self.outputs * (self.columns + usize::from(self.intercept))
    }

    /// The size of ℓ″ at the start.
    pub fn usual_curvature(&self) -> f64 {
        let mean = self.summary.target[0];
        match self.loss.link() {
            Link::Identity => 1.0,
            Link::Log if mean > 0.0 => self.family.information(mean.ln()).unwrap_or(mean),
            Link::Log | Link::Logit | Link::Softmax => 0.25,
        }
    }

    /// Whether the Hessian is the same everywhere.
    pub fn is_quadratic(&self) -> bool {
        self.family.reach() == Reach::Unlimited
    }

    /// The size of a change in the margins that matters.
    pub fn margin_scale(&self) -> f64 {
        if self.loss.link() != Link::Identity {
            return 1.0;
        }
        let mean = self.summary.target[0] - self.summary.offset[0];
        let share_of_mean = if self.intercept { CONSTANT_TARGET } else { 1.0 };
        self.summary.residual_variance.sqrt().hypot(share_of_mean * mean)
    }

    /// The root of the sum of the squares of a margin's terms, which sets its rounding.
    pub fn term_size(&self, x: &[f64]) -> f64 {
        let (coef, intercepts) = x.split_at(self.coefficients());
        let class = |w: &[f64]| sum_pairs(w, &self.size, |w, size| (w * size) * (w * size));
        (coef.chunks(self.columns.max(1)).map(class).sum::<f64>() + dot(intercepts, intercepts)).sqrt()
    }

    /// The standard deviations between a column's mean and 0, or 0 if it is constant.
    pub fn distance(&self, column: usize) -> f64 {
        if self.spread[column] > 0.0 { self.centre[column].abs() / self.deviation[column] } else { 0.0 }
    }

    /// No coefficients, and the best intercepts; or nearly the best, with offsets or outliers.
    pub fn start(&self) -> Vec<f64> {
        let Summary { target, offset, log_exposure, .. } = &self.summary;
        let mean_log = target.iter().map(|share| share.ln()).sum::<f64>() / target.len() as f64;
        let intercept = |k: usize| match self.loss.link() {
            Link::Identity => target[0] - offset[0],
            Link::Logit => (target[1] / target[0]).ln() - offset[0],
            Link::Softmax => target[k].ln() - mean_log - (offset[k] - sum(offset) / offset.len() as f64),
            Link::Log => target[0].ln() - log_exposure,
        };
        let mut x = vec![0.0; self.dimension()];
        x[self.coefficients()..].iter_mut().enumerate().for_each(|(k, b)| *b = intercept(k));
        x
    }

    /// Some columns in words, such as "the columns 'age' and 'bmi'".
    pub fn list(&self, columns: &[usize]) -> String {
        let name = |&j: &usize| self.names.get(j).map_or_else(|| j.to_string(), |name| format!("'{name}'"));
        let mut names: Vec<String> = columns.iter().take(MOST_NAMES).map(name).collect();
        let last =
            if columns.len() > MOST_NAMES { Some(format!("{} more", columns.len() - MOST_NAMES)) } else { names.pop() };
        let last = last.unwrap_or_default();
        if names.is_empty() { format!("column {last}") } else { format!("columns {} and {last}", names.join(", ")) }
    }
}

impl Profile {
    /// The order of a class's block.
    pub fn block_size(&self) -> usize {
        self.columns + 1
    }

    /// The place in x of each place in a metric; `None` for an idle intercept.
    pub fn places(&self) -> impl Iterator<Item = Option<usize>> {
        let class = move |k| {
            let intercept = self.intercept.then_some(self.coefficients() + k);
            (k * self.columns..(k + 1) * self.columns).map(Some).chain([intercept])
        };
        (0..self.outputs).flat_map(class)
    }

    /// A gradient in a metric's variables.
    pub fn shift_gradient(&self, grad: &[f64], shifted: &mut [f64]) {
        for (k, shifted) in shifted.chunks_exact_mut(self.block_size()).enumerate() {
            let intercept = grad.get(self.coefficients() + k).copied().unwrap_or(0.0);
            for (j, (to, g)) in shifted.iter_mut().zip(&grad[k * self.columns..][..self.columns]).enumerate() {
                *to = if self.spread[j] == 0.0 { 0.0 } else { g - self.shift[j] * intercept };
            }
            shifted[self.columns] = intercept;
        }
    }

    /// A point or a step in a metric's variables.
    pub fn shift_point(&self, x: &[f64], shifted: &mut [f64]) {
        for (k, shifted) in shifted.chunks_exact_mut(self.block_size()).enumerate() {
            let w = &x[k * self.columns..][..self.columns];
            shifted[..self.columns].copy_from_slice(w);
            shifted[self.columns] = x.get(self.coefficients() + k).map_or(0.0, |b| b + dot(w, &self.shift));
        }
    }

    /// The inverse of [`shift_point`](Self::shift_point).
    pub fn unshift_point(&self, shifted: &[f64], x: &mut [f64]) {
        for (k, shifted) in shifted.chunks_exact(self.block_size()).enumerate() {
            let (w, b) = (&shifted[..self.columns], shifted[self.columns]);
            x[k * self.columns..][..self.columns].copy_from_slice(w);
            x.get_mut(self.coefficients() + k).into_iter().for_each(|to| *to = b - dot(w, &self.shift));
        }
    }

    /// Takes from a softmax vector what all classes have in common, which changes no probability.
    pub fn remove_common_part(&self, v: &mut [f64], with_coefficients: bool) {
        if self.outputs == 1 {
            return;
        }
        let (coef, intercepts) = v.split_at_mut(self.coefficients());
        for (part, width) in
            [(intercepts, 1), (coef, self.columns)].into_iter().take(1 + usize::from(with_coefficients))
        {
            let mut total = vec![0.0; width];
            part.chunks_exact(width.max(1)).for_each(|class| add_scaled(&mut total, 1.0, class));
            part.chunks_exact_mut(width.max(1)).for_each(|class| add_scaled(class, -1.0 / self.outputs as f64, &total));
        }
    }
}

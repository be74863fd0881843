//! The information matrix M = Σ xᵢvᵢvᵢᵀ = LLᵀ. With yᵢ = L⁻¹vᵢ, −log det M has the gradient −‖yᵢ‖² and the
//! Hessian ⟨yᵢ, yⱼ⟩².

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::Design;
use crate::linalg::Cholesky;
use crate::objective::nonnegative::{BLOCKED_SPEED, Costs, Homogeneous};
use crate::objective::{Bound, Certificate, Structure};
use crate::vector::{combine, dot, max_abs};
use crate::{Objective, Threads, UserError};

/// Candidates that are multiplied at once, in cache.
const BLOCK: usize = 256;
/// The multiply-adds that make a task worth a thread's while, and the most tasks.
const TASK_WORK: usize = 1 << 21;
const MOST_TASKS: usize = 16;

pub struct Information<'m> {
    design: &'m Design,
    threads: Threads,
    matrix: Vec<f64>,
    factor: Cholesky,
    /// L⁻¹, column after column.
    whitener: Vec<f64>,
    /// About the condition number of M.
    spread: f64,
    /// Candidates that have been picked out and multiplied by something.
    picked: Vec<f64>,
    tasks: Vec<Task>,
}

struct Task {
    whitened: Mat<f64>,
    variances: Vec<f64>,
}

/// Vectors of length d that lie one after another, as the columns of a matrix.
fn columns(vectors: &[f64], d: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(vectors, d, vectors.len() / d)
}

impl<'m> Information<'m> {
    pub fn new(design: &'m Design, threads: &Threads) -> Self {
        let (n, d) = (design.len(), design.parameters);
        let share = n.div_ceil((n * d * d / TASK_WORK).clamp(1, MOST_TASKS));
        let task = |first: usize| Task { whitened: Mat::zeros(d, BLOCK), variances: vec![0.0; share.min(n - first)] };
        Self {
            design,
            threads: threads.clone(),
            matrix: vec![0.0; d * d],
            factor: Cholesky::new(d),
            whitener: vec![0.0; d * d],
            spread: 0.0,
            picked: Vec::with_capacity(d * BLOCK),
            tasks: (0..n).step_by(share).map(task).collect(),
        }
    }

    /// Factors M(x), and returns the objective; +∞ if M is singular.
    pub fn factor(&mut self, x: &[f64]) -> f64 {
        let d = self.design.parameters;
        let mut support = x.iter().enumerate().filter(|(_, x)| **x != 0.0).peekable();
        self.matrix.fill(0.0);
        while support.peek().is_some() {
            self.picked.clear();
            for (i, root) in support.by_ref().take(BLOCK).map(|(i, x)| (i, x.sqrt())) {
                self.picked.extend(self.design.candidate(i).iter().map(|v| root * v));
            }
            let (block, matrix) =
                (columns(&self.picked, d), MatMut::from_column_major_slice_mut(&mut self.matrix, d, d));
            matmul(matrix, Accum::Add, block, block.transpose(), 1.0, Par::Seq);
        }
        if !self.factor.factor(&self.matrix) {
            return f64::INFINITY;
        }
        for (j, column) in self.whitener.chunks_exact_mut(d).enumerate() {
            column.fill(0.0);
            column[j] = 1.0;
            self.factor.forward(column);
        }
        self.spread = dot(&self.whitener, &self.whitener) * max_abs(&self.matrix);
        // Beyond this, the least eigenvalue is only rounding.
        if self.spread * f64::EPSILON < 0.1 {
            self.design.offset - self.factor.log_determinant()
        } else {
            f64::INFINITY
        }
    }

    /// v ← M⁻¹v, at the weights that were factored last.
    pub fn solve(&self, v: &mut [f64]) {
        self.factor.solve(v);
    }

    /// −vᵢᵀM⁻¹vᵢ for each candidate, at the weights that were factored last.
    pub fn gradient(&mut self, grad: &mut [f64]) {
        let (d, share) = (self.design.parameters, self.tasks[0].variances.len());
        self.threads.for_each(&mut self.tasks, |index, Task { whitened, variances }| {
            for (block, variances) in variances.chunks_mut(BLOCK).enumerate() {
                let candidates = &self.design.basis[(index * share + block * BLOCK) * d..][..variances.len() * d];
                let target = whitened.as_mut().subcols_mut(0, variances.len());
                matmul(target, Accum::Replace, columns(&self.whitener, d), columns(candidates, d), 1.0, Par::Seq);
                for (i, variance) in variances.iter_mut().enumerate() {
                    *variance = dot(whitened.col_as_slice(i), whitened.col_as_slice(i));
                }
            }
        });
        for (grad, Task { variances, .. }) in grad.chunks_mut(share).zip(&self.tasks) {
            combine(grad, variances, variances, |variance, _| -variance);
        }
    }

    pub fn bound(&self, fun: f64, grad: &[f64]) -> Bound {
        let (Design { offset, conditioning, .. }, d) = (self.design, self.design.parameters as f64);
        let gap = d * (max_abs(grad) / d).ln();
        Bound::new(fun - gap, offset.abs() + (fun - offset).abs() + conditioning + 2.0 * self.spread)
    }
}

impl Objective for Information<'_> {
    fn eval(&mut self, x: &[f64], grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let fun = self.factor(x);
        match grad {
            Some(grad) if fun.is_finite() => self.gradient(grad),
            Some(grad) => grad.fill(f64::NAN),
            None => {}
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
        Ok(Some(self.bound(fun, grad)))
    }

    fn structure(&mut self) -> Option<Structure<'_>> {
        Some(Structure::homogeneous(self))
    }
}

impl Homogeneous for Information<'_> {
    fn degree(&self) -> f64 {
        self.design.parameters as f64
    }

    fn hessian(&mut self, x: &[f64], members: &[usize], hessian: &mut [f64]) -> Result<(), UserError> {
        let (d, size) = (self.design.parameters, members.len());
        self.factor(x);
        self.picked.clear();
        self.picked.extend(members.iter().flat_map(|&i| self.design.candidate(i)));
        self.picked.chunks_exact_mut(d).for_each(|candidate| self.factor.forward(candidate));
        let (whitened, products) = (columns(&self.picked, d), MatMut::from_column_major_slice_mut(hessian, size, size));
        matmul(products, Accum::Replace, whitened.transpose(), whitened, 1.0, Par::Seq);
        hessian.iter_mut().for_each(|entry| *entry *= *entry);
        Ok(())
    }

    fn costs(&self, members: usize) -> Costs {
        let [n, d, size] = [self.design.len(), self.design.parameters, members].map(|count| count as f64);
        Costs { gradient: n * d * (1.0 + d / BLOCKED_SPEED), hessian: size * d * (d + size / BLOCKED_SPEED) }
    }
}

//! The sums over rows that are in this process's memory.

use std::ops::Range;

use super::{Data, Loss, Reduce, Request};
use crate::kernel::loss::{self, Observed};
use crate::operator::{Pass, scaled};
use crate::vector::add_scaled;
use crate::{Threads, UserError};

pub struct Rows<'a> {
    data: &'a Data<'a>,
    pass: Pass,
    curvature: Vec<f64>,
}

impl<'a> Rows<'a> {
    pub fn new(data: &'a Data<'a>, threads: &Threads) -> Self {
        let curvature = vec![0.0; data.matrix.rows() * data.outputs];
        Self { data, pass: Pass::new(&data.matrix, data.outputs, threads), curvature }
    }
}

impl Data<'_> {
    pub fn differentiate(&self, rows: Range<usize>, z: &mut [f64], curvature: &mut [f64]) -> [f64; 2] {
        self.offset.iter().for_each(|offset| add_scaled(z, 1.0, &offset[scaled(&rows, self.outputs)]));
        let observed = Observed { s: self.weights().block(&rows), y: &self.target[rows] };
        match self.loss {
            Loss::Linear => loss::pointwise::<loss::Square>(observed, z, curvature),
            Loss::Logistic => loss::pointwise::<loss::Logistic>(observed, z, curvature),
            Loss::Poisson => loss::pointwise::<loss::Poisson>(observed, z, curvature),
            Loss::Softmax => loss::softmax(observed, z, curvature),
        }
    }
}

impl Reduce for Rows<'_> {
    fn reduce(&mut self, x: &[f64], _: &Request, out: &mut [f64]) -> Result<[f64; 2], UserError> {
        let (data, out) = (self.data, Some(out).filter(|out| !out.is_empty()));
        Ok(self.pass.run(&data.matrix, Some(x), out, &mut self.curvature, &|rows, z, h| data.differentiate(rows, z, h)))
    }
}

//! Reports: one self-contained page for a result.
#![allow(missing_docs)]

pub mod compare;

use cycloid::Solution;

/// One method's part in a comparison.
pub struct Run {
    label: String,
    solution: Solution,
}

impl Run {
    pub fn new(label: &str, solution: Solution) -> Self {
        Self { label: label.into(), solution }
    }

    pub fn solution(&self) -> &Solution {
        &self.solution
    }
}

/// A page that is being filled.
pub struct Page {}

impl Page {
    pub fn new(_title: &str) -> Self {
        Self {}
    }

    pub fn warnings(&mut self, _warnings: &[String]) {}

    pub fn verdict_of(&mut self, _solution: &Solution) {}

    /// The convergence of one run, or the comparison of several.
    pub fn convergence(&mut self, _runs: &[Run]) {}

    pub fn render(&self) -> String {
        String::new()
    }
}

//! What can be done at the same point when no step succeeds: finer differences, allowance for noise, a blank memory.

use super::curvature::Memory;
use super::site::Site;
use super::state::{AT_STALL, State};
use crate::vector::all_finite;
use crate::{Halt, Problem};

/// Noise is measured at so many points, this far apart in sizes of the variables: rounded values need the wider steps.
const POINTS: usize = 9;
const SPACINGS: [f64; 2] = [1e-7, 1e-4];
/// It is news at this multiple of what was known, and beyond this share of a function's unit it is no longer noise.
const NEWS: f64 = 4.0;
const MOST_NOISE: f64 = 1e-4;
/// A violation that has fallen to this share has made progress.
const PROGRESS: f64 = 0.9;

impl State {
    /// Takes the derivatives at the present point again, by better differences. False if there are none.
    pub fn sharpens(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        Ok(self.differences.sharpen() && self.reconsider(problem)?)
    }

    /// Differentiates and aims again. False if a derivative is not finite.
    fn reconsider(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        let mut site = self.here.clone();
        if !self.differentiate(problem, &mut site)? {
            return Ok(false);
        }
        self.here = site;
        self.units.measure(problem, &self.here, self.direction.is_elastic);
        self.aim(problem).map(|()| true)
    }

    /// The noise of each cᵢ and then of f along the step, as the median fourth difference, which passes over a kink.
    fn scatter(&self, problem: &mut Problem, spacing: f64) -> Result<Vec<f64>, Halt> {
        let (d, mut table) = (&self.direction.step.d, Vec::new());
        for k in 1..=POINTS {
            let t = spacing * k as f64 / self.units.length(d);
            let step: Vec<f64> = d.iter().map(|d| t * d).collect();
            if !all_finite(&step) {
                return Ok(Vec::new());
            }
            let Site { mut values, fun, .. } = Site::at(problem, self.here.displaced(problem, &step))?;
            values.push(fun);
            table.push(values);
        }
        let median = |i: usize| {
            let fourth = |v: &[Vec<f64>]| (v[0][i] + v[4][i] - 4.0 * (v[1][i] + v[3][i]) + 6.0 * v[2][i]).abs();
            let mut differences: Vec<f64> = table.windows(5).map(fourth).collect();
            differences.sort_by(f64::total_cmp);
            differences[differences.len() / 2]
        };
        Ok((0..table[0].len()).map(median).collect())
    }

    /// Measures the noise of c and f (Moré and Wild, 2011), and aims again if it is more than was allowed for.
    pub fn finds_noise(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        let mut is_news = false;
        for spacing in SPACINGS {
            let (found, units) = (self.scatter(problem, spacing)?, &mut self.units);
            let known = units.noise_of_rows.iter().chain([&units.noise_of_f]);
            let sizes = units.of_rows.iter().copied().chain([units.of_f.max(self.here.fun.abs())]);
            for (((measured, noise), known), size) in units.measured_noise.iter_mut().zip(found).zip(known).zip(sizes) {
                if noise > NEWS * known && noise < MOST_NOISE * size {
                    (*measured, is_news) = (noise, true);
                    self.differences.allow_for(noise / size);
                }
            }
            if is_news {
                return self.reconsider(problem);
            }
        }
        Ok(false)
    }

    /// Clears the memory and aims again, unless that has brought nothing since the last time.
    pub fn forgets(&mut self, problem: &mut Problem) -> Result<bool, Halt> {
        let (fun, excess) = (self.here.fun, self.units.excess(problem, &self.here.values).max(1.0));
        let has_gained = |(earlier_fun, earlier_excess): (f64, f64)| {
            let is_lower = fun < earlier_fun - AT_STALL * self.units.accuracy;
            excess < PROGRESS * earlier_excess || (is_lower && excess <= AT_STALL)
        };
        if self.memory.is_empty() || !self.course.cleared_at.is_none_or(has_gained) {
            return Ok(false);
        }
        (self.course.cleared_at, self.memory) = (Some((fun, excess)), Memory::new(&self.here, &self.units.sizes));
        self.aim(problem).map(|()| true)
    }
}

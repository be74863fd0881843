//! A domain taken block by block.

use std::ops::Range;

use super::Domain;
use super::set::{SLACK, Set, Violation};
use crate::Error;
use crate::error::require;
use crate::vector::{all_finite, max_abs};

/// A domain with the scratch that its operations need.
pub struct Region {
    blocks: Vec<Block>,
}

struct Block {
    range: Range<usize>,
    domain: Domain,
    set: Box<dyn Set>,
}

impl Region {
    /// `domain` must have passed [`Domain::validate`].
    pub fn new(domain: &Domain, n: usize) -> Self {
        let mut region = Self { blocks: Vec::new() };
        region.append(domain, 0..n);
        region
    }

    fn append(&mut self, domain: &Domain, range: Range<usize>) {
        if let Domain::Product(blocks) = domain {
            let shifted = |part: &Range<usize>| range.start + part.start..range.start + part.end;
            return blocks.iter().for_each(|(part, block)| self.append(block, shifted(part)));
        }
        self.blocks.push(Block { set: (domain.kind().set)(domain, range.len()), range, domain: domain.clone() });
    }

    /// The blocks, none of which is a product.
    pub fn blocks(&self) -> impl Iterator<Item = (Range<usize>, &Domain)> {
        self.blocks.iter().map(|block| (block.range.clone(), &block.domain))
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The block with this index.
    pub fn block(&self, index: usize) -> (Range<usize>, &Domain) {
        (self.blocks[index].range.clone(), &self.blocks[index].domain)
    }

    /// The operations on the block with this index.
    pub fn set(&mut self, index: usize) -> &mut dyn Set {
        &mut *self.blocks[index].set
    }

    fn sets(&mut self) -> impl Iterator<Item = (Range<usize>, &mut Box<dyn Set>)> {
        self.blocks.iter_mut().map(|block| (block.range.clone(), &mut block.set))
    }

    pub fn contains(&mut self, x: &[f64]) -> bool {
        all_finite(x) && self.sets().all(|(at, set)| set.violation(&x[at]).is_none())
    }

    /// Checks a user's start, and removes the rounding from its sums, lengths and symmetry.
    pub fn admit(&mut self, x: &mut [f64]) -> Result<(), Error> {
        if let Some(i) = x.iter().position(|x| !x.is_finite()) {
            return Err(Error::entry(i, None, x[i], format!("the start must be finite, but entry {i} is {}", x[i])));
        }
        let given = x.to_vec();
        self.symmetrise(x);
        let is_symmetric = given.iter().zip(&*x).all(|(given, x)| (given - x).abs() <= SLACK * max_abs(&[*given, 1.0]));
        require!(is_symmetric, "the start must be a symmetric (or Hermitian) matrix");
        for Block { range, domain, set } in &mut self.blocks {
            let part = &mut x[range.clone()];
            let (entry, cause) = match set.violation(part) {
                Some(Violation::Entry(i)) => {
                    (Some(range.start + i), format!("entry {} is {}", range.start + i, part[i]))
                }
                Some(Violation::Measure { name, found, wanted }) => {
                    (None, format!("its {name} is {found}, not {wanted}"))
                }
                None => {
                    set.tidy(part);
                    continue;
                }
            };
            let message = format!("the start is outside the domain {}: {cause}", domain.name());
            return Err(Error::OutsideDomain { entry, message });
        }
        Ok(())
    }

    /// A point well inside the domain, of about the size of x.
    pub fn centre_near(&self, x: &[f64]) -> Vec<f64> {
        let mut centre = vec![0.0; x.len()];
        for Block { range, set, .. } in &self.blocks {
            set.centre_near(&x[range.clone()], &mut centre[range.clone()]);
        }
        centre
    }

    /// Keeps the self-adjoint part of each matrix block, which is all that acts on the domain.
    pub fn symmetrise(&self, v: &mut [f64]) {
        self.blocks.iter().for_each(|block| block.set.symmetrise(&mut v[block.range.clone()]));
    }

    /// The Frank-Wolfe gap: the most that the linearised objective can fall. On a bounded convex domain and for a
    /// convex f it bounds f(x) − f*; elsewhere it measures stationarity in the units of f.
    pub fn linear_gain(&mut self, x: &[f64], x0: &[f64], g: &[f64]) -> f64 {
        self.sets().map(|(at, set)| set.linear_gain(&x[at.clone()], &x0[at.clone()], &g[at])).sum()
    }

    /// Moves x to the nearest point of the domain. False if a block has none.
    #[must_use]
    pub fn project(&mut self, x: &mut [f64]) -> bool {
        self.sets().all(|(at, set)| set.project(&mut x[at]))
    }

    /// Projects v on the tangent space at x of each block that is a manifold.
    pub fn tangent(&mut self, x: &[f64], v: &mut [f64]) {
        self.sets().for_each(|(at, set)| set.tangent(&x[at.clone()], &mut v[at]));
    }
}

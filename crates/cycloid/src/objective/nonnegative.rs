//! The structure of likelihoods over weights, intensities and states.

pub trait Nonnegative {}

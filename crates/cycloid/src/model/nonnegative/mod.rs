//! Likelihoods over weights, intensities and states.

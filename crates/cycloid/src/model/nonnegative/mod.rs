//! Models over weights, intensities and states.

mod calibration;
mod convolution;
mod deconvolution;
mod design;
mod ending;
mod image;
mod likelihood;
mod mixture;
mod normal_means;
mod photons;
mod poisson_inverse;
mod portfolio;
mod tomography;
mod variation;

pub use convolution::Boundary;
pub use deconvolution::{Deconvolution, DeconvolutionBuilder};
pub use design::{Design, Runs};
pub use image::Image;
pub use mixture::{Mixture, MixturePartition};
pub use normal_means::{Grid, Moderation, NormalMeans, Posterior};
pub use poisson_inverse::PoissonInverse;
pub use portfolio::{Portfolio, Record};
pub use tomography::Tomography;

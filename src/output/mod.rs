//! What the command writes: files, CSV, and text for people.

mod csv;
mod file;
mod meter;
mod image;
pub(crate) mod text;

pub(crate) use csv::CsvWriter;
pub(crate) use file::OutputFile;
pub(crate) use meter::Meter;
pub(crate) use image::ImageFile;

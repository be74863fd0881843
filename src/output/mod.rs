//! What the command writes: files, CSV, and text for people.

mod csv;
mod figure;
mod file;
mod image;
mod meter;

pub(crate) use csv::CsvWriter;
pub(crate) use cycloid_kit::text;
pub(crate) use file::OutputFile;
pub(crate) use image::ImageFile;
pub(crate) use meter::Meter;

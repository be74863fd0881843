//! A data set as Spark, Dask and Arrow write it: a folder of parts, perhaps in folders such as `year=2024`.

use std::io;
use std::path::{Path, PathBuf};

/// Deeper folders are a circle of links.
const DEEPEST: usize = 16;
/// Hive's name for a partition whose value is missing.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) struct Part {
    pub path: PathBuf,
    /// The columns that its folders stand for, with their values.
    pub keys: Vec<(String, String)>,
}

/// A file alone, or the files below a folder in the order of their numbers. Markers and checksums are passed over.
pub(super) fn parts(path: &Path) -> io::Result<Vec<Part>> {
    let mut parts = Vec::new();
    gather(Part { path: path.to_owned(), keys: Vec::new() }, 0, &mut parts)?;
    Ok(parts)
}

fn gather(place: Part, depth: usize, parts: &mut Vec<Part>) -> io::Result<()> {
    if !place.path.is_dir() {
        parts.push(place);
        return Ok(());
    }
    if depth == DEEPEST {
        return Err(io::Error::other(format!("its folders are nested more than {DEEPEST} deep")));
    }
    let names = place.path.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let mut names: Vec<_> = names.iter().map(|name| (name.to_string_lossy(), name)).collect();
    names.sort_by_cached_key(|(name, _)| natural_order(name));
    for (name, entry) in names {
        let path = place.path.join(entry);
        let key = name.split_once('=').filter(|_| path.is_dir());
        if key.is_some() || !name.starts_with(['_', '.']) {
            let key = key
                .map(|(key, value)| (unescaped(key), if value == NO_VALUE { String::new() } else { unescaped(value) }));
            gather(Part { path, keys: place.keys.iter().cloned().chain(key).collect() }, depth + 1, parts)?;
        }
    }
    Ok(())
}

/// A key under which part 2 comes before part 10.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}

fn unescaped(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into()
}

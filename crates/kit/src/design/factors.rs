//! The candidates that some factors and a blend make together.

use std::path::Path;

use super::{Request, Terms};
use crate::error::{Error, Result, quoted, refuse, require};
use crate::table::{Table, number};

const MOST_CANDIDATES: usize = 1_000_000;
/// A formula may bend anywhere, so its ranges get the most of these levels that keep the candidates below `AMPLE`.
const FINE_LEVELS: [usize; 4] = [21, 11, 5, 3];
const AMPLE: f64 = 20_000.0;
/// Shares in sixths include the halves and thirds on which optimal blends lie.
const BLEND_PARTS: usize = 6;

enum Factor<'t> {
    Range(f64, f64),
    Numbers(Vec<f64>),
    Labels(Vec<&'t str>),
}

/// Every combination of the levels of `factors`, each spelled `name=low:high`, `name=low:high:step` or `name=a,b,c`,
/// and of the shares of the `blend`'s parts.
pub fn factorial(factors: &[String], blend: &[String], request: Request) -> Result<Table> {
    require!(blend.len() != 1, "a blend needs at least two parts, as in --blend flour,water,oil");
    let (names, factors): (Vec<&str>, Vec<Factor>) =
        factors.iter().map(|text| parse(text)).collect::<Result<Vec<_>>>()?.into_iter().unzip();
    let names = names.into_iter().chain(blend.iter().map(String::as_str)).map(String::from).collect();
    let mut table = Table::new(Path::new("the factors"), names);

    let ranges = factors.iter().filter(|factor| matches!(factor, Factor::Range(..))).count();
    let count = match (request.formula, request.terms) {
        (Some(_), _) => FINE_LEVELS.into_iter().find(|&count| (count as f64).powf(ranges as f64) <= AMPLE).unwrap_or(3),
        (None, Some(Terms::Quadratic)) => 3,
        (None, _) => 2,
    };
    // For each factor, and for the blend, the cells of each of its settings.
    let mut settings: Vec<Vec<Vec<f64>>> = Vec::new();
    for factor in factors {
        let cells = match factor {
            Factor::Range(low, high) => {
                (0..count).map(|k| tidy(low + (high - low) * k as f64 / (count - 1) as f64, high - low)).collect()
            }
            Factor::Numbers(numbers) => numbers,
            Factor::Labels(labels) => labels.into_iter().map(|label| table.text_cell(label)).collect::<Result<_>>()?,
        };
        settings.push(cells.into_iter().map(|cell| vec![cell]).collect());
    }
    let blends = (1..=BLEND_PARTS).map(|k| (blend.len().max(1) - 1 + k) as f64 / k as f64).product::<f64>();
    let rows = settings.iter().map(|levels| levels.len() as f64).product::<f64>() * blends.round();
    require!(
        rows <= MOST_CANDIDATES as f64,
        "the factors make {rows} candidates, which is past the limit of {MOST_CANDIDATES}; give a table of fewer"
    );
    settings.extend((!blend.is_empty()).then(|| shares(blend.len(), BLEND_PARTS)));
    for row in 0..rows as usize {
        let mut stride = rows as usize;
        for levels in &settings {
            stride /= levels.len();
            table.cells.extend(&levels[row / stride % levels.len()]);
        }
        table.end_row(None);
    }
    table.finished(None)
}

/// All ways to deal `left` sixths among some parts.
fn shares(parts: usize, left: usize) -> Vec<Vec<f64>> {
    let share = |sixths: usize| sixths as f64 / BLEND_PARTS as f64;
    if parts == 1 {
        return vec![vec![share(left)]];
    }
    let with_first =
        |first: usize| shares(parts - 1, left - first).into_iter().map(move |rest| [vec![share(first)], rest].concat());
    (0..=left).rev().flat_map(with_first).collect()
}

/// A level without the rounding that would print 0.3 as 0.30000000000000004.
fn tidy(level: f64, range: f64) -> f64 {
    let decimals = (9.0 - range.log10()).clamp(0.0, 300.0) as usize;
    format!("{level:.decimals$}").parse::<f64>().map_or(level, |level| level + 0.0)
}

fn parse(text: &str) -> Result<(&str, Factor<'_>)> {
    let fault = |cause: &str| Error(format!("--factor {}: {cause}", quoted(text)));
    let usage = "write NAME=LOW:HIGH, NAME=LOW:HIGH:STEP or NAME=A,B,C";
    let (name, levels) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or_else(|| fault(usage))?;
    let numbers = |words: &[&str]| -> Option<Vec<f64>> {
        words.iter().map(|word| number::plain(word.as_bytes()).filter(|number| number.is_finite())).collect()
    };
    let is_list = levels.contains(',');
    let words: Vec<&str> = levels.split(if is_list { ',' } else { ':' }).map(str::trim).collect();
    let factor = match (is_list, numbers(&words).as_deref()) {
        (true, _) if words.contains(&"") => return Err(fault("a level is empty")),
        (true, _) if words.iter().filter(|word| word.contains(':')).count() == 1 => {
            return Err(fault("a range cannot be one of a list; write decimals with a point"));
        }
        (true, Some(numbers)) => Factor::Numbers(numbers.to_vec()),
        (true, None) => Factor::Labels(words),
        (false, Some(&[low, high, ..])) if !(high - low).is_normal() || low > high => {
            return Err(fault("the range must run from a lower number to a higher one"));
        }
        (false, Some(&[low, high])) => Factor::Range(low, high),
        (false, Some(&[low, high, step])) => {
            let steps = tidy((high - low) / step, 1.0).floor();
            if !(1.0..MOST_CANDIDATES as f64).contains(&steps) {
                refuse!(
                    "--factor {}: the step must fit into the range from 1 to {MOST_CANDIDATES} times",
                    quoted(text)
                );
            }
            Factor::Numbers((0..=steps as usize).map(|k| tidy(low + step * k as f64, step)).collect())
        }
        (false, _) => return Err(fault(usage)),
    };
    Ok((name.trim(), factor))
}

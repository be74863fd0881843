//! The flags that choose among a table's rows and columns, for every command that has them.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use cycloid_kit::rows::Missing;
use cycloid_kit::table::{Reading, Table};
use cycloid_kit::terms::ModelFormula;

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct MissingFlag {
    /// What to do about a row with a missing value. Output with a line for each row keeps a dropped one, blank
    #[arg(long, value_name = "WHAT", default_value = "error", ignore_case = true, value_parser = missing_rules())]
    pub missing: Missing,
}

fn missing_rules() -> impl TypedValueParser<Value = Missing> {
    PossibleValuesParser::new(["error", "drop"]).try_map(|word| word.parse())
}

/// The columns that a flag lists. A comma separates names, unless it is part of one.
pub(crate) fn columns_named(table: &Table, flag: &str, lists: &[String]) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for list in lists {
        let names = if table.find(list)?.is_some() { vec![list.as_str()] } else { list.split(',').collect() };
        for name in names {
            columns.push(table.column(name).map_err(|cause| Error(format!("{flag}: {cause}")))?);
        }
    }
    Ok(columns)
}

/// How to read the columns that `--categorical` or a formula takes as labels, so that a code keeps its digits.
pub(crate) fn label_readings(lists: &[String], formula: Option<&ModelFormula>) -> Vec<(String, Reading)> {
    let listed = lists.iter().flat_map(|list| list.split(',').chain([list.as_str()]));
    let labels = listed.chain(formula.into_iter().flat_map(ModelFormula::categories));
    labels.map(|name| (name.into(), Reading::Label)).collect()
}

//! The parser of model formulas: any text gets an answer, and the operators obey their laws.

use std::collections::BTreeSet;

use cycloid_kit::error::Result;
use cycloid_kit::observations::{Roles, Sample};
use cycloid_kit::rows::Missing;
use cycloid_kit::table::Table;
use cycloid_kit::terms::{Choice, Coding, ModelFormula, Plan};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

const ROWS: usize = 12;

/// The features of a formula on a table of numbers, each as the set of its factors.
fn features(text: &str, names: &[&str]) -> Result<BTreeSet<BTreeSet<String>>> {
    let mut table = Table::frame("t", names.iter().map(|&name| name.into()).collect(), ROWS)?;
    for column in 0..names.len() {
        table.fill_numbers(column, &(0..ROWS).map(|row| (1 + row * (column + 2) % 7) as f64).collect::<Vec<_>>())?;
    }
    let formula = ModelFormula::parse(text)?;
    let plan = Plan::new(&table, Choice { formula: Some(&formula), ..Choice::default() })?;
    let sample = Sample::new(table, &plan, Roles::default())?;
    let encoder = sample.learn(Missing::Error)?.encoder(Coding::Baseline)?;
    let (names, matrix) = (encoder.features(), encoder.encode(sample.table(), sample.rows())?.into_matrix()?);
    assert_eq!((matrix.rows(), matrix.columns()), (ROWS, names.len()));
    Ok(names.iter().map(|name| name.split(':').map(String::from).collect()).collect())
}

fn terms(text: &str) -> BTreeSet<BTreeSet<String>> {
    features(text, &["a", "b", "c", "d"]).unwrap()
}

fn formulas() -> impl Strategy<Value = String> {
    select(vec!["a", "b", "c", "d", "log(a)", "`b`"]).prop_map(String::from).prop_recursive(3, 8, 2, |inner| {
        (inner.clone(), select(vec!["+", ":", "*", "/"]), inner).prop_map(|(a, sign, b)| format!("({a} {sign} {b})"))
    })
}

fn pieces() -> impl Strategy<Value = &'static str> {
    let all = "a b c ` \" ( ) [ ] { } , = ~ + - * / : ^ %in% . 0 1 2 3 1e308 é − > == C( I( Q( bs( ns( poly( log( offset( \
               scale( df= degree= knots= base= levels= c( TRUE Treatment( bs(a, ns(b, C(c, poly(a, ) ) + +";
    select(all.split(' ').chain([" "]).collect::<Vec<_>>())
}

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn the_operators_obey_their_laws(x in formulas(), y in formulas(), z in formulas()) {
        prop_assert_eq!(terms(&format!("{x} * {y}")), terms(&format!("{y} + {x} + {y}:{x}")));
        prop_assert_eq!(terms(&format!("({x} + {y}):{z}")), terms(&format!("{x}:{z} + {y} %in% {z}")));
        prop_assert_eq!(terms(&format!("({x} + {y})^2")), terms(&format!("({x} + {y}) * ({x} + {y})")));
        prop_assert_eq!(terms(&format!("{x} + {y} - {y}")), &terms(&x) - &terms(&y));
    }
}

proptest! {
    #![proptest_config(config(5000))]

    #[test]
    fn any_text_is_read_or_refused(parts in prop::collection::vec(pieces(), 0..9), noise in ".{0,12}") {
        for text in [parts.concat(), noise] {
            prop_assert!(features(&text, &["a", "b", "c"]).map_or_else(|error| !error.0.is_empty(), |_| true));
        }
    }
}

#[test]
fn the_dot_is_every_other_column_however_it_is_spelled() {
    assert_eq!(terms("A ~ . − d"), terms("b + c"));
    assert_eq!(terms("log(a) ~ .^2 + -1"), terms("b*c*d - b:c:d"));
}

#[test]
fn a_formula_past_a_limit_is_refused() {
    let names: Vec<String> = (0..300).map(|column| format!("x{column}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    for (text, limit) in [
        (".^2".into(), "20000 terms"),
        (names[..9].join(":"), "8 variables"),
        ("(".repeat(51), "50 deep"),
        ("x1 + ".repeat(20_001), "100000 bytes"),
    ] {
        assert!(features(&text, &names).unwrap_err().0.contains(limit), "{limit}");
    }
}

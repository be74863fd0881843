//! Formulas: the grammar, derivatives against closed forms and differences, and errors on any text.

use cycloid::Objective;
use cycloid::formula::{Formula, TimeFormula, functions};
use cycloid::objective::Curvature;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn at(text: &str, x: f64) -> f64 {
    Formula::new(text, &["x"]).unwrap().value(&[x])
}

fn error(text: &str) -> String {
    Formula::new(text, &["x", "y"]).unwrap_err().to_string()
}

/// f, f′, f″ and f‴ of a formula in x.
fn derivatives(text: &str, x: f64) -> [f64; 4] {
    let mut f = Formula::new(text, &["x"]).unwrap();
    let [mut first, mut second, mut third] = [[0.0]; 3];
    let value = f.eval(&[x], Some(&mut first)).unwrap();
    f.hessian(&[x], &mut second).unwrap();
    f.third(&[x], &[1.0], &mut third).unwrap();
    [value, first[0], second[0], third[0]]
}

#[test]
fn operators_bind_as_in_mathematics() {
    let cases = [
        ("-x^2", -9.0),
        ("2^x^2", 512.0),
        ("2^-x", 0.125),
        ("2^-x*8", 1.0),
        ("x-2-1", 0.0),
        ("36/x/2", 6.0),
        ("36/-x/2", -6.0),
        ("2*x**2", 18.0),
        ("--x + +1", 4.0),
        ("1.5e1 - .5E+1 + 2.", 12.0),
        ("(-x)^3", -27.0),
        ("max(1, x, 2) + min(x, -1) + pow(x, 2)", 11.0),
        ("\u{feff}2×x² −\u{a0}6÷x\r\n", 16.0),
        ("x¹⁰", 59049.0),
        ("LN(e) + Cos(pi) + arctan(0)", 0.0),
    ];
    for (text, value) in cases {
        assert_eq!(at(text, 3.0), value, "{text}");
    }
}

#[test]
fn variables_keep_their_order() {
    assert_eq!(Formula::parse("b*pi + θ_1 - x[0]*b").unwrap().variables(), ["b", "θ_1", "x[0]"]);
    let mut named = Formula::new("e - a", &["a", "idle", "e"]).unwrap();
    assert_eq!((named.value(&[1.0, 0.0, 5.0]), named.unused()), (4.0, vec!["idle"]));
    assert!(named.eval(&[1.0], None).is_err());
    assert!(Formula::new("x", &["x", "x"]).is_err() && Formula::new("x", &["x", "2y"]).is_err());
}

#[test]
fn each_function_has_its_own_derivatives() {
    let calls = functions().into_iter().filter(|name| !["min", "max", "pow"].contains(name));
    let others = ["x^2", "x^3", "x^4", "x^5", "x^-1.5", "x^x", "2^x", "1/x", "max(x^3, 0)"];
    for text in calls.map(|name| format!("{name}(x)")).chain(others.map(String::from)) {
        for x in [0.3, 0.8, -0.6, 1.7].into_iter().filter(|&x| at(&text, x).is_finite()) {
            let h = 1e-5;
            let [below, here, above] = [x - h, x, x + h].map(|x| derivatives(&text, x));
            for order in 0..3 {
                let difference = (above[order] - below[order]) / (2.0 * h);
                let exact = here[order + 1];
                assert!((difference - exact).abs() < 1e-6 * exact.abs().max(1.0), "{text} at {x}, order {order}");
            }
        }
    }
}

#[test]
fn derivatives_survive_zeros_and_extremes() {
    assert_eq!(derivatives("x^1", 0.0), [0.0, 1.0, 0.0, 0.0]);
    assert_eq!(derivatives("abs(x)^3.5", 0.0), [0.0; 4]);
    assert_eq!(derivatives("0^x", 2.0), [0.0; 4]);
    assert_eq!(derivatives("max(1, sqrt(x))", 0.0), [1.0, 0.0, 0.0, 0.0]);
    assert_eq!(derivatives("tanh(x)", 1e3), [1.0, 0.0, 0.0, 0.0]);
    assert_eq!(derivatives("softplus(x)", 1e3), [1e3, 1.0, 0.0, 0.0]);
    assert_eq!(derivatives("logcosh(x)", -1e3)[..2], [1e3 - 2f64.ln(), -1.0]);
    assert!((at("logcosh(x)", 1e-10) / 5e-21 - 1.0).abs() < 1e-15);
    assert!(at("max(log(x), 0)", -1.0).is_nan() && at("min(0, log(x))", -1.0).is_nan());
}

#[test]
fn rosenbrock_matches_its_closed_form() {
    let mut f = Formula::new("100*(y-x^2)^2 + (1-x)^2", &["x", "y"]).unwrap();
    let (x, v) = ([2.0, 3.0], [1.0, -2.0]);
    let (mut grad, mut hessian, mut product, mut third) = ([0.0; 2], [0.0; 4], [0.0; 2], [0.0; 2]);
    assert_eq!((f.eval(&x, Some(&mut grad)).unwrap(), grad), (101.0, [802.0, -200.0]));
    assert!(f.hessian(&x, &mut hessian).unwrap() && f.product(&x, &v, &mut product).unwrap());
    assert!(f.third(&x, &v, &mut third).unwrap());
    assert_eq!((hessian, product, third), ([3602.0, -800.0, -800.0, 200.0], [5202.0, -1200.0], [6400.0, -400.0]));
}

#[test]
fn a_formula_in_time_has_its_rates() {
    assert_eq!(TimeFormula::new("t^3 + 1").unwrap().derivatives(2.0), [9.0, 12.0, 12.0]);
    assert_eq!(TimeFormula::new("4").unwrap().value_and_rate(2.0), (4.0, 0.0));
    assert!(TimeFormula::new("p*log(t)").unwrap_err().to_string().contains("'p' has no value"));
}

#[test]
fn an_error_points_at_its_place() {
    let cases = [
        ("x + 2y", 5, "operator is missing"),
        ("x * (y + 1", 4, "never closed"),
        ("x + y)", 5, "closes nothing"),
        ("x + * y", 4, "must come here"),
        ("x +", 3, "it ends"),
        ("x² + z", 5, "'z' has no value"),
        ("x(y + 1)", 0, "not a function"),
        ("1 + sin x", 4, "is a function"),
        ("0,5*x", 1, "decimals with a point"),
        ("x + log(x, 2)", 4, "one argument"),
        ("x + log(-1)", 4, "NaN"),
        ("x/0", 1, "divides by 0"),
        ("1.2.3*x", 0, "not a finite number"),
        ("x*1e999", 2, "not a finite number"),
        ("np.exp(x)", 2, "without a prefix"),
        ("|x|", 0, "abs(x)"),
    ];
    for (text, column, cause) in cases {
        let message = error(text);
        assert!(message.contains(cause), "{message}");
        assert!(message.ends_with(&format!("\n  {text}\n  {}^", " ".repeat(column))), "{message}");
    }
}

#[test]
fn limits_are_stated_and_hold() {
    let nested = |depth| format!("{}x{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(at(&nested(200), 2.0), 2.0);
    for deep in [nested(201), "-".repeat(100_000) + "x", "x^".repeat(100_000) + "x", "exp(".repeat(100_000)] {
        let message = error(&deep);
        assert!(message.contains("nested more than 200") && message.len() < 300, "{message}");
    }
    assert_eq!(derivatives(&("x+".repeat(499_999) + "x"), 1.0)[..2], [5e5, 5e5]);
    assert!(error(&"x+".repeat(500_001)).contains("the limit is 1000000"));
}

/// Formulas in x and y that are smooth everywhere.
fn smooth() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![Just("x".to_owned()), Just("y".to_owned()), (-2.0..2.0).prop_map(|c: f64| format!("({c})"))];
    let forms = ["(A+B)", "(A-B)", "(A*B)", "(A/(2+cos(B)))", "sin(A)", "tanh(A)^3", "(2+sin(A))^atan(B)", "(-A)"];
    leaf.prop_recursive(4, 24, 2, move |inner| {
        (prop::sample::select(forms.to_vec()), inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    })
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_derivative_is_the_slope_of_the_last(text in smooth(), x in [-1.0..1.0, -1.0..1.0], v in [-1.0..1.0, -1.0..1.0]) {
        let mut f = Formula::new(&text, &["x", "y"]).unwrap();
        let h = 1e-6;
        let [below, here, above] = [-h, 0.0, h].map(|step: f64| {
            let x = [x[0] + step * v[0], x[1] + step * v[1]];
            let [mut grad, mut product, mut third] = [[0.0; 2]; 3];
            let value = f.eval(&x, Some(&mut grad)).unwrap();
            f.product(&x, &v, &mut product).unwrap();
            f.third(&x, &v, &mut third).unwrap();
            let slope = grad[0] * v[0] + grad[1] * v[1];
            [(value, slope), (grad[0], product[0]), (grad[1], product[1]), (product[0], third[0]), (product[1], third[1])]
        });
        for k in 0..5 {
            prop_assert!(((above[k].0 - below[k].0) / (2.0 * h) - here[k].1).abs() < 1e-6 * here[k].1.abs().max(1.0));
        }
    }

    #[test]
    fn any_text_is_read_or_refused(text in r"(x|y|e|[0-9]|[-+*/^(),. \[\]²−]|sin|max|pow|\PC){0,14}") {
        match Formula::parse(&text) {
            Ok(mut f) => {
                let x = vec![0.5; f.variables().len()];
                prop_assert!(f.eval(&x, Some(&mut x.clone())).is_ok());
            }
            Err(error) => prop_assert!(error.to_string().ends_with('^') || text.trim().is_empty()),
        }
    }
}

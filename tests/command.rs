//! The command's contract: its JSON fields, exit statuses, messages and model files.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

const WDBC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/wdbc.csv");
const STORED_MODEL: &str = include_str!("stored/model-1.json");
/// y = 1 + 2a − b exactly.
const PLANE: &str = "y,a,b\n1,0,0\n3,1,0\n0,0,1\n2,1,1\n2,2,3\n";
const ROSENBROCK: &str = "minimize 100*(y-x^2)^2+(1-x)^2 --start x=-1.2,y=1";

/// An empty folder in which to run the command.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, line: &str, status: i32) -> Output {
        let words = line.split(' ').map(|word| if word == "WDBC" { WDBC } else { word });
        let output = Command::new(env!("CARGO_BIN_EXE_cycloid")).args(words).current_dir(&self.0).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
        output
    }

    fn text(&self, line: &str) -> String {
        String::from_utf8(self.run(line, 0).stdout).unwrap()
    }

    fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_slice(&self.run(&format!("{line} --json"), status).stdout).unwrap()
    }

    /// The command must refuse, print no result, and say each of the `parts`.
    fn refuses(&self, line: &str, parts: &[&str]) {
        let Output { stdout, stderr, .. } = self.run(line, 2);
        let message = String::from_utf8(stderr).unwrap();
        assert!(stdout.is_empty() && parts.iter().all(|part| message.contains(part)), "{line}\n{message}");
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: &[f64], tolerance: f64) {
    let found: Vec<f64> =
        serde_json::from_value(if found.is_array() { found.clone() } else { json!([found]) }).unwrap();
    let is_near = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{found:?} is not {expected:?}");
}

#[test]
fn a_fit_has_the_fields_of_a_result_and_its_own() {
    let fit = Folder::with(&[]).json("fit logistic WDBC --target diagnosis --l2 0.01", 0);
    assert_eq!(json!([fit["success"], fit["status"], fit["reason"]]), json!([true, 0, "converged"]));
    assert_eq!(json!([fit["rows"], fit["classes"], fit["features"][0]]), json!([569, ["B", "M"], "mean_radius"]));
    // The optimum that scikit-learn's Newton solver finds.
    assert_near(&fit["fun"], &[0.1029973072126405], 1e-8);
    assert_near(&fit["gap"], &[5e-9], 5e-9);
    assert_near(&fit["intercept"], &[-34.168], 0.05);
    assert!(fit["message"].is_string() && fit["method"].is_string());
    assert!(["nit", "nfev", "njev", "nhev"].iter().all(|count| fit[count].is_u64()));
    let length = |list: &Value| list.as_array().unwrap().len() as u64;
    assert_eq!([length(&fit["features"]), length(&fit["coef"]), length(&fit["x"])], [30, 30, 31]);
    assert_eq!(length(&fit["trace"]["fun"]), fit["nit"].as_u64().unwrap() + 1);
}

#[test]
fn a_run_that_falls_short_exits_with_1_and_keeps_its_point() {
    let folder = Folder::with(&[]);
    for (line, reason) in [
        (format!("{ROSENBROCK} --max-iter 2"), "max-iterations"),
        (format!("{ROSENBROCK} --max-time 0"), "max-time"),
        ("minimize x+y^2 --start x=0,y=1".into(), "unbounded"),
        ("fit logistic WDBC --target diagnosis".into(), "no-minimiser"),
    ] {
        let result = folder.json(&line, 1);
        assert_eq!(json!([result["success"], result["reason"]]), json!([false, reason]));
        assert!(result["status"] != 0 && result["x"][0].is_f64(), "{line}");
    }
}

#[test]
fn a_formula_is_minimised_over_its_domain() {
    let folder = Folder::with(&[]);
    let free = folder.json(ROSENBROCK, 0);
    assert_near(&free["x"], &[1.0, 1.0], 1e-5);
    assert_eq!(json!([free["variables"], free["gap"]]), json!([["x", "y"], null]));
    assert_near(&folder.json(&format!("{ROSENBROCK} --bounds x=:0.5"), 0)["x"], &[0.5, 0.25], 1e-5);
    assert_near(&folder.json("minimize -log(x)+40*x --start x=0.5 --domain orthant", 0)["x"], &[0.025], 1e-6);
    assert_near(&folder.json("minimize (x-1)^2+(y-0.2)^2 --start x=0,y=1 --l1 1", 0)["x"], &[0.5, 0.0], 1e-6);
    let shares = folder.json("minimize -3*log(a)-log(b) --start a=0.5,b=0.5 --domain simplex --convex", 0);
    assert_near(&shares["x"], &[0.75, 0.25], 1e-4);
    assert_near(&shares["gap"], &[0.0], 1e-8);
}

#[test]
fn a_formula_is_minimised_under_constraints() {
    let (folder, line) = (Folder::with(&[]), "minimize -3*x-4*y --start x=0,y=0 --constraint");
    for (disc, multiplier) in [("x^2+y^2<=25", -0.5), ("25≥x²+y²", -0.5), ("1<x^2+y^2<25", -0.5), ("25-x^2==y^2", 0.5)]
    {
        let found = folder.json(&format!("{line} {disc} --constraint -x<=9"), 0);
        assert_near(&found["x"], &[3.0, 4.0], 1e-6);
        assert_near(&found["multipliers"], &[multiplier, 0.0], 1e-6);
        assert_near(&found["violation"], &[0.0], 1e-8);
    }
    assert_near(&folder.json(&format!("{line} x^2+y^2<=25 --constraint x+1=2-y"), 0)["x"], &[-3.0, 4.0], 1e-6);
    assert_eq!(folder.json(&format!("{line} x^2+y^2<=1 --constraint x>=2"), 1)["reason"], "infeasible");
    for (constraint, cause) in
        [("x+y", "needs <="), ("x<=", "missing"), ("x<=z", "z"), ("x!=1", "exclude"), ("1<x>2", "chain")]
    {
        folder.refuses(&format!("{line} {constraint}"), &["--constraint", cause]);
    }
}

#[test]
fn bad_usage_names_the_argument() {
    let folder = Folder::with(&[("d.csv", PLANE)]);
    for (line, parts) in [
        ("minimize x+*y --start x=0,y=0", &["\n  x+*y\n    ^"][..]),
        ("minimize x+y --start x=0", &["'y'"]),
        ("minimize x^2 --start x=0,x=1", &["--start", "twice"]),
        ("minimize x^2 --start x=nan", &["--start", "'nan'"]),
        ("minimize x^2 --start x=0 --bounds z=0:1", &["--bounds", "'z'"]),
        ("minimize x^2 --start x=0 --bounds x=2:1", &["--bounds", "at least 2"]),
        ("minimize x^2 --start x=-1 --domain orthant", &["orthant"]),
        ("minimize log(x) --start x=-1", &["not finite at the start"]),
        ("minimize x^2 --start x=1 --geometry flat", &["'flat'", "euclidean"]),
        ("fit linear missing.csv --target y --method auto --method newtn", &["'newtn'", "nesterov"]),
        ("fit linear d.csv --target y --method gradient:speed=1", &["'speed'", "step"]),
        ("fit linear d.csv --target y --l2 -1", &["--l2"]),
        ("fit linear d.csv --target y --tol nan", &["--tol"]),
        ("fit linear d.csv --target y --threads 0", &["--threads"]),
        ("fit linear d.csv --target y --drop c", &["--drop", "'c'"]),
        ("fit linear d.csv --target y --exposure a", &["--exposure", "poisson"]),
        ("fit linear d.csv", &["--target", "'y', 'a', 'b'"]),
        ("fit probit d.csv --target y", &["logistic"]),
    ] {
        folder.refuses(line, parts);
    }
}

#[test]
fn bad_data_is_named_by_its_place_and_leaves_the_output_alone() {
    for (model, data, parts) in [
        ("linear", "z,a\n1,2\n2,3\n", &["no column 'y'", "'z', 'a'"][..]),
        ("linear", "y,a,b\n1,2,3\n2,3\n4,5,7\n", &["row 2 (line 3)", "2 fields"]),
        ("linear", "y,a,b\n1,2,3\n2,3,4,5\n4,5,7\n", &["row 2 (line 3)", "4 fields"]),
        ("linear", "y,a\n1,2\n2,abc\n4,5\n", &["row 2 (line 3), column 'a'", "'abc'", "--categorical"]),
        ("linear", "y,a\n1,2\n\n2,\n4,5\n", &["row 2 (line 4), column 'a'", "blank"]),
        ("linear", "y,a\n1,2\n2,3\n4,NaN\n", &["row 3 (line 4), column 'a'", "missing"]),
        ("linear", "y,a\n1,2\n2,-inf\n4,5\n", &["row 2 (line 3), column 'a'", "finite"]),
        ("linear", "y,a\nNA,2\n2,3\n4,5\n", &["row 1 (line 2), column 'y'", "missing"]),
        ("linear", "y,a\n1,u\n2,\n4,v\n", &["row 2 (line 3), column 'a'", "blank"]),
        ("linear", "y,a\n1,$2\n2,$3\n4,$5\n", &["column 'a'", "'$2'"]),
        ("linear", "y,a,a\n1,2,3\n2,3,5\n", &["two columns named 'a'"]),
        ("linear", "y;a\n1;1.234\n2;2.345\n", &["line 2", "'1.234'", "--decimal"]),
        ("linear", "y,a\n", &["no rows"]),
        ("linear", "", &["empty"]),
        ("logistic", "y,a\nu,1\nu,2\n", &["column 'y'", "only one class"]),
        ("logistic", "y,a\nu,1\nv,2\nw,3\n", &["column 'y'", "softmax"]),
        ("poisson", "y,a\n1,1\n-2,2\n", &["row 2 (line 3), column 'y'", "-2"]),
        ("linear --weights w", "y,a,w\n1,1,1\n2,2,-1\n", &["row 2 (line 3), column 'w'", "-1"]),
        ("poisson --exposure t", "y,a,t\n1,1,0\n2,2,1\n", &["row 1 (line 2), column 't'", "positive"]),
        ("linear --weights short.csv", PLANE, &["short.csv has 2 rows", "needs 5"]),
    ] {
        let folder = Folder::with(&[("d.csv", data), ("short.csv", "w\n1\n2\n"), ("m.json", "old"), ("r.html", "old")]);
        folder.refuses(
            &format!("fit {model} d.csv --target y --out m.json --report r.html"),
            &[parts, &["d.csv"]].concat(),
        );
        assert_eq!([folder.read("m.json"), folder.read("r.html")], ["old", "old"]);
        assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 4);
    }
    Folder::with(&[]).refuses("fit linear gone.csv --target y", &["cannot read gone.csv"]);
}

#[test]
fn an_output_is_checked_before_the_data_is_read() {
    let folder = Folder::with(&[("d.csv", "not a table")]);
    for flag in ["--out", "--report", "--checkpoint"] {
        folder.refuses(&format!("fit linear d.csv --target y {flag} gone/file"), &["gone does not exist"]);
        folder.refuses(&format!("fit linear d.csv --target y {flag} ."), &["names a folder"]);
        folder.refuses(&format!("fit linear d.csv --target y {flag} ./d.csv"), &["also an input"]);
    }
    folder.refuses("fit linear d.csv --target y --out a --report a", &["also another output"]);
    folder.refuses("fit linear d.csv --target y --checkpoint -", &["--checkpoint", "file"]);
}

#[test]
fn text_becomes_indicators_with_a_baseline_unless_penalised() {
    let folder = Folder::with(&[("d.csv", "y,g,k\n1,b,10\n3,b,9\n7,a,10\n9,a,9\n5,c,10\n7,c,9\n")]);
    let plain = folder.json("fit linear d.csv --target y --categorical k", 0);
    assert_eq!(plain["features"], json!(["g=b", "g=c", "k=10"]));
    assert_near(&plain["x"], &[-6.0, -2.0, -2.0, 9.0], 1e-6);
    let penalised = folder.json("fit linear d.csv --target y --l2 1", 0);
    assert_eq!(penalised["features"], json!(["g=a", "g=b", "g=c", "k"]));
}

#[test]
fn a_code_keeps_its_digits() {
    let folder = Folder::with(&[("d.csv", "y,k\n1,007\n2,7\n2,7.0\n3,9007199254740993\n4,9007199254740992\n5,1\n")]);
    let fit = folder.json("fit linear d.csv --target y --categorical K --out m.json", 0);
    assert_eq!(fit["features"], json!(["k=007", "k=7", "k=9007199254740992", "k=9007199254740993"]));
    assert_near(&folder.json("predict m.json d.csv", 0)["predictions"], &[1.0, 2.0, 2.0, 3.0, 4.0, 5.0], 1e-3);
}

#[test]
fn a_weight_repeats_a_row_and_zero_removes_it() {
    let folder = Folder::with(&[
        ("weighted.csv", "y,a,g,w\n1,0,u,2\n3,1,v,1\nNA,,unheard,0\n2,3,u,1\n6,2,v,1\n"),
        ("repeated.csv", "y,a,g\n1,0,u\n1,0,u\n3,1,v\n2,3,u\n6,2,v\n"),
    ]);
    let weighted = folder.json("fit poisson weighted.csv --target y --weights w --l2 0.1 --tol 1e-12", 0);
    let repeated = folder.json("fit poisson repeated.csv --target y --l2 0.1 --tol 1e-12", 0);
    assert_eq!(json!([weighted["rows"], weighted["features"]]), json!([4, repeated["features"]]));
    assert_near(&weighted["fun"], &[repeated["fun"].as_f64().unwrap()], 1e-10);
}

#[test]
fn the_label_that_sorts_last_is_the_positive_one() {
    for (low, high) in [("9", "10"), ("-1", "+1"), ("no", "yes"), ("FALSE", "TRUE")] {
        let data = format!("y,a\n{high},1\n{high},1\n{high},1\n{low},1\n{high},0\n{low},0\n");
        let fit = Folder::with(&[("d.csv", &data)]).json("fit logistic d.csv --target y --tol 1e-12", 0);
        assert_near(&fit["x"], &[3.0_f64.ln(), 0.0], 1e-5);
    }
}

#[test]
fn a_model_file_of_version_1_predicts_by_name() {
    let folder = Folder::with(&[
        ("m.json", STORED_MODEL),
        ("new.csv", "Area,note,Years,AGE\nsouth,x,2,25\nnorth,,1,50\nwest,y,0.5,0\n"),
        ("unseen.csv", "age,area,years\n1,north,1\n2,east,1\n"),
        ("lacking.csv", "area,years\nnorth,1\n"),
    ]);
    let expected = [2.0 * (-1.0_f64).exp(), (-2.0_f64).exp(), 0.5 * (-1.25_f64).exp()];
    assert_near(&folder.json("predict m.json new.csv", 0)["predictions"], &expected, 1e-14);
    folder.refuses("predict m.json unseen.csv", &["unseen.csv, row 2 (line 3), column 'area'", "'east'"]);
    folder.refuses("predict m.json lacking.csv", &["lacking.csv lacks", "'age'"]);
}

#[test]
fn a_foreign_damaged_or_newer_model_file_is_refused() {
    for (model, part) in [
        (STORED_MODEL.replace("\"version\": 1", "\"version\": 3"), "newer"),
        (STORED_MODEL.replace("\"age\",", ""), "damaged"),
        (STORED_MODEL.replace("poisson", "logistic"), "damaged"),
        (STORED_MODEL[..200].into(), "damaged"),
        ("[".repeat(100_000), "damaged"),
        ("{}".into(), "not a model"),
    ] {
        Folder::with(&[("m.json", &model), ("d.csv", PLANE)]).refuses("predict m.json d.csv", &["m.json", part]);
    }
}

#[test]
fn predictions_keep_text_as_text() {
    let rows = "id,y,a\n007,=1+1,0\n@x,=1+1,1\n-5,-no,2\n12345678901234567890,-no,3\n";
    let folder = Folder::with(&[("d.csv", rows)]);
    folder.run("fit logistic d.csv --target y --drop id --l2 0.01 --out m.json", 0);
    let predictions = folder.text("predict m.json d.csv --keep id");
    let starts: Vec<&str> = predictions.lines().map(|line| line.rsplitn(3, ',').last().unwrap()).collect();
    assert_eq!(starts, ["id,prediction", "007,'=1+1", "'@x,'=1+1", "-5,'-no", "12345678901234567890,'-no"]);
    folder.run("predict m.json d.csv --keep id --out p.csv", 0);
    assert_eq!(folder.read("p.csv"), predictions);
}

#[test]
fn svmlight_rows_are_the_rows_of_a_table() {
    let folder = Folder::with(&[
        ("d.svm", "# a plane\n1\n3 1:1 \n0 2:1 # here\r\n2 qid:7 2:1 1:1\n\n2 1:2 2:3"),
        ("hashed.svm", "1\n3 7:1\n0 2000000000:1\n2 7:1 2000000000:1\n2 7:2 2000000000:3\n"),
        ("twice.svm", "1 1:1\n2 2:1 2:3\n"),
    ]);
    for name in ["d.svm", "hashed.svm"] {
        assert_near(&folder.json(&format!("fit linear {name} --out m.json"), 0)["x"], &[2.0, -1.0, 1.0], 1e-3);
        assert_near(
            &folder.json(&format!("predict m.json {name}"), 0)["predictions"],
            &[1.0, 3.0, 0.0, 2.0, 2.0],
            1e-3,
        );
    }
    folder.refuses("fit linear twice.svm", &["twice.svm, line 2", "feature 2"]);
}

#[test]
fn every_shell_has_completions() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Folder::with(&[]).text(&format!("completions {shell}"));
        assert!(script.contains("deconvolve") && script.contains("checkpoint"), "{shell}");
    }
}

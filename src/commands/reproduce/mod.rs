//! `cycloid reproduce`: the figures of the theory, each computed with the public interface and checked against its claim.

mod diffusion;
mod evidence;
mod flows;
mod geometry;
mod invariants;
mod leapfrog;
mod methods;
mod problems;
mod randomness;

use std::fs;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::job::{Answer, Job, JobFlags, Status};
use crate::output::{OutputFile, text};
use crate::report::{Figure, Page, Table};
use evidence::{Check, Evidence, Exhibit};

const TITLE: &str = "From Nesterov's method to the optimal diffusion";

const TOUR: &[Exhibit] = &[
    methods::WORST_CASE,
    methods::RESTART,
    flows::HIGH_RESOLUTION,
    flows::RATES,
    flows::DILATION,
    flows::LYAPUNOV,
    flows::MASS,
    flows::PRICE,
    geometry::GEOMETRY,
    methods::INSTABILITY,
    methods::RATE_MATCHING,
    leapfrog::ORDER,
    invariants::CONSERVATION,
    invariants::VOLUME,
    leapfrog::SYMPLECTIC,
    leapfrog::STEPS,
    leapfrog::RESONANCE,
    randomness::SADDLE,
    randomness::FINITE_SUM,
    randomness::NOISE,
    diffusion::FRICTION,
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cycloid reproduce --out figures
  cycloid reproduce mass price --out figures

The exit status is 1 if a claim does not hold.")]
pub(super) struct Arguments {
    /// The figures to compute [default: all]
    #[arg(value_name = "FIGURE", value_parser = PossibleValuesParser::new(TOUR.iter().map(|exhibit| exhibit.name)))]
    figures: Vec<String>,
    /// Write each plot as SVG and CSV, and index.html with all of them, into this folder
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let is_wanted = |name| arguments.figures.is_empty() || arguments.figures.iter().any(|figure| figure == name);
    show(&TOUR.iter().filter(|exhibit| is_wanted(exhibit.name)).collect::<Vec<_>>(), arguments)
}

fn show(exhibits: &[&Exhibit], arguments: &Arguments) -> Result<Status> {
    let folder = arguments.out.as_deref();
    if let Some(folder) = folder {
        fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
    }
    let mut job = Job::new(TITLE, &arguments.job, &[])?;
    let index = job.output(folder.map(|folder| folder.join("index.html")).as_deref())?;
    let (mut shown, meter) = (Vec::new(), job.meter("reproduce"));
    for &exhibit in exhibits {
        meter.show(|| (shown.len() as f64 / exhibits.len() as f64, exhibit.name.into()));
        let mut evidence = Evidence::default();
        (exhibit.gather)(&mut evidence, job.seed()).map_err(|error| Error(format!("{}: {error}", exhibit.name)))?;
        shown.push((exhibit, evidence));
    }
    drop(meter);

    let mut summary = summary(&shown);
    if let Some((folder, index)) = folder.zip(index) {
        let mut page = Page::new(TITLE);
        illustrate(&mut page, &shown);
        job.saved(index.write_bytes(page.render()));
        job.saved(shown.iter().try_for_each(|(exhibit, evidence)| write_plots(folder, exhibit.name, &evidence.plots)));
        summary += &format!("The tour is in {}\n", index.path().display());
    }
    let all_hold = shown.iter().all(|(_, evidence)| evidence.holds());
    let json = json!({"success": all_hold, "figures": shown.iter().map(fields).collect::<Value>()});
    job.finish(if all_hold { Status::Succeeded } else { Status::FellShort }, Answer { text: summary, json }, |page| {
        illustrate(page, &shown);
        Ok(())
    })
}

/// The first plot has the figure's name, and later ones a number as well.
fn write_plots(folder: &Path, name: &str, plots: &[Figure]) -> Result<()> {
    for (i, plot) in plots.iter().enumerate() {
        let path = folder.join(if i == 0 { name.into() } else { format!("{name}-{}", i + 1) });
        OutputFile::check(&path.with_extension("svg"))?.write_bytes(plot.svg())?;
        OutputFile::check(&path.with_extension("csv"))?.write_points(plot)?;
    }
    Ok(())
}

fn fields((exhibit, evidence): &(&Exhibit, Evidence)) -> Value {
    let measured: Vec<String> =
        evidence.checks.iter().map(|check| format!("{}: {}", check.quantity, check.measured())).collect();
    let check = |check: &Check| json!({"quantity": check.quantity, "value": check.value, "expected": check.expected, "holds": check.holds});
    json!({
        "name": exhibit.name,
        "claim": exhibit.claim,
        "measured": measured.join("; "),
        "holds": evidence.holds(),
        "checks": evidence.checks.iter().map(check).collect::<Value>(),
    })
}

fn verdict(shown: &[(&Exhibit, Evidence)]) -> String {
    let failed: Vec<&str> = shown.iter().filter(|(_, found)| !found.holds()).map(|(exhibit, _)| exhibit.name).collect();
    let checks = text::counted(shown.iter().map(|(_, evidence)| evidence.checks.len()).sum(), "measurement");
    if failed.is_empty() {
        format!("Every claim holds: {}, {checks}.", text::counted(shown.len(), "figure"))
    } else {
        format!("Not every claim holds; see {}.", failed.join(", "))
    }
}

fn summary(shown: &[(&Exhibit, Evidence)]) -> String {
    let mut lines = Vec::new();
    for (exhibit, evidence) in shown {
        lines.push((exhibit.name, format!("{}  {}", if evidence.holds() { "holds" } else { "FAILS" }, exhibit.title)));
        for check in evidence.checks.iter().filter(|check| !check.holds) {
            lines.push(("", format!("       {} is {}, not {}", check.quantity, check.measured(), check.expected)));
        }
    }
    format!("{}\n{}\n", text::facts(lines), verdict(shown))
}

fn illustrate(page: &mut Page, shown: &[(&Exhibit, Evidence)]) {
    page.verdict(shown.iter().all(|(_, evidence)| evidence.holds()), &verdict(shown));
    page.text(
        "Nesterov's method is the shadow of a curve, and the curve obeys a principle of stationary action. This tour \
         goes from the method to the curve, back from the curve to algorithms, and on to noise and sampling. Every \
         plot and number was computed when the page was written.",
    );
    page.note(problems::GLOSSARY);
    for (number, (exhibit, evidence)) in (1..).zip(shown) {
        page.heading(&format!("{number}. {}", exhibit.title)).text(exhibit.story);
        page.verdict(evidence.holds(), exhibit.claim);
        for plot in &evidence.plots {
            page.figure(plot);
        }
        let row = |check: &Check| {
            [
                check.quantity.clone(),
                check.measured(),
                check.expected.clone(),
                if check.holds { "yes" } else { "NO" }.into(),
            ]
        };
        page.table(Table::new(&["quantity", "measured", "expected", "holds"], evidence.checks.iter().map(row)));
        for (said, truth) in exhibit.corrections {
            page.text(&format!("Often said: “{said}” {truth}"));
        }
        page.note(&format!("cycloid reproduce {} --out FOLDER", exhibit.name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_that_fails_is_shown_and_sets_the_exit_status() {
        let gather = |evidence: &mut Evidence, _| {
            evidence.near("a slope", -3.0, -3.0, 0.01);
            evidence.at_most("an error", f64::NAN, 1.0);
            Ok(())
        };
        let folder = tempfile::tempdir().unwrap();
        let job = JobFlags { json: false, report: None, quiet: true, threads: None, seed: None };
        let arguments = Arguments { figures: Vec::new(), out: Some(folder.path().into()), job };
        assert_eq!(show(&[&Exhibit { gather, ..flows::RATES }], &arguments).unwrap(), Status::FellShort);
        assert!(
            fs::read_to_string(folder.path().join("index.html")).unwrap().contains("Not every claim holds; see rates")
        );
    }
}

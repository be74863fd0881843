//! Pages and figures stay small, finite and literal, whatever they are given.

use cycloid_kit::report::{Figure, Page, Path, Run, Table};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const MARKUP: &str = "</script><b>$a^2$";

fn count(n: usize) -> Vec<f64> {
    (0..n).map(|k| k as f64).collect()
}

fn is_finite(svg: &str) -> bool {
    !svg.contains("NaN") && !svg.contains("inf")
}

#[test]
fn text_stays_text() {
    let figure = Figure::new(MARKUP, MARKUP, MARKUP).line(MARKUP, &[0.0, 1.0], &[0.0, 1.0]).caption(MARKUP);
    assert_eq!(figure.svg().matches("&lt;/script&gt;&lt;b&gt;$a^2$").count(), 4);
    let run = Run { method: MARKUP.into(), message: MARKUP.into(), ..Run::default() };
    let mut page = Page::new(MARKUP);
    page.subject(MARKUP)
        .warnings(&[MARKUP])
        .run(&run)
        .heading(MARKUP)
        .text(MARKUP)
        .figures([figure, Figure::bars(MARKUP, MARKUP, &[MARKUP], &[1.0])])
        .figure(&Figure::simplex(MARKUP, [MARKUP; 3], &[], |x| x[0]))
        .images(&[1, 1], &[(MARKUP, &[1.0])])
        .table(Table::new(&[MARKUP], [[MARKUP.to_owned()]]));
    assert!(!page.render().contains("<b>") && !page.render().contains("</script>"));
}

#[test]
fn a_log_axis_reaches_any_depth_and_counts_what_it_cannot_show() {
    let y = [1.0, 1e-100, 0.0, f64::NAN, 1e-200, 1e-300, f64::INFINITY, -1.0];
    let figure = Figure::new("", "", "").log_y().line("", &count(y.len()), &y);
    assert!(is_finite(&figure.svg()) && figure.svg().contains("10⁻³⁰⁰"));
    assert_eq!(figure.svg().matches("<path").count(), 2);
    assert!(Page::new("").figure(&figure).render().contains("4 points that the axes cannot show"));
}

#[test]
fn a_million_points_make_a_small_page_and_keep_their_spike() {
    let k = count(1_000_000);
    let mut funs: Vec<f64> = k.iter().map(|k| (k * k).sin().powi(2) / (k + 1.0)).collect();
    funs[777_777] = 1e6;
    let spiral: Vec<f64> = k.iter().flat_map(|k| [k.cos(), k.sin()]).collect();
    let paths = [Path { name: "spiral", x: &spiral, times: &k }];
    let mut page = Page::new("");
    page.run(&Run { gaps: funs.clone(), funs: funs.clone(), ..Run::default() })
        .figure(&Figure::contours("", ["x", "y"], &paths, |x| x[0].hypot(x[1])))
        .figure(&Figure::new("", "", "").points("", &spiral[..k.len()], &spiral[1..]));
    assert!(page.render().len() < 1_500_000, "{} bytes", page.render().len());

    let svg = Figure::new("", "", "").line("", &k, &funs).svg();
    let points = svg.split("<path d=\"").nth(1).unwrap().split('"').next().unwrap();
    let heights = points.split(' ').skip(2).step_by(3).map(|y| y.parse::<f64>().unwrap());
    assert_eq!(heights.filter(|&y| y < 100.0).count(), 1);
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_numbers_can_be_drawn(
        x in prop::collection::vec(prop_oneof![prop::num::f64::ANY, -2.0..2.0], 0..7),
        y in prop::collection::vec(prop_oneof![prop::num::f64::ANY, Just(1.0), Just(f64::MAX)], 0..7),
    ) {
        let plain = Figure::new("", "", "").line("", &x, &y).points("", &y, &x).stems("", &x, &y).band("", &x, &y, &x);
        let paths = [Path { name: "", x: &x, times: &y }];
        let figures = [
            plain.clone().log_x().log_y(),
            plain,
            Figure::bars_with_errors("", "", &["a", "b", "c"], &x, &y),
            Figure::histogram("", "", &y),
            Figure::contours("", ["", ""], &paths, |x| x[0].ln() + x[1]),
        ];
        for figure in figures {
            prop_assert!(is_finite(&figure.svg()));
        }
        prop_assert!(Page::new("").images(&[2, 2], &[("", &x), ("", &y)]).render().contains("<img"));
    }
}

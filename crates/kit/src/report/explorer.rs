//! Flows that a slider moves together: along their paths, and beside their values and energies.

use super::axis::extent;
use super::{Figure, Page, Path};
use crate::text::number;

/// The most variables that get a plot against time, where there is no landscape.
const MOST_COORDINATES: usize = 4;
/// Values smaller than this share of the greatest are cut off: a flow that crosses the minimum comes arbitrarily near.
const DEPTH: f64 = 1e-14;

/// One flow at increasing times.
#[derive(Clone, Copy)]
pub struct Motion<'a> {
    /// Its name in the legend.
    pub name: &'a str,
    /// Why it ended before its last time, if it did.
    pub failure: Option<&'a str>,
    /// The times.
    pub t: &'a [f64],
    /// The points, one after another.
    pub x: &'a [f64],
    /// The objective at each time.
    pub fun: &'a [f64],
    /// The Lyapunov energy at each time; or empty.
    pub energy: &'a [f64],
}

impl<'a> Motion<'a> {
    /// The points, to be drawn over contours.
    pub fn path(&self) -> Path<'a> {
        Path { name: self.name, x: self.x, times: self.t }
    }
}

impl Page {
    /// The verdict; the `landscape`, or else the first variables against time; the height above `lowest`; and the energies.
    pub fn explorer(
        &mut self,
        motions: &[Motion],
        variables: &[String],
        lowest: Option<f64>,
        landscape: Option<Figure>,
    ) -> &mut Self {
        self.flows_verdict(motions);
        let against_time = |title: &str, label: &str, values: &dyn Fn(&Motion) -> Vec<f64>| {
            let add =
                |figure: Figure, motion: &Motion| figure.line(motion.name, motion.t, &values(motion)).timed(motion.t);
            motions.iter().fold(Figure::new(title, "time t", label), add)
        };
        let coordinates = variables.iter().take(if landscape.is_some() { 0 } else { MOST_COORDINATES }).enumerate();
        self.figures(landscape).figures(coordinates.map(|(i, name)| {
            against_time(name, name, &|motion| motion.x.iter().skip(i).step_by(variables.len()).copied().collect())
        }));

        let energy = against_time("Energy", "Lyapunov energy", &|motion| motion.energy.to_vec()).caption(
            "For a convex function under ideal scaling the energy never rises, even where the objective does.",
        );
        self.figures(motions.iter().any(|motion| !motion.energy.is_empty()).then_some(energy));

        let Some(lowest) = lowest else {
            return self.figure(&against_time("Objective", "f", &|motion| motion.fun.to_vec()));
        };
        let mut height =
            against_time("Objective", "f − f*", &|motion| motion.fun.iter().map(|f| f - lowest).collect());
        let heights = motions.iter().flat_map(|motion| motion.fun).map(|f| f - lowest).filter(|height| *height > 0.0);
        if let Some((_, high)) = extent(heights).filter(|(low, high)| *low < DEPTH * high) {
            height = height.y_range(DEPTH * high, 3.0 * high);
        }
        self.figure(&height.log_y())
    }

    fn flows_verdict(&mut self, motions: &[Motion]) {
        let last = |motion: &Motion| motion.t.last().copied().unwrap_or(f64::NAN);
        if motions.iter().all(|motion| motion.failure.is_none()) {
            let (which, end) = (if motions.len() == 1 { "The" } else { "Every" }, motions.iter().map(last));
            self.verdict(
                true,
                &format!("{which} flow reached its last time, {}.", number(end.fold(f64::NAN, f64::max))),
            );
        }
        for (motion, cause) in motions.iter().filter_map(|motion| Some((motion, motion.failure?))) {
            let which = if motions.len() == 1 { String::new() } else { format!(" “{}”", motion.name) };
            self.verdict(false, &format!("The flow{which} ended early: {}.", cause.trim_end_matches('.')));
        }
    }
}

//! A real three-dimensional FFT that pads as it goes. Only the image's own rows are ever stored, each as its
//! transform along the last axis; the other two axes are padded, transformed and transformed back in cache.

use std::sync::Arc;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, c64};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftPlanner};

use super::axis::Layout;
use crate::Threads;

/// Lines that are transposed together, so that whole cache lines move.
const BLOCK: usize = 16;
const MOST_LANES: usize = 32;
/// With fewer pixels than this for each thread, waking it costs more than it saves.
const PIXELS_PER_LANE: usize = 1 << 14;
const PLANNED: &str = "buffers have the planned lengths";

/// The layout along each axis.
pub type Side = [Layout; 3];

/// What is called with a place, the values there, and the notes that belong to them.
type Visitor<'a, Value, Note> = dyn Fn(usize, &mut [Value], &mut [Note]) + Sync + 'a;

pub struct Plans {
    pub slots: [usize; 3],
    forward: [Arc<dyn Fft<f64>>; 2],
    inverse: [Arc<dyn Fft<f64>>; 2],
    real_forward: Arc<dyn RealToComplex<f64>>,
    real_inverse: Arc<dyn ComplexToReal<f64>>,
}

impl Plans {
    pub fn new(slots: [usize; 3]) -> Self {
        let (mut complex, mut real) = (FftPlanner::new(), RealFftPlanner::new());
        Self {
            slots,
            forward: [0, 1].map(|axis| complex.plan_fft_forward(slots[axis])),
            inverse: [0, 1].map(|axis| complex.plan_fft_inverse(slots[axis])),
            real_forward: real.plan_fft_forward(slots[2]),
            real_inverse: real.plan_fft_inverse(slots[2]),
        }
    }

    /// The frequencies along the last axis. The rest are their conjugates.
    pub fn frequencies(&self) -> usize {
        self.slots[2] / 2 + 1
    }

    /// The entries of the spectrum at one such frequency.
    pub fn plane(&self) -> usize {
        self.slots[0] * self.slots[1]
    }
}

/// The scratch of one thread.
struct Lane {
    row: Vec<f64>,
    block: Vec<c64>,
    plane: Vec<c64>,
    fft: Vec<c64>,
}

pub struct Transform<'p> {
    plans: &'p Plans,
    threads: Threads,
    rows: usize,
    /// For each frequency along the last axis, an entry for each row.
    spectrum: Vec<c64>,
    lanes: Vec<Lane>,
}

impl<'p> Transform<'p> {
    pub fn new(plans: &'p Plans, side: &Side, threads: &Threads) -> Self {
        let rows = side[0].len * side[1].len;
        let wanted = (rows * side[2].len / PIXELS_PER_LANE).clamp(1, MOST_LANES);
        let pool = (wanted > 1).then(|| threads.pool()).flatten();
        let complex = plans.forward.iter().chain(&plans.inverse).map(|fft| fft.get_inplace_scratch_len());
        let real = plans.real_forward.get_scratch_len().max(plans.real_inverse.get_scratch_len());
        let (zeros, scratch) = (|len| vec![c64::default(); len], complex.fold(real, usize::max));
        let lane = |_| Lane {
            row: vec![0.0; plans.slots[2]],
            block: zeros((BLOCK.min(rows) * plans.frequencies()).max(BLOCK * plans.slots[0])),
            plane: zeros(side[0].len * plans.slots[1]),
            fft: zeros(scratch),
        };
        let lanes = (0..pool.map_or(1, |pool| pool.current_num_threads().min(wanted))).map(lane).collect();
        Self { plans, threads: threads.clone(), rows, spectrum: zeros(rows * plans.frequencies()), lanes }
    }

    /// Calls `visit(index, pixels, notes)` on each row, with that row's share of `notes`. The pixels come out of the
    /// stored spectrum if `from` is given, and go into it afterwards if `to` is.
    pub fn sweep<T: Send>(
        &mut self,
        (from, to): (Option<&Side>, Option<&Side>),
        notes: &mut [T],
        visit: &Visitor<f64, T>,
    ) {
        let (plans, width) = (self.plans, self.plans.frequencies());
        let len = from.or(to).map_or(0, |side| side[2].len);
        let (per_row, share) = (notes.len() / self.rows, self.rows.div_ceil(self.lanes.len()).next_multiple_of(BLOCK));
        let mut rest = Some(MatMut::from_column_major_slice_mut(&mut self.spectrum, self.rows, width));
        let tasks = self.lanes.iter_mut().zip(notes.chunks_mut(share * per_row)).map_while(|(lane, notes)| {
            let (own, others) = rest.take()?.split_at_row_mut(notes.len() / per_row);
            rest = Some(others);
            Some((lane, notes, own))
        });
        in_lanes(&self.threads, tasks, |task, (lane, notes, spectrum)| {
            for (block, notes) in notes.chunks_mut(BLOCK * per_row).enumerate() {
                let (first, count) = (block * BLOCK, notes.len() / per_row);
                let (mut stored, lines) =
                    (spectrum.rb_mut().subrows_mut(first, count), &mut lane.block[..count * width]);
                if from.is_some() {
                    transpose(stored.rb_mut(), lines, |stored, line| *line = *stored);
                }
                for (i, (line, notes)) in lines.chunks_exact_mut(width).zip(notes.chunks_mut(per_row)).enumerate() {
                    if let Some(side) = from {
                        // The only complaint can be of rounding in the imaginary parts that it ignores.
                        let _ = plans.real_inverse.process_with_scratch(line, &mut lane.row, &mut lane.fft);
                        side[2].fold(&mut lane.row);
                    }
                    visit(task * share + first + i, &mut lane.row[..len], notes);
                    if let Some(side) = to {
                        side[2].extend(&mut lane.row);
                        plans.real_forward.process_with_scratch(&mut lane.row, line, &mut lane.fft).expect(PLANNED);
                    }
                }
                if to.is_some() {
                    transpose(stored, lines, |stored, line| *stored = *line);
                }
            }
        });
    }

    /// Completes the transform and calls `visit(offset, entries, notes)` on each run of the whole spectrum, with the
    /// share of `notes` that belongs to its frequency along the last axis. Then transforms back, if `to` is given.
    pub fn filter<T: Send>(&mut self, (from, to): (&Side, Option<&Side>), notes: &mut [T], visit: &Visitor<c64, T>) {
        let (plans, rows, [depth, height, _]) = (self.plans, self.rows, self.plans.slots);
        let (per_plane, share) = (notes.len() / plans.frequencies(), plans.frequencies().div_ceil(self.lanes.len()));
        let (layers, len) = (from[0].len, from[1].len);
        let shares = self.spectrum.chunks_mut(share * rows).zip(notes.chunks_mut(share * per_plane));
        in_lanes(&self.threads, self.lanes.iter_mut().zip(shares), |task, (lane, (planes, notes))| {
            for (k, (stored, notes)) in planes.chunks_exact_mut(rows).zip(notes.chunks_mut(per_plane)).enumerate() {
                let offset = (task * share + k) * plans.plane();
                for (line, stored) in lane.plane.chunks_exact_mut(height).zip(stored.chunks_exact(len)) {
                    line[..len].copy_from_slice(stored);
                    from[1].extend(line);
                }
                plans.forward[1].process_with_scratch(&mut lane.plane, &mut lane.fft);
                if depth == 1 {
                    visit(offset, &mut lane.plane, notes);
                }
                for first in (0..height).step_by(BLOCK).filter(|_| depth > 1) {
                    let count = BLOCK.min(height - first);
                    let plane = MatMut::from_column_major_slice_mut(&mut lane.plane, height, layers);
                    let (mut columns, lines) = (plane.subrows_mut(first, count), &mut lane.block[..count * depth]);
                    transpose(columns.rb_mut(), lines, |stored, line| *line = *stored);
                    lines.chunks_exact_mut(depth).for_each(|line| from[0].extend(line));
                    plans.forward[0].process_with_scratch(lines, &mut lane.fft);
                    visit(offset + first * depth, lines, notes);
                    if let Some(to) = to {
                        plans.inverse[0].process_with_scratch(lines, &mut lane.fft);
                        lines.chunks_exact_mut(depth).for_each(|line| to[0].fold(line));
                        transpose(columns, lines, |stored, line| *stored = *line);
                    }
                }
                if let Some(to) = to {
                    plans.inverse[1].process_with_scratch(&mut lane.plane, &mut lane.fft);
                    for (line, stored) in lane.plane.chunks_exact_mut(height).zip(stored.chunks_exact_mut(len)) {
                        to[1].fold(line);
                        stored.copy_from_slice(&line[..len]);
                    }
                }
            }
        });
    }
}

/// Pairs each entry (i, j) of a column-major matrix with entry j of line i.
fn transpose(mut matrix: MatMut<c64>, lines: &mut [c64], copy: impl Fn(&mut c64, &mut c64)) {
    let width = lines.len() / matrix.nrows();
    for j in 0..matrix.ncols() {
        let column = matrix.rb_mut().col_mut(j).try_as_col_major_mut().expect("columns are contiguous").as_slice_mut();
        column.iter_mut().zip(lines.chunks_exact_mut(width)).for_each(|(entry, line)| copy(entry, &mut line[j]));
    }
}

/// Runs one task in each lane, without allocating. Lanes share no sums, so their number never changes a result.
fn in_lanes<T: Send>(threads: &Threads, mut tasks: impl Iterator<Item = T>, work: impl Fn(usize, &mut T) + Sync) {
    let mut slots: [Option<T>; MOST_LANES] = std::array::from_fn(|_| tasks.next());
    let count = slots.iter().flatten().count();
    threads.for_each(&mut slots[..count], |index, slot| slot.iter_mut().for_each(|task| work(index, task)));
}

//! Every layout against plain loops, on ragged sizes and at every instruction set.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::Threads;
use crate::kernel::tests::at_every_level;

/// The same numbers in every order, precision and format.
fn layouts(a: &[f64], rows: usize, columns: usize) -> Vec<Matrix<'static>> {
    let mut all = Vec::new();
    for order in [Order::RowMajor, Order::ColumnMajor] {
        let (count, len) = if order == Order::RowMajor { (rows, columns) } else { (columns, rows) };
        let entry = |l: usize, at: usize| a[if order == Order::RowMajor { l * columns + at } else { at * columns + l }];
        let dense: Vec<f64> = (0..count * len).map(|place| entry(place / len, place % len)).collect();
        let (mut values, mut indices, mut pointers) = (Vec::new(), Vec::new(), vec![0_i64]);
        for l in 0..count {
            for at in (0..len).filter(|&at| entry(l, at) != 0.0) {
                values.push(entry(l, at));
                indices.push(at as i32);
            }
            pointers.push(values.len() as i64);
        }
        let single = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        let wide: Vec<i64> = indices.iter().map(|&index| index.into()).collect();
        all.push(Matrix::dense(single(&dense), rows, columns, order).unwrap());
        all.push(Matrix::dense(dense, rows, columns, order).unwrap());
        all.push(Matrix::sparse(single(&values), wide, pointers.clone(), rows, columns, order).unwrap());
        all.push(Matrix::sparse(values, indices, pointers, rows, columns, order).unwrap());
    }
    all
}

/// Small whole numbers, with which every sum is exact in any order.
fn whole(rng: &mut Xoshiro256PlusPlus, count: usize) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.random_range(-3..4))).collect()
}

#[test]
fn passes_and_moments_agree_with_plain_loops() {
    at_every_level(|| {
        let (mut rng, threads) = (Xoshiro256PlusPlus::seed_from_u64(0), Threads::new(Some(1)));
        let shapes = [(0, 3, 1), (3, 0, 2), (1, 1, 1), (7, 9, 3), (8, 8, 1), (33, 5, 9), (300, 17, 2), (9001, 31, 1)];
        // The last is large enough for stripes.
        for (rows, columns, outputs) in shapes.into_iter().chain([(64_001, 33, 1)]) {
            let (a, x) = (whole(&mut rng, rows * columns), whole(&mut rng, outputs * (columns + 1)));
            let entry = |i: usize, j: usize| if j < columns { a[i * columns + j] } else { 1.0 };
            let place = |k: usize, j: usize| if j < columns { k * columns + j } else { outputs * columns + k };
            let margin = |at: usize| (0..=columns).map(|j| entry(at / outputs, j) * x[place(at % outputs, j)]).sum();
            let z: Vec<f64> = (0..rows * outputs).map(margin).collect();
            let mut expected = vec![0.0; x.len()];
            for (at, j) in (0..z.len()).flat_map(|at| (0..=columns).map(move |j| (at, j))) {
                expected[place(at % outputs, j)] += entry(at / outputs, j) * z[at].abs();
            }
            let (s, zeros): (Vec<f64>, _) =
                (whole(&mut rng, rows).iter().map(|s| s.abs()).collect(), vec![0.0; columns]);
            let moment =
                |power| (0..columns).map(|j| (0..rows).map(|i| s[i] * entry(i, j).powi(power)).sum()).collect();
            let norms: Vec<f64> = (0..rows).map(|i| (0..columns).map(|j| x[j] * entry(i, j).powi(2)).sum()).collect();
            for matrix in layouts(&a, rows, columns).into_iter().take(if rows < 10_000 { usize::MAX } else { 2 }) {
                let (mut out, mut cache) = (vec![f64::NAN; x.len()], vec![f64::NAN; z.len()]);
                let mut pass = Pass::new(&matrix, outputs, &threads);
                let map = |count: usize, z: &mut [f64], cache: &mut [f64]| {
                    cache.copy_from_slice(z);
                    z.iter_mut().for_each(|z| *z = z.abs());
                    [count as f64, 0.0]
                };
                let maps = Maps {
                    adjacent: &|rows, z, cache| map(rows.len(), z, cache),
                    scattered: Some(&|rows, z, cache| map(rows.len(), z, cache)),
                };
                let totals = pass.run_in_any_order(&matrix, Some(&x), Some(&mut out), &mut cache, maps);
                assert_eq!((totals[0], &cache, &out), (rows as f64, &z, &expected));
                assert_eq!(matrix.moments(Weights(Some(&s)), &zeros, &threads), [1, 2].map::<_, Vec<f64>>(moment));
                assert_eq!(matrix.row_norms(&zeros, &x[..columns], &threads), norms);
            }
        }
    });
}

#[test]
fn gram_matrices_and_copied_columns_agree_with_plain_loops() {
    at_every_level(|| {
        let (mut rng, threads) = (Xoshiro256PlusPlus::seed_from_u64(1), Threads::new(Some(1)));
        for (rows, columns) in [(1, 1), (5, 7), (9, 8), (300, 23), (70, 40), (40, 260), (9, 330)] {
            let (a, zeros) = (whole(&mut rng, rows * columns), vec![0.0; columns]);
            let entry = |i: usize, j: usize| if j < columns { a[i * columns + j] } else { 1.0 };
            let picked: Vec<(usize, f64)> = (0..rows).filter(|i| i % 3 != 1).map(|i| (i, [1.0, 4.0][i % 2])).collect();
            let product = |at: usize| {
                picked.iter().map(|&(i, h)| h * entry(i, at / (columns + 1)) * entry(i, at % (columns + 1))).sum()
            };
            let expected: Vec<f64> = (0..(columns + 1).pow(2)).map(product).collect();
            let (odd, even): (Vec<usize>, Vec<usize>) = (0..columns).partition(|j| j % 2 == 1);
            for matrix in layouts(&a, rows, columns) {
                let (mut gram, mut copy) = (vec![f64::NAN; expected.len()], Columns::default());
                let by_rows = if matrix.has_row_blocks() { matrix.view() } else { matrix.with_row_blocks() };
                by_rows.gram(&picked, &zeros, &mut gram, &threads);
                assert_eq!(gram, expected);

                let selected = matrix.select_columns(&odd, &zeros);
                assert!(selected.has_row_blocks() && selected.columns() == odd.len());
                assert!((0..rows).all(|i| odd.iter().enumerate().all(|(at, &j)| selected.get(i, at) == entry(i, j))));

                matrix.copy_columns(&even, &zeros, &mut copy);
                copy.retain(|place| place > 0);
                matrix.copy_columns(&odd, &zeros, &mut copy);
                for (place, &j) in even[1..].iter().chain(&odd).enumerate() {
                    assert!((0..rows).all(|i| copy.matrix(rows).get(i, place) == entry(i, j)));
                }
            }
        }
    });
}

#[test]
fn weighted_products_of_sparse_columns_agree_with_plain_loops() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    // The first two go by rows, and the others by bundles of columns.
    for (rows, columns, first) in [(60, 300, 0), (60, 400, 50), (60, 300, 290), (20, 11, 3)] {
        let mut a = whole(&mut rng, rows * columns);
        a.iter_mut().for_each(|a| *a *= f64::from(rng.random_range(0..columns) < 4));
        let (h, mut copy, mut out) = (whole(&mut rng, rows), Columns::default(), vec![f64::NAN; columns * columns]);
        layouts(&a, rows, columns)[3].copy_columns(&Vec::from_iter(0..columns), &vec![0.0; columns], &mut copy);
        copy.weighted_products(first, &h, &mut out, columns);
        for (j, k) in (first..columns).flat_map(|j| (0..=j).map(move |k| (j, k))) {
            let expected: f64 = (0..rows).map(|i| h[i] * a[i * columns + j] * a[i * columns + k]).sum();
            assert_eq!(out[j * columns + k], expected);
        }
    }
}

/// Columns in any unit, with outliers, against a vector that has the signs of one column's rounding errors.
#[test]
fn rounded_products_are_within_their_errors_which_are_nearly_attained() {
    at_every_level(|| {
        let (mut rng, threads) = (Xoshiro256PlusPlus::seed_from_u64(2), Threads::new(Some(1)));
        for (rows, columns) in [(1, 2), (63, 40), (1500, 7)] {
            let units: Vec<f64> = (0..columns).map(|j| [1.0, 0.0, 1e-30, 1e30][j % 4]).collect();
            let mut entry = |at: usize| match (at / columns, at % columns) {
                (0, 0) => 127.0,
                (_, 0) => f64::from(rng.random_range(-100..100)) + 0.49,
                (_, j) => units[j] * rng.random_range(-1.0..1.0_f64).powi(if j % 3 == 0 { -1 } else { 1 }),
            };
            let a: Vec<f64> = (0..rows * columns).map(&mut entry).collect();
            let r: Vec<f64> = (0..rows).map(|_| rng.random_range(1e-9..2e-9)).collect();
            let centre: Vec<f64> = (0..columns).map(|j| if j == 0 { 0.0 } else { 0.3 * units[j] }).collect();
            for matrix in layouts(&a, rows, columns).iter().filter(|matrix| !matrix.is_sparse()) {
                let (mut products, mut errors) = (vec![0.0; columns], vec![0.0; columns]);
                Rounded::new(matrix, &centre, &threads).dots(&r, &mut products, &mut errors, &threads);
                let exact = |j: usize| (0..rows).map(|i| (matrix.get(i, j) - centre[j]) * r[i]).sum::<f64>();
                assert!((0..columns).all(|j| (products[j] - exact(j)).abs() <= errors[j]));
                assert!(rows == 1 || (products[0] - exact(0)).abs() > 0.9 * errors[0]);
            }
        }
    });
}

#[test]
fn repeated_and_unsorted_entries_are_added_and_bad_ones_refused() {
    let csr = |indices: Vec<i32>, pointers: Vec<i32>| {
        Matrix::sparse(vec![1.0, 2.0, f64::NAN, 4.0], indices, pointers, 2, 3, Order::RowMajor)
    };
    let matrix = csr(vec![2, 2, 1, 0], vec![0, 2, 4]).unwrap();
    assert_eq!((matrix.get(0, 2), matrix.get(0, 0), matrix.get(1, 0)), (3.0, 0.0, 4.0));
    assert!(matrix.require_finite("A").unwrap_err().to_string().contains("row 1, column 1"));
    assert!(csr(vec![0, 3, 0, 1], vec![0, 2, 4]).is_err() && csr(vec![-1, 2, 0, 1], vec![0, 2, 4]).is_err());
    assert!(csr(vec![0, 1, 0, 1], vec![0, 5, 4]).is_err() && csr(vec![0, 1, 0, 1], vec![0, 4]).is_err());
}

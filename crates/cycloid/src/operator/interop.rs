//! Arrays of rows, and the matrices of other crates, each behind the feature of its name. They are borrowed where their
//! layout allows it.

use super::{Matrix, Order, Values};

fn dense(values: Values, (rows, columns): (usize, usize), order: Order) -> Matrix {
    Matrix::dense(values, rows, columns, order).expect("a matrix has as many entries as its shape says")
}

impl<'a> From<&'a Matrix<'_>> for Matrix<'a> {
    fn from(matrix: &'a Matrix<'_>) -> Self {
        matrix.view()
    }
}

impl<'a, const COLUMNS: usize> From<&'a [[f64; COLUMNS]]> for Matrix<'a> {
    fn from(rows: &'a [[f64; COLUMNS]]) -> Self {
        dense(rows.as_flattened().into(), (rows.len(), COLUMNS), Order::RowMajor)
    }
}

impl<'a, const ROWS: usize, const COLUMNS: usize> From<&'a [[f64; COLUMNS]; ROWS]> for Matrix<'a> {
    fn from(rows: &'a [[f64; COLUMNS]; ROWS]) -> Self {
        rows[..].into()
    }
}

impl<'a, const COLUMNS: usize> From<&'a Vec<[f64; COLUMNS]>> for Matrix<'a> {
    fn from(rows: &'a Vec<[f64; COLUMNS]>) -> Self {
        rows[..].into()
    }
}

#[cfg(feature = "ndarray")]
impl<'a> From<ndarray::ArrayView2<'a, f64>> for Matrix<'a> {
    fn from(array: ndarray::ArrayView2<'a, f64>) -> Self {
        match (array.to_slice(), array.reversed_axes().to_slice()) {
            (Some(by_rows), _) => dense(by_rows.into(), array.dim(), Order::RowMajor),
            (_, Some(by_columns)) => dense(by_columns.into(), array.dim(), Order::ColumnMajor),
            _ => dense(array.iter().copied().collect::<Vec<_>>().into(), array.dim(), Order::RowMajor),
        }
    }
}

#[cfg(feature = "ndarray")]
impl<'a> From<&'a ndarray::Array2<f64>> for Matrix<'a> {
    fn from(array: &'a ndarray::Array2<f64>) -> Self {
        array.view().into()
    }
}

#[cfg(feature = "nalgebra")]
impl<'a> From<&'a nalgebra::DMatrix<f64>> for Matrix<'a> {
    fn from(matrix: &'a nalgebra::DMatrix<f64>) -> Self {
        dense(matrix.as_slice().into(), matrix.shape(), Order::ColumnMajor)
    }
}

/// It is copied, since faer pads its columns.
#[cfg(feature = "faer")]
impl From<faer::MatRef<'_, f64>> for Matrix<'static> {
    fn from(matrix: faer::MatRef<f64>) -> Self {
        let values: Vec<f64> = matrix.col_iter().flat_map(|column| column.iter().copied()).collect();
        dense(values.into(), matrix.shape(), Order::ColumnMajor)
    }
}

#[cfg(feature = "faer")]
impl From<&faer::Mat<f64>> for Matrix<'static> {
    fn from(matrix: &faer::Mat<f64>) -> Self {
        matrix.as_ref().into()
    }
}

#[cfg(all(test, feature = "ndarray", feature = "nalgebra", feature = "faer"))]
mod tests {
    use ndarray::{Array2, Axis, ShapeBuilder};

    use super::*;

    #[test]
    fn every_layout_gives_the_same_entries() {
        let entry = |i: usize, j: usize| (10 * i + j) as f64;
        let by_rows = Array2::from_shape_fn((3, 2), |(i, j)| entry(i, j));
        let by_columns = Array2::from_shape_fn((3, 2).f(), |(i, j)| entry(i, j));
        let wider = Array2::from_shape_fn((3, 5), |(i, j)| entry(i, j));
        let (of_nalgebra, of_faer) = (nalgebra::DMatrix::from_fn(3, 2, entry), faer::Mat::from_fn(3, 2, entry));
        let matrices: [Matrix; 5] = [
            (&by_rows).into(),
            (&by_columns).into(),
            wider.slice_axis(Axis(1), (..2).into()).into(),
            (&of_nalgebra).into(),
            (&of_faer).into(),
        ];
        for matrix in matrices {
            assert_eq!((matrix.rows(), matrix.columns()), (3, 2));
            assert!((0..6).all(|at| matrix.get(at / 2, at % 2) == entry(at / 2, at % 2)));
        }
    }
}

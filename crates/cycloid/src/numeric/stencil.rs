//! The points and the formulas of a finite difference, for f, for residuals and for constraints alike.
//!
//! A stencil has one point beside x, or two, through which a parabola is laid. They lie on both sides of x if they can.

/// The offsets of the points from x. `far` is 0 in a difference of first order.
#[derive(Clone, Copy)]
pub struct Stencil {
    pub near: f64,
    pub far: f64,
}

/// The changes of a function at a stencil's points.
pub struct Changes<T> {
    pub stencil: Stencil,
    pub near: T,
    /// The default in a difference of first order.
    pub far: T,
}

/// The step nearest to h that moves x by exactly that much.
pub fn exact_step(x: f64, h: f64) -> f64 {
    (x + h) - x
}

impl Stencil {
    /// A move by h, or by −h at a bound, or as far as there is room.
    pub fn first_order(x: f64, h: f64, (lower, upper): (f64, f64)) -> Self {
        let [ahead, behind] = [h, -h].map(|h| (x + h).clamp(lower, upper) - x);
        let near = if ahead.abs() >= 0.5 * behind.abs() { ahead } else { behind };
        Self { near: if (lower..=upper).contains(&(x + near)) { near } else { 0.5 * near }, far: 0.0 }
    }

    /// Moves by ±h, or by h and 2h on the side where there is room.
    pub fn second_order(x: f64, h: f64, (lower, upper): (f64, f64)) -> Self {
        if lower <= x - h && x + h <= upper {
            return Self { near: exact_step(x, h), far: exact_step(x, -h) };
        }
        let far = Self::first_order(x, 2.0 * h, (lower, upper)).near;
        let near = exact_step(x, 0.5 * far);
        if near == 0.0 || near == far { Self { near: far, far: 0.0 } } else { Self { near, far } }
    }

    /// The same choice where only a trial shows which side has room: `change` is `None` where there is none.
    pub fn explore<T: Default, E>(
        h: f64,
        is_second_order: bool,
        mut change: impl FnMut(f64) -> Result<Option<T>, E>,
    ) -> Result<Option<Changes<T>>, E> {
        let ahead = change(h)?;
        let behind = if is_second_order || ahead.is_none() { change(-h)? } else { None };
        let (near, h) = match (ahead, behind) {
            (Some(near), Some(far)) => return Ok(Some(Changes { stencil: Self { near: h, far: -h }, near, far })),
            (Some(near), None) => (near, h),
            (None, Some(near)) => (near, -h),
            (None, None) => return Ok(None),
        };
        if !is_second_order {
            return Ok(Some(Changes { stencil: Self { near: h, far: 0.0 }, near, far: T::default() }));
        }
        Ok(change(2.0 * h)?.map(|far| Changes { stencil: Self { near: h, far: 2.0 * h }, near, far }))
    }

    /// The slope at x of the parabola with these changes.
    pub fn slope(&self, near: f64, far: f64) -> f64 {
        let r = self.far / self.near;
        (r * r * near - far) / ((r * r - r) * self.near)
    }

    /// Its second difference at the spacing of the near point.
    pub fn second_difference(&self, near: f64, far: f64) -> f64 {
        let r = self.far / self.near;
        (far - r * near) / (0.5 * (r * r - r))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stencil_is_exact_on_a_parabola() {
        let change = |t: f64| 3.0 * t + 5.0 * t * t;
        for bounds in [(-9.0, 9.0), (0.0, 9.0), (-9.0, 0.0), (0.0, 0.3)] {
            let stencil = Stencil::second_order(0.0, 0.25, bounds);
            let (near, far) = (change(stencil.near), change(stencil.far));
            assert!((stencil.slope(near, far) - 3.0).abs() < 1e-14);
            assert!((stencil.second_difference(near, far) - 10.0 * stencil.near.powi(2)).abs() < 1e-14);
        }
    }
}

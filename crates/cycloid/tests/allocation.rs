//! Steps do not allocate: a long run asks for memory as often as a short one, apart from its growing trace.

mod support;

use cycloid::minimize;
use support::{Offer, Ridge};

#[test]
fn steps_do_not_allocate() {
    for method in cycloid::method::names() {
        for offer in [Offer::Gradient, Offer::Hessian] {
            let allocations = |steps| {
                let f = Ridge { profile: support::QUARTIC, ..Ridge::quadratic(12, 1e6, 0) }.offering(offer);
                let solver = minimize(f, &[2.0; 12]).method(method).tol(0.0).max_iterations(steps);
                allocation_counter::measure(|| assert_eq!(solver.run().unwrap().nit, steps, "{method}")).count_total
            };
            // Both traces fit the same capacity.
            assert_eq!(allocations(17), allocations(31), "{method}, {offer:?}");
        }
    }
}

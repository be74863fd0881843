//! Quadratic models with an l1 term and sign constraints.

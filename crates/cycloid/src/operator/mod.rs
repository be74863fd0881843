//! The matrices that models borrow.

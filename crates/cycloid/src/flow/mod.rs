//! The accelerated flow in continuous time.

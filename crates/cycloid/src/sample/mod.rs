//! Langevin diffusions that sample e^(−f).

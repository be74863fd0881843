//! Linear, logistic, softmax and Poisson regression.

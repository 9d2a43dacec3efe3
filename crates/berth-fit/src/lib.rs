//! Fits the cost model's constants to measured runs.

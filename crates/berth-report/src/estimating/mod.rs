//! Estimates, the catalog and a model's memory.

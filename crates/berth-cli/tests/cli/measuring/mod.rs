//! `sound`, `import`, `calibrate`, `validate` and `fit-overhead`.

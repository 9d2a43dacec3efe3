//! `plan`, `replay` and `sweep`.

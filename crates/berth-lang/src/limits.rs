//! What the compiler refuses to exceed, so that no program exhausts time, memory or the stack.

/// Bytes of program text.
pub(crate) const MAX_SOURCE_BYTES: usize = 4 << 20;

/// Levels of blocks and expressions inside one another, once definitions and entries are written in.
/// Every pass recurses over them, and must do so on a 2 MB stack without optimisation.
pub(crate) const MAX_DEPTH: usize = 100;

/// Tokens that definitions may write out, and likewise terms and statements of the compiled program.
pub(crate) const MAX_EXPANSION: usize = 1_000_000;

/// Members of one array or family.
pub(crate) const MAX_MEMBERS: usize = 10_000;

/// Members of all pools and stages together.
pub(crate) const MAX_TOTAL_MEMBERS: usize = 200_000;

/// Attributes, and likewise declarations, observations, parameters and the entries of a list.
pub(crate) const MAX_NAMES: usize = 2_000;

/// Terms that all `sum`, `min` and `max` aggregates write out.
pub(crate) const MAX_AGGREGATE_TERMS: usize = 4_096;

/// Sessions of `batch (n)` and `closed (n)`.
pub(crate) const MAX_POPULATION: usize = 1_000_000;

/// Iterations of one engine in flight.
pub(crate) const MAX_PIPELINE_DEPTH: usize = 1_024;

/// Tokens that a decode yields in one step.
pub(crate) const MAX_EMITS: f64 = 1_024.0;

//! From an engine's metrics to findings and rehearsed fixes.

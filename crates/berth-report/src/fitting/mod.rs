//! Fitted constants and their errors.

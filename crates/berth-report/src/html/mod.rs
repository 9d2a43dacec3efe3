//! Self-contained pages.

//! `estimate`, `premium`, `list` and `inspect`.

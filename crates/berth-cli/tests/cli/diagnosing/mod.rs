//! `diagnose` and `ibl`.

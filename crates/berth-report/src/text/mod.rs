//! Tables and numbers for a terminal.

//! Simulation reports and diagrams.

//! Estimates across a fleet of accelerators, and placement by policy.

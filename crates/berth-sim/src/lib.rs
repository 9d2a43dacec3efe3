//! Discrete-event simulation of a serQ program.

//! The serQ language: from program text to a checked program.

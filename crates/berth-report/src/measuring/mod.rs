//! Measurements, calibrations and validations.

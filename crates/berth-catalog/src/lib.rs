//! Accelerators, model architectures, engine defaults and prices.

//! Memory, KV capacity and the one step-cost function.

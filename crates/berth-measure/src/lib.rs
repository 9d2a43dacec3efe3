//! Measures live servers, imports benchmark results and checks them against the model.

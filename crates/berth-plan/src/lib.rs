//! Deployments as programs, their replay, and the search for a fleet.

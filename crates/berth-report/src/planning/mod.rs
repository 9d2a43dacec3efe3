//! Plans and replays.

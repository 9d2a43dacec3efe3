mod diagnose;
mod ibl;
mod server;

//! Tables and numbers for a terminal. Styles are escape codes, which the command line drops for a pipe.

mod numbers;
mod style;
mod table;
mod traffic;

pub use berth_files::thousands;
pub use numbers::{bytes, count, duration_ms, duration_s, money, percent, significant};
pub use style::{Style, harmless};
pub use table::{Cell, Table, labelled};
pub use traffic::{traffic, traffic_line};

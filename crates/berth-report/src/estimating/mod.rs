//! The text of `estimate`, `premium`, `list` and `inspect`.

mod estimates;
mod inspection;
mod listing;

pub use estimates::{estimates, premiums};
pub use inspection::inspection;
pub use listing::listing;

use crate::text::{Cell, Style, significant};

/// `8.03B`, `135M`, `1.03T`.
pub(crate) fn params(count: u64) -> String {
    let (unit, suffix) = match count {
        ..1_000_000_000 => (1e6, "M"),
        1_000_000_000..1_000_000_000_000 => (1e9, "B"),
        _ => (1e12, "T"),
    };
    significant(count as f64 / unit, 3) + suffix
}

fn provenance(tag: &str, measured: bool) -> Cell {
    Cell::styled(tag, if measured { Style::Good } else { Style::Warn })
}

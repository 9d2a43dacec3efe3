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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_the_digits_that_matter() {
        let durations = [8.44, 470.2, 999.7, 1620.0, 3_501_722.0, f64::NAN].map(duration_ms);
        assert_eq!(durations, ["8.4 ms", "470 ms", "1 s", "1.62 s", "58.4 min", "unknown"]);
        assert_eq!([21.52, 0.0432, 15_709.6, -3.0].map(money), ["$21.52", "$0.043", "$15,710", "-$3.00"]);
        assert_eq!([0.3246, 0.997, 0.9999, 1.0, 0.0].map(percent), ["32%", "99.7%", ">99.9%", "100%", "0%"]);
        assert_eq!([0.0, 131_072.0, 70.5e9].map(bytes), ["0 B", "128 KiB", "65.7 GiB"]);
    }

    #[test]
    fn a_table_aligns_and_cannot_steer_the_terminal() {
        let mut table = Table::new(["", ">", ""]);
        table.row(["a\u{1b}[2J", "1", "x"]).row(["b", "200", "y"]);
        assert_eq!(table.to_string(), "  a\\u{1b}[2J     1   x\n  b            200   y\n");
    }
}

//! A pinned answer beside the present one.

use serde::{Deserialize, Serialize};

use super::page::{Cell, Page, Section};
use crate::text::{money, percent};
use berth_plan::HOURS_A_MONTH;

/// As much of an answer as a comparison needs. The browser keeps it while the answer is pinned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Brief {
    headline: String,
    price_hr: Option<f64>,
    figures: Vec<(String, String)>,
    /// The question, as keys with their values in words.
    options: Vec<(String, String)>,
}

impl Brief {
    pub(super) fn new(page: &Page, price_hr: Option<f64>, options: Vec<(String, String)>) -> Self {
        let figures =
            page.figures.iter().map(|figure| (figure.label.clone(), figure.value.clone())).collect();
        Self { headline: page.headline.clone(), price_hr, figures, options }
    }
}

pub(super) fn comparison(pinned: &Brief, present: &Brief) -> Section {
    let mut changes = side_by_side(&pinned.options, &present.options, "not set");
    changes.retain(|[_, before, after]| before != after);
    if changes.is_empty() && pinned.headline == present.headline {
        return Section::new("Pinned", "")
            .list(["Change anything, and the new answer is compared with this one."]);
    }
    let answers = ["Answer".to_owned(), pinned.headline.clone(), present.headline.clone()];
    let rows =
        changes.into_iter().chain([answers]).chain(side_by_side(&pinned.figures, &present.figures, "none"));
    Section::new("Compared with the pinned answer", price_difference(pinned, present))
        .table(&["", "Pinned", "Now"], rows.map(|row| row.map(Cell::from).into()))
}

fn price_difference(pinned: &Brief, present: &Brief) -> String {
    let Some((before, after)) = pinned.price_hr.zip(present.price_hr) else { return String::new() };
    if before == after {
        return "It costs the same.".into();
    }
    let difference = (after - before).abs();
    let share = if before > 0.0 { format!(" ({})", percent(difference / before)) } else { String::new() };
    let direction = if after < before { "less" } else { "more" };
    format!("It costs {} a month {direction}{share}.", money(difference * HOURS_A_MONTH))
}

/// Each name with its value on both sides. A name that repeats, as a latency with two targets does, is matched
/// in order.
fn side_by_side(left: &[(String, String)], right: &[(String, String)], absent: &str) -> Vec<[String; 3]> {
    let mut unmatched = right.to_vec();
    let mut rows = Vec::new();
    for (name, value) in left {
        let other = unmatched.iter().position(|(other, _)| other == name).map(|at| unmatched.remove(at).1);
        rows.push([name.clone(), value.clone(), other.unwrap_or(absent.into())]);
    }
    rows.extend(unmatched.into_iter().map(|(name, value)| [name, absent.into(), value]));
    rows
}

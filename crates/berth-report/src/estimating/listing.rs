//! The catalog.

use berth_placement::Listing;

use super::{params, provenance};
use crate::text::{Cell, Style, Table, money, significant, thousands};

const LEGEND: &str = "TFLOPS are dense 16-bit. Prices are per chip, and the same chip costs several times more on large \
    clouds.\nMEASURED: real runs stand behind its predictions; `rows` counts them, and `error` is the median\n\
    on rows left out of the fit. prior: predicted from its datasheet alone.";

pub fn listing(listing: &Listing) -> String {
    let mut chips =
        Table::new(["silicon", "basis", ">rows", ">error", ">GB", ">GB/s", ">TFLOPS", ">$/h", "price from"]);
    for row in &listing.silicon {
        let chip = &row.silicon;
        let origin =
            [&chip.price_provider, &chip.price_date].map(|part| part.as_deref().unwrap_or("undated"));
        let figures = [
            if row.measured { thousands(row.rows.into()) } else { String::new() },
            row.error_pct.map_or(String::new(), |error| format!("{error:.1}%")),
            significant(chip.memory_gb, 3),
            significant(chip.bandwidth_gb_s, 3),
            significant(chip.bf16_tflops, 3),
            chip.price_hr.map_or(String::new(), money),
            chip.price_hr.map_or("no price: give one with --prices".into(), |_| origin.join(", ")),
        ];
        let names = [Cell::from(chip.key.as_str()), provenance(row.provenance, row.measured)];
        chips.row(names.into_iter().chain(figures.map(Cell::from)));
    }
    let mut models = Table::new(["model", ">parameters", ">active", "weights", ">context", "checkpoint"]);
    for model in &listing.models {
        models.row([
            model.key.clone(),
            params(model.total_params),
            params(model.active_params),
            model.weight_dtype.to_string(),
            thousands(model.context_tokens.into()),
            model.checkpoint.clone().unwrap_or_default(),
        ]);
    }
    format!("{chips}\n{}\n\n{models}", Style::Dim.paint(LEGEND))
}
